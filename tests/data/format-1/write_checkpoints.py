"""Wrote checkpoints.tar.xz and stops.tar.xz. It runs with runwatch 0.2.0 (commit b8353bd)."""

import io
import json
import pickle
import sys
import tarfile
from functools import partial
from pathlib import Path

import cma
import cmaes
import mealpy
import nevergrad as ng
import numpy as np
import optuna
import pygmo
from pymoo.algorithms.soo.nonconvex.de import DE
from pymoo.algorithms.soo.nonconvex.pso import PSO
from pymoo.problems import get_problem
from scipy.optimize import differential_evolution, rosen

from runwatch import Limit, Monitor, Restart, Stop, report, watch
from runwatch.runs import read_runs, replay
from runwatch.training.corpus.hosts import HOSTS, Job, Tap
from runwatch.training.corpus.problem import bbob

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
        "pycma": pycma("stop"),
        "pycma-restarted": pycma("auto", 1),
        "pymoo": pymoo(PSO(), Stop(atol=1e-4)),
        "pymoo-restarted": pymoo(DE(pop_size=12, CR=0.9), RESTARTING, 1),
        "pymoo-adaptive": pymoo(DE(pop_size=20), "retune", dimension=8, generations=30),
        "cmaes": small_cmaes(),
        "optuna": study(),
        "pygmo": evolved(),
        "mealpy": solved(),
    }
    watched["scipy"], watched["scipy-result"] = function()
    assert "do" in vars(watched["pymoo-adaptive"].mating)
    # A path of this machine has no place in the data.
    watched["monitor-recording"]._listeners[0]._journal.path = Path("recording.db")
    for strategy in watched["pycma"], watched["pycma-restarted"], watched["nevergrad-cma"].optim.es:
        strategy.logger.name_prefix = "outcmaes/"
    files = {f"{name}.pickle": pickle.dumps(each) for name, each in watched.items()}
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
