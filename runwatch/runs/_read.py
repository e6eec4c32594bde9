"""Read runs from any supported file, which is recognised by its content."""

from collections.abc import Iterable
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from runwatch.common.errors import RunFileError
from runwatch.runs._file import read_run_file
from runwatch.runs._run import Run
from runwatch.runs.logs import tools
from runwatch.runs.logs.rows import Rows
from runwatch.runs.logs.table import Columns, read_table
from runwatch.runs.logs.text import read_text

Paths = str | PathLike | Iterable[str | PathLike]

_RISING = 0.3
_STANDARD_ERRORS = 4


def read_runs(
    paths: Paths, maximize: bool | None = None, columns: Columns | None = None
) -> list[Run]:
    """The runs in run files and logs. `maximize` serves the logs that give no direction."""
    runs = []
    for path in [paths] if isinstance(paths, str | PathLike) else paths:
        try:
            runs += [_directed(run, maximize) for run in _read(Path(path), columns or Columns())]
        except OSError as error:
            raise RunFileError(
                f"Cannot read {error.filename or path}: {error.strerror}."
            ) from error
    return runs


def _read(path: Path, columns: Columns) -> list[Run]:
    if path.is_dir():
        files = sorted(path.rglob("IOHprofiler_*.json")) + sorted(path.glob("*fit.dat"))
        if not files:
            raise RunFileError(f"{path} holds neither pycma's fit.dat nor IOHprofiler output.")
        return [run for file in files for run in _read(file, columns)]
    with path.open("rb") as file:
        is_database = file.read(16) == b"SQLite format 3\0"
    if is_database:
        return read_run_file(path)
    text = read_text(path)
    opening = text[:10_000].lstrip()
    if not opening:
        raise RunFileError(f"{path} is empty.")
    if opening.startswith('{"#'):
        return tools.read_nevergrad(path, text)
    if opening.startswith("{"):
        return tools.read_ioh_index(path, text)
    if opening.startswith("%") and "bestever" in opening:
        return tools.read_pycma(path, text)
    if opening.startswith("evaluations raw_y"):
        return tools.read_ioh_data(path, text)
    return read_table(path, text, columns)


def _directed(run: Run, maximize: bool | None) -> Run:
    if run.maximize is not None and maximize not in (None, run.maximize):
        direction = "maximised" if run.maximize else "minimised"
        raise RunFileError(f"{run.name} was {direction}. Leave out --maximize and --minimize.")
    if not isinstance(rows := run.generations, Rows):
        return run
    if run.maximize is None and maximize is None and _rises(rows):
        raise RunFileError(
            f"The values of {run.name} rise, and the log gives no direction. "
            "Pass --maximize or --minimize."
        )
    maximize = bool(run.maximize or maximize)
    return replace(run, maximize=maximize, best_x=rows.best_x(maximize))


def _rises(rows: Rows) -> bool:
    """Whether the trend is upwards beyond doubt, by rank correlation."""
    values = rows.values[np.isfinite(rows.values)]
    values = values[:: len(values) // 2000 + 1]
    if len(values) < 10 or values.min() == values.max() or values.argmin() > values.argmax():
        return False
    trend = np.corrcoef(np.sort(values).searchsorted(values), np.arange(len(values)))[0, 1]
    return bool(trend > min(0.9, max(_RISING, _STANDARD_ERRORS / len(values) ** 0.5)))
