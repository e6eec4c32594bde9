"""What happened in a run, and why."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

from runwatch.common.json import plain
from runwatch.core.engine import Engine
from runwatch.core.refinement import Refinement
from runwatch.core.search import Search
from runwatch.core.signal import Action, Reason, Signal
from runwatch.core.state import RunState
from runwatch.model.forecast import Forecast

_SOME_GENERATIONS = 50
_UNFINISHED = (Reason.BUDGET, Reason.HOST, Reason.LIMIT, Reason.INTERRUPTED, Reason.POLICY)


@dataclass(frozen=True, eq=False, repr=False)
class ReportData:
    """Values are in the objective's own sign and unit."""

    best_value: float | None
    best_x: Any
    violation: float
    """Of the best point; 0 if it is feasible."""
    evaluations: int
    generations: int
    seconds: float
    non_finite: int
    """How many values were NaN or infinite."""
    reason: Reason
    message: str
    """The reason in words, with its evidence."""
    tolerance: float | None
    signals: tuple[Signal, ...]
    agreeing_searches: int
    """How many independent searches found the best value; one begun near another is not."""
    budget: int | None
    maximize: bool
    host: str
    policies: tuple[str, ...]
    notes: tuple[str, ...]
    searches: tuple[Search, ...] = field(metadata={"internal": True})
    refinements: tuple[Refinement, ...] = field(default=(), metadata={"internal": True})
    records: tuple[tuple[int, float], ...] = field(default=(), metadata={"internal": True})
    """The evaluations and the minimised best value of the whole run, at its improvements."""

    @classmethod
    def of(cls, engine: Engine) -> Self:
        """The run so far."""
        engine.sync()
        run, plan, ending = engine.run, engine.plan, engine.ending
        tolerance = run.tolerance()
        from_policies = (note for notes in plan.declared("notes") for note in notes(run))
        return cls(
            best_value=run.best_value,
            best_x=run.best_x,
            violation=run.violation if run.best_value is not None else 0.0,
            evaluations=run.evaluations,
            generations=run.generations,
            seconds=run.seconds,
            non_finite=run.non_finite,
            reason=ending.reason,
            message=ending.message,
            tolerance=tolerance,
            signals=tuple(run.signals),
            agreeing_searches=run.agreeing_searches(tolerance or 0.0),
            budget=run.budget,
            maximize=run.maximize,
            host=engine.host,
            policies=plan.names,
            notes=(*_notes(run), *from_policies, *engine.faults.values()),
            searches=(*run.searches[:-1], run.search.snapshot()),
            refinements=tuple(map(replace, run.refinements)),
            records=tuple(engine.ledger.records),
        )

    @property
    def restarts(self) -> int:
        return len(self.searches) - 1

    @property
    def would_stop(self) -> Signal | None:
        """Under "observe", the stop that was not made."""
        return next((s for s in self.signals if s.action is Action.STOP and not s.taken), None)

    @property
    def saved(self) -> int:
        """The evaluations that the stop saved of the budget, or that `would_stop` would have."""
        if self.would_stop:
            return self.evaluations - self.would_stop.evaluations
        is_stopped = self.reason in (Reason.CONVERGED, Reason.STUCK)
        return max(self.budget - self.evaluations, 0) if is_stopped and self.budget else 0

    @property
    def lost(self) -> float | None:
        """Under "observe", how much the run still gained after `would_stop`."""
        stop = self.would_stop
        if stop is None or stop.best_value is None or self.best_value is None:
            return None
        return abs(stop.best_value - self.best_value)

    @property
    def premature(self) -> bool:
        """Whether `would_stop` would have lost more than its tolerance."""
        return bool(self.would_stop and (self.lost or 0) > (self.would_stop.tolerance or 0))

    @cached_property
    def outlook(self) -> Forecast:
        """What the last search would gain from as many evaluations again, or from the rest."""
        search = self.searches[-1]
        fixed = search.model.manifest.horizon
        rest = self.budget - self.evaluations if self.budget else _SOME_GENERATIONS * search.size
        horizon = fixed * search.size if fixed else max(search.trace.evaluations, rest)
        try:
            return search.forecast(horizon)
        except Exception:  # The notes already name a failing model; the summary must still print.
            return Forecast.unknown(horizon)

    @property
    def still_improving(self) -> bool:
        """Whether the run ended although going on would probably have mattered."""
        if self.reason not in _UNFINISHED or self.tolerance is None or self.best_value is None:
            return False
        lowest = -self.best_value if self.maximize else self.best_value
        deficit = max(self.searches[-1].trace.best - lowest, 0)
        return self.outlook.known and self.outlook.probability_above(self.tolerance + deficit) > 0.5

    def to_dict(self) -> dict[str, Any]:
        """The report as plain JSON data."""
        public = [f.name for f in fields(self) if not f.metadata]
        names = [*public, "restarts", "still_improving", "would_stop", "saved", "lost", "premature"]
        return plain({name: getattr(self, name) for name in names})


def _notes(run: RunState) -> Iterator[str]:
    if run.best_value is None:
        yield "No finite value was seen."
    elif run.violation:
        yield f"No feasible point was found; the least violation is {run.violation:.3g}."
    elif all(search.is_flat for search in run.searches) and len(run.search.trace) > 1:
        yield "Every value was the same, so the search had nothing to follow."
    if run.non_finite:
        yield f"{run.non_finite:,} values were NaN or infinite."
