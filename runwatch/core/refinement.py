"""What is known of the local searches that run beside the population."""

import math
from dataclasses import dataclass
from typing import Literal

from runwatch.common.checkpoint import saved
from runwatch.common.types import Array

METHODS = ("descent", "cma", "scan")
type Outcome = Literal["open", "optimum", "known", "hopeless", "rough", "kink"]


@saved
@dataclass(eq=False)
class Refinement:
    """One local search beside the population."""

    method: str
    """One of "descent", "scan" and "cma"."""
    start: Array
    position: Array
    """Of the best point that it found."""
    began_at: int
    """The evaluations of the whole run when it began."""
    is_wide: bool = False
    """Whether it began over a large part of the space."""
    value: float = math.inf
    """Its best value, negated when maximising; inf until it has seen a feasible point."""
    cost: int = 0
    """Its evaluations, and one for each worker that a small batch left idle."""
    outcome: Outcome = "open"
    """How it ended: "optimum" (it converged), "known" (it neared a known optimum), "hopeless" (it
    could not beat the best value), "rough" (it found no slope) or "kink" (it ended on one, which
    may or may not be an optimum). It is "open" while it may go on.
    """
    had_to_beat: float = math.inf
    """The record when it began."""
    bound_for: float = math.inf
    """The value of the known optimum that it neared."""


@saved
@dataclass(eq=False)
class Tally:
    """Sums over the refinements of one method, since a long run has thousands."""

    latest: Refinement | None = None
    cost: int = 0
    ended: int = 0
    short: int = 0
    """Those that got hardly anywhere, though they had a slope to follow."""
    rough: int = 0
    kinked: int = 0
    misses: int = 0
    """Those that did not pay, since the last that did."""
    is_grainy: bool | None = None
    """Whether descents need long difference steps; None until one has looked."""
    shape: Array | None = None
    """The covariance that CMA-ES had learned before it last closed in."""

    @property
    def open(self) -> Refinement | None:
        return self.latest if self.latest and self.latest.outcome == "open" else None
