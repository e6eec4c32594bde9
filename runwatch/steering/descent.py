"""A local descent: scipy's SLSQP on finite differences, ended as soon as its fate is clear."""

import math
from collections.abc import Callable

import numpy as np

from runwatch.common.types import Array
from runwatch.core.refinement import Outcome, Refinement
from runwatch.core.signal import Signal
from runwatch.core.state import RunState
from runwatch.model.rules import RULES
from runwatch.steering.job import Job, Results, as_job
from runwatch.steering.slopes import Surface

_JAM_TRIES, _JAM_ITERATIONS = 5, 4
"""At a kink, and in noise, every line search backs off many times. On a slope it hardly does."""
_PRECISION = 0.1
"""The share of the tolerance to which a descent converges."""
_FAILURE = 1e6
"""What the solver gets for a failed point, in units of the first step's gain."""


class _EndOfLeg(Exception):
    def __init__(self, outcome: Outcome | None = None) -> None:
        self.outcome = outcome


def descend(own: Refinement, _: Signal, run: RunState, __: np.random.Generator) -> Job[Outcome]:
    def solve(evaluate: Callable[[Array], Results]) -> Outcome:
        return _Descent(own, run, Surface(own.start, run, evaluate)).solve()

    return (yield from as_job(solve)) or "rough"


class _Descent:
    """It runs in legs, each with a fresh scale and a fresh estimate of the curvature."""

    def __init__(self, own: Refinement, run: RunState, surface: Surface) -> None:
        self._own, self._run, self._surface = own, run, surface
        self._refined, self._record = run.refined, run.record
        self._tolerance = run.tolerance() or 0.0
        self._values: list[float] = []
        self._leg_began = self._jammed = self._tries = 0

    def solve(self) -> Outcome:
        surface = self._surface
        first, _ = surface.at(surface.origin)
        if first == math.inf:
            return "rough"
        while True:
            before = surface.best[1]
            if outcome := self._leg():
                return outcome
            value = surface.best[1]
            if not value < first - self._negligible(value) and not self._is_cornered:
                return "rough" if surface.tries < 3 or len(self._values) > 2 else "optimum"
            is_record = value < self._refined - self._negligible(value)
            if not (is_record and before - value > self._negligible(value)):
                return "optimum"
            surface.sharpen()

    def _negligible(self, value: float) -> float:
        """A fit to exact data is followed all the way down to 0, which costs little."""
        return _PRECISION * min(self._tolerance, 1e-6 * abs(value))

    @np.errstate(all="ignore")
    def _leg(self) -> Outcome | None:
        from scipy.optimize import minimize  # It takes half a second to import.

        surface = self._surface
        start = surface.best[0]
        first, constraints = surface.at(start)
        slope = surface.slope(start).of_value
        is_blocked = np.where(slope > 0, start <= surface.lower, start >= surface.upper)
        unit = float(np.linalg.norm(slope[~is_blocked])) / RULES.first_step
        self._is_cornered = bool(slope.any()) and not unit
        if not 0 < unit < math.inf:
            return None
        # A misfit that spans decades is far nearer a parabola under the logarithm.
        soft = RULES.softening * first if first > 0 else 0.0
        self._leg_began, self._tries = len(self._values), surface.tries

        def shaped(value: float) -> float:
            if not soft:
                return value - first
            return math.hypot(first, soft) * (math.asinh(value / soft) - math.asinh(first / soft))

        def objective(place: Array) -> float:
            return min(shaped(surface.at(place)[0]) / unit, _FAILURE)

        def gradient(place: Array) -> Array:
            value, broken = surface.at(place)
            if surface.tries > self._tries:
                self._judge(value, not (broken > 0).any())
            stretch = math.hypot(first, soft) / math.hypot(value, soft) if soft else 1.0
            return surface.slope(place).of_value * (stretch / unit)

        within = {
            "type": "ineq",
            "fun": lambda place: np.nan_to_num(-surface.at(place)[1] - surface.margins, nan=-1),
            "jac": lambda place: -surface.slope(place).of_constraints,
        }
        try:
            minimize(
                objective,
                start,
                jac=gradient,
                method="SLSQP",
                bounds=np.column_stack([surface.lower, surface.upper]),
                constraints=[within] if len(constraints) else [],
                options={"ftol": 1e-30, "maxiter": 10**6},
            )
        except _EndOfLeg as end:
            return end.outcome
        return None

    def _judge(self, value: float, is_feasible: bool) -> None:
        """After each iteration."""
        surface, values, space = self._surface, self._values, self._run.space
        assert space is not None
        tries, self._tries = surface.tries - self._tries, surface.tries
        values.append(value)
        age = len(values) - self._leg_began
        self._jammed = self._jammed + 1 if tries >= _JAM_TRIES and age > 2 else 0
        if value == math.inf or self._jammed >= _JAM_ITERATIONS:
            raise _EndOfLeg(None if surface.is_central else "rough")
        if age > 2 and max(values[-3:]) - min(values[-3:]) <= self._negligible(value):
            if is_feasible or max(values[-6:]) == min(values[-6:]):
                raise _EndOfLeg
        elif age == 1 and self._leg_began and value >= values[-2]:
            raise _EndOfLeg
        recent = values[-3 - len(surface.origin) // 2 :]
        behind = min(value, surface.best[1]) - self._record
        if len(values) > len(recent) and behind > RULES.patience * (max(recent) - min(recent)):
            raise _EndOfLeg("known" if self._slopes_to_the_best() else "hopeless")
        place = space.scales.encode(self._own.position)
        if (known := self._run.optima.near(place, RULES.same_basin, self._own.value)) is not None:
            self._own.bound_for = known
            raise _EndOfLeg("known")

    def _slopes_to_the_best(self) -> bool:
        """Whether the straight way to the best optimum leads down, so that this is its basin."""
        if (best := self._run.optima.best) is None:
            return False
        place, value = self._surface.best
        way = self._surface.free_part(best.place) - place
        for share in (0.25, 0.5, 0.75):
            if not best.value <= (lower := self._surface.at(place + share * way)[0]) < value:
                return False
            value = lower
        self._own.bound_for = best.value
        return True
