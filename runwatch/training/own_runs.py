"""Turn a user's runs into a corpus."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from runwatch.common.errors import RunFileError
from runwatch.encodings.checkpoint import Column
from runwatch.runs import Run
from runwatch.training.episodes import episodes_of, save_episodes
from runwatch.training.examples import Corpus

_HELD_OUT_SHARE = 0.4
_FEWEST_FAMILIES = 5
_MOST_RUNS_PER_SHARD = 50
_FEWEST_SHARDS = 5


def corpora_of(runs: Sequence[Run], folder: Path, seed: int) -> tuple[Corpus, Corpus]:
    """For training and held out: split by problem where there are several, or else by run."""
    problems = [run.problem for run in runs]
    by_problem = all(problems) and len(set(problems)) >= _FEWEST_FAMILIES
    units = problems if by_problem else list(map(str, range(len(runs))))
    order = np.random.default_rng(seed).permutation(sorted(set(units))).tolist()
    held = set(order[: max(1, round(_HELD_OUT_SHARE * len(order)))])
    corpora = []
    for name, is_held in (("train", False), ("held-out", True)):
        chosen = [run for run, unit in zip(runs, units, strict=True) if (unit in held) == is_held]
        corpora.append(Corpus(_write_shards(chosen, folder / name)))
    if not all(corpus.shards for corpus in corpora):
        raise RunFileError(
            "Training needs at least 2 runs with differing values over 10 generations or more, one "
            f"to learn from and one to check on. Got {len(runs)} in all."
        )
    return corpora[0], corpora[1]


def _write_shards(runs: Sequence[Run], folder: Path) -> list[Path]:
    count, shards = max(_FEWEST_SHARDS, -(-len(runs) // _MOST_RUNS_PER_SHARD)), []
    for number in range(count):
        path = folder / f"{number}.npz"
        if not path.exists():
            episodes = [e for run in runs[number::count] for e in episodes_of(run, run.problem)]
            if varied := [e for e in episodes if e.rows[-2, Column.FIRST_SPREAD]]:
                save_episodes(path, varied)
        shards += [path] if path.exists() else []
    return shards
