"""The logs that nevergrad, pycma and IOHprofiler write."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from runwatch.common.errors import RunFileError
from runwatch.common.types import Array
from runwatch.runs._run import Run
from runwatch.runs.logs.rows import Rows
from runwatch.runs.logs.text import fault, read_text

_NEVERGRAD_FAILURE = 5e20
_PYCMA_EVALUATIONS, _PYCMA_BEST_EVER = 1, 4


def read_nevergrad(path: Path, text: str) -> list[Run]:
    """`ParametersLogger` appends, so a run begins wherever a session's count starts over."""
    runs: list[list[float]] = []
    open_runs: dict[tuple, tuple[int, list[float]]] = {}
    for number, line in _lines(text):
        try:
            entry = json.loads(line)
            key, told, loss = (
                (entry["#session"], entry["#optimizer"]),
                entry["#num-tell"],
                entry["#loss"],
            )
            loss = float(loss)
        except (ValueError, KeyError, TypeError) as error:
            raise fault(
                path, number, f"not an entry of nevergrad's ParametersLogger ({error})."
            ) from error
        if "#losses#1" in entry:
            raise fault(path, number, "this run has several objectives; runwatch follows one.")
        last, losses = open_runs.get(key, (told, []))
        if told <= last:
            runs.append(losses := [])
        losses.append(loss if loss < _NEVERGRAD_FAILURE else np.inf)
        open_runs[key] = told, losses
    return _named(path, [Rows(np.array(losses)) for losses in runs], host="nevergrad")


def read_pycma(path: Path, text: str) -> list[Run]:
    """`fit.dat` has a line for each logged iteration. fmin's restarts count on as one run."""
    table = np.concatenate(_blocks(path, text, "%", [_PYCMA_EVALUATIONS, _PYCMA_BEST_EVER]))
    runs = np.split(table, np.flatnonzero(np.diff(table[:, 0]) < 0) + 1)
    rows = [Rows(np.fmin.accumulate(run[:, 1]), spent=run[:, 0]) for run in runs]
    return _named(path, rows, host="pycma")


def read_ioh_index(path: Path, text: str) -> list[Run]:
    try:
        index = json.loads(text)
        files = [path.parent / scenario["path"] for scenario in index["scenarios"]]
        known = bool(index["maximization"]), str(index["function_name"])
    except (ValueError, KeyError, TypeError) as error:
        raise RunFileError(f"{path} is JSON, but no IOHprofiler index ({error}).") from error
    return [run for file in files for run in read_ioh_data(file, read_text(file), *known)]


def read_ioh_data(
    path: Path, text: str, maximize: bool | None = None, problem: str = ""
) -> list[Run]:
    """A header opens each run. Its last row is its last evaluation, which need not be its best."""
    rows = [Rows(run[:, 1], spent=run[:, 0]) for run in _blocks(path, text, "evaluations", [0, 1])]
    return _named(path, rows, host="IOHprofiler", maximize=maximize, problem=problem)


def _lines(text: str) -> Iterator[tuple[int, str]]:
    return ((number, line) for number, line in enumerate(text.splitlines(), 1) if line.strip())


def _blocks(path: Path, text: str, header_start: str, columns: list[int]) -> list[Array]:
    """The numbers between header lines. The first of `columns` counts evaluations."""
    blocks: list[list[list[float]]] = [[]]
    for number, line in _lines(text):
        if line.lstrip().startswith(header_start):
            blocks.append([])
            continue
        cells = line.split()
        try:
            row = [float(cells[column]) for column in columns]
        except (ValueError, IndexError) as error:
            raise fault(path, number, f"expected {max(columns) + 1} or more numbers.") from error
        if not 0 <= row[0] < 1e15:
            raise fault(path, number, f"{cells[columns[0]]} is no count of evaluations.")
        blocks[-1].append(row)
    if not any(blocks):
        raise RunFileError(f"{path} holds no evaluations.")
    return [np.array(block) for block in blocks if block]


def _named(path: Path, runs: list[Rows], **known: object) -> list[Run]:
    suffixes = [f" run {number + 1}" for number in range(len(runs))] if len(runs) > 1 else [""]
    return [
        rows.run(path.name + suffix, **known) for rows, suffix in zip(runs, suffixes, strict=True)
    ]
