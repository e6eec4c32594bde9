"""One leg of a descent: a solver's run with a fresh scale and a fresh estimate of the curvature."""

import math
from collections.abc import Callable

import numpy as np

from runwatch.common.types import Array
from runwatch.model.rules import RULES
from runwatch.steering import quasi_newton
from runwatch.steering.slopes import Surface

_FAILURE = 1e6
"""What the solver gets for a failed point, in units of the first step's gain."""


class Leg:
    """It begins at the surface's best place. `on_step` ends it early, by raising."""

    def __init__(self, surface: Surface, on_step: Callable[[float, Array], None]) -> None:
        self._surface, self._on_step, self._start = surface, on_step, surface.best[0]
        self._first, constraints = surface.at(self._start)
        self.is_constrained = len(constraints) > 0
        slope = surface.slope(self._start).of_value
        self._unit = surface.steepness[-1] / RULES.first_step
        self.has_slope = 0 < self._unit < math.inf
        self.is_cornered = bool(slope.any()) and not self._unit
        # A misfit that spans decades is far nearer a parabola under the logarithm.
        self._soft = RULES.softening * self._first if self._first > 0 else 0.0

    def solve(self) -> float:
        """Returns the gain that a slope promised and did not give, where the solver tells."""
        surface = self._surface
        if not self.is_constrained:
            return self._unit * quasi_newton.minimise(
                self, self._start, surface.lower, surface.upper
            )
        from scipy.optimize import minimize  # It takes half a second to import.

        within = {
            "type": "ineq",
            "fun": lambda place: np.nan_to_num(-surface.at(place)[1] - surface.margins, nan=-1),
            "jac": lambda place: -surface.slope(place).of_constraints,
        }
        minimize(
            self.value,
            self._start,
            jac=self.gradient,
            method="SLSQP",
            bounds=np.column_stack([surface.lower, surface.upper]),
            constraints=within,
            options={"ftol": 1e-30, "maxiter": 10**6},
        )
        return 0.0

    def value(self, place: Array) -> float:
        value, first, soft = self._surface.at(place)[0], self._first, self._soft
        if soft:
            rise = math.hypot(first, soft) * (math.asinh(value / soft) - math.asinh(first / soft))
        else:
            rise = value - first
        return min(rise / self._unit, _FAILURE)

    def gradient(self, place: Array) -> Array:
        self._on_step(*self._surface.at(place))
        return self._surface.slope(place).of_value * self._stretch(place)

    def slope_along(self, place: Array, direction: Array) -> float:
        return self._surface.slope_along(place, direction) * self._stretch(place)

    def _stretch(self, place: Array) -> float:
        value, soft = self._surface.at(place)[0], self._soft
        return (math.hypot(self._first, soft) / math.hypot(value, soft) if soft else 1) / self._unit
