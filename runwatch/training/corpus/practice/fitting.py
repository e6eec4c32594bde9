"""Turn a model into the problem of fitting it to its own output at hidden parameters."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator

from runwatch.common.types import Array
from runwatch.training.corpus.practice.family import columns, within
from runwatch.training.corpus.problem import Objective, Problem

type Parameter = tuple[float, float, float]
"""The lower bound, a typical true value and the upper bound."""


def squares(residuals: Array) -> Array:
    return (residuals * residuals).sum(axis=1)


def root_mean_square(residuals: Array) -> Array:
    return np.sqrt(squares(residuals) / residuals.shape[1])


def absolute(residuals: Array) -> Array:
    return np.abs(residuals).sum(axis=1)


def worst(residuals: Array) -> Array:
    return np.abs(residuals).max(axis=1)


def hidden(parameters: Sequence[Parameter], rng: Generator) -> Array:
    """The true values: typical ones, moved by up to a fifth of the way to the nearer bound."""
    low, typical, high = np.array(parameters, float).T
    return typical + rng.uniform(-0.2, 0.2, len(low)) * np.minimum(typical - low, high - typical)


def estimate(cost: Callable[..., Array], parameters: Sequence[Parameter]) -> Problem:
    """`cost` takes one column for each parameter."""
    return within([(low, high) for low, _, high in parameters], lambda x: cost(*columns(x)))


def fit(
    model: Callable[..., Array],
    parameters: Sequence[Parameter],
    rng: Generator,
    noise: float = 0.02,
    loss: Objective = squares,
    relative: bool = False,
    outliers: float = 0.0,
) -> Problem:
    """`model` takes one column for each parameter, and returns a row of predictions a point.

    `noise` is a share of the data's spread, or with `relative` of each datum, which then also
    weights the residuals. A share `outliers` of the data gets twenty times as much.
    """
    [clean] = model(*columns(hidden(parameters, rng)[None]))
    errors = noise * rng.normal(size=len(clean))
    errors[rng.random(len(clean)) < outliers] *= 20
    measured = clean + errors * (clean if relative else clean.std())
    if relative:
        return estimate(lambda *values: loss(model(*values) / measured - 1), parameters)
    return estimate(lambda *values: loss(model(*values) - measured), parameters)
