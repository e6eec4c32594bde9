"""Run local searches beside the population."""

import math
from typing import Any, ClassVar

import numpy as np
from pydantic.dataclasses import dataclass

from runwatch.common.checkpoint import saved
from runwatch.common.types import Array
from runwatch.core.signal import Action, Signal
from runwatch.core.space import Space
from runwatch.core.state import RunState
from runwatch.model.rules import RULES
from runwatch.policies._base import OPTIONS
from runwatch.policies._shares import next_method, unpolished

_MOST_VARIABLES = 500
"""The cost of a descent's iteration grows with their cube."""
_REMEMBERED = 100
"""A start is compared with this many of the latest refinements."""
_MOST_GROWTHS = 8
_HOP = 0.9
"""Of a wide start. A CMA-ES that begins narrower is no independent try."""


@saved
@dataclass(frozen=True, config=OPTIONS)
class Refine:
    """Run local searches beside the population: descents, scans of each variable, and CMA-ES.

    Descents get most of the evaluations for as long as they travel far, and few once they end
    next to their starts, as on a rugged landscape, or find no slope, as on noise and steps.
    """

    actions: ClassVar = frozenset({Action.REFINE})
    priority: ClassVar = 4
    role: ClassVar = "refine"

    def decide(self, run: RunState) -> Signal | None:
        if not ((run.at_checkpoint or run.after_refinement) and run.is_refined):
            return None
        space, search, tolerance = run.space, run.search, run.tolerance()
        if not space or tolerance is None or not 0 < space.continuous.sum() <= _MOST_VARIABLES:
            return None
        if search.latest[1] is None or search.is_flat or not search.feasible:
            return None
        method = next_method(run, space, tolerance)
        return _SIGNALS[method](run, space, tolerance) if method else None


def _descent(run: RunState, space: Space, tolerance: float) -> Signal:
    own, scan = run.tallies["descent"], run.tallies["scan"]
    if scan.latest and scan.latest is run.refinements[-1] and not scan.misses:
        return _signal("descent", "from the valley that a scan found", scan.latest.position)
    if not own.ended:
        return _signal("descent", "from the best members")
    if point := unpolished(run, tolerance):
        return _signal("descent", "from a record of CMA-ES", point.position)
    if run.search.latest[0].min() < run.refined - tolerance:
        return _signal("descent", "from a member that is a record", _best_member(run))
    share = RULES.fresh_odds / (1 + RULES.fresh_odds)
    is_time_for_fresh = int((own.ended + 1) * share) > int(own.ended * share)
    if is_time_for_fresh or (member := _in_a_new_basin(run, space)) is None:
        return _signal("descent", "from a fresh point")
    return _signal("descent", "from a member in a new basin", member)


def _scan(run: RunState, space: Space, tolerance: float) -> Signal:
    return _signal("scan", "around the best optimum", run.record_position)


def _cma(run: RunState, space: Space, tolerance: float) -> Signal:
    own, descent = run.tallies["cma"], run.tallies["descent"].latest
    size = 4 + int(3 * math.log(space.dimension))
    allowance = max(run.evaluations // 8, 10 * size)
    if own.open:
        return _signal("cma", "goes on", allowance=allowance)
    assert descent is not None
    is_new = not own.latest or own.latest.began_at < descent.began_at
    if is_new and descent.outcome in ("rough", "kink") and descent.value <= run.record + tolerance:
        why, start, radius = (
            "from where a descent could not go on",
            descent.position,
            RULES.cma_near,
        )
    else:
        why, start, radius = "from the best member", _best_member(run), RULES.cma_wide
        if own.ended % 2 and (best := run.record_position) is not None:
            why, start, radius = "from the best point, in the shape learned", best, _HOP * radius
        size = int(size * RULES.cma_size * RULES.cma_growth ** min(own.ended, _MOST_GROWTHS))
    size = run.in_full_rounds(max(size, 4))
    return _signal("cma", why, start, radius=radius, population=size, allowance=allowance)


_SIGNALS = {"descent": _descent, "scan": _scan, "cma": _cma}
_NAMES = {"descent": "a descent", "scan": "a scan of each variable", "cma": "CMA-ES"}


def _signal(method: str, why: str, start: Array | None = None, **how: Any) -> Signal:
    centre = None if start is None else tuple(start.tolist())
    return Signal(Action.REFINE, f"{_NAMES[method]} {why}", centre=centre, method=method, **how)


def _best_member(run: RunState) -> Array:
    values, positions = run.search.latest
    assert positions is not None
    return positions[values.argmin()]


def _in_a_new_basin(run: RunState, space: Space) -> Array | None:
    """The best member that lies far from where the refinements began and ended."""
    values, positions = run.search.latest
    assert positions is not None
    better = values.argsort()[: max(np.count_nonzero(values < np.inf) // 2, 1)]
    places = space.scales.encode(positions[better])
    ends = [end for each in run.refinements[-_REMEMBERED:] for end in (each.start, each.position)]
    visited, spread = space.scales.encode(np.array(ends)), places.std(axis=0) + 1e-12
    for member, place in zip(better, places, strict=True):
        if np.square((visited - place) / spread).mean(axis=1).min() > RULES.new_basin**2:
            return positions[member]
    return None
