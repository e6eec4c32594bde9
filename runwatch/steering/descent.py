"""A local descent by sequential quadratic programming, on finite differences."""

from collections.abc import Callable

import numpy as np

from runwatch.common.types import Array
from runwatch.core.refinement import Outcome, Refinement
from runwatch.core.signal import Signal
from runwatch.core.state import RunState
from runwatch.steering.job import Job, Results, as_job


def descend(
    own: Refinement, signal: Signal, run: RunState, rng: np.random.Generator
) -> Job[Outcome]:
    from scipy.optimize import minimize

    space = run.space
    assert space is not None
    free = space.continuous

    def solve(evaluate: Callable[[Array], Results]) -> Outcome:
        def values(steps: Array) -> Array:
            points = np.tile(own.start, (len(steps), 1))
            points[:, free] += steps * space.width[free]
            return np.minimum(evaluate(space.valid(points)).feasible_values, 1e100)

        def slope(step: Array) -> Array:
            found = values(step + 1e-8 * np.eye(len(step) + 1, len(step)))
            return (found[:-1] - found[-1]) / 1e-8

        bounds = np.array([space.lower - own.start, space.upper - own.start])[:, free]
        minimize(
            lambda step: values(step[None])[0],
            np.zeros(free.sum()),
            jac=slope,
            method="SLSQP",
            bounds=(bounds / space.width[free]).T,
        )
        return "optimum"

    return (yield from as_job(solve)) if free.any() else "rough"
