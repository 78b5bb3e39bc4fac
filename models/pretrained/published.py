"""Li et al.'s two models, as Neel Nanda's TransformerLens copies on the Hugging Face hub."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from models.exchange import files
from models.exchange.convert import import_model, read_model
from models.lm import LanguageModel
from models.runs import Run
from othello import replay, unpack
from othello.data.vocabulary import LI_TO_TOKEN
from othello.support.errors import OthelloError, require
from othello.support.storage import checksum

REPOSITORY = "NeelNanda/Othello-GPT-Transformer-Lens"
REVISION = "905ca1a68b9f7dff77adc56af1962e5f6fcac274"
FILES = {"li_synthetic": "synthetic_model.pth", "li_championship": "championship_model.pth"}

_REPORTED_SHA256 = "aef97afb1e7ec9dbef1d9007174458830a5c428d62f1e2338128879b179bd5c4"
"""Of the synthetic model, by other projects' accounts. It is unconfirmed, so it decides nothing."""
_GAME = """20 19 18 10 2 1 27 3 41 42 34 12 4 40 11 29 43 13 48 56 33 39 22 44 24 5 46 6 32 36 51 58
    52 60 21 53 26 31 37 9 25 38 23 50 45 17 47 28 35 30 54 16 59 49 57 14 15 55 7"""
"""The game that Nanda's Othello_GPT_Circuits notebook checks its model with, in Li's tokens."""
_TOP_MOVES = """21 41 40 34 40 41 3 11 21 43 40 21 28 50 33 50 33 5 33 5 52 46 14 46 14 47 38 57 36
    50 38 15 28 26 28 59 50 28 14 28 28 28 28 45 28 35 15 14 30 59 49 59 15 15 14 15 8 7 8"""
"""The synthetic model's, in that notebook. Legal moves nearly tie, so rounding may change a few."""
_FEWEST_LEGAL = {"li_synthetic": 54, "li_championship": 42}
"""Of the game's 59 top moves. The published illegal rates are 0.01% and 5%."""


def read_published(name: str) -> LanguageModel:
    path = _download(name)
    model = read_model(path, **_reading_of(name))
    _check(name, path, model)
    return model


def published_run(run: Run, name: str) -> Run:
    source = f"{REPOSITORY}/{FILES[name]}"
    if not run.exists():
        path = _download(name)
        check = partial(_check, name, path)
        import_model(path, run.path, source=source, check=check, **_reading_of(name))
        run.update_record(targets="next_move")
    require(
        run.record().get("imported", {}).get("source") == source,
        f"{run.path} holds another model, not {name}. Use a new run folder.",
    )
    return run


def _reading_of(name: str) -> dict[str, Any]:
    """It is known, so no other is tried. Li et al. read tournament games with rows and columns
    swapped, which the import undoes."""
    return {"activation": "gelu", "transpose": name == "li_championship", "trust_reading": True}


def _download(name: str) -> Path:
    try:
        return files.download(REPOSITORY, FILES[name], REVISION)
    except OthelloError as error:
        flags = " --activation gelu"
        if _reading_of(name)["transpose"]:
            flags += " --transpose"
        raise OthelloError(
            f"{error}\nOr fetch https://huggingface.co/{REPOSITORY}/resolve/{REVISION}/"
            f"{FILES[name]} by other means, and run convert_model.py import --source "
            f"{FILES[name]}{flags}. --pretrained latch and gpt need no network."
        ) from error


@torch.no_grad()
def _check(name: str, path: Path, model: LanguageModel) -> None:
    """Refuse weights whose top moves in the published game are clearly not the legal ones."""
    game = _squares(_GAME)
    top_moves = model(model.to_tokens(game.tolist()))[0, :, 1:].argmax(dim=-1).numpy()
    legal = unpack(replay([game.tolist()]).legal[0])
    n_legal = int(legal[np.arange(len(game)), top_moves].sum())
    counted = f"{n_legal} of its {len(game)} top moves in the published game are legal"
    require(
        n_legal >= _FEWEST_LEGAL[name],
        f"{path} is not {name}, or was misread: only {counted}. Delete it to download it again.",
    )
    if name == "li_synthetic":
        counted += f", and {(top_moves == _squares(_TOP_MOVES)).sum()} are the published ones. "
        is_reported = checksum(path) == _REPORTED_SHA256
        counted += f"Its SHA-256 is {'' if is_reported else 'not '}the one that others report"
    print(f"{name}: {counted}")


def _squares(li_tokens: str) -> np.ndarray:
    return np.asarray(LI_TO_TOKEN)[[int(token) for token in li_tokens.split()]] - 1
