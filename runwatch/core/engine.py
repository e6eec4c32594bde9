"""Follow one run: generations in, signals out."""

import logging
import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from numbers import Real
from types import TracebackType
from typing import Any, Protocol, Self

from runwatch.common.checkpoint import picklable_or_none
from runwatch.common.errors import ModelError
from runwatch.common.types import Array, Kind, Settings
from runwatch.core.generation import Generation, Ranked
from runwatch.core.ledger import Ledger
from runwatch.core.plan import Plan, Policy, priority
from runwatch.core.search import Search
from runwatch.core.signal import CONTINUE, Action, Ending, Reason, Signal
from runwatch.core.state import RunState
from runwatch.model.graph import Model

logger = logging.getLogger("runwatch")


class Listener(Protocol):
    """Something that follows a run without steering it: the recorder and the live display."""

    def generation(self, generation: Generation, run: RunState) -> None: ...

    def sync(self, run: RunState, ending: Ending) -> None:
        """The run has ended, or someone is about to look at it."""


class Engine:
    """Shows each generation to the policies, and keeps their signals. It never acts on one."""

    def __init__(
        self,
        host: str,
        plan: Plan,
        model: Model,
        ledger: Ledger,
        kind: Kind | None,
        on_signal: Callable[[Signal], object] | None = None,
    ) -> None:
        self.host, self.plan, self.ledger = host, plan, ledger
        self.run = RunState(
            model, ledger, plan.terms, plan.actions, plan.owns_convergence, [Search(model)]
        )
        self.run.kind = kind
        self.listeners: list[Listener] = []
        self.ending = Ending()
        self.final_signal = CONTINUE
        """The stop, where it was runwatch that ended the run."""
        self.faults: dict[str, str] = {}
        self._policies = plan.policies
        self._possible = plan.actions
        self._on_signal = on_signal
        self._advice: Signal | None = None

    @property
    def done(self) -> bool:
        """Whether the run was stopped, or another generation would exceed the budget."""
        return self.ending.reason is not Reason.RUNNING

    def take(self, generation: Generation, settings: Settings | None = None) -> Signal:
        """Count a generation, and say what to do next."""
        self._check_shape(generation)
        return self._advance(generation, self.ledger.enter_all(generation), settings)

    def show(self, generation: Generation, settings: Settings | None = None) -> Signal:
        """As `take`, for a generation whose evaluations the ledger already has."""
        self._check_shape(generation)
        return self._advance(generation, generation.ranked(self.ledger.maximize), settings)

    def skip(self, members: Generation, ends: Array, costs: Array, generations: int) -> None:
        """Count generations that lie between two checkpoints of a feasible search, all at once.

        `members` holds them end to end. `ends` and `costs` are theirs after pooling. Neither
        policies nor listeners hear of them.
        """
        ranked, search = self.ledger.enter_all(members), self.run.search
        followed = ranked.followed + math.inf if ranked.violation else ranked.followed
        if members.positions is not None and followed[ranked.leader] < search.trace.best:
            search.best_position = members.positions[ranked.leader]
        search.trace.skip(followed, ends, costs)
        search.updates += generations
        self.run.generations += generations

    def reconsider(self, limits_only: bool = False) -> Signal:
        """Ask the policies again between two generations, as a refinement brings news."""
        self.ledger.read_clock()
        self.run.at_checkpoint, self.run.after_refinement = False, True
        policies = [p for p in self._policies if not limits_only or priority(p) < 0]
        signal = CONTINUE if self.done else self._decide(policies)
        return signal if limits_only and signal is CONTINUE else self._conclude(signal)

    def advise(self, signal: Signal) -> Signal:
        """Record a signal, and return what the caller should do."""
        signal, signals = self._stamp(signal), self.run.signals
        if signals and not signals[-1].taken and signals[-1].action is signal.action:
            signals.pop()  # Advice that is ignored again and again is kept once.
        is_advice = signal.taken and signal.action is not Action.STOP
        signals.append(replace(signal, taken=False) if is_advice else signal)
        self._advice = signal if is_advice else None
        logger.info("%s", signal)
        if self._on_signal is not None:
            self.shield("on_signal", self._on_signal, signal)
        return signal if signal.taken else CONTINUE

    def applied(self, **as_applied: Any) -> None:
        """The latest advice was followed, with these departures from it."""
        signals = self.run.signals
        signals[-1], self._advice = replace(signals[-1], taken=True, **as_applied), None

    def restarted(self, how: Signal | None = None) -> None:
        """Say that a new search begins with the next generation.

        `how` describes a restart that runwatch did not advise.
        """
        run = self.run
        if self._advice and self._advice.action is Action.RESTART:
            self.ledger.steer()
            self.applied(**({"population": how.population} if how else {}))
        elif run.search.updates and self.ending.reason in (Reason.CONVERGED, Reason.STUCK):
            self.reopen()
            run.signals[-1] = replace(run.signals[-1], action=Action.RESTART, reason=None)
        elif run.search.updates:
            run.signals.append(
                self._stamp(how or Signal(Action.RESTART, f"decided by {self.host}"))
            )
        run.actions |= self._possible & {Action.RESTART}
        if run.search.updates:
            run.begin_search(run.signals[-1])
        self._conclude(CONTINUE)

    def keep_only(self, actions: frozenset[Action]) -> None:
        """Other actions have turned out to be impossible, so their signals are passed over."""
        self._possible &= actions
        self.run.actions &= actions

    def reopen(self) -> None:
        """The run goes on after all, with its counts."""
        self.ending, self.final_signal = Ending(), CONTINUE

    def end(self, reason: Reason, message: str, signal: Signal = CONTINUE) -> None:
        """The first end holds. `signal` is given where it was runwatch that ended the run."""
        if not self.done:
            self.ending, self.final_signal = Ending(reason, message), signal
        self.sync()

    def ended_by(self, rule: str) -> None:
        """Say that the host has ended the run, and by which rule unless the budget was spent."""
        if self.run.is_spent:
            self.budget_spent()
        else:
            self.end(Reason.HOST, f"{rule} ended the run")

    def budget_spent(self, stop: bool = False) -> None:
        """With `stop`, it is runwatch that ends the run for that."""
        message = f"the budget of {self.ledger.budget or 0:,} evaluations was spent"
        signal = self._stamp(Signal(Action.STOP, message, Reason.BUDGET)) if stop else CONTINUE
        self.end(Reason.BUDGET, message, signal)

    def sync(self) -> None:
        for listener in self.listeners:
            self._tell(listener, listener.sync, self.run, self.ending)

    def shield(self, part: str, function: Callable, *arguments: Any) -> bool:
        """Call `function`, and say whether it worked. No fault in it costs the user their run."""
        try:
            function(*arguments)
        except Exception as error:
            self.note_fault(part, error)
            return False
        return True

    def note_fault(self, part: str, error: Exception) -> None:
        if part not in self.faults:
            self.faults[part] = (
                f"{part} failed in generation {self.run.generations}, and the run went on "
                f"without it ({type(error).__name__}: {error})."
            )
            logger.warning("%s", self.faults[part], exc_info=logger.isEnabledFor(logging.DEBUG))

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.ledger.read_clock()
        if error is None:
            self.end(Reason.HOST, f"{self.host} ended the run")
        else:
            self.end(Reason.INTERRUPTED, f"{type(error).__name__} was raised")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_on_signal": picklable_or_none(self._on_signal)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A time limit ends a job and not the run, so the next job has that time again."""
        vars(self).update(state)
        if self.ending.reason is Reason.LIMIT:
            limit = min(self.plan.declared("seconds"), default=math.inf)
            if self.run.job_seconds >= limit and not self.run.is_spent:
                self.ledger.paused_at = self.ledger.seconds
                self.reopen()

    def _check_shape(self, generation: Generation) -> None:
        shape, positions = self.run.model.manifest.shape, generation.positions
        if shape and (positions is None or positions.shape != shape):
            found = "no positions" if positions is None else "{} in {}".format(*positions.shape)
            raise ModelError(
                f"This model takes populations of {shape[0]} members in {shape[1]} dimensions, "
                f"and the run has {found}. Models with the summary encoding take any shape."
            )

    def _advance(self, generation: Generation, ranked: Ranked, settings: Settings | None) -> Signal:
        run = self.run
        run.generations += 1
        run.generation_cost = generation.evaluations
        run.population_cost += generation.evaluations
        self.ledger.read_clock()
        if settings is not None:
            run.settings = dict(settings)
        if self._advice:
            self._follow_up(self._advice)
        run.at_checkpoint = run.after_refinement = False
        self.shield("Encoding", self._extend_search, generation, ranked)
        signal = CONTINUE if self.done else self._decide(self._policies)
        for listener in self.listeners:
            self._tell(listener, listener.generation, generation, run)
        return self._conclude(signal)

    def _conclude(self, signal: Signal) -> Signal:
        if self.done:
            self.sync()
        elif signal is not CONTINUE and signal.action is Action.STOP:
            self.end(signal.reason or Reason.POLICY, signal.message, signal)
        elif self.run.generation_cost > self.ledger.room:
            self.budget_spent(stop=True)
        else:
            return signal
        return self.final_signal

    def _extend_search(self, generation: Generation, ranked: Ranked) -> None:
        run, feasible, spent = self.run, not ranked.violation, self.ledger.evaluations
        search, followed = run.searches[-1], ranked.followed
        if search.feasible != feasible:
            if feasible or search.trace.best == math.inf:
                started_at = spent - generation.evaluations
                search = run.searches[-1] = Search(run.model, started_at, feasible)
            else:
                followed = followed + math.inf
        run.at_checkpoint = search.add(
            followed, generation.positions, generation.evaluations, generation.is_whole
        )
        if run.at_checkpoint:
            search.checkpoints_at += (spent,)

    def _decide(self, policies: Iterable[Policy]) -> Signal:
        for policy in policies:
            try:
                signal = policy.decide(self.run)
                if signal is None or signal.action is Action.CONTINUE:
                    continue
                if signal.taken and signal.action not in self.plan.actions:
                    raise ValueError(f"it asked to {signal.action}, which is not possible here")
            except Exception as error:
                self.note_fault(f"The {type(policy).__name__} policy", error)
                self._policies = tuple(p for p in self._policies if p is not policy)
                continue
            is_possible = not signal.taken or signal.action in self._possible
            if is_possible and (signal := self.advise(signal)) is not CONTINUE:
                return signal
        return CONTINUE

    def _stamp(self, signal: Signal) -> Signal:
        ledger = self.ledger
        return replace(
            signal,
            generation=self.run.generations,
            evaluations=ledger.evaluations,
            best_value=ledger.best_value,
        )

    def _follow_up(self, advice: Signal) -> None:
        if advice.action is not Action.RETUNE:
            # The loop went on as it was, so no policy should count on such advice any longer.
            self.run.actions -= {advice.action}
        elif _was_applied(advice, self.run.settings):
            self.applied()
        self._advice = None

    def _tell(self, listener: Listener, method: Callable, *arguments: Any) -> None:
        if not self.shield(type(listener).__name__, method, *arguments):
            self.listeners = [other for other in self.listeners if other is not listener]


def _was_applied(advice: Signal, settings: Settings) -> bool:
    """A number counts if it is nearer the new value than the old, since step sizes drift."""
    for name, new in (advice.settings or {}).items():
        now, old = settings.get(name), (advice.previous or {}).get(name)
        if all(isinstance(number, Real) for number in (now, old, new)):
            if abs(now - new) < abs(now - old):  # type: ignore[operator]
                return True
        elif now != old:
            return True
    return False
