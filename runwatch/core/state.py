"""What is known about a run, as policies see it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Any

from runwatch.common.checkpoint import saved
from runwatch.common.errors import ModelError
from runwatch.common.promise import as_good_as_zero, tolerance_for
from runwatch.common.types import Array, Kind, Settings
from runwatch.core.history import EarlierSearches, SignalIndex, better
from runwatch.core.ledger import Ledger
from runwatch.core.optima import Optima
from runwatch.core.refinement import METHODS, Refinement, Tally
from runwatch.core.search import Search
from runwatch.core.signal import Action, Signal
from runwatch.core.space import Space
from runwatch.model.forecast import Forecast
from runwatch.model.graph import Model


@saved
@dataclass(frozen=True)
class Terms:
    """The tolerance and the risk of the promise. None leaves one open."""

    atol: float | None = None
    rtol: float | None = None
    risk: float | None = None

    def filled_from(self, other: Terms) -> Terms:
        """`atol` and `rtol` make one tolerance, so they come from the same side."""
        source = other if self.atol is None and self.rtol is None else self
        return Terms(source.atol, source.rtol, self.risk or other.risk)


def _from_ledger(name: str, meaning: str) -> Any:
    return property(attrgetter(f"ledger.{name}"), doc=meaning)


@saved
@dataclass(eq=False)
class RunState:
    """The view of a run that a policy's `decide` gets. Policies read it and never change it."""

    model: Model
    ledger: Ledger
    terms: Terms
    """The tolerance and the risk in force, which are the defaults of every policy."""
    actions: frozenset[Action]
    """The actions that the policies may take and the host can carry out."""
    owns_convergence: bool
    """Whether a policy decides when a search has converged, in place of the host's rule."""
    searches: list[Search]
    """One for the start and one for each restart."""
    generations: int = 0
    """How many there have been, over all searches."""
    generation_cost: int = 0
    """Evaluations spent on the latest generation."""
    population_cost: int = 0
    """Evaluations spent on all generations, and so not on refinements."""
    settings: Settings = field(default_factory=dict)
    """The optimizer's current parameters, where it shows them."""
    space: Space | None = None
    """What a valid point is, where the host says so."""
    restarts_itself: bool = False
    """Whether the host begins a fresh search whenever one has converged."""
    kind: Kind | None = None
    """The kind of optimizer, where you or its driver state one."""
    can_restart_near: bool | None = None
    """Whether the host follows a restart's `centre` and `radius`; None for the user's own loop."""
    at_checkpoint: bool = False
    """Whether the model took in this generation. It takes one each time the search has grown by
    4%, so a policy that asks for forecasts only then stays cheap.
    """
    after_refinement: bool = False
    """Whether it is a refinement that has just paused or ended, and not a generation."""
    signals: list[Signal] = field(default_factory=list)
    """Those of the run so far."""
    refinements: list[Refinement] = field(default_factory=list)
    """The local searches beside the population."""
    refined: float = math.inf
    """The lowest value that any of them found."""
    best_refinement: Refinement | None = None
    """The first to begin of those that found it."""
    tallies: dict[str, Tally] = field(
        default_factory=lambda: {method: Tally() for method in METHODS}
    )
    optima: Optima = field(default_factory=Optima)

    evaluations = _from_ledger("evaluations", "How many the host and runwatch have made.")
    budget = _from_ledger("budget", "The smaller of the host's and yours; None without either.")
    remaining = _from_ledger("remaining", "What is left of the budget; None without one.")
    seconds = _from_ledger("seconds", "The time since the run began.")
    maximize = _from_ledger("maximize", "Whether higher values are better.")
    best_value = _from_ledger("best_value", "The best value so far; None until one is finite.")
    best_x = _from_ledger("best_x", "The best point.")
    lowest = _from_ledger("lowest", "The best value as minimised: negated when maximising.")
    violation = _from_ledger("violation", "The best point's violation; 0 if it is feasible.")
    non_finite = _from_ledger("non_finite", "How many values were NaN or infinite.")
    workers = _from_ledger("workers", "How many points are evaluated side by side.")

    @property
    def job_seconds(self) -> float:
        """Those that count towards a time limit."""
        return self.ledger.seconds - self.ledger.paused_at

    @property
    def search(self) -> Search:
        """The current search."""
        return self.searches[-1]

    @property
    def earlier(self) -> EarlierSearches:
        self._earlier.catch_up(self.searches)
        return self._earlier

    @property
    def leader(self) -> Search:
        """The search that found the best value of all searches, or was about to."""
        return better(self.earlier.leader, self.search)

    @property
    def record(self) -> float:
        """The lowest value of all searches and refinements."""
        return min(self.leader.reached, self.refined)

    @property
    def record_position(self) -> Array | None:
        """Where that was found, as numbers, if the host shows positions."""
        if self.best_refinement and self.refined < self.leader.trace.best:
            return self.best_refinement.position
        return self.leader.best_position

    @property
    def is_refined(self) -> bool:
        """Whether local searches run beside the population."""
        return Action.REFINE in self.actions

    @property
    def is_spent(self) -> bool:
        """Whether the budget has no room for another generation."""
        return not self.can_afford(self.generation_cost or 1)

    @property
    def deficit(self) -> float:
        """How far the current search lies behind the earlier ones and the refinements."""
        if len(self.searches) == 1 and not self.refinements:
            return 0.0
        best = self.search.trace.best
        return best - record if (record := self.record) < best else 0.0

    def can_afford(self, evaluations: float) -> bool:
        """Whether the budget has room for that many more."""
        remaining = self.ledger.remaining
        return remaining is None or remaining >= evaluations

    def in_full_rounds(self, size: int) -> int:
        """The next population size that leaves no worker idle."""
        return size + -size % self.workers

    def in_user_sign(self, minimised: Any) -> Any:
        """Turn a minimised value, such as `lowest`, into the objective's own sign."""
        return self.ledger.signed(minimised)

    def tolerance(self, atol: float | None = None, rtol: float | None = None) -> float | None:
        """The gain that is too small to matter; with no arguments, by the terms in force.

        None while no value, or for the default tolerance no spread, has been seen.
        """
        if atol is None and rtol is None:
            atol, rtol = self.terms.atol, self.terms.rtol
        search, lowest = self.search, self.ledger.lowest
        own_spread = search.trace.first_spread if search.feasible else 0.0
        first_spread = self.earlier.first_spread or own_spread
        if lowest == math.inf or (not first_spread and atol is None and rtol is None):
            return None
        is_default = atol is None and rtol is None
        if is_default and self.is_refined and abs(lowest) < (zero := as_good_as_zero(first_spread)):
            return zero
        return float(tolerance_for(lowest, first_spread, atol, rtol))

    def awaits_schedule(self, tolerance: float) -> bool:
        """Whether a pause proves nothing, since the host keeps its small steps for later."""
        if self.kind != "scheduled" or self.settings.get("control") == "adaptive":
            return False
        return max(self.search.spread, self.search.recent_gain) > tolerance

    def agreeing_searches(self, tolerance: float) -> int:
        """How many independent searches came within twice `tolerance` of the best value."""
        return self.earlier.agreeing(self.search, self.refined, tolerance)

    def signals_to(self, action: Action) -> Sequence[Signal]:
        """Those with this action, taken or not, without the restarts that narrow a search."""
        return self._signal_index.find(self.signals, action)

    def begin_search(self, signal: Signal) -> None:
        """Add the search that follows a restart."""
        search = Search(self.model, self.evaluations)
        if signal.centre is not None:
            search.radius, search.is_narrowed = signal.radius, signal.narrows
            search.is_independent = signal.narrows and self.search.is_independent
            search.lineage = (self.search if signal.narrows else self.leader).lineage
        self._close_search(signal)
        self.searches.append(search)

    def _close_search(self, signal: Signal) -> None:
        search = self.search
        if signal.bound_for is not None:
            search.bound_for = self.in_user_sign(signal.bound_for)
        if signal.narrows or not search.feasible or search.is_flat:
            return
        if search.is_independent:
            self.optima.count("global", search.reached)
        if (
            self.space
            and search.best_position is not None
            and search.spread <= (signal.tolerance or 0)
        ):
            self.optima.add(self.space.scales.encode(search.best_position), search.trace.best)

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

    @cached_property
    def _earlier(self) -> EarlierSearches:
        return EarlierSearches()

    @cached_property
    def _signal_index(self) -> SignalIndex:
        return SignalIndex()

    def __getstate__(self) -> dict[str, Any]:
        """The digests are made again when they are needed."""
        return {k: v for k, v in vars(self).items() if k not in ("_earlier", "_signal_index")}
