"""`Picture`, its three files, and the metadata by which pictures of other weights are found."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from matplotlib.figure import Figure
from PIL import Image

from probing.display.file_names import FileNames
from probing.display.plotted import plotted_rows
from probing.display.sheets import Sheet
from probing.display.style import save_figure
from probing.result_file import Row

if TYPE_CHECKING:
    import pandas as pd

_SUFFIXES = (".png", ".pdf", ".csv")
_WEIGHTS_NOTE = "Othello weights at step "
"""How the metadata of one checkpoint's picture begins. The step and the checksum follow."""
_WEIGHTS_PATTERN = re.compile(rf"{_WEIGHTS_NOTE}(\d+) ([0-9a-f]{{64}})")


class Picture(NamedTuple):
    """A figure, with its file name, its caption and its values."""

    name: str
    """The name of its PNG, PDF and CSV files, without the suffix."""
    figure: Figure
    caption: str
    data: "pd.DataFrame | list[Row] | None" = None
    """What it was drawn from, for the CSV file. By default, whatever was drawn through
    `probing.display.style` and `probing.display.boards`."""
    title: str = ""
    """By default, it is made from the name."""

    @property
    def rows(self) -> list[Row]:
        if self.data is None:
            return plotted_rows(self.figure)
        if isinstance(self.data, list):
            return self.data
        return self.data.to_dict("records")


class SavedPicture(NamedTuple):
    png: Path
    """The PDF and the CSV file are beside it."""
    plotted: list[Row]
    """The rows of the CSV file. A picture with no values to give has no such file."""


class PictureSaver:
    """Saves pictures in one folder, each under a name of its own.

    With `model`, the files' metadata records its step and the checksum of its checkpoint.
    """

    def __init__(self, folder: Path, model: Row | None = None) -> None:
        self.folder = folder
        self._names = FileNames()
        self._source = None
        if model:
            self._source = f"{_WEIGHTS_NOTE}{model['step']} {model['checkpoint']}"

    def save(self, picture: Picture) -> SavedPicture:
        stem = self._names.claim(picture.name.removesuffix(".png").removesuffix(".pdf"))
        png = self.folder / f"{stem}.png"
        save_figure(picture.figure, png, self._source)
        plotted = picture.rows
        if plotted:
            Sheet(stem, "", plotted).write(self.folder)
        else:
            png.with_suffix(".csv").unlink(missing_ok=True)
        return SavedPicture(png, plotted)


def pictured_models(folder: Path, pattern: str = "*.png") -> dict[Path, Row]:
    """The `step` and `checkpoint` of each PNG file that records them. A user's own files do not."""
    models = {}
    for file in folder.glob(pattern):
        match = _WEIGHTS_PATTERN.fullmatch(_source_of(file))
        if match:
            models[file] = {"step": int(match[1]), "checkpoint": match[2]}
    return models


def _source_of(png: Path) -> str:
    """The "Source" in a picture's metadata. It is empty if there is none, or no picture."""
    try:
        with Image.open(png) as image:
            return str(image.info.get("Source", ""))
    except (OSError, Image.DecompressionBombError):
        return ""


def set_pictures_aside(folder: Path, is_other_step: Callable[[int], bool]) -> None:
    """Move other steps' pictures to `step_<N>/`, where they cannot pass for this step's."""
    for png, model in pictured_models(folder).items():
        if is_other_step(model["step"]):
            aside = folder / f"step_{model['step']}"
            aside.mkdir(exist_ok=True)
            for file in _files_of(png):
                file.replace(aside / file.name)


def remove_picture(png: Path) -> None:
    """Delete a picture's files, and a `step_<N>` or `run_<N>` folder that this leaves empty."""
    for file in _files_of(png):
        file.unlink()
    if re.fullmatch(r"(step|run)_\d+", png.parent.name) and not any(png.parent.iterdir()):
        png.parent.rmdir()


def _files_of(png: Path) -> list[Path]:
    files = [png.with_suffix(suffix) for suffix in _SUFFIXES]
    return [file for file in files if file.is_file()]
