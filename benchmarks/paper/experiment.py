"""Run DE, train every encoding's model on one scenario, and measure them on the same windows."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.paper.grid import DE_SETTINGS, Scenario, Study
from runwatch.common.files import replacing
from runwatch.common.promise import reach
from runwatch.encodings.checkpoint import Column
from runwatch.encodings.populations import raw_features
from runwatch.encodings.summary import Summary
from runwatch.encodings.trace import Trace
from runwatch.model.graph import Model, load_model
from runwatch.training import summary_model
from runwatch.training.corpus.problem import cec2014
from runwatch.training.corpus.steppers import DifferentialEvolution
from runwatch.training.episodes import EpisodeBuilder, save_episodes
from runwatch.training.examples import Corpus
from runwatch.training.loop import Setup
from runwatch.training.paper import data, fitting
from runwatch.training.scoring import Cases


def store_runs(path: Path, study: Study, setting: int, dimension: int, function: int) -> None:
    """The populations of one function's runs, each stored once for as long as it stays the same."""
    strategy, scale, rate = DE_SETTINGS[setting]
    problem, arrays = cec2014(function, dimension), {}
    for run in range(study.runs):
        rng = np.random.default_rng([setting, dimension, function, run])
        stepper = DifferentialEvolution(
            problem, dimension, rng, strategy=strategy, F=scale, CR=rate
        )
        states, is_new = [], np.zeros(study.generations, bool)
        for generation in range(study.generations):
            if not states or not np.array_equal(states[-1][:, 0], stepper.values):
                states.append(np.column_stack([stepper.values, stepper.positions]))
                is_new[generation] = True
            if np.ptp(stepper.values) == 0 and np.ptp(stepper.positions, axis=0).max() < 1e-6:
                break  # Collapsed: only rounding errors could still change.
            stepper.step()
        table = np.array(states)
        # iELA is costly and several scenarios need it, so it is kept with the runs.
        landscape = raw_features("iela", table[..., 0], table[..., 1:])
        arrays |= {f"states {run}": table, f"new {run}": is_new, f"iela {run}": landscape}
    with replacing(path) as scratch:
        np.savez(scratch, **arrays)


class _Run:
    def __init__(self, stored: Mapping[str, np.ndarray], number: int) -> None:
        states, self._landscape = stored[f"states {number}"], stored[f"iela {number}"]
        self.values, self.positions = states[..., 0], states[..., 1:]
        self.state_at = stored[f"new {number}"].cumsum() - 1

    def encoded(self, encoding: str) -> data.EncodedRun:
        is_stored = encoding == "iela"
        features = (
            self._landscape if is_stored else raw_features(encoding, self.values, self.positions)
        )
        features = features[self.state_at]
        features[1:, -1] *= np.diff(self.state_at)  # A population that stayed has gained nothing.
        return data.EncodedRun(features, self.values.min(axis=1)[self.state_at])

    def feed(self, trace: Trace | EpisodeBuilder, generation: int) -> None:
        state = self.state_at[generation]
        trace.add(self.values[state], self.positions[state], self.values.shape[1])


def measure(
    work: Path, study: Study, scenario: Scenario, stored: list[Path], device: str
) -> dict[str, dict]:
    """The mean absolute error of each model and baseline, and each network's best epoch.

    Trainings resume from `work`.
    """
    runs = [_Run(file, run) for file in map(np.load, stored) for run in range(study.runs)]
    rng = np.random.default_rng(scenario.functions)
    splits = data.split_runs(len(runs), rng)
    per_run = study.generations - scenario.window - scenario.horizon
    tested = np.sort([rng.permutation(per_run)[: study.tested_per_run] for _ in splits[2]])
    chosen = (tested + per_run * np.arange(len(tested))[:, None]).ravel()
    tasks, tests = {}, {}
    for encoding in (name for name in scenario.encodings if name != "summary"):
        encoded = [run.encoded(encoding) for run in runs]
        columns = data.valid_columns(encoded) if encoding == "iela" else None
        learned, checked, test = (
            data.Windows.of([encoded[i] for i in split], scenario.window, scenario.horizon, columns)
            for split in splits
        )
        del encoded
        test = replace(test, ends=test.ends[chosen], targets=test.targets[chosen])
        members = scenario.dimension if encoding == "ff" else None
        for loss in scenario.losses:
            name = encoding if loss == "mse" else f"{encoding}, L1"
            tasks[name], tests[name] = fitting.Task(learned, checked, members, loss), test
    setup = Setup(device=device, folder=work / "encodings")
    networks = fitting.fit_networks([*tasks.values()], study.schedule, setup)
    fitted = dict(zip(tasks, networks, strict=True))
    predictions = {
        name: fitting.predict(fitted[name].network, tests[name], setup) for name in tasks
    }
    predictions |= test.baselines(float(learned.targets.mean()))
    if "summary" in scenario.encodings:
        parts = [
            _cases(runs[i], scenario.window + ends, scenario.horizon)
            for i, ends in zip(splits[2], tested, strict=True)
        ]
        windows, reaches, scales = map(np.concatenate, zip(*parts, strict=True))
        cases = Cases(windows, reaches, scales, scales)
        setup = Setup(device=device, folder=work / "summary")
        models = {
            "summary": _fine_tuned([runs[i] for i in splits[0]], setup),
            "summary, as shipped": load_model(),
        }
        for name, model in models.items():
            predictions[name] = np.log1p(scales * [f.quantile(0.5) for f in cases.forecasts(model)])
    return {
        "errors": {name: test.error(values) for name, values in predictions.items()},
        "best epochs": {name: each.best_epoch for name, each in fitted.items()},
    }


def _cases(run: _Run, generations: np.ndarray, horizon: int) -> tuple[np.ndarray, ...]:
    """What the live path would give the model after each of these generations."""
    trace, found = Trace(), []
    for generation in generations:
        while trace.generations <= generation:
            run.feed(trace, trace.generations)
        summary = Summary(rows := trace.rows_until_now())
        window = summary.windows(np.array([len(rows) - 1]), _shipped_window())[0]
        found.append((window, reach(horizon, rows[-1, Column.GENERATIONS]), summary.scale[-1]))
    return tuple(map(np.array, zip(*found, strict=True)))


@cache
def _shipped_window() -> int:
    return load_model().manifest.window


def _fine_tuned(runs: list[_Run], setup: Setup) -> Model:
    """As `runwatch train` does it, but without the stop decision, which is not measured here."""
    episodes = []
    for run in runs:
        builder = EpisodeBuilder()
        for generation in range(len(run.state_at)):
            run.feed(builder, generation)
        episodes.append(builder.finish("", ""))
    with TemporaryDirectory() as folder:
        save_episodes(path := Path(folder, "runs.npz"), episodes)
        trained, setup = summary_model.start_network("lstm", {}, setup, fine_tune=True)
        trained.forecaster.fit(Corpus([path]), 1, setup)
        return summary_model.export(trained, "lstm", Corpus([path]), {})
