"""What happened in a run, and why."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

from runwatch.common.errors import ModelError, RunwatchError
from runwatch.common.json import plain
from runwatch.core.engine import Engine
from runwatch.core.evidence import Evidence
from runwatch.core.hindsight import Hindsight, WhatIf
from runwatch.core.prospects import Prospects
from runwatch.core.refinement import Refinement
from runwatch.core.search import Search
from runwatch.core.signal import Action, Reason, Signal
from runwatch.core.state import RunState, Terms
from runwatch.model.forecast import Forecast

_SOME_GENERATIONS = 50
_UNFINISHED = (Reason.BUDGET, Reason.HOST, Reason.LIMIT, Reason.INTERRUPTED, Reason.POLICY)
_MULTIPLES = 0.25, 1, 4
"""The further evaluations in the table of gains, against those so far."""
_DERIVED = (
    *("restarts", "still_improving", "would_stop", "saved", "lost", "premature"),
    *("evidence", "tolerances"),
)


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
    """0 for a stored run, which has no clock."""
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
            is_stationary=engine.ledger.is_stationary,
            unused_actions=plan.possible - plan.actions,
            hindsight=Hindsight.of(engine),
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
    def tolerances(self) -> tuple[WhatIf, ...]:
        """Under "observe", what a few other tolerances would have saved and lost."""
        if not (self.hindsight and self.records):
            return ()
        usual = self.hindsight.tolerances_to_try(self.searches, self._lowest)
        return self.hindsight.outcomes(usual, self.searches, self.records, self.evaluations)

    def what_if(self, *, atol: float | None = None, rtol: float | None = None) -> WhatIf:
        """Under "observe", what a stop with this tolerance would have saved and lost."""
        if self.hindsight is None:
            raise RunwatchError('what_if needs a replay, or a run under policy="observe" alone.')
        given = [Terms(atol, rtol)]
        return self.hindsight.outcomes(given, self.searches, self.records, self.evaluations)[0]

    @cached_property
    def evidence(self) -> Evidence:
        """Whether the best value rests on one attempt, or on several that agree."""
        known = self._lowest, self.tolerance or 0.0, self.agreeing_searches
        return Evidence.of(self.searches, self.refinements, *known)

    def forecast(self, evaluations: float | None = None) -> Forecast:
        """What that many more evaluations would gain over `best_value`; by default, `outlook`."""
        if evaluations is None:
            return self.outlook
        if not 0 <= evaluations < math.inf:
            raise ValueError(f"evaluations must be finite and 0 or more, got {evaluations!r}.")
        if evaluations != self._only_horizon:
            self._require_any_horizon()
        return self._prospects.forecast(evaluations)

    def evaluations_to(self, target: float) -> float:
        """The median further evaluations until the best value reaches `target`; inf if unlikely."""
        if math.isnan(target):
            raise ValueError("target must be a number, got nan.")
        gain = self._lowest - (-target if self.maximize else target)
        if self.records and gain <= 0:
            return 0
        self._require_any_horizon()
        return self._prospects.evaluations_to_gain(gain)

    @cached_property
    def outlook(self) -> Forecast:
        """What the run would gain from as many evaluations again, or from the rest if more."""
        size = self.searches[-1].size
        rest = self.budget - self.evaluations if self.budget else _SOME_GENERATIONS * size
        return self._forecast_or_unknown(self._only_horizon or max(self.evaluations, rest))

    @cached_property
    def forecasts(self) -> tuple[Forecast, ...]:
        """For a few numbers of further evaluations; none while it is too early to say."""
        rounded = [int(float(f"{share * self.evaluations:.2g}")) for share in _MULTIPLES]
        found = map(self._forecast_or_unknown, filter(None, rounded))
        return tuple(f for f in ([self.outlook] if self._only_horizon else found) if f.known)

    @property
    def is_likely_to_gain(self) -> bool:
        if self.tolerance is None or not self.outlook.known:
            return False
        return self.outlook.probability_above(self.tolerance) > 0.5

    @property
    def still_improving(self) -> bool:
        """Whether the run ended although going on would probably have mattered."""
        return self.reason in _UNFINISHED and self.is_likely_to_gain

    def seconds_for(self, evaluations: float) -> float | None:
        """At the run's pace so far."""
        return evaluations * self.seconds / max(self.evaluations, 1) if self.seconds else None

    def to_dict(self) -> dict[str, Any]:
        """The report as plain JSON data."""
        public = [f.name for f in fields(self) if not f.metadata]
        data = {name: getattr(self, name) for name in (*public, *_DERIVED)}
        data["forecasts"] = list(map(self._as_data, self.forecasts))
        data["refinements"] = self._refinements_by_method()
        return plain(data)

    def __getstate__(self) -> dict[str, Any]:
        # What was worked out for someone who looked is not stored.
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @property
    def _lowest(self) -> float:
        """The best feasible value, minimised."""
        return self.records[-1][1] if self.records else math.inf

    @property
    def _only_horizon(self) -> int:
        """In evaluations, for a model that forecasts no other; else 0."""
        search = self.searches[-1]
        return (search.model.manifest.horizon or 0) * search.size

    @cached_property
    def _prospects(self) -> Prospects:
        known = self.searches, self.records, self.evaluations, self.tolerance or 0.0
        return Prospects(*known, self.agreeing_searches, bool(self.refinements), self.is_stationary)

    def _require_any_horizon(self) -> None:
        if self._only_horizon:
            raise ModelError(f"This model forecasts only {self._only_horizon} evaluations ahead.")

    def _forecast_or_unknown(self, evaluations: float) -> Forecast:
        try:
            return self._prospects.forecast(evaluations)
        except Exception:  # The notes already name a failing model; the summary must still print.
            return Forecast.unknown(evaluations)

    def _as_data(self, forecast: Forecast) -> dict[str, Any]:
        seconds = self.seconds_for(forecast.evaluations)
        return forecast.to_dict(self.tolerance or 0.0) | {"seconds": seconds}

    def _refinements_by_method(self) -> dict[str, Any]:
        found = {}
        for method in dict.fromkeys(each.method for each in self.refinements):
            own = [each for each in self.refinements if each.method == method]
            lowest = min(each.value for each in own)
            found[method] = {
                "count": len(own),
                "cost": sum(each.cost for each in own),
                "best_value": -lowest if self.maximize else lowest,
                "outcomes": Counter(each.outcome for each in own),
            }
        return found


def _notes(run: RunState) -> Iterator[str]:
    if run.best_value is None:
        yield "No finite value was seen."
    elif run.violation:
        yield f"No feasible point was found; the least violation is {run.violation:.3g}."
    elif all(search.is_flat for search in run.searches) and len(run.search.trace) > 1:
        yield "Every value was the same, so the search had nothing to follow."
    if run.non_finite:
        yield f"{run.non_finite:,} values were NaN or infinite."
