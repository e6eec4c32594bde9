"""Scan each variable over its whole range, with the others held at the best point.

It finds the better valley where one variable decides, such as a frequency or a peak's place.
"""

import numpy as np

from runwatch.common.types import Array
from runwatch.core.refinement import Outcome, Refinement
from runwatch.core.signal import Signal
from runwatch.core.state import RunState
from runwatch.model.rules import RULES
from runwatch.steering.job import Job

_DIPS, _ZOOMS = 4, 2
_FEWEST_VARIABLES = 4
"""It gives up after this many without a gain, or half of all if that is more."""


def scan(own: Refinement, _: Signal, run: RunState, rng: np.random.Generator) -> Job[Outcome]:
    space = run.space
    assert space is not None
    yield own.start[None]
    to_beat = own.value - (run.tolerance() or 0.0)
    earlier = run.tallies["scan"]
    is_finer = earlier.ended and not earlier.misses
    count = run.in_full_rounds(int(RULES.scan_points) * (2 if is_finer else 1))
    variables = rng.permutation(np.flatnonzero(space.width > 0))
    for done, variable in enumerate(variables):
        if done >= max(_FEWEST_VARIABLES, len(variables) / 2) and own.value >= to_beat:
            break
        centre = own.position
        shares = (np.arange(count) + rng.random()) / count
        new = space.start[0][variable] + space.width[variable] * shares
        places, values = np.empty(0), np.empty(0)
        for _zoom in range(1 + _ZOOMS):
            points = np.tile(centre, (len(new), 1))
            points[:, variable] = new
            points = space.valid(points)
            is_first = np.unique(points[:, variable], return_index=True)[1]
            points = points[is_first[~np.isin(points[is_first, variable], places)]]
            if not len(points):
                break
            results = yield points
            order = (places := np.append(places, points[:, variable])).argsort()
            places, values = places[order], np.append(values, results.feasible_values)[order]
            new = _bottoms(places, values)
    return "hopeless"


@np.errstate(all="ignore")
def _bottoms(places: Array, values: Array) -> Array:
    """Of the parabolas through the deepest dips."""
    slopes, middles = np.diff(values) / np.diff(places), (places[1:] + places[:-1]) / 2
    bends = np.diff(slopes) / np.diff(middles)
    [dips] = ((slopes[:-1] < 0) & (slopes[1:] > 0) & (bends < np.inf)).nonzero()
    bottoms = middles[dips] - slopes[dips] / bends[dips]
    depths = values[dips + 1] - bends[dips] * (places[dips + 1] - bottoms) ** 2 / 2
    return bottoms[depths.argsort()[:_DIPS]]
