"""Reduce a stream of populations to a short table of checkpoints.

Checkpoints lie a fixed share of the run's age apart. The table therefore grows with the
logarithm of the run's length, and a window of rows covers the same share of any run.
"""

import copy
import math

import numpy as np

from runwatch.common.checkpoint import saved
from runwatch.common.types import Array, Kind
from runwatch.encodings.checkpoint import Column, Moment, Precedent, describe

CHECKPOINT_SPACING = 1.04
SMALLEST_POPULATION = 4
POOL_SIZE = 10
"""Updates too small to be a population are pooled until they hold this many evaluations."""

_MOST_WAITING_NUMBERS = 50_000


@saved
class Trace:
    """The checkpoints of one uninterrupted search.

    A checkpoint is described only once the table is read, or enough of them wait. A run that is
    far from any decision so pays for them in bursts, while the processor's caches are warm.
    """

    evident_kind: Kind | None = None
    """What the updates alone show of the optimizer."""

    def __init__(self) -> None:
        self.evaluations = 0
        self.generations = 0
        self.best = math.inf
        self.first_spread = 0.0
        """The first non-zero robust spread of the values; 0 while all have been equal."""
        self.latest_gain = math.inf
        """Between the last two checkpoints."""
        self.best_only = True
        """Whether every value so far could have come from a log of the best value."""
        self.evident_kind = "generational"
        self._improvements = 0
        self._improved_at = 0
        self._longest_stall = 0
        self._pool: list[Array] = []
        self._pooled_evaluations = 0
        self._next_checkpoint = 0.0
        self._best_at_checkpoint = math.inf
        self._latest: tuple[Array, Array | None] = np.empty(0), None
        self._waiting: tuple[Moment, ...] = ()
        self._table = np.empty((0, len(Column)))
        self._precedent = Precedent()

    def __len__(self) -> int:
        return len(self._table) + len(self._waiting)

    @property
    def rows(self) -> Array:
        """The checkpoints so far, a row each, laid out by `Column`."""
        if self._waiting:
            self._describe_waiting()
        return self._table

    @property
    def leading_position(self) -> Array | None:
        """Of the best member of the latest generation."""
        values, positions = self._latest
        return None if positions is None else positions[values.argmin()]

    def add(
        self, values: Array, positions: Array | None, evaluations: int, is_whole: bool = False
    ) -> bool:
        """Take one generation, and say whether it became a checkpoint.

        `values` are minimised, with `inf` for every failure. Both arrays are kept, not copied.
        """
        if not is_whole and evaluations < SMALLEST_POPULATION and len(values) < SMALLEST_POPULATION:
            self._pool.append(values)
            self._pooled_evaluations += evaluations or 1
            if self._pooled_evaluations < POOL_SIZE:
                return False
            values, positions = np.concatenate(self._pool), None
            evaluations, self._pool, self._pooled_evaluations = self._pooled_evaluations, [], 0
        self.evaluations += evaluations or 1
        self.generations += 1
        if len(values) > 1:
            self.evident_kind = None
        if self.best_only:
            self.best_only = positions is None and (len(values) == 1 or values.max() <= self.best)
        self._note_lowest(values.item(values.argmin()))
        self._latest = values, positions
        if self.evaluations < self._next_checkpoint or self.best == math.inf:
            return False
        self._add_checkpoint((values if positions is None else positions).size)
        return True

    @property
    def room(self) -> float:
        """Fewer evaluations than this bring no checkpoint. 0 while a pool is half full."""
        return 0 if self._pool else self._next_checkpoint - self.evaluations

    def skip(self, values: Array, ends: Array, costs: Array) -> None:
        """As `add` for many generations end to end, within `room` and too large to be pooled.

        The next generation must be added as usual, since none of these becomes the latest.
        """
        starts, are_single = np.concatenate([[0], ends[:-1]]), len(ends) == len(values)
        lowest = values if are_single else np.minimum.reduceat(values, starts)
        best = np.minimum.accumulate(np.append(self.best, lowest))
        if not are_single:
            self.evident_kind = None
        if self.best_only and not are_single:
            is_old = np.maximum.reduceat(values, starts) <= best[:-1]
            self.best_only = bool((is_old | (ends - starts == 1)).all())
        spent = self.evaluations + np.maximum(costs, 1).cumsum()
        if len(improved_at := spent[best[1:] < best[:-1]]):
            stall = int(np.diff(improved_at, prepend=self._improved_at).max())
            self._longest_stall = max(self._longest_stall, stall)
            self._improvements += len(improved_at)
            self._improved_at, self.best = improved_at.item(-1), best.item(-1)
        self.evaluations = spent.item(-1)
        self.generations += len(ends)

    def rows_until_now(self) -> Array:
        """`rows`, with the last checkpoint moved forward to the latest generation."""
        rows = self.rows
        if len(rows) and rows[-1, Column.GENERATIONS] < self.generations:
            replaced_and_drift = [Column.REPLACED, Column.DRIFT]
            rows = np.vstack([rows[:-1], describe(self._now(), self._precedent)[0]])
            # These two are measured over a whole interval between checkpoints.
            rows[-1, replaced_and_drift] = self.rows[-1, replaced_and_drift]
        return rows

    def as_of(self, checkpoint: int) -> Trace:
        """For reading only: the trace when that checkpoint had just been added."""
        then, rows = copy.copy(self), self.rows[: checkpoint + 1]
        then._table, then._waiting = rows, ()
        then.evaluations = int(rows.item(-1, Column.EVALUATIONS))
        then.generations = int(rows.item(-1, Column.GENERATIONS))
        then.best = rows.item(-1, Column.BEST)
        then.first_spread = rows.item(-1, Column.FIRST_SPREAD)
        then.latest_gain = rows.item(-2, Column.BEST) - then.best if checkpoint else math.inf
        return then

    def _note_lowest(self, lowest: float) -> None:
        if lowest < self.best:
            if self._improvements:
                self._longest_stall = max(self._longest_stall, self.evaluations - self._improved_at)
            self.best, self._improved_at = lowest, self.evaluations
            self._improvements += 1

    def _now(self) -> Moment:
        history = self._improvements, self._improved_at, self._longest_stall
        counts = self.evaluations, self.generations
        return Moment(*counts, self.best, *history, *self._latest, self.best_only)

    def _add_checkpoint(self, numbers: int) -> None:
        self._waiting += (self._now(),)
        self._next_checkpoint = self.evaluations * CHECKPOINT_SPACING
        self.latest_gain, self._best_at_checkpoint = self._best_at_checkpoint - self.best, self.best
        if not self.first_spread or numbers * len(self._waiting) > _MOST_WAITING_NUMBERS:
            self._describe_waiting()

    def _describe_waiting(self) -> None:
        rows, precedent = [], self._precedent
        for moment in self._waiting:
            row, precedent = describe(moment, precedent)
            rows.append(row)
        # Nothing is changed in place, so a shallow copy of a trace is a snapshot.
        self._table, self._waiting = np.concatenate([self._table, rows]), ()
        self._precedent, self.first_spread = precedent, precedent.first_spread
