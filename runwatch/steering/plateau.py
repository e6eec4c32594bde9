"""Leave a plateau: a region in which a variable has next to no effect.

A rate that is far too high makes one, as does a peak outside the data. Descents end all over it
with the same value, and so seem to confirm each other. The way down, if any, is at its edge.
"""

from itertools import pairwise

import numpy as np

from runwatch.common.types import Array
from runwatch.model.rules import RULES
from runwatch.steering.slopes import Surface

_STRIDES = 6
"""Across the plateau, in each direction."""
_HALVINGS = 20
"""Of the stride that crossed its edge."""


class Plateau:
    """Around the surface's best place, as far as values stay within `tolerance` of its own."""

    def __init__(self, surface: Surface, tolerance: float) -> None:
        self._surface, self._tolerance = surface, tolerance
        self._place, self._level = surface.best

    def leave(self, twin: Array) -> bool:
        """Whether it found a better place, along a variable in which `twin` differs."""
        surface, place = self._surface, self._place
        ends = np.clip([place - 1, place + 1], surface.lower, surface.upper)
        aside = place + RULES.same_basin * np.sign(twin - place)
        for variable in np.flatnonzero(np.abs(twin - place) > RULES.same_basin).tolist():
            if self._holds(variable, aside[variable]):  # Or the twin is only a mirror image.
                for end in ends[:, variable]:
                    self._seek_edge(variable, end)
            if self._is_left:
                return True
        return False

    @property
    def _is_left(self) -> bool:
        return self._surface.best[1] < self._level - self._tolerance

    def _holds(self, variable: int, coordinate: float) -> bool:
        moved = self._place.copy()
        moved[variable] = coordinate
        return abs(self._surface.at(moved)[0] - self._level) <= self._tolerance

    def _seek_edge(self, variable: int, end: float) -> None:
        for inside, outside in pairwise(np.linspace(self._place[variable], end, _STRIDES + 1)):
            if self._is_left or not self._holds(variable, outside):
                self._close_in(variable, inside, outside)
                return

    def _close_in(self, variable: int, inside: float, outside: float) -> None:
        for _ in range(_HALVINGS):
            if self._is_left:
                return
            if self._holds(variable, middle := (inside + outside) / 2):
                inside = middle
            else:
                outside = middle
