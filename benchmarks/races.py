"""Races to a target value, which the restart and retune benchmarks are made of."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from benchmarks.common import ALL_HOSTS, Case, cached, cases, resampled_weights, with_interval
from runwatch import Action, RunState, Signal, Stop, watch
from runwatch.training.corpus.hosts import Job
from runwatch.training.corpus.problem import Problem

# The CEC2011 problems of 2 to 30 dimensions, less the two slowest to evaluate.
CASES = [
    *cases("cec2014", 10),
    *(Case("cec2011", n, 0) for n in (1, 2, 5, 7, 8, 13, 14, 15, 21, 22)),
]
SETUPS = {"scipy-de": (50, 60_000), "pyswarms": (30, 60_000), "pycma": (None, 15_000)}
"""Population and budget."""
SINGLE_RUNS = 10
RACES = 6


class _Finished(Exception):
    pass


@dataclass(frozen=True)
class _UntilDead(Stop):
    """Notes each generation, and ends a run whose values are all the same."""

    rows: list = field(default_factory=list, compare=False)

    def decide(self, run: RunState) -> Signal | None:
        values, _ = run.search.latest
        self.rows.append(
            (run.evaluations, run.lowest, np.ptp(values), np.median(values) - run.lowest)
        )
        is_dead = not run.search.is_flat and self.rows[-1][2] <= 1e-13 * abs(run.lowest)
        return Signal(Action.STOP) if is_dead else None


def run_host(optimizer: str, policy: object, problem: Problem, seed: int) -> object:
    population, budget = SETUPS[optimizer]
    return ALL_HOSTS[optimizer](
        Job(problem, budget, seed, partial(watch, policy=policy), population)
    )


def _single_runs(case: Case, optimizer: str) -> dict:
    tables = {}
    for seed in range(SINGLE_RUNS):
        run_host(optimizer, noting := _UntilDead(), case.build(), seed)
        tables[str(seed)] = np.array(noting.rows)
    return tables


def single_runs(optimizer: str, jobs: int) -> list[list[np.ndarray]]:
    """Per case and seed, a row a generation: evaluations, best, range and the median's lead."""
    stored = cached("single-runs", _single_runs, [(case, optimizer) for case in CASES], jobs)
    return [list(tables.values()) for tables in stored]


def slack(value: np.ndarray | float) -> np.ndarray:
    return 1e-5 * np.abs(value) + 1e-8


def targets_of(runs: list[np.ndarray], ranks: list[int]) -> np.ndarray:
    """The final values of the single runs of these ranks, so that no method chooses its target."""
    finals = np.sort([run[-1, 1] for run in runs])[ranks]
    return finals + slack(finals)


def hits(run: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The evaluations until each target; inf for never."""
    return np.append(run[:, 0], np.inf)[(-run[:, 1]).searchsorted(-targets)]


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
