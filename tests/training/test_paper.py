import copy
from contextlib import suppress
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.paper import statistics
from benchmarks.paper.__main__ import run_study
from benchmarks.paper.graphed_steps import GraphedSteps
from benchmarks.paper.grid import Block, Study
from benchmarks.pflacco_reference import pflacco_features
from runwatch.encodings import ela
from runwatch.encodings.populations import raw_features
from runwatch.training import loop
from runwatch.training.config import Schedule
from runwatch.training.paper.data import EncodedRun, Windows, split_runs, valid_columns
from runwatch.training.paper.fitting import Task, fit_networks
from runwatch.training.paper.network import PaperLstm
from runwatch.training.workers import Workers
from tests.support import ROOT


def test_ff_and_ffs_by_hand():
    values = np.array([[5.0, 9, 7], [5, 2, 8]])
    positions = np.array([[[0.0, 10], [5, 5], [2, 4]]] * 2)
    assert raw_features("ff", values, positions)[0] == pytest.approx(
        [0, 0, 1, 1, 0.5, 0.5, 0.5, 0.2, 0.4, 0]
    )
    expected = [1, 0.2, 0.4, 0.5, 0, 1, 0, 0.5, 0.5, np.log(5 - 2 + 1)]
    assert raw_features("ffs", values, positions)[1] == pytest.approx(expected)


def test_targets_and_baselines_by_hand():
    best = np.array([20.0, 10, 9, 9, 5, 7])
    run = EncodedRun.of("ff", best[:, None], np.zeros((6, 1, 1)))
    windows = Windows.of([run, run], window=2, horizon=2, columns=None)
    assert windows.targets == pytest.approx(np.log([5, 3, 5, 3]))
    first = {name: values[0] for name, values in windows.baselines(0.5).items()}
    mean = np.log(11 * 2) / 2
    assert first == pytest.approx(
        {"B1": 0.5, "B2": np.log(2), "B3": mean, "B4": 2 * mean, "always zero": 0}
    )
    assert windows.features.nbytes == Windows.of([run, run], 1, 2, None).features.nbytes


@given(st.lists(st.integers(0, 1), min_size=9, max_size=40), st.integers(1, 4))
def test_a_window_stands_only_for_those_that_equal_it(steps, window):
    levels = np.cumsum([*steps, *[0] * 9]).astype(np.float32)
    windows = Windows.of([EncodedRun(levels[:, None], -levels)] * 2, window, 2, None)
    first = windows.first_alike()
    assert np.array_equal(windows.inputs(first), windows.inputs(np.arange(len(first))))
    assert first[-1] == first[-2]


def test_reading_equal_windows_once_leaves_outputs_and_gradients_as_they_are():
    network, windows, copies = PaperLstm(5), torch.rand(3, 4, 5), torch.tensor([2, 0, 2, 1, 2])
    found = []
    for arguments in (windows, copies), (windows[copies],):
        torch.manual_seed(0)
        outputs = network(*arguments)
        found.append((outputs, torch.autograd.grad(outputs.sum(), list(network.parameters()))))
    torch.testing.assert_close(*found)


@given(st.integers(3, 1000))
def test_splits_are_of_whole_runs_and_cover_them_all(count):
    splits = split_runs(count, np.random.default_rng(0))
    assert sorted(np.concatenate(splits)) == list(range(count))
    assert [len(split) for split in splits] == pytest.approx(
        [0.7 * count, 0.2 * count, 0.1 * count], abs=1.2
    )


def test_the_network_has_the_papers_widths_and_shuffles_whole_members():
    network, seen = PaperLstm(111, members=10), []
    assert network.memory.hidden_size == 75
    assert [layer.out_features for layer in network.dense if hasattr(layer, "bias")] == [18, 4, 1]
    network.memory.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][0, 0]))
    torch.manual_seed(0)
    network(torch.arange(111.0)[None, None])
    members = seen[0][:-1].view(10, 11)
    assert members[:, 0].tolist() != sorted(members[:, 0].tolist()) == list(range(0, 110, 11))
    assert (members.diff(dim=1) == 1).all()


@pytest.fixture
def epochs(monkeypatch):
    """Those that were stored. Ctrl-C comes after each one whose place is in `interrupted`."""
    store, seen = loop._store, SimpleNamespace(stored=[], interrupted=())

    def interruptible(path, count, *state):
        store(path, count, *state)
        seen.stored.append(count)
        if len(seen.stored) in seen.interrupted:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "_store", interruptible)
    return seen


def despite_interruptions(job):
    while True:
        with suppress(KeyboardInterrupt):
            return job()


@pytest.mark.parametrize("encoding", ["ff", "ffs", "iela"])
@pytest.mark.parametrize(("validation_target", "length"), [(9, 20), (-9, 5)], ids=["all", "early"])
def test_an_interrupted_training_gives_the_same_network(
    encoding, validation_target, length, epochs, tmp_path
):
    rng = np.random.default_rng(0)
    run = EncodedRun.of(encoding, rng.random((40, 6)), rng.random((40, 6, 2)))
    windows = Windows.of([run], 3, 2, valid_columns([run]) if encoding == "iela" else None)
    parts = (replace(windows, targets=0 * windows.targets + y) for y in (9, validation_target))
    schedule = Schedule(epochs=20, windows_per_epoch=16)
    fit = partial(fit_networks, [Task(*parts, 6 if encoding == "ff" else None, "mse")], schedule)
    [(expected, _)], epochs.interrupted = fit(loop.Setup()), (1, 3, length)
    [(resumed, _)] = despite_interruptions(partial(fit, loop.Setup(folder=tmp_path)))
    assert epochs.stored == list(range(1, length + 1))
    torch.testing.assert_close(resumed.state_dict(), expected.state_dict(), rtol=0, atol=0)


DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]


@pytest.mark.parametrize("device", DEVICES)
def test_networks_that_learn_together_each_stop_in_their_own_time(device):
    rng = np.random.default_rng(0)
    windows = Windows.of(
        [EncodedRun.of("ffs", rng.random((1100, 6)), rng.random((1100, 6, 2)))], 3, 2, None
    )
    high, low = (replace(windows, targets=0 * windows.targets + y) for y in (9, -9))
    tasks = [Task(high, low, None, "mse"), Task(high, high, 6, "l1")]
    fitted = fit_networks(tasks, Schedule(epochs=20), loop.Setup(device=device))
    assert [each.best_epoch for each in fitted] == [1, 20]


@pytest.mark.skipif("cuda" not in DEVICES, reason="needs a GPU")
def test_graphed_steps_equal_plain_ones():
    device = "cuda"
    torch.manual_seed(0)
    windows, targets = torch.rand(2000, 10, 31, device=device), torch.rand(2000, device=device)
    batches = [*torch.randperm(2000, device=device).split(512)] * 3
    networks = torch.nn.ModuleList(PaperLstm(31) for _ in range(3))
    plain, networks = copy.deepcopy(networks).to(device), networks.to(device)
    for network in (*plain, *networks):
        network.dense.eval()  # Without dropout.

    def loss(network, batch):
        return (network(windows[batch]) - targets[batch]).square().mean()

    optimizer = torch.optim.Adamax(networks.parameters(), capturable=True)
    step = GraphedSteps([partial(loss, network) for network in networks], optimizer)
    optimizer = torch.optim.Adamax(plain.parameters())
    for batch in batches:
        step(batch)
        optimizer.zero_grad()
        sum(loss(network, batch) for network in plain).backward()
        optimizer.step()
    torch.testing.assert_close(networks.state_dict(), plain.state_dict(), rtol=0, atol=1e-4)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("size", "dimension", "at_least"), [(10, 10, 13), (30, 5, 21), (150, 10, 33), (120, 3, 33)]
)
def test_landscape_features_equal_pflaccos(size, dimension, at_least):
    pflacco = pflacco_features()
    x = np.random.default_rng(size).random((size, dimension))
    y = np.sum((x - 0.3) ** 2 + 0.1 * np.sin(9 * x), axis=1)
    expected = pflacco.calculate_dispersion(x, y) | pflacco.calculate_ela_meta(x, y)
    expected |= pflacco.calculate_ela_level(x, y) if size > 100 else {}
    expected = {
        name: value for name, value in expected.items() if name in ela.NAMES and np.isfinite(value)
    }
    found = dict(zip(ela.NAMES, ela.landscape_features(x[None], y[None])[0], strict=True))
    assert len(expected) >= at_least
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-4, abs=1e-7)


def test_bergmann_hommel():
    # One less than the Bell numbers.
    assert [len(statistics.exhaustive_sets(count)) for count in (3, 4, 5)] == [4, 14, 51]
    # With three models, only the smallest p-value is multiplied, by 3.
    adjusted = statistics.bergmann_hommel(np.array([1.4, 1.9, 2.7]), scenarios=8)
    assert adjusted == pytest.approx(
        {(0, 2): 3 * 0.009322, (1, 2): 0.109599, (0, 1): 0.317311}, rel=1e-3
    )


def test_the_study_can_express_the_whole_grid_and_resumes_a_part(epochs, tmp_path):
    assert Study.read(ROOT / "benchmarks/paper/whole.toml").model_count() == 14_880
    assert Study.read(ROOT / "benchmarks/paper/settled.toml").model_count() == 9
    assert Study.read(ROOT / "benchmarks/paper/settled-part.toml").model_count() == 4
    block = Block(
        settings=(7,),
        functions=(9, 1),
        scopes=("personalised",),
        windows_and_horizons=((3, 5),),
        encodings=("ffs", "summary"),
    )
    schedule = Schedule(epochs=2)
    study = Study(runs=5, generations=80, schedule=schedule, together=True, blocks=(block,))
    results = run_study(study, tmp_path, Workers(1), "cpu")
    errors, of_f1 = (result["errors"] for result in results.values())
    assert errors["B1"] < of_f1["B1"]
    assert 0 < errors["summary"] < errors["B4"]
    assert errors["ffs"] > 0
    whole, folder = epochs.stored, tmp_path / "interrupted"
    epochs.stored, epochs.interrupted = [], (1, 3)
    resumed = despite_interruptions(partial(run_study, study, folder, Workers(1), "cpu"))
    assert (resumed, epochs.stored) == (results, whole)
    assert not any(path.is_dir() for path in folder.iterdir())
