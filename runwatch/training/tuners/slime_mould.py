"""The slime mould algorithm, in the standard form of Li et al. (2020)."""

import numpy as np

from runwatch.common.types import Array
from runwatch.training.tuners.base import Tuner

_FRESH_START = 0.03


class SlimeMould(Tuner):
    def _move(self, values: Array, progress: float) -> Array:
        rng, positions = self.rng, self.positions
        shape, size = positions.shape, len(positions)
        # The better half's veins thicken and the worse half's thin, the more the worse they are.
        badness = (values - values.min()) / (np.ptp(values) or 1)
        side = np.where(values.argsort().argsort() < size / 2, 1, -1)
        weight = 1 + (side * np.log10(badness + 1))[:, None] * rng.random(shape)
        oscillation = np.arctanh(1 - progress) * rng.uniform(-1, 1, shape)
        first, second = np.take_along_axis(positions[None], rng.integers(size, size=(2, *shape)), 1)
        approaching = self.best_position + oscillation * (weight * first - second)
        # The published form contracts towards 0, which here is the middle of the box.
        contracting = 0.5 + (1 - progress) * rng.uniform(-1, 1, shape) * (positions - 0.5)
        # Scaled by the spread, so that the choice does not depend on the unit of the error.
        distance = np.abs(values - self.best_value) / (
            np.median(np.abs(values - self.best_value)) or 1
        )
        moved = np.where(rng.random(shape) < np.tanh(distance)[:, None], approaching, contracting)
        return np.where(rng.random((size, 1)) < _FRESH_START, rng.random(shape), moved)
