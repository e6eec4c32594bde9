"""Coordinates in which all variables are alike, whatever their units."""

import numpy as np

from runwatch.common.checkpoint import saved
from runwatch.common.types import Array
from runwatch.model.rules import RULES

_FEWEST_ALIKE, _DECADES = 5, 1000
"""This many variables with the same bounds are amounts, such as weights or coordinates, unless
the bounds span this factor. Objectives add amounts up, and a logarithm would bend their sums.
"""


@saved
class Scales:
    """Maps a region onto the unit box, by logarithms for bounded variables of one sign.

    A rate between 1e-6 and 10 then moves as readily from 1e-5 to 1e-4 as from 1 to 10.
    """

    def __init__(self, bounds: Array, inside: Array, region: Array, continuous: Array) -> None:
        """The boxes have a lower and an upper row. `inside` is as far as a point may go."""
        nearest, farthest = np.sort(np.abs(bounds), axis=0)
        # A bound such as 1e-300 stands for 0, and says nothing of the variable's scale.
        is_from_zero = nearest <= 1e-15 * farthest
        _, kinds, counts = np.unique(bounds, axis=1, return_inverse=True, return_counts=True)
        is_amount = counts[kinds.ravel()] >= _FEWEST_ALIKE
        is_amount &= is_from_zero | (farthest / _DECADES < nearest)
        has_one_sign = ((bounds[0] >= 0) | (bounds[1] <= 0)) & (farthest < np.inf)
        self._is_log = has_one_sign & continuous & ~is_amount
        self.is_linear = not self._is_log.any()
        self._sign = np.where(bounds[1] <= 0, -1.0, 1.0)
        self._shift = np.where(self._is_log & is_from_zero, RULES.zero_shift * farthest, 0.0)
        self._origin, high = self._warped(region)
        self._width = np.where(high != self._origin, high - self._origin, 1.0)
        self.lower, self.upper = self.encode(inside)

    def encode(self, points: Array) -> Array:
        return (self._warped(points) - self._origin) / self._width

    def decode(self, coordinates: Array) -> Array:
        warped = self._origin + coordinates * self._width
        if self.is_linear:
            return warped
        sizes = np.exp(warped * self._is_log)
        return np.where(self._is_log, self._sign * (sizes - self._shift), warped)

    def _warped(self, points: Array) -> Array:
        if self.is_linear:
            return points
        sizes = np.maximum(self._sign * points + self._shift, 1e-300)
        return np.where(self._is_log, np.log(sizes), points)
