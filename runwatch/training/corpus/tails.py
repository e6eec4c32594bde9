"""The checkpoints of a frozen population, whose generations were skipped.

Without them, a model would see long stalls only in the runs that can still jump, and fear them.
"""

import math
from dataclasses import replace

import numpy as np

from runwatch.encodings.checkpoint import Column
from runwatch.encodings.trace import CHECKPOINT_SPACING
from runwatch.training.corpus.views import STREAM_LENGTH
from runwatch.training.episodes import Episode


def with_tails(episodes: list[Episode]) -> list[Episode]:
    """One run of a stepper: as it was seen, and perhaps as a log."""
    if not episodes or episodes[0].is_log:
        return episodes
    before, last = episodes[0].rows[-2:]
    size, budget = last[Column.SIZE], episodes[0].evaluations
    generations = last[Column.GENERATIONS] - before[Column.GENERATIONS]
    if budget <= before[Column.EVALUATIONS] + 2 * generations * before[Column.SIZE]:
        return episodes
    if last[Column.EVALUATIONS] < budget:  # Too little was skipped to make a checkpoint.
        return episodes

    def end_of(episode: Episode) -> int:
        if episode.evaluations == budget:
            return budget
        is_uncounted = episode.rows[-1, Column.EVALUATIONS] == episode.rows[-1, Column.GENERATIONS]
        return int(budget / size) if is_uncounted else min(budget, STREAM_LENGTH)

    return [_carried_on(episode, end_of(episode)) for episode in episodes]


def _carried_on(episode: Episode, end: int) -> Episode:
    real = episode.rows[episode.rows[:, Column.EVALUATIONS] < end]
    spent, generations = real[-1, [Column.EVALUATIONS, Column.GENERATIONS]]
    cost, later = spent / generations, []
    while (generations := math.ceil(generations * CHECKPOINT_SPACING)) * cost < end:
        later.append(generations)
    tail = np.tile(episode.rows[-1], (len(later), 1))
    tail[:, Column.GENERATIONS], tail[:, Column.EVALUATIONS] = (
        later,
        np.round(np.array(later) * cost),
    )
    tail[:, [Column.REPLACED, Column.DRIFT]] = 0
    return replace(episode, rows=np.vstack([real, tail]), evaluations=max(end, episode.evaluations))
