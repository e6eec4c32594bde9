"""From runs to figures: targets, expected evaluations and ratios."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from benchmarks.common import resampled_weights, with_interval
from benchmarks.league.runs import BEST, EVALUATIONS, Run

_PRECISIONS = np.array([1e-1, 1e-3, 1e-5])


class Standard(NamedTuple):
    """What the rivals' runs on a problem say that a good result is."""

    quartile: float
    """The lower quartile of their final values."""
    distance: float
    """From the median of their first values down to the quartile."""

    @classmethod
    def set_by(cls, runs: Sequence[Run]) -> Standard:
        finals = np.nan_to_num([run.end[BEST] for run in runs])
        quartile = float(np.quantile(finals, 0.25))
        first = np.median([run.curve[0, BEST] for run in runs if len(run.curve)])
        return cls(quartile, abs(float(first) - quartile))

    @property
    def targets(self) -> np.ndarray:
        """The hardest is the last."""
        return self.quartile + _PRECISIONS * min(abs(self.quartile), self.distance)


def costs(run: Run, targets: np.ndarray, unit: int = EVALUATIONS) -> tuple[np.ndarray, np.ndarray]:
    """For each target, what the run spent until it got there or ended, and whether it got there."""
    rows = np.vstack([run.curve, run.end])
    reached = rows[:, BEST, None] <= targets
    solved = reached.any(axis=0)
    return rows[np.where(solved, reached.argmax(axis=0), -1), unit], solved


def ratio(log_ratios: np.ndarray) -> np.ndarray:
    """The geometric mean over problems, and then that of each resampling of them."""
    return np.exp(resampled_weights(range(len(log_ratios))) @ log_ratios / len(log_ratios))


@dataclass(frozen=True)
class Score:
    """One solver on one suite."""

    label: str
    problems: list[str]
    runs: list[list[Run]]
    spent: np.ndarray
    """[problems, seeds, targets], as is `solved`."""
    solved: np.ndarray
    rival: Score | None = None
    """The best single rival on the same problems."""

    @classmethod
    def of(
        cls,
        label: str,
        runs: dict[str, list[Run]],
        standards: dict[str, Standard],
        unit: int = EVALUATIONS,
    ) -> Score:
        table = np.array(
            [[costs(run, standards[name].targets, unit) for run in runs[name]] for name in runs]
        )
        return cls(label, list(runs), list(runs.values()), table[:, :, 0], table[:, :, 1] > 0)

    @property
    def log_expected_by_target(self) -> np.ndarray:
        """[problems, targets]: all that was spent over the successes, of which none is a half."""
        return np.log(self.spent.sum(axis=1) / np.maximum(self.solved.sum(axis=1), 0.5))

    @property
    def log_expected(self) -> np.ndarray:
        """For each problem, the mean over its targets."""
        return self.log_expected_by_target.mean(axis=1)

    @property
    def expected(self) -> float:
        return float(np.exp(self.log_expected.mean()))

    def speed_up(self, other: Score) -> np.ndarray:
        """How many times less it needs than `other`: the estimate, then its resamplings."""
        return ratio(other.log_expected - self.log_expected)

    def __str__(self) -> str:
        text = f"{self.label}: {self.expected:,.0f} evaluations, {self.solved.mean():.0%} solved"
        if self.rival is None:
            return text
        lead = with_interval(self.speed_up(self.rival))
        return f"{text}, {lead} times as fast as {self.rival.label}"
