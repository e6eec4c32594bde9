"""How many separate attempts a run made, and how many of them arrived at its best value."""

from dataclasses import dataclass

import numpy as np

from runwatch.common.promise import highest_tie
from runwatch.core.refinement import Refinement


@dataclass(frozen=True)
class Evidence:
    searches: int
    """The independent ones: one begun near another counts with it."""
    agreeing_searches: int
    descents: int
    """Those that have ended."""
    agreeing_descents: int

    @property
    def is_confirmed(self) -> bool:
        return self.agreeing_searches + self.agreeing_descents > 1


def agreeing_descents(refinements: tuple[Refinement, ...], lowest: float, tolerance: float) -> int:
    """One that was dropped on nearing a known optimum counts with the nearest."""
    close = highest_tie(lowest, tolerance)
    descents = [each for each in refinements if each.method == "descent"]
    count = sum(each.value <= close for each in descents if each.outcome != "open")
    ends = [each for each in refinements if each.outcome == "optimum"]
    dropped = [each for each in descents if each.outcome == "known" and each.value > close]
    if not (ends and dropped):
        return count
    width = np.ptp([point for each in refinements for point in (each.start, each.position)], axis=0)
    width[width == 0] = 1
    optima = np.array([each.position for each in ends])
    distances = (np.square((optima - each.position) / width).sum(axis=1) for each in dropped)
    return count + sum(ends[row.argmin()].value <= close for row in distances)
