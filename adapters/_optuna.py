"""optuna studies with any sampler. Trials are taken in the order in which they finish."""

import inspect
import math
import threading
from typing import Any

import optuna

from runwatch.adapters._hook import Hook
from runwatch.common.errors import UnsupportedError
from runwatch.core.signal import Signal
from runwatch.hosts.hosted import Adapter, HostMonitor, Watcher

_lock = threading.RLock()
"""With `n_jobs`, callbacks come from several threads. It lives here so that studies pickle."""


class _Hook(Hook):
    methods = ("optimize", "tell")

    def __init__(self, optimizer: Any, watcher: Watcher) -> None:
        super().__init__(optimizer, watcher)
        if (count := len(optimizer.directions)) != 1:
            raise UnsupportedError(f"runwatch follows one objective, and this study has {count}.")

    def _start(self, trials: int | None = None) -> HostMonitor:
        maximize = self.optimizer.direction is optuna.study.StudyDirection.MAXIMIZE
        self.monitor = self.watcher.start(trials, maximize)
        return self.monitor

    def optimize(self, *args: Any, **kwargs: Any) -> None:
        optimize = self.original("optimize")
        arguments = inspect.signature(optimize).bind(*args, **kwargs).arguments

        def after_trial(study: Any, trial: Any) -> None:
            self._take(monitor, trial)
            if monitor.stopped:
                study.stop()

        arguments["callbacks"] = [*(arguments.get("callbacks") or ()), after_trial]
        with self._start(arguments.get("n_trials")) as monitor:
            optimize(**arguments)
            monitor.ended_by("optuna's timeout or a call of study.stop")

    def tell(self, *args: Any, **kwargs: Any) -> Any:
        monitor = self.monitor or self._start()
        trial = self.original("tell")(*args, **kwargs)
        self._take(monitor, trial)
        return trial

    def _take(self, monitor: HostMonitor, trial: Any) -> None:
        with _lock:
            monitor.guarded(_observe, monitor, trial)


def _observe(monitor: HostMonitor, trial: Any) -> Signal:
    """A pruned or failed trial costs an evaluation and has no value."""
    states = optuna.trial.TrialState
    value = trial.value if trial.state is states.COMPLETE else math.nan
    constraints = trial.system_attrs.get("constraints") or getattr(trial, "constraints", None) or ()
    limits = constraints.values() if isinstance(constraints, dict) else constraints
    violation = sum(max(limit, 0.0) for limit in limits)
    failures = int(trial.state is not states.PRUNED and not math.isfinite(value))
    monitor.count(value, trial.params, failures=failures, violation=violation)
    return monitor.show([value], violation=[violation] if violation else None)


ADAPTERS = [
    Adapter("optuna", lambda study: isinstance(study, optuna.Study), _Hook.attach, constraints=True)
]
