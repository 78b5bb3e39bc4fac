"""Which probes a run still lacks, and the commands that fit them."""

from probing.analyses.probes.captions import fitting_settings
from probing.analyses.probes.probed import ProbeCurves
from probing.config import ProbeConfig
from probing.display.results import RunResults
from probing.result_file import OLD_METHOD, OTHER_GAMES

_BOARD = "Linear mine/yours probes with all their controls, and the game viewer"
_COLOURS = "Linear and MLP black/white probes, as in Li et al."
_OTHER_TARGETS = "Nanda et al.'s parity and flipped probes, and legal moves"
_THROUGH_TRAINING = "Probes through training"


def missing(run: RunResults) -> dict[str, str]:
    probes = ProbeCurves(run)
    if probes.results and probes.results["data"]["kind"] == "given":
        # These games came from Python, so no flag can name them.
        if _has_board(probes):
            return {}
        place = f"{str(run.run.path)!r}, tag={run.store.tag!r}"
        return {_BOARD: f"probe_model(model, games).save({place})"}

    flags = {}
    if not _has_board(probes):
        flags[_BOARD] = ""
    if not all(_has(probes, "black_white", kind) for kind in ("linear", "mlp")):
        flags[_COLOURS] = "--target black_white --probe linear mlp"
    if not all(_has(probes, target) for target in ("parity", "flipped", "legal")):
        flags[_OTHER_TARGETS] = "--target parity flipped legal"
    if _lacks_training_curve(probes):
        flags[_THROUGH_TRAINING] = "--target mine_yours --checkpoints 5"
    return {
        what: run.command("train_probe", "--stream", *_same_split(probes), *words.split())
        for what, words in flags.items()
    }


def _has(probes: ProbeCurves, target: str, kind: str = "linear") -> bool:
    """Whether this probe is there and current, with its controls and its scores by phase."""
    curve = probes.curve(target, kind)
    if curve is None or not curve.transcript or not curve.neighbourhood:
        return False
    rows = [*curve.trained.values(), *curve.untrained.values()]
    return "by_phase" in curve.best and not any(row["stale"] for row in rows)


def _has_board(probes: ProbeCurves) -> bool:
    curve = probes.curve("mine_yours")
    if curve is None or not _has(probes, "mine_yours"):
        return False
    has_examples = bool(probes.examples) and not probes.examples["stale"]
    return "shuffled" in curve.best and has_examples


def _lacks_training_curve(probes: ProbeCurves) -> bool:
    if not any(0 < step < probes.step for step in probes.run.run.steps()):
        return False
    return not probes.has_training_curve or any(row["stale"] for row in probes.rows)


def _same_split(probes: ProbeCurves) -> list[str]:
    """The flags that fit new probes on the saved ones' games and settings, so that they join."""
    if not probes.results:
        return []
    data = probes.results["data"]
    flags = ["--total_games", str(data["n_games"]), "--seed", str(data["seed"])]
    is_old = probes.curves[0].best["stale"] == OLD_METHOD  # its steps were then the default
    for name, value in fitting_settings(probes.curves[0].best).items():
        if name.startswith("probe_") and value != getattr(ProbeConfig, name) and not is_old:
            flags += [f"--{name}", str(value)]
    if data["n_scored"] != round(ProbeConfig.held_out * data["n_games"]):
        flags += ["--held_out", str(data["n_scored"] / data["n_games"])]
    training_data = probes.run.record["data"] or {}
    is_other_folder = data["fingerprint"] != training_data.get("fingerprint")
    if data["dir"] and (is_other_folder or probes.rows[0]["stale"] == OTHER_GAMES):
        flags += ["--data_dir", data["dir"]]
    return flags
