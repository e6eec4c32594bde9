"""The terms of the stop promise, shared by the live path, calibration and scoring.

Most of these functions take single numbers or whole columns alike.
"""

from typing import Any

import numpy as np

USUAL_RISK = 0.05
OPEN_ENDED_MULTIPLE = 3
"""Without a budget, the promise covers a run this many times as long as it is now."""

FEWEST_CHECKPOINTS = 6
_STILL_GAINING = 3
_FAR_FROM_A_STOP = -5


def tolerance_for(best: Any, first_spread: Any, atol: float | None, rtol: float | None) -> Any:
    """The gain that is too small to matter."""
    if atol is not None or rtol is not None:
        return (atol or 0.0) + (rtol or 0.0) * abs(best)
    # The spread caps what a large offset does; the second term serves an optimum at 0.
    relative = 1e-6 * np.minimum(abs(best), first_spread)
    return np.maximum(relative, 1e-16 * np.minimum(1.0, first_spread))


def as_good_as_zero(first_spread: float) -> float:
    """Tries that end at an optimum of 0 differ by up to this, through rounding errors."""
    return 1e-10 * min(1.0, first_spread)


def highest_tie(best: float, tolerance: float) -> float:
    """The worst value that agrees with `best`, given that each may have ended a tolerance short."""
    return best + 2 * tolerance


def may_stop(checkpoint: Any, first_spread: Any, latest_gain: Any, tolerance: Any) -> Any:
    """Whether the model is asked at all. A run that has seen only equal values never stops."""
    settled = latest_gain <= _STILL_GAINING * tolerance
    return (checkpoint >= FEWEST_CHECKPOINTS) & (first_spread > 0) & settled


def rest_after(score: float) -> int:
    """How many checkpoints pass before the model is asked again. Far from a stop, up to three."""
    return int(min(max((_FAR_FROM_A_STOP - score) / 2 + 1, 0), 3))


def reach(horizon: Any, age: Any) -> Any:
    """A horizon as models take it: in decades above the run's age. Both are in evaluations."""
    return np.log10(np.maximum(horizon, 1e-3) / age)
