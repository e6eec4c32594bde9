"""Time the commands and public calls on small and large inputs: `python -m benchmarks.commands`."""

import itertools
import subprocess
import sys
import time
import warnings
from contextlib import chdir, closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.common import print_table
from benchmarks.overhead import fastest
from benchmarks.pflacco_reference import pflacco_features
from runwatch import Monitor, Report, Stop
from runwatch.encodings.ela import landscape_features
from runwatch.model.graph import load_model
from runwatch.runs import Columns, read_runs, replay
from runwatch.runs._follow import Follower
from runwatch.runs._sources import GrowingFile
from runwatch.runs.logs.reader import LogReader

_names = (f"{number}.db" for number in itertools.count())


def _tables(rows: int) -> dict[str, dict[str, np.ndarray]]:
    rng, row = np.random.default_rng(0), np.arange(rows)
    values = 1 + rng.random(rows) * np.exp(-30 * row / rows)
    positions = {f"x{index}": rng.random(rows) for index in range(5)}
    return {
        "value": {"fitness": values},
        "iteration, value": {"iteration": row, "fitness": values},
        "iteration, best value": {"iteration": row, "best": np.minimum.accumulate(values)},
        "generation, value, 5 positions": {"generation": row // 50, "fitness": values, **positions},
    }


def report_replay() -> None:
    rows = []
    for count in (1000, 1_000_000):
        for columns, table in _tables(count).items():
            pd.DataFrame(table).to_csv("log.csv", index=False)
            pandas, own, whole = fastest(
                partial(pd.read_csv, "log.csv"),
                partial(read_runs, "log.csv"),
                lambda: replay(*read_runs("log.csv")),
            )
            times = (f"{1000 * seconds:.0f}" for seconds in (pandas, own, whole))
            rows.append([f"{count:,}", columns, *times, f"{whole / pandas:.1f}x"])
    header = "rows", "columns", "pandas reads (ms)", "runwatch reads", "reads and replays"
    print_table("Replay", [*header, "over pandas'"], rows)


def report_follow() -> None:
    """What one more line costs at each age of a log, and what waiting for it does."""
    log, written, rows = Path("job.log"), 0, []
    follower = Follower(LogReader(str(log), Columns()), Stop(), load_model(None), budget=None)

    def append(count: int) -> None:
        nonlocal written
        with log.open("a") as file:
            file.writelines(
                f"{n},{20 * n + 20},{1e7 - n}\n" for n in range(written, written + count)
            )
        written += count

    log.write_text("gen,evals,best\n")
    with closing(GrowingFile(log)) as source:
        poll = partial(next, follower.follow(source))
        for age in (100, 10_000, 1_000_000):
            append(age - written)
            poll()
            _, line, idle = fastest(partial(append, 1), poll, poll)
            rows.append([f"{age:,}", f"{1000 * line:.1f}", f"{1000 * idle:.2f}"])
    print_table("Follow, CPU ms per poll", ["lines so far", "one new line", "nothing new"], rows)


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
    pflacco = pflacco_features()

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
        reading = report_replay, report_follow
        for part in (*reading, report_calls, report_landscape_features, report_commands):
            part()
