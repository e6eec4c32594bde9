"""The local optima that a run has found, and how often."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from runwatch.common.checkpoint import saved
from runwatch.common.types import Array

Finder: TypeAlias = Literal["local", "global"]
"""A descent from afar, or a population that began all over the space."""


class Optimum(NamedTuple):
    place: Array
    value: float


@saved
class Optima:
    """Values are minimised, and places are in the coordinates of the space's `scales`."""

    def __init__(self) -> None:
        self._places, self._values = np.empty((0, 0)), np.empty(0)
        self._finds: dict[Finder, Array] = {"local": np.empty(0), "global": np.empty(0)}

    def add(self, place: Array, value: float) -> None:
        self._places = np.vstack([self._places.reshape(-1, len(place)), place])
        self._values = np.append(self._values, value)

    def near(self, place: Array, distance: float, below: float) -> float | None:
        """The lowest value of the optima that are this near in every variable, and this good."""
        if not len(self._values):
            return None
        is_near = np.abs(self._places - place).max(axis=1) < distance
        lowest = float(self._values.min(where=is_near, initial=np.inf))
        return lowest if lowest <= below else None

    @property
    def best(self) -> Optimum | None:
        if not len(self._values):
            return None
        return Optimum(self._places[leader := self._values.argmin()], self._values.item(leader))

    def count(self, finder: Finder, value: float) -> None:
        """An independent try has led to this value; inf if it led to no optimum."""
        self._finds[finder] = np.append(self._finds[finder], value)

    def finds(self, finder: Finder, below: float) -> int:
        return int(np.count_nonzero(self._finds[finder] <= below))
