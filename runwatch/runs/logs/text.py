"""Text as people save it: any encoding, and numbers with decimal points or commas."""

import re
from collections.abc import Sequence
from pathlib import Path

import charset_normalizer
import numpy as np

from runwatch.common.errors import RunFileError
from runwatch.common.types import Array

LARGEST_LOG = 2 * 1024**3

_MISSING = frozenset({"", "na", "n/a", "#n/a", "null", "none"})
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+")


def fault(path: Path, line: int, cause: str) -> RunFileError:
    return RunFileError(f"{path}, line {line}: {cause}")


def read_text(path: Path) -> str:
    if path.stat().st_size > LARGEST_LOG:
        raise RunFileError(f"{path} is larger than 2 GiB, the limit for a log. Split it by run.")
    decoded = charset_normalizer.from_path(path).best()
    if decoded is None:
        raise RunFileError(f"{path} is neither text nor a run file. Save a spreadsheet as CSV.")
    return str(decoded).removeprefix("\ufeff")


class NumberColumn:
    """Reads one column in pieces, and checks that all of it has the same decimal mark."""

    def __init__(self, path: Path, name: str) -> None:
        self._path, self._name = path, name
        self._pieces: list[Array] = []
        self._has_point = False
        self._first: dict[str, tuple[int, str]] = {}
        """Line and text of the first cell with a comma, and with a plainly decimal comma."""

    def extend(self, cells: Sequence[str], lines: Array) -> None:
        try:
            numbers = np.fromiter(map(float, cells), float, len(cells))
        except ValueError:
            numbers = np.array(list(map(self._number, cells, lines)))
        self._has_point = self._has_point or "." in "".join(cells)
        self._pieces.append(numbers)

    def finish(self, commas_are_decimal: bool) -> Array:
        if "comma" in self._first:
            line, cell = self._first["comma"]
            if self._has_point or not (commas_are_decimal or "decimal comma" in self._first):
                raise fault(
                    self._path,
                    line,
                    f"the comma in {cell!r} (column {self._name!r}) could mark decimals or "
                    "thousands. Save the numbers with one decimal mark and no thousands separator.",
                )
        return np.concatenate(self._pieces)

    def _number(self, cell: str, line: int) -> float:
        text = cell.strip().replace("\N{MINUS SIGN}", "-")
        if "," in text:
            self._first.setdefault("comma", (line, cell))
            if "decimal comma" not in self._first and not _GROUPED.fullmatch(text):
                self._first["decimal comma"] = line, cell
        try:
            return float(text.replace(",", "."))
        except ValueError:
            if text.lower() in _MISSING:
                return np.nan
            cause = f"{cell!r} in column {self._name!r} is not a plain number."
            raise fault(self._path, line, cause) from None
