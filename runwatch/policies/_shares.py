"""Whose turn it is: the population's, or that of a descent, a scan or CMA-ES.

Each kind of refinement may spend a multiple of the population's evaluations. The multiple follows
from how such refinements have fared, and from the forecast for the population.
"""

import math

from runwatch.core.refinement import Refinement
from runwatch.core.signal import Action
from runwatch.core.space import Space
from runwatch.core.state import RunState
from runwatch.model.rules import RULES
from runwatch.policies._restart import heading_for

_MOST_FOR_CMA = 100
"""Variables. The cost of a generation grows with their cube."""
_USUAL_DIMENSION = 10
_POLISHES_APART = 1.3
"""The factor by which the run grows between them."""


def next_method(run: RunState, space: Space, tolerance: float) -> str | None:
    """None for the population."""
    descents, cma, scans = (run.tallies[method] for method in ("descent", "cma", "scan"))
    if not descents.latest or (scans.latest is run.refinements[-1] and not scans.misses):
        return "descent"
    if unpolished(run, tolerance):
        return "descent"
    if _is_scan_due(run, tolerance):
        return "scan"
    ratio, may_evolve = _descent_ratio(run, space), space.dimension <= _MOST_FOR_CMA
    if _has_nothing_left(run, tolerance):
        return "cma" if may_evolve and (cma.open or cma.cost * ratio < descents.cost) else "descent"
    if may_evolve and _is_cma_due(run, space, tolerance):
        return "cma"
    share, factor = ratio * run.population_cost, RULES.descent_by_forecast
    return "descent" if _is_due(run, descents.cost, share, factor, tolerance) else None


def unpolished(run: RunState, tolerance: float) -> Refinement | None:
    """A CMA-ES that has set a record, which a descent may finish far sooner."""
    descent, cma = run.tallies["descent"].latest, run.tallies["cma"].open
    if not (descent and cma and cma.value <= run.record and cma.value < descent.value - tolerance):
        return None
    return cma if run.evaluations > _POLISHES_APART * (descent.began_at + descent.cost) else None


def _has_nothing_left(run: RunState, tolerance: float) -> bool:
    """Whether the only search has converged, and nothing but a stop can end the run."""
    if Action.RESTART in run.actions or not run.owns_convergence or not run.search.keeps_its_best:
        return False
    has_gathered = run.search.spread <= tolerance and run.search.has_settled(tolerance)
    return has_gathered or heading_for(run, tolerance) is not None


def _descent_ratio(run: RunState, space: Space) -> float:
    own = run.tallies["descent"]
    doubt = RULES.per_descent * own.ended + RULES.per_short * own.short
    doubt += RULES.per_rough * own.rough
    doubt += RULES.per_dimension * math.log(space.dimension / _USUAL_DIMENSION)
    return RULES.descent_ratio * math.exp(-doubt) + RULES.descent_floor


def _is_cma_due(run: RunState, space: Space, tolerance: float) -> bool:
    own, descents = run.tallies["cma"], run.tallies["descent"]
    need = RULES.cma_rough * descents.rough + RULES.cma_kink * descents.kinked
    fatigue = RULES.per_miss * own.misses + own.cost / (RULES.cma_stamina * space.dimension)
    lead = RULES.cma_lead if own.open and own.open.value <= run.record + tolerance else 0
    ratio = RULES.cma_floor + (need / max(descents.ended, 1) + lead) * math.exp(-fatigue)
    head_start = RULES.cma_head_start * space.dimension
    cost = own.cost if own.latest or need else head_start  # On a smooth problem it waits.
    share = ratio * (run.population_cost + head_start)
    return _is_due(run, cost, share, RULES.cma_by_forecast, tolerance)


def _is_scan_due(run: RunState, tolerance: float) -> bool:
    """Each new best optimum is scanned, once there is a sign that the problem has several."""
    own, descents = run.tallies["scan"], run.tallies["descent"]
    refined = run.best_refinement
    best = refined if refined and refined.outcome == "kink" else run.optima.best
    if best is None or best.value > run.record + tolerance:
        return False
    if descents.ended == run.optima.finds("local", best.value + 2 * tolerance):
        return False
    if own.latest and best.value >= own.latest.had_to_beat - tolerance:
        return False
    return own.cost * own.misses <= RULES.scan_ratio * run.evaluations


def _is_due(run: RunState, cost: float, share: float, factor: float, tolerance: float) -> bool:
    """The share changes by up to `factor`, as the population is likely to set a record itself."""
    if min(1, factor) * share < cost <= max(1, factor) * share:
        forecast = run.search.forecast(run.search.trace.evaluations)
        share *= factor ** forecast.probability_above(run.deficit + tolerance)
    return cost <= share
