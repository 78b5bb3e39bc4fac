"""`--help`: every flag has its text and its group, and other architectures' are out of the way."""

import importlib
import re
from dataclasses import fields

import pytest

import reproduce
from tests.helpers import ROOT, read_json
from tests.signatures import resolve

COMMANDS = read_json(ROOT / "tests/released_interface.json")["commands"]


def help_of(script, *words, capsys):
    """The flags that have an entry, with their text, by heading, and the note that follows."""
    with pytest.raises(SystemExit) as stop:
        script.main([*words, "--help"])
    assert stop.value.code == 0
    entries, _, note = capsys.readouterr().out.partition("For other architectures")
    _, *titles_and_boxes = re.split(r"\n\W+([\w ]*?) ?options[ ─╮]*\n", entries)
    groups = {}
    for title, box in zip(titles_and_boxes[::2], titles_and_boxes[1::2], strict=True):
        entries = re.split(r"^[│ ] --(\w+)", box, flags=re.MULTILINE)[1:]
        texts = (" ".join(re.sub("[│╰─╯]", "", text).split()) for text in entries[1::2])
        groups[title] = dict(zip(entries[::2], texts, strict=True))
    return groups, note


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_is_described_once_or_named_in_the_note(command, capsys):
    script, *subcommand = command.split()
    groups, note = help_of(importlib.import_module(script), *subcommand, capsys=capsys)
    shown = [name for group in groups.values() for name in group]
    settings = resolve(COMMANDS[command])
    assert len(shown) == len(set(shown))
    names = {field.name for field in fields(settings)}
    assert names <= {*shown, *re.findall(r"--(\w+)", note)}
    assert all(
        len(text.partition("(default")[0].split()) > 2
        for group in groups.values()
        for text in group.values()
    )
    grouped = [
        name
        for base in settings.__mro__
        for each in vars(base).get("GROUPS", {}).values()
        for name in each
    ]
    assert set(grouped) <= names
    assert max(map(len, groups.values())) <= 14


def test_the_help_follows_the_architecture_and_the_preset(capsys):
    groups, note = help_of(reproduce, capsys=capsys)
    assert "n_heads" in groups["model"]
    assert ("d_state" in groups["model"], "--d_state" in note) == (False, True)
    assert list(groups["sweep"]) == ["sweep", "sweep_index"]

    groups, _ = help_of(reproduce, "--architecture=mamba", capsys=capsys)
    assert ("d_state" in groups["model"], "n_heads" in groups["model"]) == (True, False)

    groups, _ = help_of(reproduce, "--preset", "latch", capsys=capsys)
    assert "l1_decay" in groups["optimizer"]
    assert groups["model"]["d_model"].endswith("(default: 192)")
    assert groups["training"]["batch_size"].endswith("(default: 128)")
