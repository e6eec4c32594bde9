"""How good a summary model's forecasts and stops are on complete runs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from runwatch.common.promise import reach, rest_after
from runwatch.common.types import Array, Kind
from runwatch.encodings.checkpoint import Column, view_of
from runwatch.encodings.summary import FEATURES, Summary
from runwatch.model.forecast import Forecast
from runwatch.model.graph import Model
from runwatch.training.decisions import Decisions, Tolerance
from runwatch.training.episodes import Episode

HORIZONS = {"10 generations": 10, "40 generations": 40, "end of budget": None}
QUANTILES = np.linspace(0.1, 0.9, 9)

_FORECASTS = 8000
_PERMUTED_FORECASTS = 1000
_LOOK_BACKS = (0.25, 1, 4)


class Cases(NamedTuple):
    """Forecasts to make, and what came of them. Gains are in units of the local scale."""

    windows: Array
    reach: Array
    gain: Array
    at_recent_rate: Array
    """The gain if the rate of a quarter, one and four horizons back had continued."""

    @classmethod
    def draw(
        cls, episodes: Sequence[Episode], generations: int | None, window: int, rng: Generator
    ) -> Cases:
        """The same number of checkpoints from every run; None looks to the end of the budget."""
        parts = []
        for episode in episodes:
            summary = Summary(episode.rows)
            spent, best = episode.rows[:, Column.EVALUATIONS], episode.rows[:, Column.BEST]
            horizon = episode.evaluations - spent
            if generations:
                horizon = generations * spent / episode.rows[:, Column.GENERATIONS]
            is_seen = (spent + horizon <= episode.evaluations) & bool(
                generations or not episode.censored
            )
            usable = np.flatnonzero(is_seen & (summary.scale > 0) & (horizon > 0))
            at = rng.permutation(usable)[: -(-_FORECASTS // len(episodes))]
            age, horizon, best, scale = (a[at, None] for a in (spent, horizon, best, summary.scale))
            back = np.minimum(horizon * _LOOK_BACKS, age - spent[0])
            recent = (episode.best_at(age - back) - best) * horizon / np.maximum(back, 1)
            gain = best - episode.best_at(age + horizon)
            windows = summary.windows(at, window)
            with np.errstate(over="ignore"):
                parts.append(
                    (windows, reach(horizon, age)[:, 0], (gain / scale)[:, 0], recent / scale)
                )
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def first(self, count: int, rng: Generator) -> Cases:
        chosen = rng.permutation(len(self.gain))[:count]
        return Cases(*(column[chosen] for column in self))

    def forecasts(self, model: Model) -> list[Forecast]:
        found = []
        for part in np.array_split(np.arange(len(self.gain)), len(self.gain) // 512 + 1):
            chances = model.exceedance(self.windows[part], self.reach[part])
            found += [model.distribution(1, 1.0, row) for row in chances]
        return found


class ForecastScores(NamedTuple):
    """How the forecasts for one horizon did. Losses are on log10(1 + gain / local scale)."""

    forecasts: int
    """How many were scored."""
    pinball: float
    """The model's pinball loss over the deciles."""
    pinball_at_recent_rate: float
    """The loss of forecasting that the recent rate continues."""
    pinball_of_zero: float
    """The loss of forecasting no gain."""
    within_80: float
    """The share of the outcomes within the 80% interval. Ties, as at no gain, fall at random."""

    @classmethod
    def of(cls, model: Model, cases: Cases, rng: Generator) -> ForecastScores:
        forecasts = cases.forecasts(model)
        return cls(
            len(forecasts),
            _pinball(_quantiles(forecasts), cases.gain),
            min(_pinball(rate[:, None], cases.gain) for rate in cases.at_recent_rate.T),
            _pinball(np.zeros((1, 1)), cases.gain),
            share_within_80(forecasts, cases.gain, rng),
        )


def share_within_80(forecasts: Sequence[Forecast], gains: Array, rng: Generator) -> float:
    """A gain is often exactly 0; its rank is then drawn from within the chance of no gain."""
    ranks = np.array(
        [1 - f.probability_above(gain) for f, gain in zip(forecasts, gains, strict=True)]
    )
    is_none = gains <= 10.0 ** forecasts[0].levels[0]
    ranks = np.where(is_none, ranks * rng.random(len(ranks)), ranks)
    return float(np.mean((ranks >= 0.1) & (ranks <= 0.9)))


def _quantiles(forecasts: Sequence[Forecast]) -> Array:
    return np.array([[forecast.quantile(q) for q in QUANTILES] for forecast in forecasts])


def _pinball(predicted: Array, gains: Array) -> float:
    outcome, forecast = (np.log10(1 + np.minimum(a, 1e24)) for a in (gains[:, None], predicted))
    excess = outcome - forecast
    return float(np.maximum(QUANTILES * excess, (QUANTILES - 1) * excess).mean())


def input_importance(model: Model, cases: Cases, rng: Generator) -> dict[str, float]:
    """How much the median's error grows, as a share, when one input is shuffled among the cases."""
    cases = cases.first(_PERMUTED_FORECASTS, rng)

    def error(shuffled: int | None) -> float:
        windows = cases.windows.copy()
        if shuffled is not None:
            windows[..., shuffled] = rng.permutation(windows[..., shuffled])
        medians = [
            forecast.quantile(0.5) for forecast in cases._replace(windows=windows).forecasts(model)
        ]
        return _pinball(np.array(medians)[:, None], cases.gain)

    base = error(None)
    growth = {name: (error(index) - base) / (base or 1) for index, name in enumerate(FEATURES)}
    return dict(sorted(growth.items(), key=lambda item: -item[1]))


def stop_scores(
    model: Model, summary: Summary, choices: Sequence[Decisions], kind: Kind | None
) -> list[Array]:
    """The scores of one run under several tolerances, through the graph that runs live."""
    at = np.concatenate([decisions.at for decisions in choices])
    if not len(at):
        return [np.empty(0) for _ in choices]
    distinct, places = np.unique(at, return_inverse=True)
    scores = model.stop_scores(
        summary.windows(distinct, model.manifest.window)[places],
        np.concatenate([decisions.reach for decisions in choices]),
        np.concatenate([decisions.context for decisions in choices]),
        kind,
    )
    parts = np.split(scores, np.cumsum([len(decisions.at) for decisions in choices])[:-1])
    return [_with_rests(d.at, part) for d, part in zip(choices, parts, strict=True)]


def _with_rests(at: Array, scores: Array) -> Array:
    """Where the live path would not have asked, the score cannot stop the run."""
    resting_until = -1
    for index, (checkpoint, score) in enumerate(zip(at.tolist(), scores.tolist(), strict=True)):
        if checkpoint <= resting_until:
            scores[index] = -np.inf
        else:
            resting_until = checkpoint + rest_after(score)
    return scores


class StopOutcomes(NamedTuple):
    """[tolerances, risks] for one run, or [runs, tolerances, risks] for many."""

    stopped: Array
    premature: Array
    waste: Array


def stop_outcomes(
    model: Model,
    episodes: Sequence[Episode],
    tolerances: Sequence[Tolerance],
    risks: Sequence[float],
    open_ended: bool = False,
) -> StopOutcomes:
    """What `Stop` would have done to each run."""
    found = []
    for episode in episodes:
        summary, view = Summary(episode.rows), view_of(episode.rows[-1])
        rules = [model.rule(risk, view, not open_ended, episode.known_kind) for risk in risks]
        choices = [
            Decisions.of(episode, summary, tolerance, open_ended) for tolerance in tolerances
        ]
        kinds = {rule.kind for rule in rules}
        scores = {kind: stop_scores(model, summary, choices, kind) for kind in kinds}
        for index, decisions in enumerate(choices):
            stops = np.array([decisions.first_stops(scores[k][index], at) for k, at in rules])
            found.append((stops < len(decisions.at), *decisions.outcomes(stops)))
    shape = len(episodes), len(tolerances), len(StopOutcomes._fields), len(risks)
    return StopOutcomes(*np.moveaxis(np.reshape(found, shape), 2, 0))
