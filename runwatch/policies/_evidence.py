"""Whether a refined run is over, from how often independent tries have led to its best value."""

import bisect
import json
import math
import sys
from functools import cache
from typing import NamedTuple

import numpy as np

from runwatch.common.promise import OPEN_ENDED_MULTIPLE, highest_tie
from runwatch.core.signal import Action
from runwatch.core.state import RunState
from runwatch.model.graph import shipped
from runwatch.policies._restart import heading_for

ENDINGS_FILE = shipped("steering") / "endings.json"
_FEWEST_VARIABLES = 4
"""Too few of the problems behind the weights are smaller to trust them there."""
OPEN_SHARE = 0.5
"""Of the risk, where the optimum may lie beyond the start region. The thresholds were calibrated
in boxes that hold it. `benchmarks.fitting.open_spaces` chose this.
"""


class Evidence(NamedTuple):
    """What a run has shown. The lower its weighted sum, the safer it is to stop."""

    descents_agree: float
    populations_agree: float
    descents_differ: float
    populations_differ: float
    unfinished: float
    """These five are the logarithms of one more than a count of independent tries."""
    age: float
    """The logarithm of the evaluations for each variable."""
    stall: float
    """The logarithm of the run's age over its age at the latest gain that mattered."""
    is_fresh: float
    """Near 1 while that gain is recent."""
    ahead: float
    """The logarithm of the evaluations that the promise covers over those spent."""
    roughness: float
    """The share of the descents that found no slope, a kink, or an optimum next to their start."""
    dimension: float
    """Its logarithm."""
    agree: float
    """The logarithm of one more than all tries that led to the best value."""


class Ending(NamedTuple):
    """The weights, and the sum up to which a stop keeps each risk over whole runs."""

    weights: list[float]
    risks: list[float]
    thresholds: list[float]

    def doubt(self, evidence: Evidence) -> float:
        return sum(w * x for w, x in zip(self.weights, evidence, strict=True))

    def threshold(self, risk: float) -> float:
        """Minus infinity where too few runs back that risk."""
        return float(np.interp(math.log(risk), np.log(self.risks), self.thresholds, -math.inf))


def ending_for(run: RunState) -> Ending:
    """With restarts, a stop is measured against the steered run; without, against the bare one."""
    return _endings()["auto" if Action.RESTART in run.actions else "fast"]


def threshold_for(run: RunState, risk: float) -> float:
    is_open = run.space is not None and run.space.is_open
    return ending_for(run).threshold(risk * OPEN_SHARE if is_open else risk)


def gather(run: RunState, tolerance: float) -> Evidence | None:
    """None while a refinement is setting records."""
    lowest, optima, descents = run.lowest, run.optima, run.tallies["descent"]
    close = highest_tie(lowest, tolerance)
    if run.violation or any(t.open and t.open.value <= close for t in run.tallies.values()):
        return None
    search = run.search
    has_settled = search.trace.best <= close and search.spread <= tolerance
    is_heading = (known := heading_for(run, tolerance)) is not None and known <= close
    has_arrived = search.is_independent and (has_settled or is_heading)
    agree = optima.finds("local", close), optima.finds("global", close)
    finished = optima.finds("local", sys.float_info.max), optima.finds("global", sys.float_info.max)
    differ = finished[0] - agree[0], finished[1] - agree[1]
    unfinished = optima.finds("local", math.inf) + optima.finds("global", math.inf) - sum(finished)
    dimension = len(run.refinements[0].start)
    records = run.ledger.records
    gained_at, _ = records[bisect.bisect_left(records, -lowest - tolerance, key=lambda r: -r[1])]
    stall = math.log(run.evaluations / max(gained_at, 1))
    return Evidence(
        descents_agree=math.log1p(agree[0]),
        populations_agree=math.log1p(agree[1] + has_arrived),
        descents_differ=math.log1p(differ[0]),
        populations_differ=math.log1p(differ[1]),
        unfinished=math.log1p(unfinished),
        age=math.log(run.evaluations / dimension),
        stall=stall,
        is_fresh=math.exp(-10 * stall),
        ahead=math.log(max(horizon(run), 1) / run.evaluations),
        roughness=(descents.rough + descents.kinked + descents.short) / max(descents.ended, 1),
        dimension=math.log(max(dimension, _FEWEST_VARIABLES)),
        agree=math.log1p(sum(agree) + has_arrived),
    )


def horizon(run: RunState) -> int:
    return (OPEN_ENDED_MULTIPLE - 1) * run.evaluations if run.remaining is None else run.remaining


@cache
def _endings() -> dict[str, Ending]:
    return {name: Ending(**own) for name, own in json.loads(ENDINGS_FILE.read_bytes()).items()}
