"""The books of a run: counts, budget, clock, sign, failures and the best point."""

import copy
import math
import time
from typing import Any

import numpy as np

from runwatch.common.checkpoint import saved
from runwatch.core.generation import Generation, Ranked

_RECORD_SPACING = 1.01


@saved
class Ledger:
    """Values come in with the objective's own sign, and are kept as minimised."""

    def __init__(self, maximize: bool, limit: int | None = None, is_binding: bool = True) -> None:
        """`limit` is the user's budget. Unless `is_binding`, runwatch only reckons with it."""
        self.maximize = maximize
        self.evaluations = self.non_finite = 0
        self.lowest = self.violation = math.inf
        self.best_x: Any = None
        self.records: list[tuple[int, float]] = []
        """The evaluations and the feasible `lowest` at its improvements, each at most 1% late."""
        self.is_stationary = False
        """Whether the host's polish has found no slope at the best point."""
        self.workers = 1
        self.idle = 0
        """Evaluations that the budget pays for, though nobody made them: half-empty rounds."""
        self.seconds = 0.0
        self.paused_at = 0.0
        """The seconds at which a time limit last ended a job that another has carried on."""
        self.is_steered = False
        """Whether runwatch spends evaluations too, so that the host's own count is off."""
        self._started = time.monotonic()
        self._limit, self._is_binding = limit, is_binding
        self.expect(None)

    def expect(self, host_budget: float | None) -> None:
        """Take the host's own budget, in place of any earlier word on it."""
        self._host_budget = host_budget
        least = min(self._limit or math.inf, math.inf if host_budget is None else host_budget)
        self.budget = int(least) if least < math.inf else None
        enforced = self.budget if self.is_steered else self._limit
        self._cap = enforced if self._is_binding and enforced is not None else math.inf

    def steer(self) -> None:
        self.is_steered = True
        self.expect(self._host_budget)

    def lift_host_budget(self) -> None:
        """From now on only the user's own budget binds."""
        self._cap, self.idle = self._limit or math.inf, 0

    @property
    def host_budget(self) -> float | None:
        return self._host_budget

    @property
    def remaining(self) -> int | None:
        return None if self.budget is None else max(self.budget - self.evaluations - self.idle, 0)

    @property
    def room(self) -> float:
        """The evaluations that runwatch will still allow; inf where the host sees to that."""
        return self._cap - self.evaluations - self.idle

    @property
    def is_past_the_limit(self) -> bool:
        return not self._is_binding and self.evaluations > (self._limit or math.inf)

    @property
    def best_value(self) -> float | None:
        return self.signed(self.lowest) if self.lowest < math.inf else None

    def signed(self, value: Any) -> Any:
        """From the objective's sign to minimised, and back."""
        return -value if self.maximize else value

    def enter(self, value: float, x: Any, violation: float = 0.0, failed: bool = True) -> bool:
        """One evaluation, and whether it is the best. `failed` is False for a cancelled one."""
        self.evaluations += 1
        if not math.isfinite(value):
            self.non_finite += failed
            return False
        return self.offer(value, x, violation)

    def enter_all(self, batch: Generation) -> Ranked:
        ranked, positions = batch.ranked(self.maximize), batch.positions
        self.evaluations += batch.evaluations
        self.non_finite += ranked.failures
        best = ranked
        if ranked.value == math.inf and batch.violation is not None:
            # A failure leads by its violation, and must not hide the members that have a value.
            violation = np.where(np.isfinite(batch.values), batch.violation, np.inf)
            best = batch._replace(violation=violation).ranked(self.maximize)
        if self._is_best(best.value, best.violation):
            x = None if positions is None else positions[best.leader]
            self._keep(best.value, best.violation, x)
        return ranked

    def offer(self, value: float, x: Any, violation: float = 0.0) -> bool:
        """A point that costs nothing now, and whether it is the best."""
        minimised = -value if self.maximize else value
        if violation:
            violation = math.inf if math.isnan(violation) else max(violation, 0.0)
        if is_best := self._is_best(minimised, violation):
            self._keep(minimised, violation, x)
        return is_best

    def read_clock(self) -> None:
        self.seconds = time.monotonic() - self._started

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _started=time.monotonic() - state["seconds"])

    def _is_best(self, value: float, violation: float) -> bool:
        is_better = (
            value < self.lowest if violation == self.violation else violation < self.violation
        )
        return is_better and math.isfinite(value)

    def _keep(self, value: float, violation: float, x: Any) -> None:
        self.lowest, self.violation, self.best_x = value, violation, copy.copy(x)
        if not violation:
            records = self.records
            if len(records) > 1 and self.evaluations < _RECORD_SPACING * records[-2][0]:
                records.pop()
            records.append((self.evaluations, value))
