"""Logged rows, as columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from runwatch.common.types import Array


@dataclass(frozen=True)
class Rows:
    lines: Array
    values: Array
    section: Array
    """Goes up wherever a new run could begin, as it could below a repeated header."""
    positions: Array | None = None
    violation: Array | None = None
    generation: Array | None = None
    evaluations: Array | None = None
    run: Array | None = None
    is_feasible: Array | None = None
    """For a log that tells of its constraints only by marking the feasible values."""

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, chosen: slice | Array) -> Rows:
        return Rows(**{name: c[chosen] for name, c in vars(self).items() if c is not None})

    @staticmethod
    def joined(parts: Sequence[Rows]) -> Rows:
        if len(parts) == 1:
            return parts[0]
        names = [name for name, column in vars(parts[0]).items() if column is not None]
        return Rows(**{name: np.concatenate([getattr(p, name) for p in parts]) for name in names})


def steps(compare: np.ufunc, column: Array, before: Array | float) -> Array:
    """Compare each entry with the one above it, and the first with `before`."""
    return np.concatenate([compare(column[:1], before), compare(column[1:], column[:-1])])
