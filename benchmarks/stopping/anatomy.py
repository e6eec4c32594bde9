"""Where the waste and the premature stops come from: `python -m benchmarks.stopping.anatomy`.

It uses the held-out families, so it may guide changes to the model.
"""

import numpy as np
import typer

from benchmarks.common import CACHE, print_table
from runwatch.encodings.checkpoint import Column, view_of
from runwatch.model.graph import load_model
from runwatch.training.corpus.build import build_corpus
from runwatch.training.decisions import STANDARD_TOLERANCES, Tolerance
from runwatch.training.episodes import Episode
from runwatch.training.scoring import stop_outcomes
from runwatch.training.workers import Workers

_RUNS = {"de": 1000, "adaptive de": 286, "pso": 1000, "ga": 286, "cma": 715}


def kind_of(episode: Episode, tolerance: Tolerance) -> str:
    """In hindsight, from the run's gains and from how its population ended."""
    rows, last = episode.rows, episode.rows[-1]
    allowed = tolerance.at(last[Column.BEST], last[Column.FIRST_SPREAD])
    gained_at = rows[1:, Column.EVALUATIONS][-np.diff(rows[:, Column.BEST]) > allowed]
    gained_at = gained_at[gained_at > rows[min(20, len(rows) - 1), Column.EVALUATIONS]]
    if (gained_at[1:] > 1.7 * gained_at[:-1]).any():
        return "a long stall, then a jump"
    if gained_at.max(initial=0) > 0.8 * episode.evaluations:
        return "gaining to the end"
    if last[Column.ELITE_WIDTH] < 1e-3 and last[Column.MEDIAN] - last[Column.BEST] <= allowed:
        return "clean convergence"
    return "a plateau" if last[Column.TIED] > 0.25 else "stalled while scattered or noisy"


def main(jobs: int = -1) -> None:
    corpus = build_corpus(CACHE / "anatomy-corpus", _RUNS, 0, Workers(jobs, progress=True))
    runs = [episode for episode in corpus["held-out"] if view_of(episode.rows[-1]) == "population"]
    _, premature, waste = stop_outcomes(load_model(), runs, STANDARD_TOLERANCES, [0.05])
    lengths = np.array([[run.evaluations / run.rows[0, Column.EVALUATIONS]] for run in runs])
    splits = {
        "kind": [[kind_of(run, tolerance) for tolerance in STANDARD_TOLERANCES] for run in runs],
        "optimizer": [[run.optimizer] for run in runs],
        "tolerance": [[tolerance.name for tolerance in STANDARD_TOLERANCES]],
        "budget": np.where(lengths < 400, "under 400 generations", "400 or more"),
    }
    for title, labels in splits.items():
        labels, rows = np.broadcast_to(labels, waste.shape[:2]), []
        for label in np.unique(labels):
            shares = (
                part[labels == label].sum() / part.sum()
                for part in (waste * 0 + 1, waste, premature)
            )
            rows.append([label, *(f"{share:.0%}" for share in shares)])
        print_table(
            f"Shares by {title}, over {len(runs)} runs", [title, "runs", "waste", "premature"], rows
        )


if __name__ == "__main__":
    typer.run(main)
