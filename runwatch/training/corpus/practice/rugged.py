"""Synthetic landscapes from BBOB's functions, to choose on in place of the CEC suites."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from runwatch.training.corpus.families import _base, _blended, _by_blocks, _lowest_of
from runwatch.training.corpus.practice.family import Family
from runwatch.training.corpus.problem import Problem

_SINGLE = (3, 4, 6, 7, 9, 10, 12, 13, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24)
_BLOCKS = ((3, 10, 20), (12, 15, 23), (8, 16, 19), (2, 17, 24), (11, 18, 20))
_BLENDS = ((15, 21), (9, 17), (16, 22))
_FUNNELS = ((8, 10, 12), (15, 20), (3, 16, 24), (14, 18, 19))
_MIXES: dict[str, Callable[[tuple[int, ...], int, Generator], Problem]] = {
    "bbob": _base,
    "blocks": _by_blocks,
    "blend": _blended,
    "funnels": _lowest_of,
}


def _landscape(kind: str, functions: tuple[int, ...], dimension: int) -> tuple[str, Family]:
    name = "-".join([kind, *map(str, functions)])

    def build(seed: int | Generator) -> Problem:
        # Without the functions' numbers, one seed would give every mixture the same weights.
        entropy = int(np.random.default_rng(seed).integers(2**32))
        rng = np.random.default_rng([entropy, *functions])
        problem = _MIXES[kind](functions, dimension, rng)
        # Relative targets would otherwise ask for every last digit of an optimum at 0.
        offset = 100.0 * rng.integers(1, 31)
        return Problem(name, problem.lower, problem.upper, lambda x: problem.evaluate(x) + offset)

    return f"{name}-{dimension}d", build


RUGGED: dict[str, Family] = dict(
    [
        *(_landscape("bbob", (function,), 10) for function in _SINGLE),
        *(_landscape("blocks", functions, 10) for functions in _BLOCKS),
        *(_landscape("blend", functions, 10) for functions in _BLENDS),
        *(_landscape("funnels", functions, 10) for functions in _FUNNELS),
        _landscape("bbob", (15,), 20),
        _landscape("bbob", (17,), 30),
        _landscape("blocks", (4, 10, 20), 30),
        _landscape("funnels", (9, 15, 20), 20),
    ]
)
