"""When to widen CMA-ES, which adapts its step size well for as long as it has a slope to follow."""

import bisect

from runwatch.common.promise import highest_tie
from runwatch.core.signal import Action, Signal
from runwatch.core.state import RunState
from runwatch.encodings.checkpoint import Column

Widening = tuple[float, str]
"""The factor, and the reason."""

_OFF_A_PLATEAU = 3.0
_MOST_WIDENINGS = 12
_REOPENED = 0.5
"""How wide a collapsed search becomes again, as a share of its widest."""
_COLLAPSED = 0.05
_MOST_IN_VAIN = 5
_NOTHING_TO_GAIN = 0.4


def off_plateau(run: RunState) -> Widening | None:
    row = run.search.trace.rows[-1]
    has_never_gained = row[Column.IMPROVEMENTS] == 1
    if row[Column.TIED] < 0.75 or not has_never_gained or len(_earlier(run)) >= _MOST_WIDENINGS:
        return None
    return _OFF_A_PLATEAU, "the samples lie on a plateau"


def out_of_optimum(run: RunState) -> Widening | None:
    """The search keeps its covariance, so it comes down again sooner than a fresh one would."""
    search, tolerance = run.search, run.tolerance()
    if tolerance is None or run.restarts_itself or not search.feasible:
        return None
    row, best = search.trace.rows[-1], search.trace.best
    width, spread = row.item(Column.WIDEST), row[Column.MEDIAN] - row[Column.LOWEST]
    if not (0 < width < _COLLAPSED and spread <= tolerance and search.has_settled(tolerance)):
        return None
    earlier, close = _earlier(run), highest_tie(best, tolerance)
    in_vain = sum(run.in_user_sign(signal.best_value) <= close for signal in earlier)
    has_come_back = in_vain and row[Column.LOWEST] <= close
    descent = search.trace.evaluations / (len(earlier) + 1)
    if has_come_back or in_vain >= _MOST_IN_VAIN or not run.can_afford(descent / 2):
        return None
    chance = search.forecast(descent).probability_above(tolerance)
    if chance >= _NOTHING_TO_GAIN:
        return None
    return _REOPENED / width, f"this step size has a {chance:.1%} chance of gaining {tolerance:.3g}"


def _earlier(run: RunState) -> list[Signal]:
    retunes = run.signals_to(Action.RETUNE)
    first = bisect.bisect_right(retunes, run.search.started_at, key=lambda each: each.evaluations)
    return [signal for signal in retunes[first:] if signal.taken]
