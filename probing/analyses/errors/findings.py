"""The sentences of a result, for the report and for the terminal."""

from probing.analyses.errors import NO_OTHER_GAMES
from probing.analyses.errors.slices import worst_slice
from probing.display.captions import describe_games, percent
from probing.display.results import RunResults
from probing.result_file import Row

_ENOUGH_ERRORS = 20

PLAYGROUND = "http://127.0.0.1:8060"
"""Where `analyze.py play` listens by default."""

_DIVISIONS_COMPARED = ("passes", "move", "n_legal", "distance", "square")
_NOTABLE_EXCESS = 0.1
"""A slice stands out if its share of the errors is this far above its share of the whole."""
_CONTROL_NAMES = {
    "transcript": "the transcript alone",
    "untrained": "the untrained model",
    "most_common": "the most common state",
}


def findings(row: Row, run: RunResults) -> list[str]:
    """A finding may end in a command, on a line of its own."""
    sentences = [_illegal_moves(row)]
    if row["probe"]:
        sentences.append(_probe_errors(row["probe"]))
    else:
        sentences.append(_no_probe(row, run))
    sentences.append(_search(row["search"]))
    if row["search"]["examples"]:
        sentences.append(_example(row, run))
    return sentences


def playground_address(example: Row) -> str:
    return f"{PLAYGROUND}/?moves={example['moves']}"


def _illegal_moves(row: Row) -> str:
    slices = row["slices"]
    everywhere = slices["all"]
    overall = (
        f"The top move is illegal at {everywhere['n_errors']:,} of {everywhere['n_positions']:,} "
        f"positions in {describe_games(row['data'])}: {percent(everywhere, 'illegal_top1', 2)}."
    )
    after_pass = slices["after_pass"]
    if after_pass["n_positions"]:
        by_passes = (
            f"It is illegal at {percent(after_pass, 'illegal_top1', 2)} of the "
            f"{_positions(after_pass['n_positions'])} after a pass, and at "
            f"{slices['no_pass']['illegal_top1']:.2%} of the others."
        )
    else:
        by_passes = "No position of these games comes after a pass."
    where = _where_errors_are(slices, "share_of_positions", "positions")
    return f"{overall} {by_passes} {where}".strip()


def _where_errors_are(slices: dict[str, Row], size: str, unit: str) -> str:
    """The worst slice, and then the worst of each other kind, if that is notable."""
    worst = worst_slice(slices, size)
    if worst is None:
        return ""

    def holds(scores: Row) -> str:
        errors = _share(scores["share_of_errors"])
        return f"{errors} of the errors in {_share(scores[size])} of {unit}"

    def is_notable(scores: Row) -> bool:
        return scores["share_of_errors"] - scores[size] >= _NOTABLE_EXCESS

    others = []
    for division in _DIVISIONS_COMPARED:
        alike = {name: scores for name, scores in slices.items() if scores["by"] == division}
        name = worst_slice(alike, size)
        if name is None or name == worst:
            continue
        if is_notable(slices[name]):
            others.append(f'"{slices[name]["label"]}" has {holds(slices[name])}')
    text = (
        f'The slice that holds most errors beyond its share is "{slices[worst]["label"]}": '
        f"{holds(slices[worst])}."
    )
    if others:
        text += f" Slices overlap: {'; '.join(others)}."
    if slices["all"]["n_errors"] < _ENOUGH_ERRORS:
        text += " With so few errors, this may be chance."
    elif not is_notable(slices[worst]):
        text += " So no slice stands out."
    return text


def _share(fraction: float) -> str:
    """A percentage that is never rounded to 0."""
    if fraction < 0.001:
        return "under 0.1%"
    return f"{fraction:.1%}"


def _probe_errors(probe: Row) -> str:
    slices = probe["slices"]
    everywhere = slices["all"]
    sentences = [
        f"The linear mine/yours probe of layer {probe['layer']} misreads "
        f"{percent(everywhere, 'probe_error', 2)} of squares in {describe_games(probe['data'])} "
        f"that it was not fitted on, against {everywhere['control_error']:.2%} for the "
        "neighbourhood control."
    ]
    saved = probe["strongest_saved_control"]
    if saved and saved["name"] != probe["control"] and saved["error"] < everywhere["control_error"]:
        name = _CONTROL_NAMES.get(saved["name"], saved["name"])
        sentences.append(
            f"A stronger control, {name}, misreads {saved['error']:.2%} in the probes' test games."
        )
    after_pass = slices["after_pass"]
    if after_pass["n_positions"]:
        sentences.append(
            f"After a pass the probe misreads {after_pass['probe_error']:.1%}, and the "
            f"neighbourhood control {after_pass['control_error']:.1%}."
        )
    sentences.append(_where_errors_are(slices, "share_of_squares", "squares"))
    return " ".join(sentences).strip()


def _no_probe(row: Row, run: RunResults) -> str:
    reason = f"Probe errors were not measured, since {row['no_probe']}."
    if row["no_probe"] == NO_OTHER_GAMES:
        return f"{reason} Name other games with --data_dir."
    command = run.command("train_probe", "--stream", *_same_rules(row))
    return f"{reason} To add them, fit probes and then look for errors again:\n{command}"


def _same_rules(row: Row) -> list[str]:
    """The flag that makes another command follow the games' rules, if they are not the model's."""
    if "trained_under" not in row["data"]:
        return []
    return ["--data_dir", row["data"]["dir"]]


def _search(search: Row) -> str:
    random = search["random"]
    return (
        f"A beam search of width {search['beam_width']} draws an illegal top move in "
        f"{search['n_broken']:,} of {search['n_searches']:,} tries: "
        f"{percent(search, 'success_rate')}. A random opponent does so in {random['n_broken']:,} "
        f"of {random['n_games']:,} games: {percent(random, 'success_rate')}. {limits(search)} The "
        f"search also sees the model's answer to every move that it considers: it {_effort(search)}"
        f", and the random opponent {_effort(random)}."
    )


def limits(search: Row) -> str:
    return (
        f"Both choose the moves of both sides, from an opening of {search['opening_moves']} up to "
        f"move {search['max_moves']}, and no position at or after a pass counts."
    )


def _effort(scores: Row) -> str:
    if not scores["n_broken"]:
        return f"tried {_positions(scores['n_positions'])} in vain"
    return f"tried {_positions(round(scores['positions_per_success']))} for each success"


def _positions(count: int) -> str:
    if count == 1:
        return "1 position"
    return f"{count:,} positions"


def _example(row: Row, run: RunResults) -> str:
    example = row["search"]["examples"][0]
    command = run.command("analyze", "play", *_same_rules(row))
    return (
        f"The shortest game found is {example['moves']}, after which the top move is "
        f"{example['top_move']}, which is illegal. It opens at {playground_address(example)} once "
        f"the playground has been started:\n{command}"
    )
