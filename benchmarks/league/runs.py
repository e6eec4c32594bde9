"""One solver's run on one problem, as seen from inside the objective."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, NamedTuple, NoReturn

import numpy as np

from runwatch.training.corpus.problem import Problem

WORKERS = 16
_FEASIBLE = 1e-6
"""The largest excess that still counts as meeting a constraint."""


@dataclass(frozen=True)
class Counted(Problem):
    """A problem whose evaluations are counted, and which raises once the run is over."""

    workers: Callable[[Callable, Iterable], list] | None = None
    """Stands in for the `map` of a pool of `WORKERS` processes."""


type Solver = Callable[[Counted, int, int], object]
"""Takes a problem, the evaluations that are left and a seed. What it returns is ignored."""


class Run(NamedTuple):
    """Every row holds the evaluations, the rounds of `WORKERS` and the best value until then."""

    curve: np.ndarray
    """A row for each new best point. With noise it holds the true values, so it can rise."""
    first_call: np.ndarray
    """The row at which the solver first returned, or at which it was cut off."""
    end: np.ndarray


EVALUATIONS, ROUNDS, BEST = range(3)


def budget_for(problem: Problem) -> int:
    return min(2000 * problem.dimension, 40_000)


def play(
    solve: Solver, problem: Problem, seed: int, target: float = -math.inf, once: bool = False
) -> Run:
    """Call `solve` with new seeds until the budget is spent or `target` is reached."""
    tally, first_call = _Tally(problem, target), None
    counted = replace(Counted(**vars(problem)), evaluate=tally.evaluate, workers=tally.map)
    if problem.noisy:
        # Draw past some noise, so that the seeds do not all have their luck at the same moment.
        problem.evaluate(problem.sample(1 + 97 * seed % 1000, np.random.default_rng(0)))
    with tally.until_over(), warnings.catch_warnings(action="ignore"):
        for call in count():
            left = tally.budget - tally.evaluations
            solve(counted, left, 100_000 * seed + call + 1)
            first_call = first_call or tally.row()
            if once or tally.budget - tally.evaluations in (0, left):
                break
    curve = np.array(tally.curve).reshape(-1, 3)
    return Run(curve, np.array(first_call or tally.row()), np.array(tally.row()))


class _Tally:
    def __init__(self, problem: Problem, target: float) -> None:
        self._problem, self._target = problem, target
        self.budget = budget_for(problem)
        self.evaluations = self._rounds = 0
        self._in_pool = self._is_over = False
        self._lowest_seen = self._best = math.inf
        self.curve: list[tuple[int, int, float]] = []

    def row(self) -> tuple[int, int, float]:
        return self.evaluations, self._rounds, self._best

    @contextmanager
    def until_over(self) -> Iterator[None]:
        try:
            yield
        except Exception:  # Of any type, as some solvers wrap what the objective raises.
            if not self._is_over:
                raise

    def evaluate(self, points: np.ndarray) -> np.ndarray:
        size, left = len(points), self.budget - self.evaluations
        if size > left:
            if left:
                self.evaluate(points[:left])
            self._cut_off()
        if not size:
            return np.empty(0)
        values = self._problem.evaluate(points)
        if not self._in_pool:
            self._rounds += -(-size // WORKERS)
        if size > 1 or values[0] < self._lowest_seen:
            self._note_records(points, values)
        self.evaluations += size
        return values

    def map(self, function: Callable, items: Iterable) -> list[Any]:
        results, self._in_pool = [], True
        try:
            for index, item in enumerate(items):
                self._rounds += index % WORKERS == 0
                results.append(function(item))
        finally:
            self._in_pool = False
        return results

    def _cut_off(self) -> NoReturn:
        self._is_over = True
        raise RuntimeError("The run has spent its budget or reached its target.")

    def _note_records(self, points: np.ndarray, values: np.ndarray) -> None:
        problem = self._problem
        [rows] = (values < self._lowest_seen).nonzero()
        if problem.constraints and len(rows):
            rows = rows[problem.constraints(points[rows]).max(axis=1) <= _FEASIBLE]
        for row in rows.tolist():
            if values[row] >= self._lowest_seen or not self._is_inside(points[row]):
                continue
            self._lowest_seen = self._best = float(values[row])
            if problem.noiseless:
                self._best = float(problem.noiseless(points[row : row + 1])[0])
            self.curve.append((self.evaluations + row + 1, self._rounds, self._best))
            if self._best <= self._target:
                self.evaluations = self.budget = self.evaluations + row + 1
                self._cut_off()

    def _is_inside(self, point: np.ndarray) -> bool:
        lower, upper = self._problem.lower, self._problem.upper
        return bool((np.maximum(lower - point, point - upper) <= 1e-12 * (upper - lower)).all())
