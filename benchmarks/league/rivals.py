"""What a user could switch to, each set up as somebody who knows it would.

Where the variables differ in range, all but scipy's DE (which does this itself) see them scaled
to the unit box. The descents get tolerances tight enough for the hardest target. scipy's DE and
SLSQP take constraints; the rest get an exact penalty. Only scipy's DE is told of whole numbers.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize

from benchmarks.league.runs import Solver
from runwatch.training.corpus.problem import Problem

BARE_HOST = "scipy-de"

_FAILURE = 1e100
"""Stands in for inf, on which differences and weighted means break down."""
_GRAINY_STEP = 3e-5
"""Of central differences. Among 1e-5 to 1e-2, and forward ones, it did best in validation."""


def scipy_de(
    problem: Problem,
    budget: int,
    seed: int,
    solve: Callable = optimize.differential_evolution,
    **settings: Any,
) -> None:
    """The default call, polish included."""
    if problem.constraints:
        settings["constraints"] = optimize.NonlinearConstraint(_excess(problem), -np.inf, 0)
    solve(problem, _bounds(problem), rng=seed, integrality=problem.integrality, **settings)


def _dual_annealing(problem: Problem, budget: int, seed: int) -> None:
    problem = _evenly_scaled(problem.penalised())
    optimize.dual_annealing(
        lambda x: min(problem(x), _FAILURE), _bounds(problem), maxfun=budget, rng=seed
    )


def _descent(method: str, options: dict, problem: Problem, budget: int, seed: int) -> None:
    problem = _evenly_scaled(_tempered(problem) if method == "SLSQP" else problem.penalised())
    [start] = problem.sample(1, np.random.default_rng(seed))
    constraints, steps = [], {"finite_diff_rel_step": _GRAINY_STEP} if problem.grainy else {}
    if problem.constraints:
        constraints = [optimize.NonlinearConstraint(_excess(problem), -np.inf, 0)]

    def in_one_batch(_: Callable, points: Any) -> np.ndarray:
        return _capped(problem, list(points))[:, None]

    optimize.minimize(
        lambda x: min(problem(x), _FAILURE),
        start,
        method=method,
        jac="3-point" if problem.grainy else None,
        bounds=_bounds(problem),
        constraints=constraints,
        options=options | {"maxiter": budget, "workers": in_one_batch} | steps,
    )


def _minion(algorithm: str, problem: Problem, budget: int, seed: int) -> None:
    import minionpy

    problem = _evenly_scaled(problem.penalised())
    minionpy.Minimizer(
        lambda points: _capped(problem, points).tolist(),
        list(zip(problem.lower, problem.upper, strict=True)),
        algo=algorithm,
        maxevals=budget,
        seed=seed,
    ).optimize()


def _evenly_scaled(problem: Problem) -> Problem:
    return problem.on_unit_box() if np.ptp(problem.upper - problem.lower) else problem


def _tempered(problem: Problem) -> Problem:
    """SLSQP gives up on large values. Dividing by the first one's root did best in validation."""
    divisor = None

    def evaluate(points: np.ndarray) -> np.ndarray:
        nonlocal divisor
        values = problem.evaluate(points)
        if divisor is None:
            divisor = max(abs(values[0]), 1) ** 0.5 if np.isfinite(values[0]) else 1.0
        return values / divisor

    return replace(problem, evaluate=evaluate)


def _bounds(problem: Problem) -> optimize.Bounds:
    return optimize.Bounds(problem.lower, problem.upper)


def _capped(problem: Problem, points: list) -> np.ndarray:
    return np.fmin(problem.evaluate(np.array(points)), _FAILURE)


def _excess(problem: Problem) -> Callable[[np.ndarray], np.ndarray]:
    return lambda point: problem.constraints(point[None])[0]


RIVALS: dict[str, Solver] = {
    BARE_HOST: scipy_de,
    "dual-annealing": _dual_annealing,
    "L-BFGS-B": partial(_descent, "L-BFGS-B", {"ftol": 1e-12, "gtol": 1e-10, "maxfun": 10**9}),
    "SLSQP": partial(_descent, "SLSQP", {"ftol": 1e-12}),
    **{
        algorithm: partial(_minion, algorithm)
        for algorithm in ("ARRDE", "jSO", "LSHADE", "BIPOP_aCMAES", "RCMAES")
    },
}
