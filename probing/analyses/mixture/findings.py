"""A row of `mixture.json` in sentences: a paragraph for each part of the analysis."""

from othello import Rules
from probing.analyses.interventions.config import CONTROLS
from probing.analyses.interventions.verdict import lead_of as lead_of_edit
from probing.analyses.mixture import verdict
from probing.analyses.mixture.saved import BOTH_POSSIBLE, MODEL, UNTRAINED, lead_of
from probing.analyses.mixture.verdict import control_name
from probing.display.captions import describe_games, percent
from probing.result_file import Row


def findings(row: Row) -> list[str]:
    paragraphs = [_alpha(row), _boards(row), _differing(row), _cosines(row), _edits(row)]
    return [*paragraphs, _rule_probe(row)]


def _alpha(row: Row) -> str:
    text = f"Alpha is {_number(row, 'alpha', 3)}"
    if "untrained_alpha" in row:
        text += f", against {row['untrained_alpha']:z.3f} for the untrained model"
    text += (
        f". The best possible prediction scores 1, and an even guess among the "
        f"{row['n_uniform_squares']} squares that are ever played scores 0. All scores are on "
        f"{row['n_scored']:,} of {describe_games(row['data'])}. Probes are fitted on "
        f"{row['n_fitting']:,} others, and layers and edits are chosen on the rest."
    )
    if not {*Rules.of(row["data"]).possible_moves} <= {*Rules.of(row).possible_moves}:
        text += (
            " Alpha means little: the model's training rules bar it from squares that these games "
            "play."
        )
    return text


def _boards(row: Row) -> str:
    sentences = []
    for own, crossed in zip(verdict.own_probes(row), verdict.crossed_probes(row), strict=True):
        sentences.append(
            f"In {own['games']} games, their own probe of layer {row['layer']} reads "
            f"{percent(own, 'accuracy')} of squares right, against {_control(own)}. The "
            f"{crossed['probe']} probe reads {percent(crossed, 'accuracy')}, against "
            f"{_control(crossed)}, when that is fitted on {crossed['probe']} games too."
        )
    if reason := verdict.doubt(row):
        sentences.append(f"Warning: {reason}.")
    return " ".join(sentences)


def _differing(row: Row) -> str:
    sentences = []
    for squares in verdict.differing_squares(row):
        both = squares["two_boards"]
        stage = verdict.STAGES[squares["stage"]].capitalize()
        boards = "the two boards"
        if squares["stage"] != BOTH_POSSIBLE:
            boards = "the game's board and the one that the other rules' flips would give"
        sentences.append(
            f"{stage}, {boards} differ on {squares['n_squares']:,} squares of "
            f"{squares['n_games']:,} games ({squares['share_of_squares']:.2%} of all that are "
            f"scored). There, each probe reads its own rule set's board at the same time on "
            f"{percent(both, 'accuracy')}, against {_control(both)}: {_two_boards(squares)}."
        )
    return " ".join(sentences) or "In these games, the two rule sets' boards never differ."


def _two_boards(squares: Row) -> str:
    both = squares["two_boards"]
    if verdict.are_too_easy(squares):
        return "these squares are too easy to tell one board from two"
    if verdict.reads_two_boards(squares):
        return "clear evidence of two boards"
    if lead_of(both).is_ahead:
        return "ahead, but by too little to show two boards"
    return "no evidence of two boards"


def _cosines(row: Row) -> str:
    by_pair = {each["pair"]: each for each in row["cosines"] if each["rows"] == "colour"}
    probes = by_pair[MODEL]
    shuffled = by_pair["shuffled"]
    references = [f"{shuffled['raw']:z.2f} for shuffled rows"]
    if UNTRAINED in by_pair:
        references.append(f"{by_pair[UNTRAINED]['raw']:z.2f} for the untrained model's probes")
    if "same_rules" in by_pair:
        references.append(
            f"{by_pair['same_rules']['raw']:z.2f} for two standard probes that are each fitted on "
            "half of the games"
        )
    return (
        f"The two probes' colour directions have a mean cosine of {_number(probes, 'raw', 2)}, "
        f"against {'; '.join(references)}. After a Procrustes map, squares that were held out of "
        f"its fit have {_number(probes, 'held_out', 2)}, against {shuffled['held_out']:z.2f} for "
        f"shuffled rows and {by_pair['rotated']['held_out']:z.2f} for an exactly rotated copy. On "
        f"its own rows the map reaches {probes['fitted']:z.2f}, but shuffled rows reach "
        f"{shuffled['fitted']:z.2f}. These intervals are over squares."
    )


def _edits(row: Row) -> str:
    own_edits = [edit for edit in row["edits"] if edit["probe"] == edit["games"]]
    other_edits = [edit for edit in row["edits"] if edit["probe"] != edit["games"]]
    sentences = []
    for own, other in zip(own_edits, other_edits, strict=True):
        tool = "regression" if own["method"] == "regression" else f"probe ({own['method']} method)"
        lead = lead_of_edit(other)
        outcome = "clearly beats" if lead.is_ahead else "does not clearly beat"
        sentences.append(
            f"In {own['games']} games, flipping a disc with the {other['probe']} {tool} gives a "
            f"top-N error of {_number(other, 'error', 2)}, against {own['error']:.2f} with their "
            f"own and {other['null_error']:.2f} with no edit. That {outcome} its strongest "
            f"control ({lead.control_score:.2f} for {CONTROLS[lead.control]})."
        )
    return " ".join(sentences) or "No edit was made."


def _rule_probe(row: Row) -> str:
    probe = row["rule_probe"]
    text = (
        f"A probe of layer {probe['layer']} names the rules in play at "
        f"{percent(probe, 'accuracy')} of positions, against {percent(probe, 'posterior')} for the "
        f"exact posterior, which is the best possible, and {probe['controls']['transcript']:.1%} "
        "for the transcript. "
    )
    control = f"its strongest control ({_control(probe)})"
    if lead_of(probe).is_ahead:
        low, high = probe["intervals"]["lead"]
        interval = f"paired 95% interval {100 * low:+.1f} to {100 * high:+.1f}"
        return f"{text}It is {100 * probe['lead']:.1f} points above {control}, {interval}."
    return f"{text}It is not clearly above {control}."


def _control(contrast: Row) -> str:
    return f"{contrast['control']:.1%} for {control_name(contrast['strongest_control'])}"


def _number(row: Row, name: str, places: int) -> str:
    """A score with its 95% interval, if it has one."""
    text = f"{row[name]:z.{places}f}"
    if interval := row["intervals"][name]:
        low, high = interval
        text += f" (95% interval {low:z.{places}f} to {high:z.{places}f})"
    return text
