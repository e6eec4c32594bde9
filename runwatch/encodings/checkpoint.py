"""What is kept of one population: a row of quantiles, counts and widths."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from runwatch.common.checkpoint import saved
from runwatch.common.types import Array, View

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


_NO_POSITIONS: tuple[float, ...] = (0.0,) * (len(Column) - Column.DIMENSION)


def view_of(row: Array) -> View:
    if row.item(Column.DIMENSION):
        return "population"
    return "values" if row.item(Column.SIZE) > 1 else "best"


@saved
class Moment(NamedTuple):
    """A generation that has yet to be described. The fields up to `longest_stall` are columns."""

    evaluations: int
    generations: int
    best: float
    improvements: int
    improved_at: int
    longest_stall: int
    values: Array
    positions: Array | None
    best_only: bool


@saved
class Precedent(NamedTuple):
    """What a checkpoint takes over from those before it."""

    first_best: float | None = None
    first_spread: float = 0.0
    ordered: Array = np.array([np.inf])
    centre: Array | None = None
    widest_variance: Array = np.empty(0)


def describe(moment: Moment, before: Precedent) -> tuple[tuple[float, ...], Precedent]:
    """One row, and the precedent of the next."""
    evaluations, generations, best, *history, values, positions, best_only = moment
    best = min(max(best, -_LARGEST), _LARGEST)
    ordered = np.array([best]) if best_only else np.sort(values)
    size = len(ordered)
    if ordered[-1] > _LARGEST or ordered[0] < -_LARGEST:
        ordered = ordered[ordered < np.inf].clip(-_LARGEST, _LARGEST)
    finite = len(ordered)
    if not finite:
        ordered = np.array([best])
    shape = _describe_values(ordered, before.ordered, finite / size)
    first_best = best if before.first_best is None else before.first_best
    # The lower quartile comes first because penalties inflate the upper values.
    spread = before.first_spread or next(
        (value - best for value in (*shape[2:6], first_best) if value > best), 0.0
    )
    layout, centre, widest = _NO_POSITIONS, None, before.widest_variance
    if positions is not None and finite > 1:
        elite = values <= max(ordered[max(1, finite // 4)], -_LARGEST)
        layout, centre, widest = _describe_positions(positions, elite, before.centre, widest)
    row = (evaluations, generations, best, *history, spread, size, *shape, *layout)
    return row, Precedent(first_best, spread, ordered, centre, widest)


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
