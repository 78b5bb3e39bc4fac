"""How a model plays, in words, figures and tables."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from models.config import ModelConfig
from othello.engine.rules import Rules
from probing.analyses.evaluation import figures
from probing.analyses.evaluation.saved import EVALUATION
from probing.display import published
from probing.display.captions import describe_games, describe_model, percent
from probing.display.entries import games_of, listed, picked, warning_of
from probing.display.parts import Comparison, Entry, Part, Picture
from probing.display.results import RunResults
from probing.display.sheets import SOURCE, Column, Sheet, fraction, measured, spread, theirs
from probing.display.style import single_figure
from probing.store import Row

if TYPE_CHECKING:
    from probing.subject import Subject

_PREDICTION = (
    "legal_top1",
    "legal_mass",
    "whole_games_legal",
    "loss",
    "loss_floor",
    "kl_from_uniform",
)
_COLUMNS = (
    Column("legal_top1", "Top move legal %", ".2%"),
    Column("legal_mass", "Legal mass %", ".2%"),
    Column("whole_games_legal", "Whole games legal %", ".1%"),
    Column("loss", "Loss", ".3f"),
    Column("loss_floor", "Floor", ".3f"),
)
_COMPARED = Comparison(
    "prediction",
    "Predicting moves",
    (Column("protocol", "Scored on"), *_COLUMNS),
    lambda sheet: f"the share of top moves that are legal is {listed(sheet, 'legal_top1')}",
)


def present(rows: list[Row], run: RunResults) -> Iterator[Part]:
    """The latest evaluation, beside that of step 0 if there is one on the same games."""
    row, data = rows[-1], rows[-1]["data"]
    same_games = (x for x in run.all_rows(EVALUATION) if x["data"]["sha256"] == data["sha256"])
    shown = [row, *(each for each in same_games if each["step"] == 0 < run.step)]
    sampled = f", {row['n_sampled']:,} sampled" if "n_sampled" in row else ""
    text = {"protocol": f"{data['n_games']:,} games{sampled}"} | warning_of(data)
    figures = picked(row, *(column.key for column in _COLUMNS))
    legality = f"Only a move of the side that really is to play counts. On {describe_games(data)}."
    yield Part(
        shown,
        [_finding(row)],
        _pictures(row, run),
        _sheets(shown, run),
        [Entry(_COMPARED, games_of(data), text, figures)],
        {"Legality": legality},
    )


def missing(run: RunResults) -> dict[str, str]:
    if any("whole_games_legal" in row and not row["stale"] for row in run.rows(EVALUATION)[-1:]):
        return {}
    return {"Loss, legality, whole games and the logit lens": run.command("analyze", "evaluate")}


def announce(rows: list[Row], subject: "Subject") -> tuple[str, Iterable[Picture]]:
    return recap(rows, subject.step), ()


def recap(rows: list[Row], step: int) -> str:
    results = [row for row in rows if row["step"] == step][-1]
    loss, floor = results["loss"], results["loss_floor"]
    # People do not choose uniformly among the legal moves, so a model of their games can go lower.
    remark = (
        f"{loss - floor:+.4f} over it"
        if results["data"]["kind"] == "random"
        else "a floor only for random games"
    )
    ends = results.get("intervals", {}).get("legal_top1")
    interval = f"  (95% interval {ends[0]:.2%} to {ends[1]:.2%})" if ends else ""
    depth = []
    if "kl_from_uniform" in results:
        depth.append(f"  KL from uniform    {results['kl_from_uniform']:.4f}")
    if "logit_lens" in results:
        lens = " ".join(f"{100 * row['legal_top1']:.1f}" for row in results["logit_lens"])
        depth.append(f"  logit lens         {lens}  (% legal, from layer 0)")
    if "whole_games_legal" in results:
        median = results["first_illegal_move"]["median"]
        fault = f"; the median first illegal move is number {median}" if median else ""
        share = f"{results['whole_games_legal']:.1%}  (of {results['n_sampled']:,} sampled{fault})"
        depth.insert(0, f"  whole games legal  {share}")
    return "\n".join(
        [
            f"{describe_model(results)}; {describe_games(results['data'])}",
            f"  loss               {loss:.4f}{_of_its_mask(results)}",
            f"  loss floor         {floor:.4f}  ({remark})",
            f"  top move is legal  {results['legal_top1']:.2%}{interval}",
            f"  legal mass         {results['legal_mass']:.2%}",
            *depth,
        ]
    )


def _of_its_mask(row: Row) -> str:
    is_barred = not {*Rules.of(row["data"]).possible_moves} <= {*Rules.of(row).possible_moves}
    return (
        is_barred
        * " The loss means little: its own rules bar it from squares that these games play."
    )


def _finding(row: Row) -> str:
    over = f", {row['loss'] - row['loss_floor']:.3f} above the best possible"
    text = (
        f"Its top move is legal {percent(row, 'legal_top1', 2)} of the time, on "
        f"{describe_games(row['data'])}, and it puts {row['legal_mass']:.1%} of its probability on "
        f"legal moves. Its loss is {row['loss']:.3f}{over * (row['data']['kind'] == 'random')}."
    )
    text += _of_its_mask(row)
    if "whole_games_legal" in row:
        text += (
            f" Of {row['n_sampled']:,} games that it plays by itself, "
            f"{percent(row, 'whole_games_legal')} are legal to their end."
        )
        if median := row["first_illegal_move"]["median"]:
            text += f" Half of those that go wrong have done so by move {median}."
    return text


def _pictures(result: Row, run: RunResults) -> Iterator[Picture]:
    if "legal_by_move" not in result:
        return
    title = f"{describe_model(result)}; {describe_games(result['data'])}"
    if result["history"]:
        figure = single_figure(describe_model(result), figures.plot_loss, result)
        yield Picture("loss", figure, "Loss through training, on a fixed sample of games.")
    figure = single_figure(title, figures.plot_legality_by_move, result)
    yield Picture("legality_by_move", figure, "How often the top move is legal, through the game.")
    if "first_illegal_move" in result:
        played = f"{describe_model(result, alone=True)}; {result['n_sampled']:,} games of its own"
        caption = "The model plays both sides, and each move is drawn from its probabilities."
        yield Picture(
            "whole_games", single_figure(played, figures.plot_whole_games, result), caption
        )
    if run.is_deep and "logit_lens" in result:
        figure = single_figure(title, figures.plot_logit_lens, result)
        caption = "The logit lens: what the model would play if it stopped at each layer."
        yield Picture("logit_lens", figure, caption)


def _sheets(shown: list[Row], run: RunResults) -> Iterator[Sheet]:
    result = shown[0]
    rows = [
        run.ours(each, model=f"step {each['step']}") | measured(each, *_PREDICTION)
        for each in shown
    ]
    rows += [
        theirs(published.LI, model=name, legal_top1=fraction(100 - illegal))
        for name, illegal in published.LI_ILLEGAL_PERCENT.items()
    ]
    rows += [
        theirs(published.MAMBA, model=name, loss=loss)
        for name, (_, _, loss) in published.MAMBA_MODELS.items()
    ]
    columns = (
        SOURCE,
        Column("model", "Model"),
        *_COLUMNS,
        Column("kl_from_uniform", "KL from uniform", ".3f"),
    )
    note = (
        f"On {describe_games(result['data'])}. "
        "The floor is the best loss possible on random games, and no bound on others."
        + _of_its_mask(result)
    )
    form = ModelConfig(**run.record["model"]) if shown[1:] and not run.run.is_wrapped else None
    if form and form.uses("init") and form.init == "tuned":
        note += " At step 0 our head is zero: all tokens tie, and the top one is padding."
    yield Sheet(
        "prediction",
        "Predicting moves",
        rows,
        columns,
        note,
        "The published values are on random games.",
    )
    ours = run.ours(result)
    if "logit_lens" in result:
        lens = [
            ours | {"layer": row["layer"]} | measured(row, *_PREDICTION)
            for row in result["logit_lens"]
        ]
        yield Sheet("logit_lens", "The logit lens", lens)
    if "legal_by_move" in result:
        by_move = spread(ours, result["legal_by_move"], "legal_top1", "moves_played", range(1, 60))
        yield Sheet("legality_by_move", "Legality by move", by_move)
    if "first_illegal_move" in result:
        counts = result["first_illegal_move"]["counts"]
        rows = [ours | {"move": i, "games": count} for i, count in enumerate(counts, start=1)]
        yield Sheet("first_illegal_move", "Sampled games' first illegal moves", rows)
