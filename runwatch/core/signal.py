"""What a policy asks for, and why."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import ArrayLike

from runwatch.common.types import Array, Settings


class Action(StrEnum):
    CONTINUE = "continue"
    STOP = "stop"
    RESTART = "restart"
    RETUNE = "retune"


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


@dataclass(frozen=True)
class Signal:
    """A decision with its evidence. Values are in the objective's own sign and unit."""

    action: Action
    message: str = ""
    reason: Reason | None = None
    """For a stop, the reason that the report will give. `STUCK` for a restart that narrows."""
    tolerance: float | None = None
    probability: float | None = None
    """The forecast chance that this search gains enough to matter."""
    settings: Settings | None = None
    """For a retune, the new values."""
    previous: Settings | None = None
    """For a retune, the values that they replace."""
    population: int | None = None
    """For a restart, the advised population size."""
    taken: bool = True
    """False in a report for advice that was not followed, and for an observed stop."""
    generation: int = 0
    evaluations: int = 0
    best_value: float | None = None
    centre: tuple[float, ...] | None = None
    """For a restart near a point, that point. `start` moves a new population there."""
    radius: float = 1.0
    """How widely such a restart begins, as a share of how widely the first search began."""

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
