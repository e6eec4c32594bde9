"""A distribution of the gain still to come."""

import math
from dataclasses import dataclass

import numpy as np

from runwatch.common.checkpoint import saved
from runwatch.common.types import Array


@saved
@dataclass(frozen=True, eq=False)
class Forecast:
    """How much the best value will improve, as a non-negative amount in the objective's unit."""

    evaluations: float
    """How far ahead it looks."""
    scale: float
    levels: Array
    """Ascending gains, as log10(gain / scale). Less than the first counts as no gain."""
    exceedance: Array
    """The chance of more than each level."""

    @classmethod
    def unknown(cls, evaluations: float) -> "Forecast":
        return cls(evaluations, math.inf, np.zeros(1), np.ones(1))

    @property
    def known(self) -> bool:
        """False until the run has seen two different feasible values: any gain is then possible."""
        return self.scale < math.inf

    def probability_above(self, gain: float) -> float:
        """The chance of gaining more than `gain`."""
        if math.isnan(gain):
            raise ValueError("gain must be a number, got nan")
        if gain < 0:
            return 1.0
        if gain == 0 or not self.known:
            return float(self.exceedance[0])
        level = math.log10(gain) - math.log10(self.scale)
        return float(np.interp(level, self.levels, self.exceedance, right=0))

    def quantile(self, q: float) -> float:
        """The gain that will not be exceeded with probability `q`."""
        if not 0 <= q <= 1:
            raise ValueError(f"q must lie between 0 and 1, got {q!r}")
        below = 1 - self.exceedance
        if q <= below[0]:
            return 0.0
        upper = int(below.searchsorted(q))
        around = slice(upper - 1, upper + 1)
        return self.scale * 10 ** float(np.interp(q, below[around], self.levels[around]))

    def tempered(self, temperature: float) -> "Forecast":
        """Less sure above 1 and surer below, with the same median."""
        above, below = (
            self.exceedance ** (1 / temperature),
            (1 - self.exceedance) ** (1 / temperature),
        )
        exceedance = np.minimum.accumulate(above / (above + below))
        return Forecast(self.evaluations, self.scale, self.levels, exceedance)

    def __str__(self) -> str:
        if not self.known:
            return "too early to say"
        low, middle, high = (self.quantile(q) for q in (0.1, 0.5, 0.9))
        return f"{middle:.2g} (80% within {low:.2g} to {high:.2g})"

    def __repr__(self) -> str:
        return f"<Forecast for {self.evaluations:,.0f} more evaluations: {self}>"
