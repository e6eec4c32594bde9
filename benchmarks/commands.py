"""Time the commands and public calls on small and large inputs: `python -m benchmarks.commands`."""

import itertools
import subprocess
import sys
import time
import warnings
from contextlib import chdir
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.common import print_table
from benchmarks.overhead import fastest
from runwatch import Monitor, Report
from runwatch.encodings.ela import landscape_features
from runwatch.runs import read_runs, replay

_names = (f"{number}.db" for number in itertools.count())


def _write_log(path: str, rows: int, population: int | None) -> None:
    rng = np.random.default_rng(0)
    table = {"fitness": 1 + rng.random(rows) * np.exp(-30 * np.arange(rows) / rows)}
    if population:
        table |= {"generation": np.arange(rows) // population}
        table |= {f"x{index}": rng.random(rows) for index in range(5)}
    pd.DataFrame(table).to_csv(path, index=False)


def report_replay() -> None:
    rows = []
    for count, population in itertools.product((1000, 1_000_000), (None, 50)):
        _write_log("log.csv", count, population)
        pandas, own, whole = fastest(
            partial(pd.read_csv, "log.csv"),
            partial(read_runs, "log.csv"),
            lambda: replay(*read_runs("log.csv")),
            repeats=2,
        )
        columns = "generation, value, 5 positions" if population else "value"
        times = (f"{1000 * seconds:.0f}" for seconds in (pandas, own, whole))
        rows.append(
            [f"{count:,}", columns, *times, f"{whole / own:.1f}x", f"{whole / pandas:.1f}x"]
        )
    header = "rows", "columns", "pandas reads (ms)", "runwatch reads", "reads and replays"
    print_table("Replay", [*header, "over its own reading", "over pandas'"], rows)


def _run(generations: int, record: bool) -> Report:
    rng = np.random.default_rng(0)
    values, positions = rng.random(150), rng.random((150, 10))
    monitor = Monitor("observe", budget=150 * generations, record=next(_names) if record else None)
    for generation in range(generations):
        monitor.update(1 + values / (1 + generation) ** 3, positions)
    return monitor.report()


def report_calls() -> None:
    rows = []
    for generations in (100, 10_000):
        found = _run(generations, False)
        calls = [partial(_run, generations, record) for record in (False, True)]
        calls += [found.__str__, found.to_dict, partial(found.to_html, "page.html")]
        rows.append([f"{generations:,}", *(f"{1000 * s:.1f}" for s in fastest(*calls, repeats=2))])
    header = "generations", "all updates", "with record=", "str(report)", "to_dict", "to_html"
    print_table("Milliseconds, population 150 in 10-D", header, rows)


def report_landscape_features() -> None:
    from pflacco import classical_ela_features as pflacco

    rows = []
    for size in (10, 150):
        x = np.random.default_rng(0).random((100, size, 10))
        y = np.square(x - 0.3).sum(axis=2)
        groups = [pflacco.calculate_dispersion, pflacco.calculate_ela_meta]
        groups += [pflacco.calculate_ela_level] * (size == 150)  # It raises on fewer members.
        own, *theirs = fastest(
            partial(landscape_features, x, y), *(partial(g, x[0], y[0]) for g in groups), repeats=3
        )
        rows.append(
            [
                size,
                f"{10 * own:.2f}",
                f"{1000 * sum(theirs):.1f}",
                f"{100 * sum(theirs) / own:.0f}x",
            ]
        )
    print_table(
        "iELA in 10-D, ms per population", ["members", "runwatch", "pflacco", "faster"], rows
    )


def report_commands() -> None:
    commands = (
        "demo",
        "collect bbob --function 8 --runs 3 --out small.db",
        "collect bbob --runs 8 --out large.db",
        *(
            f"{verb} {size}.db"
            for verb in ("replay", "evaluate shipped")
            for size in ("small", "large")
        ),
        "train small.db --out model",
        "train large.db --out model",
        "train --quick --out model",
    )
    rows = []
    for command in commands:
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "runwatch", *command.split()], check=True, capture_output=True
        )
        rows.append([f"`runwatch {command}`", f"{time.perf_counter() - start:.1f}"])
    size = Path("large.db").stat().st_size / 1e6
    print_table(f"Commands; large.db has 192 runs in {size:.0f} MB", ["command", "seconds"], rows)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, chdir(scratch), warnings.catch_warnings(action="ignore"):
        for part in (report_replay, report_calls, report_landscape_features, report_commands):
            part()
