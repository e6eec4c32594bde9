"""Numbers as programs and spreadsheets write them."""

import math
import re

import numpy as np

from runwatch.common.errors import RunFileError
from runwatch.common.types import Array
from runwatch.runs.logs.text import fault

_MISSING = frozenset({"", "-", "na", "n/a", "#n/a", "<na>", "null", "none"})
_SPELLINGS = str.maketrans({",": ".", "d": "e"})
_BRACKETS = re.compile(r"[\w.]*\(|[][)]")  # As in "[np.float64(0.5), 2]".
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+")


def number(cell: str) -> float | None:
    """NaN for a cell that stands for no value, and None for one that is text."""
    try:
        return float(cell)
    except ValueError:
        text = cell.strip().lower()
    if text.startswith("[") and "," not in text:  # DEAP prints its statistics as arrays.
        text = text.strip("[]")
    if text in _MISSING or not text.strip("*"):  # Fortran prints stars where a number overflows.
        return math.nan
    try:
        return float(text.translate(_SPELLINGS))
    except ValueError:
        return None


def is_number(cell: str) -> bool:
    """Whether the cell holds a value, which may be infinite."""
    return (value := number(cell)) is not None and not math.isnan(value)


def excess(cell: str) -> float:
    """How far a constraint, or a list of them, lies above 0."""
    bare = _BRACKETS.sub(" ", cell)
    parts = [cell] if bare == cell else bare.split(",")
    values = [number(part) for part in parts if part.strip().lower() not in _MISSING]
    return sum(math.inf if v is None or math.isnan(v) else max(v, 0.0) for v in values)


class DecimalMarks:
    """Commas are read as decimal marks. This checks that a column could mean nothing else."""

    def __init__(self, source: str, name: str, commas_are_decimal: bool) -> None:
        self._source, self._name, self._is_plain = source, name, commas_are_decimal
        self._has_point = False
        self._first_comma: tuple[int, str] | None = None

    def see(self, cells: Array, lines: Array) -> None:
        if cells.dtype != object:
            if cells.dtype.kind == "f" and not self._has_point:
                self._has_point = bool((np.floor(cells) < cells).any())
            return
        text = "".join(cells)
        self._has_point = self._has_point or "." in text
        if "," in text and not (self._first_comma and self._is_plain):
            commas = [pair for pair in zip(lines.tolist(), cells, strict=True) if "," in pair[1]]
            self._first_comma = self._first_comma or commas[0]
            self._is_plain |= not all(_GROUPED.fullmatch(cell.strip()) for _, cell in commas)

    def doubt(self) -> RunFileError | None:
        if self._first_comma is None or (self._is_plain and not self._has_point):
            return None
        line, cell = self._first_comma
        return fault(
            self._source,
            line,
            f"the comma in {cell!r} (column {self._name!r}) could mark decimals or thousands. "
            "Save the numbers with one decimal mark and no thousands separator.",
        )
