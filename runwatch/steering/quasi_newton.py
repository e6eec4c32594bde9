"""BFGS within bounds, for an objective whose gradient costs many evaluations.

So the line search is thorough: it also lengthens a step. It asks only for the weak Wolfe
conditions, with which BFGS follows a kink too (Lewis and Overton, "Nonsmooth optimization via
quasi-Newton methods", 2013).
"""

import math
from contextlib import suppress
from typing import Protocol

import numpy as np

from runwatch.common.types import Array
from runwatch.model.rules import RULES

MOST_MISSES = 10
"""A line search ends after this many steps that were all too long."""
_MOST_TRIES = 20
_MOST_CHANGE = 4
"""The factor by which a step may differ from the one tried before."""
_SAME_PARABOLA = 0.2
"""Two long steps that foresee a bottom this alike are trusted, however far back it lies."""
_MOST_PIVOTS = 40
"""A step that is cut short after this many still leads down."""


class Objective(Protocol):
    def value(self, place: Array) -> float: ...

    def slope_along(self, place: Array, direction: Array) -> float: ...

    def gradient(self, place: Array) -> Array: ...


def minimise(objective: Objective, place: Array, lower: Array, upper: Array) -> float:
    """Go on until a line search fails, and return the gain that was expected of it."""
    value, gradient = objective.value(place), objective.gradient(place)
    curvature = np.eye(len(place))
    with suppress(np.linalg.LinAlgError):
        while True:
            step = _bounded_step(curvature, gradient, lower - place, upper - place)
            if not (slope := float(gradient @ step)) < 0:
                break
            if (found := _search_line(objective, place, value, step, slope, lower, upper)) is None:
                return -slope
            value, new_gradient = objective.value(found), objective.gradient(found)
            _update(curvature, found - place, new_gradient - gradient)
            place, gradient = found, new_gradient
    return 0.0


def _search_line(
    objective: Objective,
    start: Array,
    value: float,
    step: Array,
    slope: float,
    lower: Array,
    upper: Array,
) -> Array | None:
    too_short, too_long, bottom = 0.0, math.inf, math.inf
    length = min(1.0, RULES.longest_step / np.abs(step).max())
    for tries in range(1, _MOST_TRIES):
        place = np.minimum(np.maximum(aim := start + length * step, lower), upper)
        share = (objective.value(place) - value) / (length * slope)
        if not share >= RULES.enough_gain:
            too_long, factor, foreseen = length, 0.5 / (1 - share), bottom
            bottom = length * factor
            if not math.isclose(bottom, foreseen, rel_tol=_SAME_PARABOLA):
                factor = max(factor, 1 / _MOST_CHANGE)
            if not too_short and tries >= MOST_MISSES:
                break
        else:
            onward = step * np.where(step < 0, aim > lower, aim < upper)
            steepness = objective.slope_along(place, onward) / slope if onward.any() else 0
            if not steepness > RULES.enough_bend:
                return place
            too_short, factor = length, 1 / max(1 - steepness, 1 / _MOST_CHANGE)
        is_bracketed = too_short and too_long < math.inf
        length = (too_short + too_long) / 2 if is_bracketed else length * factor
    return None


def _bounded_step(curvature: Array, gradient: Array, least: Array, most: Array) -> Array:
    """To the lowest point of the quadratic model within the bounds, by an active set."""
    step = np.linalg.solve(curvature, -gradient)
    if ((least <= step) & (step <= most)).all():
        return step
    step, slopes = np.zeros(len(step)), gradient
    is_held = np.where(gradient > 0, least >= 0, most <= 0)
    for _ in range(_MOST_PIVOTS):
        move, [free] = np.zeros(len(step)), (~is_held).nonzero()
        move[free] = np.linalg.solve(curvature[free][:, free], -slopes[free])
        limits = np.where(move > 0, most, least)
        room = np.where(move == 0, np.inf, (limits - step) / move)
        step += min(max(room[nearest := room.argmin()], 0), 1) * move
        slopes = gradient + curvature @ step
        if room[nearest] < 1:
            step[nearest], is_held[nearest] = limits[nearest], True
            continue
        pulls = is_held * np.where(step <= least, -slopes, slopes)
        if not pulls[strongest := pulls.argmax()] > 0:
            break
        is_held[strongest] = False
    return step


def _update(curvature: Array, step: Array, change: Array) -> None:
    expected = curvature @ step
    assumed, seen = step @ expected, step @ change
    if seen < (least := RULES.least_curvature * assumed):
        trust = (assumed - least) / (assumed - seen)
        change, seen = trust * change + (1 - trust) * expected, least
    curvature += change[:, None] * (change / seen) - expected[:, None] * (expected / assumed)
