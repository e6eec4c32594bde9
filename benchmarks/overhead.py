"""What watching costs, side by side with the hosts: `python -m benchmarks.overhead`."""

import gc
import os
import subprocess
import sys
import time
import tracemalloc
import warnings
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from itertools import product
from tempfile import TemporaryDirectory

import numpy as np
from scipy.optimize import OptimizeResult, differential_evolution

from benchmarks.common import RESAMPLES, print_table, with_interval
from runwatch import Action, Monitor, Restart, RunState, Signal, Stop, report, watch
from runwatch.training.corpus.problem import bbob
from tests.adapters import hosts

_REPEATS = 7
_PAIRS = 31
_RESTARTS = 3000
_FIXED_CALLS = 200
_PROBLEMS = (1, 3, 8, 10, 15, 21)
_GENERATIONS = {"nevergrad": 60, "optuna": 30}
_DEFAULT_SIZES = {"scipy": 150, "scipy-vectorized": 150, "pymoo-de": 100, "mealpy-de": 100}
_DEFAULT_SIZES |= dict.fromkeys(("nevergrad-cma", "optuna", "pycma-loop", "cmaes"), 10)
_SHOWN_HOSTS = (
    *("scipy", "scipy-vectorized", "nevergrad-de", "nevergrad-cma", "pymoo-de", "pymoo-pso"),
    *("optuna", "pyswarms", "pycma-loop", "cmaes", "pygmo-sade", "mealpy-de"),
)


def timings(*jobs: Callable[[], object], repeats: int = _REPEATS) -> np.ndarray:
    """[repeats, jobs] in CPU time. The jobs take turns, so that all meet the same machine."""
    seconds = np.empty((repeats, len(jobs)))
    for repeat, index in np.ndindex(seconds.shape):
        gc.collect()  # Or one job would pay for the garbage of another.
        start = time.process_time()
        jobs[index]()
        seconds[repeat, index] = time.process_time() - start
    return seconds


def fastest(*jobs: Callable[[], object], repeats: int = _REPEATS) -> np.ndarray:
    return timings(*jobs, repeats=repeats).min(axis=0)


def _scipy_run(objective: Callable, **options: object) -> object:
    settings = {"vectorized": True, "updating": "deferred", "polish": False, "atol": -np.inf}
    return differential_evolution(objective, [(-5, 5)] * 10, rng=0, **settings, **options)


def _populations(function: int) -> list:
    problem, seen = bbob(function, 10), []

    def keep(intermediate_result: OptimizeResult) -> None:
        seen.append(
            (intermediate_result.population_energies.copy(), intermediate_result.population)
        )

    _scipy_run(lambda columns: problem.evaluate(columns.T), callback=keep)
    return seen


def _follow(populations: list, policy: str) -> Monitor:
    monitor = Monitor(policy, budget=150 * len(populations))
    for values, positions in populations:
        if not monitor.done:
            monitor.update(values, positions)
    return monitor


def report_update() -> None:
    runs = [_populations(function) for function in _PROBLEMS]
    updates = [_follow(run, "stop").report().generations for run in runs]
    host, *own = fastest(
        partial(_scipy_run, lambda columns: np.square(columns).sum(axis=0), maxiter=300),
        *(partial(_follow, run, "stop") for run in runs),
    )
    generation = host / 301
    named = [(f"BBOB {f}", *pair) for f, *pair in zip(_PROBLEMS, own, updates, strict=True)]
    rows = [
        [name, count, f"{1e6 * seconds / count:.1f}", f"{seconds / count / generation:.1%}"]
        for name, seconds, count in [*named, ("all", sum(own), sum(updates))]
    ]
    title = f"Monitor.update against a vectorized scipy generation of {1e6 * generation:.0f} us"
    print_table(title, ["run", "generations", "us per update", "share"], rows)


def _sphere(x: np.ndarray) -> float:
    return float(np.dot(x, x))


def _ratio(pairs: np.ndarray) -> np.ndarray:
    """The median of the second time over the first, and then that of resamples of the pairs."""
    drawn = np.random.default_rng(0).integers(len(pairs), size=(RESAMPLES, len(pairs)))
    return np.median((pairs[:, 1] / pairs[:, 0])[np.vstack([np.arange(len(pairs)), drawn])], axis=1)


def report_hosts() -> None:
    """On a sphere in 10 dimensions, for as many generations as the watched run takes."""
    rows = []
    for name in _SHOWN_HOSTS:
        size = _DEFAULT_SIZES.get(name, 30)
        generations = _GENERATIONS.get(name.partition("-")[0], 150)
        run = partial(hosts.HOSTS[name].run, _sphere, dimension=10, size=size)
        found = report(run(watch, generations).watched)
        unwatched = report(run(partial(watch, policy="observe"), generations).watched).evaluations
        jobs = (partial(run, attach, generations) for attach in (lambda host: host, watch))
        seconds = timings(*jobs, repeats=_PAIRS) / [unwatched, found.evaluations]
        ratio, each = _ratio(seconds), 1e6 * np.median(seconds[:, 0])
        # Watching pays if the tenth of a run that it saves, at the least, costs more than it does.
        pays_above = max(0, each * (0.9 * ratio[0] - 1) / 0.1)
        rows.append([name, f"{each:.1f}", with_interval(ratio), f"{pays_above:.0f}"])
    header = "host", "us per evaluation", "watched", "pays above (us per evaluation)"
    print_table("A watched run against an unwatched one", header, rows)


def report_steering() -> None:
    """The same number of evaluations, of a sphere and of a rugged function."""

    def rugged(x: np.ndarray) -> float:
        return float(np.dot(x, x) - 10 * np.cos(6 * x).sum())

    rows, steered = [], watch(differential_evolution, ["restart", "retune", "refine"])
    for objective, dimension in product((_sphere, rugged), (2, 10, 30)):
        given = {"maxiter": 400 // dimension, "atol": -np.inf, "polish": False, "rng": 0}
        jobs = [
            partial(solve, objective, [(-5, 4)] * dimension, **given)
            for solve in (differential_evolution, steered)
        ]
        seconds = timings(*jobs, repeats=5) / [job().nfev for job in jobs]
        rows.append([objective.__name__.strip("_"), dimension, with_interval(_ratio(seconds))])
    print_table("Steered scipy against bare, for each evaluation", ["", "variables", "time"], rows)


class _OverruledStop(Stop):
    def decide(self, run: RunState) -> None:
        super().decide(run)


class _Stopwatch:
    """Notes the CPU time and evaluations at each restart, until it has enough.

    It also times a fixed job, which shows how fast the machine was just then.
    """

    def __init__(self) -> None:
        self.laps: list[tuple[float, float, int]] = []
        self._fixed_job = 0.0

    def decide(self, run: RunState) -> Signal | None:
        if len(run.searches) > len(self.laps):
            start = time.process_time()
            for _ in range(_FIXED_CALLS):
                _ripples(np.ones((2, 6)))
            self._fixed_job += (now := time.process_time()) - start
            self.laps.append((now - self._fixed_job, self._fixed_job, run.evaluations))
        return Signal(Action.STOP) if len(self.laps) > _RESTARTS else None


def _ripples(columns: np.ndarray) -> np.ndarray:
    return (np.sin(columns) * np.sin(0.37 * columns**2)).sum(axis=0)


def report_restarts() -> None:
    """Short searches among thousands of optima. Under "auto" they keep their size, to be alike."""
    auto, rows, tenth = ["auto", Restart(grow=False), _OverruledStop()], [], _RESTARTS // 10
    settings = {"vectorized": True, "updating": "deferred", "polish": False, "popsize": 3}
    for name, policies, record in (
        ("restart", ["restart"], None),
        ("auto", auto, None),
        ("auto, recorded", auto, "restarts.db"),
    ):
        clock = _Stopwatch()
        solve = watch(differential_evolution, [*policies, clock], atol=1, record=record)
        solve(_ripples, [(-30, 30)] * 2, maxiter=10**8, rng=0, **settings)
        seconds, fixed, evaluations = np.diff(clock.laps[::tenth], axis=0)[[0, -1]].T
        growth = (np.divide(*(each / fixed)[::-1]) for each in (seconds, seconds / evaluations))
        rows.append([name, f"{1e3 * seconds[0] / tenth:.1f}", *(f"{x:.2f}" for x in growth)])
    header = "policy", "ms, first", "last over first, at equal speed", "for each evaluation"
    print_table(f"A restart in the first and the last tenth of {_RESTARTS:,}", header, rows)


def report_optuna_callback() -> None:
    """optuna copies each trial for each callback, whatever the callback does."""
    import optuna

    def with_empty_callback(study: optuna.Study) -> optuna.Study:
        def optimize(*args: object, callbacks: list, **kwargs: object) -> None:
            optuna.Study.optimize(study, *args, callbacks=[*callbacks, lambda *_: None], **kwargs)

        study.optimize = optimize
        return study

    run = partial(hosts.HOSTS["optuna"].run, _sphere, generations=30, dimension=10, size=10)
    jobs = (partial(run, attach) for attach in (lambda host: host, with_empty_callback))
    print(f"optuna with an empty callback: {with_interval(_ratio(timings(*jobs, repeats=_PAIRS)))}")


def report_start() -> None:
    first_forecast = (
        "import time, numpy, scipy.optimize; start = time.perf_counter(); import runwatch\n"
        "monitor = runwatch.Monitor(budget=999); monitor.update(range(9), range(9))\n"
        "assert monitor.forecast().known\n"
        "print(time.perf_counter() - start)"
    )
    times = [
        float(subprocess.check_output([sys.executable, "-c", first_forecast])) for _ in range(5)
    ]
    print(f"import runwatch and a first forecast: {np.median(times):.2f} s\n")


def _shrinking(monitor: Monitor, size: int, dimension: int, start: int, end: int) -> float:
    rng = np.random.default_rng(0)
    values, positions = 1 + rng.random(size), rng.random((size, dimension))
    began = time.process_time()
    for generation in range(start, end):
        monitor.update(values / (1 + generation), positions)
    return 1e6 * (time.process_time() - began) / (end - start)


def report_scaling() -> None:
    rows = []
    for size, dimension in (
        (10, 10),
        (100, 10),
        (1000, 100),
        (10_000, 100),
        (100, 1000),
        (10_000, 1000),
    ):
        each = _shrinking(Monitor("observe"), size, dimension, 0, 100)
        rows.append([size, dimension, f"{each:.0f}", f"{1000 * each / size / dimension:.1f}"])
    print_table(
        "The first 100 generations",
        ["population", "dimension", "us per update", "ns per number"],
        rows,
    )
    timed, traced, rows = Monitor("observe"), Monitor("observe"), []
    spans = (0, 1000), (1000, 10_000), (10_000, 100_000)
    times = [_shrinking(timed, 100, 50, *span) for span in spans]
    tracemalloc.start()
    for span, each in zip(spans, times, strict=True):
        _shrinking(traced, 100, 50, *span)
        rows.append(
            [f"{span[1]:,}", f"{each:.1f}", f"{tracemalloc.get_traced_memory()[0] / 1000:.0f}"]
        )
    tracemalloc.stop()
    print_table(
        "A long run, population 100 in 50-D", ["up to generation", "us per update", "kB held"], rows
    )


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"
    with TemporaryDirectory() as scratch, chdir(scratch), warnings.catch_warnings(action="ignore"):
        for part in (report_update, report_start, report_scaling, report_steering, report_restarts):
            part()
        report_hosts()  # Late, since pyswarms switches on the logging of every signal.
        report_optuna_callback()
