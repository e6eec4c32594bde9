"""What more evaluations would gain for the best value of a whole run.

The model forecasts one search. The best value may have come from another, from a refinement or
from a polish, so the last search first has a deficit to make up.
"""

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from runwatch.core.evidence import Evidence
from runwatch.core.search import Search
from runwatch.core.state import RunState
from runwatch.encodings.trace import POOL_SIZE
from runwatch.model.forecast import Forecast

FARTHEST = 100
"""A target that takes more than this many times the evaluations so far counts as out of reach."""
_LEAVES_THE_BASIN = 0.2
"""About how often a longer search beat a polish that had found no slope, on training problems."""
_LOG_SPACING = 1.01
"""As far apart as the ledger keeps its records."""


@dataclass(frozen=True)
class Prospects:
    searches: Sequence[Search]
    records: Sequence[tuple[int, float]]
    """As in the ledger."""
    evaluations: int
    tolerance: float
    evidence: Evidence
    is_refined: bool
    is_stationary: bool

    @classmethod
    def of(cls, run: RunState) -> Self:
        return cls(
            run.searches,
            run.ledger.records,
            run.evaluations,
            run.tolerance() or 0.0,
            Evidence.of(run),
            bool(run.refinements),
            run.ledger.is_stationary,
        )

    def forecast(self, evaluations: float) -> Forecast:
        """The last search knows nothing of those to come, and the log nothing of its population.

        After a restart or a refinement, the two together forecast better than either.
        """
        if not self.records:
            return Forecast.unknown(evaluations)
        forecast = self._from_the_last_search(evaluations)
        if self._log:
            forecast = forecast.mixed_with(self._log.forecast(evaluations))
        if self.evidence.is_confirmed:  # Neither of them sees that.
            confirmations = max(self.evidence.agreeing, 2)
            return forecast.at_most(self._chance_of_a_record(evaluations) / confirmations)
        return forecast

    def evaluations_to_gain(self, gain: float) -> float:
        """The fewest at which the chance of that gain reaches one half."""

        def is_likely(evaluations: int) -> bool:
            forecast = self.forecast(evaluations)
            return forecast.known and forecast.probability_above(gain) >= 0.5

        most = FARTHEST * self.evaluations
        return bisect.bisect_left(range(most), True, key=is_likely) if is_likely(most) else math.inf

    def _from_the_last_search(self, evaluations: float) -> Forecast:
        search = self.searches[-1]
        deficit = max(search.trace.best - self.records[-1][1], 0.0)
        forecast = search.forecast(evaluations).net_of(deficit)
        if deficit <= self.tolerance:
            return forecast
        # The model does not know that this search may be heading for the best value itself.
        chance = self._chance_of_a_record(evaluations) ** max(self.evidence.agreeing_searches, 1)
        return forecast.at_most(chance * (_LEAVES_THE_BASIN if self.is_stationary else 1))

    def _chance_of_a_record(self, evaluations: float) -> float:
        """Were all attempts alike, the best would be among further ones as often as their share."""
        return evaluations / (self.evaluations + evaluations)

    @cached_property
    def _log(self) -> Search | None:
        """The run as a log of its best value would show it, unless it is a single search."""
        first = self.searches[0]
        if first.model.manifest.encoding != "summary":
            return None
        if len(self.searches) == 1 and not self.is_refined:
            return None
        log, spent, step = Search(first.model), 0, max(first.size, POOL_SIZE)
        found_at, lowest = np.array([(0, math.inf), *self.records]).T
        while spent < self.evaluations:
            now = min(max(spent + step, int(spent * _LOG_SPACING)), self.evaluations)
            log.add(lowest[[found_at.searchsorted(now, "right") - 1]], None, now - spent, True)
            spent = now
        return log
