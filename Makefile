PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python tools/install.py
DEVICE ?= auto

.PHONY: play reproduce figures gpt tutorial test

play: .venv/has-toolkit
	$(BIN)/python reproduce.py --pretrained latch --run_dir runs/latch --device $(DEVICE)
	$(BIN)/python analyze.py play --load_dir runs/latch --device $(DEVICE) $(ARGS)

# For example: make reproduce ARGS="--preset smoke"
reproduce: .venv/has-toolkit
	$(BIN)/python reproduce.py $(ARGS)

# For Li et al.'s own model: make figures ARGS="--pretrained li_synthetic"
figures: .venv/has-toolkit
	$(BIN)/python analyze.py figures $(if $(filter --pretrained% --load_dir%,$(ARGS)),,--pretrained gpt) $(ARGS)

# Nine minutes on one GPU. To rehearse: make gpt ARGS="--device cpu --minutes 2 --n_games 100000 --batch_size 32"
gpt: .venv/has-toolkit
	$(BIN)/python -m benchmarks.make_gpt $(ARGS)

# Stores the tutorial with fresh outputs.
tutorial: .venv/has-dev-tools
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m tests.store_tutorial

test: .venv/has-dev-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup

# A failed attempt leaves a python behind, so only the stamp says that the environment is whole.
.venv/has-pip:
	$(PYTHON) tools/install.py
	touch $@

.venv/has-toolkit: pyproject.toml constraints.txt | .venv/has-pip
	$(INSTALL) ".[hub]"
	touch $@

.venv/has-dev-tools: pyproject.toml constraints.txt | .venv/has-pip
	$(INSTALL) ".[dev,hub]"
	touch $@
