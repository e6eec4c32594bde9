"""Windows with the gains that followed them, as forecasters learn from them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import Generator

from runwatch.common.promise import reach
from runwatch.common.types import Array
from runwatch.encodings.checkpoint import Column
from runwatch.encodings.summary import Summary, window_rows
from runwatch.training.episodes import Episode, load_episodes

LEVELS: Array = np.r_[-12:-3:0.5, -3:2:0.1, 2:8:0.25, 8:25].round(2)
"""The gains whose chances a summary model gives, as log10(gain / scale)."""
NO_GAIN = -np.inf

_SHARDS_IN_MEMORY = 40
_SHARE_WITHOUT_POSITIONS = 0.2


class Portion(NamedTuple):
    number: int
    of: int

    def batches(self, count: int, size: int, rng: Generator) -> Iterator[tuple[float, Array]]:
        """Random batches of `count` items, each with the share of the whole pass done."""
        parts = np.array_split(rng.permutation(count), max(1, round(count / size))) if count else []
        for index, part in enumerate(parts):
            yield (self.number + index / len(parts)) / self.of, part


@dataclass(frozen=True)
class Corpus:
    """Shards of episodes on disk. Only a few are in memory at once, whatever their number."""

    shards: Sequence[Any]
    """Paths, or the bytes of such files."""

    def __iter__(self) -> Iterator[Episode]:
        return (episode for shard in self.shards for episode in load_episodes(shard))

    def thinned(self, most: int) -> Corpus:
        """At most that many shards, evenly spread."""
        return Corpus(self.shards[:: -(-len(self.shards) // most)])

    def split(self) -> tuple[Corpus, Corpus]:
        """Four fifths and one fifth of the shards. A run's episodes are always in one shard."""
        held = self.shards[-1::-5]
        return Corpus([shard for shard in self.shards if shard not in held] or held), Corpus(held)

    def shuffled(self, rng: Generator) -> Iterator[tuple[Portion, list[Episode]]]:
        """One pass, in portions. Some episodes lose their positions, as some runs have none."""
        count = -(-len(self.shards) // _SHARDS_IN_MEMORY)
        for number, chosen in enumerate(np.array_split(rng.permutation(len(self.shards)), count)):
            episodes = [
                episode.without_positions() if rng.random() < _SHARE_WITHOUT_POSITIONS else episode
                for episode in Corpus([self.shards[index] for index in chosen.tolist()])
            ]
            yield Portion(number, count), episodes


class Examples(NamedTuple):
    """Windows are kept as row numbers, so their length costs next to no memory."""

    features: Array
    """[rows, features] of many episodes, one after another."""
    first_row: Array
    """Per example, where its episode begins in `features`."""
    checkpoint: Array
    reach: Array
    """[examples, horizons]."""
    level: Array
    """The gain at each horizon as log10(gain / scale): `NO_GAIN` for none, NaN if not seen."""

    @classmethod
    def of(
        cls,
        episodes: Sequence[Episode],
        rng: Generator,
        share: float = 1,
        reaches: Array | None = None,
    ) -> Self:
        """A random `share` of the checkpoints, at the given reaches or at random ones."""
        features, parts, first_row = [], [], 0
        for episode in episodes:
            summary, spent = Summary(episode.rows), episode.rows[:, Column.EVALUATIONS]
            is_usable = (summary.scale > 0) & (spent < episode.evaluations)
            at = np.flatnonzero(is_usable & (rng.random(len(spent)) < share))
            age = spent[at, None]
            horizons = _draw_horizons(episode, at, rng) if reaches is None else age * 10**reaches
            levels = gain_levels(episode, at, horizons, summary.scale[at])
            parts.append((np.full(len(at), first_row), at, reach(horizons, age), levels))
            features.append(summary.features(np.arange(len(spent))))
            first_row += len(spent)
        starts, at_all, reach_all, level_all = map(np.concatenate, zip(*parts, strict=True))
        floats = reach_all.astype(np.float32), level_all.astype(np.float32)
        return cls(np.concatenate(features), starts, at_all, *floats)

    @property
    def size(self) -> int:
        return len(self.checkpoint)

    def windows(self, chosen: Array, steps: int) -> Array:
        return self.features[
            self.first_row[chosen, None] + window_rows(self.checkpoint[chosen], steps)
        ]


def gain_levels(episode: Episode, at: Array, horizons: Array, scale: Array) -> Array:
    """What happened after the end of a run is unknown, never "no gain"."""
    ends = episode.rows[at, Column.EVALUATIONS, None] + horizons
    gains: Array = episode.rows[at, Column.BEST, None] - episode.best_at(ends)
    with np.errstate(all="ignore"):
        decades: Array = np.log10(gains / scale[:, None])
    levels: Array = np.where(decades > LEVELS[0], decades.clip(max=LEVELS[-1]), NO_GAIN)
    return np.where(ends > episode.evaluations, np.nan, levels)


def _draw_horizons(episode: Episode, at: Array, rng: Generator) -> Array:
    """Whole generations: two log-uniform horizons, and one in the last part of the run."""
    spent, generations = episode.rows[at][:, [Column.EVALUATIONS, Column.GENERATIONS]].T[..., None]
    cost = spent / generations
    # Where a run was stopped depends on how it went, so its end must not shape the horizons.
    longest = (
        10 * generations
        if episode.censored
        else np.maximum((episode.evaluations - spent) / cost, 1)
    )
    draws = rng.random((len(at), 3))
    counts = np.hstack([longest ** draws[:, :2], longest * (1 - 0.7 * draws[:, 2:])])
    return np.maximum(np.floor(counts), 1) * cost
