"""Watch a loop of the user's own."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from runwatch.common.checkpoint import saved
from runwatch.common.errors import RunwatchError
from runwatch.common.types import Array
from runwatch.core.generation import Generation
from runwatch.core.plan import UNDECLARED_ACTIONS
from runwatch.core.signal import CONTINUE, Action, Signal
from runwatch.core.space import Space
from runwatch.hosts.live import LiveRun
from runwatch.hosts.options import IN_A_LOOP, OptionArguments, Options, cannot_resume
from runwatch.policies import PolicyOption


@saved
class Monitor(LiveRun):
    """Watches an optimization loop of your own. It takes the options of `watch`, but not `resume`.

        monitor = Monitor(policy="stop", budget=50_000)
        while not monitor.done:
            X = ask(); y = f(X); tell(X, y)
            monitor.update(y, X)

    In a `with` block it also notes a `break` or an exception as the end of the run.
    """

    def __init__(
        self,
        policy: PolicyOption = "stop",
        *,
        bounds: ArrayLike | None = None,
        integrality: ArrayLike = False,
        **options: Unpack[OptionArguments],
    ) -> None:
        """
        Args:
            bounds: A finite (low, high) for each variable. With them it can ask for refinements.
            integrality: For each variable, whether it takes whole numbers only.
        """
        checked, space = Options.given(policy, options), _space(bounds, integrality)
        if checked.resume:
            raise cannot_resume("Monitor", IN_A_LOOP)
        possible = UNDECLARED_ACTIONS | ({Action.REFINE} if space else set())
        plan = checked.plan(possible, "your loop" if space else "a loop that gives no `bounds`")
        super().__init__("your loop", checked, plan)
        self.run.space = space
        self._asked: Signal | None = None

    def refined(self, y: Any, violation: Any = None) -> Signal:
        """Take the values of a "refine" signal's `points`, and say what to do next."""
        asked = self._asked
        if asked is None or asked.points is None:
            raise RunwatchError('refined() answers a "refine" signal, and none is open.')
        if np.size(y) != len(asked.points):
            raise ValueError(f"y must hold {len(asked.points)} values, one for each of the points.")
        batch = Generation.checked(y, asked.points, violation, None)
        self.ledger.enter_all(batch)
        self._asked = None
        if self._job is None:  # It was left behind in a checkpoint.
            return CONTINUE
        return self._as_signal(self._resume_with(self.ledger.signed(batch.values), violation))

    def _hand_on(self, signal: Signal) -> Signal:
        if signal is CONTINUE and not self._asked:
            return signal
        if self._asked:  # The loop does not follow such signals.
            self._asked = self._job = None
            self.keep_only(UNDECLARED_ACTIONS)
            return CONTINUE if signal.action is Action.REFINE else signal
        return (
            self._as_signal(self._begin_job(signal)) if signal.action is Action.REFINE else signal
        )

    def _as_signal(self, outcome: Array | Signal) -> Signal:
        if isinstance(outcome, Signal):
            return outcome
        self._asked = replace(self.run.signals[-1], points=outcome.copy(), taken=True)
        return self._asked


def _space(bounds: ArrayLike | None, integrality: ArrayLike) -> Space | None:
    if bounds is None:
        return None
    box = np.array(bounds, dtype=float)
    if box.ndim != 2 or box.shape[1] != 2 or not np.isfinite(box).all():
        raise ValueError(f"bounds must be a finite (low, high) for each variable, got {bounds!r}.")
    return Space(*box.T, whole=integrality)
