"""A hook for any `callback=` slot that scipy serves, such as lmfit's."""

import threading
from typing import Any

import numpy as np

from runwatch.core.signal import Action, Signal
from runwatch.hosts.hosted import Adapter, HostMonitor, Watcher


class Callback:
    """A result whose iteration count has not risen begins a new run, so one hook serves many."""

    def __init__(self, _: None, watcher: Watcher) -> None:
        self.runwatch = watcher
        self._runs: dict[int, tuple[HostMonitor, int, int]] = {}

    # scipy passes the whole result only to a callback whose one parameter has this name.
    def __call__(self, intermediate_result: Any) -> bool:
        result, thread = intermediate_result, threading.get_ident()
        monitor, iteration, calls = self._runs.get(thread, (None, 0, 0))
        if monitor is None or monitor.done or result.get("nit", iteration + 1) <= iteration:
            monitor, iteration, calls = self.runwatch.start(), 0, 0
        self._runs[thread] = monitor, iteration + 1, result.get("nfev", 0)
        signal = monitor.guarded(_observe, monitor, result, result.get("nfev", calls + 1) - calls)
        if signal.action is Action.STOP and "population" not in result:
            raise StopIteration  # scipy's local minimisers ignore what a callback returns.
        if result.get("convergence", 0) >= 1:
            monitor.ended_by("scipy's tol rule, which a bare callback cannot overrule,")
        return signal.action is Action.STOP


def _observe(monitor: HostMonitor, result: Any, calls: int) -> Signal:
    if "population" not in result:
        return monitor.update(result.fun, result.x, evaluations=calls)
    values = result.population_energies
    is_vectorized = calls < len(values) and "constr" not in result  # Then nfev counts batches.
    evaluations = calls * len(values) if is_vectorized else calls
    signal = monitor.update(values, result.population, evaluations=evaluations)
    if monitor.plan.actions and monitor.run.non_finite:
        # This is the solver's own array, in which a NaN would rank as the best for ever.
        values[~np.isfinite(values)] = np.inf
    return signal


ADAPTERS = [Adapter("a scipy-style callback", lambda _: False, Callback, maximize=False)]
