"""The runs that the fits learn from: scipy under a policy, through the real executor."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import Bounds, NonlinearConstraint, differential_evolution

from benchmarks.league.suites import Fixture, fixtures
from runwatch.training.corpus.problem import Problem

VALIDATION = ("applied-validation", "rugged-validation", "awkward-validation")


def validation_fixtures() -> list[Fixture]:
    return [fixture for suite in VALIDATION for fixture in fixtures(suite)]


def solve_in_batches(solve: Any, problem: Problem, seed: int, **settings: Any) -> Any:
    """Batches save time, and change only the few generations that scipy makes itself."""

    def excess(columns: np.ndarray) -> np.ndarray:
        found = problem.constraints(np.atleast_2d(columns.T)).T
        return found if columns.ndim > 1 else found[:, 0]

    return solve(
        lambda columns: problem.evaluate(np.atleast_2d(columns.T)),
        Bounds(problem.lower, problem.upper),
        rng=seed,
        vectorized=True,
        updating="deferred",
        polish=False,
        integrality=problem.integrality,
        constraints=NonlinearConstraint(excess, -np.inf, 0) if problem.constraints else (),
        **settings,
    )


def bare(problem: Problem, seed: int, **settings: Any) -> float:
    """The best value of scipy unwatched, with NaN ranked last."""
    mended = replace(problem, evaluate=lambda points: np.fmin(problem.evaluate(points), np.inf))
    return solve_in_batches(differential_evolution, mended, seed, **settings).fun
