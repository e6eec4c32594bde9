"""Run real optimizers to their budgets, into a run file."""

import sys
import warnings
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from runwatch import watch
from runwatch.common.errors import needs_extra, unknown
from runwatch.common.types import Array, PathLike
from runwatch.runs._file import prepare, transaction, write_run
from runwatch.training.corpus.hosts import HOSTS, Job, Tap
from runwatch.training.corpus.problem import SUITES, Problem
from runwatch.training.workers import Workers

_CEC2014_DIMENSIONS = (2, 10, 20, 30, 50, 100)
_NOT_IN_TWO_DIMENSIONS = {*range(17, 23), 29, 30}


@dataclass(frozen=True)
class _OwnProblem:
    """Built in the worker, where a module that lies in the user's folder must be found too."""

    objective: str | Callable[[Array], float]
    bounds: Array
    folder: str

    def __call__(self) -> Problem:
        function = self.function()
        lower, upper = self.bounds.T
        return Problem(
            self.name, lower, upper, lambda points: np.array(list(map(function, points)), float)
        )

    @property
    def name(self) -> str:
        own = self.objective
        return own if isinstance(own, str) else getattr(own, "__qualname__", type(own).__name__)

    def function(self) -> Callable[[Array], float]:
        if not isinstance(self.objective, str):
            return self.objective
        if self.folder not in sys.path:
            sys.path.append(self.folder)
        try:
            return resolve_name(self.objective)
        except (ImportError, AttributeError, ValueError) as error:
            raise ValueError(
                f"Cannot import {self.objective!r} as module:function: {error}"
            ) from error


def collect(
    out: PathLike,
    problem: str | Callable[[Array], float] = "bbob",
    *,
    optimizers: Sequence[str] = ("scipy-de",),
    functions: Sequence[int] = (),
    dimension: int | None = None,
    bounds: Sequence[tuple[float, float]] = (),
    runs: int = 5,
    budget: int = 20_000,
    population: int | None = None,
    seed: int = 0,
    jobs: int = -1,
    scheduler: str | None = None,
    progress: bool = False,
) -> int:
    """Run optimizers to their budgets, and record the runs. Returns how many runs were added.

    Runs that the file already holds are skipped, so the same call resumes.

    Args:
        out: The run file.
        problem: "bbob", "cec2014" or "cec2011"; or a function to minimise, or its "module:name".
        optimizers: The names that `runwatch collect --optimizer` takes.
        functions: The suite's function numbers; by default all.
        dimension: The number of variables; for a suite, 10 by default.
        bounds: For your own function: a pair for each variable, or one pair and `dimension`.
        runs: Seeds for each optimizer on each problem.
        budget: Evaluations for each run.
        population: The population size; by default the optimizer's own, or 30 for pyswarms.
        seed: The first of the seeds.
        jobs: How many local processes to use; -1 for one on each core.
        scheduler: The address of a Dask cluster to use instead.
        progress: Show a progress bar.
    """
    if strangers := [name for name in optimizers if name not in HOSTS]:
        raise unknown("optimizer", strangers[0], HOSTS)
    if min(runs, budget, population or 1, 1 if dimension is None else dimension) < 1:
        raise ValueError("runs, budget, population and dimension must be 1 or more.")
    if isinstance(problem, str) and ":" not in problem:
        problems = _from_suite(problem.lower(), functions, dimension or 10)
    else:
        own = _OwnProblem(problem, _box(bounds, dimension), str(Path.cwd()))
        own.function()
        problems = {
            f"{own.name} in {len(own.bounds)}-D (box {zlib.crc32(own.bounds.tobytes()):08x})": own
        }
    size = f", population {population}" if population else ""
    tasks = {
        f"{label}, {optimizer}{size}, budget {budget}, seed {run}": (build, optimizer, run)
        for label, build in problems.items()
        for optimizer in optimizers
        for run in range(seed, seed + runs)
    }
    path = prepare(out)
    with transaction(path) as database:
        stored = {row["name"] for row in database.execute("SELECT name FROM runs")}
    missing = [
        (name, *task, budget, population) for name, task in tasks.items() if name not in stored
    ]
    for fields, chunks in Workers(jobs, scheduler, progress).map(_run, missing, "Collecting runs"):
        # One transaction for each run: an interrupt leaves whole runs only.
        with transaction(path, write=True) as database:
            run = None
            for chunk in chunks:
                run = write_run(database, run, fields, chunk)
    return len(missing)


def _from_suite(suite: str, functions: Sequence[int], dimension: int) -> dict[str, Callable]:
    if suite not in SUITES:
        raise unknown("suite", suite, [*SUITES, "module:function"])
    build, numbers = SUITES[suite]
    if not set(functions) <= set(numbers):
        raise ValueError(f"{suite} has the functions 1 to {numbers[-1]}, got {list(functions)}.")
    chosen = functions or numbers
    # minionpy does not check, and returns nonsense for other dimensions.
    if suite == "cec2014" and (
        dimension not in _CEC2014_DIMENSIONS
        or (dimension == 2 and _NOT_IN_TWO_DIMENSIONS & set(chosen))
    ):
        raise ValueError("cec2014 has the dimensions 10, 20, 30, 50 and 100, and 2 in part.")
    where = "" if suite == "cec2011" else f" in {dimension}-D"
    return {f"{suite}-{number}{where}": partial(build, number, dimension) for number in chosen}


def _box(bounds: Sequence[tuple[float, float]], dimension: int | None) -> Array:
    box = np.array(bounds, dtype=float).reshape(-1, 2)
    box = box.repeat(dimension, axis=0) if dimension and len(box) == 1 else box
    if not len(box) or dimension not in (None, len(box)):
        raise ValueError(
            "Your own function needs bounds: a pair for each variable, or one and a dimension."
        )
    if not np.isfinite(box).all() or (box[:, 0] > box[:, 1]).any():
        raise ValueError(f"Bounds must be finite, the lower one first. Got {box.tolist()}.")
    return box


def _run(
    name: str,
    build: Callable[[], Problem],
    optimizer: str,
    seed: int,
    budget: int,
    population: int | None,
) -> tuple[dict[str, Any], list[bytes]]:
    """Workers may share no disk with the caller, so the run travels back as data."""
    with (
        TemporaryDirectory() as folder,
        warnings.catch_warnings(action="ignore"),
        needs_extra("train"),
    ):
        path, problem = Path(folder, "run.db"), build()
        attach = partial(watch, policy=Tap(), record=path)
        HOSTS[optimizer](Job(problem, budget, seed, attach, population))
        with transaction(path) as database:
            fields = dict(database.execute("SELECT * FROM runs").fetchone())
            chunks = [
                row[0] for row in database.execute("SELECT generations FROM chunks ORDER BY number")
            ]
    del fields["id"]
    return fields | {"name": name, "problem": problem.family}, chunks
