"""Races to a target value, which the restart and retune benchmarks are made of."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks.common import ALL_HOSTS, Case, cached, cases, resampled_weights, with_interval
from runwatch import Action, RunState, Signal, watch
from runwatch.training.corpus.hosts import Job
from runwatch.training.corpus.problem import Problem

# The CEC2011 problems of 2 to 30 dimensions, less the two slowest to evaluate.
CASES = [
    *cases("cec2014", 10),
    *(Case("cec2011", n, 0) for n in (1, 2, 5, 7, 8, 13, 14, 15, 21, 22)),
]
SETUPS = {"scipy-de": (40, 50_000), "pyswarms": (30, 50_000), "pycma": (None, 12_000)}
"""Population and budget."""
RACES = 6
SINGLE_RUNS = 30
"""For the rivals that are replayed. The first `RACES` have the seeds of the live races."""

_TARGET_SEEDS = range(100, 108)
_LONGEST_PATIENCE = 320


class _Finished(Exception):
    pass


class Library(NamedTuple):
    """One optimizer's single runs on one problem."""

    finals: np.ndarray
    """The sorted results of other runs, which set the targets. No method is measured on them."""
    runs: list[np.ndarray]
    """A row a generation: evaluations, best, the range of the values and the median's lead."""

    def targets(self, ranks: list[int]) -> np.ndarray:
        return self.finals[ranks] + slack(self.finals[ranks])

    def hits(self, ranks: list[int]) -> np.ndarray:
        """[runs, targets]: the evaluations until each target; inf for never."""
        found = [(-run[:, 1]).searchsorted(-self.targets(ranks)) for run in self.runs]
        return np.array(
            [np.append(r[:, 0], np.inf)[at] for r, at in zip(self.runs, found, strict=True)]
        )


@dataclass(frozen=True)
class _UntilDead:
    """Notes each generation, and ends a run that has collapsed or has outlasted `patience`."""

    patience: int = 10**9
    rows: list = field(default_factory=list, compare=False)

    actions = frozenset({Action.STOP})
    owns_convergence = True

    def decide(self, run: RunState) -> Signal | None:
        values, rows = np.sort(run.search.latest[0]), self.rows
        rows.append(
            (
                run.evaluations,
                run.lowest,
                values[-1] - values[0],
                values[len(values) // 2] - run.lowest,
            )
        )
        earlier = rows[-1 - self.patience][1] if len(rows) > self.patience else np.inf
        is_dead = min(rows[-1][2], earlier - run.lowest) <= 1e-5 * slack(run.lowest)
        return Signal(Action.STOP) if is_dead and not run.search.is_flat else None


def run_host(optimizer: str, policy: object, problem: Problem, seed: int) -> object:
    population, budget = SETUPS[optimizer]
    return ALL_HOSTS[optimizer](
        Job(problem, budget, seed, partial(watch, policy=policy), population)
    )


def _single_runs(case: Case, optimizer: str) -> dict:
    def table(seed: int, **options: int) -> np.ndarray:
        run_host(optimizer, noting := _UntilDead(**options), case.build(), seed)
        return np.array(noting.rows)

    runs = [table(seed) for seed in range(RACES)]
    runs += [table(seed, patience=_LONGEST_PATIENCE) for seed in range(RACES, SINGLE_RUNS)]
    finals = np.sort([table(seed)[-1, 1] for seed in _TARGET_SEEDS])
    return {"finals": finals} | {str(seed): run for seed, run in enumerate(runs)}


def libraries(optimizer: str, jobs: int) -> list[Library]:
    stored = cached("single-runs", _single_runs, [(case, optimizer) for case in CASES], jobs)
    return [Library(tables.pop("finals"), list(tables.values())) for tables in stored]


def slack(value: np.ndarray | float) -> np.ndarray:
    return 1e-5 * np.abs(value) + 1e-8


def race(case: Case, solve: Callable[[Problem, int], object], targets: np.ndarray) -> dict:
    """[RACES, targets]: the evaluations that a live method needs."""
    problem, found = case.build(), np.full((RACES, len(targets)), np.inf)
    for seed in range(RACES):
        spent = 0

        def evaluate(points: np.ndarray, reached: np.ndarray = found[seed]) -> np.ndarray:
            nonlocal spent
            values = problem.evaluate(points)
            spent += len(points)
            np.minimum(reached, np.where(np.nanmin(values) <= targets, spent, np.inf), out=reached)
            if reached.max() < np.inf:
                raise _Finished
            return values

        with suppress(_Finished):
            solve(replace(problem, evaluate=evaluate), seed)
    return {"hits": found}


def log_ert(found: np.ndarray, budget: int) -> float:
    """From hits [..., RACES, targets]. With no success, half of one is counted."""
    successes = np.maximum((found <= budget).sum(axis=-2), 0.5)
    return float(np.log(np.minimum(found, budget).sum(axis=-2) / successes).mean())


def speed_up(rival: np.ndarray, own: np.ndarray) -> str:
    """The geometric mean over problems of the rival's ERT over runwatch's, from log ERTs."""
    weights = resampled_weights(range(len(own)))
    return with_interval(np.exp(weights @ (rival - own) / len(own))) if len(own) else "-"
