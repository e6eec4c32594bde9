"""Notice a log that was maximised and does not say so."""

import numpy as np

from runwatch.runs._batch import Batch

_SAMPLED_ROWS = np.unique(np.geomspace(1, 1e15, 2000).astype(np.int64)) - 1
"""Dense at the start, where a run gains most, so that a long stall cannot hide the trend."""

_FEWEST = 7
_RISING = 0.3
_STANDARD_ERRORS = 4


class Trend:
    """A sample of a run's feasible values, which grows with the logarithm of its length."""

    def __init__(self) -> None:
        self._rows = 0
        self._sample = np.empty(0)

    def add(self, batch: Batch) -> None:
        first, last = _SAMPLED_ROWS.searchsorted([self._rows, self._rows + len(batch.values)])
        chosen = _SAMPLED_ROWS[first:last] - self._rows
        if batch.violation is not None:
            chosen = chosen[batch.violation[chosen] <= 0]
        values = batch.values[chosen]
        self._sample = np.append(self._sample, values[np.isfinite(values)])
        self._rows += len(batch.values)

    @property
    def rises(self) -> bool:
        """Whether the values only ever go up, or do so beyond doubt by rank correlation."""
        values = self._sample
        if len(values) < _FEWEST or values.min() == values.max():
            return False
        if (values[1:] >= values[:-1]).all():
            return True
        if len(values) < 10 or values.argmin() > values.argmax():
            return False
        trend = np.corrcoef(np.sort(values).searchsorted(values), np.arange(len(values)))[0, 1]
        return bool(trend > min(0.9, max(_RISING, _STANDARD_ERRORS / len(values) ** 0.5)))

    @property
    def ends_higher(self) -> bool:
        """A weaker sign than `rises`: most of the later values lie above the first."""
        values = self._sample
        return len(values) > 1 and bool(np.median(values[len(values) // 2 :]) > values[0])
