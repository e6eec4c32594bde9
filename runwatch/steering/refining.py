"""Run one refinement, and keep its books."""

import math
from collections.abc import Callable
from typing import cast

import numpy as np

from runwatch.common.checkpoint import saved
from runwatch.common.promise import highest_tie
from runwatch.common.types import Array
from runwatch.core.engine import Engine
from runwatch.core.refinement import Outcome, Refinement
from runwatch.core.signal import Signal
from runwatch.core.state import RunState
from runwatch.encodings.checkpoint import Column
from runwatch.model.rules import RULES
from runwatch.steering.descent import descend
from runwatch.steering.evolution_strategy import evolve
from runwatch.steering.job import Job, Results, advanced
from runwatch.steering.scan import scan

_METHODS: dict[str, Callable[..., Job[Outcome]]] = {"descent": descend, "cma": evolve, "scan": scan}


@saved
class Refiner:
    def __init__(self) -> None:
        self._paused: dict[str, tuple[Job[Outcome], Array | Outcome]] = {}

    def __getstate__(self) -> dict[str, dict]:
        # A solver in full flight cannot be stored. Its best point so far is in the ledger.
        return {"_paused": {}}

    def refine(
        self,
        signal: Signal,
        engine: Engine,
        rng: np.random.Generator,
        evaluate: Callable[[Array], Job[tuple[Results, int]]],
    ) -> Job[None]:
        """`evaluate` gives the results, and what they cost."""
        run, method = engine.run, signal.method or "descent"
        tally = run.tallies[method]
        if tally.open and (signal.centre is not None or method not in self._paused):
            _conclude(tally.open, "hopeless", run)
        if own := tally.open:
            job, points = self._paused.pop(method)
        else:
            own = tally.latest = _begin(signal, method, run, rng)
            job = _METHODS[method](own, signal, run, rng)
            points = advanced(job, None)
        until, is_applied = own.cost + (signal.allowance or math.inf), False
        while not isinstance(points, str):
            if len(points) > engine.ledger.room:
                engine.budget_spent(stop=True)
            if own.cost >= until or engine.done:
                self._paused[method] = job, points
                return
            results, cost = yield from evaluate(points)
            if not is_applied:
                is_applied = True
                engine.applied()
            own.cost, tally.cost = own.cost + cost, tally.cost + cost
            values = results.feasible_values
            if (lowest := values.item(leader := int(values.argmin()))) < own.value:
                own.value, own.position = lowest, points[leader]
                best = run.best_refinement or own
                if (lowest, own.began_at) <= (best.value, best.began_at):
                    run.refined, run.best_refinement = lowest, own
            engine.reconsider(limits_only=True)
            points = advanced(job, results)
        _conclude(own, cast(Outcome, points), run)


def _begin(signal: Signal, method: str, run: RunState, rng: np.random.Generator) -> Refinement:
    assert run.space is not None
    chosen = run.space.sample(1, rng) if signal.centre is None else np.array([signal.centre])
    [start] = run.space.valid(chosen)
    is_wide = method == "cma" and signal.radius >= RULES.cma_wide
    own = Refinement(method, start, start, run.evaluations, is_wide, had_to_beat=run.record)
    run.refinements.append(own)
    return own


def _conclude(own: Refinement, outcome: Outcome, run: RunState) -> None:
    assert run.space is not None
    start, end = run.space.scales.encode(np.array([own.start, own.position]))
    own.outcome, tally, tolerance = outcome, run.tallies[own.method], run.tolerance() or 0.0
    if own.method == "scan":  # Merely creeping on in the same valley is a miss.
        has_paid = own.value < own.had_to_beat and np.abs(end - start).max() > RULES.same_basin
    else:
        has_paid = own.value <= highest_tie(run.record, tolerance)
    is_near = math.sqrt(np.square(end - start)[run.space.continuous].mean()) < RULES.short
    is_shallow = _depth(own.value, run) < RULES.shallow
    tally.ended += 1
    tally.short += (is_near and outcome == "optimum") or (is_shallow and outcome != "rough")
    tally.rough += outcome == "rough"
    tally.kinked += outcome == "kink"
    tally.misses = 0 if has_paid else tally.misses + 1
    reached = own.bound_for
    if outcome == "optimum":
        run.optima.add(end, reached := own.value)
    elif outcome == "kink" and has_paid:  # Two that end on the same value have not got stuck.
        reached = own.value
    if own.is_wide:
        run.optima.count("global", reached)
    elif own.method == "descent" and outcome != "rough" and not (is_near or is_shallow):
        run.optima.count("local", reached)


def _depth(value: float, run: RunState) -> float:
    """How far `value` lies on the way from the first generation's best down to the record."""
    rows = run.searches[0].trace.rows
    first = rows.item(0, Column.BEST) if len(rows) else math.inf
    return (first - value) / (first - run.record) if run.record < first < math.inf else 1.0
