"""The objective around a descent: its values and slopes, in the descent's own coordinates."""

import math
from collections import deque
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from runwatch.common.types import Array
from runwatch.core.state import RunState
from runwatch.steering.grain import SHORTEST_STEP, Grain
from runwatch.steering.job import Results

_FORWARD_STEP, _CENTRAL_STEP = 1e-8, 1e-6
_STEP_AT_A_KINK = 1e-10
"""A longer one would soon reach across it."""
_MARGIN = 3
"""A descent keeps this many difference steps inside the constraints."""
_RESTORING_STEPS = 8
_REMEMBERED = 30


class Slope(NamedTuple):
    of_value: Array
    of_constraints: Array
    """A row for each constraint."""


class Surface:
    """Only continuous variables move. The others stay as they are at the start."""

    def __init__(self, start: Array, run: RunState, evaluate: Callable[[Array], Results]) -> None:
        assert run.space is not None
        self._space, self._evaluate, self._workers = run.space, evaluate, run.workers
        self._scales, self._free = run.space.scales, run.space.continuous
        self._start = self._scales.encode(start)
        self._spread = run.searches[0].trace.first_spread or 1.0
        self.lower, self.upper = self._scales.lower[self._free], self._scales.upper[self._free]
        self.origin = self.free_part(self._start)
        self.is_central = self.is_kinked = False
        self.grain = Grain(lambda places: self._results(places).values, self.lower, self.upper)
        self.margins: Array | float = 0.0
        self.best: tuple[Array, float] = self.origin, math.inf
        """The best feasible place so far, and its value."""
        self.tries = 0
        """Places that were visited, not counting those of differences."""
        self.steepness: deque[float] = deque(maxlen=_REMEMBERED)
        """The lengths of the latest gradients, without what the bounds block."""
        self._place = self._anchor = np.empty(0)
        self._value, self._constraints = math.inf, np.empty(0)
        self._probed: tuple[Array, Results] | None = None
        self._lead: tuple[Array, float] | None = None
        """A difference step in some direction, and the rise along it."""
        self._slope = Slope(np.zeros(len(self.origin)), np.empty((0, len(self.origin))))

    @property
    def differences(self) -> Literal["usual", "strides", "along a kink"]:
        """How slopes are taken. The last two are for grainy values."""
        if not self.grain.size:
            return "usual"
        return "strides" if self.is_central else "along a kink"

    def free_part(self, coordinates: Array) -> Array:
        return coordinates[self._free].clip(self.lower, self.upper)

    def at(self, place: Array) -> tuple[float, Array]:
        """The value and the constraints."""
        if place.tobytes() != self._place.tobytes():
            self._visit(place.copy())
        return self._value, self._constraints

    def slope(self, place: Array) -> Slope:
        value = self.at(place)[0]
        if self._probed is None:
            steps = self._steps(self._anchor, value)
            found = self._completed(steps) if self._lead else self._results(self._anchor + steps)
            self._probed = self._noted(steps, found, value)
        (steps, found), n = self._probed, len(place)
        columns = np.column_stack([found.values, _or_none(found.constraints, len(steps))])
        ahead, behind = columns[:n], columns[n:] if self.is_central else self._at_anchor
        lengths = steps[:n].diagonal() - (steps[n:].diagonal() if self.is_central else 0)
        slopes = (ahead - behind).T / lengths
        slopes[~np.isfinite(slopes)] = 0  # A failure next door hides that direction.
        self._slope = Slope(slopes[0], slopes[1:])
        is_open = np.where(slopes[0] > 0, place > self.lower, place < self.upper)
        self.steepness.append(math.sqrt(slopes[0] @ (slopes[0] * is_open)))
        self.margins = _MARGIN * np.abs(slopes[1:] * lengths).max(axis=1)
        return self._slope

    def slope_along(self, place: Array, direction: Array) -> float:
        """Without constraints. It costs one evaluation, which `slope` then saves."""
        if self._workers > 1 or self.is_central:
            return float(self.slope(place).of_value @ direction)
        value = self.at(place)[0]
        length = self._step_size(value) / np.abs(direction).max()
        step = length * direction
        self._lead = step, self._results((place + step)[None]).values.item() - value
        return self._lead[1] / length

    def sharpen(self) -> None:
        """From now on take central differences, which cost twice as much and are not biased."""
        self.is_central, self._probed, self._lead = True, None, None

    def look_for_grain(self) -> bool:
        self.grain.measure(*self.best)
        if self.grain.size:
            self.is_kinked = False
            self.sharpen()
        return self.grain.size > 0

    def note_kink(self) -> None:
        if self.differences == "strides":  # They would reach across it.
            self.is_central, self._probed, self._lead = False, None, None
        self.is_kinked = True

    def _visit(self, place: Array) -> None:
        if self.grain.is_stale(self.best[1]):
            self.grain.measure(*self.best)
        self.tries += 1
        self._place, self._probed, self._lead = place, None, None
        self._anchor = anchor = self._restored(place) if self._space.constraints else place
        if self._workers > len(place):  # The slope rides along in the same round.
            steps = self._steps(anchor, self.best[1])
            found = self._results(anchor + np.vstack([np.zeros(len(place)), steps]))
            beside = None if found.constraints is None else found.constraints[1:]
            self._probed = self._noted(steps, Results(found.values[1:], beside), found.values[0])
        else:
            found = self._results(anchor[None])
        value, constraints = found.values.item(0), _or_none(found.constraints, 1)[0]
        self._at_anchor = np.append(value, constraints)
        if value < self.best[1] and not (constraints > 0).any():
            self.best = anchor, value
        if anchor is not place:  # The solver sees the objective carried on in a straight line.
            value += float(self._slope.of_value @ (place - anchor))
            constraints = self._screened(place[None])[0]
        self._value, self._constraints = value, constraints

    def _noted(self, steps: Array, found: Results, value: float) -> tuple[Array, Results]:
        """The probes around a place, from which the next strides learn."""
        if self.differences == "strides":
            self.grain.adapt(found.values.reshape(2, -1).sum(axis=0) - 2 * value)
        return steps, found

    def _completed(self, steps: Array) -> Results:
        """The values at `steps`. One of them follows from the others and the lead."""
        assert self._lead is not None
        (lead, rise), rises = self._lead, np.zeros(len(steps))
        others = np.arange(len(steps)) != (implied := np.abs(lead).argmax())
        if others.any():
            rises[others] = self._results(self._anchor + steps[others]).values - self._value
        shares = lead / steps.diagonal()
        rises[implied] = (rise - shares @ np.where(rises < np.inf, rises, 0)) / shares[implied]
        return Results(self._value + rises)

    def _step_size(self, value: float) -> float:
        """Near a value of 0 rounding matters less and less, so the steps shrink with it."""
        if self.grain.size:
            return self.grain.step_along_a_kink(max(list(self.steepness)[-3:]))
        usual = _CENTRAL_STEP if self.is_central else _FORWARD_STEP
        usual = _STEP_AT_A_KINK if self.is_kinked else usual
        return max(usual * min(1.0, abs(value) / self._spread) ** 0.25, SHORTEST_STEP)

    def _steps(self, place: Array, value: float) -> Array:
        size = self.grain.strides if self.differences == "strides" else self._step_size(value)
        ahead = np.where(place + size > self.upper, -size, size)
        if not self.is_central:
            return np.diag(ahead)
        behind = (place - ahead).clip(self.lower, self.upper) - place
        return np.vstack([np.diag(ahead), np.diag(behind)])

    def _restored(self, place: Array) -> Array:
        """The nearest place well within constraints that cost nothing, by Newton's method."""
        probes = _FORWARD_STEP * np.eye(len(place))
        active, wanted = False, -np.asarray(self.margins)
        for _ in range(_RESTORING_STEPS):
            [now] = self._screened(place[None])
            if not (broken := now > wanted / 2).any() or not np.isfinite(now).all():
                break
            active = active | broken
            signs = np.where(place + _FORWARD_STEP > self.upper, -1, 1)
            slopes = (self._screened(place + signs * probes) - now).T / (signs * _FORWARD_STEP)
            slopes, lack = np.nan_to_num(slopes[active], posinf=0, neginf=0), (wanted - now)[active]
            step = np.linalg.lstsq(slopes, lack, rcond=None)[0]
            blocked = np.where(step < 0, place <= self.lower, place >= self.upper)
            step = np.linalg.lstsq(slopes * ~blocked, lack, rcond=None)[0]
            place = (place + step).clip(self.lower, self.upper)
        return place

    def _screened(self, places: Array) -> Array:
        assert self._space.constraints is not None
        return self._space.constraints(self._points(places))

    def _results(self, places: Array) -> Results:
        return self._evaluate(self._points(places))

    def _points(self, places: Array) -> Array:
        if places.shape[1] < len(self._start):
            moved, places = places, np.tile(self._start, (len(places), 1))
            places[:, self._free] = moved
        return self._space.valid(self._scales.decode(places))


def _or_none(constraints: Array | None, rows: int) -> Array:
    return np.empty((rows, 0)) if constraints is None else constraints
