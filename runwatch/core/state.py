"""What is known about a run, as policies see it."""

import bisect
import heapq
import math
from dataclasses import dataclass, field
from typing import Any

from runwatch.common.errors import ModelError
from runwatch.common.promise import highest_tie, tolerance_for
from runwatch.common.types import Settings
from runwatch.core.search import Search
from runwatch.core.signal import Action, Reason, Signal
from runwatch.model.forecast import Forecast
from runwatch.model.graph import Model


@dataclass(slots=True)
class RunState:
    """Policies read this and never change it."""

    model: Model
    budget: int | None
    maximize: bool
    actions: frozenset[Action]
    """The actions that the policy may take and the host can carry out."""
    searches: list[Search]
    """One for the start and one for each restart."""
    evaluations: int = 0
    generations: int = 0
    generation_cost: int = 0
    """Evaluations spent on the latest generation."""
    seconds: float = 0.0
    non_finite: int = 0
    lowest: float = math.inf
    """The best value as minimised: negated when maximising."""
    violation: float = math.inf
    """Of the best point: 0 once anything is feasible."""
    best_x: Any = None
    settings: Settings = field(default_factory=dict)
    restarts_itself: bool = False
    """Whether the host begins a fresh search whenever one has converged."""
    can_restart_near: bool | None = None
    """Whether the host follows a restart's `centre` and `radius`; None for the user's own loop."""
    at_checkpoint: bool = False
    """The model takes in generations 4% of the search's age apart; this is one of them."""
    signals: list[Signal] = field(default_factory=list)
    _finished: list[Search] = field(default_factory=list)
    """The earlier searches, best first: a long run has thousands."""

    @property
    def search(self) -> Search:
        return self.searches[-1]

    @property
    def leader(self) -> Search:
        """The search that found the best value."""
        return min([*self._finished[:1], self.search], key=_rank)

    @property
    def best_value(self) -> float | None:
        """In the objective's own sign; None until there is a finite value."""
        return self.in_user_sign(self.lowest) if self.lowest < math.inf else None

    @property
    def remaining(self) -> int | None:
        return None if self.budget is None else max(self.budget - self.evaluations, 0)

    @property
    def is_spent(self) -> bool:
        """Whether the budget has no room for another generation."""
        return (
            self.budget is not None and self.evaluations + (self.generation_cost or 1) > self.budget
        )

    @property
    def deficit(self) -> float:
        """How far the current search lies behind the best of the earlier ones."""
        if len(self.searches) == 1:
            return 0.0
        return self.search.trace.best - self.leader.trace.best

    def can_afford(self, evaluations: float) -> bool:
        return self.remaining is None or self.remaining >= evaluations

    def in_user_sign(self, minimised: Any) -> Any:
        return -minimised if self.maximize else minimised

    def tolerance(self, atol: float | None = None, rtol: float | None = None) -> float | None:
        """None while no value, or for the default tolerance no spread, has been seen."""
        spreads = (search.trace.first_spread for search in self.searches if search.feasible)
        first_spread = next(filter(None, spreads), 0.0)
        if self.lowest == math.inf or (not first_spread and atol is None and rtol is None):
            return None
        return float(tolerance_for(self.lowest, first_spread, atol, rtol))

    def agreeing_searches(self, tolerance: float) -> int:
        """How many independent searches came within `tolerance` of the best of them."""
        ranked = heapq.merge(self._finished, [self.search], key=_rank)
        lineages, close = set(), math.inf
        for search in (s for s in ranked if s.feasible and not s.is_flat):
            if search.trace.best > close:
                break
            close = min(close, highest_tie(search.trace.best, tolerance))
            lineages.add(search.lineage)
        return len(lineages)

    def begin_search(self, signal: Signal) -> None:
        """Add the search that follows a restart."""
        search = Search(self.model, self.evaluations)
        if signal.centre is not None:
            search.radius, search.is_narrowed = signal.radius, signal.reason is Reason.STUCK
            search.lineage = (self.search if search.is_narrowed else self.leader).lineage
        bisect.insort(self._finished, self.search, key=_rank)
        self.searches.append(search)

    def forecast(self, generations: int | None = None) -> Forecast:
        """The current search's gain over that many generations, or to the end of the budget."""
        search, fixed = self.search, self.model.manifest.horizon
        if generations is not None and not generations >= 0:
            raise ValueError(f"generations must be 0 or more, got {generations!r}")
        if fixed and generations not in (None, fixed):
            raise ModelError(f"This model forecasts only {fixed} generations, not {generations}.")
        generations = fixed or generations
        if generations is None:
            return search.forecast(search.horizon(self.remaining))
        return search.forecast(generations * max(self.generation_cost, 1))


def _rank(search: Search) -> tuple[bool, float]:
    return not search.feasible, search.trace.best
