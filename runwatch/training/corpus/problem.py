"""A box-constrained minimisation problem, and the published suites that supply them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from runwatch.common.types import Array

type Objective = Callable[[Array], Array]


@dataclass(frozen=True)
class Problem:
    """`evaluate` maps points, one a row, to their values. Splits never cut through a `family`."""

    family: str
    lower: Array
    upper: Array
    evaluate: Objective
    optimum: float | None = None
    noisy: bool = False
    noiseless: Objective | None = None
    """What a noisy `evaluate` scatters about, where that is known."""
    integrality: Array | None = None
    """True for whole-number variables. `evaluate` rounds them, for hosts that cannot."""
    constraints: Objective | None = None
    """Maps points to rows of excesses, none of which is positive at a feasible point."""
    penalty: float = 0.0
    """A price for a unit of excess that is high enough to keep the optimum feasible."""
    grainy: bool = False
    """Whether the values have so few valid digits that the usual finite differences fail."""

    @property
    def dimension(self) -> int:
        return len(self.lower)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return rng.uniform(self.lower, self.upper, (count, self.dimension))

    def on_unit_box(self) -> Problem:
        """For optimizers whose step sizes suppose that all variables have one scale."""
        lower, width = self.lower, self.upper - self.lower
        box = np.zeros(self.dimension), np.ones(self.dimension)
        return self.in_terms_of(lambda x: lower + x * width, *box)

    def in_terms_of(self, decode: Objective, lower: Array, upper: Array) -> Problem:
        """The same problem over other variables, which `decode` turns into the present ones."""

        def after_decoding(function: Objective) -> Objective:
            return lambda points: function(decode(points))

        return replace(
            self,
            lower=lower,
            upper=upper,
            evaluate=after_decoding(self.evaluate),
            noiseless=after_decoding(self.noiseless) if self.noiseless else None,
            constraints=after_decoding(self.constraints) if self.constraints else None,
            integrality=None,
        )

    def penalised(self) -> Problem:
        """For optimizers that take no constraints: the excesses become part of the value."""
        if (constraints := self.constraints) is None:
            return self

        def evaluate(points: Array) -> Array:
            excess = np.maximum(constraints(points), 0)
            return self.evaluate(points) + self.penalty * excess.sum(axis=1)

        return replace(self, evaluate=evaluate, constraints=None)

    def __call__(self, point: ArrayLike) -> float:
        return float(self.evaluate(np.asarray(point, dtype=float)[None])[0])


def boxed(family: str, objective: Objective, dimension: int, low: float, high: float) -> Problem:
    return Problem(
        family, np.full(dimension, low, float), np.full(dimension, high, float), objective
    )


def bbob(function: int, dimension: int, instance: int = 1) -> Problem:
    import ioh

    native = ioh.get_problem(function, instance, dimension)
    box = np.full(dimension, 5.0)
    return Problem(
        f"bbob-{function}", -box, box, lambda points: np.array(native(points)), native.optimum.y
    )


def cec2014(function: int, dimension: int) -> Problem:
    import minionpy

    native = minionpy.CEC2014Functions(function, dimension)
    box = np.full(dimension, 100.0)
    return Problem(f"cec2014-{function}", -box, box, _from_lists(native), 100.0 * function)


def cec2011(function: int, dimension: int | None = None) -> Problem:
    """The suite fixes each problem's dimension, so `dimension` has no effect."""
    import minionpy

    native = minionpy.CEC2011Functions(function)
    lower, upper = np.array(native.lb, float), np.array(native.ub, float)
    return Problem(f"cec2011-{function}", lower, upper, _from_lists(native))


def _from_lists(native: Callable[[list], list]) -> Objective:
    return lambda points: np.array(native(points.tolist()))


SUITES: dict[str, tuple[Callable[[int, int], Problem], range]] = {
    "bbob": (bbob, range(1, 25)),
    "cec2014": (cec2014, range(1, 31)),
    "cec2011": (cec2011, range(1, 23)),
}
"""Each suite's builder, which takes a function number and a dimension, and its numbers."""
