"""Versions of a family that mislead a local descent, or give it nothing to hold on to."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from runwatch.common.types import Array
from runwatch.training.corpus.practice.family import Family
from runwatch.training.corpus.problem import Objective, Problem


def altered(base: Family, change: Callable[[Problem], Problem]) -> Family:
    return lambda seed: change(base(seed))


def penalised(base: Family) -> Family:
    return altered(base, Problem.penalised)


def walled(base: Family, factor: float) -> Family:
    """The penalty is `factor` times as steep as it need be, as one that was guessed often is."""
    return altered(base, lambda given: replace(given, penalty=factor * given.penalty).penalised())


def noisy(base: Family, share: float) -> Family:
    """Each value is off by about `share` of itself, as a simulation's is."""

    def build(seed: int | Generator) -> Problem:
        rng = np.random.default_rng(seed)
        problem = base(rng)

        def evaluate(points: Array) -> Array:
            return problem.evaluate(points) * rng.lognormal(0, share, len(points))

        return replace(problem, evaluate=evaluate, noisy=True, noiseless=problem.evaluate)

    return build


def printed(base: Family, decimals: int) -> Family:
    """The value is read from a program's output, which has few decimals."""

    def change(problem: Problem) -> Problem:
        return replace(problem, evaluate=lambda x: problem.evaluate(x).round(decimals))

    return altered(base, change)


def grainy(base: Family, coarsened: Callable[[Objective, Array], Array]) -> Family:
    """`coarsened` takes the exact objective and points, and gives values with few valid digits."""

    def change(problem: Problem) -> Problem:
        return replace(problem, evaluate=partial(coarsened, problem.evaluate), grainy=True)

    return altered(base, change)


def in_single_precision(exact: Objective, points: Array) -> Array:
    """As a model on a GPU takes its variables and gives its value."""
    values = exact(points.astype(np.float32).astype(float))
    with np.errstate(over="ignore"):
        return values.astype(np.float32).astype(float)


def in_six_digits(exact: Objective, points: Array) -> Array:
    """As a program prints its value."""
    return np.array([float(f"{value:.6g}") for value in exact(points)])


def solved_to_a_millionth(exact: Objective, points: Array) -> Array:
    """An inner solver leaves an error, which is the same at the same point."""
    errors = np.array([zlib.crc32(point.tobytes()) / 2**31 - 1 for point in points])
    return exact(points) * (1 + 1e-6 * errors)


def widened(base: Family) -> Family:
    """Bounds as by someone who knows only the signs: each a factor of ten further out."""

    def change(problem: Problem) -> Problem:
        lower, upper = problem.lower, problem.upper
        return replace(
            problem,
            lower=np.minimum(lower / 10, lower * 10),
            upper=np.maximum(upper / 10, upper * 10),
        )

    return altered(base, change)


def mirrored(base: Family) -> Family:
    """Bounds as by someone who knows only the sizes: three times as far out, on both sides of 0."""

    def change(problem: Problem) -> Problem:
        farthest = 3 * np.maximum(np.abs(problem.lower), np.abs(problem.upper))
        return replace(problem, lower=-farthest, upper=farthest)

    return altered(base, change)


def snapped(base: Family, steps: int) -> Family:
    """The objective moves its variables to a grid, and tells nobody."""

    def change(problem: Problem) -> Problem:
        lower, step = problem.lower, (problem.upper - problem.lower) / steps
        return problem.in_terms_of(
            lambda x: lower + step * np.rint((x - lower) / step), lower, problem.upper
        )

    return altered(base, change)


def whole(base: Family, units: Sequence[float]) -> Family:
    """Each variable counts whole multiples of its unit. A unit of 0 leaves it continuous."""
    counted = np.array(units) > 0
    unit = np.where(counted, units, 1.0)

    def change(problem: Problem) -> Problem:
        lower = np.where(counted, np.ceil(problem.lower / unit), problem.lower)
        upper = np.where(counted, np.floor(problem.upper / unit), problem.upper)
        decoded = problem.in_terms_of(
            lambda x: np.where(counted, unit * np.rint(x), x), lower, upper
        )
        return replace(decoded, integrality=counted)

    return altered(base, change)
