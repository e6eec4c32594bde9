"""Abandon a search when a fresh one is the better use of the budget."""

import math
from typing import ClassVar

import numpy as np
from pydantic.dataclasses import dataclass

from runwatch._promise import FEWEST_CHECKPOINTS
from runwatch._search import Search
from runwatch._signal import Action, Signal
from runwatch._state import RunState
from runwatch.encodings.trace import Column
from runwatch.policies._base import OPTIONS, NonNegative, Probability

_LEADER_IS_DONE = 0.4
"""The leading search goes on until its chance of gaining the tolerance falls under this."""
_CAUTION = 0.6
"""A trailing search is dropped when its chance is this share of a fresh one's."""
_NEGLIGIBLE = 0.005
_SHARE_OF_A_SEARCH = 0.5
"""A fresh search needs at least this share of what the best one took."""
_MOST_GROWTH = 16
_FLAT_CHECKPOINTS = 40


@dataclass(frozen=True, config=OPTIONS)
class Restart:
    """Restart a search that is unlikely to beat the best value by more than the tolerance.

    The tolerance is as for `Stop`. With `grow`, the population doubles for as long as that has
    paid. With `risk`, restarts end once a fresh search is that unlikely to find anything better.
    A `Stop` in the same list lends its tolerance and its risk.
    """

    atol: NonNegative | None = None
    rtol: NonNegative | None = None
    risk: Probability | None = None
    grow: bool = True

    actions: ClassVar = frozenset({Action.RESTART})

    def decide(self, run: RunState) -> Signal | None:
        if not run.at_checkpoint or len(run.search.trace) <= FEWEST_CHECKPOINTS:
            return None
        search, tolerance = run.search, run.tolerance(self.atol, self.rtol)
        if not _has_room(run) or not search.feasible or run.model.manifest.horizon:
            return None
        if search.is_flat or tolerance is None:
            if len(search.trace) < _FLAT_CHECKPOINTS:
                return None
            return Signal(Action.RESTART, "every value of this search has been the same")
        if self.risk and _have_agreed(run, tolerance, self.risk):
            return None
        needed, is_leading = tolerance + run.deficit, run.deficit <= tolerance
        if is_leading and not search.has_settled(tolerance / 3):
            return None
        # The time that a fresh search would take is what this one gets to prove itself.
        horizon = min(max(_length(run.leader), search.trace.evaluations), run.remaining or math.inf)
        chance, when_fresh = _chances(search, needed, horizon)
        # Searches are alike, so the next is the best of n + 1 with a chance of 1 / (n + 1) at most.
        fresh = min(1 / (len(run.searches) + 1), max(when_fresh, _NEGLIGIBLE))
        if chance >= (_LEADER_IS_DONE if is_leading else _CAUTION * fresh):
            return None
        return Signal(
            Action.RESTART,
            f"this search has a {chance:.1%} chance of beating the best value by {tolerance:.3g}",
            tolerance=tolerance,
            probability=chance,
            population=_next_population(run, tolerance) if self.grow else None,
        )


def fresh_search_may_gain(run: RunState, tolerance: float, risk: float) -> bool:
    """Whether `Stop` should wait for further restarts."""
    can_restart = (run.restarts_itself or Action.RESTART in run.actions) and _has_room(run)
    return can_restart and not _have_agreed(run, tolerance, risk)


def _have_agreed(run: RunState, tolerance: float, risk: float) -> bool:
    """Were better optima as easy to find as the best one, k finds of it in a row had odds 2^-k."""
    return 0.5 ** run.agreeing_searches(tolerance) <= risk


def _chances(search: Search, gain: float, horizon: float) -> tuple[float, float]:
    """The chance of gaining that much now, and that of getting as far when the search was new."""
    at = np.array([FEWEST_CHECKPOINTS // 2, len(search.trace) - 1])
    new, now = search.forecasts_at(at, np.full(2, horizon))
    gained_since = search.trace.rows.item(at[0], Column.BEST) - search.trace.best
    return now.probability_above(gain), new.probability_above(gain + gained_since)


def _length(search: Search) -> int:
    """The evaluations that it took to find its best value."""
    return int(search.trace.rows[-1, Column.IMPROVED_AT]) if len(search.trace) else 0


def _has_room(run: RunState) -> bool:
    least = max(_SHARE_OF_A_SEARCH * _length(run.leader), 10 * run.generation_cost)
    return run.remaining is None or run.remaining >= least


def _next_population(run: RunState, tolerance: float) -> int | None:
    first, leader, latest = run.searches[0], run.leader, run.search
    if latest.size < 4:
        return None
    has_paid = leader.size >= latest.size and run.agreeing_searches(tolerance) == 1
    is_affordable = run.remaining is None or run.remaining >= 4 * _length(latest)
    if has_paid and is_affordable and latest.size < _MOST_GROWTH * first.size:
        return 2 * latest.size
    return leader.size
