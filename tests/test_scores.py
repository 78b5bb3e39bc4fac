"""`load_scores`, against the results' files themselves."""

import shutil
from unittest.mock import patch

import pytest

import analyze
import train_probe
from models.runs import Run
from probing import Analysis, AnalysisConfig, Metric, load_probe, load_scores, register, rounds
from probing.analysis import ANALYSES
from probing.display.sheets import Sheet
from probing.report.run_report import RunReport
from tests.helpers import flags, read_json, refusal

COMMANDS = (
    "evaluate --n_games 20",
    "intervene --edit flip --method add --n_cases 15 --n_calibration 5",
    "saliency --moves f5d6c3 --n_calibration 5",
    "errors --n_games 20 --n_probe_games 10 --n_searches 2",
    "patch --moves f5d6c3 --other_moves f5d6c4",
    "neurons --n_games 25",
    "sae --n_features 8 --k 2 --sae_steps 2 --n_games 24 --n_scored 12",
    "coherence --n_trials 2 --n_suffixes 2",
)


@pytest.fixture(scope="module")
@patch.object(rounds, "_MOST_STEPS", 30)
def studied(probed_run, tmp_path_factory):
    run = shutil.copytree(probed_run, tmp_path_factory.mktemp("scores") / "studied")
    for command in COMMANDS:
        analyze.main([*command.split(), *flags(load_dir=run)])
    return run


def only(scores, query):
    (row,) = scores.query(query).itertuples()
    return row


@pytest.mark.xdist_group("scores")
def test_every_score_has_labels_that_no_other_has(studied):
    scores = load_scores(studied, slices=True)
    assert set(scores.analysis) == set(ANALYSES) - {"mixture", "transfer"}
    assert not scores.drop(columns=["value", "low", "high"]).duplicated().any()
    assert set(load_scores(studied).slice) == {"all"} < set(scores.slice)


@pytest.mark.xdist_group("scores")
@pytest.mark.parametrize(
    ("analysis", "query", "path", "metric"),
    [
        ("evaluation", "slice == 'all'", [], "loss"),
        ("evaluation", "layer == 1", ["logit_lens", 1], "legal_mass"),
        ("interventions", "slice == 'all' and cases == 'reachable'", ["results", 0], "null_error"),
        ("errors", "slice == 'no_pass'", ["results", 0, "slices", "no_pass"], "illegal_top1"),
        ("errors", "opponent == 'random'", ["results", 0, "search", "random"], "success_rate"),
        (
            "probes",
            "weights == 'transcript' and target == 'black_white' and slice == 'end'",
            ["transcript", "black_white", "by_phase", "end"],
            "cell_accuracy",
        ),
        (
            "sae",
            "weights == 'probe'",
            ["results", 0, "controls", "probe"],
            "coverage",
        ),
    ],
)
def test_a_score_is_the_one_in_its_file(studied, analysis, query, path, metric):
    saved = read_json(studied / f"results/{analysis}.json")
    for key in path:
        saved = saved[key]
    scores = load_scores(studied, slices=True)
    found = only(scores, f"analysis == '{analysis}' and metric == '{metric}' and {query}")
    assert [found.value, found.low, found.high] == [saved[metric], *saved["intervals"][metric]]


def test_the_lead_is_over_the_highest_of_all_the_controls(probed_run):
    scores = load_scores(probed_run).query("target == 'mine_yours'")
    accuracies = scores.query("metric == 'cell_accuracy'")
    best = accuracies.query("weights == 'trained' and step == 12").value.max()
    controls = accuracies.query("weights != 'trained'").set_index("weights").value
    lead = only(scores, "metric == 'lead' and step == 12")
    assert lead.value == pytest.approx(best - controls.max())
    assert (lead.control, lead.verdict) == (controls.idxmax(), "level")  # ten games cannot tell
    assert lead.low < lead.value < lead.high


def test_scores_of_other_settings_stay_apart_and_stale_ones_are_marked(probed):
    for n_games in (10, 20):
        analyze.main(["evaluate", *flags(load_dir=probed, n_games=n_games)])
    analyze.main([*COMMANDS[1].split(), *flags(load_dir=probed)])
    train_probe.main(flags(load_dir=probed, probe_steps=3))
    scores = load_scores([probed, probed])
    assert scores.query("metric == 'loss'").data_n_games.tolist() == [10, 20]
    assert set(scores[scores.stale != ""].analysis) == {"interventions"}


@pytest.mark.parametrize(
    ("metrics", "expected"), [((), {"share": 0.5}), ((Metric("count", "Count"),), {"count": 3})]
)
def test_a_users_analysis_needs_no_code_for_it(run_dir, metrics, expected):
    class OwnConfig(AnalysisConfig):
        pass

    assert load_scores(run_dir).query("metric == 'share'").empty
    row = {"layer": 1, "value": "its own", "share": 0.5, "count": 3}
    rows = [row, {"layer": 2, "share": "n/a", "count": None}]
    analysis = register(Analysis("own", OwnConfig, lambda subject, config: rows))
    analysis.metrics = metrics
    analysis.run(OwnConfig(load_dir=run_dir))
    scores = load_scores(run_dir)
    assert scores.value.isna().tolist() == [False, True]
    scores = scores[:1]
    assert dict(zip(scores.metric, scores.value, strict=True)) == expected
    assert (scores.layer[0], scores.own_value[0]) == (1, "its own")


@pytest.mark.parametrize(
    "other", [{"probe_steps": 3}, {"probe_steps": 20, "stream": True, "total_games": 30}]
)
def test_probes_of_other_games_or_settings_stay_side_by_side(probed, other):
    def accuracies():
        query = "metric == 'cell_accuracy' and step == 12 and weights == 'trained' and layer == 1"
        return (
            load_scores(probed).query(f"{query} and target == 'mine_yours'").set_index("tag").value
        )

    first, first_probe = accuracies()[""], load_probe(probed, 1)
    for _ in range(2):  # the same fit again is no new set
        train_probe.main(flags(load_dir=probed, target="mine_yours", **other))
    main, tag = accuracies().index
    assert accuracies()[tag] == first != accuracies()[main]
    assert load_probe(probed, 1, tag=tag).weight.equal(first_probe.weight)
    assert not load_probe(probed, 1).weight.equal(first_probe.weight)

    (_, parts), *_ = RunReport(Run(probed)).sections
    (kept,) = parts[-1].sheets
    of_the_set = load_scores(probed, tag=tag).query("step == 12 and target == 'mine_yours'")
    by_layer = of_the_set.query("metric == 'cell_accuracy' and weights == 'trained'")
    assert kept.rows[0]["score"] == by_layer.value.max()

    train_probe.main(flags(load_dir=probed, probe_steps=20, checkpoints=2))
    assert accuracies()[""] == first
    assert accuracies().tolist().count(first) == 1  # a set that was fitted again is shown once


def test_a_missing_probe_is_traced_to_the_earlier_set_that_has_it(probed):
    train_probe.main(
        flags(load_dir=probed, stream=True, total_games=9, probe_steps=2, target="legal")
    )
    (tag,) = (folder.name for folder in (probed / "analyses").iterdir())
    assert tag in refusal(analyze, "intervene", load_dir=probed)
    assert load_probe(probed, 1).weight.equal(load_probe(probed, 1, tag=tag).weight)


def test_a_declared_metric_has_its_title_and_interval_in_the_default_table():
    row = {"layer": 1, "share": 0.5, "intervals": {"share": [0.4, 0.6]}}
    sheet = Sheet.of([row], metrics=[Metric("share", "Share", ".0%")])
    assert [column.title for column in sheet.columns] == ["layer", "Share %"]
    assert sheet.columns[1].show(sheet.rows[0]) == ("50", "40 to 60")
