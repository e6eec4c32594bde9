"""Tables. pandas reads the cells; this decides which lines are rows."""

import csv
import io
import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from runwatch.common.types import Array
from runwatch.runs.logs.columns import Columns, Roles, names_a_value, normal
from runwatch.runs.logs.formats import Format
from runwatch.runs.logs.layout import Layout
from runwatch.runs.logs.numbers import is_number, number
from runwatch.runs.logs.rows import Rows
from runwatch.runs.logs.text import fault

SPACES = " "
"""As a delimiter: any run of white space."""

_MOST_LINES_IN_A_CELL = 1000
_MISSPELT_NUMBER = re.compile(r"\s*[-+]?\d[\d.,'\s]*")


def split(line: str, delimiter: str) -> list[str]:
    line = line[: csv.field_size_limit()]
    if delimiter == SPACES:
        line = line.strip().replace("\t", " ")
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def header_names(line: str, delimiter: str) -> list[str]:
    cells = split(line.lstrip("#% ") if delimiter == SPACES else line, delimiter)
    return list(map(normal, cells))


def named_width(names: Sequence[str]) -> int:
    """A header may end in delimiters, which its rows need not repeat."""
    return max((place + 1 for place, name in enumerate(names) if name), default=1)


def fits(cells: Sequence[str], names: Sequence[str]) -> bool:
    return len(cells) >= named_width(names) and not any(map(str.strip, cells[len(names) :]))


class Table(Layout):
    has_headers = True

    def __init__(self, source: str, format: Format, roles: Roles, delimiter: str) -> None:
        self.delimiter = delimiter
        super().__init__(source, format, roles)
        self._width = max(named_width(roles.names), 1 + max(self.numeric + roles.textual))
        self._unclosed: list[str] = []
        marks = " \t" if delimiter == SPACES else delimiter
        cell = rf'(?: *"(?:[^"]++|"")*+"|(?! *"))[^{marks}]*+'
        self._has_closed_quotes = re.compile(rf"{cell}(?:[{marks}]{cell})*+").fullmatch

    def read(self, text: str) -> Rows:
        if self._unclosed or '"' in text:
            text = self._one_row_per_line(text)
        cells, doubtful = self._parse(text)
        lines = np.arange(self.next_line, self.next_line + len(doubtful))
        self.next_line += len(lines)
        section, is_row = np.broadcast_to(self.section, len(lines)), ~doubtful
        if doubtful.any():
            raw, is_header = text.split("\n"), np.zeros(len(lines), bool)
            for index in np.flatnonzero(doubtful).tolist():
                line = raw[index], lines.item(index)
                is_header[index] = self._is_header(*line)
                is_row[index] = not is_header[index] and self._is_row(*line)
            section = (section + is_header.cumsum())[is_row]
            cells, lines = {place: c[is_row] for place, c in cells.items()}, lines[is_row]
            self.section += int(is_header.sum())
            self.below_header |= bool(is_header.any())
        if len(lines):
            self.below_header = bool(section[-1] < self.section)
        return self._rows(cells, lines, section)

    def check(self) -> None:
        super().check()
        if self._unclosed:
            raise fault(self.source, self.next_line, "a quotation mark is never closed.")

    def _parse(self, text: str) -> tuple[dict[int, Array], Array]:
        """The used columns, a cell for each line, and which lines are not plainly rows."""
        import pandas as pd

        last, surplus, textual = self._width - 1, self._width, self.roles.textual
        header = self.delimiter.join(map(str, range(surplus + 1)))
        frame = pd.read_csv(
            io.BytesIO(f"{header}\n{text}".encode()),
            sep=r"\s+" if self.delimiter == SPACES else self.delimiter,
            usecols=sorted({*self.numeric, *textual, last, surplus}),
            dtype={str(place): object for place in textual},
            index_col=False,
            keep_default_na=False,
            na_values=[""],
            skip_blank_lines=False,
            skipinitialspace=" " in text,  # It slows the parser by a sixth.
            low_memory=False,
            **_for_exact_floats(),
        )
        doubtful = frame[str(last)].isna().to_numpy() | frame[str(surplus)].notna().to_numpy()
        cells = {place: _strings(frame[str(place)]) for place in textual}
        for place in self.numeric:
            column = frame[str(place)]
            if column.dtype.kind in "fiu":
                cells[place] = column.to_numpy()
                doubtful |= np.isnan(cells[place])
            else:
                cells[place] = _strings(column)
                doubtful |= ~np.fromiter(map(is_number, cells[place]), bool, len(column))
        return cells, doubtful

    def _is_header(self, line: str, at: int) -> bool:
        if self.format.names:
            return self.format.is_in(line)
        names = header_names(line, self.delimiter)
        if names == self.roles.names:
            return True
        if len(set(names) & set(self.roles.names)) > max(1, len(names) / 2) and (
            names_a_value(names, Columns()) and not any(map(is_number, names))
        ):
            raise fault(self.source, at, "the columns change here. Split the file at this line.")
        return False

    def _is_row(self, line: str, at: int) -> bool:
        """Other text is skipped. A row that is damaged is refused."""
        cells = split(line, self.delimiter)
        if not any(map(str.isalnum, line)) and not (self._width == 1 and "*" in line):
            return False
        used = {place: cells[place] for place in self.numeric if place < len(cells)}
        words = [place for place, cell in used.items() if number(cell) is None]
        # A format that names its own columns may have more.
        own = cells[: self._width] if self.format.names else cells
        is_whole = len(own) >= self._width and fits(own, self.roles.names)
        is_counted = all(is_number(used.get(place, "")) for place in self.roles.counters[:1])
        if is_whole and not words and (is_counted or is_number(used[self.roles.value])):
            return True
        if not self.format.is_console and not line.lstrip().startswith(("#", "%")):
            is_delimited = self.delimiter != SPACES and len(cells) > 1
            if not is_whole and is_counted and used and not words:
                if is_delimited or all(number(cell) is not None for cell in cells):
                    cause = f"{len(cells)} fields, but the table has {self._width}."
                    raise fault(self.source, at, cause)
            elif is_whole and len(words) == 1:
                cell, name = used[words[0]], self.roles.names[words[0]]
                if (is_delimited and is_counted) or _MISSPELT_NUMBER.fullmatch(cell):
                    cause = f"{cell!r} in column {name!r} is not a plain number."
                    raise fault(self.source, at, cause)
        self._skip(int(at))
        return False

    def _one_row_per_line(self, text: str) -> str:
        """Join a quoted cell's lines, with empty ones to keep the count, and drop stray quotes."""
        lines = []
        for line in text.split("\n")[:-1]:
            record = " ".join([*self._unclosed, line])
            if self._has_closed_quotes(record):
                lines += [record, *[""] * len(self._unclosed)]
                self._unclosed = []
            elif self._unclosed or self._begins_like_a_row(line):
                self._unclosed.append(line)
                if len(self._unclosed) > _MOST_LINES_IN_A_CELL:
                    self.next_line += len(lines)
                    self.check()
            else:
                lines.append(line.replace('"', "'"))
        return "".join(f"{line}\n" for line in lines)

    def _begins_like_a_row(self, line: str) -> bool:
        return self.delimiter != SPACES and any(map(is_number, split(line, self.delimiter)[:-1]))


@cache
def _for_exact_floats() -> dict[str, Any]:
    """Older pandas keeps 17 digits, leading zeros among them. Newer pandas deprecates the cure."""
    import pandas as pd

    is_exact = pd.read_csv(io.StringIO("x\n0.00000000000000001234")).iat[0, 0] == 1.234e-17
    return {} if is_exact else {"float_precision": "round_trip"}


def _strings(column: Any) -> Array:
    return column.astype(object).fillna("").astype(str).to_numpy(object)
