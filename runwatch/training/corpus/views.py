"""One run as its host shows it, and as a poorer log of it would."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from runwatch.common.types import Array, Kind
from runwatch.encodings.checkpoint import Column, view_of
from runwatch.encodings.trace import POOL_SIZE
from runwatch.training.corpus.costly import INFEASIBLE
from runwatch.training.corpus.problem import Problem
from runwatch.training.corpus.variants import STREAM_LENGTH, log_uniform, pick
from runwatch.training.episodes import FEWEST_ROWS, Episode, EpisodeBuilder

_LOGS = *["best", "uncounted", "stream"] * 2, "pooled", "stream best"
"""The best of each generation, with its cost or without, or told as if it were one evaluation;
or every evaluation, or the best so far after each."""
_FEWEST_LINES, _MOST_LINES = 15, 200


def stream_of(values: Array, is_best_only: bool) -> EpisodeBuilder:
    """Single evaluations, pooled as a live run pools them."""
    builder, values = EpisodeBuilder(), np.where(np.isfinite(values), values, np.inf)
    values = np.minimum.accumulate(values) if is_best_only else values
    for block in values[: len(values) // POOL_SIZE * POOL_SIZE].reshape(-1, POOL_SIZE):
        builder.add(block, None, POOL_SIZE)
    return builder


def sparse_logs(episodes: list[Episode], rng: Generator) -> Iterator[Episode]:
    """Of some populations, the best value as a job prints it every so many generations."""
    for episode in episodes:
        last = episode.rows[-1]
        generations = episode.evaluations * last[Column.GENERATIONS] / last[Column.EVALUATIONS]
        if view_of(last) != "population" or generations < 4 * _FEWEST_LINES or rng.random() < 0.4:
            continue
        lines = round(log_uniform(_FEWEST_LINES, min(generations / 2, _MOST_LINES), rng))
        builder, gap = EpisodeBuilder(), episode.evaluations // lines
        cost = pick([gap, 1], rng)
        for best in episode.best_at(gap * np.arange(1, lines + 1)):
            builder.add(np.array([best]), None, cost, is_whole=True)
        if len(builder.trace) >= FEWEST_ROWS:
            yield builder.finish(episode.family, episode.optimizer, episode.kind)


class Views:
    def __init__(self, problem: Problem, rng: Generator) -> None:
        self.problem = replace(problem, evaluate=self._evaluate)
        self._objective = problem.evaluate
        self._log = pick(_LOGS, rng)
        self._stream: list[Array] = []
        self._streamed = 0
        self._population, self._logged = EpisodeBuilder(), EpisodeBuilder()
        self._steps = EpisodeBuilder()

    def _evaluate(self, points: Array) -> Array:
        values = self._objective(points)
        if self._streamed < STREAM_LENGTH:
            self._stream.append(values)
            self._streamed += len(values)
        return values

    def observe(self, values: Array, positions: Array | None, evaluations: int) -> None:
        self._population.add(_feasible(values), positions, evaluations)
        if not self._log.startswith("stream"):
            counted = evaluations if self._log == "best" else 1
            best = np.array([self._population.trace.best])
            self._logged.add(best, None, counted, is_whole=self._log == "uncounted")

    def observe_step(self, value: float) -> None:
        """A sequential optimizer's own progress line, such as one for each hop."""
        self._steps.add(_feasible(np.array([value])), None, 1, is_whole=True)

    def episodes(self, optimizer: str, kind: Kind | None) -> list[Episode]:
        seen, logged = self._population, self._logged
        values = _feasible(np.concatenate(self._stream))
        if not seen.trace.generations:
            seen, logged = stream_of(values, False), stream_of(values, True)
        elif self._log.startswith("stream"):
            logged = stream_of(values, self._log.endswith("best"))
        built = (
            each.finish(self.problem.family, optimizer, kind)
            for each in (seen, logged, self._steps)
        )
        return [episode for episode in built if len(episode.rows) >= FEWEST_ROWS]


def _feasible(values: Array) -> Array:
    return np.where(values < INFEASIBLE, values, np.inf)
