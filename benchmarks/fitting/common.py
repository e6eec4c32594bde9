"""The runs that the fits learn from: scipy under a policy, through the real executor."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import Bounds, NonlinearConstraint, differential_evolution

from benchmarks.league.runs import play
from benchmarks.league.scoring import costs
from benchmarks.league.suites import Fixture, fixtures
from runwatch import watch
from runwatch.model.rules import RULES
from runwatch.training.corpus.problem import Problem

VALIDATION = [f"{kind}-validation" for kind in ("applied", "rugged", "awkward", "kinked", "grainy")]
STEERING = {"fast": ["retune", "refine"], "auto": ["restart", "retune", "refine"]}
"""Each preset without its `Stop`."""
_FAILURE = 3
"""A target that is missed costs this many times the run."""
_MOST_VARIABLES = 24


def validation_fixtures() -> list[Fixture]:
    return [fixture for suite in VALIDATION for fixture in fixtures(suite)]


def fitting_fixtures() -> list[Fixture]:
    """The largest problems would take most of the time."""
    return [each for each in validation_fixtures() if each.build().dimension <= _MOST_VARIABLES]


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


def reference_value(preset: str, problem: Problem, seed: int, budget: int) -> float:
    """Where the rest of the budget would have led, as the promise of that preset means it."""
    if preset == "auto":
        solve = watch(differential_evolution, STEERING[preset], budget=budget)
        return solve_in_batches(solve, problem, seed).fun
    mended = replace(problem, evaluate=lambda points: np.fmin(problem.evaluate(points), np.inf))
    settings = {"atol": -np.inf, "maxiter": budget // (15 * problem.dimension) - 1}
    return solve_in_batches(differential_evolution, mended, seed, **settings).fun


def _steered(policies: list, problem: Problem, budget: int, seed: int) -> None:
    solve = watch(differential_evolution, policies, budget=max(budget, 1000))
    solve_in_batches(solve, problem, seed)


def log_cost(
    fixture: Fixture, targets: np.ndarray, seed: int, rules: dict, policies: list = STEERING["auto"]
) -> float:
    vars(RULES).update(rules)
    solve = partial(_steered, policies)
    spent, solved = costs(play(solve, fixture.build(), seed, targets[-1]), targets)
    return float(np.log(spent * np.where(solved, 1, _FAILURE)).mean())
