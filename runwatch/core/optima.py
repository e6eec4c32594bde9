"""The local optima that a run has found, and how often."""

import bisect
import math
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from runwatch.common.checkpoint import saved
from runwatch.common.types import Array

type Finder = Literal["local", "global"]
"""A descent from afar, or a population that began all over the space."""

_MOST_SCANNED = 255
"""Among more optima than this, a tree finds the near ones sooner than a look at each."""
_FARTHEST = 1e100


class Optimum(NamedTuple):
    place: Array
    value: float


class _Block:
    def __init__(self, places: Array, values: Array) -> None:
        self.places, self.values = places, values

    def lowest_near(self, place: Array, distance: float) -> float:
        rows: Any = slice(None)
        if len(self.values) > _MOST_SCANNED:
            rows = self._tree.query_ball_point(_finite(place), distance, math.inf)
            if not rows:
                return math.inf
        is_near = np.abs(self.places[rows] - place).max(axis=1) < distance
        return float(self.values[rows].min(where=is_near, initial=np.inf))

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree  # It is slow to import, and few runs get here.

        return KDTree(_finite(self.places))


def _finite(places: Array) -> Array:
    return np.fmax(np.fmin(places, _FARTHEST), -_FARTHEST)


@saved
class Optima:
    """Values are minimised, and places are in the coordinates of the space's `scales`."""

    def __init__(self) -> None:
        self._blocks: list[_Block] = []
        """Each is at most half the one before, so they are few and their trees are seldom built."""
        self._best: tuple[Array, float] | None = None
        self._finds: dict[Finder, list[float]] = {"local": [], "global": []}

    def add(self, place: Array, value: float) -> None:
        blocks, places, values = self._blocks, np.array([place]), np.array([value])
        if self._best is None or value < self._best[1]:
            self._best = places[0], value
        while blocks and len(blocks[-1].values) <= max(len(values), _MOST_SCANNED):
            last = blocks.pop()
            places, values = np.vstack([last.places, places]), np.append(last.values, values)
        blocks.append(_Block(places, values))

    def near(self, place: Array, distance: float, below: float) -> float | None:
        """The lowest value of the optima that are this near in every variable, and this good."""
        if not self._blocks:
            return None
        lowest = min(block.lowest_near(place, distance) for block in self._blocks)
        return lowest if lowest <= below else None

    @property
    def best(self) -> Optimum | None:
        return Optimum(*self._best) if self._best else None

    def count(self, finder: Finder, value: float) -> None:
        """An independent try has led to this value; inf if it led to no optimum."""
        bisect.insort(self._finds[finder], value)

    def finds(self, finder: Finder, below: float) -> int:
        return bisect.bisect_right(self._finds[finder], below)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_blocks": [(block.places, block.values) for block in self._blocks]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _blocks=[_Block(*arrays) for arrays in state["_blocks"]])
