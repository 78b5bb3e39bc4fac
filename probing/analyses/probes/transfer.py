"""Scores a run's saved probes on other games, or in another checkpoint."""

from othello.support.errors import notice, require
from probing.analyses.probes.config import TransferConfig
from probing.analyses.probes.measure import load_checkpoint
from probing.analyses.probes.moving import Destination, move_probes
from probing.games import HeldOut, held_out_games
from probing.names import ProbeName
from probing.probe_files import Described, read_probe, read_probed_games, saved_origin
from probing.probe_results import PROBES
from probing.result_file import OLD_METHOD, Row
from probing.scores import labels_of
from probing.subject import Subject
from probing.targets import TARGETS


def measure(subject: Subject, config: TransferConfig) -> list[Row]:
    """A row for each target, kind of probe and hook. Its "study" has the form of `probes.json`."""
    saved = _saved_probes(subject, config)
    fitted, _ = read_probed_games(subject.store, saved[0]["data"])
    held_out = held_out_games(subject.run, config.n_games, config.seed, config.data_dir, fitted)
    require(len(held_out.games), "the probes were fitted on all of these games: name others")

    by_layer: dict[ProbeName, list[Row]] = {}
    for row in sorted(saved, key=lambda row: row["target"] != "mine_yours"):
        by_layer.setdefault(ProbeName.of(row)._replace(layer=0), []).append(row)
    return [_moved(subject, rows, held_out) for rows in by_layer.values()]


def _saved_probes(subject: Subject, config: TransferConfig) -> list[Row]:
    """The rows of the probes to move. They are the main set's, even if --data_dir has its own."""
    step = subject.step if config.from_step is None else subject.run.resolve_step(config.from_step)
    rows = [row for row in subject.store.rows(PROBES) if row["weights"] == "trained"]
    steps = sorted({row["step"] for row in rows})
    require(rows, f"{subject.store.folder} has no saved probes: run train_probe.py")
    require(step in steps, f"step {step} has no saved probes: --from_step may be one of {steps}")
    rows = [row for row in rows if row["step"] == step]
    for name in ("target", "probe", "layer"):
        wanted = getattr(config, name)
        missing = sorted(set(wanted) - {row[name] for row in rows})
        require(
            not missing, f"step {step} has no saved probe of --{name} {' '.join(map(str, missing))}"
        )
        rows = [row for row in rows if not wanted or row[name] in wanted]

    unknown = {row["target"] for row in rows} - TARGETS.keys()
    undefined = f"{', '.join(sorted(unknown))}, whose labels need define_target or where="
    rows = [row for row in rows if row["target"] not in unknown]
    require(rows, f"the saved probes are of {undefined}")
    if unknown:
        notice(f"Leaving out the probes of {undefined}")
    require(
        all(row["stale"] != OLD_METHOD for row in rows),
        f"the saved probes are out of date, since {OLD_METHOD}: run train_probe.py again",
    )
    return rows


def _moved(subject: Subject, rows: list[Row], held_out: HeldOut) -> Row:
    """The result of one probe's layers."""
    store = subject.store
    origin = saved_origin(store, ProbeName.of(rows[0]))
    hook = labels_of(origin.row, "hook")
    probes = {row["layer"]: Described(read_probe(store, ProbeName.of(row)), row) for row in rows}
    destinations = [Destination(subject.model, subject.facts | hook, probes)]
    untrained = load_checkpoint(subject, 0)
    if untrained is not None and origin.untrained:
        facts = subject.run.describe_model(0) | hook | {"weights": "untrained"}
        controls = {each.row["layer"]: each for each in origin.untrained}
        destinations.append(Destination(untrained, facts, controls))

    result = move_probes(origin, destinations, held_out)
    used = [each.row for destination in destinations for each in destination.probes.values()]
    return {
        **labels_of(origin.row, "target", "probe", "hook"),
        "from_step": origin.row["step"],
        "study": PROBES.content(result.to_rows()),
        "data": result.data,
        "settings": {"layers": sorted(probes)},
        "probe_files": {
            name: digest for row in used for name, digest in row["probe_files"].items()
        },
    }
