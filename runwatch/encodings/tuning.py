"""The settings that `Retune` chooses among, and how its models see a state and a choice."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from runwatch.common.promise import reach
from runwatch.common.types import Array, Settings
from runwatch.encodings.checkpoint import Column
from runwatch.encodings.summary import Summary

STRATEGIES = ("best1bin", "currenttobest1bin", "rand1bin")
ADAPTIVE: Settings = {"control": "adaptive"}
"""Hands F, CR and the strategy over to `SuccessHistory`."""

_SWARMS = (
    *((0.729, 1.494, 1.494), (0.6, 1.7, 1.7), (0.4, 2.0, 2.0), (0.55, 1.2, 1.2), (0.8, 1.2, 1.2)),
    *((0.87, 0.8, 0.8), (0.7, 2.2, 0.9), (0.7, 1.0, 2.0), (0.5, 2.6, 1.3), (0.8, 1.8, 0.5)),
)
_MOST_VARIABLES = 40
_MOST_MEMBERS = 400


def _de_candidates(current: Settings) -> list[Settings]:
    """A scale that is drawn from a range stays so. What a host does not name, it cannot change."""
    scales = [f if np.isscalar(current["F"]) else (f - 0.25, f + 0.25) for f in (0.5, 0.625, 0.75)]
    strategies = [{"strategy": name} for name in STRATEGIES] if "strategy" in current else [{}]
    combined = product(strategies, scales, (0.1, 0.5, 0.85, 0.97))
    fixed: list[Settings] = [
        {**strategy, "F": scale, "CR": rate} for strategy, scale, rate in combined
    ]
    if "control" not in current:
        return fixed
    return [ADAPTIVE, *({"control": "fixed", **settings} for settings in fixed)]


def _de_numbers(settings: Settings) -> list[float]:
    if settings.get("control") == "adaptive":
        return [0.0] * 7 + [2.0]
    strategy, rate = str(settings.get("strategy", "")), settings["CR"]
    bases = [strategy.startswith(base) for base in ("best", "currentto", "rand1")]
    scale = 4 * (float(np.mean(settings["F"])) - 0.6)
    return [*bases, strategy.endswith("exp"), scale, 2 * rate - 1, rate**8, 0]


def _pso_candidates(current: Settings) -> list[Settings]:
    return [dict(zip(("w", "c1", "c2"), swarm, strict=True)) for swarm in _SWARMS]


def _pso_numbers(settings: Settings) -> list[float]:
    w, own, social = settings["w"], settings["c1"], settings["c2"]
    # A swarm contracts while this is under 1 (Poli's condition for second-order stability).
    heat = (own + social) * (7 - 5 * w) / max(24 * (1 - w * w), 0.1)
    return [5 * (w - 0.7), own - 1.5, social - 1.5, 3 * (min(heat, 2) - 0.8)]


class Family(NamedTuple):
    name: str
    needs: frozenset[str]
    candidates: Callable[[Settings], list[Settings]]
    numbers: Callable[[Settings], list[float]]

    def choices(self, state: Array, current: Settings, candidates: Sequence[Settings]) -> Array:
        """A model's input: a row for keeping `current`, then one for each candidate."""
        numbers = np.array([self.numbers(settings) for settings in (current, *candidates)], float)
        shared = np.tile(np.append(state, numbers[0]), (len(numbers), 1))
        return np.hstack([shared, numbers], dtype=np.float32)


FAMILIES = (
    Family("de", frozenset({"F", "CR"}), _de_candidates, _de_numbers),
    Family("pso", frozenset({"w", "c1", "c2"}), _pso_candidates, _pso_numbers),
)


def state_of(rows: Array, values: Array, positions: Array | None, remaining: float) -> Array:
    """The latest checkpoint, the budget left, and the shape of the population."""
    features = Summary(rows).features(np.array([len(rows) - 1]))[0]
    ahead = np.clip(reach(remaining, rows[-1, Column.EVALUATIONS]), -1, 2)
    shape = np.zeros(3) if positions is None else _shape(values, positions)
    return np.concatenate([features, [ahead], np.nan_to_num(shape, posinf=0, neginf=0)])


@np.errstate(all="ignore")
def _shape(values: Array, positions: Array) -> Array:
    """How correlated the variables are, and how much of the ranking they explain one by one.

    These say whether moving a few variables at a time can work, which is what CR decides.
    """
    positions = positions[:_MOST_MEMBERS, :_MOST_VARIABLES]
    size = len(positions)
    ranks = np.sort(values[:size]).searchsorted(values[:size])
    columns = np.column_stack(
        [positions, (positions - positions[ranks == 0].mean(axis=0)) ** 2, ranks]
    )
    columns = np.nan_to_num((columns - columns.mean(axis=0)) / columns.std(axis=0))
    correlations, count = columns.T @ columns / size, positions.shape[1]
    among = correlations[:count, :count]
    # Unrelated variables still show a squared correlation of 1 / size, which is taken off.
    coupling = (np.square(among).sum() - np.trace(among)) / max(count * (count - 1), 1) - 1 / size
    leading = np.linalg.eigvalsh(among)[-1] / (1 + (count / size) ** 0.5) ** 2
    explained = np.square(correlations[-1, count:-1]).sum() - count / size
    return np.array(
        [4 * max(coupling, 0) ** 0.5, 2 * np.log(max(leading, 0.1)), np.arcsinh(explained)]
    )
