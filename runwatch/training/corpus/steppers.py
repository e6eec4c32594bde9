"""Small vectorised optimizers that advance a generation at a time.

They cover many more variants per second than the host libraries can, and `fork` continues one
state in several ways.
"""

import copy
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from runwatch.common.types import Array
from runwatch.hosts import Space
from runwatch.steering.adaptive import AdaptivePopulation
from runwatch.steering.job import Results, advanced
from runwatch.training.corpus.problem import Problem


class Stepper(ABC):
    """`values` and `positions` are what a host of this kind would show; a step replaces them."""

    can_escape = False
    """Whether a collapsed population can still jump elsewhere."""

    def __init__(self, problem: Problem, size: int, rng: Generator, **settings: Any) -> None:
        self.problem, self.rng, self.settings = problem, rng, settings
        self.evaluations = 0
        positions = problem.sample(size, rng)
        self.load(positions, self._evaluate(positions))

    def fork(self, rng: Generator) -> Self:
        return copy.deepcopy(self, {id(self.problem): self.problem, id(self.rng): rng})

    def load(self, positions: Array, values: Array) -> None:
        """Begin again from these members."""
        self.positions, self.values = positions, values
        self._start()

    def _start(self) -> None:  # noqa: B027
        """Set up whatever state the optimizer keeps beside its population."""

    @abstractmethod
    def step(self) -> None: ...

    def _evaluate(self, points: Array) -> Array:
        self.evaluations += len(points)
        values = self.problem.evaluate(points)
        return np.where(np.isfinite(values), values, np.inf)

    def _keep(self, accepted: Array, points: Array, values: Array) -> None:
        self.positions = np.where(accepted[:, None], points, self.positions)
        self.values = np.where(accepted, values, self.values)

    def _clip(self, points: Array) -> Array:
        return np.minimum(np.maximum(points, self.problem.lower), self.problem.upper)

    def _repair(self, points: Array) -> Array:
        """Bring points back into the box, by the `bounds` setting."""
        lower, upper = self.problem.lower, self.problem.upper
        clipped = self._clip(points)
        outside = clipped != points
        if not outside.any():
            return points
        match self.settings.get("bounds", "resample"):
            case "resample":
                clipped = self.problem.sample(len(points), self.rng)
            case "wrap":
                clipped = lower + (points - lower) % (upper - lower)
            case "halve":
                clipped = (clipped + self.positions) / 2
        return np.where(outside, clipped, points)


class DifferentialEvolution(Stepper):
    """Settings: `strategy` (such as "best1bin"), `F` (a number or a range), `CR` and `bounds`.

    A strategy is a base ("rand", "best", "randtobest", "currenttobest", "currenttopbest" or
    "randrand"), a number of differences, and "bin" or "exp". With `control` set to "adaptive",
    it makes the generations as the executor would in a host's place.
    """

    _adaptive: AdaptivePopulation | None = None

    def _start(self) -> None:
        self._adaptive = None

    def step(self) -> None:
        if self.settings.get("control") == "adaptive":
            self._step_adaptively()
            return
        self._adaptive = None
        scale, crossover = self._draw_parameters()
        trials = self._repair(
            np.where(self._crossed(crossover), self._mutants(scale), self.positions)
        )
        values = self._evaluate(trials)
        self._learn(values < self.values, scale, crossover)
        self._keep(values <= self.values, trials, values)

    def _step_adaptively(self) -> None:
        own = self._adaptive = self._adaptive or AdaptivePopulation(self.positions, self.values)
        job = own.step(Space(self.problem.lower, self.problem.upper), self.rng)
        advanced(job, Results(self._evaluate(next(job))))
        self.positions, self.values = own.positions, own.values

    def _draw_parameters(self) -> tuple[Any, Any]:
        scale = self.settings["F"]
        return scale if np.isscalar(scale) else self.rng.uniform(*scale), self.settings["CR"]

    def _learn(self, improved: Array, scale: Any, crossover: Any) -> None:
        """Adapt to the trials that succeeded; plain DE does not."""

    def _mutants(self, scale: Any) -> Array:
        own, size = self.positions, len(self.positions)
        base, differences = self.settings["strategy"][:-4], int(self.settings["strategy"][-4])
        # Distinct shifts of one shuffled ring give every member distinct partners.
        ring, shifts = self.rng.permutation(size), 1 + self.rng.permutation(size - 1)
        shifts = shifts.take(np.arange(2 * differences + 1), mode="wrap")
        other, *partners = own[ring.take(ring.argsort() + shifts[:, None], mode="wrap")]
        step = sum(partners[:differences]) - sum(partners[differences:])
        best = own[self.values.argmin()]
        if base == "currenttopbest":
            best = own[self.values.argsort()[self.rng.integers(2 + size // 9, size=size)]]
        match base:
            case "rand":
                return other + scale * step
            case "randrand":
                return other + self.rng.normal(size=(size, 1)) * step
            case "best":
                return best + scale * step
            case "randtobest":
                return other + scale * (best - other + step)
        return own + scale * (best - own + step)

    def _crossed(self, crossover: Any) -> Array:
        size, dimension = self.positions.shape
        offsets = (np.arange(dimension) - self.rng.integers(dimension, size=(size, 1))) % dimension
        if self.settings["strategy"].endswith("exp"):
            return self.rng.random((size, 1)) < crossover**offsets
        return (self.rng.random((size, dimension)) < crossover) | (offsets == 0)


class AdaptiveEvolution(DifferentialEvolution):
    """DE whose F and CR follow their successful values, as in JADE and SHADE.

    With `shrink` set, the population loses its worst member at that rate per generation.
    """

    def _start(self) -> None:
        self._scale, self._crossover = 0.5, 0.5

    def step(self) -> None:
        super().step()
        size = len(self.values)
        if size > 6 and self.rng.random() < self.settings.get("shrink", 0):
            kept = np.arange(size) != self.values.argmax()
            self.positions, self.values = self.positions[kept], self.values[kept]

    def _draw_parameters(self) -> tuple[Any, Any]:
        shape = len(self.values), 1
        scale = np.minimum(np.abs(self._scale + 0.1 * self.rng.standard_cauchy(shape)), 1)
        return scale, np.clip(self.rng.normal(self._crossover, 0.1, shape), 0, 1)

    def _learn(self, improved: Array, scale: Any, crossover: Any) -> None:
        if improved.any():
            winners = scale[improved, 0]
            self._scale += 0.1 * (winners @ winners / winners.sum() - self._scale)
            self._crossover += 0.1 * (crossover[improved].mean() - self._crossover)


class ParticleSwarm(Stepper):
    """Settings: `w`, `c1`, `c2`, `ring`, `bounds`, and `cooling`, which lowers w towards 0.4."""

    def _start(self) -> None:
        self.particles = self.positions
        self._velocities = 0.1 * (self.problem.sample(len(self.values), self.rng) - self.positions)
        members = np.arange(len(self.values))
        self._neighbours: Array = (members[:, None] + np.array([-1, 0, 1])) % len(members)

    def step(self) -> None:
        settings = self.settings
        settings["w"] += settings.get("cooling", 0) * (0.4 - settings["w"])
        leaders: Any = self.values.argmin()
        if settings.get("ring"):
            leaders = self._neighbours[:, 0] + self.values[self._neighbours].argmin(axis=1)
            leaders %= len(self.values)
        own, social = self.rng.random((2, *self.particles.shape))
        velocities = (
            settings["w"] * self._velocities
            + settings["c1"] * own * (self.positions - self.particles)
            + settings["c2"] * social * (self.positions[leaders] - self.particles)
        )
        width = self.problem.upper - self.problem.lower
        self._velocities = np.minimum(np.maximum(velocities, -width), width)
        self.particles = self._repair(self.particles + self._velocities)
        values = self._evaluate(self.particles)
        self._keep(values < self.values, self.particles, values)


class GeneticAlgorithm(Stepper):
    """Tournaments, simulated binary crossover and polynomial mutation of index `eta`.

    With `elitist` the best of parents and children survive; otherwise the children do.
    """

    can_escape = True

    def step(self) -> None:
        rng, shape = self.rng, self.positions.shape
        left, right = rng.integers(shape[0], size=(2, 2, shape[0]))
        mother, father = self.positions[
            np.where(self.values[left] < self.values[right], left, right)
        ]
        stretch = np.exp(rng.laplace(size=shape) / 16) * rng.choice([-1, 1], shape)
        blended = (mother + father + stretch * (mother - father)) / 2
        children = np.where(rng.random(shape) < 0.5, blended, mother)
        mutated = rng.random(shape) < self.settings["mutations"] / shape[1]
        jumps = mutated * rng.laplace(size=shape) / (self.settings["eta"] + 1)
        children = self._clip(children + jumps * (self.problem.upper - self.problem.lower))
        values = self._evaluate(children)
        if self.settings["elitist"]:
            children, values = (
                np.vstack([children, self.positions]),
                np.hstack([values, self.values]),
            )
        kept = values.argsort(kind="stable")[: shape[0]]
        self.positions, self.values = children[kept], values[kept]


class EvolutionStrategy(Stepper):
    """CMA-ES with rank-one and rank-mu updates and cumulative step-size adaptation.

    `sigma` is the first step size as a share of the box; `widen` multiplies it once.
    """

    def _start(self) -> None:
        size, n = self.positions.shape
        weights = np.log((size + 1) / 2) - np.log(np.arange(1, size // 2 + 1))
        self._weights = weights / weights.sum()
        self._mass = 1 / (self._weights @ self._weights)
        self._mean: Array = self.rng.uniform(0.1, 0.9, (n,))
        self._sigma = self.settings["sigma"]
        self._covariance, self._root = np.eye(n), np.eye(n)
        self._sigma_path, self._path = np.zeros(n), np.zeros(n)
        self._age = self.evaluations = 0
        self.step()

    def step(self) -> None:
        size, n = self.positions.shape
        self._sigma *= self.settings.pop("widen", 1)
        normal = self.rng.normal(size=(size, n))
        steps = normal @ self._root.T
        folded = np.abs((self._mean + self._sigma * steps + 1) % 2 - 1)  # mirrored at the bounds
        self.positions = self.problem.lower + folded * (self.problem.upper - self.problem.lower)
        self.values = self._evaluate(self.positions)
        chosen = self.values.argsort()[: len(self._weights)]
        self._adapt(normal[chosen], steps[chosen])

    def _adapt(self, normal: Array, steps: Array) -> None:
        n, mass, weights = len(self._mean), self._mass, self._weights
        c_sigma = (mass + 2) / (n + mass + 5)
        damping = 1 + 2 * max(0, ((mass - 1) / (n + 1)) ** 0.5 - 1) + c_sigma
        c_path = (4 + mass / n) / (n + 4 + 2 * mass / n)
        c_one = 2 / ((n + 1.3) ** 2 + mass)
        c_mu = min(1 - c_one, 2 * (mass - 1.75 + 1 / mass) / ((n + 2) ** 2 + mass))
        move = weights @ steps
        self._mean = self._mean + self._sigma * move
        self._sigma_path *= 1 - c_sigma
        self._sigma_path += (c_sigma * (2 - c_sigma) * mass) ** 0.5 * (weights @ normal)
        length = (self._sigma_path @ self._sigma_path / (n - 0.5)) ** 0.5
        self._sigma *= np.exp(min(1, c_sigma / damping * (length - 1)))
        self._path *= 1 - c_path
        if length < 1.4 + 2 / (n + 1):
            self._path += (c_path * (2 - c_path) * mass) ** 0.5 * move
        self._covariance *= 1 - c_one - c_mu
        self._covariance += c_one * np.outer(self._path, self._path)
        self._covariance += c_mu * (steps.T * weights) @ steps
        self._age += 1
        if self._age % (1 + n // 6) == 0:
            self._decompose()

    def _decompose(self) -> None:
        # The scale lives in sigma alone, so that neither underflows in a very long run.
        scale = self._covariance.diagonal().max()
        self._covariance /= scale
        self._path /= scale**0.5
        self._sigma = min(max(self._sigma * scale**0.5, 1e-150), 1.0)
        variances, axes = np.linalg.eigh(self._covariance)
        self._root = (axes * np.sqrt(np.maximum(variances, 1e-15))) @ axes.T
