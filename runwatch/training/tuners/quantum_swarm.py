"""Quantum-behaved particle swarms, in the standard form of Sun et al. (2004), with mutations."""

import numpy as np

from runwatch.common.types import Array
from runwatch.training.tuners.base import Tuner

_MUTATION = 0.1


class QuantumSwarm(Tuner):
    _own_values: Array | float = np.inf
    _own_bests: Array | float = 0.0

    def _noise(self, progress: float) -> Array | float:
        """What is added to the swarm's best and to the mean of the personal bests."""
        return 0.0

    def _move(self, values: Array, progress: float) -> Array:
        rng, shape = self.rng, self.positions.shape
        self._own_bests = np.where(
            (values < self._own_values)[:, None], self.positions, self._own_bests
        )
        self._own_values = np.minimum(values, self._own_values)
        step = _MUTATION * (1 - progress)
        leader = self.best_position + step * self._noise(progress)
        centre = self._own_bests.mean(axis=0) + step * self._noise(progress)
        attractor = leader + rng.random(shape) * (self._own_bests - leader)
        # A Laplace draw is the position of a particle in a delta potential well.
        contraction = 1 - progress / 2
        return attractor + contraction * np.abs(centre - self.positions) * rng.laplace(size=shape)


class GaussianSwarm(QuantumSwarm):
    def _noise(self, progress: float) -> Array:
        return self.rng.normal(size=self.positions.shape)


class CauchySwarm(QuantumSwarm):
    def _noise(self, progress: float) -> Array:
        return self.rng.standard_cauchy(self.positions.shape)


class GaussianCauchySwarm(QuantumSwarm):
    """Cauchy's long tails explore at first, and give way to Gaussian steps."""

    def _noise(self, progress: float) -> Array:
        shape = self.positions.shape
        return (1 - progress) * self.rng.standard_cauchy(shape) + progress * self.rng.normal(
            size=shape
        )
