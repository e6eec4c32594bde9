"""What all of nevergrad's optimizers share: `ask` and `tell`, which `minimize` calls too."""

from functools import partialmethod
from typing import Any

import nevergrad as ng
import numpy as np

from runwatch.adapters._nevergrad_space import Coordinates
from runwatch.adapters._nevergrad_threads import release_at_exit
from runwatch.hosts import (
    POOL_SIZE,
    Hook,
    HostedRun,
    Population,
    Reason,
    Space,
    UnsupportedError,
    Watcher,
    require,
    saved,
)

_OVERRIDDEN = ("_internal_ask_candidate", "_internal_tell_candidate", "_internal_tell_not_asked")
"""What a subclass overrides. The archive, the counts and the callbacks stay as they are."""


@saved
class AskAndTell(Hook):
    """Hands out runwatch's points before the host's own, and keeps their results from the host."""

    methods = ("ask", "tell", "minimize", "recommend", *_OVERRIDDEN)

    def __init__(self, optimizer: Any, watcher: Watcher) -> None:
        super().__init__(optimizer, watcher)
        require(optimizer, *_OVERRIDDEN, "_asked")
        self.searcher = optimizer
        """After a restart, the fresh optimizer that makes the user's one its proposals."""
        self.coordinates = Coordinates(optimizer.parametrization)
        self.in_flight: set[str] = set(optimizer._asked)
        self.aside: dict[str, int | None] = {}
        """What the searcher must not hear of: our candidates' tickets, and an earlier search's."""
        self._told: list[tuple[Any, float, float]] = []
        self._generation: list[tuple[Any, float, float]] = []
        self._best: Any = None
        self._asked_before = 0

    @property
    def run(self) -> HostedRun:
        """It begins with the first ask or tell, and follows any change of `optimizer.budget`."""
        run = self.monitor or self._begin()
        run.follow(self._asks_allowed)
        return run

    @property
    def size(self) -> int:
        """How many results make a generation."""
        engine = engine_of(self.searcher)
        return getattr(engine, "llambda", None) or getattr(engine, "_popsize", None) or POOL_SIZE

    def open(self, run: HostedRun) -> None:
        """Before the first evaluation."""

    def minimize(
        self, objective_function: Any, executor: Any = None, *args: Any, **kws: Any
    ) -> Any:
        if self.run.stopped:
            self.monitor = None
        if executor is not None:
            advice = "Its course depends on which worker ends first. Use optimizer.dump and load."
            self.run.refuse_resume("an executor in nevergrad's minimize", advice)
        with self.run as run:
            run.reopen()
            objective = run.resuming(objective_function)
            recommendation = self.original("minimize")(objective, executor, *args, **kws)
            run.ended_by("nevergrad's max_time or your callback")
        return recommendation

    def ask(self) -> Any:
        run = self.run
        run.check_ask()
        # A budget with no room for a generation still has room for the asks that a loop counts on.
        is_stopped = run.stopped and run.ending.reason is not Reason.BUDGET
        if is_stopped or len(self.in_flight) >= run.ledger.room:
            # `minimize` catches this, and still collects the results that are in flight.
            raise ng.errors.NevergradEarlyStopping(
                "runwatch has ended this run. In an ask / tell loop, catch this exception or "
                "test `optimizer.runwatch.done`; runwatch.report(optimizer) says why."
            )
        candidate = self.original("ask")()
        self.in_flight.add(candidate.uid)
        return candidate

    def tell(
        self, candidate: Any, loss: Any, constraint_violation: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        if not isinstance(loss, float) and np.size(loss) != 1:
            raise UnsupportedError(
                f"runwatch follows one objective, and got {np.size(loss)} losses."
            )
        run, tell = self.run, self.original("tell")
        if not isinstance(candidate, ng.p.Parameter):
            tell(candidate, loss)  # It raises, and says what to do instead.
        ledger, uid, limits = run.ledger, candidate.uid, constraint_violation
        violation = 0.0 if limits is None else float(np.maximum(limits, 0).sum())
        violation += not (self.optimizer.skip_constraints or candidate.satisfies_constraints())
        before, was_asked = (ledger.lowest, ledger.violation), uid in self.in_flight
        value = run.count(loss, candidate.value, violation, is_free=not was_asked)
        self.in_flight.discard(uid)
        if (ledger.lowest, ledger.violation) != before:
            self._best = candidate
        tell(candidate, value, limits, *args, **kwargs)
        if uid not in self.aside:
            self._told += [(candidate, value, violation)] * was_asked
        elif (ticket := self.aside.pop(uid)) is not None:
            run.answer(ticket, value, limits)
        if len(self._told) >= self.size:
            self._generation, self._told = self._told, []
            run.step(through_ask=True)
        if was_asked and ledger.remaining == 0:
            run.budget_spent()

    def recommend(self) -> Any:
        """The host's own would know one search only, and nothing of runwatch's points."""
        run = self.monitor
        is_partial = run and run.is_active and (run.ledger.is_steered or run.run.restarts_itself)
        return self._best if is_partial and self._best is not None else self.original("recommend")()

    def read(self) -> Population:
        members, values, violations = zip(*self._generation, strict=True)
        if any(violations) or not self.run.run.search.feasible:
            return Population(values, self.positions(members), violations)
        return self.survivors() or Population(values, self.positions(members))

    def survivors(self) -> Population | None:
        """Where the optimizer keeps some."""

    def positions(self, members: Any) -> Any:
        return [*map(self.coordinates.point, members)] if self.run.run.space else None

    def space(self) -> Space | None:
        """None where nevergrad would turn points away, or evaluate them again to average noise."""
        parametrization = self.optimizer.parametrization
        if parametrization.tabu_length or not parametrization.function.deterministic:
            return None
        return self.coordinates.space()

    def propose(self) -> Any:
        return self.original("_internal_ask_candidate")()

    @property
    def _asks_allowed(self) -> int | None:
        return self.optimizer.budget and max(self.optimizer.budget - self._asked_before, 0)

    def _begin(self) -> HostedRun:
        optimizer = self.optimizer
        self._asked_before, self._told = optimizer.num_ask - len(self.in_flight), []
        self.monitor = run = self.watcher.start(self._asks_allowed, driver=self)
        run.ledger.workers = optimizer.num_workers
        release_at_exit(optimizer)
        if (known := optimizer.current_bests["minimum"].parameter).loss is not None:
            run.ledger.offer(run.sign * known.loss, known.value)
            self._best = known
        self.open(run)
        return run

    def _internal_ask_candidate(self) -> Any:
        for ticket, point in self.run.requests(1):
            candidate = self.coordinates.candidate(point)
            self.aside[candidate.uid] = ticket
            return candidate
        return self.propose()

    def _pass_on(self, method: str, candidate: Any, loss: float) -> None:
        if candidate.uid not in self.aside:
            is_own = self.searcher is self.optimizer
            (self.original(method) if is_own else self.searcher.tell)(candidate, loss)

    _internal_tell_candidate = partialmethod(_pass_on, "_internal_tell_candidate")
    _internal_tell_not_asked = partialmethod(_pass_on, "_internal_tell_not_asked")


def engine_of(optimizer: Any) -> Any:
    """The optimizer that a selector such as `CMA` has chosen."""
    while isinstance(optimizer, ng.optimizers.ChoiceBase):
        optimizer = optimizer.optim
    return optimizer
