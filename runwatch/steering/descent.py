"""A local descent: BFGS or SLSQP on finite differences, ended as soon as its fate is clear."""

import math
from collections.abc import Callable

import numpy as np

from runwatch.common.types import Array
from runwatch.core.refinement import Outcome, Refinement
from runwatch.core.signal import Signal
from runwatch.core.state import RunState
from runwatch.model.rules import RULES
from runwatch.steering.job import Job, Results, as_job
from runwatch.steering.leg import Leg
from runwatch.steering.plateau import Plateau
from runwatch.steering.quasi_newton import MOST_MISSES
from runwatch.steering.slopes import Surface

_JAM_TRIES = 5
"""At a kink, and in noise, a line search takes this many tries. On a slope it hardly does."""
_JAMS_OF_SLSQP = 4
"""In a row. BFGS follows a kink, and SLSQP does not."""
_JAMS_APART = 8
"""Two within this many iterations show a kink, as does one of more than `MOST_MISSES` tries."""
_MOST_ALONG_KINKS = 15
"""Iterations for each variable. A kink that is steep and curved allows only tiny steps."""
_VANISHED = 0.01
_COARSE = 100
"""A grain of this many tolerances hides where the optimum is."""
_PRECISION = 0.1
"""The share of the tolerance to which a descent converges."""


class _EndOfLeg(Exception):
    def __init__(self, outcome: Outcome | None = None) -> None:
        self.outcome = outcome


def descend(
    own: Refinement, signal: Signal, run: RunState, rng: np.random.Generator
) -> Job[Outcome]:
    def solve(evaluate: Callable[[Array], Results]) -> Outcome:
        return _Descent(own, run, Surface(own.start, run, evaluate)).solve()

    if signal.centre is None:
        own.start = yield from _promising_start(run, rng)
    return (yield from as_job(solve)) or "rough"


def _promising_start(run: RunState, rng: np.random.Generator) -> Job[Array]:
    """The best of a sample, which costs about one gradient, or the centre of its better half.

    The first descent takes the population for its sample.
    """
    space, (values, points) = run.space, run.search.latest
    assert space is not None
    if run.tallies["descent"].ended or points is None:
        points = space.valid(space.sample(run.in_full_rounds(space.dimension + 2), rng))
        values = (yield points).feasible_values
    better = values.argsort()[: max(len(values) // 2, 1)]
    weights, best = np.log((len(better) + 0.5) / np.arange(1, len(better) + 1)), points[better[0]]
    centre = space.scales.decode(weights @ space.scales.encode(points[better]) / weights.sum())
    centres = space.valid(np.where(space.continuous, centre, best)[None])
    return centres[0] if (yield centres).feasible_values.item() < values[better[0]] else best


class _Descent:
    """It runs one leg after another, for as long as they set records."""

    def __init__(self, own: Refinement, run: RunState, surface: Surface) -> None:
        self._own, self._run, self._surface = own, run, surface
        self._tally = run.tallies["descent"]
        self._has_looked = self._tally.is_grainy is False
        self._refined, self._record = run.refined, run.record
        self._record_position = run.record_position
        self._tolerance = run.tolerance() or 0.0
        self._values: list[float] = []
        self._leg_began = self._jammed = self._tries = 0
        self._jammed_at = -math.inf

    def solve(self) -> Outcome:
        outcome = self._descend()
        if outcome in ("optimum", "kink") and self._leaves_a_plateau():
            self._surface.origin = self._surface.best[0]
            self._values.clear()
            return self._descend()
        return outcome

    def _leaves_a_plateau(self) -> bool:
        """Looks only if the record was set elsewhere, and this descent has tied with it."""
        surface, twin, space = self._surface, self._record_position, self._run.space
        assert space is not None
        tolerance = 2 * self._tolerance
        if twin is None or abs(surface.best[1] - self._record) > tolerance:
            return False
        return Plateau(surface, tolerance).leave(surface.free_part(space.scales.encode(twin)))

    def _descend(self) -> Outcome:
        surface = self._surface
        first, _ = surface.at(surface.origin)
        if first == math.inf:
            return "rough"
        if self._tally.is_grainy:
            surface.look_for_grain()
        while True:
            before, differences = surface.best[1], surface.differences
            outcome = self._walk()
            if outcome in (None, "rough"):
                self._look_for_grain()
                if surface.grain.size and surface.differences != differences:
                    continue
            if outcome:
                return outcome
            value = surface.best[1]
            if not value < first - self._negligible(value) and not self._leg.is_cornered:
                return "rough" if surface.tries < 3 or len(self._values) > 2 else self._verdict()
            is_record = value < self._refined - self._negligible(value)
            if not (is_record and before - value > self._negligible(value)):
                return self._verdict()
            if not surface.is_kinked:
                surface.sharpen()

    def _look_for_grain(self) -> bool:
        """At the first trouble, unless a descent has found none. Says whether this call did."""
        surface, tally = self._surface, self._tally
        if self._has_looked or surface.grain.size or self._leg.is_constrained:
            return False
        self._has_looked, is_found = True, surface.look_for_grain()
        tally.is_grainy = tally.is_grainy or is_found
        if is_found:
            self._values.clear()
            self._jammed_at = -math.inf
        return is_found

    def _verdict(self) -> Outcome:
        """On a place from which no leg gains any more."""
        if self._surface.grain.size > _COARSE * self._tolerance:
            return "rough"
        return "kink" if self._surface.is_kinked or self._is_still_steep() else "optimum"

    def _is_still_steep(self) -> bool:
        """At a smooth optimum the slope has vanished. A crawl along a gentle kink keeps it."""
        steepness = self._surface.steepness
        has_crawled = len(self._values) > len(steepness) and not self._leg.is_constrained
        return has_crawled and steepness[-1] > _VANISHED * max(steepness)

    def _negligible(self, value: float) -> float:
        """A fit to exact data is followed all the way down to 0, which costs little."""
        unseen = RULES.grain_floor * self._surface.grain.size
        return max(_PRECISION * min(self._tolerance, 1e-6 * abs(value)), unseen)

    @np.errstate(all="ignore")
    def _walk(self) -> Outcome | None:
        surface, values = self._surface, self._values
        self._leg = Leg(surface, self._judge)
        if not self._leg.has_slope:
            return None
        self._leg_began, self._tries = len(values), surface.tries
        try:
            promised = self._leg.solve()
        except _EndOfLeg as end:
            return end.outcome
        if not promised > self._negligible(surface.best[1]):
            return None
        is_more_than_grain = 0 < RULES.kink_promise * surface.grain.size < promised
        if is_more_than_grain or surface.tries - self._tries > MOST_MISSES:
            surface.note_kink()
        return "rough" if len(values) <= 2 and not self._leg_began else None

    def _judge(self, value: float, constraints: Array) -> None:
        """After each iteration."""
        surface, values, space = self._surface, self._values, self._run.space
        assert space is not None
        tries, self._tries = surface.tries - self._tries, surface.tries
        if not tries:
            return
        values.append(value)
        age, dimension = len(values) - self._leg_began, len(surface.origin)
        if tries >= _JAM_TRIES and age > 2 and self._look_for_grain():
            raise _EndOfLeg
        self._note_jam(tries if age > 2 or tries > MOST_MISSES else 0)
        if value == math.inf or (self._leg.is_constrained and self._jammed >= _JAMS_OF_SLSQP):
            raise _EndOfLeg(None if surface.is_central else "rough")
        if surface.is_kinked and len(values) > _MOST_ALONG_KINKS * (dimension + 2):
            raise _EndOfLeg("kink")
        # Along a kink, many steps only learn its shape.
        last = values[-(span := 3 + dimension * surface.is_kinked) :]
        if age >= span and max(last) - min(last) <= self._negligible(value):
            if not (constraints > 0).any() or max(values[-6:]) == min(values[-6:]):
                raise _EndOfLeg
        elif age == 1 and self._leg_began and value >= values[-2]:
            raise _EndOfLeg
        recent = values[-max(span, 3 + dimension // 2) :]
        behind = min(value, surface.best[1]) - self._record
        if len(values) > len(recent) and behind > RULES.patience * (max(recent) - min(recent)):
            raise _EndOfLeg("known" if self._slopes_to_the_best() else "hopeless")
        place = space.scales.encode(self._own.position)
        if (known := self._run.optima.near(place, RULES.same_basin, self._own.value)) is not None:
            self._own.bound_for = known
            raise _EndOfLeg("known")

    def _note_jam(self, tries: int) -> None:
        self._jammed = self._jammed + 1 if tries >= _JAM_TRIES else 0
        if self._jammed and not self._leg.is_constrained:
            is_repeated = len(self._values) - self._jammed_at < _JAMS_APART
            if is_repeated or tries > MOST_MISSES:
                self._surface.note_kink()
            self._jammed_at = len(self._values)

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
