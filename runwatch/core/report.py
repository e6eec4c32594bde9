"""What happened in a run, and why."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from runwatch.core.engine import Engine
from runwatch.core.evidence import Evidence
from runwatch.core.hindsight import Hindsight
from runwatch.core.refinement import Refinement
from runwatch.core.search import Search
from runwatch.core.signal import Action, Reason, Signal
from runwatch.core.state import RunState


@dataclass(frozen=True, eq=False, repr=False)
class ReportData:
    """Values are in the objective's own sign and unit."""

    best_value: float | None
    """The best of all searches and refinements; None if no value was finite."""
    best_x: Any
    """The point that has the best value."""
    violation: float
    """The best point's constraint violation; 0 if it is feasible."""
    evaluations: int
    """How many were made, by the host or by runwatch."""
    generations: int
    """How many there were, over all searches."""
    seconds: float
    """How long the run took; 0 for a stored run, which has no clock."""
    non_finite: int
    """How many values were NaN or infinite."""
    reason: Reason
    """Why the run ended."""
    message: str
    """The reason in words, with its evidence."""
    tolerance: float | None
    """The tolerance in force at the end."""
    signals: tuple[Signal, ...]
    """Each stop, restart, retune and refinement, in order."""
    agreeing_searches: int
    """How many independent searches came within twice the tolerance of the best value."""
    evidence: Evidence
    """Whether the best value rests on one attempt, or on several that agree."""
    budget: int | None
    """The evaluations that the run was allowed; None if it had no budget."""
    maximize: bool
    """Whether higher values are better."""
    host: str
    """The optimizer's name."""
    policies: tuple[str, ...]
    """The names of the policies in force."""
    notes: tuple[str, ...]
    """Anything else that you should know, such as a policy that failed."""
    searches: tuple[Search, ...] = field(metadata={"internal": True})
    """One for the start and one for each restart."""
    refinements: tuple[Refinement, ...] = field(default=(), metadata={"internal": True})
    """The local searches that ran beside the population."""
    records: tuple[tuple[int, float], ...] = field(default=(), metadata={"internal": True})
    """The evaluations and the minimised best value of the whole run, at its improvements."""
    is_stationary: bool = field(default=False, metadata={"internal": True})
    unused_actions: frozenset[Action] = field(default=frozenset(), metadata={"internal": True})
    """Those that the host could follow, and no policy took."""
    hindsight: Hindsight | None = field(default=None, metadata={"internal": True})

    @classmethod
    def of(cls, engine: Engine) -> Self:
        """The run so far."""
        engine.sync()
        run, plan, ending = engine.run, engine.plan, engine.ending
        tolerance = run.tolerance()
        notes = list(_notes(run))
        for more in plan.declared("notes"):
            engine.shield("A policy's notes", lambda more: notes.extend(more(run)), more)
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
            evidence=Evidence.of(run),
            budget=run.budget,
            maximize=run.maximize,
            host=engine.host,
            policies=plan.names,
            notes=(*notes, *engine.faults.values()),
            searches=(*run.searches[:-1], run.search.snapshot()),
            refinements=tuple(map(replace, run.refinements)),
            records=tuple(engine.ledger.records),
            is_stationary=engine.ledger.is_stationary,
            unused_actions=plan.possible - plan.actions,
            hindsight=Hindsight.of(engine),
        )

    @property
    def restarts(self) -> int:
        """How many restarts there were."""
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

    def __getstate__(self) -> dict[str, Any]:
        # What was worked out for someone who looked is not stored.
        return {each.name: getattr(self, each.name) for each in fields(self)}


def _notes(run: RunState) -> Iterator[str]:
    if run.best_value is None:
        yield "No finite value was seen."
    elif run.violation:
        yield f"No feasible point was found; the least violation is {run.violation:.3g}."
    elif all(search.is_flat for search in run.searches) and len(run.search.trace) > 1:
        yield "Every value was the same, so the search had nothing to follow."
    if run.ledger.is_past_the_limit:
        yield "Observing ends nothing, so the run went on past the budget that you gave."
    if run.non_finite:
        yield f"{run.non_finite:,} values were NaN or infinite."
