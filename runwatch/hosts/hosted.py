"""What adapters work with: the declaration of a host, and a monitor for a run inside one."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from runwatch.common.errors import RunwatchError, UnsupportedError
from runwatch.common.types import Settings
from runwatch.core.generation import Generation
from runwatch.core.monitor import Monitor
from runwatch.core.report import Report
from runwatch.core.signal import CONTINUE, Action, Reason, Signal
from runwatch.hosts.options import Options, picklable_or_none
from runwatch.model.graph import load_model
from runwatch.policies._plan import ALL_ACTIONS, Plan


@dataclass(frozen=True)
class Adapter:
    """How to watch one kind of optimizer, and what is possible with it."""

    name: str
    accepts: Callable[[Any], bool]
    attach: Callable[[Any, "Watcher"], Any]
    """Returns the watched optimizer, whose `runwatch` attribute must lead to the watcher."""
    restart: bool = False
    retune: tuple[str, ...] = ()
    """The settings that can change during a run."""
    constraints: bool = False
    maximize: bool = True
    near: bool = False
    """Whether its restarts begin where `Signal.start` says."""

    @property
    def actions(self) -> frozenset[Action]:
        possible = {Action.STOP: True, Action.RESTART: self.restart, Action.RETUNE: self.retune}
        return frozenset(action for action in ALL_ACTIONS if possible[action])


class Watcher:
    """The options of one `watch` call, checked at once. It starts a monitor for every run."""

    def __init__(self, adapter: Adapter, options: Options) -> None:
        if options.maximize and not adapter.maximize:
            raise UnsupportedError(f"{adapter.name} only minimises: negate the objective instead.")
        self.host, self._near = adapter.name, adapter.near
        self.plan = Plan.resolve(options.policy, adapter.actions, adapter.name)
        self.options = replace(options, model=load_model(options.model))
        self.sign = -1 if options.maximize else 1
        """What to multiply the user's values by for a host that only minimises."""
        self.latest: HostMonitor | None = None
        if options.record is not None:
            from runwatch.runs._file import prepare

            self.options = replace(self.options, record=prepare(options.record))

    def start(self, budget: float | None = None, maximize: bool | None = None) -> "HostMonitor":
        """Begin a run. `budget` and `maximize` are the host's own, where it has them."""
        options = self.options
        if maximize is not None:
            if options.maximize not in (None, maximize):
                raise ValueError(
                    f"maximize={options.maximize} contradicts {self.host}'s direction."
                )
            options = replace(options, maximize=maximize)
        self.latest = monitor = HostMonitor(self.host, options, self.plan)
        monitor.run.can_restart_near = self._near
        monitor.expect(budget)
        return monitor

    def report(self) -> Report:
        if self.latest is None:
            raise RunwatchError(f"{self.host} is watched, but has not run yet.")
        return self.latest.report()

    def __deepcopy__(self, memo: dict) -> "Watcher":
        # Hosts copy optimizers before they run them, and the original should get the report.
        return self

    def __getstate__(self) -> dict[str, Any]:
        options = replace(self.options, on_signal=picklable_or_none(self.options.on_signal))
        return self.__dict__ | {"options": options}


class HostMonitor(Monitor):
    """Adapters pass values in the user's sign, and wrap the run in `with monitor:`."""

    def __init__(self, host: str, options: Options, plan: Plan) -> None:
        self.host = host
        self._begin(options, plan)
        self._shown_at = 0
        self._host_search: object = None
        if not plan.actions:
            self._enforced_budget = None

    @property
    def stopped(self) -> bool:
        """Whether runwatch has ended the run, so that the host must too."""
        return self._final_signal.action is Action.STOP

    @property
    def reason(self) -> Reason:
        return self._ending.reason

    def expect(self, budget: float | None) -> None:
        """Note the host's own budget in evaluations, which the host sees to."""
        if budget and budget < (self.run.budget or math.inf):
            self.run.budget = int(budget)

    @property
    def evaluation_cap(self) -> int | None:
        """The most evaluations that the run may take, where runwatch must see to that."""
        budget, limit = self._enforced_budget, self.plan.evaluation_limit
        return min(budget, limit) if budget and limit else budget or limit

    def count(
        self,
        value: float,
        x: Any,
        evaluations: int = 1,
        failures: int | None = None,
        violation: float = 0.0,
    ) -> bool:
        """Note evaluations as they happen, by the best of them, and say if that is a new best."""
        run, is_finite = self.run, math.isfinite(value)
        run.evaluations += evaluations
        run.non_finite += (not is_finite) if failures is None else failures
        if is_best := is_finite and self._is_best(value := run.in_user_sign(value), violation):
            self._keep(value, violation, x)
        return is_best

    def count_all(self, values: Any, points: Any, violation: Any = None) -> None:
        """`count` for a batch."""
        values = np.asarray(values, dtype=float).ravel()
        batch = Generation(values, points, violation, len(values))
        self._count(batch, batch.ranked(self.run.maximize))

    def show(
        self, y: Any, X: Any = None, *, violation: Any = None, settings: Settings | None = None
    ) -> Signal:
        """As `update`, for a generation whose evaluations `count` has seen."""
        cost, self._shown_at = self.run.evaluations - self._shown_at, self.run.evaluations
        generation = Generation.checked(y, X, violation, cost)
        self._check_shape(generation)
        return self._advance(generation, generation.ranked(self.run.maximize), settings)

    def guarded(self, step: Callable[..., Signal | None], *arguments: Any) -> Signal:
        """Call a part of the adapter that reads the host. If it fails, the run goes on."""
        try:
            return step(*arguments) or CONTINUE
        except Exception as error:
            if isinstance(error, RunwatchError) and not self.run.generations:
                raise
            self._note_fault(f"Reading {self.host}", error)
            return CONTINUE

    def in_search(self, search: object, how: Signal | None = None) -> None:
        """For a host that restarts by itself: say which search is under way."""
        self.run.restarts_itself = True
        if self._host_search not in (None, search):
            self.restarted(how)
        self._host_search = search

    def restarted(self, how: Signal | None = None) -> None:
        """`how` describes a restart that no policy advised, if it began near a point."""
        self._host_search = None
        # A host that starts over also starts its own count over.
        if Action.RESTART in self.plan.actions:
            self._enforced_budget = self.run.budget
        if how is None or how.centre is None:
            super().restarted()
        else:
            self._restart(how)

    def ended_by(self, rule: str) -> None:
        """Say that the host has ended the run, and by which rule unless the budget was spent."""
        if self.run.is_spent:
            self.budget_spent()
        else:
            self._end(Reason.HOST, f"{rule} ended the run")

    def budget_spent(self) -> None:
        self._end(Reason.BUDGET, f"the budget of {self.run.budget or 0:,} evaluations was spent")
