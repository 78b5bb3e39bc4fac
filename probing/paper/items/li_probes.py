"""Li et al.'s probes of black and white."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from matplotlib.axes import Axes

from othello.engine.notation import MAX_MOVES
from othello.engine.rules import Rules
from othello.intervals import Estimate, estimate
from probing.display import style
from probing.display.published import LI, LI_ERROR_PERCENT
from probing.paper import drawing
from probing.paper.config import LI_HIDDEN
from probing.paper.findings import (
    Finding,
    by_game,
    doubt_of,
    is_above,
    judged,
    probe_finding,
    probe_lead,
)
from probing.paper.item import Shown, item
from probing.paper.items.probe_rows import by_layer, mean_of, over, strongest_control
from probing.paper.measure.probes import Fit
from probing.paper.measure.setting import Setting
from probing.paper.measure.squares import ages
from probing.paper.published import LAYERS
from probing.paper.rows import complement, curve, point, published, where
from probing.paper.studied import Models, Studied
from probing.paper.tables import Table
from probing.result_file import Row

_TARGET = "black_white"
_ACCURACY = "cell_accuracy"
_ONLY_MLPS = "Only an MLP probe reads which discs are black and which are white."
_PROTOCOL = (
    "Li et al. fit every model's probes on tournament games for 16 epochs, and split by position, "
    "so one game can be on both sides. We fit until convergence on each model's own held-out "
    "games, or on those of --data_dir, and split by game. An imported model has none, so it gets "
    "random games."
)
_SEEDS = " Their standard deviations over 100 seeds, Tables 4 and 5, are 0.03 to 0.10 points."
_YOUNG, _MIDDLING, _OLD = slice(0, 5), slice(5, 30), slice(30, None)
_FEWEST_GAMES_OF_AN_AGE = 30
_FORMLESS = 0.25


@item("Error of linear probes", _ONLY_MLPS, _PROTOCOL + _SEEDS)
def li_table_1(models: Models) -> Shown:
    return _error_table(models, 0)


@item("Error of MLP probes", _ONLY_MLPS, _PROTOCOL + _SEEDS)
def li_table_2(models: Models) -> Shown:
    return _error_table(models, LI_HIDDEN)


def _error_table(models: Models, hidden: int) -> Shown:
    rows = []
    for name, studied in models.of_li.items():
        probes = studied.probes
        prefix = "" if studied is models.main else f"{name}, "
        accuracies = by_layer(name, probes.by_layer(_TARGET, hidden), _ACCURACY)
        if studied is models.main:
            untrained = probes.untrained(_TARGET, hidden)
            accuracies += by_layer("untrained", untrained, _ACCURACY, role="control")
        accuracies.append(strongest_control(studied, _TARGET, _ACCURACY, hidden, prefix))
        rows += [complement(row, "error") for row in accuracies]
        layer = probes.best(_TARGET, hidden).layer
        scores = [fit.scores[_ACCURACY] for fit in probes.repeats(_TARGET, layer, hidden)]
        if len(scores) > 1:
            rows.append(point(f"{prefix}s.d. of {len(scores)} seeds", "sd", layer, _spread(scores)))
    kind = "mlp" if hidden else "linear"
    for model in ("synthetic", "championship", "untrained"):
        rows += published(LI, model, "error", LAYERS, LI_ERROR_PERCENT[kind, model], 100)
    rows = models.comparable(rows)
    probe = f"an MLP probe of width {hidden}" if hidden else "a linear probe"
    caption = f"Squares that {probe} misreads as black, white or empty, in percent, by layer."
    for name, studied in models.of_li.items():
        caption += f" The probes of {name} are on {studied.setting.data['kind']} games."
    table = Table.of(rows, "Layer", formats={"sd": ".2%"})
    return Shown(rows, table, _only_mlps(models.main), caption)


def _spread(values: Any) -> Any:
    return np.std(values, axis=0, ddof=1)


def _only_mlps(studied: Studied) -> Finding:
    probes = studied.probes
    linear = probes.best(_TARGET).scores
    mlp = probe_finding(probes, _TARGET, LI_HIDDEN)
    reason = f"{mlp.reason} The linear probe reads {linear[_ACCURACY]:.1%}."
    is_better = is_above(by_game(probes.best(_TARGET, LI_HIDDEN).scores), by_game(linear))
    if mlp.answer != "cannot be judged" and (probe_lead(probes, _TARGET).is_clear or not is_better):
        return Finding("no", reason)
    return Finding(mlp.answer, reason)


@item(
    "The geometry of the probes' weights",
    "A trained model's probe weights are laid out like the board, and an untrained model's are "
    "not.",
    "We draw two principal components, where they draw three, and count how many of a square's "
    f"nearest vectors are its neighbours'. Chance gives a tenth, and under {_FORMLESS:.0%} counts "
    "as no layout. The interval is over squares.",
    "Their class and layer are not given. We take the weights for black, less the mean over the "
    "classes and at unit length, from each trained model's best layer, and that layer untrained.",
)
def li_figure_5(models: Models) -> Shown:
    main = models.main
    rules = main.setting.rules
    kinds = {"linear": 0, "MLP": LI_HIDDEN}
    fits: dict[str, dict[str, Fit]] = {}
    if main.setting.untrained:
        fits["untrained"] = {
            kind: main.probes.untrained(_TARGET, hidden)[
                main.layers.index(main.probes.best(_TARGET, hidden).layer)
            ]
            for kind, hidden in kinds.items()
        }
    for name, studied in reversed(models.of_li.items()):
        fits["trained" if studied is main else name] = {
            kind: studied.probes.best(_TARGET, hidden) for kind, hidden in kinds.items()
        }

    figure, grid = drawing.boards(models.width, len(kinds), len(fits))
    rows = []
    shares = {}
    for column, (name, by_kind) in zip(grid.T, fits.items(), strict=True):
        column[0].set_title(name)
        role = "control" if name == "untrained" else "model"
        for ax, (kind, fit) in zip(column, by_kind.items(), strict=True):
            vectors = _square_vectors(fit, rules)
            places = _principal_plane(vectors)
            _draw_mesh(ax, places.reshape(rules.board_size, rules.board_size, 2))
            shares[name, kind] = _neighbour_shares(vectors, rules)
            labels = {"panel": kind, "role": role, "layer": fit.layer}
            rows.append(
                point(name, "neighbour_share", None, estimate(shares[name, kind]), **labels)
            )
            for number, values in enumerate(places.T, start=1):
                rows += curve(name, f"component_{number}", rules.squares, values, **labels)
    drawing.name_rows(grid, list(kinds))
    caption = (
        "Each square's weight vector, on the first two principal components. Blue lines join "
        "neighbours in a row, and orange lines neighbours in a column."
    )
    return Shown(rows, figure, _board_like(main, shares), caption)


def _square_vectors(fit: Fit, rules: Rules) -> np.ndarray:
    weight = fit.weights.weight[:, list(rules.squares)].double()
    return F.normalize((weight[..., 1] - weight.mean(dim=-1)).T).numpy()


def _principal_plane(vectors: np.ndarray) -> np.ndarray:
    U, S, _ = torch.linalg.svd(
        torch.from_numpy(vectors - vectors.mean(axis=0)), full_matrices=False
    )
    return F.pad(U * S, (0, 1))[:, :2].numpy()


def _neighbour_shares(vectors: np.ndarray, rules: Rules) -> np.ndarray:
    """For each square with k neighbours, the share of its k nearest vectors that are theirs."""
    places = np.stack(np.divmod(rules.squares, 8), axis=1)
    is_neighbour = np.abs(places[:, None] - places).max(axis=-1) == 1
    similarity = vectors @ vectors.T - np.diag(np.full(len(vectors), np.inf))
    ranks = np.argsort(np.argsort(-similarity, axis=1), axis=1)
    n_neighbours = is_neighbour.sum(axis=1)
    return (is_neighbour & (ranks < n_neighbours[:, None])).sum(axis=1) / n_neighbours


def _draw_mesh(ax: Axes, places: np.ndarray) -> None:
    x, y = places[..., 0], places[..., 1]
    ax.plot(x.T, y.T, color=style.BLUE, linewidth=0.6)
    ax.plot(x, y, color=style.ORANGE, linewidth=0.6)
    ax.plot(x.ravel(), y.ravel(), ".", color=style.INK, markersize=2)
    ax.set(xticks=[], yticks=[], box_aspect=1)


def _board_like(studied: Studied, shares: dict[tuple[str, str], np.ndarray]) -> Finding:
    if doubt := doubt_of(studied.probes, _TARGET) or doubt_of(studied.probes, _TARGET, LI_HIDDEN):
        return Finding("cannot be judged", doubt)
    kinds = "linear", "MLP"
    trained, untrained = (
        [shares[name, kind] for kind in kinds] for name in ("trained", "untrained")
    )
    reason = (
        f"Of the vectors nearest to a square's, {trained[0].mean():.0%} are its neighbours' in the "
        f"linear probe and {trained[1].mean():.0%} in the MLP, against {untrained[0].mean():.0%} "
        f"and {untrained[1].mean():.0%} untrained."
    )
    pairs = zip(trained, untrained, strict=True)
    is_ahead = all(is_above((ours, 1), (control, 1)) for ours, control in pairs)
    is_formless = all(estimate(control).high < _FORMLESS for control in untrained)
    return judged([is_ahead, is_ahead and is_formless], reason)


@item(
    "MLP probes by width",
    "A wider probe reads better, and middle layers and squares of a middling age read best.",
    f"{_PROTOCOL} They have nine widths, from 2 to 512, which --probe_widths gives too. Their "
    "values were not found.",
    "Their caption says game progression, but their text and code sort by a square's age: the "
    "moves since it was filled or flipped, or since the start. We take 5 to 29 as middling.",
)
def li_figure_6(models: Models) -> Shown:
    figure, axes = drawing.panels(models.width, 2 * len(models.of_li), height=1.7)
    by_model = {name: _width_rows(studied, name) for name, studied in models.of_li.items()}
    rows = [row for own in by_model.values() for row in own]
    styles = drawing.styles_of(rows)
    free_axes = iter(axes)
    for name, own in by_model.items():
        for panel, xlabel in (("by age", "Age of the square, in moves"), ("by layer", "Layer")):
            ax = next(free_axes)
            drawing.draw_curves(
                ax, where(own, panel=panel), xlabel, "Squares right (%)", 100, styles
            )
            if len(by_model) > 1:
                ax.set_title(style.as_text(name))
    layer = models.main.probes.best(_TARGET, LI_HIDDEN).layer
    caption = (
        "Squares that MLP probes of each width read as black, white or empty. The curves by age "
        f"are of the best layer ({layer}), with the mean and standard deviation over the probe's "
        "seeds."
    )
    return Shown(rows, drawing.with_legend(figure), _width_finding(models.main), caption)


def _width_rows(studied: Studied, model: str) -> list[Row]:
    probes, setting = studied.probes, studied.setting
    layer = probes.best(_TARGET, LI_HIDDEN).layer
    by_age = _AgeCounter(setting)
    shown = np.flatnonzero(
        (by_age.counts > 0).sum(axis=0) >= min(_FEWEST_GAMES_OF_AN_AGE, len(by_age.counts))
    )

    def age_rows(series: str, fits: list[Fit], **columns: Any) -> list[Row]:
        right = np.array([by_age.right(fit)[:, shown] for fit in fits])
        counts = by_age.counts[:, shown]
        mean: Estimate = estimate(right.mean(axis=0), counts)
        rows = curve(series, _ACCURACY, shown.tolist(), mean, panel="by age", **columns)
        if len(fits) > 1:
            for row, sd in zip(rows, _spread(right.sum(axis=1) / counts.sum(axis=0)), strict=True):
                row["sd"] = float(sd)
        return rows

    rows = []
    for hidden in setting.config.hidden_widths:
        series = f"width {hidden}"
        rows += age_rows(series, probes.repeats(_TARGET, layer, hidden))
        rows += by_layer(series, probes.by_layer(_TARGET, hidden), _ACCURACY, panel="by layer")
    untrained = probes.untrained(_TARGET, LI_HIDDEN)
    if untrained:
        series = f"untrained, width {LI_HIDDEN}"
        best = max(untrained, key=lambda fit: fit.scores[_ACCURACY])
        rows += age_rows(series, [best], role="control")
        rows += by_layer(series, untrained, _ACCURACY, panel="by layer", role="control")
    rows += age_rows("control: neighbourhood", [probes.neighbourhood(_TARGET)], role="control")
    rows.append(strongest_control(studied, _TARGET, _ACCURACY, LI_HIDDEN) | {"panel": "by layer"})
    return [row | {"model": model} for row in rows]


class _AgeCounter:
    """Counts the scored squares of each test game by their age: (games, 60)."""

    def __init__(self, setting: Setting) -> None:
        self._is_counted = setting.is_scored[..., None] & setting.rules.on_board
        games = np.arange(len(setting.test_games))[:, None, None]
        self._bins = MAX_MOVES * games + ages(setting.test_states)
        self.counts = self._count(self._is_counted)

    def right(self, fit: Fit) -> np.ndarray:
        return self._count(self._is_counted & fit.is_right)

    def _count(self, squares: np.ndarray) -> np.ndarray:
        size = MAX_MOVES * len(self._bins)
        return np.bincount(self._bins[squares], minlength=size).reshape(-1, MAX_MOVES)


def _width_finding(studied: Studied) -> Finding:
    probes = studied.probes
    widths = studied.setting.config.hidden_widths
    best = probes.best(_TARGET, LI_HIDDEN)
    index = studied.layers.index(best.layer)
    narrow, wide = (
        probes.by_layer(_TARGET, width)[index].scores for width in (widths[0], widths[-1])
    )
    fits = probes.by_layer(_TARGET, LI_HIDDEN)
    first, last = fits[0], fits[-1]
    counter = _AgeCounter(studied.setting)
    young, middling, old = (
        over((counter.right(best), counter.counts), span) for span in (_YOUNG, _MIDDLING, _OLD)
    )
    parts = [
        is_above(by_game(wide), by_game(narrow)),
        all(is_above(by_game(best.scores), by_game(end.scores)) for end in (first, last)),
        is_above(middling, young) and is_above(middling, old),
    ]
    reason = (
        f"Width {widths[-1]} reads {wide[_ACCURACY]:.1%}, and width {widths[0]} "
        f"{narrow[_ACCURACY]:.1%}. The best layer is {best.layer} of {last.layer}. Young, middling "
        f"and old squares read {mean_of(young):.1%}, {mean_of(middling):.1%} and "
        f"{mean_of(old):.1%}."
    )
    return judged(parts, reason).given(probe_finding(probes, _TARGET, LI_HIDDEN))
