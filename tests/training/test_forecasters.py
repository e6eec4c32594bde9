import numpy as np
import pytest
import torch

from runwatch.encodings.checkpoint import Column
from runwatch.encodings.summary import Summary
from runwatch.model.manifest import Manifest
from runwatch.runs import read_runs
from runwatch.training import train
from runwatch.training.episodes import episodes_of
from runwatch.training.examples import gain_levels
from runwatch.training.forecasters.base import REACHES, Range, as_target
from runwatch.training.forecasters.ensemble import Ensemble
from runwatch.training.forecasters.kbem import KbemRegressor
from runwatch.training.forecasters.kernels import SUPPORT_LIMIT, Kernel
from runwatch.training.forecasters.lssvm import Lssvm, LssvmRegressor
from runwatch.training.loop import Setup
from runwatch.training.own_runs import corpora_of
from runwatch.training.tuners import TUNERS, tune

SPACE = {
    "rate": Range(1e-4, 1, logarithmic=True),
    "width": Range(8, 64, step=8),
    "share": Range(0, 1),
}


def wave(count, seed):
    inputs = torch.tensor(np.random.default_rng(seed).uniform(-2, 2, (count, 2))).float()
    return inputs, (2 * inputs[:, :1]).sin() + inputs[:, 1:] ** 2


def test_lssvm_satisfies_its_optimality_conditions():
    inputs, targets = wave(60, 0)
    machine = LssvmRegressor(inputs, targets, gamma=20, sigma=0.5)
    assert machine.weights.sum().item() == pytest.approx(0, abs=1e-4)
    assert torch.allclose(targets - machine(inputs), machine.weights / 20, atol=1e-4)


def test_kbem_fits_unseen_points_and_drops_its_weak_learners():
    machine, (inputs, targets) = (
        KbemRegressor(*wave(150, 0), np.random.default_rng(0), 10, 1),
        wave(100, 1),
    )
    assert (machine(inputs) - targets).abs().mean() < 0.1
    assert Kernel("polynomial", 1) not in [learner.kernel for learner in machine.learners]


def test_the_support_set_is_capped(collected, tmp_path):
    corpus, _ = corpora_of(read_runs([collected] * 3), tmp_path, 0)
    assert len(Lssvm().support_set(corpus, 5, Setup())[0]) == SUPPORT_LIMIT


def test_the_ensemble_judges_its_weightings_by_outcomes_that_the_window_holds(collected):
    episode = episodes_of(read_runs(collected)[9], "")[0]
    summary, at = Summary(episode.rows), np.arange(20, 40)
    spent = episode.rows[:, Column.EVALUATIONS]
    truth = as_target(
        torch.tensor(
            gain_levels(
                episode, at - 8, (spent[at] - spent[at - 8])[:, None], summary.scale[at - 8]
            )
        )
    )
    ensemble = Ensemble(memory=1)
    ensemble.weights = torch.eye(4)
    constants = torch.tensor([-2.5, -0.6, -0.2, 0.2])
    ensemble.opinions = lambda window, back=0: constants.expand(len(window), len(REACHES), 4)
    predicted = ensemble.predict(torch.from_numpy(summary.windows(at, ensemble.window)))
    assert torch.equal(predicted[:, 0], constants[(constants - truth).abs().argmin(dim=1)])
    assert len(predicted[:, 0].unique()) > 1


@pytest.mark.parametrize("tuner", TUNERS)
def test_tuners_search_the_space_and_are_stopped_by_the_monitor(tuner):
    def errors_of(candidates):
        assert all(c["width"] % 8 == 0 and 1e-4 <= c["rate"] <= 1 for c in candidates)
        bowl = [1 + (np.log10(c["rate"]) + 3) ** 2 + (c["width"] / 24 - 1) ** 2 for c in candidates]
        return [
            error if c["share"] < 0.9 else np.nan for error, c in zip(bowl, candidates, strict=True)
        ]

    settings, found = tune(tuner, SPACE, errors_of, budget=2500)
    assert settings["width"] == 24
    assert settings["rate"] == pytest.approx(1e-3, rel=0.1)
    assert found.evaluations < 2500 or tuner == "random"


@pytest.mark.parametrize(
    ("forecaster", "tuner", "setting"), [("transformer", "sma", "heads"), ("lstm", "qpso", "width")]
)
def test_any_tuner_tunes_any_forecaster(collected, tmp_path, forecaster, tuner, setting):
    options = {"forecaster": forecaster, "tuner": tuner, "trials": 4, "settings": {"dropout": 0.07}}
    train(collected, out=tmp_path / "model", quick=True, jobs=1, **options)
    settings = Manifest.read(tmp_path / "model")[0].recipe["settings"]
    assert settings["dropout"] == 0.07
    assert isinstance(settings[setting], int)
