"""Guess where the optimum lies from a quadratic fit to the evaluations already made.

A fit to many points sees through ripples, steps and noise to the funnel beneath them.
"""

from collections.abc import Iterator

import numpy as np

from runwatch.common.checkpoint import saved
from runwatch.common.types import Array
from runwatch.model.rules import RULES

_WINDOWS = (2, 8, 40)
"""The latest points of each fit, as multiples of its coefficients."""
_MOST_ROWS = 2500
_MOST_COUPLED, _MOST_VARIABLES = 20, 100
_FARTHEST = 2
"""A guess lies within this many spreads of the points along each axis."""


@saved
class Trend:
    def __init__(self) -> None:
        self._batches: list[tuple[Array, Array]] = []
        self._count = self._due = 0

    def add(self, points: Array, values: Array) -> None:
        if points.shape[1] <= _MOST_VARIABLES:
            self._batches.append((points, values))
            self._count += len(values)

    def guesses(self) -> Iterator[Array]:
        """Nothing until the search has grown enough since the last ones."""
        if self._count <= self._due:
            return
        self._due = int(self._count * (1 + RULES.trend_gap))
        points, values = map(np.concatenate, zip(*self._batches, strict=True))
        n, is_finite = points.shape[1], values < np.inf
        most = max(_WINDOWS) * _coefficients(n, n <= _MOST_COUPLED)
        self._batches = [(points, values)] = [
            (points[is_finite][-most:], values[is_finite][-most:])
        ]
        is_coupled = n <= _MOST_COUPLED and len(values) > 1.3 * _coefficients(n, True)
        if len(values) > 1.3 * (needed := _coefficients(n, is_coupled)):
            for count in {min(len(values), window * needed) for window in _WINDOWS}:
                rows = slice(-count, None, 1 + count // _MOST_ROWS)
                guess = _lowest_point(points[rows], values[rows], is_coupled)
                if guess is not None:
                    yield guess


def _coefficients(dimension: int, is_coupled: bool) -> int:
    return (dimension + 1) * (dimension + 2) // 2 if is_coupled else 2 * dimension + 1


@np.errstate(all="ignore")
def _lowest_point(points: Array, values: Array, is_coupled: bool) -> Array | None:
    size, n = points.shape
    centre, spread = points.mean(axis=0), points.std(axis=0) + 1e-300
    scaled = np.ascontiguousarray(((points - centre) / spread).T)
    first, second = np.triu_indices(n) if is_coupled else np.diag_indices(n)
    terms = np.vstack([np.ones(size), scaled, scaled[first] * scaled[second]])
    gram = terms @ terms.T + 1e-9 * size * np.eye(len(terms))
    fitted = np.linalg.solve(gram, terms @ ((values - values.min()) / np.ptp(values)))
    if not np.isfinite(fitted).all():
        return None
    half = np.zeros((n, n))
    half[first, second] = fitted[n + 1 :]
    curvatures, axes = np.linalg.eigh(half + half.T)
    slopes = fitted[1 : n + 1] @ axes
    step = -slopes / np.maximum(np.abs(curvatures), np.abs(slopes) / _FARTHEST + 1e-300)
    lowest = centre + spread * (axes @ step)
    return lowest if np.isfinite(lowest).all() else None
