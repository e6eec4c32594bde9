"""The adaptive control of differential evolution that `Retune` can switch on.

It is classical: JADE's current-to-pbest mutation and archive, SHADE's weighting of successes by
their gain, and one partner drawn by rank.
"""

from typing import Any

import numpy as np

from runwatch.common.checkpoint import saved
from runwatch.common.types import Array
from runwatch.core.space import Space

_ELITE_SHARE = 0.15
_LEARNING_RATE = 0.2
_SCATTER = 0.1


@saved
class SuccessHistory:
    """Gives each member an F and a CR near those that have lately paid."""

    def __init__(self) -> None:
        self.scale, self.rate = 0.6, 0.8
        self._archive: Array | None = None
        self._attempt: tuple[Array, ...] = ()
        """The parents of the latest trials, and the F and CR that made them."""

    def propose(self, positions: Array, values: Array, space: Space, rng: Any) -> Array:
        """A trial for each member."""
        size, dimension = positions.shape
        scales, rates = self._draw_settings(size, rng)
        crossed = rng.uniform(size=positions.shape) < rates[:, None]
        crossed[np.arange(size), rng.choice(dimension, size)] = True
        trials = positions + crossed * scales[:, None] * self._steps(positions, values, rng)
        inside = np.clip(trials, space.lower, space.upper)
        trials = np.where(inside == trials, trials, (inside + positions) / 2)
        self._attempt = positions, scales, rates
        return trials

    def _draw_settings(self, size: int, rng: Any) -> tuple[Array, Array]:
        # A Cauchy distribution for F, by inversion, so that only positive values are drawn.
        angles = rng.uniform(np.arctan(-self.scale / _SCATTER), np.pi / 2, size)
        scales = np.minimum(self.scale + _SCATTER * np.tan(angles), 1)
        return scales, rng.normal(self.rate, _SCATTER, size).clip(0, 1)

    def _steps(self, positions: Array, values: Array, rng: Any) -> Array:
        size, ranked = len(values), values.argsort(kind="stable")
        elite = ranked[rng.choice(min(2 + int(_ELITE_SHARE * size), size), size)]
        good = ranked[rng.choice(size, (2, size)).min(axis=0)]
        pool = positions if self._archive is None else np.vstack([positions, self._archive])
        other = (good + 1 + rng.choice(len(pool) - 1, size)) % len(pool)
        return positions[elite] - positions + positions[good] - pool[other]

    @np.errstate(all="ignore")
    def learn(self, before: Array, after: Array, rng: Any) -> None:
        """From the members' values before and after the latest trials."""
        (parents, scales, rates), gains = self._attempt, before - after
        if not (won := (gains > 0) & (gains < np.inf)).any():
            return
        weights, scales = gains[won] / gains[won].max(), scales[won]
        self.scale += _LEARNING_RATE * (np.average(scales, weights=weights * scales) - self.scale)
        self.rate += _LEARNING_RATE * (np.average(rates[won], weights=weights) - self.rate)
        beaten = parents[won] if self._archive is None else np.vstack([self._archive, parents[won]])
        self._archive = beaten[rng.permutation(len(beaten))[: len(after)]]
