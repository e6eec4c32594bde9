"""A distribution of the gain still to come."""

import math
from dataclasses import dataclass, replace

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
    def unknown(cls, evaluations: float) -> Forecast:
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

    def tempered(self, temperature: float) -> Forecast:
        """Less sure above 1 and surer below, with the same median."""
        above, below = (
            self.exceedance ** (1 / temperature),
            (1 - self.exceedance) ** (1 / temperature),
        )
        exceedance = np.minimum.accumulate(above / (above + below))
        return Forecast(self.evaluations, self.scale, self.levels, exceedance)

    def net_of(self, deficit: float) -> Forecast:
        """What is left of the gain once `deficit` has been made up."""
        if not (deficit and self.known):
            return self
        needed = np.log10(10**self.levels + deficit / self.scale)
        return replace(self, exceedance=np.interp(needed, self.levels, self.exceedance, right=0))

    def at_most(self, chance: float) -> Forecast:
        """The same gains, if there is any, at no more than this chance of one."""
        own = self.exceedance[0]
        if own <= chance or not self.known:
            return self
        return replace(self, exceedance=self.exceedance * (chance / own))

    def mixed_with(self, other: Forecast) -> Forecast:
        """Each with half of the weight, or all of it if the other is not known."""
        if not (self.known and other.known):
            return self if self.known else other
        shifted = other.levels + (math.log10(other.scale) - math.log10(self.scale))
        levels = np.union1d(self.levels, shifted)
        ours = np.interp(levels, self.levels, self.exceedance, right=0)
        theirs = np.interp(levels, shifted, other.exceedance, right=0)
        return replace(self, levels=levels, exceedance=(ours + theirs) / 2)

    def to_dict(self, tolerance: float) -> dict[str, float]:
        """As JSON data: `evaluations`, the `median` gain, `low` and `high` (its 10% and 90%
        quantiles), and `above_tolerance` (the chance of gaining more than `tolerance`).
        """
        return {
            "evaluations": self.evaluations,
            "low": self.quantile(0.1),
            "median": self.quantile(0.5),
            "high": self.quantile(0.9),
            "above_tolerance": self.probability_above(tolerance),
        }

    def __str__(self) -> str:
        if not self.known:
            return "too early to say"
        low, middle, high = (self.quantile(q) for q in (0.1, 0.5, 0.9))
        return f"{middle:.2g} (80% within {low:.2g} to {high:.2g})"

    def __repr__(self) -> str:
        return f"<Forecast for {self.evaluations:,.0f} more evaluations: {self}>"
