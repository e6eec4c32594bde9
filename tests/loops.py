"""Optimizers that live between calls, and so can be pickled in the middle of a run."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import rosen

from runwatch import Monitor, report


class Loop(NamedTuple):
    make: Callable
    """From `watch`, with its options bound, to the watched optimizer."""
    step: Callable
    """Asks for some points, evaluates them with the given function, and tells their values."""
    is_over: Callable = lambda optimizer: optimizer.runwatch.done

    def go_on(self, optimizer, evaluations):
        """Returns the values that the objective gave, until that many or the end of the run."""
        values = []

        def objective(x):
            values.append(float(rosen(np.asarray(x))))
            return values[-1]

        while len(values) < evaluations and not self.is_over(optimizer):
            self.step(optimizer, objective)
        return values

    def assert_carries_on(self, optimizer, evaluations):
        before = report(optimizer)
        values = self.go_on(optimizer, evaluations)
        after, best = report(optimizer), max if before.maximize else min
        assert after.evaluations - before.evaluations == len(values) > 0
        assert after.best_value == best(before.best_value, *values)
        assert after.budget == before.budget
        assert not [note for note in after.notes if "failed" in note]
        return after


def own_loop(watch):
    return Monitor(bounds=[(-5, 5)] * 2, budget=3000, **watch.keywords)


def step_own_loop(monitor, objective):
    run = monitor.run
    noise = np.random.default_rng(run.generations).normal(size=(10, 2))
    points = (0 if run.best_x is None else run.best_x) + 0.8**run.search.updates * noise
    signal = monitor.update([*map(objective, points)], points)
    if signal.action == "refine":  # One round only, so that a checkpoint falls in a descent.
        monitor.refined([*map(objective, signal.points)])
    elif signal.action == "restart":
        monitor.restarted()


def nevergrad(watch):
    import nevergrad as ng

    space = ng.p.Array(shape=(2,), lower=-5, upper=5)
    space.random_state = np.random.RandomState(0)
    return watch(ng.optimizers.TwoPointsDE(space, 3000))


def step_nevergrad(optimizer, objective):
    candidate = optimizer.ask()
    optimizer.tell(candidate, objective(candidate.value))


def pycma(watch):
    import cma

    options = {"seed": 1, "verbose": -9, "maxfevals": 3000, "bounds": [-5, 5]}
    return watch(cma.CMAEvolutionStrategy([3, 3], 1, options))


def step_pycma(strategy, objective):
    points = strategy.ask()
    strategy.tell(points, [*map(objective, points)])


def cmaes(watch):
    from cmaes import CMA

    return watch(CMA(np.full(2, 3.0), 1, seed=0), budget=3000)


def step_cmaes(optimizer, objective):
    points = [optimizer.ask() for _ in range(optimizer.population_size)]
    optimizer.tell([(x, objective(x)) for x in points])


def pymoo(watch):
    from pymoo.algorithms.soo.nonconvex.de import DE
    from pymoo.problems import get_problem

    algorithm = watch(DE(pop_size=12))
    return algorithm.setup(get_problem("rosenbrock", n_var=2), termination=("n_gen", 250), seed=0)


def step_pymoo(algorithm, objective):
    infills = algorithm.ask()
    algorithm.evaluator.eval(algorithm.problem, infills)
    algorithm.tell(infills.set("F", np.array([[objective(x)] for x in infills.get("X")])))


def optuna(watch):
    import optuna

    return watch(optuna.create_study(sampler=optuna.samplers.RandomSampler(0)), budget=3000)


def step_optuna(study, objective):
    trial = study.ask()
    study.tell(trial, objective([trial.suggest_float(name, -1, 1) for name in "xy"]))


LOOPS = {
    "monitor": Loop(own_loop, step_own_loop, lambda monitor: monitor.done),
    "nevergrad": Loop(nevergrad, step_nevergrad),
    "pycma": Loop(pycma, step_pycma, lambda strategy: strategy.stop()),
    "cmaes": Loop(cmaes, step_cmaes, lambda optimizer: optimizer.should_stop()),
    "pymoo": Loop(pymoo, step_pymoo, lambda algorithm: not algorithm.has_next()),
    "optuna": Loop(optuna, step_optuna),
}
