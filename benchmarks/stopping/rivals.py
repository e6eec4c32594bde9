"""Hand-written stop rules, each tuned in hindsight on the very runs that it is scored on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from runwatch.encodings.checkpoint import Column
from runwatch.training.decisions import Tolerance, waste_at
from runwatch.training.episodes import Episode

PATIENCES = np.unique(np.round(np.geomspace(1, 1000, 40)).astype(int))
SHORT_PATIENCES = (0, 3, 10, 30, 100)
MULTIPLES = np.r_[0, 10.0 ** np.r_[-6:-2, -2:3.1:0.5]]


class Outcomes(NamedTuple):
    """[settings, runs] each."""

    premature: np.ndarray
    waste: np.ndarray

    def take(self, index: tuple) -> Outcomes:
        return Outcomes(self.premature[index], self.waste[index])


class Rules(NamedTuple):
    patience: Outcomes
    """The gain over k generations is at most c tolerances."""
    spread: Outcomes
    """The values' range, standard deviation or median's lead is at most c tolerances."""
    spread_and_patience: Outcomes

    @classmethod
    def tried_on(cls, runs: Sequence[tuple[Episode, np.ndarray]], tolerance: Tolerance) -> Rules:
        """Every setting on every run. A run comes with its table of generations."""
        tried = [_try_all(episode, generations, tolerance) for episode, generations in runs]
        stacked = (np.stack(rule, axis=-1) for rule in zip(*tried, strict=True))
        return cls(*(Outcomes(both[0] > 0, both[1].astype(np.float32)) for both in stacked))

    def only(self, runs: np.ndarray) -> Rules:
        return Rules(*(rule.take((slice(None), runs)) for rule in self))

    def tuned(self, premature: int) -> dict[str, np.ndarray]:
        """Each rival's waste per run, at its best setting with no more premature stops."""
        return {
            "patience": _best(self.patience, premature),
            "spread": _best(self.spread, premature),
            "combination": _best_of_either(self.spread_and_patience, self.patience, premature),
        }


def _try_all(episode: Episode, generations: np.ndarray, tolerance: Tolerance) -> list[np.ndarray]:
    spent, best, *spreads = generations.T
    allowed = tolerance.at(best, episode.rows[-1, Column.FIRST_SPREAD])
    # The rivals share runwatch's guard against stopping a run that has seen only equal values.
    varied = episode.rows[episode.rows[:, Column.FIRST_SPREAD] > 0, Column.EVALUATIONS]
    allowed = np.where(spent >= varied.min(initial=np.inf), np.maximum(allowed, 1e-300), np.nan)
    premature = np.append(best - best[-1] > allowed, False)
    waste = waste_at(episode, tolerance, np.append(spent, episode.evaluations))

    def gain_over(count: int) -> np.ndarray:
        return np.append(np.full(count, np.inf), best)[: len(best)] - best if count else 0 * best

    def outcomes(amounts: list[np.ndarray]) -> np.ndarray:
        lowest = np.minimum.accumulate(
            np.nan_to_num(amounts / allowed, nan=np.inf, posinf=np.inf), axis=1
        )
        stops = np.concatenate([(-row).searchsorted(-MULTIPLES) for row in lowest])
        stops = np.append(stops, len(best))  # The last setting never stops.
        return np.array([premature[stops], waste[stops]])

    with np.errstate(all="ignore"):
        calm = [
            gain_over(count) <= share * allowed for count in SHORT_PATIENCES for share in (1, 0.01)
        ]
        return [
            outcomes([gain_over(count) for count in PATIENCES]),
            outcomes(spreads),
            outcomes([np.where(is_calm, spread, np.inf) for spread in spreads for is_calm in calm]),
        ]


def _allowed(rule: Outcomes, premature: int) -> Outcomes:
    return rule.take((rule.premature.sum(axis=1) <= premature,))


def _best(rule: Outcomes, premature: int) -> np.ndarray:
    waste = _allowed(rule, premature).waste
    return waste[waste.sum(axis=1).argmin()]


def _best_of_either(first: Outcomes, second: Outcomes, premature: int) -> np.ndarray:
    """The best pair of settings, where the run stops as soon as either rule fires."""
    second = _allowed(second, premature)
    pairs = (
        _best(Outcomes(second.premature | early, np.minimum(second.waste, waste)), premature)
        for early, waste in zip(*_allowed(first, premature), strict=True)
    )
    return min(pairs, key=np.sum)
