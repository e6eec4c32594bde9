"""Wrote checkpoints.tar.xz and stops.tar.xz. It runs with runwatch 0.2.0 (commit b8353bd).

The swarm's file holds bytecode, so that one alone is written again for each release of Python.
"""

import io
import json
import os
import pickle
import sys
import tarfile
import time
from functools import partial
from pathlib import Path
from unittest.mock import patch

import cloudpickle
import cma
import cmaes
import mealpy
import nevergrad as ng
import numpy as np
import optuna
import pygmo
from pymoo.algorithms.soo.nonconvex.de import DE
from pymoo.algorithms.soo.nonconvex.pso import PSO
from pymoo.optimize import minimize
from pymoo.problems import get_problem
from pyswarms.single import GlobalBestPSO
from scipy.optimize import differential_evolution, rosen

from runwatch import Limit, Monitor, Restart, Stop, callback, report, watch
from runwatch._options import Options
from runwatch.adapters import Adapter, Watcher
from runwatch.runs import read_runs, replay
from runwatch.training.corpus.hosts import HOSTS, Job, Tap
from runwatch.training.corpus.problem import bbob
from tests.migration.climber import Climber, ClimberHook

HERE = Path(sys.argv[1])
RESTARTING = [Restart(atol=1e-2)]


def step_until(watched, step, restarts):
    """Some generations into a search, after that many restarts."""
    step()
    while report(watched).restarts < restarts or len(report(watched).searches[-1].trace) < 3:
        step()
    return watched


def nevergrad(kind, policy, restarts=0):
    space = ng.p.Array(shape=(2,), lower=-5, upper=5)
    space.random_state = np.random.RandomState(0)
    optimizer = watch(kind(space, 6000), policy)

    def step():
        for _ in range(7):
            candidate = optimizer.ask()
            optimizer.tell(candidate, rosen(candidate.value))

    return step_until(optimizer, step, restarts)


def pycma(policy, restarts=0):
    options = {"seed": 1, "verbose": -9, "maxfevals": 4000, "bounds": [-5, 5]}
    strategy = watch(cma.CMAEvolutionStrategy([3, 3], 1, options), policy)
    return step_until(strategy, lambda: strategy.tell(*strategy.ask_and_eval(rosen)), restarts)


def pymoo(algorithm, policy, restarts=0, dimension=2, generations=0):
    algorithm = watch(algorithm, policy)
    algorithm.setup(get_problem("rosenbrock", n_var=dimension), termination=("n_gen", 300), seed=0)
    for _ in range(generations):
        algorithm.next()
    return step_until(algorithm, algorithm.next, restarts)


def own_loop(**options):
    monitor, rng = (
        Monitor([Stop(atol=1e-6), Limit(seconds=1e6)], **options),
        np.random.default_rng(0),
    )
    for generation in range(12):
        points = rng.normal(size=(10, 2)) * 0.8**generation
        monitor.update(np.square(points).sum(axis=1), points)
    return monitor


def small_cmaes():
    optimizer = watch(cmaes.CMA(np.full(2, 3.0), 1, seed=0), budget=3000)

    def step():
        optimizer.tell([(x, rosen(x)) for x in (optimizer.ask() for _ in range(6))])

    return step_until(optimizer, step, 0)


def study():
    study = watch(optuna.create_study(sampler=optuna.samplers.RandomSampler(0)))
    for _ in range(12):
        trial = study.ask()
        study.tell(trial, trial.suggest_float("x", -1, 1) ** 2)
    return study


def evolved():
    algorithm = watch(pygmo.algorithm(pygmo.sade(gen=10, seed=0)))
    algorithm.evolve(pygmo.population(pygmo.rosenbrock(2), 10, seed=0))
    return algorithm


def solved():
    model = watch(mealpy.DE.OriginalDE(epoch=10, pop_size=10))
    bounds = mealpy.FloatVar([-5.0] * 2, [5.0] * 2)
    model.solve({"obj_func": rosen, "bounds": bounds, "log_to": None}, seed=0)
    return model


def function():
    solve = watch(differential_evolution, "auto")
    return solve, solve(rosen, [(-5, 5)] * 2, maxiter=120, rng=0)


@patch("os.getcwd", lambda: ".")  # Its parts each keep the path of a log.
def swarm():
    optimizer = watch(GlobalBestPSO(10, 2, {"w": 0.7, "c1": 1.5, "c2": 1.5}))
    optimizer.optimize(lambda points: rosen(points.T), 12, verbose=False)
    return optimizer


def fmin2():
    solve, options = watch(cma.fmin2), {"seed": 1, "verbose": -9, "maxfevals": 60}
    return solve, solve(rosen, [3, 3], 1, options)[1]


def hook():
    differential_evolution(rosen, [(-5, 5)] * 2, maxiter=5, callback=(own := callback()), rng=0)
    return own


def pymoo_result():
    problem, algorithm = get_problem("rosenbrock", n_var=2), watch(DE(pop_size=10))
    return minimize(problem, algorithm, ("n_gen", 4), seed=0, save_history=True)


def pymoo_at_a_restart():
    algorithm = watch(DE(pop_size=12, CR=0.9), RESTARTING, maximize=True)
    algorithm.setup(get_problem("rastrigin", n_var=2), termination=("n_eval", 3000), seed=0)
    algorithm.next()
    while algorithm.is_initialized:
        algorithm.next()
    return algorithm


def climber():
    adapter = Adapter("climber", callable, ClimberHook.attach)
    optimizer = ClimberHook.attach(Climber(), Watcher(adapter, Options(Stop(atol=1e-4))))
    return step_until(optimizer, partial(optimizer.climb, rosen), 0)


def pymoo_out_of_time():
    algorithm = watch(DE(pop_size=12), Limit(seconds=0.5))
    algorithm.setup(get_problem("rosenbrock", n_var=2), termination=("n_gen", 300), seed=0)
    algorithm.next()
    time.sleep(0.5)
    algorithm.next()
    return algorithm


def out_of_time():
    monitor = Monitor(Limit(seconds=0.5), maximize=True)
    time.sleep(0.5)
    monitor.update([1, 2, 3, np.nan], np.eye(4, 2))
    return monitor


def archive(name, files):
    with tarfile.open(HERE / name, "w:xz") as tar:
        for member, content in files.items():
            info = tarfile.TarInfo(member)
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))


def write_checkpoints():
    watched = {
        "monitor": own_loop(budget=2000),
        "monitor-recording": own_loop(budget=2000, record="recording.db", progress=True),
        "nevergrad": nevergrad(ng.optimizers.TwoPointsDE, Stop(atol=1e-4)),
        "nevergrad-cma": nevergrad(ng.optimizers.CMA, "stop"),
        "nevergrad-restarted": nevergrad(ng.optimizers.TwoPointsDE, RESTARTING, 1),
        "nevergrad-cma-restarted": nevergrad(ng.optimizers.CMA, RESTARTING, 1),
        "nevergrad-fresh": nevergrad(ng.optimizers.DE, Restart(atol=1e-2, near=False), 1),
        "pycma": pycma("stop"),
        "pycma-restarted": pycma("auto", 1),
        "pymoo": pymoo(PSO(), Stop(atol=1e-4)),
        "pymoo-restarted": pymoo(DE(pop_size=12, CR=0.9), RESTARTING, 1),
        "pymoo-adaptive": pymoo(DE(pop_size=20), "retune", dimension=8, generations=30),
        "cmaes": small_cmaes(),
        "optuna": study(),
        "pygmo": evolved(),
        "mealpy": solved(),
        "pyswarms-cloudpickle": swarm(),
        "pymoo-cloudpickle": pymoo(DE(pop_size=12), Stop(atol=1e-4)),
        "callback": hook(),
        "pymoo-restarting": pymoo_at_a_restart(),
        "pymoo-result": pymoo_result(),
        "third-party": climber(),
        "pymoo-out-of-time": pymoo_out_of_time(),
        "monitor-out-of-time": out_of_time(),
    }
    watched["fmin2"], watched["fmin2-result"] = fmin2()
    watched["scipy"], watched["scipy-result"] = function()
    assert "do" in vars(watched["pymoo-adaptive"].mating)
    # A path of this machine has no place in the data.
    watched["monitor-recording"]._listeners[0]._journal.path = Path("recording.db")
    strategies = [watched[name] for name in ("pycma", "pycma-restarted", "fmin2-result")]
    restarted = watched["nevergrad-cma-restarted"]
    engines = watched["nevergrad-cma"], restarted, restarted.runwatch._searcher
    for strategy in *strategies, *(engine.optim.es for engine in engines):
        strategy.logger.name_prefix = "outcmaes/"
    # cloudpickle and dill store a hook's methods otherwise, and only they can store a swarm.
    files = {
        f"{name}.pickle": (cloudpickle if "cloudpickle" in name else pickle).dumps(each)
        for name, each in watched.items()
    }
    for folder in map(os.fsencode, (os.path.dirname(os.__file__), os.getcwd())):
        files = {k: v.replace(folder, b".".ljust(len(folder), b"/")) for k, v in files.items()}
    reports = {name: report(each).to_dict() for name, each in watched.items()}
    files |= {"reports.json": json.dumps(reports).encode()}
    archive("checkpoints.tar.xz", files | {"recording.db": Path("recording.db").read_bytes()})


def write_stops():
    setups = ("scipy-de", 10, 1500), ("pyswarms", 10, 1200), ("pycma", None, 700)
    for function in (1, 3, 7, 8, 21):
        for host, size, budget in setups:
            attach = partial(watch, policy=Tap(), record="stops.db")
            HOSTS[host](Job(bbob(function, 2), budget, 0, attach, size))
    attach = partial(watch, policy=Restart(atol=1e-2), record="stops.db")
    HOSTS["scipy-de"](Job(bbob(1, 2), 4000, 0, attach, 10))
    stops = [
        [
            options,
            [
                (stop := replay(run, Stop(**options)).would_stop) and stop.evaluations
                for run in read_runs("stops.db")
            ],
        ]
        for options in ({}, {"rtol": 1e-3}, {"atol": 1e-2, "risk": 0.2})
    ]
    print(stops)
    files = {"stops.db": Path("stops.db").read_bytes(), "stops.json": json.dumps(stops).encode()}
    archive("stops.tar.xz", files)


write_checkpoints()
write_stops()
