"""What every live run has, in a host or in the user's own loop."""

from typing import Any

import numpy as np

from runwatch.common.types import Array, Settings
from runwatch.core.engine import Engine
from runwatch.core.generation import Generation
from runwatch.core.ledger import Ledger
from runwatch.core.plan import Plan
from runwatch.core.signal import CONTINUE, Action, Signal
from runwatch.display.report import Report
from runwatch.hosts.options import Options
from runwatch.model.forecast import Forecast
from runwatch.model.graph import load_model
from runwatch.steering.executor import CalledBack, Executor
from runwatch.steering.job import Job, Results


class LiveRun(Engine):
    """An engine with its listeners and its executor."""

    def __init__(self, host: str, options: Options, plan: Plan, is_binding: bool = True) -> None:
        limit = min(filter(None, [options.budget, plan.evaluation_limit]), default=None)
        ledger = Ledger(bool(options.maximize), limit, is_binding)
        super().__init__(
            host, plan, load_model(options.model), ledger, options.kind, options.on_signal
        )
        self.executor = Executor(self)
        self._job: Job[Signal] | None = None
        # Both listeners are slow to import, and most runs have neither.
        if options.record is not None:
            from runwatch.runs._recording import Recorder

            self.listeners.append(Recorder(options.record, host, self.run))
        if options.progress:
            from runwatch.display.live import LiveProgress

            self.listeners.append(LiveProgress(may_stop=any(plan.declared("terms"))))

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
            y: The members' values: survivors, personal bests or fresh samples. Their number may
                change. NaN and inf are counted, and never become the best.
            X: Their positions, a row each.
            evaluations: What this generation cost; by default `len(y)`.
            violation: Per member, one number or one for each constraint; feasible if 0 or less.
                Until a point is feasible, runwatch follows the violation in place of the value.
            settings: The optimizer's current parameters, which `Retune` needs: `F`, `CR` and
                optionally `strategy` (by scipy's names); or `w`, `c1` and `c2`; or `sigma`.
        """
        return self._hand_on(self.take(Generation.checked(y, X, violation, evaluations), settings))

    def forecast(self, generations: int | None = None) -> Forecast:
        """The gain in the best value over that many generations, or to the end of the budget."""
        return self.run.forecast(generations)

    def report(self) -> Report:
        """The run so far."""
        return Report.of(self)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_job": None}

    def _hand_on(self, signal: Signal) -> Signal:
        """What the caller of `update` gets for a signal."""
        return signal

    def _begin_job(self, signal: Signal) -> Array | Signal:
        self._job = self.executor.work(signal)
        return self._resume(None)

    def _resume_with(self, minimised: Array, constraints: Any) -> Array | Signal:
        if constraints is not None:
            constraints = np.array(constraints, dtype=float).reshape(len(minimised), -1)
        return self._resume(
            Results(np.where(np.isfinite(minimised), minimised, np.inf), constraints)
        )

    def _resume(self, results: Any) -> Array | Signal:
        """The next points that the executor needs evaluated, or the signal that it ends with."""
        job, self._job = self._job, None
        assert job is not None
        try:
            points = job.send(results)
        except StopIteration as end:
            return end.value
        except CalledBack as carrier:
            raise carrier.__cause__ from None  # type: ignore[misc]
        except Exception as error:
            self.note_fault(f"Steering {self.host}", error)
            self.executor.give_up()
            self.keep_only(frozenset({Action.STOP}))
            return CONTINUE
        self._job = job
        return points
