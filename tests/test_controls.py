"""The transcript control, the scores that easy cases cannot carry, and the verdict."""

import math
import shutil

import numpy as np
import pytest
import scipy.stats

import analyze
import train_probe
from models import load_model
from models.runs import Run
from othello import generate_games, replay, to_array
from othello.intervals import binomial_interval, estimate, paired_difference
from probing import ProbeConfig, load_probe
from probing.activations import residuals
from probing.analyses.probes.curves import Curve
from probing.analyses.probes.probed import ProbeCurves
from probing.analyses.probes.verdict import judge
from probing.dump import Dump
from probing.fit import fit_probes
from probing.metrics import score_probes
from probing.report import comparison
from probing.report.groups import group_by_seed
from probing.report.run_report import RunReport
from probing.transcript import TranscriptPositions, transcript_features
from tests.helpers import ROOT, findings, flags, read_json


def test_the_features_by_hand_and_with_no_view_of_later_moves():
    played, sign, faded = transcript_features(to_array(["f5d6c3d3"]), np.array([2])).view(3, 64)
    assert played.nonzero().flatten().tolist() == [18, 37, 43]  # c3, f5 and d6
    assert sign[[37, 43, 18]].tolist() == [1, -1, 1]
    assert faded[[37, 43, 18]].tolist() == pytest.approx([math.exp(-2 / 6), -math.exp(-1 / 6), 1])
    assert (sign.abs().sum(), faded.count_nonzero()) == (3, 3)


def test_the_transcript_alone_reads_what_it_is_known_to():
    config = ProbeConfig(target=("mine_yours",))
    source = TranscriptPositions(generate_games(2000, seed=11), config.target, 1600, 0)
    (scores,) = score_probes(fit_probes(source, config), source.scoring()).values()
    assert scores["cell_accuracy"] == pytest.approx(0.888, abs=0.005)
    assert scores["occupied_accuracy"] == pytest.approx(0.79, abs=0.01)


@pytest.mark.parametrize("stream", [{}, {"stream": True, "total_games": 50}])
def test_occupied_squares_and_phases_are_those_of_the_saved_probe(dumped, stream):
    train_probe.main(flags(load_dir=dumped, probe_steps=20, layer=2, target="mine_yours", **stream))
    results, games = (
        read_json(dumped / "results/probes.json"),
        Dump(dumped / "data_probing").games()[40:],
    )
    row, boards = results["probes"][-1], replay(games).boards
    x = residuals(load_model(dumped), games, [2])[2]
    right = load_probe(dumped, 2)(x).argmax(dim=-1).numpy() == boards
    for found, moves in (
        (row, slice(59)),
        (row["by_phase"]["opening"], slice(20)),
        (row["by_phase"]["middle"], slice(20, 40)),
        (row["by_phase"]["end"], slice(40, 59)),
    ):
        hits, labels = right[:, moves], boards[:, moves]
        expected = hits[labels >= 0], hits[labels > 0], hits.all(axis=-1)[labels[..., 0] >= 0]
        scores = [found[f"{name}_accuracy"] for name in ("cell", "occupied", "board")]
        assert scores == pytest.approx([each.mean() for each in expected], abs=1e-3)
    controls = [results[key]["mine_yours"] for key in ("transcript", "baselines")]
    for control in (*controls, results["probes"][0], row["shuffled"]):
        assert control["by_game"]["counts"] == row["by_game"]["counts"]  # the same games
        assert control["by_phase"]["end"].keys() == row["by_phase"]["end"].keys()


def test_each_target_and_kind_of_probe_has_its_control(dumped):
    train_probe.main(flags(load_dir=dumped, probe_steps=2, layer=1, target="flipped", probe="mlp"))
    train_probe.main(flags(load_dir=dumped, probe_steps=2, layer=1, target="parity"))
    results = read_json(dumped / "results/probes.json")
    assert (set(results["transcript"]), set(results["transcript_mlp"])) == (
        {"flipped", "parity"},
        {"flipped"},
    )
    assert ProbeCurves(RunReport(Run(dumped))).curve("flipped", "mlp").transcript == results[
        "transcript_mlp"
    ]["flipped"] | {"stale": ""}


def test_a_weak_refit_cannot_lower_the_controls_of_other_probes(probed):
    before = ProbeCurves(RunReport(Run(probed))).curve()
    weak = {"load_dir": probed, "probe_steps": 1, "stream": True, "total_games": 50}
    train_probe.main(flags(**weak, step=4))
    assert ProbeCurves(RunReport(Run(probed))).curve() == before


def test_paired_and_binomial_intervals_match_scipy():
    random = np.random.default_rng(0)
    luck, counts = random.integers(40, 80, 300), np.full(300, 100)
    first, second = (luck + random.integers(0, top, 300) for top in (6, 4))
    peer = scipy.stats.bootstrap([(first - second) / 100], np.mean, method="percentile", rng=0)
    found = paired_difference((first, counts), (second, counts))
    assert found.interval == pytest.approx(peer.confidence_interval, abs=4e-4)
    assert found.low > 0 > estimate(first, counts).low - estimate(second, counts).high
    for hits in (0, 7, 50):
        bootstrapped = estimate(np.arange(50) < hits).interval
        assert binomial_interval(hits, 50) == pytest.approx(bootstrapped, abs=0.012)


@pytest.mark.parametrize(
    ("probe", "untrained", "control", "words"),
    [
        ([98, 97] * 10, [60] * 20, "transcript", "9.0 points above the transcript alone"),
        ([98, 97] * 10, [60] * 20, "transcript", "clearly ahead, with 78% of"),
        ([90, 89] * 10, [60] * 20, "transcript", "ahead, but it removes only 9%"),
        ([80, 98] * 10, [60] * 20, "transcript", "the model is not clearly ahead"),
        ([87, 86] * 10, [60] * 20, "transcript", "2.0 points below the transcript alone"),
        ([92, 91] * 10, [93] * 20, "untrained", "the model is clearly behind"),
    ],
)
def test_the_verdict_is_against_the_strongest_control(probe, untrained, control, words):
    def row(sums):
        by_game = {"sums": sums, "counts": [100] * 20}
        return {"layer": 1, "seed": 0, "cell_accuracy": sum(sums) / 2000, "by_game": by_game}

    rows = {1: row(probe)}, {1: row(untrained)}, row([62] * 20), row([89, 88] * 10)
    verdict = judge(Curve("mine_yours", "linear", *rows))
    assert (verdict.lead.control, words in verdict.in_words()) == (control, True)


def test_the_findings_and_comparisons_name_the_control(probed):
    run = RunReport(Run(probed))
    control = ProbeCurves(run).results["neighbourhood"]["mine_yours"]["cell_accuracy"]
    assert "below the neighbourhood control, its strongest control" in " ".join(findings(run))
    groups = group_by_seed([run])
    text = " ".join(comparison.comparison_findings(groups))
    assert f"against {control:.2%} for the neighbourhood control) (behind its control)" in text


def test_results_without_the_control_say_so_and_name_the_command(tmp_path):
    run = shutil.copytree(ROOT / "tests/fixtures/format_1/studied", tmp_path / "run")
    analyze.main(["report", *flags(load_dir=run)])
    page, missing = (run / "report.html").read_text(), RunReport(Run(run)).missing()
    assert "The transcript control, often the strongest, has not been measured" in page
    commands = {
        word: how for what, how in missing.items() for word in ("whole", "controls") if word in what
    }
    assert "analyze.py evaluate" in commands["whole"]
    assert "train_probe.py --stream" in commands["controls"]
    assert "lead" not in (run / "report_tables/best_probes.csv").read_text()
    groups = group_by_seed([RunReport(Run(run))])
    text = " ".join(comparison.comparison_findings(groups))
    assert "the transcript control has not been measured" in text
