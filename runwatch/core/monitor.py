"""Follow one run: generations in, signals out."""

import copy
import logging
import math
import time
from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from types import TracebackType
from typing import Any, Protocol, Self, Unpack

from runwatch.common.errors import ModelError
from runwatch.common.types import Settings
from runwatch.core.generation import Generation, Ranked
from runwatch.core.report import Ending, Report
from runwatch.core.search import Search
from runwatch.core.signal import CONTINUE, Action, Reason, Signal
from runwatch.core.state import RunState
from runwatch.hosts.options import OptionArguments, Options, picklable_or_none
from runwatch.model.forecast import Forecast
from runwatch.model.graph import load_model
from runwatch.policies._plan import ALL_ACTIONS, Plan, PolicyOption

logger = logging.getLogger("runwatch")


class Listener(Protocol):
    """Something that follows a run without steering it: the recorder and the live display."""

    def generation(self, generation: Generation, run: RunState) -> None: ...

    def sync(self, run: RunState, ending: Ending) -> None:
        """The run has ended, or someone is about to look at it."""


class Monitor:
    """Watches an optimization loop of your own.

        monitor = Monitor(policy="stop", budget=50_000)
        while not monitor.done:
            X = ask(); y = f(X); tell(X, y)
            monitor.update(y, X)

    In a `with` block it also notes a `break` or an exception as the end of the run.
    """

    host = "your loop"
    _enforced_budget: int | None

    def __init__(self, policy: PolicyOption = "stop", **options: Unpack[OptionArguments]) -> None:
        self._begin(Options(policy, **options), Plan.resolve(policy, ALL_ACTIONS, self.host))

    def _begin(self, options: Options, plan: Plan) -> None:
        model = load_model(options.model)
        budget = min(filter(None, [options.budget, plan.evaluation_limit]), default=None)
        self.plan, self._enforced_budget = plan, options.budget
        self.run = RunState(model, budget, bool(options.maximize), plan.actions, [Search(model)])
        self._policies = plan.policies
        self._on_signal = options.on_signal
        self._started = time.monotonic()
        self._ending = Ending()
        self._final_signal = CONTINUE
        self._advice: Signal | None = None
        self._faults: dict[str, str] = {}
        self._listeners: list[Listener] = []
        if options.record is not None:
            from runwatch.runs._recorder import Recorder

            self._listeners.append(Recorder(options.record, self.host, self.run))
        if options.progress:
            from runwatch.display.progress import LiveProgress

            self._listeners.append(LiveProgress(plan.stop))

    @property
    def done(self) -> bool:
        """Whether the run was stopped, or another generation would exceed the budget."""
        return self._ending.reason is not Reason.RUNNING

    def update(
        self,
        y: Any,
        X: Any = None,
        *,
        evaluations: int | None = None,
        violation: Any = None,
        settings: Settings | None = None,
    ) -> Signal:
        """Take one generation and say what to do next.

        Args:
            y: The members' values: survivors, personal bests or fresh samples.
            X: Their positions, a row each.
            evaluations: What this generation cost; by default `len(y)`.
            violation: Per member, one number or one for each constraint; feasible if 0 or less.
            settings: The optimizer's current parameters, which `Retune` needs.
        """
        return self.take(Generation.checked(y, X, violation, evaluations), settings)

    def take(self, generation: Generation, settings: Settings | None = None) -> Signal:
        """`update` for a generation that is already checked, such as one from a run file."""
        self._check_shape(generation)
        ranked = generation.ranked(self.run.maximize)
        self._count(generation, ranked)
        return self._advance(generation, ranked, settings)

    def forecast(self, generations: int | None = None) -> Forecast:
        """The gain in the best value over that many generations, or to the end of the budget."""
        return self.run.forecast(generations)

    def restarted(self) -> None:
        """Say that the optimizer starts afresh with the next update."""
        self._restart(Signal(Action.RESTART, f"decided by {self.host}"))

    def report(self) -> Report:
        """The run so far."""
        self._sync()
        return Report.of(self.run, self.plan, self._ending, self.host, [*self._faults.values()])

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is None:
            self._end(Reason.HOST, f"{self.host} ended the run")
        else:
            self._end(Reason.INTERRUPTED, f"{type(error).__name__} was raised")

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_on_signal": picklable_or_none(self._on_signal)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = state | {"_started": time.monotonic() - state["run"].seconds}

    def _restart(self, unadvised: Signal) -> None:
        run = self.run
        if self._advice and self._advice.action is Action.RESTART:
            self._mark_taken()
        elif run.search.updates:
            if self._ending.reason in (Reason.CONVERGED, Reason.STUCK):
                self._ending, self._final_signal = Ending(), CONTINUE
                run.signals[-1] = replace(run.signals[-1], action=Action.RESTART, reason=None)
            else:
                run.signals.append(self._stamp(unadvised))
        run.actions = self.plan.actions
        if run.search.updates:
            run.begin_search(run.signals[-1])
        self._check_budget()

    def _check_shape(self, generation: Generation) -> None:
        shape, positions = self.run.model.manifest.shape, generation.positions
        if shape and (positions is None or positions.shape != shape):
            found = "no positions" if positions is None else "{} in {}".format(*positions.shape)
            raise ModelError(
                f"This model takes populations of {shape[0]} members in {shape[1]} dimensions, "
                f"and the run has {found}. Models with the summary encoding take any shape."
            )

    def _count(self, generation: Generation, ranked: Ranked) -> None:
        run = self.run
        run.evaluations += generation.evaluations
        run.non_finite += ranked.failures
        if self._is_best(ranked.value, ranked.violation):
            positions = generation.positions
            self._keep(
                ranked.value,
                ranked.violation,
                None if positions is None else positions[ranked.leader],
            )

    def _is_best(self, value: float, violation: float) -> bool:
        return value < math.inf and (violation, value) < (self.run.violation, self.run.lowest)

    def _keep(self, value: float, violation: float, x: Any) -> None:
        self.run.lowest, self.run.violation, self.run.best_x = value, violation, copy.copy(x)

    def _advance(self, generation: Generation, ranked: Ranked, settings: Settings | None) -> Signal:
        run = self.run
        run.generations += 1
        run.generation_cost = generation.evaluations
        run.seconds = time.monotonic() - self._started
        if settings is not None:
            run.settings = dict(settings)
        if self._advice:
            self._follow_up(self._advice)
        run.at_checkpoint = False
        self._shield("Encoding", self._extend_search, generation, ranked)
        was_done = self.done
        signal = self._final_signal if was_done else self._decide()
        for listener in self._listeners:
            self._tell(listener, listener.generation, generation, run)
        if was_done:
            self._sync()
        elif signal.action is Action.STOP:
            self._end(signal.reason or Reason.POLICY, signal.message, signal)
        else:
            self._check_budget()
        return self._final_signal if self.done else signal

    def _extend_search(self, generation: Generation, ranked: Ranked) -> None:
        run, feasible = self.run, not ranked.violation
        search, followed = run.searches[-1], ranked.followed
        if search.feasible != feasible:
            if feasible or search.trace.best == math.inf:
                started_at = run.evaluations - generation.evaluations
                search = run.searches[-1] = Search(run.model, started_at, feasible)
            else:
                followed = followed + math.inf
        run.at_checkpoint = search.add(followed, generation.positions, generation.evaluations)

    def _decide(self) -> Signal:
        for policy in self._policies:
            try:
                signal = policy.decide(self.run)
                if signal is None or signal.action is Action.CONTINUE:
                    continue
                if signal.taken and signal.action not in self.plan.actions:
                    raise ValueError(f"it asked to {signal.action}, which is not possible here")
            except Exception as error:
                self._note_fault(f"The {type(policy).__name__} policy", error)
                self._policies = tuple(p for p in self._policies if p is not policy)
                continue
            signal = self._announce(signal)
            if signal is not CONTINUE:
                return signal
        return CONTINUE

    def _announce(self, signal: Signal) -> Signal:
        """Record a policy's signal, and return what the caller should do."""
        signal, signals = self._stamp(signal), self.run.signals
        if signals and not signals[-1].taken and signals[-1].action is signal.action:
            signals.pop()  # Advice that is ignored again and again is kept once.
        is_advice = signal.taken and signal.action is not Action.STOP
        signals.append(replace(signal, taken=False) if is_advice else signal)
        self._advice = signal if is_advice else None
        logger.info("%s", signal)
        if self._on_signal is not None:
            self._shield("on_signal", self._on_signal, signal)
        return signal if signal.taken else CONTINUE

    def _stamp(self, signal: Signal) -> Signal:
        run = self.run
        return replace(
            signal,
            generation=run.generations,
            evaluations=run.evaluations,
            best_value=run.best_value,
        )

    def _follow_up(self, advice: Signal) -> None:
        if advice.action is Action.RESTART:
            # The loop went on as it was, so `Stop` should no longer wait for restarts.
            self.run.actions -= {Action.RESTART}
        elif _was_applied(advice, self.run.settings):
            self._mark_taken()
        self._advice = None

    def _mark_taken(self) -> None:
        signals = self.run.signals
        signals[-1], self._advice = replace(signals[-1], taken=True), None

    def _check_budget(self) -> None:
        run, budget = self.run, self._enforced_budget
        if budget is not None and run.evaluations + run.generation_cost > budget:
            message = f"the budget of {budget:,} evaluations was spent"
            self._end(
                Reason.BUDGET, message, self._stamp(Signal(Action.STOP, message, Reason.BUDGET))
            )

    def _end(self, reason: Reason, message: str, signal: Signal = CONTINUE) -> None:
        """The first end holds. `signal` is given where it was runwatch that ended the run."""
        if not self.done:
            self._ending, self._final_signal = Ending(reason, message), signal
        self._sync()

    def _sync(self) -> None:
        for listener in self._listeners:
            self._tell(listener, listener.sync, self.run, self._ending)

    def _tell(self, listener: Listener, method: Callable, *arguments: Any) -> None:
        if not self._shield(type(listener).__name__, method, *arguments):
            self._listeners = [other for other in self._listeners if other is not listener]

    def _shield(self, part: str, function: Callable, *arguments: Any) -> bool:
        """Call `function`, and say whether it worked. No fault in it costs the user their run."""
        try:
            function(*arguments)
        except Exception as error:
            self._note_fault(part, error)
            return False
        return True

    def _note_fault(self, part: str, error: Exception) -> None:
        if part not in self._faults:
            self._faults[part] = (
                f"{part} failed in generation {self.run.generations}, and the run went on "
                f"without it ({type(error).__name__}: {error})."
            )
            logger.warning("%s", self._faults[part], exc_info=logger.isEnabledFor(logging.DEBUG))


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
