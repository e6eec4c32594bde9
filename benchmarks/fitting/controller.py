"""A learned controller against the fixed rules: `python -m benchmarks.fitting.controller`.

The controller reads the LSTM's state, its forecasts and the run's counts, and scales the numbers
that share out the evaluations. It learns by policy gradient, through the real executor.
"""

import math
from dataclasses import asdict, dataclass, field
from functools import cache
from itertools import compress
from typing import ClassVar

import numpy as np
import torch
import typer
from joblib import Parallel, delayed
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GroupKFold

from benchmarks.common import print_table, with_interval
from benchmarks.fitting.common import STEERING, fitting_fixtures, log_cost
from benchmarks.league.scoring import ratio
from benchmarks.league.standings import standards
from benchmarks.league.suites import Fixture
from runwatch import RunState
from runwatch.encodings.summary import Summary
from runwatch.model.graph import shipped
from runwatch.model.rules import RULES
from runwatch.training.forecasters.lstm import Lstm
from runwatch.training.summary_model import WEIGHTS_NAME

LEVERS = {
    "descents": ("descent_ratio", "descent_floor"),
    "CMA-ES": ("cma_floor", "cma_rough", "cma_kink", "cma_lead"),
    "scans": ("scan_ratio",),
    "patience": ("patience",),
    "fresh starts": ("fresh_odds",),
    "size": ("size", "size_per_variable"),
    "restarts": ("caution", "leader_is_done"),
}
_SCATTER = np.array([1.0, 1.0, 1.0, 1.0, 1.0, 0.4, 0.6])
"""How far each lever is moved at random while learning, as a logarithm."""
_SHIPPED = asdict(RULES)
_GROWTH = 2
"""It acts anew whenever the run has grown by this factor."""
_COUNTS, _FORECASTS, _COMPONENTS = 9, 2, 6
_FOLDS = 5
_RIDGES = np.logspace(1, 6, 11)


@dataclass
class Controller:
    """A policy that gives no signal of its own, but scales the rules of the others."""

    weights: np.ndarray | None = None
    """[1 + inputs, levers], in units of `_SCATTER`. None leaves the rules as they are."""
    rng: np.random.Generator | None = None
    """Scatters the levers."""
    seen: list[np.ndarray] = field(default_factory=list)
    moves: list[np.ndarray] = field(default_factory=list)
    due: int = 1

    actions: ClassVar = frozenset()

    def decide(self, run: RunState) -> None:
        if run.evaluations < self.due or not len(run.search.trace):
            return
        self.due = _GROWTH * run.evaluations
        self.seen.append(inputs := _inputs(run))
        self.moves.append(self.rng.choice([-1, 1], len(LEVERS)) if self.rng else 0 * _SCATTER)
        learned = 0 if self.weights is None else (inputs @ self.weights).clip(-2, 2)
        factors = np.exp(_SCATTER * (learned + self.moves[-1]))
        for names, factor in zip(LEVERS.values(), factors, strict=True):
            vars(RULES).update({name: _SHIPPED[name] * factor for name in names})

    def __deepcopy__(self, memo: dict) -> "Controller":
        return self


def _inputs(run: RunState) -> np.ndarray:
    """A constant, the counts, the forecasts and the LSTM's state."""
    search, descents, cma = run.search, run.tallies["descent"], run.tallies["cma"]
    tolerance, ended = run.tolerance() or 0.0, max(descents.ended, 1)
    counts = (
        math.log(run.space.dimension),
        math.log(run.evaluations / run.space.dimension),
        descents.rough / ended,
        descents.short / ended,
        math.log1p(descents.misses),
        math.log1p(cma.misses),
        run.deficit <= tolerance,
        bool(cma.latest and cma.latest.value <= run.record + tolerance),
        math.log(len(run.searches)),
    )
    forecast = search.forecast(search.trace.evaluations)
    gains = run.deficit + tolerance, min(search.spread, 1e300)
    last = np.array([len(search.trace) - 1])
    window = Summary(search.trace.rows).windows(last, run.model.manifest.window)
    return np.r_[1, counts, [forecast.probability_above(gain) for gain in gains], _state(window)]


@cache
def _forecaster() -> Lstm:
    """The shipped graph does not give out its state."""
    network, prefix = Lstm(), "forecaster."
    with np.load(shipped("forecaster") / WEIGHTS_NAME) as stored:
        own = {key.removeprefix(prefix): stored[key] for key in stored if key.startswith(prefix)}
    network.load_state_dict({key: torch.tensor(weights) for key, weights in own.items()})
    return network.eval()


def _state(window: np.ndarray) -> np.ndarray:
    return _forecaster().states(lambda part: window[part], 1)[0].numpy()


def _play(fixture: Fixture, targets: np.ndarray, seed: int, controller: Controller) -> tuple:
    cost = log_cost(fixture, targets, seed, _SHIPPED, [controller, *STEERING["auto"]])
    return cost, controller.seen, controller.moves


def _basis(seen: np.ndarray, parts: int) -> np.ndarray:
    """Maps the inputs to a constant and standard scores, with the state cut to its main axes."""
    plain = 1 + _COUNTS + _FORECASTS
    basis = np.zeros((seen.shape[1], plain + _COMPONENTS))
    basis[:plain, :plain] = np.eye(plain)
    basis[plain:, plain:] = PCA(_COMPONENTS, random_state=0).fit(seen[:, plain:]).components_.T
    scores = seen @ basis[:, 1:]
    basis[0, 1:] = -scores.mean(axis=0)
    basis[:, 1:] /= scores.std(axis=0)
    return basis[:, :parts]


def _learn(played: list[tuple], problems: np.ndarray, parts: int) -> np.ndarray:
    """Regress the cost on each random move times what was seen before it, and go the other way.

    The ridge is the one that best predicts the costs of problems that the fit left out.
    """
    basis = _basis(np.vstack([row for _, seen, _ in played for row in seen]), parts)
    terms = np.zeros((len(played), parts * len(LEVERS)))
    for term, (_, seen, moves) in zip(terms, played, strict=True):
        term += sum(map(np.kron, (row @ basis for row in seen), moves))
    costs = np.array([cost for cost, *_ in played])
    costs -= np.bincount(problems, costs)[problems] / np.bincount(problems)[problems]
    folds = list(GroupKFold(5).split(terms, groups=problems))
    slopes = RidgeCV(_RIDGES, cv=folds).fit(terms, costs).coef_.reshape(parts, -1)
    return basis @ (-slopes / np.sqrt(np.square(slopes).sum(axis=0).mean()))


def main(runs: int = 60, seeds: int = 12, step: float = 0.8, jobs: int = -1) -> None:
    """Each problem gets `runs` runs to learn from, and `seeds` fresh ones for each controller.

    On those it is steered by a controller that has learned from no problem of its family.
    """
    problems = fitting_fixtures()
    families = np.unique([each.build().family for each in problems], return_inverse=True)[1]
    folds = families % _FOLDS
    targets = {suite: standards(suite) for suite in {fixture.suite for fixture in problems}}

    def play(seeds: range, weights: list, explores: bool) -> list[tuple]:
        return Parallel(jobs, batch_size=1)(
            delayed(_play)(
                f,
                targets[f.suite][f.name].targets,
                seed,
                Controller(
                    weights[folds[number]],
                    np.random.default_rng([number, seed]) if explores else None,
                ),
            )
            for number, f in enumerate(problems)
            for seed in seeds
        )

    def costs(weights: list) -> np.ndarray:
        found = [cost for cost, *_ in play(range(seeds), weights, False)]
        return np.reshape(found, (-1, seeds)).mean(axis=1)

    untrained = [None] * _FOLDS
    played, fixed = play(range(1000, 1000 + runs), untrained, True), costs(untrained)
    numbers = np.arange(len(played)) // runs
    readings = {
        "the counts": 1 + _COUNTS,
        "those, the forecasts and the state": 1 + _COUNTS + _FORECASTS + _COMPONENTS,
    }
    rows = []
    for name, parts in readings.items():
        parted = (folds[numbers] != fold for fold in range(_FOLDS))
        weights = [
            step * _learn([*compress(played, kept)], numbers[kept], parts) for kept in parted
        ]
        rows.append([name, with_interval(ratio(fixed - costs(weights)))])
    print_table("The fixed rules' evaluations over the controller's", ["it reads", "gain"], rows)


if __name__ == "__main__":
    typer.run(main)
