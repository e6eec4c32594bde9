"""Full-budget runs of the real hosts on the test families, which nothing is trained on."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.common import ALL_HOSTS, CACHE, Case, cached, cases
from runwatch import report, watch
from runwatch.encodings.trace import POOL_SIZE
from runwatch.runs import Run, read_runs
from runwatch.training.corpus.hosts import Job, Tap
from runwatch.training.episodes import Episode, EpisodeBuilder

OPTIMIZERS = {
    # name: population (None for the host's default), budget in evaluations, seeds
    "scipy-de": (150, 150_000, 2),
    "pyswarms": (30, 30_000, 3),
    "pygmo-sade": (30, 30_000, 2),
    "pycma": (None, 10_000, 2),
    "pymoo-de": (40, 20_000, 2),
    "pymoo-ga": (40, 16_000, 2),
    "pymoo-pso": (None, 15_000, 3),
    "nevergrad-twopointsde": (None, 9000, 1),
    "nevergrad-pso": (None, 8000, 1),
    "nevergrad-cma": (None, 4000, 1),
}
_ALSO_IN_30_DIMENSIONS = ("scipy-de", "pyswarms", "pygmo-sade")
_ONE_DIMENSIONAL = (Case("cec2011", 3, 0), Case("cec2011", 4, 0))  # CMA-ES needs two.
_WITH_A_DEFAULT_RULE = ("scipy", "pygmo", "pycma", "pymoo")
_RESTARTS_ITSELF = "nevergrad-cma"
_LOGGED_EVALUATIONS = 10_000


@dataclass(frozen=True)
class Recorded:
    case: Case
    optimizer: str
    views: dict[str, Episode]
    generations: np.ndarray
    """A row each: evaluations, best, and the range, standard deviation and median's lead."""
    default_stop: int
    """Evaluations after which the host's own rule ends this run, if it comes before the budget."""
    populations: Run | None
    """Kept for the host that restarts by itself, whose searches a single episode cannot show."""


def _run_file(case: Case, optimizer: str) -> Path | None:
    return CACHE / "populations" / f"{case}.db" if optimizer == _RESTARTS_ITSELF else None


def record(case: Case, optimizer: str, seed: int) -> dict:
    problem, stream, generations = case.build(), [], []
    builders = {name: EpisodeBuilder() for name in ("population", "best", "stream", "stream best")}

    def observe(values: np.ndarray, positions: np.ndarray | None, evaluations: int) -> None:
        trace = builders["population"].trace
        builders["population"].add(values, positions, evaluations)
        builders["best"].add(np.array([trace.best]), None, evaluations)
        ordered = np.sort(values)
        spreads = ordered[-1] - ordered[0], values.std(), ordered[len(values) // 2] - trace.best
        generations.append((trace.evaluations, trace.best, *spreads))

    def logged(points: np.ndarray) -> np.ndarray:
        stream.append(problem.evaluate(points))
        return stream[-1]

    path = _run_file(case, optimizer)
    population, budget, _ = OPTIMIZERS[optimizer]
    tapped = type(problem)(problem.family, problem.lower, problem.upper, logged)
    ALL_HOSTS[optimizer](
        Job(
            tapped,
            budget,
            seed,
            partial(watch, policy=Tap(observe=observe), record=path),
            population,
        )
    )
    values = np.concatenate(stream)[:_LOGGED_EVALUATIONS]
    values = np.where(np.isfinite(values), values, np.inf)[: len(values) // POOL_SIZE * POOL_SIZE]
    for name, log in (("stream", values), ("stream best", np.minimum.accumulate(values))):
        for block in log.reshape(-1, POOL_SIZE):
            builders[name].add(block, None, POOL_SIZE)
    arrays = {"generations": np.array(generations)}
    for name, builder in builders.items():
        episode = builder.finish(problem.family, optimizer)
        arrays |= {f"{name} rows": episode.rows, f"{name} curve": episode.curve}
        arrays |= {f"{name} evaluations": np.array(episode.evaluations)}
    return arrays


def default_stop(case: Case, optimizer: str) -> dict:
    """Seed 0 again, under the host's own rule. Observing leaves the search as it was."""
    population, budget, _ = OPTIMIZERS[optimizer]
    settings = {}
    if optimizer.startswith("pymoo"):
        from pymoo.termination.default import DefaultSingleObjectiveTermination

        settings = {"termination": DefaultSingleObjectiveTermination(n_max_evals=budget)}
    job = Job(case.build(), budget, 0, partial(watch, policy="observe"), population, settings)
    return {"evaluations": report(ALL_HOSTS[optimizer](job)).evaluations}


def _cases_for(optimizer: str) -> list[Case]:
    chosen = [*cases("cec2014", 10), *cases("cec2011")]
    chosen += cases("cec2014", 30) if optimizer in _ALSO_IN_30_DIMENSIONS else []
    return [case for case in chosen if not ("cma" in optimizer and case in _ONE_DIMENSIONAL)]


def load_recorded(jobs: int = -1) -> list[Recorded]:
    tasks = [
        (case, optimizer, seed)
        for optimizer, (*_, seeds) in OPTIMIZERS.items()
        for case in _cases_for(optimizer)
        for seed in range(seeds)
    ]
    runs = cached("runs", record, tasks, jobs)
    ruled = [task[:2] for task in tasks if not task[2] and task[1].startswith(_WITH_A_DEFAULT_RULE)]
    stops = dict(zip(ruled, cached("default-rules", default_stop, ruled, jobs), strict=True))
    recorded = []
    for (case, optimizer, seed), arrays in zip(tasks, runs, strict=True):
        family = f"{case.suite}-{case.function}"
        views = {
            name: Episode(
                *(arrays[f"{name} {part}"] for part in ("rows", "curve")),
                int(arrays[f"{name} evaluations"]),
                family,
                optimizer,
            )
            for name in ("population", "best", "stream", "stream best")
        }
        views["values"] = views["population"].without_positions()
        stop = stops.get((case, optimizer), {"evaluations": views["population"].evaluations})
        known = int(stop["evaluations"]) if seed == 0 else -1
        path = _run_file(case, optimizer)
        populations = read_runs(path)[-1] if path else None
        recorded.append(Recorded(case, optimizer, views, arrays["generations"], known, populations))
    return recorded
