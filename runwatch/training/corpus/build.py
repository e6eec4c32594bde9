"""Build the corpus of episodes from a seed, in shards that are kept between attempts."""

import warnings
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from runwatch.common.errors import unknown
from runwatch.training.corpus.families import Split
from runwatch.training.corpus.runs import OPTIMIZERS, draw_run
from runwatch.training.corpus.views import sparse_logs
from runwatch.training.episodes import save_episodes
from runwatch.training.examples import Corpus
from runwatch.training.workers import Workers

RUNS_PER_SHARD = 50

_HELD_OUT_SHARE = 0.35


def build_shard(path: Path, optimizer: str, split: Split, runs: int, seed: int) -> None:
    """Each shard draws from a stream of its own, named by its file."""
    own = np.random.default_rng([seed, zlib.crc32(path.stem.encode())])
    with warnings.catch_warnings(action="ignore"):  # Overflow and NaN are there on purpose.
        episodes = [e for rng in own.spawn(runs) for e in draw_run(optimizer, split, rng)]
        save_episodes(path, [*episodes, *sparse_logs(episodes, own)])


def build_corpus(
    folder: Path, runs: Mapping[str, int], seed: int, workers: Workers
) -> dict[Split, Corpus]:
    """`runs` of each optimizer on the training families, and 35% as many on the held-out ones."""
    if strangers := [name for name in runs if name not in OPTIMIZERS]:
        raise unknown("optimizer", strangers[0], OPTIMIZERS)
    shares: dict[Split, float] = {"train": 1, "held-out": _HELD_OUT_SHARE}
    tasks = [
        (folder / f"{split}-{name.replace(' ', '-')}-{number}-{size}.npz", name, split, size, seed)
        for name, count in runs.items()
        for split, share in shares.items()
        for number, size in enumerate(_shard_sizes(max(1, round(count * share))))
    ]
    list(
        workers.map(
            build_shard, [task for task in tasks if not task[0].exists()], "Collecting runs"
        )
    )
    return {
        split: Corpus(sorted(task[0] for task in tasks if task[2] == split)) for split in shares
    }


def _shard_sizes(runs: int) -> list[int]:
    return [min(RUNS_PER_SHARD, runs - start) for start in range(0, runs, RUNS_PER_SHARD)]
