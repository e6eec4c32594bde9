"""Turn the rows of one run into generations, as they arrive."""

from enum import Enum, auto

import numpy as np

from runwatch.common.types import Array
from runwatch.encodings.trace import POOL_SIZE
from runwatch.runs._batch import Batch
from runwatch.runs.logs.rows import Rows, steps
from runwatch.runs.logs.text import fault

OPENING = 6
"""How many generations it takes to tell what a log's rows are. No shorter run is stopped."""

_RESAMPLING_STEP = 0.005
_MOST_EVALUATIONS = 1e15


class Row(Enum):
    """What one row of a log is."""

    MEMBER = auto()
    EVALUATION = auto()
    GENERATION = auto()


class Grouper:
    """Only the opening decides how rows are read, so any cutting gives the same generations."""

    def __init__(self, source: str, logs_every_gain: bool) -> None:
        """`logs_every_gain` says that a gap between two counts of evaluations was a stall."""
        self._source, self._logs_every_gain = source, logs_every_gain
        self._held: list[Rows] = []
        self._previous: Rows | None = None
        self.row: Row | None = None
        self.counts_per_generation = False
        self.is_uncounted = False
        """Whether each row is the best of a generation whose cost the log does not give."""
        self._uncounted_first = 0
        self._generation, self._spent = -np.inf, 0
        self._least_gap = np.inf

    def add(self, rows: Rows) -> Batch | None:
        self._check_counts(rows)
        self._held.append(rows)
        return self._release(final=False)

    def close(self) -> Batch | None:
        return self._release(final=True) if self._held else None

    @property
    def held_values(self) -> list[float]:
        """The feasible values of the generation that is not complete yet."""
        feasible = (
            r.values if r.violation is None else r.values[r.violation <= 0] for r in self._held
        )
        return [value for values in feasible for value in values.tolist()]

    @property
    def evaluations(self) -> int:
        """All that the log shows to have been made, in generations that are complete or not."""
        if not self._held or self.counts_per_generation:
            return self._spent
        if (counts := self._held[-1].evaluations) is not None:
            return int(counts[-1]) + self._uncounted_first
        return self._spent + sum(map(len, self._held))

    def _release(self, final: bool) -> Batch | None:
        rows = Rows.joined(self._held)
        self._held = [rows]
        if self.row is None and not self._read_opening(rows, final):
            return None
        ends = self._ends(rows, final)
        if not len(ends):
            return None
        self._held = [rows[ends[-1] :]] if ends[-1] < len(rows) else []
        rows = rows[: ends[-1]]
        costs = self._costs(rows, ends)
        if self._fills_gaps(rows):
            rows, costs = self._with_stalls(rows, costs)
            ends = np.arange(1, len(rows) + 1)
        self._previous = rows[-1:]
        self._spent += int(costs.sum())
        kind = self.row is Row.MEMBER, self.is_uncounted
        return Batch(rows.values, rows.positions, rows.violation, ends, costs, *kind)

    def _read_opening(self, rows: Rows, final: bool) -> bool:
        if rows.generation is None:
            starts = np.arange(min(len(rows), OPENING))
        else:
            starts = np.flatnonzero(np.diff(rows.generation, prepend=-np.inf))[:OPENING]
        if len(starts) < OPENING and not final:
            return False
        length = starts[-1] + 1 if len(starts) == OPENING else len(rows)
        values = rows.values[starts]
        changes = np.diff(values[np.isfinite(values)])
        is_best_so_far = bool((changes <= 0).all() or (changes >= 0).all())
        counts_each_row = True
        if rows.evaluations is not None:
            added = np.diff(rows.evaluations[starts])
            falls_in_a_run = rows.generation is not None and (added < 0).any()
            mostly_rises = 2 * (added > 0).sum() > len(added) or not len(added)
            self.counts_per_generation = bool(falls_in_a_run or not mostly_rises)
            self._uncounted_first = int(rows.evaluations[0] == 0 and (added[:1] == 1).all())
            counts_each_row = bool((added == 1).all()) and not is_best_so_far
        if length > len(starts):
            self.row = Row.MEMBER
        elif rows.generation is None and counts_each_row:
            self.row = Row.EVALUATION
        else:
            self.row = Row.GENERATION
            self.is_uncounted = rows.evaluations is None and is_best_so_far
        return True

    def _ends(self, rows: Rows, final: bool) -> Array:
        """Where the generations that are complete end."""
        if self.row is Row.GENERATION:
            return np.arange(1, len(rows) + 1)
        if rows.generation is None:
            ends = np.arange(POOL_SIZE, len(rows) + 1, POOL_SIZE)
        else:
            ends = np.flatnonzero(rows.generation[1:] != rows.generation[:-1]) + 1
        return np.union1d(ends, [len(rows)]) if final else ends

    def _costs(self, rows: Rows, ends: Array) -> Array:
        is_single = self.row is Row.GENERATION
        sizes = np.ones(len(ends), np.int8) if is_single else np.diff(ends, prepend=0)
        if rows.evaluations is None:
            return sizes
        counts = rows.evaluations[ends - 1].astype(np.int64)
        if self.counts_per_generation:
            return np.where(counts == 1, sizes, counts)
        self._check_order("evaluations", rows, self._spent - self._uncounted_first)
        return np.diff(counts + self._uncounted_first, prepend=self._spent)

    def _fills_gaps(self, rows: Rows) -> bool:
        is_counted = rows.evaluations is not None and not self.counts_per_generation
        is_sparse = self.row is Row.GENERATION and rows.generation is None
        return self._logs_every_gain and is_counted and is_sparse

    def _with_stalls(self, rows: Rows, costs: Array) -> tuple[Rows, Array]:
        """A log of improvements alone hides the stalls, which are when a run would be stopped."""
        gaps = np.where(costs > 0, costs, np.inf)
        gaps[0] = np.inf if self._previous is None else min(gaps[0], self._least_gap)
        least = np.minimum.accumulate(gaps)
        self._least_gap, usual = least[-1], np.maximum(least, POOL_SIZE)
        before = self._spent + costs.cumsum() - costs
        places, stalls, costs = [], [], costs.copy()
        for row in np.flatnonzero(costs >= 2 * usual).tolist():
            done, until = int(before[row]), int(before[row] + costs[row])
            while until - done >= 2 * (step := int(max(usual[row], _RESAMPLING_STEP * done))):
                places.append(row)
                stalls.append(step)
                done += step
            costs[row] = until - done
        if not places:
            return rows, costs
        # A stall repeats the row before it, which may have been released already.
        known = Rows.joined([self._previous or rows[:1], rows])
        chosen = np.insert(np.arange(1, len(rows) + 1), places, places)
        return known[chosen], np.insert(costs, places, stalls)

    def _check_counts(self, rows: Rows) -> None:
        for role, lowest in (("generation", -_MOST_EVALUATIONS), ("evaluations", 0)):
            if (counts := getattr(rows, role)) is not None:
                is_count = (counts >= lowest) & (counts < _MOST_EVALUATIONS)
                if not is_count.all():
                    line, option = rows.lines[is_count.argmin()], f"--{role}-column none"
                    raise fault(
                        self._source,
                        line,
                        f"the {role} column has no count. Fill it in, or pass {option}.",
                    )
        if rows.generation is not None:
            self._check_order("generation", rows, self._generation)
            self._generation = rows.generation.item(-1)

    def _check_order(self, role: str, rows: Rows, before: float) -> None:
        falls = steps(np.less, getattr(rows, role), before)
        if falls.any():
            raise fault(
                self._source,
                rows.lines[falls.argmax()],
                f"the {role} column goes back. Sort the rows by it. If the file holds several "
                "runs, name their column with --run-column, or repeat the header above each. "
                f"If it is no count, pass --{role}-column none.",
            )
