"""When a search will stop, if its values keep closing in as they have."""

import math

import numpy as np

from runwatch.common.types import Array
from runwatch.encodings.checkpoint import Column
from runwatch.encodings.summary import Summary
from runwatch.encodings.trace import CHECKPOINT_SPACING

_TREND_CHECKPOINTS = 18
"""The second half of the search."""
_MEMORY = 0.9
"""What an estimate keeps of its weight with each checkpoint."""
_TOO_EARLY, _FEWEST_ESTIMATES = 3, 8
_IN_SIGHT = 10
"""In times the search's age."""


@np.errstate(all="ignore")
def evaluations_to_stop(rows: Array, spent: int, tolerance: float | None) -> float:
    """Until the local scale reaches the tolerance; inf if that is not in sight.

    One checkpoint's estimate is erratic, so this is a weighted mean of the end that each gave.
    """
    if len(rows) < _TOO_EARLY + _FEWEST_ESTIMATES or not tolerance:
        return math.inf
    scale, age = np.log(Summary(rows).scale), rows[:, Column.EVALUATIONS]
    before = np.maximum(np.arange(len(rows)) - _TREND_CHECKPOINTS, 0)
    rate = (scale[before] - scale) / (age - age[before])
    ahead = np.where(rate > 0, np.maximum(scale - math.log(tolerance), 0) / rate, np.inf)
    ends = np.fmin(age + ahead, 2 * _IN_SIGHT * spent)[_TOO_EARLY:]
    end = math.exp(np.average(np.log(ends), weights=_MEMORY ** np.arange(len(ends))[::-1]))
    # A stop that is overdue can come at the next checkpoint.
    return max(end, CHECKPOINT_SPACING * spent) - spent if end < _IN_SIGHT * spent else math.inf
