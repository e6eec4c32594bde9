"""Draw random problems from the training families or from the held-out ones.

The two share no base function, also inside mixtures. Neither holds anything from a CEC suite:
those are kept for testing.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.random import Generator

from runwatch.common.types import Array
from runwatch.training.corpus import applied
from runwatch.training.corpus.obstacles import add_obstacles
from runwatch.training.corpus.problem import Problem, bbob

type Split = Literal["train", "held-out"]

_HELD_OUT_BBOB = (6, 13, 16, 17, 18, 20, 24)
BBOB: dict[Split, tuple[int, ...]] = {
    "train": tuple(number for number in range(1, 25) if number not in _HELD_OUT_BBOB),
    "held-out": _HELD_OUT_BBOB,
}
APPLIED: dict[Split, tuple[Callable[[int, Generator], Problem], ...]] = {
    "train": (
        applied.quadratic,
        applied.decay_fit,
        applied.peak_fit,
        applied.network_fit,
        applied.ringdown_fit,
        applied.packing,
        applied.allocation,
        applied.routing,
        applied.classifier,
    ),
    "held-out": (
        applied.clustering,
        applied.filter_design,
        applied.localisation,
        applied.inventory,
        applied.robot_arm,
    ),
}


def draw_problem(split: Split, rng: Generator) -> Problem:
    """A problem of dimension 2 to 100, most often 3 to 30, that may have obstacles added."""
    dimension = int(np.clip(np.round(rng.lognormal(np.log(9), 0.95)), 2, 100))
    if rng.random() < 0.35:
        problem = APPLIED[split][rng.integers(len(APPLIED[split]))](dimension, rng)
    else:
        builder = (_base, _base, _base, _by_blocks, _blended, _lowest_of)[rng.integers(6)]
        problem = builder(BBOB[split], dimension, rng)
    return add_obstacles(problem, rng)


def _base(functions: tuple[int, ...], dimension: int, rng: Generator) -> Problem:
    """One BBOB function, moved so that its optimum is 0."""
    native = bbob(int(rng.choice(functions)), dimension, int(rng.integers(1, 10_000)))
    offset = native.optimum or 0.0
    return replace(native, evaluate=lambda x: np.abs(native.evaluate(x) - offset), optimum=0.0)


def _by_blocks(functions: tuple[int, ...], dimension: int, rng: Generator) -> Problem:
    """A sum of functions of different variables, which converge one after another."""
    blocks = np.array_split(np.arange(dimension), min(dimension // 2, int(rng.integers(2, 5))))
    parts = [_base(functions, len(block), rng) for block in blocks]
    weights = 10 ** rng.uniform(-2, 2, len(parts))
    mixing = np.eye(dimension)
    if rng.random() < 0.5:
        mixing = np.linalg.qr(rng.normal(size=(dimension, dimension)))[0]

    def evaluate(points: Array) -> Array:
        mixed = points @ mixing
        return weights @ [p.evaluate(mixed[:, b]) for p, b in zip(parts, blocks, strict=True)]

    box = np.full(dimension, 5.0)
    return Problem(parts[0].family, -box, box, evaluate)


def _blended(functions: tuple[int, ...], dimension: int, rng: Generator) -> Problem:
    """A weighted geometric mean of two functions, after the affine mixtures of BBOB."""
    first, second = (_base(functions, dimension, rng) for _ in range(2))
    share, floor = rng.uniform(0.3, 0.9), 10 ** rng.uniform(-3, 1)

    def evaluate(points: Array) -> Array:
        return first.evaluate(points) ** share * (second.evaluate(points) + floor) ** (1 - share)

    return replace(first, evaluate=evaluate)


def _lowest_of(functions: tuple[int, ...], dimension: int, rng: Generator) -> Problem:
    """Several funnels of different shapes and depths."""
    parts = [_base(functions, dimension, rng) for _ in range(rng.integers(2, 4))]
    scales = np.array([[np.median(part.evaluate(part.sample(9, rng)))] for part in parts])
    depths = rng.random((len(parts), 1)) * 10 ** rng.uniform(-3, 0)

    def evaluate(points: Array) -> Array:
        return 100 * ([part.evaluate(points) for part in parts] / scales + depths).min(axis=0)

    return replace(parts[0], evaluate=evaluate, optimum=None)
