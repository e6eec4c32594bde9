"""The controller that `benchmarks.fitting.controller` trains: what it reads, and what it moves."""

import math
from dataclasses import asdict, dataclass, field
from functools import cache
from typing import ClassVar

import numpy as np
import torch

from benchmarks.fitting.common import STEERING, log_cost
from benchmarks.league.suites import Fixture
from runwatch import RunState
from runwatch.encodings.summary import Summary
from runwatch.model.graph import shipped
from runwatch.model.rules import RULES
from runwatch.training.forecasters.lstm import Lstm
from runwatch.training.summary_model import WEIGHTS_NAME

LEVERS = {
    "descents": ("descent_ratio", "descent_floor"),
    "CMA-ES": ("cma_floor", "cma_rough", "cma_kink", "cma_lead"),
    "scans": ("scan_ratio",),
    "patience": ("patience",),
    "fresh starts": ("fresh_odds",),
    "size": ("size", "size_per_variable"),
    "restarts": ("caution", "leader_is_done"),
}
_SCATTER = np.array([1.0, 1.0, 1.0, 1.0, 1.0, 0.4, 0.6])
"""How far each lever is moved at random while learning, as a logarithm."""
_SHIPPED = asdict(RULES)
_GROWTH = 2
"""It acts anew whenever the run has grown by this factor."""
COUNTS, FORECASTS = 9, 2


@dataclass
class Controller:
    """A policy that gives no signal of its own, but scales the rules of the others."""

    weights: np.ndarray | None = None
    """[1 + inputs, levers], in units of `_SCATTER`. None leaves the rules as they are."""
    rng: np.random.Generator | None = None
    """Scatters the levers."""
    seen: list[np.ndarray] = field(default_factory=list)
    moves: list[np.ndarray] = field(default_factory=list)
    due: int = 1

    actions: ClassVar = frozenset()

    def decide(self, run: RunState) -> None:
        if run.evaluations < self.due or not len(run.search.trace):
            return
        self.due = _GROWTH * run.evaluations
        self.seen.append(inputs := _inputs(run))
        self.moves.append(self.rng.choice([-1, 1], len(LEVERS)) if self.rng else 0 * _SCATTER)
        learned = 0 if self.weights is None else (inputs @ self.weights).clip(-2, 2)
        factors = np.exp(_SCATTER * (learned + self.moves[-1]))
        for names, factor in zip(LEVERS.values(), factors, strict=True):
            vars(RULES).update({name: _SHIPPED[name] * factor for name in names})

    def __deepcopy__(self, memo: dict) -> Controller:
        return self


def _inputs(run: RunState) -> np.ndarray:
    """A constant, the counts, the forecasts and the LSTM's state."""
    search, descents, cma = run.search, run.tallies["descent"], run.tallies["cma"]
    tolerance, ended = run.tolerance() or 0.0, max(descents.ended, 1)
    counts = (
        math.log(run.space.dimension),
        math.log(run.evaluations / run.space.dimension),
        descents.rough / ended,
        descents.short / ended,
        math.log1p(descents.misses),
        math.log1p(cma.misses),
        run.deficit <= tolerance,
        bool(cma.latest and cma.latest.value <= run.record + tolerance),
        math.log(len(run.searches)),
    )
    forecast = search.forecast(search.trace.evaluations)
    gains = run.deficit + tolerance, min(search.spread, 1e300)
    last = np.array([len(search.trace) - 1])
    window = Summary(search.trace.rows).windows(last, run.model.manifest.window)
    return np.r_[1, counts, [forecast.probability_above(gain) for gain in gains], _state(window)]


@cache
def _forecaster() -> Lstm:
    """The shipped graph does not give out its state."""
    network, prefix = Lstm(), "forecaster."
    with np.load(shipped("forecaster") / WEIGHTS_NAME) as stored:
        own = {key.removeprefix(prefix): stored[key] for key in stored if key.startswith(prefix)}
    network.load_state_dict({key: torch.tensor(weights) for key, weights in own.items()})
    return network.eval()


def _state(window: np.ndarray) -> np.ndarray:
    return _forecaster().states(lambda part: window[part], 1)[0].numpy()


def play_under(fixture: Fixture, targets: np.ndarray, seed: int, controller: Controller) -> tuple:
    cost = log_cost(fixture, targets, seed, _SHIPPED, [controller, *STEERING["auto"]])
    return cost, controller.seen, controller.moves
