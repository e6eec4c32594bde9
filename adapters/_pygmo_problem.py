"""pygmo's algorithms have no callback, so runwatch listens to the problem."""

from collections.abc import Callable
from functools import partial
from math import inf, isfinite
from typing import Any

import numpy as np
import pygmo

from runwatch.hosts import Array, HostedRun, Leave, UnsupportedError, count_workers

_PASSED_ON = "get_bounds", "get_nix", "get_nec", "get_nic", "get_name", "set_seed"


class Tap:
    """Stands in for a problem during one `evolve`, and hands on its evaluations in generations."""

    def __init__(
        self, problem: Any, run: HostedRun, evaluator: Any, take: Callable[[Array, Array], None]
    ) -> None:
        vars(self).update({name: getattr(problem, name) for name in _PASSED_ON})
        self.has_set_seed = problem.is_stochastic
        self.problem, self.evaluator, self._run, self._take = problem, evaluator, run, take
        self.size = 0
        self.is_leaving = False
        """Takes effect at the next evaluation, so that pygmo first ends its generation."""
        own = problem.extract(object)  # Calling it directly saves a trip through C++ and back.
        own = problem if own is None else own
        self._fitness = run.resuming(own.fitness, {"problem": own}, bounds=problem.get_bounds())
        self._batch = problem.batch_fitness if problem.has_batch_fitness() else None
        if evaluator is not None:
            run.ledger.workers = count_workers(1 if self._batch else -1)
            self._batch = partial(evaluator, problem)
        self._batch = run.remembered(self._batch)
        self._points: list[bytes] = []
        self._values: list[float] = []

    def fitness(self, x: Array) -> Any:
        if self.is_leaving:
            raise Leave
        point, fitness, values = x.tobytes(), self._fitness(x), self._values
        values.append(value := fitness[0])
        self._points.append(point)
        if len(values) == self.size:
            self._take(*self.count())
        return fitness if isfinite(value) or not self._run.is_active else [inf]

    def batch_fitness(self, flat: Array) -> Array:
        if self.is_leaving:
            raise Leave
        points = flat.reshape(-1, self.problem.get_nx())
        values = self.evaluate(points)
        self._take(values, points)
        return values

    def evaluate(self, points: Array) -> Array:
        if self._batch is not None:
            return self._run.count_all(self._batch(points.ravel()), points)
        try:
            for point in points:
                self._values.append(self._fitness(point.copy())[0])
                self._points.append(point.tobytes())
        finally:
            values, _ = self.count()
        return values

    def count(self) -> tuple[Array, Array]:
        """Enter the evaluations that have gathered, which is cheaper than one at a time."""
        values, self._values = self._values, []
        points, self._points = np.frombuffer(b"".join(self._points)), []
        if not values:
            return points, points
        rows = points.reshape(len(values), -1)
        return self._run.count_all(values, rows), rows

    def population(self, values: Array, positions: Array) -> Any:
        population, self.size = pygmo.population(self, seed=0), len(values)
        for x, value in zip(positions, values[:, None], strict=True):
            population.push_back(x, value)
        return population

    def __deepcopy__(self, memo: dict) -> Tap:
        return self

    def __reduce__(self) -> Any:
        raise UnsupportedError(
            "runwatch cannot see into the workers of your own bfe. Use one of pygmo's, or give "
            "the problem a batch_fitness."
        )
