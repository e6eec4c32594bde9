"""The real hosts at their own defaults, bare or under a runwatch policy."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import differential_evolution

import runwatch
from benchmarks.league.rivals import BARE_HOST, scipy_de
from benchmarks.league.runs import WORKERS, Counted

type Watch = Callable[[Any], Any]

_FIRST_POPULATION = 1000
"""A smaller budget might be refused. The objective cuts the run off in time anyway."""
POOLED_HOST = f"scipy-de-{WORKERS}-workers"


class Entrant(NamedTuple):
    """A solver: `host` under `policy`, which is anything that `watch` takes, or bare with None."""

    host: str
    policy: Any = None

    def __call__(self, problem: Counted, budget: int, seed: int) -> None:
        def watch(optimizer: Any) -> Any:
            if self.policy is None:
                return optimizer
            return runwatch.watch(
                optimizer, policy=self.policy, budget=max(budget, _FIRST_POPULATION)
            )

        HOSTS[self.host](problem, budget, seed, watch)

    def __str__(self) -> str:
        return f"{self.host}+{self.policy}" if self.policy else self.host


def _scipy(problem: Counted, budget: int, seed: int, watch: Watch) -> None:
    scipy_de(problem, budget, seed, watch(differential_evolution))


class _Pool:
    """It states its size as a pool of `multiprocessing` does."""

    _processes = WORKERS

    def __init__(self, problem: Counted) -> None:
        self._map = problem.workers

    def map(self, function: Callable, items: Any) -> list:
        return self._map(function, items)


def _scipy_with_workers(problem: Counted, budget: int, seed: int, watch: Watch) -> None:
    solve = watch(differential_evolution)
    scipy_de(problem, budget, seed, solve, workers=_Pool(problem).map, updating="deferred")


def usual_swarm(size: int, dimension: int, **settings: Any) -> Any:
    """pyswarms has no defaults, so it gets the usual constriction constants."""
    os.environ["LOG_CFG"] = str(Path(__file__).with_name("pyswarms-logging.yaml"))
    from pyswarms.single import GlobalBestPSO

    return GlobalBestPSO(size, dimension, {"w": 0.729, "c1": 1.494, "c2": 1.494}, **settings)


def _pyswarms(counted: Counted, budget: int, seed: int, watch: Watch) -> None:
    np.random.seed(seed)
    problem, size = counted.penalised(), 30
    swarm = usual_swarm(size, problem.dimension, bounds=(problem.lower, problem.upper))
    watch(swarm).optimize(problem.evaluate, -(-budget // size), verbose=False)


def _pymoo(name: str, problem: Counted, budget: int, seed: int, watch: Watch) -> None:
    import pymoo.core.problem
    from pymoo.algorithms.soo.nonconvex import de, pso
    from pymoo.optimize import minimize

    class Wrapped(pymoo.core.problem.Problem):
        def _evaluate(self, points: np.ndarray, out: dict, *args: Any, **kwargs: Any) -> None:
            out["F"] = problem.evaluate(points)
            if problem.constraints:
                out["G"] = problem.constraints(points)

    limits = problem.constraints(problem.lower[None]).size if problem.constraints else 0
    wrapped = Wrapped(problem.dimension, n_ieq_constr=limits, xl=problem.lower, xu=problem.upper)
    minimize(wrapped, watch({"de": de.DE, "pso": pso.PSO}[name]()), seed=seed)


def _nevergrad_de(counted: Counted, budget: int, seed: int, watch: Watch) -> None:
    import nevergrad as ng

    problem = counted.penalised()
    space = ng.p.Array(shape=(problem.dimension,), lower=problem.lower, upper=problem.upper)
    space.random_state = np.random.RandomState(seed)
    watch(ng.optimizers.DE(space, budget=budget)).minimize(problem)


def _pycma(counted: Counted, budget: int, seed: int, watch: Watch) -> None:
    """On the unit box, as its manual asks for variables of one scale."""
    import cma

    problem = counted.penalised().on_unit_box()
    start = np.random.default_rng(seed).uniform(0.1, 0.9, problem.dimension)
    options = {"bounds": [0, 1], "seed": seed, "verbose": -9}
    strategy = watch(cma.CMAEvolutionStrategy(start, 0.25, options))
    while not strategy.stop():
        points = strategy.ask()
        strategy.tell(points, problem.evaluate(np.array(points)).tolist())


HOSTS: dict[str, Callable[[Counted, int, int, Watch], None]] = {
    BARE_HOST: _scipy,
    POOLED_HOST: _scipy_with_workers,
    "pyswarms": _pyswarms,
    "pymoo-de": partial(_pymoo, "de"),
    "pymoo-pso": partial(_pymoo, "pso"),
    "nevergrad-de": _nevergrad_de,
    "pycma": _pycma,
}
