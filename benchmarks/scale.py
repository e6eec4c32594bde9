"""Train on many times the corpus, and print the peak memory: `python -m benchmarks.scale CACHE`.

CACHE holds the corpus that `runwatch train --cache` has collected. Its files are linked under
further names, since memory does not depend on whether the runs differ.
"""

import math
import resource
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from runwatch.training import train
from runwatch.training.config import CORPUS
from runwatch.training.corpus.build import RUNS_PER_SHARD


def main(cache: Path, times: int = 10) -> None:
    [collected] = cache.absolute().glob("corpus-*")
    # In twenties, so that the held-out share of them is a number of whole files too.
    shards = {
        name: math.ceil(times * runs / RUNS_PER_SHARD / 20) * 20 for name, runs in CORPUS.items()
    }
    with TemporaryDirectory() as scratch:
        (linked := Path(scratch, collected.name)).mkdir()
        for name, count in shards.items():
            for split in ("train", "held-out"):
                stem = f"{split}-{name.replace(' ', '-')}"
                own = sorted(collected.glob(f"{stem}-[0-9]*.npz"))
                for number in range(count):
                    path = linked / f"{stem}-{number}-{RUNS_PER_SHARD}.npz"
                    path.symlink_to(own[number % len(own)])
        corpus = {name: RUNS_PER_SHARD * count for name, count in shards.items()}
        train(out=Path(scratch, "model"), cache=scratch, corpus=corpus, effort=0.01, jobs=1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024**2
    minutes = time.process_time() / 60
    print(
        f"One epoch on {sum(corpus.values()):,} runs: {peak:.1f} GB, {minutes:.0f} minutes of CPU"
    )


if __name__ == "__main__":
    typer.run(main)
