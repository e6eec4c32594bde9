"""The chances that a rule has to stop a recorded run, and what each would have cost."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from runwatch.common.promise import OPEN_ENDED_MULTIPLE, may_stop, reach, tolerance_for
from runwatch.common.types import Array
from runwatch.encodings.checkpoint import Column
from runwatch.encodings.summary import Summary
from runwatch.training.episodes import Episode


class Tolerance(NamedTuple):
    name: str
    atol: float | None = None
    rtol: float | None = None

    def at(self, best: Array, first_spread: Array | float) -> Array:
        return tolerance_for(best, first_spread, self.atol, self.rtol)


STANDARD_TOLERANCES = (
    Tolerance("default"),
    Tolerance("rtol=1e-6", rtol=1e-6),
    Tolerance("rtol=1e-3", rtol=1e-3),
    Tolerance("rtol=1e-2", rtol=1e-2),
)


def draw_tolerance(episode: Episode, rng: Generator) -> Tolerance:
    """A tolerance as someone might set it for this run, by way of an offset or an `atol`."""
    if rng.random() < 0.55:
        return STANDARD_TOLERANCES[rng.integers(len(STANDARD_TOLERANCES))]
    decades = rng.uniform(-6, 0) if episode.is_short else rng.uniform(-11, -0.5)
    name = "tight atol" if decades < -6 else "loose atol" if decades > -3 else "middling atol"
    return Tolerance(name, atol=episode.rows[-1, Column.FIRST_SPREAD] * 10**decades)


def waste_at(episode: Episode, tolerance: Tolerance, evaluations: Array | float) -> Array:
    """Evaluations after the run first came within tolerance of its end, over the budget."""
    spent, best = episode.curve[1:].T
    is_close = best - best[-1] <= tolerance.at(best, episode.rows[-1, Column.FIRST_SPREAD])
    return np.maximum(evaluations - spent[is_close.argmax()], 0) / episode.evaluations


@dataclass(frozen=True)
class Decisions:
    """One entry for each checkpoint at which `Stop` asks the model."""

    at: Array
    context: Array
    reach: Array
    premature: Array
    waste: Array
    waste_if_never: float

    @classmethod
    def of(
        cls, episode: Episode, summary: Summary, tolerance: Tolerance, open_ended: bool = False
    ) -> Self:
        """`summary` may describe a longer run of which `episode` is the beginning."""
        rows = episode.rows
        spent, best = rows[:, Column.EVALUATIONS], rows[:, Column.BEST]
        first_spread = rows[:, Column.FIRST_SPREAD]
        allowed = tolerance.at(best, first_spread)
        ends = (
            OPEN_ENDED_MULTIPLE * spent if open_ended else np.full(len(rows), episode.evaluations)
        )
        latest_gain = np.diff(-best, prepend=-np.inf)
        asked = may_stop(np.arange(len(rows)), first_spread, latest_gain, allowed)
        at = np.flatnonzero(asked & (spent < ends) & (ends <= episode.evaluations))
        *wastes, never = waste_at(episode, tolerance, np.append(spent[at], episode.evaluations))
        return cls(
            at,
            summary.context(at, allowed[at]),
            reach(ends[at] - spent[at], spent[at]).astype(np.float32),
            best[at] - episode.best_at(ends[at]) > allowed[at],
            np.array(wastes),
            never,
        )

    def first_stops(self, scores: Array, thresholds: Array | float) -> Array:
        """For each threshold, the entry at which the run stops; one past the last for never."""
        return np.maximum.accumulate(scores).searchsorted(np.asarray(thresholds))

    def outcomes(self, stops: Array) -> tuple[Array, Array]:
        """Whether each of those stops is premature, and its waste."""
        return np.append(self.premature, False)[stops], np.append(self.waste, self.waste_if_never)[
            stops
        ]
