"""Reduce a stream of populations to a short table of checkpoints.

Checkpoints lie a fixed share of the run's age apart. The table therefore grows with the
logarithm of the run's length, and a window of rows covers the same share of any run.
"""

import math
from enum import IntEnum

import numpy as np

from runwatch._types import Array, View

CHECKPOINT_SPACING = 1.04
SMALLEST_POPULATION = 4
POOL_SIZE = 10
"""Updates too small to be a population are pooled until they hold this many evaluations."""

_LARGEST = 1e300  # Differences between values this large still fit a float.


class Column(IntEnum):
    """What a checkpoint holds. Values are minimised and in the objective's own unit."""

    EVALUATIONS = 0
    GENERATIONS = 1
    BEST = 2
    IMPROVEMENTS = 3  # generations that lowered the best value
    IMPROVED_AT = 4  # evaluations at the latest of them
    LONGEST_STALL = 5  # evaluations between two of them
    FIRST_SPREAD = 6
    SIZE = 7
    LOWEST = 8
    DECILE = 9
    QUARTILE = 10
    MEDIAN = 11
    UPPER_QUARTILE = 12
    HIGHEST = 13
    FINITE = 14  # share of the members
    DISTINCT = 15  # share of the finite values
    TIED = 16  # share of them equal to the lowest
    REPLACED = 17  # share of them absent at the previous checkpoint
    DIMENSION = 18  # 0 without positions
    WIDTH = 19  # root mean square over the variables of their spread over their widest spread
    NARROWEST = 20
    WIDEST = 21
    ELITE_WIDTH = 22  # as WIDTH, for the best quarter
    ELITE_OFFSET = 23  # from the centre of all to the centre of the best quarter
    DRIFT = 24  # of the centre since the previous checkpoint


_NO_POSITIONS = (0.0,) * (len(Column) - Column.DIMENSION)


def view_of(row: Array) -> View:
    if row.item(Column.DIMENSION):
        return "population"
    return "values" if row.item(Column.SIZE) > 1 else "best"


class Trace:
    """The checkpoints of one uninterrupted search."""

    def __init__(self) -> None:
        self.evaluations = 0
        self.generations = 0
        self.best = math.inf
        self.first_spread = 0.0
        """The first non-zero robust spread of the values; 0 while all have been equal."""
        self.best_only = True
        """Whether every value so far could have come from a log of the best value."""
        self._improvements = 0
        self._improved_at = 0
        self._longest_stall = 0
        self._pool: list[Array] = []
        self._pooled_evaluations = 0
        self._next_checkpoint = 0.0
        self._table = np.empty((64, len(Column)))
        self._length = 0
        self._latest: tuple[Array, Array | None] | None = None
        self._sorted_before = np.array([np.inf])
        self._centre_before: Array | None = None
        self._widest_variance = np.empty(0)

    def __len__(self) -> int:
        return self._length

    @property
    def rows(self) -> Array:
        """The checkpoints so far, a row each, laid out by `Column`."""
        return self._table[: self._length]

    def add(self, values: Array, positions: Array | None, evaluations: int) -> bool:
        """Take one generation, and say whether it became a checkpoint.

        `values` are minimised, with `inf` for every failure. Both arrays are kept, not copied.
        """
        if evaluations < SMALLEST_POPULATION and len(values) < SMALLEST_POPULATION:
            self._pool.append(values)
            self._pooled_evaluations += evaluations or 1
            if self._pooled_evaluations < POOL_SIZE:
                return False
            values, positions = np.concatenate(self._pool), None
            evaluations, self._pool, self._pooled_evaluations = self._pooled_evaluations, [], 0
        self.evaluations += evaluations or 1
        self.generations += 1
        if self.best_only:
            self.best_only = positions is None and (len(values) == 1 or values.max() <= self.best)
        self._note_lowest(values.item(values.argmin()))
        self._latest = values, positions
        if self.evaluations < self._next_checkpoint or self.best == math.inf:
            return False
        self._add_checkpoint(values, positions)
        return True

    def rows_until_now(self) -> Array:
        """`rows`, with the last checkpoint moved forward to the latest generation."""
        rows = self.rows.copy()
        if self._latest and len(rows) and rows[-1, Column.GENERATIONS] < self.generations:
            replaced_and_drift = [Column.REPLACED, Column.DRIFT]
            rows[-1] = self._describe(*self._latest)[0]
            # These two are measured over a whole interval between checkpoints.
            rows[-1, replaced_and_drift] = self.rows[-1, replaced_and_drift]
        return rows

    def _note_lowest(self, lowest: float) -> None:
        if lowest < self.best:
            if self._improvements:
                self._longest_stall = max(self._longest_stall, self.evaluations - self._improved_at)
            self.best, self._improved_at = lowest, self.evaluations
            self._improvements += 1

    def _add_checkpoint(self, values: Array, positions: Array | None) -> None:
        if self._length == len(self._table):
            self._table = np.concatenate([self._table, np.empty_like(self._table)])
        row, self._sorted_before, self._centre_before, self._widest_variance = self._describe(
            values, positions
        )
        self._table[self._length] = row
        self._length += 1
        self._next_checkpoint = self.evaluations * CHECKPOINT_SPACING
        self.first_spread = row[Column.FIRST_SPREAD]

    def _describe(
        self, values: Array, positions: Array | None
    ) -> tuple[tuple[float, ...], Array, Array | None, Array]:
        """One row, and what the next checkpoint compares itself with."""
        best = min(max(self.best, -_LARGEST), _LARGEST)
        ordered = np.array([best]) if self.best_only else np.sort(values)
        size = len(ordered)
        if ordered[-1] > _LARGEST or ordered[0] < -_LARGEST:
            ordered = ordered[ordered < np.inf].clip(-_LARGEST, _LARGEST)
        finite = len(ordered)
        if not finite:
            ordered = np.array([best])
        shape = _describe_values(ordered, self._sorted_before, finite / size)
        spread = self.first_spread
        if not spread:
            # The lower quartile comes first because penalties inflate the upper values.
            above = (*shape[2:6], self._table.item(0, Column.BEST) if self._length else best)
            spread = next((value - best for value in above if value > best), 0.0)
        history = self._improvements, self._improved_at, self._longest_stall, spread
        row = (self.evaluations, self.generations, best, *history, size, *shape)
        if positions is None or finite < 2:
            return (*row, *_NO_POSITIONS), ordered, None, self._widest_variance
        elite = values <= max(ordered[max(1, finite // 4)], -_LARGEST)
        layout, centre, widest = _describe_positions(
            positions, elite, self._centre_before, self._widest_variance
        )
        return (*row, *layout), ordered, centre, widest


def _describe_values(ordered: Array, before: Array, finite_share: float) -> tuple[float, ...]:
    count, at = len(ordered), ordered.item
    known = before.take(before.searchsorted(ordered), mode="clip") == ordered
    return (
        at(0),
        at(count // 10),
        at(count // 4),
        at(count // 2),
        at(3 * count // 4),
        at(-1),
        finite_share,
        (1 + int(np.count_nonzero(ordered[1:] != ordered[:-1]))) / count,
        int(ordered.searchsorted(at(0), "right")) / count,
        1 - int(np.count_nonzero(known)) / count,
    )


@np.errstate(all="ignore")  # Diverged positions give NaN, which the features read as "unknown".
def _describe_positions(
    positions: Array, elite: Array, centre_before: Array | None, widest: Array
) -> tuple[tuple[float, ...], Array, Array]:
    """Each variable is measured against its own widest spread, so units do not matter."""
    size, dimension = positions.shape
    weights = np.empty((2, size))
    weights[0] = 1 / size
    weights[1] = elite / max(1, int(np.count_nonzero(elite)))
    # Measuring from an elite member keeps the variances exact in a collapsed population.
    origin = positions[elite.argmax()]
    offsets = positions - origin
    means = weights @ offsets
    offsets *= offsets
    variances = weights @ offsets - means * means
    centre = origin + means[0]
    if len(widest) != dimension:
        widest, centre_before = np.full(dimension, 1e-290), None
    widest = np.maximum(widest, variances[0])
    squares = np.empty((4, dimension))
    squares[:2] = variances
    squares[2] = means[1] - means[0]
    squares[3] = 0.0 if centre_before is None else centre - centre_before
    squares[2:] *= squares[2:]
    squares /= widest
    moving = squares[0][widest > 1e-290]  # Fixed variables say nothing about convergence.
    if not len(moving):
        return _NO_POSITIONS, centre, widest
    width, *rest = (abs(total / len(moving)) ** 0.5 for total in squares.sum(axis=1).tolist())
    extremes = abs(moving.item(moving.argmin())) ** 0.5, abs(moving.item(moving.argmax())) ** 0.5
    return (len(moving), width, *extremes, *rest), centre, widest
