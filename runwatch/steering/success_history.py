"""The adaptive control of differential evolution.

It has JADE's current-to-pbest mutation and archive, SHADE's weighting of successes by their gain,
and one partner drawn by rank. It also learns whether to cross over along the variables or along
the population's own axes, and whether to move by amounts or by factors.
"""

import numpy as np
from numpy.random import Generator

from runwatch.common.checkpoint import saved
from runwatch.common.types import Array
from runwatch.core.space import Space
from runwatch.model.rules import RULES

_SCATTER = 0.1
_MOST_TURNED = 100
"""With more variables than this, the population's axes cost too much to find."""


@saved
class Choice:
    """Between two ways, each taken more often the more its trials have lately succeeded."""

    def __init__(self) -> None:
        self._success = [0.2, 0.2]

    @property
    def chance(self) -> float:
        """Of the second way."""
        first, second = (rate * rate + 1e-12 for rate in self._success)
        return min(max(second / (first + second), 0.1), 0.9)

    def learn(self, way: int, success: float) -> None:
        self._success[way] += 0.1 * (success - self._success[way])


@saved
class SuccessHistory:
    """Gives each member an F and a CR near those that have lately paid."""

    def __init__(self) -> None:
        self._scales, self._rates = np.full(2, 0.6), np.full(2, 0.8)
        """The usual F and CR along the variables, and along the population's axes."""
        self._turning, self._by_factors = Choice(), Choice()
        self._archive: Array | None = None
        self._attempt: tuple = ()

    def propose(self, positions: Array, values: Array, space: Space, rng: Generator) -> Array:
        """A trial for each member, within the bounds."""
        (size, n), scales = positions.shape, space.scales
        pool = positions if self._archive is None else np.vstack([positions, self._archive])
        by_factors = not scales.is_linear and rng.random() < self._by_factors.chance
        frame = scales if by_factors else space.linear_scales
        pool = frame.encode(pool)
        own, ranked, draws = pool[:size], values.argsort(kind="stable"), rng.random((6, size))
        turned = (draws[0] < (self._turning.chance if n <= _MOST_TURNED else 0)).astype(int)
        # A Cauchy distribution for F, by inversion, so that only positive values are drawn.
        lowest = np.arctan(-self._scales / _SCATTER)[turned]
        angles = lowest + draws[1] * (np.pi / 2 - lowest)
        factors = np.minimum(self._scales[turned] + _SCATTER * np.tan(angles), 1)
        drawn: Array = rng.normal(self._rates[turned], _SCATTER)
        rates = drawn.clip(0, 1)
        elite = ranked[(draws[2] * min(2 + int(RULES.elite * size), size)).astype(int)]
        good = ranked[(draws[3] ** RULES.pressure * size).astype(int)]
        other = (good + 1 + (draws[4] * (len(pool) - 1)).astype(int)) % len(pool)
        steps = factors[:, None] * (own[elite] - own + own[good] - pool[other])
        crossed = rng.random((size, n)) < rates[:, None]
        crossed[np.arange(size), (draws[5] * n).astype(int)] = True
        moves = crossed * steps
        if turned.any():
            axes = _axes(own[ranked[: max(size // 2, 3)]])
            moves = np.where(turned[:, None], (crossed * (steps @ axes)) @ axes.T, moves)
        inside = np.minimum(np.maximum(trials := own + moves, frame.lower), frame.upper)
        self._attempt = positions, factors, rates, turned, by_factors
        return frame.decode(np.where(inside == trials, trials, (inside + own) / 2))

    @np.errstate(all="ignore")
    def learn(self, before: Array, after: Array, rng: Generator) -> None:
        """From the members' values before and after the latest trials."""
        (parents, factors, rates, turned, by_factors), gains = self._attempt, before - after
        [won] = ((gains > 0) & (gains < np.inf)).nonzero()
        self._by_factors.learn(by_factors, len(won) / len(gains))
        if not len(won):
            return
        tried = np.bincount(turned, minlength=2).tolist()
        for way in (0, 1):
            winners = won[turned[won] == way]
            if tried[way]:
                self._turning.learn(way, len(winners) / tried[way])
            if len(winners):
                weights = gains[winners] / gains[winners].max()
                by_size, rate = weights * factors[winners], RULES.learning_rate
                scale = by_size @ factors[winners] / by_size.sum()
                self._scales[way] += rate * (scale - self._scales[way])
                self._rates[way] += rate * (
                    weights @ rates[winners] / weights.sum() - self._rates[way]
                )
        beaten = parents[won] if self._archive is None else np.vstack([self._archive, parents[won]])
        self._archive = beaten[rng.permutation(len(beaten))[: int(RULES.archive * len(after))]]


def _axes(members: Array) -> Array:
    offsets = members - members.sum(axis=0) / len(members)
    return np.linalg.eigh(offsets.T @ offsets)[1]
