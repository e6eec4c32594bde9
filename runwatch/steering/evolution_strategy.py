"""CMA-ES as a local search, for where a descent finds no slope to follow.

It is the active variant, with the constants of N. Hansen, "The CMA Evolution Strategy: A Tutorial"
(arXiv 1604.00772), whose equations are cited.
"""

import math
from collections.abc import Iterable

import numpy as np

from runwatch.common.types import Array
from runwatch.core.refinement import Outcome, Refinement
from runwatch.core.signal import Signal
from runwatch.core.state import RunState
from runwatch.model.rules import RULES
from runwatch.steering.job import Job
from runwatch.steering.trend import Trend

_MARGIN = 0.03
_PRECISION = 0.3
"""The share of the tolerance to which it converges."""
_RECENT = 6
_CLOSED_IN = 0.003
_PLATEAU = 0.01
"""Equal values this far apart are a plateau, which it widens to leave."""


class Distribution:
    """A normal distribution that moves towards the best of its samples."""

    def __init__(self, mean: Array, sigma: float, size: int) -> None:
        n = len(mean)
        self.mean, self.sigma, self.size, self.age = mean, sigma, size, 0
        raw = math.log((size + 1) / 2) - np.log(np.arange(1, size + 1))  # (49)
        good, bad = raw[raw > 0], raw[raw <= 0]
        self._parents, self._mass = len(good), good.sum() ** 2 / (good @ good)
        mass = self._mass
        self._c_sigma = (mass + 2) / (n + mass + 5)  # (55)
        self._damping = 1 + 2 * max(0, math.sqrt((mass - 1) / (n + 1)) - 1) + self._c_sigma
        self._c_path = (4 + mass / n) / (n + 4 + 2 * mass / n)  # (56)
        self._c_one = RULES.cma_speed * 2 / ((n + 1.3) ** 2 + mass)  # (57)
        self._c_mu = min(
            1 - self._c_one, RULES.cma_speed * 2 * (mass - 1.75 + 1 / mass) / ((n + 2) ** 2 + mass)
        )
        against = min(  # (50) to (52)
            1 + self._c_one / self._c_mu,
            1 + 2 * bad.sum() ** 2 / (bad @ bad) / (mass + 2),
            (1 - self._c_one - self._c_mu) / (n * self._c_mu),
        )
        self._weights = np.append(good / good.sum(), -against * bad / bad.sum())  # (53)
        self._kept = 1 - self._c_one - self._c_mu * self._weights.sum()
        self.covariance, self._root = np.eye(n), np.eye(n)
        self._sigma_path, self._path = np.zeros(n), np.zeros(n)
        self._normal = self._steps = np.empty((size, n))
        self._decompose_every = 1 + int(0.3 / (n * (self._c_one + self._c_mu)))

    @property
    def width(self) -> float:
        return self.sigma * math.sqrt(self.covariance.diagonal().max())

    def reshape(self, covariance: Array) -> None:
        """Take over its narrow directions, which hold all along a valley. Its long ones do not."""
        variances, axes = np.linalg.eigh(covariance)
        variances = np.maximum(variances, 1e-20 * variances[-1])
        variances = (variances / np.median(variances)).clip(1e-10, 2)
        self.covariance = (axes * variances) @ axes.T
        self._root = (axes * np.sqrt(variances)) @ axes.T

    def sample(self, rng: np.random.Generator, guesses: Iterable[Array] = ()) -> Array:
        """The guesses are among them, but no farther out than a sample (arXiv 1110.4181)."""
        n = len(self.mean)
        self._normal = rng.standard_normal((self.size, n))
        for normal, guess in zip(self._normal, guesses, strict=False):
            normal[:] = np.linalg.solve(self._root, (guess - self.mean) / self.sigma)
            normal *= min(1, (math.sqrt(n) + 2 * n / (n + 2)) / (np.linalg.norm(normal) + 1e-300))
        self._steps = self._normal @ self._root
        return self.mean + self.sigma * self._steps

    def update(self, order: Array) -> None:
        """`order` ranks the latest samples, best first."""
        n, parents, weights = len(self.mean), self._parents, self._weights
        normal, steps = self._normal[order], self._steps[order]
        move = weights[:parents] @ steps[:parents]
        self.mean = self.mean + self.sigma * move  # (42)
        self.age += 1
        rate = self._c_sigma
        self._sigma_path *= 1 - rate  # (43)
        self._sigma_path += math.sqrt(rate * (2 - rate) * self._mass) * (
            weights[:parents] @ normal[:parents]
        )
        length = math.sqrt(self._sigma_path @ self._sigma_path / (n - 0.5))
        self.sigma *= math.exp(min(1, rate / self._damping * (length - 1)))  # (44)
        rate = self._c_path
        self._path *= 1 - rate  # (45)
        if length < 1.4 + 2 / (n + 1):
            self._path += math.sqrt(rate * (2 - rate) * self._mass) * move
        weights = weights.copy()
        weights[parents:] *= n / np.square(normal[parents:]).sum(axis=1)  # (46)
        self.covariance *= self._kept  # (47)
        self.covariance += (self._c_one * self._path)[:, None] * self._path
        self.covariance += (steps.T * (self._c_mu * weights)) @ steps
        if self.age % self._decompose_every == 0:
            variances, axes = np.linalg.eigh(self.covariance)
            floored = np.maximum(variances, 1e-20 * variances[-1])
            self._root = (axes * np.sqrt(floored)) @ axes.T
            if variances[0] < 0:  # Left to itself, this rounding error would grow.
                self.covariance = (axes * floored) @ axes.T


def evolve(
    own: Refinement, signal: Signal, run: RunState, rng: np.random.Generator
) -> Job[Outcome]:
    space = run.space
    assert space is not None
    scales, tolerance = space.scales, run.tolerance() or 0.0
    size = signal.population or 4 + int(3 * math.log(space.dimension))
    distribution = Distribution(scales.encode(own.start), signal.radius, size)
    tally = run.tallies["cma"]
    if not own.is_wide and tally.shape is not None:
        distribution.reshape(tally.shape)
    patience, trend = 10 + 30 * space.dimension // size, Trend()
    best, gained_at, widest = math.inf, 0, 100.0 if space.is_open else 0.5
    lowest: list[float] = []
    medians: list[float] = []
    while 1e-14 < distribution.width < 1e6:
        samples = distribution.sample(rng, trend.guesses())
        results = yield space.valid(scales.decode(_folded(samples, scales.lower, scales.upper)))
        values, violation = results.feasible_values, results.violation
        order = values.argsort() if violation is None else np.lexsort((values, violation))
        distribution.update(order)
        trend.add(samples, values)
        lowest.append(values.item(order[0]))
        medians.append(values.item(order[size // 2]))
        age, width = distribution.age, distribution.width
        if width > _CLOSED_IN:
            tally.shape = distribution.covariance.copy()
        gained_at = age if lowest[-1] < best else gained_at
        best = min(best, lowest[-1])
        is_on_a_plateau = medians[-1] == lowest[-1] and width > _PLATEAU
        if is_on_a_plateau and age < gained_at + patience:
            distribution.sigma *= min(1.5, widest / width)
            continue
        if age <= _RECENT:
            continue
        spread = max(medians[-1], *lowest[-_RECENT:]) - min(lowest[-_RECENT:])
        if spread <= _PRECISION * tolerance:
            return "optimum"
        if age > patience / 2 and own.value - run.record > RULES.cma_patience * spread:
            return "hopeless"
        if age > 4 * patience and age % 10 == 0 and _has_stalled(medians):
            break
    return "rough"


def _has_stalled(medians: list[float]) -> bool:
    sixth = len(medians) // 6
    return not np.median(medians[-sixth:]) < np.median(medians[-2 * sixth : -sixth])


def _folded(samples: Array, lower: Array, upper: Array) -> Array:
    """Mirrored into the bounds, and flattened near them, so that a bound is a smooth minimum."""
    if ((samples > lower + _MARGIN) & (samples < upper - _MARGIN)).all():
        return samples
    for sign, bound in ((1, lower), (-1, upper)):
        depth = np.abs(sign * (samples - bound) + _MARGIN)
        inside = np.where(depth < 2 * _MARGIN, depth**2 / (4 * _MARGIN), depth - _MARGIN)
        samples = np.where(np.isfinite(bound), bound + sign * inside, samples)
    return samples
