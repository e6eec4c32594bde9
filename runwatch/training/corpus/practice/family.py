"""What every family shares: its seeding, its name, and failing without a fuss."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import wraps

import numpy as np
from numpy.random import Generator

from runwatch.common.types import Array
from runwatch.training.corpus.problem import Objective, Problem

type Family = Callable[[int | Generator], Problem]
"""Draws one instance. The same seed gives the same instance."""


def family(draw: Callable[[Generator], Problem]) -> Family:
    """Name the problems after `draw`, and have them return inf wherever their formulas fail."""

    @wraps(draw)
    def build(seed: int | Generator) -> Problem:
        problem = draw(np.random.default_rng(seed))
        return replace(
            problem,
            family=draw.__name__.replace("_", "-"),
            evaluate=_quiet(problem.evaluate),
            constraints=_quiet(problem.constraints) if problem.constraints else None,
        )

    return build


def within(bounds: Sequence[tuple[float, float]], cost: Objective) -> Problem:
    lower, upper = np.array(bounds, float).T.copy()
    return Problem("", lower, upper, cost)


def columns(points: Array) -> Array:
    """One column a variable, each of which broadcasts against a row of data."""
    return points.T[:, :, None]


def vary(value: float, rng: Generator) -> float:
    """A design's loads and prices differ by up to a tenth from one instance to the next."""
    return value * rng.uniform(0.9, 1.1)


def _quiet(function: Objective) -> Objective:
    @np.errstate(all="ignore")
    def evaluate(points: Array) -> Array:
        return np.fmin(function(points), np.inf)

    return evaluate
