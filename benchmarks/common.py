"""What the benchmarks share: cached jobs, intervals and tables."""

import hashlib
import warnings
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import typer
from joblib import Parallel, delayed
from rich import box
from rich.console import Console
from rich.table import Table

from runwatch.common.files import replacing
from runwatch.display.tasks import tracked

RESAMPLES = 400


def digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:12]


def _code_and_models() -> Iterable[bytes]:
    root = Path(__file__).parent.parent
    for folder in ("runwatch", "adapters", "trained", "benchmarks"):
        for path in sorted((root / folder).rglob("*")):
            if path.suffix in (".py", ".json", ".onnx", ".npz"):
                yield path.read_bytes()


CACHE_ROOT = Path(".cache/benchmarks")
CACHE = CACHE_ROOT / digest(_code_and_models())
"""Any change to the code or the models starts an empty folder, so no rerun prints old numbers."""


def pick(text: str, known: Collection[str]) -> list[str]:
    """An option's names, with commas between them, or "all"."""
    names = list(known) if text == "all" else text.split(",")
    for name in names:
        if name not in known:
            raise typer.BadParameter(f"{name!r} is not one of {', '.join(known)}.")
    return names


def cached(
    folder: str,
    work: Callable[..., dict],
    tasks: Iterable[tuple],
    jobs: int = -1,
    root: Path = CACHE,
) -> list[dict]:
    """`work(*task)` for every task, in parallel. Each result is kept, so a rerun resumes.

    Work that does not depend on runwatch can outlive its changes under a `root` of its own.
    """
    paths = {root / folder / f"{'_'.join(map(str, task))}.npz": task for task in tasks}
    missing = [
        delayed(_store)(path, work, task) for path, task in paths.items() if not path.exists()
    ]
    if missing:
        running = Parallel(jobs, return_as="generator_unordered", batch_size=1)(missing)
        list(tracked(running, folder, True, len(missing)))
    return [dict(np.load(path)) for path in paths]


def _store(path: Path, work: Callable[..., dict], task: tuple) -> None:
    with warnings.catch_warnings(action="ignore"):
        arrays = work(*task)
    with replacing(path) as scratch:
        np.savez(scratch, **arrays)


def resampled_weights(problems: Sequence[Any]) -> np.ndarray:
    """[1 + RESAMPLES, runs]: all ones, then how often each run's problem was drawn again."""
    names, which = np.unique(problems, return_inverse=True)
    chances = np.full(len(names), 1 / len(names))
    draws = np.random.default_rng(0).multinomial(len(names), chances, RESAMPLES)
    return np.vstack([np.ones(len(names)), draws])[:, which]


def with_interval(samples: np.ndarray, form: str = ".2f") -> str:
    """The first sample is the estimate, and the rest give its 95% interval."""
    low, high = np.nanquantile(samples[1:], [0.025, 0.975])
    return f"{samples[0]:{form}} ({low:{form}}-{high:{form}})"


def geometric_mean(values: Any, axis: int = 0) -> np.ndarray:
    return np.exp(np.mean(np.log(values), axis=axis))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """In Markdown, ready for the docs."""
    table = Table(*header, box=box.MARKDOWN)
    for row in rows:
        table.add_row(*map(str, row))
    Console(width=200, markup=False).print(title, table)
