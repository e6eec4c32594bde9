"""How many independent attempts a run made, and how many of them led to its best value."""

import math
from dataclasses import dataclass
from typing import Self

from runwatch.common.checkpoint import saved
from runwatch.common.promise import as_good_as_zero, highest_tie
from runwatch.core.state import RunState
from runwatch.encodings.checkpoint import Column

_FALL = 1e6
"""A value that began near 0 is on a plateau."""
_EDGE = 1e-6
"""On a bound, 0 may only be the cost of doing nothing."""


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
    has_vanished: bool = False
    """Whether a refined run's value has fallen to 0 inside the bounds, as an exact fit's does."""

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
            has_vanished(run),
        )

    @property
    def agreeing(self) -> int:
        """Searches and descents together that led to the best value."""
        return self.agreeing_searches + self.agreeing_descents

    @property
    def is_confirmed(self) -> bool:
        """Whether more than one did, or the value has vanished."""
        return self.agreeing > 1 or self.has_vanished


def has_vanished(run: RunState) -> bool:
    """No optimum is that near 0 by chance, so 0 is most likely the least that the objective has."""
    first, space, position = run.searches[0].trace, run.space, run.record_position
    zero = as_good_as_zero(first.first_spread)
    if not (run.refinements and abs(run.lowest) < zero) or space is None or position is None:
        return False
    place = space.scales.encode(position)
    is_inside = ((place - space.scales.lower > _EDGE) & (space.scales.upper - place > _EDGE)).all()
    return bool(is_inside) and first.rows.item(0, Column.BEST) > _FALL * zero
