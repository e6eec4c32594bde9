"""Read runs from any supported file, which is recognised by its content."""

import json
import logging
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path

import numpy as np

from runwatch.common.errors import RunFileError
from runwatch.runs._file import read_run_file
from runwatch.runs._run import Run
from runwatch.runs.logs.columns import Columns
from runwatch.runs.logs.optuna import read_studies
from runwatch.runs.logs.reader import LogReader, agreed_direction

Paths = str | PathLike | Iterable[str | PathLike]

BLOCK = 4 * 1024**2
"""How many bytes of a log are read at a time."""

_IN_PYTHON = (
    "In Python, --maximize and --minimize are maximize=True and False. Other options are fields "
    "of columns=Columns(...): --value-column is its `value`, and so on."
)

logger = logging.getLogger("runwatch.logs")


def read_runs(
    paths: Paths, maximize: bool | None = None, columns: Columns | None = None
) -> list[Run]:
    """Read the runs in run files and logs. Each file's kind is recognised from its content.

    Args:
        paths: Files, or folders of pycma or IOHprofiler.
        maximize: The direction, for logs that do not give one.
        columns: Which column holds what, where the names are not the usual ones.
    """
    runs = []
    for path in [paths] if isinstance(paths, str | PathLike) else paths:
        try:
            found = _read(Path(path), maximize, columns or Columns())
            for run in found:
                agreed_direction(run.name, run.maximize, maximize)
        except OSError as error:
            raise RunFileError(
                f"Cannot read {error.filename or path}: {error.strerror}."
            ) from error
        except RunFileError as error:
            if " --" in str(error):
                error.add_note(_IN_PYTHON)
            raise
        for note in dict.fromkeys(note for run in found for note in run.notes):
            logger.info("%s: %s", path, note)
        runs += found
    return runs


def _read(path: Path, maximize: bool | None, columns: Columns) -> list[Run]:
    if path.is_dir():
        files = sorted(path.rglob("IOHprofiler_*.json")) + sorted(path.glob("*fit.dat"))
        if not files:
            raise RunFileError(f"{path} holds neither pycma's fit.dat nor IOHprofiler output.")
        return [run for file in files for run in _read(file, maximize, columns)]
    with path.open("rb") as file:
        opening = file.peek()  # Not `read`, since the path may be a pipe.
        if opening.startswith(b"SQLite format 3\0"):
            studies = read_studies(path)
            return read_run_file(path) if studies is None else studies
        if b'"function_name"' in opening and b'"maximization"' in opening:
            return _read_ioh_index(path, file.read())
        reader = LogReader(str(path), columns, maximize)
        for block in iter(partial(file.read, BLOCK), b""):
            reader.feed(block)
    return _finished_runs(reader, path.name)


def _read_ioh_index(path: Path, content: bytes) -> list[Run]:
    try:
        index = json.loads(content)
        files = [path.parent / scenario["path"] for scenario in index["scenarios"]]
        maximize, problem = bool(index["maximization"]), str(index["function_name"])
    except (ValueError, KeyError, TypeError) as error:
        raise RunFileError(f"{path} is a damaged IOHprofiler index ({error}).") from error
    runs = [run for file in files for run in _read(file, maximize, Columns())]
    return [replace(run, problem=problem) for run in runs]


def _finished_runs(reader: LogReader, file_name: str) -> list[Run]:
    """Close a reader and collect its runs. A log's end is taken as its run's budget."""
    reader.close()
    if reader.layout is None:
        raise RunFileError(f"{reader.source} is empty.")
    reader.layout.check()
    if not reader.runs:
        raise RunFileError(f"{reader.source}: there are no rows of numbers below the header.")
    format, runs = reader.layout.format, []
    for logged, label in zip(reader.runs, _labels(reader), strict=True):
        name, batch = f"{file_name} run {label}" if label else file_name, logged.take()
        assert batch is not None
        if batch.violation is None and not np.isfinite(batch.values).any():
            which = f"run {label!r}" if label else "the log"
            raise RunFileError(f"{reader.source}: {which} has no finite value.")
        reader.check_direction(logged, name)
        maximize, spent = reader.maximize, int(batch.costs.sum())
        settings = {"kind": format.kind} if format.kind else {}
        run = Run(name, batch, spent, spent, format.host, maximize=maximize, settings=settings)
        runs.append(replace(run, best_x=batch.best_x(maximize), notes=tuple(reader.notes(logged))))
    return runs


def _labels(reader: LogReader) -> list[str]:
    """The runs' own labels, where the user chose them and they differ, or else numbers."""
    labels = [run.label for run in reader.runs]
    if len(set(labels)) == len(labels) and not (reader.layout and reader.layout.format.runs):
        return labels
    return [str(number + 1) for number in range(len(labels))] if len(labels) > 1 else [""]
