"""One run inside a host: all that a driver says to runwatch."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any

import numpy as np

from runwatch.common.checkpoint import saved
from runwatch.common.errors import RunwatchError
from runwatch.common.types import Array, Kind
from runwatch.core.generation import Generation, as_number
from runwatch.core.plan import UNDECLARED_ACTIONS, Plan
from runwatch.core.signal import CONTINUE, Action, Reason, Signal
from runwatch.display.report import Report
from runwatch.hosts.live import LiveRun
from runwatch.hosts.options import IN_A_LOOP, Options, cannot_resume
from runwatch.steering.executor import Executor
from runwatch.steering.job import Errand

if TYPE_CHECKING:
    from runwatch.runs.resume.memory import Memory

_ONLY_STOP = frozenset({Action.STOP})
_OVERRULED_FOR = 10
"""With no budget, the host's rule gives way until the run is this many times as long in vain."""
_WAIT_FOR_ANSWERS = 10
"""After this many generations of the host, points that were handed out count as lost."""
_MOST_BATCHES_LOST = 3
"""A user who loads a checkpoint for every ask would never finish a batch of runwatch's points."""


class Leave(Exception):
    """Raised through a host's loop that has no other way out."""


class OutOfEvaluations(Leave):
    """Leaves a host that would exceed the budget in the middle of a generation."""


@saved
class HostedRun(LiveRun):
    """One run inside a host. It has the `update`, `forecast` and `report` of a `Monitor` too.

    A driver counts each evaluation, calls `step` after each generation, and wraps the run in
    `with run:`, which notes an exception as its end.
    """

    memory: Memory | None = None
    """Under `resume`. A checkpoint leaves it behind, as it carries the run on by itself."""
    _stated_kind: Kind | None = None

    def __init__(
        self, host: str, options: Options, plan: Plan, driver: Any, host_maximizes: bool
    ) -> None:
        super().__init__(host, options, plan, is_binding=bool(plan.actions))
        self.executor = Executor(self, driver, -1 if host_maximizes else 1)
        self._stated_kind = options.kind
        self.is_active = bool(plan.actions)
        """False where runwatch only observes, and so must change nothing at all."""
        self.sign = -1 if self.ledger.maximize != host_maximizes else 1
        """Turns the user's values into the host's, and back."""
        self._shown_at = self._tickets = self._overdue = self._batches_lost = 0
        self._errand: Errand | None = None
        self._knows_space = False
        self._host_search: object = None
        self._overruled_at: tuple[int, float] | None = None
        if options.resume and options.record:
            from runwatch.runs.resume import memory  # Most runs need no database.

            self.memory = memory.Memory(
                self, Path(options.record), getattr(driver, "settings", dict)
            )

    @property
    def stopped(self) -> bool:
        """Whether runwatch has ended the run, so that the host must too."""
        return self.final_signal.action is Action.STOP

    @property
    def has_found_an_optimum(self) -> bool:
        """Whether a search or a refinement has come to its end, whatever came after."""
        run = self.run
        return len(run.searches) > 1 or any(each.outcome == "optimum" for each in run.refinements)

    def progress(self, evaluations: int = 0) -> float:
        """The share of the current search's budget that is spent after that many more evaluations.

        Once the run is steered, a host's schedule follows this in place of its generations.
        """
        spent = self.ledger.evaluations - self.run.search.started_at
        return min((spent + evaluations) / max(spent + (self.ledger.remaining or 0), 1), 1)

    def expect(self, budget: float | None) -> None:
        """The host's own budget, as evaluations of the whole run. It replaces any earlier one."""
        self.ledger.expect(budget)

    def follow(self, budget: float | None) -> None:
        """`expect`, where the user may change the budget. A run that spent the old one goes on."""
        if budget != self.ledger.host_budget:
            self.expect(budget)
            if self.ending.reason is Reason.BUDGET:
                self.reopen()

    def open(self, size: int, may_shrink: bool = False) -> int:
        """Before any evaluation: the first generation's size. One over the budget is refused."""
        may_shrink = may_shrink and self._learn_space()
        wanted = [choose(self.run, size) for choose in self.plan.declared("first_size")]
        smaller = max(min(wanted, default=size), self.ledger.workers, self.executor.smallest_size)
        if may_shrink and smaller < size:
            message = f"population {size} -> {smaller}: a small one finds a first optimum sooner"
            self.advise(Signal(Action.RETUNE, message, population=smaller))
            self.applied()
            self.ledger.steer()
            size = smaller
        if size > self.ledger.room:
            raise ValueError(
                f"A budget of {self.ledger.budget:,} evaluations does not cover the first "
                f"population of {self.host}, which has {size:,} members."
            )
        return size

    def resuming(self, function: Any, subject: dict | None = None, **setup: Any) -> Any:
        """What to call in place of the user's `function`, until `with run:` ends.

        Args:
            subject: All that its values depend on, by name; by default the function itself.
            setup: What the points depend on, such as `bounds`. A `seed` of None is refused, unless
                numpy's global generator has one.
        """
        if self.memory:
            self.memory.open(subject or {"the objective": function}, setup)
        return self.remembered(function)

    def remembered(self, function: Any) -> Any:
        """The same for another way to call the objective."""
        return self.memory.function(function) if self.memory and function else function

    def remembered_map(self, mapper: Any) -> Any:
        """The same for a `map` that hands points to workers, which then store each value."""
        return self.memory.map(mapper) if self.memory else mapper

    def refuse_resume(self, what: str, advice: str = IN_A_LOOP) -> None:
        """The host is used in a way that `resume` cannot follow."""
        if self.memory:
            raise cannot_resume(what, advice)

    def check_ask(self) -> None:
        """Call in a host's `ask`: only its own loop can be resumed."""
        if self.memory and not self.memory.is_open:
            self.refuse_resume(f"an ask / tell loop round {self.host}")

    def report(self) -> Report:
        found = super().report()
        return replace(found, notes=(*found.notes, *self.memory.notes)) if self.memory else found

    def admits(self, evaluations: int = 1) -> bool:
        """Whether the budget has room for that many. If it has not, the run is stopped."""
        if not (has_room := evaluations <= self.ledger.room):
            self.budget_spent(stop=True)
        return has_room

    def reserve(self, evaluations: int = 1) -> None:
        """Call before evaluating, in a host that cannot be held to the budget otherwise."""
        if not self.admits(evaluations):
            raise OutOfEvaluations

    def count(self, value: Any, x: Any, violation: float = 0.0, is_free: bool = False) -> float:
        """Note one evaluation as the objective returned it. Returns what the host should get.

        One that `is_free`, such as a warm start, may become the best but costs nothing.
        """
        number = value if type(value) is float else as_number(value)
        (self.ledger.offer if is_free else self.ledger.enter)(number, x, violation)
        if self.is_active and not math.isfinite(number):
            return self.executor.host_sign * math.inf  # Hosts rank NaN first, or never replace it.
        return self.sign * number

    def count_all(self, values: Any, points: Any, violation: Any = None) -> Array:
        """`count` for a batch. Of `points`, only the best one is looked up."""
        values, _, violation, size = Generation.checked(values, None, violation, None)
        batch = Generation(values, points, violation, size)  # `_replace` is several times slower.
        for_host = values if self.sign == 1 else -values
        if self.ledger.enter_all(batch).failures and self.is_active:
            return np.where(np.isfinite(for_host), for_host, self.executor.host_sign * np.inf)
        return for_host

    def offer_all(self, values: Any, points: Any, violation: Any = None) -> Array:
        """`count_all` for points that cost nothing now, such as a warm start."""
        values, _, violation, size = Generation.checked(values, None, violation, None)
        excesses = [0.0] * size if violation is None else violation.tolist()
        members = zip(values.tolist(), points, excesses, strict=True)
        return np.array([self.count(*member, is_free=True) for member in members])

    def step(self, through_ask: bool = False) -> None:
        """A generation has ended: read it, decide and act. Afterwards, see whether it is `done`.

        Runwatch's own points go to the driver's `evaluate`, or else wait for `requests`.
        """
        if self._errand:
            self._wait()
            return
        signal = self.guarded(self._read)
        if self.done or (signal is CONTINUE and not self.executor.population):
            return
        outcome, driver = self._begin_job(signal), self.executor.driver
        while not (through_ask or isinstance(outcome, Signal)) and hasattr(driver, "evaluate"):
            outcome = self._answered(*driver.evaluate(outcome.copy()))
        self._queue(outcome)

    def recall(self) -> None:
        """As `step`, for a generation of the host's stored history: it is too late to decide."""
        policies, self._policies = self._policies, ()
        self.guarded(self._read)
        self._policies = policies

    def requests(self, most: int | None = None) -> list[tuple[int, Array]]:
        """Runwatch's own points for the host's `ask` to hand out, each with a ticket."""
        if self._batches_lost >= _MOST_BATCHES_LOST and self.executor.population:
            self.executor.give_up()
            self.keep_only(_ONLY_STOP)
        if not (self._errand or self.done) and self.executor.population:
            self._queue(self._begin_job(CONTINUE))  # A checkpoint has left its job behind.
        return self._errand.hand_out(most) if self._errand and not self.done else []

    def answer(self, ticket: int, value: float, constraints: Any = None) -> None:
        """The value of such a point, as `count` returned it."""
        if errand := self._errand:
            errand.answer(ticket, value, constraints)
            if errand.is_answered:
                self._batches_lost = 0
                self._queue(self._answered(*errand.results()))

    def guarded(self, step: Callable[..., Signal | None], *arguments: Any) -> Signal:
        """Call something that reads the host. If it fails, the run goes on."""
        try:
            return step(*arguments) or CONTINUE
        except Exception as error:
            if isinstance(error, RunwatchError) and not self.run.generations:
                raise
            self.note_fault(f"Reading {self.host}", error)
            return CONTINUE

    def in_search(self, search: object, outlives_a_stop: bool = False) -> None:
        """For a host that restarts by itself: say which of its searches is under way.

        With `outlives_a_stop`, a stop ends only one search, so it need not wait for the others.
        """
        self.run.restarts_itself = not outlives_a_stop
        if self._host_search not in (None, search):
            if outlives_a_stop:  # The last search is over, whoever made its points.
                self._errand = self._job = None
                self.executor.give_up()
            self.restarted()
        self._host_search = search

    def restarted(self, how: Signal | None = None) -> None:
        """Say that the optimizer starts afresh with the next generation."""
        self._host_search = None
        super().restarted(how)

    def overrules(self) -> bool:
        """The host's default convergence rule has fired. Says whether the run goes on anyway."""
        ledger = self.ledger
        if not self.plan.owns_convergence or ledger.budget is not None:
            return self.plan.owns_convergence
        if self._overruled_at is None or ledger.lowest < self._overruled_at[1]:
            self._overruled_at = ledger.evaluations, ledger.lowest
        return ledger.evaluations < _OVERRULED_FOR * max(self._overruled_at[0], 1)

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self.memory:
            self.memory.close(is_finished=error is None)
        super().__exit__(kind, error, traceback)

    def __getstate__(self) -> dict[str, Any]:
        lost = self._batches_lost + bool(self._errand and self.executor.population)
        return super().__getstate__() | {"_errand": None, "_batches_lost": lost, "memory": None}

    def _learn_space(self) -> bool:
        driver, run = self.executor.driver, self.run
        is_first, self._knows_space = not self._knows_space, True
        run.kind = self._stated_kind or getattr(driver, "kind", None)
        if is_first and self.plan.steers:
            if hasattr(driver, "space"):
                self.shield(f"Reading the space of {self.host}", self._take_space)
            run.can_restart_near = run.space is not None
            if run.space is None:
                self.keep_only(UNDECLARED_ACTIONS)
        return run.space is not None

    def _take_space(self) -> None:
        self.run.space = self.executor.driver.space()

    def _read(self) -> Signal:
        executor, shown_at = self.executor, self._shown_at
        self._shown_at = self.ledger.evaluations - executor.spent
        if not self._knows_space:
            self._learn_space()
        values, positions, violation = executor.driver.read()
        cost = max(self._shown_at - shown_at, 0)
        generation = Generation.checked(values, positions, violation, cost)
        if self.sign < 0:
            generation = generation._replace(values=-generation.values)
        return self.show(generation, executor.settings())

    def _answered(self, values: Any, constraints: Any) -> Array | Signal:
        return self._resume_with(self.executor.host_sign * np.asarray(values, float), constraints)

    def _queue(self, outcome: Array | Signal) -> None:
        self._errand, self._overdue = None, 0
        if not isinstance(outcome, Signal):
            self._errand = Errand(outcome, self._tickets)
            self._tickets += len(outcome)

    def _wait(self) -> None:
        """Idle workers have gone on with the host's own points."""
        self._overdue += 1
        if self._errand and self._overdue > _WAIT_FOR_ANSWERS:
            self._queue(self._answered(*self._errand.results()))
