"""What happened in a run, and why."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from runwatch.common.json import plain
from runwatch.common.promise import OPEN_ENDED_MULTIPLE
from runwatch.common.types import PathLike
from runwatch.core.search import Search
from runwatch.core.signal import Action, Reason, Signal
from runwatch.core.state import RunState
from runwatch.model.forecast import Forecast
from runwatch.policies._plan import Plan

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SOME_GENERATIONS = 50
_UNFINISHED = (Reason.BUDGET, Reason.HOST, Reason.LIMIT, Reason.INTERRUPTED, Reason.POLICY)


class Ending(NamedTuple):
    reason: Reason = Reason.RUNNING
    message: str = "runwatch has seen no end of the run"


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """Values are in the objective's own sign and unit. `print(report)` gives a summary."""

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

    @classmethod
    def of(
        cls, run: RunState, plan: Plan, ending: Ending, host: str, faults: list[str]
    ) -> "Report":
        stop = plan.stop
        tolerance = run.tolerance(stop.atol, stop.rtol) if stop else run.tolerance()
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
            host=host,
            policies=plan.names,
            notes=(*_notes(run, plan), *faults),
            searches=(*run.searches[:-1], run.search.snapshot()),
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

    def plot(self) -> "Figure":
        """Draw the best value, the forecasts against what came true, diversity and signals."""
        from runwatch.display.plot import plot_in_pyplot

        return plot_in_pyplot(self)

    def to_html(self, path: PathLike) -> None:
        """Write the summary and the plot as one self-contained page."""
        from runwatch.display.page import write_page

        write_page(path, "runwatch report", [(self.host, self)])

    def _repr_html_(self) -> str:
        from runwatch.display.page import fragment

        return fragment(self)

    def __str__(self) -> str:
        from runwatch.display.text import summary

        return "\n".join(summary(self))

    def __repr__(self) -> str:
        return f"<Report: {self.reason}, best {self.best_value}, {self.evaluations:,} evaluations>"


def _notes(run: RunState, plan: Plan) -> Iterator[str]:
    if run.best_value is None:
        yield "No finite value was seen."
    elif run.violation:
        yield f"No feasible point was found; the least violation is {run.violation:.3g}."
    elif all(search.is_flat for search in run.searches) and len(run.search.trace) > 1:
        yield "Every value was the same, so the search had nothing to follow."
    if run.non_finite:
        yield f"{run.non_finite:,} values were NaN or infinite."
    if plan.stop and (obstacle := plan.stop.obstacle(run)):
        yield obstacle
    elif plan.stop and run.budget is None:
        yield (
            f"With no budget, the promise covers a run {OPEN_ENDED_MULTIPLE} times as long "
            "as the evaluations spent."
        )
