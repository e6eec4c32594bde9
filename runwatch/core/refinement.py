"""What is known of a local search that runs beside the population."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

from runwatch.common.checkpoint import saved
from runwatch.common.types import Array

Outcome: TypeAlias = Literal["open", "optimum", "known", "hopeless", "rough"]
"""It may go on; it converged; it neared a known optimum; it could not win; it found no slope."""


@saved
@dataclass(eq=False)
class Refinement:
    method: str
    start: Array
    position: Array
    """Of the best point that it found."""
    began_at: int
    """The evaluations of the whole run by then."""
    value: float = math.inf
    """Minimised, and inf until it has seen a feasible point."""
    cost: int = 0
    """Its evaluations, and those that its half-empty rounds left unmade."""
    outcome: Outcome = "open"
