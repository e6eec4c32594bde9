"""A finished run, reduced to what training and scoring need."""

import io
import json
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import groupby
from pathlib import Path
from typing import Self

import numpy as np

from runwatch.common.files import replacing
from runwatch.common.types import Array, Kind
from runwatch.encodings.checkpoint import Column
from runwatch.encodings.trace import Trace
from runwatch.runs import Run

FEWEST_ROWS = 4
SHORT_BUDGET = 3000


@dataclass(frozen=True)
class Episode:
    rows: Array
    """The checkpoints, as `Trace.rows`."""
    curve: Array
    """The evaluations and the new best value at every improvement, a row each."""
    evaluations: int
    family: str
    optimizer: str
    kind: Kind | None = None
    censored: bool = False
    """Whether something ended the run before its budget."""
    evident_kind: Kind | None = None
    """What the updates show of the optimizer, where nobody states its kind."""

    @property
    def known_kind(self) -> Kind | None:
        return self.kind or self.evident_kind

    @property
    def is_short(self) -> bool:
        return self.evaluations <= SHORT_BUDGET

    def best_at(self, evaluations: Array | float) -> Array:
        return self.curve[np.searchsorted(self.curve[:, 0], evaluations, "right") - 1, 1]

    def cut(self, budget: int) -> Self:
        """The run that a smaller budget would have given."""
        rows = self.rows[self.rows[:, Column.EVALUATIONS] <= budget]
        curve = self.curve[self.curve[:, 0] <= budget]
        return replace(self, rows=rows, curve=curve, evaluations=budget)

    def shifted(self, offset: float) -> Self:
        """The same run on an objective with `offset` added."""
        rows = self.rows.copy()
        rows[:, [Column.BEST, *range(Column.LOWEST, Column.HIGHEST + 1)]] += offset
        return replace(self, rows=rows, curve=self.curve + np.array([0, offset]))

    def without_positions(self) -> Self:
        rows = self.rows.copy()
        rows[:, Column.DIMENSION :] = 0
        return replace(self, rows=rows)


class EpisodeBuilder:
    """Feeds generations to the same `Trace` as a live run does."""

    def __init__(self) -> None:
        self.trace = Trace()
        self._curve = [(0, np.inf)]

    def add(
        self, values: Array, positions: Array | None, evaluations: int, is_whole: bool = False
    ) -> None:
        self.trace.add(values, positions, evaluations, is_whole)
        if self.trace.best < self._curve[-1][1]:
            self._curve.append((self.trace.evaluations, self.trace.best))

    def finish(self, family: str, optimizer: str, kind: Kind | None = None) -> Episode:
        trace, curve = self.trace, np.array(self._curve)
        labels = family, optimizer, kind, False, trace.evident_kind
        return Episode(trace.rows.copy(), curve, trace.evaluations, *labels)


def episodes_of(run: Run, family: str) -> list[Episode]:
    """Each search of a stored run, as it was seen and as a log of its best value."""
    episodes, restarts = [], set(run.restarts)
    numbered = enumerate(run.generations())
    for search, generations in groupby(numbered, lambda pair: sum(r <= pair[0] for r in restarts)):
        seen, logged = EpisodeBuilder(), EpisodeBuilder()
        for _, generation in generations:
            ranked = generation.ranked(bool(run.maximize))
            cost = generation.evaluations, generation.is_whole
            if not ranked.violation:
                seen.add(ranked.followed, generation.positions, *cost)
                logged.add(np.array([seen.trace.best]), None, *cost)
            elif seen.trace.generations:
                seen.add(ranked.followed + np.inf, generation.positions, *cost)
        censored = run.censored or search < len(restarts)
        for builder in [seen] if seen.trace.best_only else [seen, logged]:
            if len(builder.trace) >= FEWEST_ROWS:
                episode = builder.finish(family, run.host, run.kind)
                episodes.append(replace(episode, censored=censored))
    return episodes


def save_episodes(path: Path, episodes: Sequence[Episode]) -> None:
    labels = [[getattr(e, field.name) for field in fields(e)[2:]] for e in episodes]
    with replacing(path) as scratch:
        np.savez(
            scratch,
            rows=np.concatenate([episode.rows for episode in episodes]),
            curves=np.concatenate([episode.curve for episode in episodes]),
            ends=np.cumsum([(len(e.rows), len(e.curve)) for e in episodes], axis=0),
            labels=json.dumps(labels),
        )


def load_episodes(source: Path | bytes) -> list[Episode]:
    with np.load(io.BytesIO(source) if isinstance(source, bytes) else source) as stored:
        rows = np.split(stored["rows"], stored["ends"][:-1, 0])
        curves = np.split(stored["curves"], stored["ends"][:-1, 1])
        labels = json.loads(stored["labels"].item())
    return [Episode(r, c, *label) for r, c, label in zip(rows, curves, labels, strict=True)]
