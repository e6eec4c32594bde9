"""The real host libraries, set up as their users would, behind one signature."""

import os
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass, field
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import numpy as np

from runwatch import Action, RunState
from runwatch.common.types import Kind
from runwatch.training.corpus.problem import Problem
from runwatch.training.corpus.variants import Observer


@dataclass(frozen=True)
class Job:
    problem: Problem
    budget: int
    seed: int
    watch: Callable[[Any], Any]
    """Applied to the host's optimizer; the job returns what it returned."""
    population: int | None = None
    """None leaves the host's default."""
    settings: dict[str, Any] = field(default_factory=dict)
    """In the host's own names."""


def scipy_de(job: Job) -> Any:
    from scipy.optimize import Bounds, differential_evolution

    problem, solve = job.problem, job.watch(differential_evolution)
    free = int(np.count_nonzero(problem.upper > problem.lower))
    popsize = 15 if job.population is None else max(1, round(job.population / free))
    settings = {"vectorized": True, "updating": "deferred", "polish": False} | job.settings
    objective: Any = problem
    if settings["vectorized"]:
        objective = lambda columns: problem.evaluate(columns.T)  # noqa: E731
    generations = job.budget // max(5, popsize * free) - 1
    bounds = Bounds(problem.lower, problem.upper)
    solve(objective, bounds, popsize=popsize, maxiter=generations, rng=job.seed, **settings)
    return solve


def _nevergrad(name: str) -> Callable[[Job], Any]:
    def run(job: Job) -> Any:
        import nevergrad as ng

        problem = job.problem.on_unit_box()
        space: Any = ng.p.Array(shape=(problem.dimension,), lower=0, upper=1)
        if choices := job.settings.get("choices"):
            scalars = (ng.p.Scalar(lower=0, upper=1) for _ in range(problem.dimension - 1))
            space = ng.p.Tuple(*scalars, ng.p.Choice(np.linspace(0, 1, choices)))
        space.random_state = np.random.RandomState(job.seed)
        optimizer = job.watch(ng.optimizers.registry[name](space, budget=job.budget))
        optimizer.minimize(problem)
        return optimizer

    return run


def _pymoo(name: str) -> Callable[[Job], Any]:
    def run(job: Job) -> Any:
        import pymoo.core.problem
        from pymoo.algorithms.soo.nonconvex import de, ga, pso
        from pymoo.optimize import minimize

        problem = job.problem.on_unit_box()

        class Wrapped(pymoo.core.problem.Problem):
            def _evaluate(self, points: Any, out: dict, *args: Any, **kwargs: Any) -> None:
                out["F"] = problem.evaluate(points)
                if problem.constraints:
                    out["G"] = problem.constraints(points)

        size = {"pop_size": job.population} if job.population else {}
        algorithm = job.watch({"de": de.DE, "ga": ga.GA, "pso": pso.PSO}[name](**size))
        limits = problem.constraints(problem.lower[None]).size if problem.constraints else 0
        wrapped = Wrapped(problem.dimension, n_ieq_constr=limits, xl=0.0, xu=1.0)
        minimize(wrapped, algorithm, ("n_eval", job.budget), seed=job.seed)
        return algorithm

    return run


def pyswarms_pso(job: Job) -> Any:
    # pyswarms writes a log file into the working directory and rewires the root logger.
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch, chdir(scratch):
        with open("logging.yaml", "w") as file:
            file.write("{version: 1, incremental: true}")
        os.environ["LOG_CFG"] = os.path.abspath("logging.yaml")
        from pyswarms.single import GlobalBestPSO

        np.random.seed(job.seed)
        problem, size = job.problem.on_unit_box(), job.population or 30
        options = {"w": 0.729, "c1": 1.494, "c2": 1.494} | job.settings
        swarm = GlobalBestPSO(size, problem.dimension, options, (problem.lower, problem.upper))
        del os.environ["LOG_CFG"]
    job.watch(swarm).optimize(problem.evaluate, job.budget // size, verbose=False)
    return swarm


def pycma(job: Job) -> Any:
    import cma

    problem = job.problem.on_unit_box()
    start = np.random.default_rng(job.seed).uniform(0.1, 0.9, problem.dimension)
    options = {"bounds": [0, 1], "seed": job.seed + 1, "verbose": -9} | job.settings
    options |= {"popsize": job.population} if job.population else {}
    options |= {"maxfevals": job.budget - 1, "maxiter": np.inf}
    strategy = job.watch(cma.CMAEvolutionStrategy(start, 0.25, options))
    while not strategy.stop():
        points = strategy.ask()
        values = problem.evaluate(np.array(points))
        strategy.tell(points, np.where(np.isnan(values), np.inf, values).tolist())
    return strategy


def _optuna(name: str) -> Callable[[Job], Any]:
    def run(job: Job) -> Any:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        problem = job.problem.on_unit_box()
        sampler = getattr(optuna.samplers, name)(seed=job.seed, **job.settings)
        study = job.watch(optuna.create_study(sampler=sampler))

        def objective(trial: Any) -> float:
            return problem([trial.suggest_float(f"x{i}", 0, 1) for i in range(problem.dimension)])

        study.optimize(objective, job.budget)
        return study

    return run


HOSTS: dict[str, Callable[[Job], Any]] = {
    "scipy-de": scipy_de,
    "nevergrad-de": _nevergrad("DE"),
    "nevergrad-twopointsde": _nevergrad("TwoPointsDE"),
    "nevergrad-pso": _nevergrad("PSO"),
    "nevergrad-cma": _nevergrad("CMA"),
    "nevergrad-oneplusone": _nevergrad("OnePlusOne"),
    "nevergrad-ngopt": _nevergrad("NGOpt"),
    "optuna-tpe": _optuna("TPESampler"),
    "optuna-random": _optuna("RandomSampler"),
    "optuna-cmaes": _optuna("CmaEsSampler"),
    "optuna-nsga2": _optuna("NSGAIISampler"),
    "pymoo-de": _pymoo("de"),
    "pymoo-ga": _pymoo("ga"),
    "pymoo-pso": _pymoo("pso"),
    "pyswarms": pyswarms_pso,
    "pycma": pycma,
}


@dataclass
class Tap:
    """Passes every generation on. It owns convergence and never stops, so hosts run to the end."""

    observe: Observer | None = None
    kind: Kind | None = None
    """What the host's driver has stated."""

    actions: ClassVar = frozenset({Action.STOP})
    owns_convergence: ClassVar = True

    def decide(self, run: RunState) -> None:
        self.kind = run.kind
        if self.observe:
            self.observe(*run.search.latest, run.generation_cost)

    def __deepcopy__(self, memo: dict) -> Tap:
        return self
