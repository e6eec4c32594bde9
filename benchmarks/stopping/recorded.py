"""Runs of the real hosts to the end of their budgets, with runwatch only looking on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import count, product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.common import CACHE, cached
from benchmarks.stopping.hosts import HOSTS
from benchmarks.stopping.problems import Case, cases
from runwatch import RunState, watch
from runwatch.runs import Run, read_runs
from runwatch.training.corpus.hosts import Job, Tap
from runwatch.training.corpus.views import stream_of
from runwatch.training.episodes import FEWEST_ROWS, Episode, EpisodeBuilder

LOGS = "best", "stream", "stream best"

_RESTARTS_ITSELF = "nevergrad-cma"
_LOGGED_EVALUATIONS = 10_000
_SHORT_BUDGETS = 200, 500, 1000, 3000
_SMALL_POPULATION = 20
_MOST_VARIABLES_IN_A_SHORT_RUN = 20


class Entry(NamedTuple):
    """How an optimizer is run. A population of None is the host's default."""

    long_budget: int
    long_seeds: int
    short_seeds: int
    population: int | None = None
    short_budgets: tuple[int, ...] = _SHORT_BUDGETS
    most_variables: int = 40


OPTIMIZERS = {
    "scipy-de": Entry(150_000, 2, 2, 150, most_variables=240),
    "pyswarms": Entry(30_000, 3, 2, 30, most_variables=240),
    "pycma": Entry(10_000, 2, 2, most_variables=240),
    "cmaes": Entry(8000, 1, 1),
    "pygmo-sade": Entry(30_000, 2, 1, 30, most_variables=240),
    "pygmo-others": Entry(20_000, 2, 2, 20),
    "pymoo-de": Entry(16_000, 2, 3, 40),
    "pymoo-ga": Entry(16_000, 2, 2, 40),
    "pymoo-pso": Entry(15_000, 3, 2),
    "nevergrad-twopointsde": Entry(6000, 1, 1),
    "nevergrad-pso": Entry(6000, 1, 1),
    "nevergrad-cma": Entry(4000, 1, 1),
    "nevergrad-ngopt": Entry(0, 0, 1, short_budgets=(200, 400), most_variables=12),
    "optuna-tpe": Entry(0, 0, 3, short_budgets=(100, 200, 400), most_variables=12),
    "optuna-nsga2": Entry(4000, 1, 1, short_budgets=(200, 500, 1000), most_variables=12),
    "optuna-cmaes": Entry(3500, 1, 1, short_budgets=(200, 500, 1000), most_variables=12),
    "mealpy-scheduled": Entry(9000, 3, 3, 30),
    "mealpy-others": Entry(9000, 2, 2, 30),
    "objective-annealing": Entry(6000, 1, 1),
    "objective-basinhopping": Entry(6000, 2, 2),
    "objective-direct": Entry(6000, 1, 1),
    "objective-shgo": Entry(0, 0, 2, short_budgets=(500, 3000), most_variables=4),
    "objective-niapy": Entry(6000, 1, 1),
}
_ALSO_IN_30_DIMENSIONS = "scipy-de", "pyswarms", "pygmo-sade"


@dataclass(frozen=True)
class Recorded:
    case: Case
    optimizer: str
    is_short: bool
    views: dict[str, Episode]
    """As the host showed it ("seen"), as an "unknown kind", as "values", and as `LOGS`."""
    generations: np.ndarray
    """A row each: evaluations, best, and the range, standard deviation and median's lead."""
    populations: Run | None
    """Kept for the host that restarts by itself, whose searches a single episode cannot show."""


class _Onlooker(Tap):
    def __init__(self) -> None:
        self.seen, self.best, self.kind = EpisodeBuilder(), EpisodeBuilder(), None
        self.generations: list[tuple] = []
        self._pool: list[np.ndarray] = []

    def decide(self, run: RunState) -> None:
        if not run.search.feasible:
            return
        values, positions = run.search.latest
        trace, spent, self.kind = self.seen.trace, self.seen.trace.evaluations, run.kind
        self.seen.add(values, positions, run.generation_cost)
        self._pool.append(values)
        if trace.evaluations > spent:  # Single evaluations are pooled into generations.
            self.best.add(np.array([trace.best]), None, trace.evaluations - spent)
            pool, self._pool = np.sort(np.concatenate(self._pool)), []
            spreads = pool[-1] - pool[0], pool.std(), pool[len(pool) // 2] - trace.best
            self.generations.append((trace.evaluations, trace.best, *spreads))


def _run_file(case: Case, optimizer: str, budget: int, seed: int) -> Path | None:
    name = f"{case}-{budget}-{seed}.db"
    return CACHE / "populations" / name if optimizer == _RESTARTS_ITSELF else None


def record(case: Case, optimizer: str, budget: int, seed: int) -> dict:
    problem, entry, stream, onlooker = case.build(), OPTIMIZERS[optimizer], [], _Onlooker()
    if not optimizer.startswith("pymoo"):
        problem = problem.penalised()

    def logged(points: np.ndarray) -> np.ndarray:
        stream.append(problem.evaluate(points))
        return stream[-1]

    population = entry.population and (
        entry.population if budget == entry.long_budget else _SMALL_POPULATION
    )
    settings = {"choices": 5} if optimizer == "nevergrad-ngopt" else {}
    attach = partial(watch, policy=onlooker, record=_run_file(case, optimizer, budget, seed))
    tapped = replace(problem, evaluate=logged)
    HOSTS[optimizer](Job(tapped, budget, seed, attach, population, settings))
    values = np.concatenate(stream)[:_LOGGED_EVALUATIONS]
    builders = onlooker.seen, onlooker.best, stream_of(values, False), stream_of(values, True)
    arrays = {"generations": np.array(onlooker.generations), "kind": onlooker.kind or ""}
    for name, builder in zip(("seen", *LOGS), builders, strict=True):
        episode = builder.finish("", "")
        arrays |= {f"{name} {part}": getattr(episode, part) for part in ("rows", "curve")}
        arrays[f"{name} evaluations"] = episode.evaluations
    return arrays


@cache
def _dimension(case: Case) -> int:
    return case.build().dimension


def _tasks(optimizer: str, split: str) -> Iterator[tuple[Case, str, int, int]]:
    entry, seeds = OPTIMIZERS[optimizer], count()
    long = [*cases("cec2014", 10), *cases("cec2011")]
    short = [*long, *cases("applied-test"), *cases("awkward-test")]
    short += cases("g") if optimizer.startswith("pymoo") else []
    long += cases("cec2014", 30) if optimizer in _ALSO_IN_30_DIMENSIONS else []
    if split == "validation":
        long = cases("rugged-validation") + cases("applied-validation")
        short = long + cases("awkward-validation")
    least = 1 if optimizer.startswith(("scipy", "pyswarms", "pymoo")) else 2
    for case, _ in product(long, range(entry.long_seeds)):
        if least <= _dimension(case) <= entry.most_variables:
            yield case, optimizer, entry.long_budget, next(seeds)
    for case, _ in product(short, range(entry.short_seeds)):
        if least <= _dimension(case) <= min(entry.most_variables, _MOST_VARIABLES_IN_A_SHORT_RUN):
            seed = next(seeds)
            yield case, optimizer, entry.short_budgets[seed % len(entry.short_budgets)], seed


def load_recorded(optimizers: list[str], split: str, jobs: int) -> list[Recorded]:
    """Runs that found too little that is feasible to be stopped at all are left out."""
    tasks = [task for optimizer in optimizers for task in _tasks(optimizer, split)]
    found = zip(tasks, cached("runs", record, tasks, jobs), strict=True)
    return [_as_recorded(run, *task) for task, run in found if len(run["seen rows"]) >= FEWEST_ROWS]


def _as_recorded(arrays: dict, case: Case, optimizer: str, budget: int, seed: int) -> Recorded:
    labels = f"{case.suite}-{case.function}", optimizer
    has_generations = not optimizer.startswith(("objective", "optuna"))
    views = {
        name: Episode(
            *(arrays[f"{name} {part}"] for part in ("rows", "curve")),
            int(arrays[f"{name} evaluations"]),
            *labels,
            evident_kind="generational" if name == "best" and has_generations else None,
        )
        for name in ("seen", *LOGS)
    }
    views["unknown kind"], kind = views["seen"], arrays["kind"].item() or None
    views["seen"] = replace(views["seen"], kind=kind)
    views["best, kind stated"] = replace(views["best"], kind=kind)
    views["values"] = views["unknown kind"].without_positions()
    path, is_short = (
        _run_file(case, optimizer, budget, seed),
        budget != OPTIMIZERS[optimizer].long_budget,
    )
    populations = read_runs(path)[-1] if path else None
    return Recorded(case, optimizer, is_short, views, arrays["generations"], populations)
