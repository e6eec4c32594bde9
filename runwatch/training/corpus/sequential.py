"""Optimizers without a population, of which runwatch sees one value after another."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from numpy.random import Generator
from scipy import optimize

from runwatch.common.types import Array
from runwatch.training.corpus.problem import Problem
from runwatch.training.corpus.variants import log_uniform, pick

type OnStep = Callable[[float], None]
"""Takes the value at which a local search has ended."""

_ENDLESS = 10**6


class _BudgetSpent(Exception):
    pass


def _box(problem: Problem) -> optimize.Bounds:
    return optimize.Bounds(problem.lower, problem.upper)


def local_searches(problem: Problem, rng: Generator, on_step: OnStep) -> None:
    method = pick(["Nelder-Mead", "Nelder-Mead", "Powell", "L-BFGS-B"], rng)
    tolerance = log_uniform(1e-13, 1e-4, rng)
    while True:
        start = problem.sample(1, rng)[0]
        found = optimize.minimize(
            problem, start, method=method, bounds=_box(problem), tol=tolerance
        )
        on_step(found.fun)


def annealing(problem: Problem, rng: Generator, on_step: OnStep) -> None:
    unpolished = rng.random() < 0.25
    optimize.dual_annealing(
        problem, _box(problem), maxiter=_ENDLESS, no_local_search=unpolished, rng=rng
    )


def basin_hopping(problem: Problem, rng: Generator, on_step: OnStep) -> None:
    local = {"bounds": _box(problem), "method": pick(["L-BFGS-B"] * 3 + ["Nelder-Mead"], rng)}
    start, step = problem.sample(1, rng)[0], pick([0.5, log_uniform(0.02, 0.5, rng)], rng)
    optimize.basinhopping(
        problem,
        start,
        _ENDLESS,
        stepsize=step,
        minimizer_kwargs=local,
        callback=lambda x, value, is_accepted: on_step(value),
        rng=rng,
    )


SEQUENTIAL: dict[str, Callable[[Problem, Generator, OnStep], None]] = {
    "local search": local_searches,
    "annealing": annealing,
    "basin hopping": basin_hopping,
}


def run_sequential(
    name: str, problem: Problem, budget: int, rng: Generator, on_step: OnStep
) -> None:
    def evaluate(points: Array) -> Array:
        nonlocal budget
        if (budget := budget - len(points)) < 0:
            raise _BudgetSpent
        return problem.evaluate(points)

    # Some of them give up on values that are not finite; the run then ends there.
    with suppress(_BudgetSpent, ValueError):
        SEQUENTIAL[name](replace(problem, evaluate=evaluate).on_unit_box(), rng, on_step)
