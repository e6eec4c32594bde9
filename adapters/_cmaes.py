"""The cmaes package. It has no loop of its own: `should_stop()` carries the stop."""

from typing import Any

import cmaes
import numpy as np

from runwatch.hosts import Hook, HostedRun, Population, declare, require, saved, temporarily

_KINDS = cmaes.CMA | cmaes.SepCMA | cmaes.XNES | cmaes.DXNESIC
_WORKABLE = {"_tolfun": 0.0, "_tolx": 1e-100, "_tolxup": 1e20}
"""What is left of `should_stop` with these keeps cmaes' arithmetic from failing, and holds."""
_CHECK_EVERY = 7
"""That check is slow, and fires long before the failure."""


@saved
class Loop(Hook):
    kind = "cma"
    methods = "tell", "should_stop"
    _told: Population

    def read(self) -> Population:
        return self._told

    def tell(self, solutions: list[tuple[Any, float]], *args: Any, **kwargs: Any) -> None:
        run = self._current()
        points, told = zip(*solutions, strict=True)
        values = run.count_all(told, points)
        if run.sign < 0 or (run.is_active and not np.isfinite(values).all()):
            solutions = list(zip(points, values.tolist(), strict=True))
        self.original("tell")(solutions, *args, **kwargs)
        self._told = Population(values, points)
        run.step()

    def should_stop(self) -> bool:
        run = self._current()
        if run.stopped:
            return True
        is_due = not run.plan.owns_convergence or self.optimizer.generation % _CHECK_EVERY == 0
        if not (is_due and self.original("should_stop")()):
            return False
        with temporarily(self.optimizer, **_WORKABLE):
            is_workable = not self.original("should_stop")()
        if is_workable and run.overrules():
            return False
        run.ended_by("cmaes' should_stop")
        return True

    def _current(self) -> HostedRun:
        if self.monitor is None:
            require(self.optimizer, *_WORKABLE)
            run = self.watcher.start(driver=self)
            run.open(self.optimizer.population_size)
            self.monitor = run
        return self.monitor


ADAPTERS = [declare("cmaes", _KINDS, Loop, oldest=("cmaes", "0.10"))]
