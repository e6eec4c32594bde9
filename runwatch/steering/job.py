"""Work that needs evaluations. A job yields points and is sent their results.

So one job serves a host that calls the objective itself, and one whose user does.
"""

import threading
from collections.abc import Callable, Generator
from typing import Any, NamedTuple

import numpy as np
from greenlet import getcurrent, greenlet

from runwatch.common.types import Array


class Results(NamedTuple):
    values: Array
    """Minimised, with inf for a failure and for a point that was not evaluated."""
    constraints: Array | None = None
    """A row for each point; feasible if 0 or less throughout."""

    @property
    def violation(self) -> Array | None:
        if self.constraints is None:
            return None
        return np.nan_to_num(np.maximum(self.constraints, 0).sum(axis=1), nan=np.inf, posinf=np.inf)

    @property
    def feasible_values(self) -> Array:
        violation = self.violation
        return self.values if violation is None else np.where(violation > 0, np.inf, self.values)


type Job[T] = Generator[Array, Results, T]


def as_job[T](solve: Callable[[Callable[[Array], Results]], T]) -> Job[T | None]:
    """Turn inside out a solver that calls its objective, as scipy's do.

    It cannot leave its thread, so it ends with None if results come from another.
    """

    def evaluate(points: Array) -> Results:
        return getcurrent().parent.switch(points)

    solver, thread = greenlet(solve), threading.current_thread()
    handed: Any = solver.switch(evaluate)
    while not solver.dead:
        results = yield handed
        if threading.current_thread() is not thread:
            return None
        handed = solver.switch(results)
    return handed


def advanced[T](job: Job[T], results: Results | None) -> Array | T:
    """The job's next points, or what it returns."""
    try:
        return job.send(results)  # type: ignore[arg-type]
    except StopIteration as end:
        return end.value


class Errand:
    """One batch of a job's points, handed out and answered in any order."""

    def __init__(self, points: Array, first_ticket: int) -> None:
        self.points = points
        self._first, self._handed_out = first_ticket, 0
        self._answers: dict[int, tuple[float, Any]] = {}

    @property
    def is_answered(self) -> bool:
        return len(self._answers) == len(self.points)

    def hand_out(self, most: int | None) -> list[tuple[int, Array]]:
        rest = enumerate(self.points[self._handed_out :][:most], self._first + self._handed_out)
        requests = [(ticket, point.copy()) for ticket, point in rest]
        self._handed_out += len(requests)
        return requests

    def answer(self, ticket: int, value: float, constraints: Any) -> None:
        if 0 <= ticket - self._first < len(self.points):
            self._answers[ticket - self._first] = value, constraints

    def results(self) -> tuple[Array, Array | None]:
        """A point that has no answer counts as failed."""
        values, constraints = np.full(len(self.points), np.nan), None
        for row, (value, own) in self._answers.items():
            values[row] = value
            if own is not None:
                if constraints is None:
                    constraints = np.zeros((len(values), np.size(own)))
                constraints[row] = own
        return values, constraints
