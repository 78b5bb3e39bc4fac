"""Opens an `Editor` on a checkpoint's saved probes, and records which of them a plan used."""

from collections.abc import Iterable
from contextlib import suppress

from othello.support.errors import OthelloError, notice, require
from probing.analyses.interventions.config import CalibrationConfig, Method, Plan
from probing.analyses.interventions.editor import Editor
from probing.config import ProbeKind, choose_layers
from probing.names import ProbeName
from probing.probe_results import PROBES
from probing.result_file import Row
from probing.subject import Subject


def open_editors(
    subject: Subject, config: CalibrationConfig, methods: Iterable[Method]
) -> dict[Method, Editor]:
    """An editor for each method. Methods that use the same kind of probe share one."""
    kinds = {method: _kind(method, config) for method in methods}
    by_kind = {kind: _open(subject, config, kind) for kind in dict.fromkeys(kinds.values())}
    return {method: by_kind[kind] for method, kind in kinds.items()}


def describe_edit(subject: Subject, config: CalibrationConfig, editor: Editor, plan: Plan) -> Row:
    """The keys that a saved row records about the plan, its probes and its calibration."""
    kind = _kind(plan.method, config)
    # An edit through probes of no penalty is out of date from the start, as those probes are.
    version = {"method_version": 0} if _lacks_penalty(subject, kind, list(editor.probes)) else {}
    return {
        **version,
        **plan._asdict(),
        "probe": kind,
        "probe_checksums": list(subject.probe_checksums(plan.layers, probe=kind).values()),
        "probe_files": subject.probe_checksums(editor.probes, probe=kind),
        "settings": {
            "layers": sorted(editor.probes),
            "scales": config.scale,
            "n_calibration": config.n_calibration,
        },
    }


def _kind(method: Method, config: CalibrationConfig) -> ProbeKind:
    """Only gradient descent can use an MLP probe, which has no direction to add."""
    return config.probe if method == "gradient" else "linear"


def _open(subject: Subject, config: CalibrationConfig, kind: ProbeKind) -> Editor:
    """With the probes of `--layer`, or by default every saved probe after the embeddings."""
    saved_layers = [layer for layer in subject.probed_layers(probe=kind) if layer != 0]
    layers = choose_layers(config.layer, subject.model.layers) if config.layer else saved_layers
    last_layer = ProbeName(subject.step, subject.model.layers[-1], "mine_yours", kind)
    require(
        layers,
        f"{subject.store.folder} has no {kind} mine_yours probes of step {subject.step}'s weights "
        f"to edit through.{subject.store.where_else(last_layer.file)} Fit them with "
        f"{_fit_command(subject, kind)}",
    )
    if not config.layer and len(saved_layers) < subject.model.layers[-1]:
        notice(
            f"Only layers {saved_layers} have {kind} probes of these weights, so no other "
            "layer is edited"
        )
    if _lacks_penalty(subject, kind, layers):
        notice(
            "These probes were fitted with no penalty, so an edit through them can fail even "
            f"if the model uses its board. Fit them again with {_fit_command(subject, kind)}"
        )
    probes = {layer: subject.probe(layer, probe=kind) for layer in layers}
    games = None
    with suppress(OthelloError):
        games, _ = subject.probed_games
    return Editor(subject.model, probes, games)


def _lacks_penalty(subject: Subject, kind: ProbeKind, layers: list[int]) -> bool:
    used = {ProbeName(subject.step, layer, "mine_yours", kind) for layer in layers}
    rows = [row for row in subject.probe_store.read_once(PROBES) if row["step"] is not None]
    return any(not row["settings"]["penalty"] for row in rows if ProbeName.of(row) in used)


def _fit_command(subject: Subject, kind: ProbeKind) -> str:
    command = f"train_probe.py --stream --probe {kind} --step {subject.step}"
    if subject.config.tag:
        command += f" --tag {subject.config.tag}"
    if subject.config.data_dir:
        command += f" --data_dir {subject.config.data_dir}"
    return command
