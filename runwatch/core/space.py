"""What a valid point is. Every point that runwatch makes passes through here."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from runwatch.common.checkpoint import saved
from runwatch.common.types import Array
from runwatch.core.scales import Scales
from runwatch.model.rules import RULES

_HAIR = 1e-12
"""Of a bound's size. Many objectives fail exactly on a bound, as log(p) and log(1 - p) do."""


@saved
class Space:
    """What a valid point is. Points are rows of numbers, in the coordinates of `Driver.read`."""

    def __init__(
        self,
        lower: ArrayLike,
        upper: ArrayLike,
        *,
        whole: ArrayLike = False,
        categorical: ArrayLike = False,
        start: tuple[ArrayLike, ArrayLike] | None = None,
        repair: Callable[[Array], Array] | None = None,
        constraints: Callable[[Array], Array] | None = None,
    ) -> None:
        """
        Args:
            lower, upper: The bounds, which may be infinite.
            whole: Per variable, whether it takes whole numbers only.
            categorical: Per variable, whether it stands for a choice, so that it has no slope.
            start: The box where fresh searches begin; by default the bounds.
            repair: The user's own way to make points valid.
            constraints: For those that cost no evaluation: a row for each point, feasible if 0 or
                less throughout. The objective is then never called at an infeasible point.
        """
        self.lower, self.upper = np.sort(np.array([lower, upper], dtype=float), axis=0)
        self.whole = np.broadcast_to(np.asarray(whole, dtype=bool), self.lower.shape).copy()
        self.categorical = np.broadcast_to(np.asarray(categorical, bool), self.lower.shape).copy()
        self.lower[self.whole] = np.ceil(self.lower[self.whole])
        self.upper[self.whole] = np.floor(self.upper[self.whole])
        low, high = (self.lower, self.upper) if start is None else start
        self.start = np.clip(low, self.lower, self.upper), np.clip(high, self.lower, self.upper)
        if not np.isfinite(np.array(self.start)).all():
            raise ValueError("A space without bounds needs a region to start in.")
        self.repair, self.constraints = repair, constraints

    @property
    def dimension(self) -> int:
        """The number of variables."""
        return len(self.lower)

    @cached_property
    def width(self) -> Array:
        """Of the start region."""
        return self.start[1] - self.start[0]

    @cached_property
    def continuous(self) -> Array:
        """Per variable, whether a descent may move it."""
        return ~self.whole & ~self.categorical & (self.upper > self.lower)

    @cached_property
    def is_open(self) -> bool:
        """Whether the bounds leave room beyond the start region."""
        return bool((self.upper / 2 - self.lower / 2 > self.width).any())

    @cached_property
    def is_plain(self) -> bool:
        """Whether every point within the bounds is valid as it is."""
        return not (self.repair or self.whole.any())

    @cached_property
    def scales(self) -> Scales:
        return self._scales(self.continuous)

    @cached_property
    def linear_scales(self) -> Scales:
        return self._scales(np.zeros(self.dimension, bool))

    @cached_property
    def _inside(self) -> Array:
        """The bounds, each moved inward by a hair where its variable is continuous."""
        bounds = np.array([self.lower, self.upper])
        sizes = np.minimum(np.where(bounds == 0, 1, np.abs(bounds)), self.width)
        margins = np.maximum(_HAIR * sizes, np.abs(np.spacing(bounds.clip(-1e300, 1e300))))
        return bounds + [[1], [-1]] * np.where(self.continuous, margins, 0)

    def valid(self, points: Array) -> Array:
        """These points, clipped to just inside the bounds, rounded and repaired."""
        points = np.minimum(np.maximum(points, self._inside[0]), self._inside[1])
        if self.is_plain:
            return points
        points = np.where(self.whole, np.round(points), points)
        return np.asarray(self.repair(points), dtype=float) if self.repair else points

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """A Latin hypercube in the start region. The points have yet to be made `valid`.

        Some are spread evenly over decades, since wide bounds often hide a small optimum.
        """
        strata = rng.permuted(np.tile(np.arange(count), (self.dimension, 1)), axis=1).T
        shares = (strata + rng.random(strata.shape)) / count
        # A whole number at a bound gets as wide a share as the others.
        even = self.start[0] - self.whole / 2 + shares * (self.width + self.whole)
        if self.scales.is_linear:
            return even
        by_decades = rng.random((count, 1)) < RULES.log_odds / (1 + RULES.log_odds)
        return np.where(
            by_decades & self.continuous & (self.width > 0), self.scales.decode(shares), even
        )

    def _scales(self, may_be_log: Array) -> Scales:
        bounds = np.array([self.lower, self.upper])
        return Scales(bounds, self._inside, np.array(self.start), may_be_log)
