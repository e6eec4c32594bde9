"""What people ask of a run: is more worth it, and which tolerance would do?"""

import math
from functools import cached_property

from runwatch.common.errors import ModelError, RunwatchError
from runwatch.core.hindsight import WhatIf
from runwatch.core.prospects import Prospects
from runwatch.core.report import ReportData
from runwatch.core.signal import Reason
from runwatch.core.state import Terms
from runwatch.model.forecast import Forecast

_SOME_GENERATIONS = 50
_UNFINISHED = (Reason.BUDGET, Reason.HOST, Reason.LIMIT, Reason.INTERRUPTED, Reason.POLICY)
_MULTIPLES = 0.25, 1, 4
"""The further evaluations in the table of gains, against those so far."""


class Advice(ReportData):
    """The answers are worked out when someone asks, so a run pays nothing for them."""

    @cached_property
    def tolerances(self) -> tuple[WhatIf, ...]:
        """Under "observe", what a few other tolerances would have saved and lost."""
        if not (self.hindsight and self.records):
            return ()
        usual = self.hindsight.tolerances_to_try(self.searches, self._lowest)
        return self.hindsight.outcomes(usual, self.searches, self.records, self.evaluations)

    def what_if(self, *, atol: float | None = None, rtol: float | None = None) -> WhatIf:
        """Under "observe", what a stop with this tolerance would have saved and lost."""
        if self.hindsight is None:
            raise RunwatchError('what_if needs a replay, or a run under policy="observe" alone.')
        given = [Terms(atol, rtol)]
        return self.hindsight.outcomes(given, self.searches, self.records, self.evaluations)[0]

    def forecast(self, evaluations: float | None = None) -> Forecast:
        """What that many more evaluations would gain over `best_value`; by default, `outlook`."""
        if evaluations is None:
            return self.outlook
        if not 0 <= evaluations < math.inf:
            raise ValueError(f"evaluations must be finite and 0 or more, got {evaluations!r}.")
        if evaluations != self._only_horizon:
            self._require_any_horizon()
        return self._prospects.forecast(evaluations)

    def evaluations_to(self, target: float) -> float:
        """The median further evaluations until the best value reaches `target`; inf if unlikely."""
        if math.isnan(target):
            raise ValueError("target must be a number, got nan.")
        gain = self._lowest - (-target if self.maximize else target)
        if self.records and gain <= 0:
            return 0
        self._require_any_horizon()
        return self._prospects.evaluations_to_gain(gain)

    @cached_property
    def outlook(self) -> Forecast:
        """The gain from as many evaluations again, or from the rest of the budget if more."""
        size = self.searches[-1].size
        rest = self.budget - self.evaluations if self.budget else _SOME_GENERATIONS * size
        return self._forecast_or_unknown(self._only_horizon or max(self.evaluations, rest))

    @cached_property
    def forecasts(self) -> tuple[Forecast, ...]:
        """The gains from 0.25, 1 and 4 times as many evaluations again; empty if too early."""
        rounded = [int(float(f"{share * self.evaluations:.2g}")) for share in _MULTIPLES]
        found = map(self._forecast_or_unknown, filter(None, rounded))
        return tuple(f for f in ([self.outlook] if self._only_horizon else found) if f.known)

    @property
    def is_likely_to_gain(self) -> bool:
        if self.tolerance is None or not self.outlook.known:
            return False
        return self.outlook.probability_above(self.tolerance) > 0.5

    @property
    def still_improving(self) -> bool:
        """Whether the run ended although going on would probably have mattered."""
        return self.reason in _UNFINISHED and self.is_likely_to_gain

    def seconds_for(self, evaluations: float) -> float | None:
        """How long that many evaluations would take, at the run's pace so far."""
        return evaluations * self.seconds / max(self.evaluations, 1) if self.seconds else None

    @property
    def _lowest(self) -> float:
        """The best feasible value, minimised."""
        return self.records[-1][1] if self.records else math.inf

    @property
    def _only_horizon(self) -> int:
        """In evaluations, for a model that forecasts no other; else 0."""
        search = self.searches[-1]
        return (search.model.manifest.horizon or 0) * search.size

    @cached_property
    def _prospects(self) -> Prospects:
        known = self.searches, self.records, self.evaluations, self.tolerance or 0.0
        return Prospects(*known, self.evidence, bool(self.refinements), self.is_stationary)

    def _require_any_horizon(self) -> None:
        if self._only_horizon:
            raise ModelError(f"This model forecasts only {self._only_horizon} evaluations ahead.")

    def _forecast_or_unknown(self, evaluations: float) -> Forecast:
        try:
            return self._prospects.forecast(evaluations)
        except Exception:  # The notes already name a failing model; the summary must still print.
            return Forecast.unknown(evaluations)
