"""Tables with a header: CSV, TSV and optuna's trials."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from runwatch.common.errors import RunFileError
from runwatch.common.types import Array
from runwatch.runs._run import Run
from runwatch.runs.logs.rows import Rows
from runwatch.runs.logs.text import NumberColumn, fault

_USUAL_NAMES = {
    # Within one tuple, two matches are ambiguous. A later tuple counts if no earlier one matches.
    "value": (
        ("fitness", "loss", "f", "f(x)", "fx", "fval", "fun", "value", "objective", "cost"),
        ("best", "best_f", "best_fitness", "best_loss", "best_value", "best_so_far", "best_cost"),
        ("score", "error", "energy", "y"),
    ),
    "generation": (("generation", "gen"), ("iteration", "iter", "epoch", "step")),
    "run": (("run", "run_id"), ("seed",)),
    "evaluations": (("evaluations", "evals", "nfev"),),
}
_POSITION = re.compile(r"x_?\[?\d+\]?")
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?\s*", re.IGNORECASE)
_FOOTERS = ("total", "sum", "mean", "average")
_DELIMITERS = ",;\t|"
_LINES_ABOVE_HEADER = 100
_ROWS_AT_ONCE = 500  # More would keep waking the garbage collector.


@dataclass(frozen=True)
class Columns:
    """The names of a table's columns, where they are not the usual ones."""

    value: str | None = None
    generation: str | None = None
    run: str | None = None
    evaluations: str | None = None
    positions: Sequence[str] = ()


class _Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]


def read_table(path: Path, text: str, columns: Columns) -> list[Run]:
    stream = io.StringIO(text, newline=None)
    header = _find_header(path, stream, columns)
    places = {
        role: _find_column(path, header, role, getattr(columns, role)) for role in _USUAL_NAMES
    }
    positions = [_find_column(path, header, "position", name) for name in columns.positions]
    positions = positions or [i for i, name in enumerate(header.names) if _POSITION.fullmatch(name)]
    is_optuna = {"number", "state"} <= set(header.names)
    label = header.names.index("state") if is_optuna else places["run"]
    numeric = [place for role, place in places.items() if role != "run"] + positions
    numbers, labels, lines = _read_body(path, stream, header, numeric, label)
    if len(labels) > 1 and labels[-1].lower() in _FOOTERS and labels[-1] != labels[-2]:
        raise fault(path, lines[-1], f"'{labels[-1]}' is a summary, not a run. Remove that row.")
    if is_optuna:
        groups = {"": np.flatnonzero(np.char.upper(labels) == "COMPLETE")}
    else:
        groups = _group(labels) if len(labels) else {"": np.arange(len(lines))}
    runs = []
    for name, chosen in groups.items():
        column = {r: numbers[p][chosen] for r, p in places.items() if r != "run" and p is not None}
        if not np.isfinite(column["value"]).any():
            raise RunFileError(
                f"{path}: {f'run {name!r}' if name else 'the table'} has no finite value."
            )
        for role in column.keys() - {"value"}:
            _check_ascending(path, role, column[role], lines[chosen])
        x = np.column_stack([numbers[place][chosen] for place in positions]) if positions else None
        rows = Rows(column["value"], x, column.get("generation"), column.get("evaluations"))
        host = "optuna" if is_optuna else "a log"
        runs.append(rows.run(f"{path.name} run {name}" if name else path.name, host=host))
    return runs


def _normal(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().lstrip("#% ").lower())


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _find_header(path: Path, stream: io.StringIO, columns: Columns) -> _Header:
    """The last line above the data that names a value column; a title may name one too."""
    wanted = {_normal(columns.value)} if columns.value else set(sum(_USUAL_NAMES["value"], ()))
    found, data_start = None, 0
    for number in range(1, _LINES_ABOVE_HEADER + 1):
        line = stream.readline()[: csv.field_size_limit()]
        if header := _as_header(number, line, wanted):
            found, data_start = header, stream.tell()
        elif found and any(map(_NUMBER.fullmatch, _cells(line, found.delimiter))):
            break
        elif _as_header(number, line, {"values_1"}):
            raise fault(path, number, "this study has several objectives; runwatch follows one.")
    if found is None:
        names = repr(columns.value) if columns.value else "such as fitness, loss or f"
        raise RunFileError(
            f"{path}: no header with a value column {names} in the first {_LINES_ABOVE_HEADER} "
            "lines. Name the column with --value-column."
        )
    stream.seek(data_start)
    return found


def _as_header(number: int, line: str, wanted: set[str]) -> _Header | None:
    for delimiter in [mark for mark in _DELIMITERS if mark in line] or "\t ":
        # A lone column is read as tab-separated, so a comma in it can only be a decimal mark.
        names = list(map(_normal, _cells(line, delimiter)))
        if wanted & set(names):
            return _Header(number, delimiter, names)
    return None


def _find_column(path: Path, header: _Header, role: str, given: str | None) -> int | None:
    for names in [(_normal(given),)] if given else _USUAL_NAMES[role]:
        places = [place for place, name in enumerate(header.names) if name in names]
        if len(places) > 1:
            both = " and ".join(repr(header.names[place]) for place in places)
            cause = f"{both} could each be the {role} column. Choose with --{role}-column."
            raise fault(path, header.line, cause)
        if places:
            return places[0]
    if given:
        raise fault(path, header.line, f"no column {given!r} among {', '.join(header.names)}.")
    return None


def _read_body(
    path: Path, stream: io.StringIO, header: _Header, numeric: list[int | None], label: int | None
) -> tuple[dict, Array, Array]:
    """The numeric columns by place, the text of the `label` column, and each row's line."""
    columns = {
        place: NumberColumn(path, header.names[place]) for place in numeric if place is not None
    }
    labels: list[str] = []
    all_lines = []
    for cells, lines in _pieces(path, stream, header):
        for place, column in columns.items():
            column.extend(cells[place], lines)
        labels += () if label is None else cells[label]
        all_lines.append(lines)
    if not all_lines:
        raise fault(path, header.line, "there are no rows below the header.")
    numbers = {place: column.finish(header.delimiter == ";") for place, column in columns.items()}
    return numbers, np.char.strip(np.array(labels, dtype=str)), np.concatenate(all_lines)


def _pieces(path: Path, stream: io.StringIO, header: _Header) -> Iterator[tuple[list, Array]]:
    """Some rows at a time, as columns, with their lines. Empty rows are left out."""
    reader = csv.reader(stream, delimiter=header.delimiter, skipinitialspace=True)
    width = max(place for place, name in enumerate(header.names) if name) + 1
    last_line = header.line
    try:
        while rows := list(islice(reader, _ROWS_AT_ONCE)):
            lines = np.arange(last_line, header.line + reader.line_num) + 1
            last_line, cells = lines[-1], list(zip(*rows, strict=False))
            is_regular = set(map(len, rows)) == {width} and len(lines) == len(rows)
            if not (is_regular and any(map(all, cells))):
                rows, lines = _tidied(path, rows, lines[0], width, len(header.names))
                cells = list(zip(*rows, strict=False))
            if rows:
                yield cells, lines
    except csv.Error as error:
        raise fault(path, header.line + reader.line_num, f"{error}.") from error


def _tidied(path: Path, rows: list, line: int, width: int, most: int) -> tuple[list, Array]:
    kept, lines = [], []
    for row in rows:
        if (text := "".join(row)).strip():
            if len(row) < width or "".join(row[most:]).strip():
                raise fault(path, line, f"{len(row)} fields, but the header has {width}.")
            kept.append(row)
            lines.append(line)
        line += 1 + text.count("\n")
    return kept, np.array(lines)


def _group(labels: Array) -> dict[str, Array]:
    """The rows of each run, in the order in which the runs first appear."""
    names, first, which = np.unique(labels, return_index=True, return_inverse=True)
    members = np.split(which.argsort(kind="stable"), np.bincount(which).cumsum()[:-1])
    return {str(names[index]): members[index] for index in first.argsort()}


def _check_ascending(path: Path, role: str, column: Array, lines: Array) -> None:
    if not np.isfinite(column).all():
        raise fault(path, lines[np.isfinite(column).argmin()], f"the {role} column has no number.")
    if (falls := np.diff(column, prepend=0 if role == "evaluations" else -np.inf) < 0).any():
        raise fault(
            path,
            lines[falls.argmax()],
            f"the {role} column goes back. Sort the rows by it; or, if the file holds several "
            "runs, name their column with --run-column.",
        )
