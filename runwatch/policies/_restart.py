"""Abandon a search when a new one is the better use of the budget."""

import math
from typing import ClassVar

import numpy as np
from pydantic.dataclasses import dataclass

from runwatch.common.checkpoint import saved
from runwatch.common.promise import FEWEST_CHECKPOINTS
from runwatch.core.search import Search
from runwatch.core.signal import Action, Signal
from runwatch.core.state import RunState
from runwatch.encodings.checkpoint import Column
from runwatch.encodings.tuning import ADAPTIVE
from runwatch.model.rules import RULES
from runwatch.policies import _next_search
from runwatch.policies._base import OPTIONS, NonNegative, Probability

_FLAT_CHECKPOINTS = 40
_OPENING_SIGNALS = 3


@saved
@dataclass(frozen=True, config=OPTIONS)
class Restart:
    """Restart a search that is unlikely to beat the best value by more than the tolerance.

    The tolerance and the risk default to those of a `Stop` in the same list, or of `watch`.
    """

    atol: NonNegative | None = None
    """As for `Stop`."""
    rtol: NonNegative | None = None
    """As for `Stop`."""
    risk: Probability | None = None
    """Restarts end once a fresh search is this unlikely to find anything better."""
    grow: bool = True
    """Let the population grow from search to search, where that pays."""
    near: bool | None = None
    """Begin most searches around a good point. On in hosts that can, and off in a `Monitor`."""

    actions: ClassVar = frozenset({Action.RESTART})
    priority: ClassVar = 2
    role: ClassVar = "restart"
    owns_convergence: ClassVar = True

    def decide(self, run: RunState) -> Signal | None:
        search = run.search
        if not run.at_checkpoint or len(search.trace) <= FEWEST_CHECKPOINTS:
            return None
        if not search.feasible or run.model.manifest.horizon:
            return None
        tolerance = run.tolerance(self.atol, self.rtol)
        near = {self.near, run.can_restart_near} - {None} == {True}  # One says yes, and neither no.
        is_steered = run.is_refined and bool(run.space) and _was_handed_over(run)
        if search.is_flat or tolerance is None:
            if len(search.trace) < _FLAT_CHECKPOINTS or not _has_room(run):
                return None
            signal = Signal(Action.RESTART, "every value of this search has been the same")
        elif (found := self._reason(run, tolerance, near)) is None:
            return None
        elif is_steered or found.narrows:
            signal = found
        else:
            signal = _next_search.placed(found, run, tolerance) if near else found
            return _next_search.sized(signal, run, tolerance) if self.grow else signal
        return _next_search.steered(signal, run, near, self.grow) if is_steered else signal

    def _reason(self, run: RunState, tolerance: float, near: bool) -> Signal | None:
        """Why the search should end, if it should."""
        search, risk = run.search, self.risk or (None if run.is_refined else run.terms.risk)
        if run.awaits_schedule(tolerance) or (risk and _have_agreed(run, tolerance, risk)):
            return None
        if _has_room(run) and (known := heading_for(run, tolerance)) is not None:
            value = run.in_user_sign(known)
            message = f"this search is heading for the known optimum of {value:.6g}"
            return Signal(Action.RESTART, message, tolerance=tolerance, bound_for=value)
        reach = RULES.reach if run.is_refined else RULES.unrefined_reach
        is_open = search.spread > tolerance and run.deficit <= reach * search.spread
        # An open search may yet be narrowed, and one of samples may yet close in by itself.
        if is_open and (near or not search.keeps_its_best):
            if not _has_stalled(search):
                return None
            if near and _can_narrow(run, tolerance):
                return _narrow(run, tolerance)
        return _leave(run, tolerance) if _has_room(run) else None


def heading_for(run: RunState, tolerance: float) -> float | None:
    """The value of the known optimum that the better half of the members have gathered round."""
    values, positions = run.search.latest
    if run.space is None or positions is None:
        return None
    places = run.space.scales.encode(positions[values.argsort()[: (len(values) + 1) // 2]])
    if places.std(axis=0).max() >= RULES.gathered:
        return None
    return run.optima.near(places[0], 3 * RULES.gathered, run.search.trace.best + tolerance)


def _was_handed_over(run: RunState) -> bool:
    """Whether `Retune` has put the first search under adaptive control."""
    retunes = (s for s in run.signals[:_OPENING_SIGNALS] if s.action is Action.RETUNE and s.taken)
    return any(signal.settings == ADAPTIVE for signal in retunes)


def _leave(run: RunState, tolerance: float) -> Signal | None:
    search, is_leading = run.search, run.deficit <= tolerance
    if is_leading and not search.has_settled(tolerance / 3):
        return None
    # The time that a fresh search would take is what this one gets to prove itself.
    horizon = min(max(run.leader.length, search.trace.evaluations), run.remaining or math.inf)
    chance, when_fresh = _chances(search, tolerance + run.deficit, horizon)
    # Searches are alike, so the next is the best of n + 1 with a chance of 1 / (n + 1) at most.
    fresh = min(1 / (len(run.searches) + 1), max(when_fresh, RULES.negligible))
    if chance >= (RULES.leader_is_done if is_leading else RULES.caution * fresh):
        return None
    return Signal(
        Action.RESTART,
        f"this search has a {chance:.1%} chance of beating the best value by {tolerance:.3g}",
        tolerance=tolerance,
        probability=chance,
    )


def fresh_search_may_gain(run: RunState, tolerance: float, risk: float) -> bool:
    """Whether `Stop` should wait for further restarts."""
    can_restart = (run.restarts_itself or Action.RESTART in run.actions) and _has_room(run)
    return can_restart and not _have_agreed(run, tolerance, risk)


def _have_agreed(run: RunState, tolerance: float, risk: float) -> bool:
    """Were better optima as easy to find as the best one, k finds of it in a row had odds 2^-k."""
    return 0.5 ** run.agreeing_searches(tolerance) <= risk


def _has_stalled(search: Search) -> bool:
    """A population that converges gains many times its present spread; this one has not."""
    return search.updates >= RULES.stall_generations and search.recent_gain < search.spread


def _can_narrow(run: RunState, tolerance: float) -> bool:
    search = run.search
    was_in_vain = search.is_narrowed and search.trace.best > run.searches[-2].trace.best - tolerance
    has_room = run.can_afford(RULES.generations_to_narrow * run.searches[0].size)
    return _next_search.is_wide(search) and has_room and not was_in_vain


def _narrow(run: RunState, tolerance: float) -> Signal | None:
    """A search that is slow but steady is left alone: narrowing would trap it where it is."""
    search = run.search
    horizon = min(RULES.look_ahead * search.trace.evaluations, run.remaining or math.inf)
    chance = search.forecast(horizon).probability_above(gain := RULES.steady_gain * search.spread)
    if chance >= 0.5:
        return None
    message = f"this search is scattered, with a {chance:.1%} chance of gaining {gain:.3g}"
    signal = Signal(Action.RESTART, message, tolerance=tolerance, probability=chance)
    return _next_search.narrowed(signal, run)


def _chances(search: Search, gain: float, horizon: float) -> tuple[float, float]:
    """The chance of gaining that much now, and that of getting as far when the search was new."""
    at = np.array([FEWEST_CHECKPOINTS // 2, len(search.trace) - 1])
    new, now = search.forecasts_at(at, np.full(2, horizon))
    gained_since = search.trace.rows.item(at[0], Column.BEST) - search.trace.best
    return now.probability_above(gain), new.probability_above(gain + gained_since)


def _has_room(run: RunState) -> bool:
    least = max(RULES.share_of_a_search * run.leader.length, 10 * run.generation_cost)
    return run.can_afford(least)
