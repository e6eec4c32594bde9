"""Logs whose every row names its fields: `name=value` pairs, JSON, or a pattern's groups."""

import json
import re
from collections.abc import Callable

import numpy as np

from runwatch.runs.logs.columns import Roles, normal
from runwatch.runs.logs.formats import Format
from runwatch.runs.logs.layout import Layout
from runwatch.runs.logs.numbers import number
from runwatch.runs.logs.rows import Rows

Fields = list[tuple[str, str]]
Parser = Callable[[str], Fields]

_QUALIFIERS = "best|global|current|mean|avg|average|median|worst|min|max|std"
_NUMBER = r"[-+]?(?:(?:\d+(?:[.,]\d+|\.)?|\.\d+)(?:[ed][-+]?\d+)?|nan|inf(?:inity)?)(?!\w|\.\d)"
_PAIR = re.compile(
    rf"(?<![\w.])((?:(?:{_QUALIFIERS}) )?[a-z_][\w-]*+(?:\(x\)|\[\d+\])?)"
    rf"(?:(?:\s*[=:]\s*|\s+)({_NUMBER})|\s*=\s*([^\s,;]+))",
    re.IGNORECASE,
)


def pairs(line: str) -> Fields:
    """`gen=3`, `gen: 3` or `gen 3`. Only an equals sign takes a value that is no number."""
    return [(normal(name), value or word) for name, value, word in _PAIR.findall(line)]


def json_fields(line: str) -> Fields:
    try:
        entry = json.loads(line) if line.lstrip().startswith("{") else {}
    except ValueError, RecursionError:
        return []
    # nevergrad marks its own keys with "#", so that they differ from the user's parameters.
    return [
        ("#" * name.startswith("#") + normal(name), str(value))
        for name, value in entry.items()
        if not isinstance(value, list | dict)
    ]


def groups(pattern: str) -> Parser:
    compiled = re.compile(pattern)
    named = compiled.groupindex or {"value": 1}

    def parse(line: str) -> Fields:
        found = compiled.search(line)
        return [(normal(n), found[group] or "") for n, group in named.items()] if found else []

    return parse


class Records(Layout):
    """A line is a row if it has a number in every field that is used."""

    def __init__(self, source: str, format: Format, roles: Roles, parse: Parser) -> None:
        super().__init__(source, format, roles)
        self._parse = parse
        names = roles.names
        # Where a line has a name twice, the fields are told apart by their order.
        self._keys = {
            place: (names[place], names[:place].count(names[place]))
            for place in (*self.numeric, *roles.textual)
        }

    def read(self, text: str) -> Rows:
        lines, records = [], []
        for line in text.split("\n")[:-1]:
            if (record := self._record(line)) is not None:
                lines.append(self.next_line)
                records.append(record)
            elif line.strip():
                self._skip(self.next_line)
            self.next_line += 1
        cells = {place: np.array([r[place] for r in records], object) for place in self._keys}
        self.section += len(lines)  # With no headers, a run may begin at any line.
        return self._rows(cells, np.array(lines, int), np.arange(-len(lines), 0) + self.section + 1)

    def _record(self, line: str) -> dict[int, str] | None:
        fields: dict[str, list[str]] = {}
        for name, value in self._parse(line):
            fields.setdefault(name, []).append(value)
        try:
            record = {place: fields[name][nth] for place, (name, nth) in self._keys.items()}
        except LookupError:
            return None
        return None if any(number(record[place]) is None for place in self.numeric) else record
