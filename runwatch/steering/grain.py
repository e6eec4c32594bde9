"""How far the objective scatters about a smooth surface, and difference steps that clear it.

Single precision, printed digits and inner solvers all leave such a *grain*. It is measured as in
Moré and Wild, "Estimating computational noise" (2011).
"""

import math
from collections.abc import Callable

import numpy as np

from runwatch.common.types import Array
from runwatch.model.rules import RULES

_ASIDE = 1e-3
"""It is measured this far from the place, where a descent has not sought out a kink."""
_STRIDES_ASIDE = 30
_SPACINGS = 1e-4, 1e-2, 1
"""Of the points, over their distance from the place. The next is tried while values repeat."""
_POINTS = np.array([0, 0.7, 1.9, 2.6, 4.1, 5])
"""Uneven, so that rounding cannot leave the values on a line."""
_HARMLESS_IN_A_VALUE, _HARMLESS_IN_A_RISE = 1e-11, 1e-4
_STALE = 0.03
"""Most grain is in proportion to the value, so it is measured again at this share of it."""
SHORTEST_STEP, _LONGEST_STEP = 1e-13, 0.03
_MOST_CHANGE = 5


class Grain:
    """`size` is 0 for as long as the usual differences will do."""

    def __init__(self, values_at: Callable[[Array], Array], lower: Array, upper: Array) -> None:
        self._values_at, self._lower, self._upper = values_at, lower, upper
        self.size = self._measured_at = 0.0
        self.strides = np.full(len(lower), RULES.first_stride)
        """For each variable, a step over which the bend stands out of the grain."""

    def measure(self, place: Array, value: float) -> None:
        inward = np.where(self._upper - place > place - self._lower, 1, -1)
        aside = inward * np.geomspace(_ASIDE, _ASIDE / 2, len(place))
        if self.size:
            aside *= min(1, _STRIDES_ASIDE * self.strides.min() / _ASIDE)
        self._measured_at = value
        for spacing in _SPACINGS[bool(self.size) :]:
            values = self._values_at(place + np.outer(1 + spacing * _POINTS, aside))
            if not np.isfinite(values).all():
                return
            if len(set(values.tolist())) > len(values) // 2:
                self.size = _scatter(values) or self.size
                return

    def is_stale(self, value: float) -> bool:
        return self.size > 0 and abs(value) < _STALE * abs(self._measured_at)

    def adapt(self, bends: Array) -> None:
        """`bends` are the second differences over the present strides."""
        factors = np.sqrt(RULES.clearance * self.size / (np.abs(bends) + self.size))
        factors = np.fmin(np.fmax(factors, 1 / _MOST_CHANGE), _MOST_CHANGE)  # Also for a failure.
        self.strides = (self.strides * factors).clip(SHORTEST_STEP, _LONGEST_STEP)

    def step_along_a_kink(self, steepness: float) -> float:
        """As short as will show the slope, since a longer one would reach across the kink."""
        step = RULES.kink_clearance * self.size / (steepness or 1)
        return min(max(step, SHORTEST_STEP), _LONGEST_STEP)


def _scatter(values: Array) -> float:
    """About a parabola, and 0 if it is harmless."""
    (_, rise, _), [misfit], *_ = np.polyfit(_POINTS, values - values[0], 2, full=True)
    scatter = math.sqrt(misfit / (len(values) - 3))
    harmless = min(_HARMLESS_IN_A_VALUE * abs(values[0]), _HARMLESS_IN_A_RISE * abs(rise))
    return scatter if scatter > harmless else 0.0
