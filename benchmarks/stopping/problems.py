"""The problems of the recorded runs. Nothing is trained or calibrated on the test ones."""

from typing import NamedTuple

import numpy as np

from runwatch.training.corpus import practice
from runwatch.training.corpus.problem import SUITES, Problem

_G_SUITE = range(1, 11)
_MEETS_AN_EQUALITY = 1e-4


class Case(NamedTuple):
    suite: str
    function: int | str
    dimension: int = 0

    def build(self) -> Problem:
        if self.suite in practice.SUITES:
            return practice.SUITES[self.suite][self.function](0)
        return (_g if self.suite == "g" else SUITES[self.suite][0])(self.function, self.dimension)

    @property
    def offset(self) -> float:
        """What CEC2014 adds to each function."""
        return 100.0 * self.function if self.suite == "cec2014" else 0.0

    def __str__(self) -> str:
        return f"{self.suite}-{self.function}-{self.dimension}"


def cases(suite: str, dimension: int = 0) -> list[Case]:
    functions = _G_SUITE if suite == "g" else practice.SUITES.get(suite) or SUITES[suite][1]
    return [Case(suite, function, dimension) for function in functions]


def _g(function: int, _: int) -> Problem:
    """The constrained problems g1 to g10, as pymoo has them."""
    from pymoo.problems import get_problem

    native = get_problem(f"g{function}")

    def constraints(points: np.ndarray) -> np.ndarray:
        below, equal = native.evaluate(points, return_values_of=["G", "H"])
        return np.hstack([below, np.abs(equal) - _MEETS_AN_EQUALITY])

    def evaluate(points: np.ndarray) -> np.ndarray:
        return native.evaluate(points, return_values_of=["F"])[:, 0]

    return Problem(f"g{function}", native.xl, native.xu, evaluate, constraints=constraints)
