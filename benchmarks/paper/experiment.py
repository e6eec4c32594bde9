"""Run DE, train every encoding's model on one scenario, and measure them on the same windows."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.paper.graphed_steps import GraphedSteps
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


class _Experiment:
    """One scenario's runs, split into what its networks learn and what they are tested on."""

    def __init__(self, study: Study, scenario: Scenario, stored: list[Path]) -> None:
        runs = [_Run(file, run) for file in map(np.load, stored) for run in range(study.runs)]
        rng = np.random.default_rng(scenario.functions)
        splits = [[runs[i] for i in split] for split in data.split_runs(len(runs), rng)]
        per_run = study.generations - scenario.window - scenario.horizon
        tested = np.sort([rng.permutation(per_run)[: study.tested_per_run] for _ in splits[2]])
        chosen = (tested + per_run * np.arange(len(tested))[:, None]).ravel()
        self._scenario, self._splits, self._tested = scenario, splits, tested
        self.tasks: dict[str, fitting.Task] = {}
        self._tests: dict[str, data.Windows] = {}
        for encoding in (name for name in scenario.encodings if name != "summary"):
            encoded = [[run.encoded(encoding) for run in split] for split in splits]
            columns = data.valid_columns(chain(*encoded)) if encoding == "iela" else None
            learned, checked, test = (
                data.Windows.of(split, scenario.window, scenario.horizon, columns)
                for split in encoded
            )
            del encoded
            test = replace(test, ends=test.ends[chosen], targets=test.targets[chosen])
            members = scenario.dimension if encoding == "ff" else None
            for loss in scenario.losses:
                name = encoding if loss == "mse" else f"{encoding}, L1"
                self.tasks[name] = fitting.Task(learned, checked, members, loss)
                self._tests[name] = test
        self._test, self._training_mean = test, float(learned.targets.mean())

    def result(self, fitted: dict[str, fitting.Fitted], setup: Setup) -> dict[str, dict]:
        predictions = {
            name: fitting.predict(each.network, self._tests[name], setup)
            for name, each in fitted.items()
        }
        predictions |= self._test.baselines(self._training_mean)
        if "summary" in self._scenario.encodings:
            predictions |= self._summary_predictions(setup)
        return {
            "errors": {name: self._test.error(values) for name, values in predictions.items()},
            "best epochs": {name: each.best_epoch for name, each in fitted.items()},
        }

    def _summary_predictions(self, setup: Setup) -> dict[str, np.ndarray]:
        parts = [
            _cases(run, self._scenario.window + ends, self._scenario.horizon)
            for run, ends in zip(self._splits[2], self._tested, strict=True)
        ]
        windows, reaches, scales = map(np.concatenate, zip(*parts, strict=True))
        cases = Cases(windows, reaches, scales, scales)
        models = {
            "summary": _fine_tuned(self._splits[0], setup),
            "summary, as shipped": load_model(),
        }
        return {
            name: np.log1p(scales * [each.quantile(0.5) for each in cases.forecasts(model)])
            for name, model in models.items()
        }


def measure(
    work: Path, study: Study, stored: dict[Scenario, list[Path]], device: str
) -> list[dict[str, dict]]:
    """For each scenario, every model's mean absolute error, and each network's best epoch.

    The scenarios' networks train side by side, and resume from `work`.
    """
    experiments = [_Experiment(study, *item) for item in stored.items()]
    tasks = [task for experiment in experiments for task in experiment.tasks.values()]
    steps = GraphedSteps if study.together and device.startswith("cuda") else fitting.plain_steps
    setup = Setup(device=device, folder=work)
    fitted = iter(fitting.fit_networks(tasks, study.schedule, setup, steps))
    return [
        experiment.result(
            {name: next(fitted) for name in experiment.tasks},
            Setup(device=device, folder=work / f"summary-{number}"),
        )
        for number, experiment in enumerate(experiments)
    ]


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
