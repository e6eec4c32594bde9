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
    """What a signal asks for. Each member equals its string, so `action == "stop"` works."""

    CONTINUE = "continue"
    """Go on as before."""
    STOP = "stop"
    """End the run."""
    RESTART = "restart"
    """Begin a new search."""
    RETUNE = "retune"
    """Change the optimizer's settings or its population size."""
    REFINE = "refine"
    """Run a local search beside the population."""


@saved
class Reason(StrEnum):
    """Why a run ended. Each member equals its string."""

    RUNNING = "running"
    """runwatch has seen no end."""
    CONVERGED = "converged"
    """Little gain is forecast, and the population has gathered."""
    STUCK = "stuck"
    """Little gain is forecast, but the population is scattered or on a plateau. Try a restart."""
    LIMIT = "limit"
    """A `Limit` was reached."""
    POLICY = "policy"
    """A policy of your own."""
    BUDGET = "budget"
    """The budget was spent."""
    HOST = "host"
    """The optimizer's own rule, or your callback or loop."""
    INTERRUPTED = "interrupted"
    """An exception, such as Ctrl-C. It propagates; the report and run file keep the best point."""


@saved
class Ending(NamedTuple):
    reason: Reason = Reason.RUNNING
    message: str = "runwatch has seen no end of the run"


@saved
@dataclass(frozen=True)
class Signal:
    """A decision with its evidence. Values are in the objective's own sign and unit."""

    action: Action
    """What to do. A string such as "stop" will do."""
    message: str = ""
    """Why, in words."""
    reason: Reason | None = None
    """For a stop, the reason that the report will give."""
    tolerance: float | None = None
    """The tolerance behind the decision."""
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
    """The run's generations by then. runwatch fills in this and the next two."""
    evaluations: int = 0
    """The run's evaluations by then."""
    best_value: float | None = None
    """The run's best value by then."""
    centre: tuple[float, ...] | None = None
    """The point at which a refinement begins, or around which a restart does."""
    radius: float = 1.0
    """How widely a restart begins, as a share of how widely the first search began."""
    narrows: bool = False
    """Whether a restart carries on the search before it, in a smaller region."""
    bound_for: float | None = None
    """For a restart, the value of the known optimum that the search was heading for."""
    method: str | None = None
    """For a refinement: "descent", "scan" or "cma".

    With no `centre`, a paused one goes on, or else runwatch chooses where one begins.
    """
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
        centre = np.array(self.centre)
        return centre + self.radius * (np.asarray(fresh) - centre)

    def __str__(self) -> str:
        unheeded = "" if self.taken else " (not taken)"
        return f"{self.action}{unheeded} after {self.evaluations:,} evaluations: {self.message}"


CONTINUE = Signal(Action.CONTINUE)
