"""Half precision, threads and held activations must move no score."""

import numpy as np
import pytest
import torch

import create_data_probing
import train_probe
from probing import ProbeConfig, ProbingDataset, dump_writer, held
from probing.fit import fit_probes
from probing.precision import halved, survives_half_precision
from probing.probes import Probe
from tests.helpers import Given, assert_same_with_gradients


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def test_half_precision_is_refused_where_it_would_lose_a_direction():
    x = normal(2000, 8)
    quiet = torch.cat([x[:, :7], x[:, :1] + 2e-3 * x[:, 7:]], dim=1)
    for fine in (x, 100 * x, x - x.mean(dim=1, keepdim=True)):
        assert survives_half_precision(fine)
    for spoilt in (quiet, x + 1000, 1e5 * x, 1e-7 * x, x[:, :4].repeat(1, 2)):
        assert not survives_half_precision(spoilt)
    assert (halved(x).dtype, halved(1e5 * x).dtype) == (torch.half, torch.float)


def test_a_large_dump_is_in_half_precision_and_scores_the_same(dumped, monkeypatch):
    def scores():
        rows = train_probe.run(train_probe.TrainProbeConfig(load_dir=dumped, probe_steps=50))
        return [row["cell_accuracy"] for row in rows["probes"]]

    folder = dumped / "data_probing"
    expected = scores()
    monkeypatch.setattr(dump_writer, "LARGE_BYTES", 0)
    create_data_probing.run(create_data_probing.DumpConfig(load_dir=dumped, total_games=50))
    assert np.load(folder / "layer_2/batch_0000_activations.npy").dtype == np.float16
    assert next(iter(ProbingDataset(folder / "layer_2", folder)))[0].dtype == torch.float
    assert scores() == pytest.approx(expected, abs=5e-4)


def test_a_fit_is_the_same_held_or_not_and_on_any_threads(threads, monkeypatch):
    x = normal(2000, 12)
    labels = (x @ normal(12, 192)).view(-1, 64, 3).argmax(dim=-1)
    source = Given(x, mine_yours=labels, parity=(labels + 1) % 3)
    config = ProbeConfig(probe_steps=60, probe_batch_size=128)
    n_threads = torch.get_num_threads()
    found = fit_probes(source, config)
    assert torch.get_num_threads() == n_threads

    monkeypatch.setattr(held, "_MOST_BYTES", 0)
    torch.set_num_threads(1)
    for key, expected in fit_probes(source, config).items():
        torch.testing.assert_close(found[key].weight, expected.weight, atol=5e-3, rtol=0)
        assert (expected.predict(x) == source.labels[key[1]]).float().mean() > 0.9


@pytest.mark.parametrize(("hidden", "classes"), [(0, 3), (5, 2)])
def test_scores_against_the_first_class_give_the_same_gradients(hidden, classes):
    probe, x = Probe(6, classes, hidden), normal(20, 6)
    with torch.no_grad():
        probe.weight.copy_(normal(*probe.weight.shape))
    found, expected = (
        scores(x).log_softmax(dim=1) for scores in (probe.against_first_class, probe.by_class)
    )
    assert_same_with_gradients(found, expected, list(probe.parameters()))
