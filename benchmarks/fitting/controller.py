"""A learned controller against the fixed rules: `python -m benchmarks.fitting.controller`.

The controller reads the LSTM's state, its forecasts and the run's counts, and scales the numbers
that share out the evaluations. It learns by policy gradient, through the real executor.
"""

from itertools import compress

import numpy as np
import typer
from joblib import Parallel, delayed
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GroupKFold

from benchmarks.common import print_table, with_interval
from benchmarks.fitting.common import fitting_fixtures
from benchmarks.fitting.levers import COUNTS, FORECASTS, LEVERS, Controller, play_under
from benchmarks.league.scoring import ratio
from benchmarks.league.standings import standards

_COMPONENTS = 6
_FOLDS = 5
_RIDGES = np.logspace(1, 6, 11)


def _basis(seen: np.ndarray, parts: int) -> np.ndarray:
    """Maps the inputs to a constant and standard scores, with the state cut to its main axes."""
    plain = 1 + COUNTS + FORECASTS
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
        term += sum(map(np.kron, (row @ basis for row in seen), moves, strict=True))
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
            delayed(play_under)(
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
        "the counts": 1 + COUNTS,
        "those, the forecasts and the state": 1 + COUNTS + FORECASTS + _COMPONENTS,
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
