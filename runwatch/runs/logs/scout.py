"""Find a log's format and columns in its first lines."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from runwatch.common.errors import RunFileError
from runwatch.runs.logs import records
from runwatch.runs.logs.columns import Columns, names_a_value
from runwatch.runs.logs.formats import FORMATS, PLAIN, REFUSED, Format
from runwatch.runs.logs.layout import Layout, roles_in
from runwatch.runs.logs.numbers import is_number, number
from runwatch.runs.logs.table import SPACES, Table, fits, header_names, split
from runwatch.runs.logs.text import fault

LINES_KEPT = 1000
"""How far a table's first row may lie below its header."""

_DELIMITERS = ";\t|,"
_SEARCHED_WIDTH = 100_000


class _Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]
    format: Format = PLAIN


class Scout:
    """Takes one line at a time, so that where the input is cut never changes what it finds."""

    def __init__(self, source: str, columns: Columns, maximize: bool) -> None:
        self._source, self._columns, self._maximize = source, columns, maximize
        self._count = 0
        self._kept: deque[str] = deque(maxlen=LINES_KEPT)
        self._headers: deque[_Header] = deque(maxlen=10)
        self._records: deque[tuple[int, list[str]]] = deque(maxlen=10)
        self._above = ""
        self._unnamed: _Header | None = None
        self._rows_without_header = 0
        self._filled = 0

    @property
    def has_text(self) -> bool:
        return self._filled > 0

    def see(self, line: str) -> Layout | None:
        """The layout, once it is certain. Its `next_line` says where its rows begin."""
        self._count += 1
        self._kept.append(line)
        if not line.strip():
            return None
        self._filled += 1
        if self._columns.pattern:
            parse = records.groups(self._columns.pattern)
            given = Format(PLAIN.host, self._columns.pattern, "pattern")
            return self._as_records(given, parse, self._count) if parse(line) else None
        line = line[:_SEARCHED_WIDTH] if not line.lstrip().startswith("{") else line
        for signature, cause in REFUSED.items():
            if re.search(signature, line):
                raise fault(self._source, self._count, cause)
        found = self._declared(line) or self._table(line) or self._named_values(line)
        self._above = line
        return found

    def lines_from(self, first: int) -> str:
        kept = list(self._kept)
        return "".join(f"{line}\n" for line in kept[len(kept) - (self._count + 1 - first) :])

    def last_resort(self) -> Layout:
        """At the end of a log: the table below the last header, whose faults then get named."""
        if header := next(self._recent_headers(), None):
            return self._as_table(header)
        raise self.question()

    def question(self) -> RunFileError:
        """What the user has to say for this log to be read."""
        wanted = self._columns.value
        if self._columns.pattern:
            return RunFileError(f"{self._source}: no line matches the pattern.")
        if self._unnamed is None:
            name = repr(wanted) if wanted else "such as fitness, loss or best"
            return RunFileError(
                f"{self._source}: no column or name=value field {name} was found. Name the value "
                r"with --value-column, or describe a line with --pattern 'text (?P<value>\S+)'."
            )
        line, _, names, _ = self._unnamed
        if wanted:
            return fault(self._source, line, f"no column {wanted!r} among {', '.join(names)}.")
        return fault(
            self._source,
            line,
            f"which of the columns {', '.join(names)} holds the objective's values? Name it with "
            "--value-column, and any counts with --generation-column and --evaluations-column.",
        )

    def _declared(self, line: str) -> Layout | None:
        format = next((format for format in FORMATS if format.is_in(line)), None)
        if format is None:
            return None
        if format.layout != "table":
            is_json = format.layout == "json"
            parse = records.json_fields if is_json else records.groups(format.signature)
            return self._as_records(format, parse, self._count) if parse(line) else None
        if format.names:
            return self._as_table(_Header(self._count, SPACES, format.names.split(), format))
        delimiter = max(_delimiters(line), key=lambda mark: len(split(line, mark)))
        names = header_names(line, delimiter)
        if format.state and (delimiter == SPACES or format.state not in names):
            return None
        return self._as_table(_Header(self._count, delimiter, names, format))

    def _table(self, line: str) -> Layout | None:
        for header in self._recent_headers():
            if _is_row(split(line, header.delimiter), header):
                return self._as_table(header)
        for delimiter in _delimiters(line):
            names = header_names(line, delimiter)
            numbers = sum(map(is_number, names))
            is_words = not numbers if delimiter == SPACES else numbers < len(names)
            if is_words and names_a_value(names, self._columns):
                self._headers.append(_Header(self._count, delimiter, names))
                return None
        return self._table_without_names(line)

    def _table_without_names(self, line: str) -> Layout | None:
        """A row of numbers, below a header that names no value or below none."""
        for delimiter in _delimiters(line):
            cells = split(line, delimiter)
            if 2 * sum(map(is_number, cells)) < len(cells) or records.pairs(line)[1:]:
                continue
            names = header_names(self._above, delimiter)
            header = _Header(self._count - 1, delimiter, names)
            if len(names) != len(cells) or any(map(is_number, names)):
                header = header._replace(names=[str(n + 1) for n in range(len(cells))])
            wanted = str(self._columns.value or "")
            # One number alone could be a job's id.
            if len(cells) == 1 and not wanted and self._filled == 2 and is_number(self._above):
                return self._as_table(_Header(max(self._count - LINES_KEPT, 0), "\t", ["value"]))
            if wanted.isdecimal() and int(wanted) <= len(cells):
                return self._as_table(header)
            if self._unnamed is None or len(cells) > len(self._unnamed.names):
                self._unnamed = header._replace(line=max(header.line, 1))
            self._rows_without_header += 1
            if self._rows_without_header == LINES_KEPT:
                raise self.question()
            break
        return None

    def _named_values(self, line: str) -> Layout | None:
        """Settings are printed as pairs too, so the same names must come twice."""
        parse = records.json_fields if line.lstrip().startswith("{") else records.pairs
        fields = parse(line)
        if not names_a_value([n for n, v in fields if number(v) is not None], self._columns):
            return None
        names = sorted(name for name, _ in fields)
        for first, earlier in self._records:
            if earlier == names and first > self._count - LINES_KEPT:
                self._refuse_a_repeated_value(names, first)
                return self._as_records(PLAIN, parse, first)
        self._records.append((self._count, names))
        return None

    def _refuse_a_repeated_value(self, names: list[str], line: int) -> None:
        """Unlike a table's columns, fields have no numbers to choose by."""
        for name in names:
            if names.count(name) > 1 and names_a_value([name], self._columns):
                advice = r"Describe the line with --pattern 'text (?P<value>\S+)'."
                raise fault(self._source, line, f"several fields are called {name!r}. {advice}")

    def _recent_headers(self) -> Iterator[_Header]:
        """The latest comes first, since a title may name a value too."""
        return (h for h in reversed(self._headers) if h.line > self._count - LINES_KEPT)

    def _as_table(self, header: _Header) -> Layout:
        make = partial(Table, delimiter=header.delimiter)
        return self._layout(make, header.format, header.names, header.line, header.line + 1)

    def _as_records(self, format: Format, parse: records.Parser, first: int) -> Layout:
        names = [name for name, _ in parse(self._kept[-1])]
        return self._layout(partial(records.Records, parse=parse), format, names, first, first)

    def _layout(
        self, make: Callable[..., Layout], format: Format, names: list[str], at: int, first: int
    ) -> Layout:
        try:
            roles = roles_in(names, format, self._columns, self._maximize)
        except ValueError as error:
            raise fault(self._source, max(at, 1), str(error)) from None
        layout = make(self._source, format, roles)
        layout.next_line = first
        return layout


def _delimiters(line: str) -> list[str]:
    # A lone column is read as tab-separated, so a comma in it can only be a decimal mark.
    return [mark for mark in _DELIMITERS if mark in line] or ["\t", SPACES]


def _is_row(cells: list[str], header: _Header) -> bool:
    if not fits(cells, header.names):
        return False
    numbers = sum(map(is_number, cells))
    # Any sentence splits at its spaces, so such a row has to prove more.
    return 2 * numbers >= len(header.names) if header.delimiter == SPACES else numbers > 0
