"""What makes real objectives awkward: plateaus, penalties, rounding, noise and failures."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from runwatch.common.types import Array
from runwatch.training.corpus.problem import Problem


def add_obstacles(problem: Problem, rng: Generator) -> Problem:
    """Each obstacle is added with its own chance; about half of all problems get none."""
    for obstacle, chance in _CHANCES.items():
        if rng.random() < chance:
            problem = replace(obstacle(problem, rng), optimum=None)
    return problem


def _typical_spread(problem: Problem, rng: Generator) -> float:
    values = np.sort(problem.evaluate(problem.sample(20, rng)))
    return float(values[5] - values[0]) or 1.0


def _unit_box(problem: Problem, points: Array) -> Array:
    return (points - problem.lower) / (problem.upper - problem.lower)


def _narrow_box(problem: Problem, rng: Generator) -> Problem:
    """The optimum often ends up on a bound."""
    cuts = rng.uniform(0, 0.4, (2, problem.dimension)) * (problem.upper - problem.lower)
    return replace(problem, lower=problem.lower + cuts[0], upper=problem.upper - cuts[1])


def _integer_variables(problem: Problem, rng: Generator) -> Problem:
    step = (problem.upper - problem.lower) / rng.choice([4, 10, 50])
    rounded = rng.random(problem.dimension) < rng.choice([0.4, 1.0])
    return replace(
        problem,
        evaluate=lambda x: problem.evaluate(np.where(rounded, np.round(x / step) * step, x)),
    )


def _warped_values(problem: Problem, rng: Generator) -> Problem:
    """The same ranking on another scale, as with a root mean square or a likelihood."""
    power = rng.choice([0.25, 0.5, 2.0])

    def evaluate(points: Array) -> Array:
        values = problem.evaluate(points)
        return np.sign(values) * np.abs(values) ** power

    return replace(problem, evaluate=evaluate)


def _saturated_values(problem: Problem, rng: Generator) -> Problem:
    """Nearly flat far from the optimum, as with a probability or an overlap."""
    scale = _typical_spread(problem, rng) * 10 ** rng.uniform(-1.5, 0.5)
    return replace(problem, evaluate=lambda x: np.tanh(problem.evaluate(x) / scale))


def _constraints(problem: Problem, rng: Generator) -> Problem:
    normals = rng.normal(size=(problem.dimension, rng.integers(1, 6)))
    limits = rng.uniform(0.2, 0.8, problem.dimension) @ normals + 0.1
    weight, power = _typical_spread(problem, rng) * 10 ** rng.uniform(0, 7), rng.choice([1, 2])

    def evaluate(points: Array) -> Array:
        excess = np.maximum(_unit_box(problem, points) @ normals - limits, 0)
        return problem.evaluate(points) + weight * (excess**power).sum(axis=1)

    return replace(problem, evaluate=evaluate)


def noise(problem: Problem, rng: Generator) -> Problem:
    source = rng.spawn(1)[0]
    absolute = _typical_spread(problem, rng) * 10 ** rng.uniform(-6, 0)
    relative = 10 ** rng.uniform(-4, -0.7) if rng.random() < 0.3 else 0.0

    def evaluate(points: Array) -> Array:
        values = problem.evaluate(points)
        return values + (relative * values if relative else absolute) * source.normal(
            size=len(values)
        )

    return replace(problem, evaluate=evaluate, noisy=True)


def _rounded_values(problem: Problem, rng: Generator) -> Problem:
    step = _typical_spread(problem, rng) * 10 ** rng.uniform(-8, -0.5)
    return replace(problem, evaluate=lambda x: np.round(problem.evaluate(x) / step) * step)


def _offset(problem: Problem, rng: Generator) -> Problem:
    offset = rng.choice([-1, 1]) * _typical_spread(problem, rng) * 10 ** rng.uniform(-3, 3)
    return replace(problem, evaluate=lambda x: problem.evaluate(x) + offset)


def _forbidden_region(problem: Problem, rng: Generator) -> Problem:
    """Outside a ball that holds 0.2% to 90% of the box, a constant penalty or no value at all."""
    centre = rng.uniform(0.2, 0.8, problem.dimension)
    fill = rng.choice([np.nan, np.inf, _typical_spread(problem, rng) * 10 ** rng.uniform(3, 12)])

    def distance(points: Array) -> Array:
        return np.square(_unit_box(problem, points) - centre).sum(axis=1)

    radius = np.quantile(distance(problem.sample(500, rng)), 10 ** rng.uniform(-2.7, -0.05))
    return replace(
        problem, evaluate=lambda x: np.where(distance(x) <= radius, problem.evaluate(x), fill)
    )


_CHANCES = {
    _narrow_box: 0.1,
    _integer_variables: 0.07,
    _warped_values: 0.08,
    _saturated_values: 0.04,
    _constraints: 0.1,
    noise: 0.06,
    _rounded_values: 0.06,
    _offset: 0.1,
    _forbidden_region: 0.06,
}
