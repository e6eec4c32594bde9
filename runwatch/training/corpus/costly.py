"""The problems of short runs: real fits and designs, with constraints, choices and noise."""

from dataclasses import replace
from itertools import count

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from runwatch.common.types import Array
from runwatch.training.corpus import obstacles
from runwatch.training.corpus.families import Split, draw_problem
from runwatch.training.corpus.practice import SUITES
from runwatch.training.corpus.problem import Problem
from runwatch.training.corpus.variants import log_uniform, pick

INFEASIBLE = 1e19
"""Values from here on rank the infeasible points, as hosts with constraints do."""

_APPLIED = list(SUITES["applied-validation"].values())
_FAMILIES = {"train": _APPLIED[::3] + _APPLIED[1::3], "held-out": _APPLIED[2::3]}


def draw_costly_problem(
    split: Split, most_variables: int, rng: Generator, is_score: bool = False
) -> Problem:
    def draw() -> Problem:
        if rng.random() < 0.6:
            return draw_problem(split, rng)
        applied = pick(_FAMILIES[split], rng)(rng)
        box = applied.lower, applied.upper  # Rounding can leave it, where the formulas fail.
        return obstacles.add_obstacles(applied.in_terms_of(lambda x: x.clip(*box), *box), rng)

    problem = next(each for each in (draw() for _ in count()) if each.dimension <= most_variables)
    for hardship, chance in _CHANCES.items():
        if rng.random() < chance or (is_score and hardship is _counted):
            problem = replace(hardship(problem, rng), optimum=None)
    return problem


def _constraints(problem: Problem, rng: Generator) -> Problem:
    """Flat and curved ones that leave room round some point. Breaking them is `INFEASIBLE`."""
    number, width = rng.integers(1, 7), problem.upper - problem.lower
    inside = problem.lower + width * rng.uniform(0.2, 0.8, problem.dimension)
    normals = rng.normal(size=(problem.dimension, number))
    curvature, room = rng.random(number) * rng.integers(2), 10 ** rng.uniform(-1.5, -0.3, number)

    def evaluate(points: Array) -> Array:
        offsets = (points - inside) / width
        sides = offsets @ normals + curvature * np.square(offsets).sum(axis=1)[:, None] - room
        excess = np.maximum(sides, 0).sum(axis=1)
        return np.where(excess > 0, INFEASIBLE * (1 + np.log1p(excess)), problem.evaluate(points))

    return replace(problem, evaluate=evaluate)


def _choices(problem: Problem, rng: Generator) -> Problem:
    """Some variables pick one of a few values, which are in no order."""
    number, width = rng.integers(2, 7), problem.upper - problem.lower
    values, is_choice = problem.sample(int(number), rng), rng.random(problem.dimension) < 0.4

    def decode(points: Array) -> Array:
        picked = ((points - problem.lower) / width * number).astype(int).clip(0, number - 1)
        return np.where(is_choice, np.take_along_axis(values, picked, axis=0), points)

    return problem.in_terms_of(decode, problem.lower, problem.upper)


def _few_that_matter(problem: Problem, rng: Generator) -> Problem:
    """Most variables stay near a good point whatever their values, as most hyperparameters do."""
    points = problem.sample(200, rng)
    good = points[np.nan_to_num(problem.evaluate(points), nan=np.inf).argmin()]
    weights = rng.uniform(0.1, 0.7) ** rng.permutation(problem.dimension)
    return problem.in_terms_of(lambda x: good + weights * (x - good), problem.lower, problem.upper)


def _counted(problem: Problem, rng: Generator) -> Problem:
    """A score counted on a sample, such as an accuracy: near the top, flat but for single cases."""
    cases, width = round(log_uniform(100, 2000, rng)), problem.upper - problem.lower
    values = np.nan_to_num(problem.evaluate(problem.sample(200, rng)), nan=np.inf)
    low, middle = np.sort(values.clip(-1e300, 1e300))[[0, int(rng.integers(40, 140))]]
    steepness = log_uniform(2, 10, rng) / (middle - low or 1)
    margins, depth = rng.normal(rng.uniform(0.5, 2.5), size=cases), rng.uniform(0.3, 2.5)
    waves = rng.normal(size=(problem.dimension, cases)) * log_uniform(0.5, 50, rng) / width[:, None]
    phases, sway = rng.uniform(0, 2 * np.pi, cases), log_uniform(0.03, 0.6, rng)
    perfect = pick([-1, -1, 0], rng)  # A negated accuracy, or an error rate.

    def evaluate(points: Array) -> Array:
        shortfall = depth * expit(steepness * (problem.evaluate(points) - middle))
        is_right = margins + sway * np.sin(points @ waves + phases) > shortfall[:, None]
        return perfect + 1 - is_right.mean(axis=1)

    return replace(problem, evaluate=evaluate)


_CHANCES = {
    _counted: 0.05,
    _few_that_matter: 0.15,
    _choices: 0.15,
    obstacles.noise: 0.08,
    _constraints: 0.15,
}
