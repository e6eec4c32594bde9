"""Every host behind one signature, on the box [-5, 5] and under the host's default rules.

Each takes the objective, `watch` with its options bound (or the identity), a number of
generations, and a callback for the host's own callback slot.
"""

import importlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest

SIZE = 12


@dataclass
class Call:
    objective: Any
    watch: Any
    generations: int
    callback: Any = lambda *_: None
    dimension: int = 2
    size: int = SIZE
    seed: int = 1
    maximize: bool = False

    @property
    def bounds(self):
        return [(-5, 5)] * self.dimension


@dataclass
class Outcome:
    watched: Any
    best_x: Any
    best_value: Any = None
    """None where the host's result holds only the point."""


def scipy(call, **options):
    from scipy.optimize import differential_evolution

    solve, objective = call.watch(differential_evolution), call.objective
    if options.get("vectorized"):
        objective = lambda columns: np.array([call.objective(x) for x in columns.T])  # noqa: E731
    result = solve(
        objective,
        call.bounds,
        popsize=call.size // call.dimension,
        maxiter=call.generations - 1,
        rng=call.seed,
        polish=False,
        callback=lambda intermediate_result: call.callback(),
        **options,
    )
    return Outcome(solve, result.x, result.fun)


def nevergrad(call, kind, loop=False):
    import nevergrad as ng

    space = ng.p.Array(shape=(call.dimension,), lower=-5, upper=5)
    space.random_state = np.random.RandomState(call.seed)
    kinds = {
        "de": ng.families.DifferentialEvolution(popsize=call.size, crossover="twopoints"),
        "pso": ng.families.ConfPSO(popsize=call.size),
        "cma": ng.families.ParametrizedCMA(popsize=call.size),
    }
    optimizer = call.watch(kinds[kind](space, budget=call.size * call.generations))
    optimizer.register_callback("tell", lambda *_: call.callback())
    if not loop:
        return Outcome(optimizer, optimizer.minimize(call.objective).value)
    try:
        for _ in range(optimizer.budget):
            candidate = optimizer.ask()
            optimizer.tell(candidate, call.objective(candidate.value))
    except ng.errors.NevergradEarlyStopping:
        pass
    return Outcome(optimizer, optimizer.recommend().value)


def pymoo(call, name, loop=False, **options):
    from pymoo.optimize import minimize
    from pymoo.problems.functional import FunctionalProblem

    kind = getattr(importlib.import_module(f"pymoo.algorithms.soo.nonconvex.{name.lower()}"), name)
    algorithm = call.watch(kind(pop_size=call.size, **options))
    problem = FunctionalProblem(call.dimension, call.objective, xl=-5.0, xu=5.0)
    limit = ("n_gen", call.generations)
    settings = {"termination": limit, "seed": call.seed, "callback": lambda _: call.callback()}
    if loop:
        algorithm.setup(problem, **settings)
        while algorithm.has_next():
            algorithm.tell(algorithm.evaluator.eval(problem, algorithm.ask()))
    result = algorithm.result() if loop else minimize(problem, algorithm, **settings)
    return Outcome(algorithm, result.X.reshape(-1, call.dimension)[0], result.F.ravel()[0])


def pyswarms(call, name="GlobalBestPSO"):
    import pyswarms

    def objective(points):
        call.callback()
        return np.array([call.objective(x) for x in points])

    np.random.seed(call.seed)
    options = {"c1": 1.2, "c2": 1.2, "w": 0.6, "k": 4, "p": 2}
    bounds = tuple(np.array(call.bounds, float).T)
    swarm = call.watch(getattr(pyswarms.single, name)(call.size, call.dimension, options, bounds))
    cost, position = swarm.optimize(objective, call.generations, verbose=False)
    return Outcome(swarm, position, cost)


def pycma(call, way):
    import cma

    options = {"seed": call.seed, "verbose": -9, "popsize": call.size, "bounds": [-5, 5]}
    options["maxiter"] = call.generations
    start = [3.0] * call.dimension
    if way == "fmin2":
        fmin2 = call.watch(cma.fmin2)
        options["eval_final_mean"] = False
        return Outcome(fmin2, fmin2(call.objective, start, 2, options, callback=call.callback)[0])
    strategy = call.watch(cma.CMAEvolutionStrategy(start, 2, options))
    if way == "optimize":
        strategy.optimize(call.objective, callback=call.callback)
    while way == "loop" and not strategy.stop():
        points = strategy.ask()
        strategy.tell(points, [call.objective(x) for x in points])
        call.callback()
    return Outcome(strategy, strategy.result.xbest)


def cmaes(call):
    from cmaes import CMA

    start, bounds = np.full(call.dimension, 3.0), np.array(call.bounds)
    optimizer, told = (
        call.watch(CMA(start, 2, bounds, seed=call.seed, population_size=call.size)),
        [],
    )
    while optimizer.generation < call.generations and not optimizer.should_stop():
        pairs = [(x, call.objective(x)) for x in (optimizer.ask() for _ in range(call.size))]
        told += pairs
        optimizer.tell(pairs)
        call.callback()
    finite = [pair for pair in told if np.isfinite(float(pair[1]))]
    return Outcome(optimizer, *(max if call.maximize else min)(finite, key=lambda pair: pair[1]))


def pygmo(call, name, **options):
    pygmo = pytest.importorskip("pygmo")

    class Problem:
        def fitness(self, x):
            call.callback()
            return [call.objective(x)]

        def get_bounds(self):
            return [-5] * call.dimension, [5] * call.dimension

    algorithm = getattr(pygmo, name)(gen=call.generations - 1, seed=call.seed, **options)
    algorithm, size = call.watch(pygmo.algorithm(algorithm)), max(call.size, 7)  # sade's fewest.
    population = algorithm.evolve(pygmo.population(Problem(), size, seed=call.seed))
    return Outcome(algorithm, population.champion_x, population.champion_f[0])


def optuna(call):
    import optuna

    def objective(trial):
        return call.objective([trial.suggest_float(f"x{i}", -5, 5) for i in range(call.dimension)])

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.CmaEsSampler(seed=call.seed, popsize=call.size)
    direction = "maximize" if call.maximize else "minimize"
    study = call.watch(optuna.create_study(sampler=sampler, direction=direction))
    study.optimize(objective, n_trials=call.size * call.generations, callbacks=[call.callback])
    return Outcome(study, list(study.best_params.values()), study.best_value)


def mealpy(call, family, name, **options):
    import mealpy

    def objective(x):
        call.callback()
        return call.objective(x)

    kind = getattr(getattr(mealpy, family), name)
    size = max(call.size // 2 * 2, 10)  # Its GA breeds in pairs, and needs room for tournaments.
    model = call.watch(kind(epoch=call.generations - 1, pop_size=size, **options))
    bounds = mealpy.FloatVar([-5.0] * call.dimension, [5.0] * call.dimension)
    direction = "max" if call.maximize else "min"
    problem = {"obj_func": objective, "bounds": bounds, "minmax": direction, "log_to": None}
    best = model.solve(problem, seed=call.seed)
    return Outcome(model, best.solution, best.target.fitness)


DE, PSO = {"F": 0.95, "CR": 0.1}, {"w": 0.3, "c1": 0.4, "c2": 2.2}
SIGMA = {"sigma": 0.321}


@dataclass(frozen=True)
class Host:
    function: Any
    options: dict
    restarts: bool = True
    retune: dict | None = None
    """Settings that the host can be retuned to."""
    maximizes: bool = True
    refines: bool = True
    """Whether it takes points from runwatch, and so refinements and adaptive control."""

    def run(self, *args, **kwargs):
        return self.function(Call(*args, **kwargs), **self.options)


HOSTS = {
    "scipy": Host(scipy, {}, retune=DE | {"strategy": "rand1bin"}),
    "scipy-vectorized": Host(scipy, {"vectorized": True, "updating": "deferred"}, retune=DE),
    "nevergrad-de": Host(nevergrad, {"kind": "de"}, retune=DE),
    "nevergrad-pso-loop": Host(nevergrad, {"kind": "pso", "loop": True}, retune=PSO),
    "nevergrad-cma": Host(nevergrad, {"kind": "cma"}, retune=SIGMA),
    "pymoo-de": Host(pymoo, {"name": "DE"}, retune=DE),
    "pymoo-pso": Host(pymoo, {"name": "PSO", "adaptive": False, "w": 0.5}, retune=PSO),
    "pymoo-pso-loop": Host(pymoo, {"name": "PSO", "loop": True}),
    "pymoo-ga": Host(pymoo, {"name": "GA"}),
    "pymoo-cmaes": Host(pymoo, {"name": "CMAES"}),
    "pyswarms": Host(pyswarms, {}, retune=PSO),
    "pyswarms-local": Host(pyswarms, {"name": "LocalBestPSO"}, retune=PSO),
    "pycma-optimize": Host(pycma, {"way": "optimize"}, retune=SIGMA),
    "pycma-loop": Host(pycma, {"way": "loop"}, retune=SIGMA),
    "pycma-fmin2": Host(pycma, {"way": "fmin2"}, retune=SIGMA),
    "cmaes": Host(cmaes, {}, restarts=False, refines=False),
    "pygmo-de": Host(pygmo, {"name": "de"}, retune=DE, maximizes=False),
    "pygmo-sade": Host(pygmo, {"name": "sade"}, maximizes=False),
    "pygmo-de1220": Host(pygmo, {"name": "de1220"}, maximizes=False),
    "pygmo-pso": Host(pygmo, {"name": "pso"}, retune=PSO, maximizes=False),
    "pygmo-cmaes": Host(pygmo, {"name": "cmaes", "force_bounds": True}, maximizes=False),
    "optuna": Host(optuna, {}, restarts=False, refines=False),
    "mealpy-de": Host(mealpy, {"family": "DE", "name": "OriginalDE", "wf": 0.7}, retune=DE),
    "mealpy-pso": Host(mealpy, {"family": "PSO", "name": "OriginalPSO"}, retune=PSO),
    "mealpy-ga": Host(mealpy, {"family": "GA", "name": "BaseGA"}),
}
