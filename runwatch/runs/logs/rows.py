"""Turn logged rows into generations."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from runwatch.common.types import Array
from runwatch.core.generation import Generation
from runwatch.encodings.trace import POOL_SIZE
from runwatch.runs._run import Run

_RESAMPLING_STEP = 0.005


@dataclass(frozen=True)
class Rows:
    """The logged values of one run, in order."""

    values: Array
    positions: Array | None = None
    generation: Array | None = None
    spent: Array | None = None
    """Evaluations so far, where the log counts them."""

    def run(self, name: str, **known: Any) -> Run:
        """A log's end is taken as its run's budget."""
        total = len(self.values) if self.spent is None else int(self.spent[-1])
        return Run(name, self, total, total, **known)

    def __call__(self) -> Iterator[Generation]:
        count = len(self.values)
        spent = np.arange(1, count + 1) if self.spent is None else self.spent.astype(np.int64)
        if self.generation is not None and 0 in np.diff(self.generation):
            ends = np.flatnonzero(np.diff(self.generation, append=np.inf)) + 1
            return self._grouped(ends, spent, self.positions)
        if spent[-1] <= count:
            # Consecutive evaluations are no population, so their positions say nothing.
            return self._grouped(
                np.append(np.arange(POOL_SIZE, count, POOL_SIZE), count), spent, None
            )
        return self._with_gaps_filled(spent)

    def best_x(self, maximize: bool) -> Array | None:
        if self.positions is None:
            return None
        return self.positions[Generation(self.values, None, None, 0).ranked(maximize).leader]

    def _grouped(self, ends: Array, spent: Array, positions: Array | None) -> Iterator[Generation]:
        costs = np.diff(spent[ends - 1], prepend=0).tolist()
        for (start, end), cost in zip(pairwise([0, *ends.tolist()]), costs, strict=True):
            members = None if positions is None else positions[start:end]
            yield Generation(self.values[start:end], members, None, cost)

    def _with_gaps_filled(self, spent: Array) -> Iterator[Generation]:
        """A log of improvements alone hides the stalls, which are when a run would be stopped."""
        gaps = np.diff(spent)
        usual = max(POOL_SIZE, int(gaps[gaps > 0].min(initial=spent[-1])))
        done = 0
        for row, until in enumerate(spent.tolist()):
            while row and until - done >= 2 * (step := max(usual, int(_RESAMPLING_STEP * done))):
                yield Generation(self.values[row - 1 : row], None, None, step)
                done += step
            yield Generation(self.values[row : row + 1], None, None, until - done)
            done = until
