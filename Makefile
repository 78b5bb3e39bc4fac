PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: reproduce test

# For example: make reproduce ARGS="--preset smoke"
reproduce: .venv/has-toolkit
	$(BIN)/python reproduce.py $(ARGS)

test: .venv/has-dev-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-toolkit: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/has-dev-tools: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[dev]"
	touch $@
