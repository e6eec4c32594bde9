"""Build the corpus of episodes from a seed, in shards that are kept between attempts."""

import warnings
import zlib
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.random import Generator

from runwatch import watch
from runwatch.common.errors import unknown
from runwatch.common.types import Array
from runwatch.encodings.trace import POOL_SIZE
from runwatch.training.corpus import variants
from runwatch.training.corpus.families import Split, draw_problem
from runwatch.training.corpus.hosts import HOSTS, Job, Tap
from runwatch.training.corpus.problem import Problem
from runwatch.training.corpus.variants import Observer
from runwatch.training.episodes import FEWEST_ROWS, Episode, EpisodeBuilder, save_episodes
from runwatch.training.examples import Corpus
from runwatch.training.workers import Workers

RUNS_PER_SHARD = 50

_HELD_OUT_SHARE = 0.35
_STREAM_LENGTH = 20_000
_COST_LIMIT = 4e6  # evaluations * (dimension + 10), which keeps a run near a second
_HOST_SIZES = {
    "scipy": (150, 50_000),
    "nevergrad": (20, 8000),
    "pymoo": (50, 30_000),
    "pyswarms": (30, 100_000),
    "pycma": (12, 20_000),
}
"""A typical population, and the evaluations that the host's own overhead leaves affordable."""


class _Views:
    """One run as its host shows it, and as a poorer log of it would."""

    def __init__(self, problem: Problem, rng: Generator) -> None:
        self.problem = replace(problem, evaluate=self._evaluate)
        self._objective = problem.evaluate
        self._log = variants.pick(["best", "best", "uncounted best", "stream", "stream best"], rng)
        self._stream: list[Array] = []
        self._streamed = 0
        self._population, self._logged = EpisodeBuilder(), EpisodeBuilder()

    def _evaluate(self, points: Array) -> Array:
        values = self._objective(points)
        if self._streamed < _STREAM_LENGTH:
            self._stream.append(values)
            self._streamed += len(values)
        return values

    def observe(self, values: Array, positions: Array | None, evaluations: int) -> None:
        self._population.add(values, positions, evaluations)
        if not self._log.startswith("stream"):
            counted = evaluations if self._log == "best" else 1
            self._logged.add(np.array([self._population.trace.best]), None, counted)

    def episodes(self, optimizer: str) -> list[Episode]:
        if self._log.startswith("stream") or not self._population.trace.generations:
            self._log_stream()
        built = [b.finish(self.problem.family, optimizer) for b in (self._population, self._logged)]
        return [episode for episode in built if len(episode.rows) >= FEWEST_ROWS]

    def _log_stream(self) -> None:
        stream = np.concatenate(self._stream)
        stream = np.where(np.isfinite(stream), stream, np.inf)
        if self._log.endswith("best"):
            stream = np.minimum.accumulate(stream)
        for block in stream[: len(stream) // POOL_SIZE * POOL_SIZE].reshape(-1, POOL_SIZE):
            self._logged.add(block, None, POOL_SIZE)


def draw_run(optimizer: str, split: Split, rng: Generator) -> list[Episode]:
    views = _Views(draw_problem(split, rng), rng)
    problem = views.problem
    affordable = _COST_LIMIT / (problem.dimension + 10)
    generations = variants.log_uniform(60, 3000, rng) * (8 if rng.random() < 0.02 else 1)
    if optimizer in variants.STEPPERS:
        stepper = variants.STEPPERS[optimizer](problem, rng)
        size = len(stepper.values)
        budget = size * max(60, int(min(generations, affordable / size)))
        variants.run_stepper(stepper, budget, views.observe)
    elif optimizer == "local search":
        variants.run_local_searches(problem, 200 + int(min(generations, 2000) * 2), rng)
    else:
        _run_host(optimizer, problem, generations, affordable, rng, views.observe)
    return views.episodes(optimizer)


def _run_host(
    name: str,
    problem: Problem,
    generations: float,
    affordable: float,
    rng: Generator,
    observe: Observer,
) -> None:
    """Half of the runs keep the host's defaults."""
    usual_size, most_evaluations = _HOST_SIZES[name.partition("-")[0]]
    population, settings = None, {}
    if name == "scipy-de":
        usual_size = min(15 * problem.dimension, 450)
        population = usual_size
        settings = variants.pick([{}, {"updating": "immediate", "vectorized": False}], rng)
    if rng.random() < 0.5 and not name.startswith("nevergrad"):
        population = usual_size = round(usual_size * variants.log_uniform(0.3, 1.5, rng)) + 5
    if name == "pyswarms":
        settings = dict(
            zip(("w", "c1", "c2"), variants.pick(variants.SWARMS[:-1], rng), strict=True)
        )
    budget = max(60 * usual_size, int(min(generations * usual_size, affordable, most_evaluations)))
    attach = partial(watch, policy=Tap(observe=observe))
    HOSTS[name](Job(problem, budget, int(rng.integers(2**31)), attach, population, settings))


def build_shard(path: Path, optimizer: str, split: Split, runs: int, seed: int) -> None:
    """Each shard draws from a stream of its own, named by its file."""
    streams = np.random.default_rng([seed, zlib.crc32(path.stem.encode())]).spawn(runs)
    with warnings.catch_warnings(action="ignore"):  # Overflow and NaN are there on purpose.
        episodes = [episode for rng in streams for episode in draw_run(optimizer, split, rng)]
    save_episodes(path, episodes)


def build_corpus(
    folder: Path, runs: Mapping[str, int], seed: int, workers: Workers
) -> dict[Split, Corpus]:
    """`runs` of each optimizer on the training families, and 35% as many on the held-out ones."""
    known = [*variants.STEPPERS, "local search", *HOSTS]
    if strangers := [name for name in runs if name not in known]:
        raise unknown("optimizer", strangers[0], known)
    shares: dict[Split, float] = {"train": 1, "held-out": _HELD_OUT_SHARE}
    tasks = [
        (folder / f"{split}-{name.replace(' ', '-')}-{number}.npz", name, split, size, seed)
        for name, count in runs.items()
        for split, share in shares.items()
        for number, size in enumerate(_shard_sizes(max(1, round(count * share))))
    ]
    list(
        workers.map(
            build_shard, [task for task in tasks if not task[0].exists()], "Collecting runs"
        )
    )
    return {
        split: Corpus(sorted(task[0] for task in tasks if task[2] == split)) for split in shares
    }


def _shard_sizes(runs: int) -> list[int]:
    return [min(RUNS_PER_SHARD, runs - start) for start in range(0, runs, RUNS_PER_SHARD)]
