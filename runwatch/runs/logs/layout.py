"""What tables and records share: turning cells into rows."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from runwatch.common.types import Array
from runwatch.runs.logs.columns import NO_COLUMN, Columns, Roles, choose
from runwatch.runs.logs.formats import Format
from runwatch.runs.logs.numbers import DecimalMarks, excess, number
from runwatch.runs.logs.rows import Rows


class Layout(ABC):
    """Reads the lines of a log whose format and columns are known."""

    has_headers = False
    delimiter = ""

    def __init__(self, source: str, format: Format, roles: Roles) -> None:
        self.source, self.format, self.roles = source, format, roles
        self.numeric = list(roles.numeric)
        self._feasible = None
        if format.feasible and roles.names[roles.value] == format.value:
            self._feasible = roles.names.index(format.feasible)
            self.numeric.append(self._feasible)
        self._marks = {
            place: DecimalMarks(source, roles.names[place], self.delimiter == ";")
            for place in self.numeric
        }
        self._skipped, self._first_skipped = 0, 0
        self.next_line = 1
        self.section = 0
        self.below_header = False
        """Whether a repeated header has been read, and no row since."""

    @abstractmethod
    def read(self, text: str) -> Rows:
        """The rows in some whole lines, the first of which is line `next_line`."""

    def check(self) -> None:
        """Refuse numbers that all the lines so far have left ambiguous."""
        for marks in self._marks.values():
            if doubt := marks.doubt():
                raise doubt

    def notes(self) -> Iterator[str]:
        if self.format.note:
            yield self.format.note
        if self._skipped and not self.format.is_console and self.format.layout != "pattern":
            count, first = self._skipped, self._first_skipped
            yield f"Lines skipped as other text: {count:,}, from line {first}."

    def _skip(self, line: int) -> None:
        self._skipped += 1
        self._first_skipped = self._first_skipped or line

    def _rows(self, cells: Mapping[int, Array], lines: Array, section: Array) -> Rows:
        """`cells` holds numbers, or strings that `number` can read."""
        roles = self.roles
        numbers = {place: self._numbers(place, cells[place], lines) for place in self.numeric}
        values, is_feasible = numbers[roles.value], None
        if self.format.failure < np.inf:
            values = np.where(values < self.format.failure, values, np.inf)
        if self._feasible is not None:
            is_feasible = np.isfinite(numbers[self._feasible])
            values = np.where(is_feasible, numbers[self._feasible], values)
        positions = [numbers[place] for place in roles.positions]
        violations = [[excess(cell) for cell in cells[place]] for place in roles.violations]
        rows = Rows(
            lines,
            values,
            section,
            positions=np.stack(positions, axis=1) if positions else None,
            violation=np.sum(violations, axis=0, dtype=float) if violations else None,
            generation=None if roles.generation is None else numbers[roles.generation],
            evaluations=None if roles.evaluations is None else numbers[roles.evaluations],
            run=reduce(add, [cells[place] for place in roles.runs]) if roles.runs else None,
            is_feasible=is_feasible,
        )
        if roles.state is None:
            return rows
        return rows[np.array([s.strip().lower() == "complete" for s in cells[roles.state]], bool)]

    def _numbers(self, place: int, cells: Array, lines: Array) -> Array:
        self._marks[place].see(cells, lines)
        if cells.dtype == object:
            return np.array([number(cell) for cell in cells], float)
        return cells.astype(float, copy=False)


def roles_in(names: Sequence[str], format: Format, given: Columns, maximize: bool) -> Roles:
    """The user's choice comes first, then the format's, then the usual names."""

    def matching(pattern: str | None) -> list[str]:
        return [name for name in names if pattern and re.fullmatch(pattern, name)]

    declared: dict = {
        role: found[0]
        for role in ("value", "evaluations")
        if not getattr(given, role) and (found := matching(getattr(format, role)))
    }
    if not format.has_generations:
        declared["generation"] = given.generation or NO_COLUMN
    roles = choose(names, replace(given, **declared), maximize)
    runs = list(map(names.index, matching(None if given.run else format.runs))) or roles.runs
    violations = roles.violations or list(map(names.index, matching(format.violations)))
    state = next(map(names.index, matching(format.state)), None)
    return replace(roles, runs=runs, violations=violations, state=state)
