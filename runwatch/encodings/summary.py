"""The `summary` encoding: checkpoints as features free of the objective's unit and offset.

Every function describes the rows `at` of a checkpoint table and reads nothing after them, so a
whole run in training and the latest window of a live one give the same numbers.
"""

from typing import NamedTuple

import numpy as np

from runwatch.common.types import Array
from runwatch.encodings.checkpoint import Column as C

WINDOW_STRIDE = 2
"""Checkpoints between two steps of a window."""

_SCALE_LAG = 4
_USUAL_POPULATION = 30
"""Assumed for a log that does not say what a generation costs."""
_STALL_MULTIPLES = np.array([0.01, 0.1, 1, 10, 1000])
_RATIO_RANGE = 1e-9, 1e21
_ZERO, _ONE, _SCALE, _JUMP, _TOLERANCE = range(len(C), len(C) + 5)
"""Columns that are appended to the checkpoint table."""


class _Difference(NamedTuple):
    """One cell of the table minus another. A lag counts checkpoints back."""

    column: int
    lag: int = 0
    minus_column: int = _ZERO
    minus_lag: int = 0


def _fall(column: int, lag: int) -> _Difference:
    return _Difference(column, lag, column, 0)


def _rise(column: int, lag: int) -> _Difference:
    return _Difference(column, 0, column, lag)


def _above_best(column: int) -> _Difference:
    return _Difference(column, 0, C.BEST)


def _name(column: int) -> str:
    return C(column).name.lower().replace("_", " ")


def _over(column: int, numerators: dict[str, _Difference]) -> dict:
    return {name: (numerator, _Difference(column)) for name, numerator in numerators.items()}


_IN_VALUE_UNITS = {
    **{f"{_name(c)} above best": _above_best(c) for c in range(C.LOWEST, C.HIGHEST + 1)},
    **{f"gain over {lag}": _fall(C.BEST, lag) for lag in (1, 2, 4, 8, 16, 32, 64)},
    **{f"median's gain over {lag}": _fall(C.MEDIAN, lag) for lag in (1, 4, 16)},
    "decile's gain over 4": _fall(C.DECILE, 4),
    **{f"scale {lag} back": _Difference(_SCALE, lag) for lag in (2, 8, 32)},
    "first spread": _Difference(C.FIRST_SPREAD),
}
_IN_EVALUATIONS = {
    "stall": _Difference(C.EVALUATIONS, 0, C.IMPROVED_AT),
    "longest stall": _Difference(C.LONGEST_STALL),
    "generations per evaluation": _Difference(C.GENERATIONS),
}
_IN_POSITION_UNITS = {
    **{_name(column): _Difference(column) for column in range(C.NARROWEST, C.DRIFT + 1)},
    **{f"width {lag} back": _Difference(C.WIDTH, lag) for lag in (4, 16)},
}
_UNITLESS = {
    **{_name(c): _Difference(c) for c in (C.GENERATIONS, C.SIZE, C.DIMENSION, C.WIDTH)},
    "largest jump": _Difference(_JUMP),
}
_FEATURE_RATIOS = {
    **_over(_SCALE, _IN_VALUE_UNITS),
    **_over(C.EVALUATIONS, _IN_EVALUATIONS),
    **_over(C.WIDTH, _IN_POSITION_UNITS),
    **_over(_ONE, _UNITLESS),
    **{
        f"improvement rate over {lag}": (_rise(C.IMPROVEMENTS, lag), _rise(C.GENERATIONS, lag))
        for lag in (4, 16)
    },
}
_CONTEXT_RATIOS = _over(
    _TOLERANCE,
    {
        "scale": _Difference(_SCALE),
        "first spread": _Difference(C.FIRST_SPREAD),
        **{_name(c): _above_best(c) for c in (C.DECILE, C.QUARTILE, C.MEDIAN, C.HIGHEST)},
        **{f"gain over {lag}": _fall(C.BEST, lag) for lag in (1, 2, 4, 8, 16, 32)},
    },
)
_SHARES = slice(C.FINITE, C.REPLACED + 1)

FEATURES = (*_FEATURE_RATIOS, *map(_name, range(_SHARES.start, _SHARES.stop)))
"""The name of each input of a window step."""
_PACE = FEATURES.index("generations per evaluation")
CONTEXT = (*_CONTEXT_RATIOS, *(f"stall within {multiple:g}" for multiple in _STALL_MULTIPLES))
CONTEXT_SIZE = len(CONTEXT)


def _compile(ratios: dict) -> tuple[Array, Array]:
    """The lags and columns of all cells, shaped so that one gather fetches them."""
    cells = np.array(list(ratios.values())).reshape(len(ratios), 4, 2).transpose(2, 1, 0)
    return cells[1][:, None], cells[0][:, None]


_FEATURE_CELLS, _CONTEXT_CELLS = _compile(_FEATURE_RATIOS), _compile(_CONTEXT_RATIOS)


class Summary:
    """The encoding of one checkpoint table."""

    @np.errstate(all="ignore")
    def __init__(self, rows: Array) -> None:
        self.rows = rows
        best, order = rows[:, C.BEST], np.arange(len(rows))
        scale = rows[:, C.MEDIAN] - best + (best.take(order - _SCALE_LAG, mode="clip") - best)
        scale = np.where(scale > 0, scale, rows[:, C.HIGHEST] - best)
        self.scale: Array = scale[np.maximum.accumulate(order * (scale > 0))]
        """Per row, the unit of its forecasts: the median's lead plus the recent gain.

        It carries the last non-zero value, and is 0 only while all values have been equal.
        """
        self._table = table = np.zeros((len(rows), _TOLERANCE + 1))
        table[:, : len(C)] = rows
        table[:, _ONE], table[:, _SCALE] = 1, self.scale
        table[1:, _JUMP] = np.fmax.accumulate((best[:-1] - best[1:]) / self.scale[:-1])

    def features(self, at: Array) -> Array:
        """[len(at), len(FEATURES)]."""
        ratios = self._ratios(_FEATURE_CELLS, at)
        ratios[ratios[:, _PACE] == 1, _PACE] = 1 / _USUAL_POPULATION
        return np.concatenate([_squash(ratios), self._table[at, _SHARES]], axis=1, dtype=np.float32)

    def windows(self, at: Array, steps: int) -> Array:
        """[len(at), steps, len(FEATURES)]."""
        return self.features(window_rows(at, steps).ravel()).reshape(-1, steps, len(FEATURES))

    def context(self, at: Array, tolerance: Array | float) -> Array:
        """[len(at), CONTEXT_SIZE]: the run against the tolerance, for the stop decision."""
        table = self._table
        table[at, _TOLERANCE] = tolerance
        # How long ago the best value was last this many tolerances higher.
        levels = table[at, C.BEST, None] + table[at, _TOLERANCE, None] * _STALL_MULTIPLES
        reached = (-table[:, C.BEST]).searchsorted(-levels)
        ages = table[at, C.EVALUATIONS, None] / table[reached, C.EVALUATIONS]
        ratios = np.concatenate([self._ratios(_CONTEXT_CELLS, at), ages - 1], axis=1)
        return _squash(ratios).astype(np.float32)

    @np.errstate(all="ignore")
    def _ratios(self, cells: tuple[Array, Array], at: Array) -> Array:
        lags, columns = cells
        flat = np.maximum(at[:, None] - lags, 0) * self._table.shape[1] + columns
        top, top_minus, bottom, bottom_minus = self._table.take(flat)
        return (top - top_minus) / (bottom - bottom_minus)


def window_rows(at: Array, steps: int) -> Array:
    """The rows in the window that ends at each of `at`; the first row pads a young run."""
    return np.maximum(at[:, None] + np.arange(1 - steps, 1) * WINDOW_STRIDE, 0)


def _squash(ratios: Array) -> Array:
    """Decades, compressed far from 1. Zero, negative and undefined ratios share the floor."""
    bounded = np.minimum(np.fmax(ratios, _RATIO_RANGE[0]), _RATIO_RANGE[1]).astype(np.float32)
    return np.arcsinh(np.log10(bounded) / 2)
