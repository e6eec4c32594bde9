"""Run a study and print its tables. A rerun resumes, from the last epoch of each training."""

import json
import shutil
import zlib
from collections import defaultdict
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import typer

from benchmarks.common import CACHE, print_table
from benchmarks.paper import statistics
from benchmarks.paper.experiment import measure, store_runs
from benchmarks.paper.grid import Scenario, Study
from runwatch.common.files import replacing
from runwatch.training.workers import Workers

_ENCODINGS = ("ff", "ffs", "iela")
_FEWEST_SCENARIOS = 5


def run_study(study: Study, folder: Path, workers: Workers, device: str) -> dict[Scenario, dict]:
    """A cluster's workers must see `folder` too."""

    def path(key: tuple, suffix: str) -> Path:
        identity = repr((study.model_dump(exclude={"blocks"}), key))
        return folder.absolute() / f"{zlib.crc32(identity.encode()):08x}.{suffix}"

    def sources(scenario: Scenario) -> dict[tuple, Path]:
        keys = [(scenario.setting, scenario.dimension, number) for number in scenario.functions]
        return {key: path(key, "npz") for key in keys}

    results = {group: path(group, "json") for group in study.groups()}
    missing = [group for group, result in results.items() if not result.exists()]
    files = {key: file for s in chain(*missing) for key, file in sources(s).items()}
    runs = [(file, study, *key) for key, file in files.items() if not file.exists()]
    list(workers.map(store_runs, runs, "Running DE"))
    tasks = [
        (results[group], study, {s: [*sources(s).values()] for s in group}, device)
        for group in missing
    ]
    list(workers.map(_store_errors, tasks, "Training"))
    errors = chain(*(json.loads(result.read_text()) for result in results.values()))
    return dict(zip(chain(*results), errors, strict=True))


def _store_errors(result: Path, *task: Any) -> None:
    work = result.with_suffix(".training")
    with replacing(result) as scratch:
        scratch.write_text(json.dumps(measure(work, *task)))
    shutil.rmtree(work, ignore_errors=True)


def _cells(results: dict[Scenario, dict]) -> dict[str, list[dict]]:
    """For each column of the table, the errors on each of its functions."""
    are_few = len({s.functions for s in results}) < _FEWEST_SCENARIOS
    found: dict[str, dict] = defaultdict(lambda: defaultdict(dict))
    for s, result in results.items():
        scope = "general" if len(s.functions) > 1 else "personalised"
        if len(s.functions) == 1 and are_few:
            scope = f"F{s.functions[0]}"
        epochs = {f"best epoch of {name}": epoch for name, epoch in result["best epochs"].items()}
        label = f"DE {s.setting}, D {s.dimension}, w {s.window}, f {s.horizon}, {scope}"
        found[label][s.functions] |= result["errors"] | epochs
    return {label: list(by_functions.values()) for label, by_functions in found.items()}


def print_results(results: dict[Scenario, dict]) -> None:
    cells = _cells(results)
    names = list(dict.fromkeys(name for cell in cells.values() for name in cell[0]))
    rows = [
        [
            name,
            *(
                f"{np.mean([e[name] for e in cell]):.4g}" if name in cell[0] else ""
                for cell in cells.values()
            ),
        ]
        for name in names
    ]
    for label, suffix in (("as published", ""), ("with L1 loss", ", L1")):
        rows.append(
            [f"best {label} over summary", *(_lead(cell, suffix) for cell in cells.values())]
        )
    print_table(
        "Mean absolute error",
        ["model", *(f"{label} ({len(c)})" for label, c in cells.items())],
        rows,
    )
    for label, cell in cells.items():
        if len(cell) >= _FEWEST_SCENARIOS and set(_ENCODINGS) <= cell[0].keys():
            _print_test(
                label, np.array([[errors[name] for name in (*_ENCODINGS, "B3")] for errors in cell])
            )


def _lead(cell: list[dict], suffix: str) -> str:
    """The mean error of the best of the paper's encodings, over that of the summary model."""
    names = [name + suffix for name in _ENCODINGS]
    if not {"summary", *names} <= cell[0].keys():
        return ""
    best, own = (
        min(sum(errors[n] for errors in cell) for n in group) for group in (names, ["summary"])
    )
    return f"{best / own:.2f}x"


def _print_test(label: str, errors: np.ndarray) -> None:
    names = (*_ENCODINGS, "B3")
    p_value, ranks = statistics.friedman(errors)
    pairs = statistics.bergmann_hommel(ranks, len(errors))
    scaled, wins = (
        statistics.scaled_errors(errors).mean(axis=0),
        (errors < errors[:, -1:]).sum(axis=0),
    )
    rows = [
        [
            name,
            f"{ranks[a]:.2f}",
            f"{scaled[a]:.2f}",
            wins[a],
            *(f"{pairs[a, b]:.2g}" if a < b else "" for b in range(1, 4)),
        ]
        for a, name in enumerate(names)
    ]
    header = [
        "model",
        "mean rank",
        "sMAE",
        "wins over B3",
        *(f"p against {name}" for name in names[1:]),
    ]
    print_table(f"{label}: Friedman p = {p_value:.2g}", header, rows)


def main(
    config: Path,
    count: bool = False,
    device: str = "cpu",
    jobs: int = -1,
    scheduler: str | None = None,
) -> None:
    study = Study.read(config)
    print(f"{study.model_count():,} of the paper's models")
    if not count:
        print_results(
            run_study(study, CACHE / "paper", Workers(jobs, scheduler, progress=True), device)
        )


if __name__ == "__main__":
    typer.run(main)
