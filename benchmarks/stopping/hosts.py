"""The corpus's hosts, and those that no model is trained or calibrated on.

A name that stands for several optimizers takes them in turn, by the seed.
"""

from collections.abc import Callable
from contextlib import suppress
from operator import attrgetter
from typing import Any

import numpy as np
from scipy import optimize

import runwatch
from runwatch.training.corpus import hosts
from runwatch.training.corpus.hosts import Job

_ENDLESS = 10**6
_FAILURE = 1e30
"""For hosts that cannot take a value that is not finite."""
_SCHEDULED = (
    *("MVO.OriginalMVO", "PSO.LDW_PSO", "GWO.OriginalGWO", "WOA.OriginalWOA", "SCA.OriginalSCA"),
    *("HHO.OriginalHHO", "EO.OriginalEO", "MFO.OriginalMFO", "SSO.OriginalSSO", "AO.OriginalAO"),
    *("MPA.OriginalMPA", "SHADE.L_SHADE", "AOA.OriginalAOA"),
)
_STEADY = (
    *("ABC.OriginalABC", "TLO.OriginalTLO", "HS.OriginalHS", "BBO.OriginalBBO", "DE.JADE"),
    *("GA.BaseGA", "CSA.OriginalCSA", "DE.OriginalDE", "PSO.OriginalPSO", "ES.OriginalES"),
    "JA.OriginalJA",
)
_NIAPY = "ParticleSwarmAlgorithm", "DifferentialEvolution", "ArtificialBeeColonyAlgorithm"


def _in_turn(options: tuple, job: Job) -> Any:
    return options[job.seed % len(options)]


def _pygmo(*names: str) -> Callable[[Job], None]:
    def run(job: Job) -> None:
        import pygmo

        problem, size, name = job.problem.on_unit_box(), job.population or 20, _in_turn(names, job)

        class Wrapped:
            def fitness(self, point: Any) -> list[float]:
                return [problem(point)]

            def get_bounds(self) -> tuple:
                return problem.lower, problem.upper

        own = {"force_bounds": True} if name in ("cmaes", "xnes") else {}
        algorithm = getattr(pygmo, name)(gen=job.budget // size - 1, seed=job.seed, **own)
        job.watch(pygmo.algorithm(algorithm)).evolve(
            pygmo.population(Wrapped(), size, seed=job.seed)
        )

    return run


def _mealpy(names: tuple[str, ...]) -> Callable[[Job], None]:
    def run(job: Job) -> None:
        import mealpy

        problem, size = job.problem, job.population or 20
        model = attrgetter(_in_turn(names, job))(mealpy)(job.budget // size - 1, size)
        bounds = mealpy.FloatVar(problem.lower, problem.upper)
        finite = lambda x: np.fmin(problem(x), _FAILURE)  # noqa: E731
        described = {"obj_func": finite, "bounds": bounds, "minmax": "min", "log_to": None}
        job.watch(model).solve(described, seed=job.seed)

    return run


def _cmaes(job: Job) -> None:
    import cmaes

    problem = job.problem.on_unit_box()
    start = np.random.default_rng(job.seed).uniform(0.1, 0.9, problem.dimension)
    box = np.column_stack([problem.lower, problem.upper])
    strategy = job.watch(cmaes.CMA(start, 0.25, bounds=box, seed=job.seed))
    for _ in range(job.budget // strategy.population_size):
        points = np.array([strategy.ask() for _ in range(strategy.population_size)])
        strategy.tell(list(zip(points, problem.evaluate(points).clip(max=_FAILURE), strict=True)))


def _through_objective(solve: Callable[[Callable, list, Job], object]) -> Callable[[Job], None]:
    def run(job: Job) -> None:
        problem = job.problem.on_unit_box()
        watched = runwatch.objective(problem, **job.watch.keywords, budget=job.budget)
        # Some of these optimizers give up on a value that is not finite.
        with suppress(ValueError), watched as objective:
            solve(objective, [(0, 1)] * problem.dimension, job)

    return run


@_through_objective
def _dual_annealing(objective: Callable, box: list, job: Job) -> None:
    optimize.dual_annealing(objective, box, rng=job.seed, maxiter=_ENDLESS)


@_through_objective
def _basinhopping(objective: Callable, box: list, job: Job) -> None:
    start = np.random.default_rng(job.seed).random(len(box))
    optimize.basinhopping(
        objective, start, _ENDLESS, minimizer_kwargs={"bounds": box}, rng=job.seed
    )


@_through_objective
def _direct(objective: Callable, box: list, job: Job) -> None:
    optimize.direct(objective, box, maxfun=job.budget, maxiter=10_000, vol_tol=0, len_tol=0)


@_through_objective
def _shgo(objective: Callable, box: list, job: Job) -> None:
    optimize.shgo(objective, box, n=64, iters=8, sampling_method="sobol")


@_through_objective
def _niapy(objective: Callable, box: list, job: Job) -> None:
    from niapy.algorithms import basic
    from niapy.problems import Problem
    from niapy.task import Task

    class Own(Problem):
        def _evaluate(self, x: np.ndarray) -> float:
            return objective(x)

    getattr(basic, _in_turn(_NIAPY, job))(seed=job.seed).run(Task(Own(len(box), 0, 1)))


HELD_OUT: dict[str, Callable[[Job], Any]] = {
    "pygmo-sade": _pygmo("sade"),
    "pygmo-others": _pygmo("de", "pso", "sga", "cmaes", "de1220"),
    "cmaes": _cmaes,
    "mealpy-scheduled": _mealpy(_SCHEDULED),
    "mealpy-others": _mealpy(_STEADY),
    "objective-direct": _direct,
    "objective-shgo": _shgo,
    "objective-niapy": _niapy,
}
HOSTS = {
    **hosts.HOSTS,
    "objective-annealing": _dual_annealing,
    "objective-basinhopping": _basinhopping,
    **HELD_OUT,
}
