"""What a policy asks for, and why."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from runwatch.common.checkpoint import saved
from runwatch.common.types import Array, Settings


@saved
class Action(StrEnum):
    CONTINUE = "continue"
    STOP = "stop"
    RESTART = "restart"
    RETUNE = "retune"
    REFINE = "refine"


@saved
class Reason(StrEnum):
    """Why a run ended."""

    RUNNING = "running"
    """runwatch has seen no end."""
    CONVERGED = "converged"
    """Little gain is forecast, and the population has gathered."""
    STUCK = "stuck"
    """Little gain is forecast, but the population is scattered or on a plateau."""
    LIMIT = "limit"
    POLICY = "policy"
    """A policy of your own."""
    BUDGET = "budget"
    HOST = "host"
    """The optimizer's own rule, or your callback or loop."""
    INTERRUPTED = "interrupted"
    """An exception, such as Ctrl-C."""


@saved
class Ending(NamedTuple):
    reason: Reason = Reason.RUNNING
    message: str = "runwatch has seen no end of the run"


@saved
@dataclass(frozen=True)
class Signal:
    """A decision with its evidence. Values are in the objective's own sign and unit."""

    action: Action
    message: str = ""
    reason: Reason | None = None
    """For a stop, the reason that the report will give."""
    tolerance: float | None = None
    probability: float | None = None
    """The forecast chance that this search gains enough to matter."""
    settings: Settings | None = None
    """For a retune, the new values; for a restart, those to begin with."""
    previous: Settings | None = None
    """For a retune, the values that they replace."""
    population: int | None = None
    """For a restart or a retune, the population size. A report has the size that was applied."""
    taken: bool = True
    """False in a report for advice that was not followed, and for an observed stop."""
    generation: int = 0
    evaluations: int = 0
    best_value: float | None = None
    centre: tuple[float, ...] | None = None
    """Where a refinement begins, or a restart near a point. `start` moves a population there."""
    radius: float = 1.0
    """How widely such a restart begins, as a share of how widely the first search began."""
    narrows: bool = False
    """Whether such a restart carries on the search before it, in a smaller region."""
    bound_for: float | None = None
    """For a restart, the value of the known optimum that the search was heading for."""
    method: str | None = None
    """A refinement's kind. With no `centre`, an open one goes on, or one begins anywhere."""
    allowance: int | None = None
    """The evaluations after which the refinement is paused."""
    points: Array | None = field(default=None, compare=False, repr=False)
    """For a refinement in a loop of your own, the rows to evaluate for `Monitor.refined`."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "action", Action(self.action))

    def start(self, fresh: ArrayLike) -> Array:
        """Where a restart begins, given positions drawn as for the first search.

        Each moves straight towards `centre`, so it stays within the bounds.
        """
        if self.centre is None:
            return np.asarray(fresh)
        return self.centre + self.radius * np.subtract(fresh, self.centre)

    def __str__(self) -> str:
        unheeded = "" if self.taken else " (not taken)"
        return f"{self.action}{unheeded} after {self.evaluations:,} evaluations: {self.message}"


CONTINUE = Signal(Action.CONTINUE)
