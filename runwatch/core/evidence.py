"""How many separate attempts a run made, and how many of them led to its best value."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from runwatch.common.promise import highest_tie
from runwatch.core.refinement import Refinement
from runwatch.core.search import Search

_DESCENT_PRECISION = 1e-8
"""Of the first spread, or of 1 if less. Near 0 the default tolerance is finer than a descent."""


@dataclass(frozen=True)
class Evidence:
    searches: int
    """The independent ones: one begun near another counts with it."""
    agreeing_searches: int
    descents: int
    """Those that have ended with a value."""
    agreeing_descents: int

    @classmethod
    def of(
        cls,
        searches: Sequence[Search],
        refinements: Sequence[Refinement],
        lowest: float,
        tolerance: float,
        agreeing_searches: int,
    ) -> Self:
        precision = _DESCENT_PRECISION * min(searches[0].trace.first_spread, 1)
        close = highest_tie(lowest, max(tolerance, precision))
        ended = (each for each in refinements if each.outcome != "open")
        values = [
            each.value for each in ended if each.method == "descent" and each.value < math.inf
        ]
        lineages = {search.lineage for search in searches if search.updates}
        return cls(len(lineages), agreeing_searches, len(values), sum(v <= close for v in values))

    @property
    def is_confirmed(self) -> bool:
        return self.agreeing_searches + self.agreeing_descents > 1
