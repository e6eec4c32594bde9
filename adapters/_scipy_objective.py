"""The user's objective as scipy calls it: counted, and with failures ranked last."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np


class OutOfEvaluations(Exception):
    """Leaves scipy's polish, which has no limit on evaluations of its own."""


class Tally:
    """Counts evaluations and keeps the best, so that an interrupt loses nothing."""

    def __init__(self, function: Callable, mend: bool) -> None:
        self._function, self._mend = function, mend
        self.evaluations = self.failures = 0
        self.lowest, self.best_x = math.inf, None
        self.limit = math.inf

    def one(self, x: Any, *args: Any) -> Any:
        value = self._function(x, *args)
        if isinstance(value, float) and self.lowest <= value < math.inf:
            self.evaluations += 1
            return value
        return self._note(value, x)

    def many(self, x: Any, *args: Any) -> Any:
        return self._note(self._function(x, *args), x)

    def limited(self, x: Any, *args: Any) -> Any:
        if self.evaluations >= self.limit:
            raise OutOfEvaluations
        return self.many(x, *args)

    def _note(self, returned: Any, x: Any) -> Any:
        values = np.asarray(returned)
        if values.dtype.kind not in "fiu" or values.size != (x.shape[1] if x.ndim > 1 else 1):
            return returned  # scipy has its own message for this.
        self.evaluations += values.size
        finite = np.isfinite(values)
        if failures := values.size - int(np.count_nonzero(finite)):
            self.failures += failures
            values = np.where(finite, values, np.inf)
            returned = values[()] if self._mend else returned
        if values.size and (lowest := values.item(leader := int(values.argmin()))) < self.lowest:
            self.lowest, self.best_x = lowest, (x[:, leader] if x.ndim > 1 else x).copy()
        return returned
