"""Many generations in a few arrays."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from runwatch.common.types import Array
from runwatch.core.engine import Engine
from runwatch.core.generation import Generation, UncountedGeneration
from runwatch.encodings.trace import POOL_SIZE, SMALLEST_POPULATION

_FEWEST_SKIPPED = 4
"""Fewer generations than this are quicker to take one by one."""


@dataclass(frozen=True)
class Batch:
    """The members of consecutive generations, end to end."""

    values: Array
    positions: Array | None
    violation: Array | None
    ends: Array
    """Where each generation ends."""
    costs: Array
    """The evaluations of each generation."""
    is_population: bool = True
    """Consecutive evaluations are no population, so their positions say nothing to the model."""
    is_whole: bool = False
    """As in `Generation`."""

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, index: int) -> Generation:
        start = self.ends.item(index - 1) if index else 0
        return self._members(slice(start, self.ends.item(index)), self.costs.item(index))

    def __call__(self) -> Iterator[Generation]:
        return map(self.__getitem__, range(len(self)))

    def show_to(self, engine: Engine) -> None:
        """As `engine.take` for each, for policies that decide only at checkpoints.

        A long log has a few hundred checkpoints, and what lies between them is counted in bulk.
        """
        stride = self._stride() if engine.run.model.manifest.encoding == "summary" else 0
        spent = np.maximum(self.costs, 1).cumsum()
        index, last = 0, len(self) - stride - 1  # The trace keeps the last full one.
        while index < len(self):
            engine.take(self[index])
            index, search = index + 1, engine.run.search
            if stride and search.feasible and (room := search.trace.room) > 0:
                end = min(int(spent.searchsorted(math.ceil(spent.item(index - 1) + room))), last)
                if (count := (end - index) // stride * stride) >= _FEWEST_SKIPPED:
                    self._skip(engine, index, index + count, stride)
                    index += count

    def best_x(self, maximize: bool) -> Array | None:
        if self.positions is None:
            return None
        everything = Generation(self.values, None, self.violation, 0)
        return self.positions[everything.ranked(maximize).leader]

    @staticmethod
    def joined(parts: Sequence[Batch]) -> Batch:
        first = parts[0]

        def column(name: str) -> Array:
            return np.concatenate([getattr(part, name) for part in parts])

        ends, generations, members = column("ends"), 0, 0
        for part in parts:
            ends[generations : generations + len(part)] += members
            generations, members = generations + len(part), members + len(part.values)
        return Batch(
            column("values"),
            None if first.positions is None else column("positions"),
            None if first.violation is None else column("violation"),
            ends,
            column("costs"),
            first.is_population,
            first.is_whole,
        )

    def _members(self, rows: slice, cost: int) -> Generation:
        return (UncountedGeneration if self.is_whole else Generation)(
            self.values[rows],
            self.positions[rows] if self.positions is not None and self.is_population else None,
            None if self.violation is None else self.violation[rows],
            cost,
        )

    def _stride(self) -> int:
        """How many generations the trace pools into one; 0 if that may vary."""
        if self.is_whole:
            return 1
        if len(self) == len(self.values) and (self.costs == 1).all():
            return POOL_SIZE
        sizes = np.diff(self.ends[:-1], prepend=0)
        return int((np.maximum(sizes, self.costs[:-1]) >= SMALLEST_POPULATION).all())

    def _skip(self, engine: Engine, first: int, end: int, stride: int) -> None:
        start, ends = self.ends.item(first - 1), self.ends[first + stride - 1 : end : stride]
        costs = self.costs[first:end].reshape(-1, stride).sum(axis=1)
        members = self._members(slice(start, ends.item(-1)), int(costs.sum()))
        engine.skip(members, ends - start, costs, end - first)
