"""Plain limits."""

from typing import ClassVar

from pydantic import PositiveFloat, PositiveInt
from pydantic.dataclasses import dataclass

from runwatch.common.checkpoint import saved
from runwatch.core.signal import Action, Reason, Signal
from runwatch.core.state import RunState
from runwatch.policies._base import OPTIONS


@saved
@dataclass(frozen=True, config=OPTIONS)
class Limit:
    """Stop at a fixed limit. Give at least one.

    Limits are checked after each generation, and after each batch of a refinement.
    """

    target: float | None = None
    """Stop once a feasible point is at least this good."""
    seconds: PositiveFloat | None = None
    """Stop after this much wall time."""
    evaluations: PositiveInt | None = None
    """Stop before a generation would exceed this many."""

    actions: ClassVar = frozenset({Action.STOP})
    priority: ClassVar = -1

    def __post_init__(self) -> None:
        if self.target is None and self.seconds is None and self.evaluations is None:
            raise ValueError("Limit needs at least one of target, seconds and evaluations.")

    def decide(self, run: RunState) -> Signal | None:
        is_feasible = run.violation == 0
        if self.target is not None and is_feasible and run.lowest <= run.in_user_sign(self.target):
            message = f"the target of {self.target:g} was reached"
        elif self.seconds is not None and run.job_seconds >= self.seconds:
            message = f"the limit of {self.seconds:g} seconds was reached"
        elif (
            self.evaluations is not None
            and run.evaluations + run.generation_cost > self.evaluations
        ):
            message = f"the limit of {self.evaluations:,} evaluations was reached"
        else:
            return None
        return Signal(Action.STOP, message, Reason.LIMIT)
