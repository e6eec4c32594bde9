"""How many independent attempts a run made, and how many of them led to its best value."""

import math
from dataclasses import dataclass
from typing import Self

from runwatch.common.checkpoint import saved
from runwatch.common.promise import highest_tie
from runwatch.core.state import RunState


@saved
@dataclass(frozen=True)
class Evidence:
    """How many independent tries a run made, and how many of them led to its best value."""

    searches: int
    """The independent searches. A CMA-ES refinement over much of the space counts as one."""
    agreeing_searches: int
    """How many of those led to the best value."""
    descents: int = 0
    """The descents that came from afar: one that began next to its optimum confirms nothing."""
    agreeing_descents: int = 0
    """How many of those led to the best value."""

    @classmethod
    def of(cls, run: RunState) -> Self:
        tolerance = run.tolerance() or 0.0
        close = highest_tie(run.lowest, tolerance) if run.violation == 0 else -math.inf
        ended = (each for each in run.refinements if each.outcome != "open")
        wide = [min(each.value, each.bound_for) for each in ended if each.is_wide]
        return cls(
            len({search.lineage for search in run.searches if search.updates}) + len(wide),
            run.agreeing_searches(tolerance) + sum(value <= close for value in wide),
            run.optima.finds("local", math.inf),
            run.optima.finds("local", close),
        )

    @property
    def agreeing(self) -> int:
        """Searches and descents together that led to the best value."""
        return self.agreeing_searches + self.agreeing_descents

    @property
    def is_confirmed(self) -> bool:
        """Whether more than one did."""
        return self.agreeing > 1
