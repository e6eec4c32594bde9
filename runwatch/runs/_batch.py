"""Many generations in a few arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from runwatch.common.types import Array
from runwatch.core.generation import Generation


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

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, index: int) -> Generation:
        members = slice(self.ends.item(index - 1) if index else 0, self.ends.item(index))
        return Generation(
            self.values[members],
            self.positions[members] if self.positions is not None and self.is_population else None,
            None if self.violation is None else self.violation[members],
            self.costs.item(index),
        )

    def __call__(self) -> Iterator[Generation]:
        return map(self.__getitem__, range(len(self)))

    def best_x(self, maximize: bool) -> Array | None:
        if self.positions is None:
            return None
        everything = Generation(self.values, None, self.violation, 0)
        return self.positions[everything.ranked(maximize).leader]

    @staticmethod
    def joined(parts: Sequence["Batch"]) -> "Batch":
        first = parts[0]
        offsets = np.cumsum([0, *(len(part.values) for part in parts[:-1])])
        ends = [part.ends + offset for part, offset in zip(parts, offsets, strict=True)]

        def column(name: str) -> Array:
            return np.concatenate([getattr(part, name) for part in parts])

        return Batch(
            column("values"),
            None if first.positions is None else column("positions"),
            None if first.violation is None else column("violation"),
            np.concatenate(ends),
            column("costs"),
            first.is_population,
        )
