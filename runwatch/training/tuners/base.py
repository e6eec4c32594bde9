"""The tuner interface, and the rival that every tuner has to beat."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.random import Generator

from runwatch.common.types import Array


class Tuner(ABC):
    """A small ask / tell minimiser on the unit box."""

    def __init__(self, dimension: int, size: int, generations: int, rng: Generator) -> None:
        self.rng, self._generations, self._age = rng, generations, 0
        self.positions = rng.random((size, dimension))
        self.best_position, self.best_value = self.positions[0], np.inf

    def ask(self) -> Array:
        return self.positions

    def tell(self, values: Array) -> None:
        """Failed trials come as NaN or inf."""
        finite = np.isfinite(values)
        values = np.where(finite, values, values[finite].max(initial=0) + 1)
        if finite.any() and values.min() < self.best_value:
            self.best_position, self.best_value = self.positions[values.argmin()], values.min()
        self._age += 1
        self.positions = np.clip(self._move(values, min(self._age / self._generations, 1)), 0, 1)

    @abstractmethod
    def _move(self, values: Array, progress: float) -> Array:
        """The next positions. `progress` runs from just above 0 to 1."""


class RandomSearch(Tuner):
    def _move(self, values: Array, progress: float) -> Array:
        return self.rng.random(self.positions.shape)
