"""Li et al.'s two models, as Neel Nanda's TransformerLens copies on the Hugging Face hub."""

from pathlib import Path
from typing import Any

from models.exchange import files
from models.exchange.convert import import_model
from models.runs import Run
from othello.support.errors import OthelloError, require

REPOSITORY = "NeelNanda/Othello-GPT-Transformer-Lens"
FILES = {"li_synthetic": "synthetic_model.pth", "li_championship": "championship_model.pth"}


def reading_of(name: str) -> dict[str, Any]:
    """Li et al. read tournament games with rows and columns swapped, which the import undoes."""
    return {"activation": "gelu", "transpose": name == "li_championship"}


def download(name: str) -> Path:
    try:
        return files.download(REPOSITORY, FILES[name])
    except OthelloError as error:
        raise OthelloError(
            f"{error}\nOr fetch https://huggingface.co/{REPOSITORY}/resolve/main/{FILES[name]} by "
            f"other means, and run convert_model.py import --source {FILES[name]}. "
            "--pretrained latch and gpt need no network."
        ) from error


def published_run(run: Run, name: str) -> Run:
    source = f"{REPOSITORY}/{FILES[name]}"
    if not run.exists():
        import_model(download(name), run.path, source=source, **reading_of(name))
        run.update_record(targets="next_move")
    require(
        run.record().get("imported", {}).get("source") == source,
        f"{run.path} holds another model, not {name}. Use a new --run_dir.",
    )
    return run
