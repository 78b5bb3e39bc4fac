"""Measures what is missing, and writes each item's files and the page."""

from contextlib import ExitStack
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from models.base import SequenceModel, in_eval_mode
from models.device import keep_freed_memory
from othello.support.errors import notice
from othello.support.storage import checksum, exclusive, read_json, write_bytes, write_json
from probing.analysis import NothingToMeasure
from probing.display.plotted import describe_plot, plotted_rows
from probing.display.sheets import Sheet
from probing.display.style import save_figure
from probing.paper.config import FOLDER, FiguresConfig
from probing.paper.drawing import FOR_PRINT
from probing.paper.item import Item, Shown
from probing.paper.items import ITEMS
from probing.paper.measure.kept import METHOD_VERSION
from probing.paper.page import write_page
from probing.paper.studied import Models
from probing.result_file import FORMAT_VERSION, Row, as_stored

_RECORD = "items.json"
_SUFFIXES = (".pdf", ".png", ".tex", ".csv")


def make_figures(config: FiguresConfig, model: SequenceModel | None = None) -> Row:
    """Returns the page under "output", and under "items" what was made of each, by name."""
    keep_freed_memory()
    models = Models.open(config, model)
    folder = models.main.setting.subject.store.folder / FOLDER
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        stack.enter_context(exclusive(folder / ".lock", f"another process is writing to {folder}"))
        stack.enter_context(in_eval_mode(models.main.setting.model))
        stack.enter_context(rc_context(FOR_PRINT))
        for each in models.all:
            notice(f"== {each.name}")
            each.fit_probes()

        record = _still_current(folder, models)
        items = [item for paper, items in ITEMS.items() if paper in config.paper for item in items]
        for number, item in enumerate(items, start=1):
            notice(f"== {item.name} ({number} of {len(items)})")
            record["items"][item.name] = _make(item, models, folder)
            write_json(folder / _RECORD, record)
        page = write_page(folder, models, record["items"])

    for item in items:
        print(f"{item.name:<22} {record['items'][item.name]['answer']:<17} {item.claim}")
    print(f"Wrote {page}")
    return {"output": page, "items": record["items"]}


def _still_current(folder: Path, models: Models) -> Row:
    """The record of earlier items, such as another --paper's, if they are of the same models, games
    and settings. Otherwise they are removed, since they would pass for this command's."""
    config = models.main.setting.config
    incidental = {
        "paper",
        "pretrained",
        "device",
        "load_dir",
        "data_dir",
        "step",
        "championship",
        "beside",
    }
    inputs = {
        "method_version": METHOD_VERSION,
        "models": [[each.name, each.inputs] for each in models.all],
        "settings": {
            key: value for key, value in config.to_json().items() if key not in incidental
        },
        "cases": checksum(config.cases) if config.cases else None,
    }
    record = as_stored({"format_version": FORMAT_VERSION, "inputs": inputs, "items": {}})
    earlier = read_json(folder / _RECORD) if (folder / _RECORD).exists() else {}
    if earlier.get("inputs") == record["inputs"]:
        return earlier
    write_json(folder / _RECORD, record)
    (folder / "index.html").unlink(missing_ok=True)
    for items in ITEMS.values():
        for item in items:
            _remove(item, folder)
    return record


def _make(item: Item, models: Models, folder: Path) -> Row:
    try:
        shown = item.make(models)
    except NothingToMeasure as reason:
        _remove(item, folder)
        return {"answer": "does not apply", "reason": f"Not made: {str(reason).removesuffix('.')}."}
    Sheet(item.name, item.title, shown.rows).write(folder)
    described = {**shown.finding._asdict(), "caption": shown.caption}
    return described | _save_drawn(shown, folder / item.name, models)


def _save_drawn(shown: Shown, stem: Path, models: Models) -> Row:
    """Returns what the page needs to show it."""
    if isinstance(shown.drawn, Figure):
        main = models.main
        shown.drawn.set_label(shown.caption)
        shown.drawn.draw_without_rendering()  # the layout needs a second pass to settle
        save_figure(
            shown.drawn, stem, f"{main.name} at step {main.step} {main.facts['checkpoint']}"
        )
        description = describe_plot(plotted_rows(shown.drawn))
        return {"inches": shown.drawn.get_figwidth(), "description": description}
    write_bytes(stem.with_suffix(".tex"), shown.drawn.as_tex(models.width).encode(errors="replace"))
    return {"table": shown.drawn.as_lists()}


def _remove(item: Item, folder: Path) -> None:
    for suffix in _SUFFIXES:
        (folder / item.name).with_suffix(suffix).unlink(missing_ok=True)
