"""The cmaes package. It has no loop of its own: `should_stop()` carries the stop."""

from typing import Any

import numpy as np

from runwatch.adapters._hook import Hook
from runwatch.core.signal import Signal
from runwatch.hosts.hosted import Adapter, HostMonitor

_WORKABLE_SIZE = 1e20
"""cmaes refuses coordinates above 1e32, so its rule against divergence applies again here."""


class _Hook(Hook):
    methods = ("tell", "should_stop")
    _is_diverging = False

    def tell(self, solutions: list[tuple[Any, float]], *args: Any, **kwargs: Any) -> None:
        self.monitor = monitor = self.monitor or self.watcher.start()
        pairs, sign = list(solutions), self.watcher.sign  # cmaes sorts the caller's list.
        if sign < 0 or (monitor.plan.actions and not all(np.isfinite(v) for _, v in pairs)):
            # NaN would also upset the order of the other values.
            solutions = [(x, sign * value if np.isfinite(value) else np.inf) for x, value in pairs]
        self.original("tell")(solutions, *args, **kwargs)
        monitor.guarded(self._observe, monitor, pairs)

    def should_stop(self) -> bool:
        monitor = self.monitor
        if monitor and monitor.done:
            return True
        if self.watcher.plan.owns_convergence and not self._is_diverging:
            return False
        fired = self.original("should_stop")()
        if monitor and fired:
            monitor.ended_by("cmaes' should_stop")
        return fired

    def _observe(self, monitor: HostMonitor, pairs: list[tuple[Any, float]]) -> Signal:
        positions, values = zip(*pairs, strict=True)
        self._is_diverging = bool(abs(positions[0]).max() > _WORKABLE_SIZE)
        return monitor.update(values, positions)


def _accepts(optimizer: Any) -> bool:
    import cmaes

    return isinstance(optimizer, cmaes.CMA | cmaes.SepCMA | cmaes.XNES | cmaes.DXNESIC)


ADAPTERS = [Adapter("cmaes", _accepts, _Hook.attach)]
