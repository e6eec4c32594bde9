import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from runwatch import ModelError, Reason, RunFileError, Stop
from runwatch.model.manifest import Manifest
from runwatch.runs import read_runs
from runwatch.training import evaluate, loop, train
from runwatch.training.corpus.families import APPLIED, BBOB, draw_problem
from runwatch.training.episodes import episodes_of
from runwatch.training.examples import Examples
from runwatch.training.forecasters import FORECASTERS
from tests.support import command, generations, monitored

POPULATIONS = generations(200, size=12)


def test_quick_training_from_nothing_gives_a_model_that_stops_runs():
    result = command("train", "--out", "model", "--quick", "--jobs", "1")
    assert "Saved the model" in result.stdout
    assert not Path("model/.training").exists()
    found = monitored(POPULATIONS, Stop(atol=1e-6, risk=0.2), model="model").report()
    assert found.reason is Reason.CONVERGED


@pytest.mark.parametrize("forecaster", FORECASTERS)
def test_every_forecaster_runs_live_without_torch(collected, forecaster):
    result = train(collected, out="model", forecaster=forecaster, quick=True, jobs=1)
    assert result.beats_shipped is not None
    assert "Too few runs" in str(result)
    script = (
        "import sys, numpy, runwatch; sys.modules['torch'] = sys.modules['sklearn'] = None\n"
        "monitor = runwatch.Monitor(model='model', budget=400)\n"
        "for step in range(40): monitor.update(numpy.arange(1, 11) * 0.8**step)\n"
        "forecasts = map(monitor.forecast, (1, 9, 99))\n"
        "print(*(f.probability_above(gain) for f in forecasts for gain in (0, 1e-4, 1)))"
    )
    chances = np.reshape(
        subprocess.check_output([sys.executable, "-c", script]).split(), (3, 3)
    ).astype(float)
    assert (np.diff(chances, axis=0) >= -1e-6).all()
    assert (np.diff(chances, axis=1) <= 0).all()
    assert chances[2, 0] > chances[0, 2]
    assert monitored(POPULATIONS, model="model").report().reason is Reason.BUDGET


def test_fine_tuning_is_the_default_and_beats_starting_afresh(collected):
    Path("afresh.toml").write_text("fine_tune = false")
    tuned, afresh = (
        train(collected, out="model", quick=True, config=c) for c in (None, "afresh.toml")
    )
    losses = [result.evaluation.forecasts["10 generations"].pinball for result in (tuned, afresh)]
    assert losses[0] < 0.8 * losses[1]
    assert not afresh.beats_shipped


def test_an_interrupted_training_keeps_the_old_model_and_resumes(collected, monkeypatch):
    train(collected, out="unbroken", effort=0.3)
    train(collected, out="model", quick=True)
    old, store, stored = Manifest.read(Path("model")), loop._store, []

    def interrupt(*arguments):
        store(*arguments)
        stored.append(arguments[1])
        if stored == [1, 2]:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "_store", interrupt)
    with pytest.raises(KeyboardInterrupt):
        train(collected, out="model", effort=0.3)
    assert Manifest.read(Path("model")) == old
    train(collected, out="model", effort=0.3)
    assert stored[:3] == [1, 2, 3]
    assert Manifest.read(Path("model")) == Manifest.read(Path("unbroken"))


def test_runs_that_were_stopped_are_no_evidence_of_no_gain():
    for seed in range(6):
        monitored(generations(200, seed=seed), record="stopped.db")
    [episode, _] = episodes_of(read_runs("stopped.db")[0], "")
    examples = Examples.of([episode], np.random.default_rng(0))
    ends = episode.rows[examples.checkpoint, :1] * (1 + 10.0**examples.reach)
    assert np.isnan(examples.level[ends > 1.001 * episode.evaluations]).all()
    assert np.isnan(examples.level).any()
    result = train("stopped.db", out="model", quick=True)
    assert Manifest.read(Path("model"))[0].calibration.runs == 0
    assert "ended before their budget" in str(result)


@pytest.mark.parametrize("encoding", ["ff", "ffs", "iela"])
def test_the_papers_encodings_train_forecast_and_evaluate(collected, encoding):
    options = "--encoding", encoding, "--window", 5, "--horizon", 8, "--quick"
    assert "B3" in command("train", collected, "--out", "model", *options).stdout
    assert not monitored(POPULATIONS[:5], model="model").forecast(8).known
    assert 0 < monitored(POPULATIONS[:6], model="model").forecast(8).quantile(0.95) < np.inf
    errors = json.loads(command("evaluate", "model", collected, "--json").stdout)["errors"]
    assert set(errors) == {"model", "B1", "B2", "B3", "B4", "always zero"}


def test_evaluating_the_shipped_model(collected):
    found = evaluate(None, collected)
    assert all(
        s.pinball < min(s.pinball_at_recent_rate, s.pinball_of_zero)
        for s in found.forecasts.values()
    )
    assert found.stops["rtol=1e-3"].stopped > 0.3
    assert max(found.importance.values()) > 0.01
    assert "shuffled" in str(found)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"forecaster": "gru"}, ValueError, "forecaster: Input should be 'lstm'"),
        ({"encoding": "ff", "tuner": "sma"}, ValueError, "need the summary encoding"),
        ({"settings": {"widht": 8}}, ValueError, "Did you mean 'width'"),
        ({"config": "missing.toml"}, ValueError, "Cannot read"),
        ({"device": "abacus"}, ValueError, "cannot use the device"),
        ({"encoding": "ff", "window": 200}, RunFileError, "more than 240 generations"),
        ({"out": "taken"}, ModelError, "other than a runwatch model"),
    ],
)
def test_bad_options_are_refused(collected, options, error, message):
    Path("taken").mkdir()
    Path("taken/manifest.json").write_text("{}")
    with pytest.raises(error, match=message):
        train(collected, **{"out": "model"} | options)


def test_runs_of_mixed_shapes_are_refused_for_a_fixed_shape(collected):
    monitored(generations(80, size=9), record=shutil.copy(collected, "mixed.db"))
    with pytest.raises(RunFileError, match="one population shape"):
        train("mixed.db", out="model", encoding="ffs")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("options", [{}, {"forecaster": "transformer"}, {"encoding": "ff"}])
def test_training_on_a_gpu(collected, options):
    train(collected, out="model", quick=True, device="cuda", **options)
    assert monitored(POPULATIONS[:20], model="model").forecast().known


def test_the_held_out_families_share_nothing_with_the_training_ones():
    assert not set(BBOB["train"]) & set(BBOB["held-out"])
    assert not set(APPLIED["train"]) & set(APPLIED["held-out"])
    rng = np.random.default_rng(0)
    learned, held = ({draw_problem(split, rng).family for _ in range(150)} for split in BBOB)
    assert not learned & held
    assert not any("cec" in family for family in learned | held)
