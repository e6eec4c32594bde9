"""Share the evaluations between the population and local searches beside it."""

import math
from typing import ClassVar

import numpy as np
from pydantic.dataclasses import dataclass

from runwatch.common.checkpoint import saved
from runwatch.common.types import Array
from runwatch.core.signal import Action, Signal
from runwatch.core.space import Space
from runwatch.core.state import RunState
from runwatch.model.rules import RULES
from runwatch.policies._base import OPTIONS
from runwatch.policies._restart import heading_for

_MOST_FOR_DESCENTS, _MOST_FOR_CMA = 500, 100
"""Continuous variables. The cost of an iteration grows with their cube."""
_REMEMBERED = 100
"""A start is compared with this many of the latest refinements."""


@saved
@dataclass(frozen=True, config=OPTIONS)
class Refine:
    """Run descents from members in new basins, and CMA-ES where those find no slope.

    Descents get most of the evaluations for as long as they travel far, and few once they end
    next to their starts, as on a rugged landscape, or fail, as on noise, steps and kinks.
    """

    actions: ClassVar = frozenset({Action.REFINE})
    priority: ClassVar = 4
    role: ClassVar = "refine"

    def decide(self, run: RunState) -> Signal | None:
        if not (run.at_checkpoint or run.after_refinement) or Action.REFINE not in run.actions:
            return None
        space, search, tolerance = run.space, run.search, run.tolerance()
        if not space or search.latest[1] is None or not search.feasible or tolerance is None:
            return None
        if search.is_flat or not 0 < (free := space.continuous.sum()) <= _MOST_FOR_DESCENTS:
            return None
        descents, cma = run.tallies["descent"], run.tallies["cma"]
        may_evolve = free <= _MOST_FOR_CMA and descents.latest is not None
        if _has_nothing_left(run, tolerance):
            is_cmas_turn = may_evolve and (
                cma.open or cma.cost * _descent_ratio(run) < descents.cost
            )
            return (
                _evolve(run, space, tolerance) if is_cmas_turn else _descend(run, space, tolerance)
            )
        population_cost = run.evaluations - descents.cost - cma.cost
        if may_evolve and _is_cma_due(run, space, population_cost, tolerance):
            return _evolve(run, space, tolerance)
        share = _descent_ratio(run) * population_cost
        is_due = _is_due(run, descents.cost, share, RULES.descent_by_forecast, tolerance)
        return _descend(run, space, tolerance) if is_due else None


def _has_nothing_left(run: RunState, tolerance: float) -> bool:
    """Whether the only search has converged, and nothing but a stop can end the run."""
    if Action.RESTART in run.actions or not run.owns_convergence or not run.search.keeps_its_best:
        return False
    has_gathered = run.search.spread <= tolerance and run.search.has_settled(tolerance)
    return has_gathered or heading_for(run, tolerance) is not None


def _descent_ratio(run: RunState) -> float:
    own = run.tallies["descent"]
    doubt = RULES.per_descent * own.ended + RULES.per_short * own.short
    doubt += RULES.per_rough * own.rough
    return RULES.descent_ratio * math.exp(-doubt) + RULES.descent_floor


def _is_cma_due(run: RunState, space: Space, population_cost: int, tolerance: float) -> bool:
    own, descents = run.tallies["cma"], run.tallies["descent"]
    roughness = descents.rough / max(descents.ended, 1)
    ratio = RULES.cma_floor + RULES.cma_rough * roughness * math.exp(-RULES.per_miss * own.misses)
    ratio += RULES.cma_lead if own.open and own.open.value <= run.record + tolerance else 0
    head_start = RULES.cma_head_start * space.dimension
    cost = own.cost if own.latest or roughness else head_start  # On a smooth problem it waits.
    share = ratio * (population_cost + head_start)
    return _is_due(run, cost, share, RULES.cma_by_forecast, tolerance)


def _descend(run: RunState, space: Space, tolerance: float) -> Signal:
    own = run.tallies["descent"]
    values, positions = run.search.latest
    assert positions is not None
    start, why = positions[values.argmin()], "the best member is a record"
    if own.ended and values.min() >= run.refined - tolerance:
        share = RULES.fresh_odds / (1 + RULES.fresh_odds)
        is_time_for_fresh = int((own.ended + 1) * share) > int(own.ended * share)
        start, why = None if is_time_for_fresh else _in_a_new_basin(run, space), "a new basin"
    centre = None if start is None else tuple(start.tolist())
    why = "a descent from a fresh point" if start is None else f"a descent, since {why}"
    return Signal(Action.REFINE, why, centre=centre, method="descent")


def _in_a_new_basin(run: RunState, space: Space) -> Array | None:
    """The best member that lies far from where all descents began and ended."""
    values, positions = run.search.latest
    assert positions is not None
    better = values.argsort()[: max(np.count_nonzero(values < np.inf) // 2, 1)]
    places = space.scales.encode(positions[better])
    visited = [p for each in run.refinements[-_REMEMBERED:] for p in (each.start, each.position)]
    visited_places, spread = space.scales.encode(np.array(visited)), places.std(axis=0) + 1e-12
    for member, place in zip(better, places, strict=True):
        if np.square((visited_places - place) / spread).mean(axis=1).min() > RULES.new_basin**2:
            return positions[member]
    return None


def _evolve(run: RunState, space: Space, tolerance: float) -> Signal:
    own, descents = run.tallies["cma"], run.tallies["descent"]
    size = 4 + int(3 * math.log(space.dimension))
    allowance = max(run.evaluations // 8, 10 * size)
    if own.open:
        return Signal(Action.REFINE, "CMA-ES goes on", method="cma", allowance=allowance)
    values, positions = run.search.latest
    assert positions is not None
    stuck = descents.latest
    assert stuck is not None
    is_new = not own.latest or own.latest.began_at < stuck.began_at
    if is_new and stuck.outcome == "rough" and stuck.value <= run.record + tolerance:
        start, radius, why = (
            stuck.position,
            min(RULES.cma_near, RULES.cma_wide / 1.1),
            "a descent found no slope",
        )
    else:
        start, radius, why = positions[values.argmin()], RULES.cma_wide, "it is its turn"
        size = int(size * RULES.cma_size * RULES.cma_growth ** min(own.wide, 8))
    return Signal(
        Action.REFINE,
        f"CMA-ES, since {why}",
        population=run.in_full_rounds(size),
        centre=tuple(start.tolist()),
        radius=radius,
        method="cma",
        allowance=allowance,
    )


def _is_due(run: RunState, cost: float, share: float, factor: float, tolerance: float) -> bool:
    """The share changes by up to `factor`, as the population is likely to set a record itself."""
    if factor != 1 and min(1, factor) * share < cost <= max(1, factor) * share:
        forecast = run.search.forecast(run.search.trace.evaluations)
        share *= factor ** forecast.probability_above(run.deficit + tolerance)
    return cost <= share
