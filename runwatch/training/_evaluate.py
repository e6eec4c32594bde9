"""Measure a model on stored runs. This needs no extra."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from runwatch.common.errors import RunFileError
from runwatch.common.json import plain
from runwatch.common.types import PathLike
from runwatch.display.tables import tolerance_in_words
from runwatch.model.graph import Model, load_model
from runwatch.policies import Stop
from runwatch.runs import Columns, Run, read_runs
from runwatch.runs._read import Paths
from runwatch.training.decisions import STANDARD_TOLERANCES, Tolerance
from runwatch.training.episodes import Episode, episodes_of
from runwatch.training.paper.data import Windows, encode_runs
from runwatch.training.scoring import (
    HORIZONS,
    Cases,
    ForecastScores,
    input_importance,
    share_within_80,
    stop_outcomes,
)

_RISK = 0.05
_FIXED_HORIZON_FORECASTS = 20_000


class StopScores(NamedTuple):
    """How the stops did on the runs that spent their whole budget."""

    stopped: float
    """The share of the runs that were stopped."""
    premature: float
    """The share of the runs that were stopped with more than the tolerance still to gain."""
    waste: float
    """The share of the budget that was spent after coming within the tolerance of the end."""


@dataclass(frozen=True)
class Evaluation:
    """What `evaluate` returns. Print it for its tables."""

    runs: int
    """How many runs were scored."""
    censored: int
    """Runs that ended early. They count for forecasts within their length, but not for stops."""
    forecasts: dict[str, ForecastScores] = field(default_factory=dict)
    """The scores for each horizon."""
    stops: dict[str, StopScores] = field(default_factory=dict)
    """The scores for each tolerance, at risk 0.05."""
    errors: dict[str, float] = field(default_factory=dict)
    """For a fixed-horizon model: the mean absolute error of log(gain + 1), and the baselines'."""
    within_80: float | None = None
    """For a fixed-horizon model: the share of the outcomes within the 80% interval."""
    importance: dict[str, float] = field(default_factory=dict)
    """For each input, how much the error grows when it is shuffled."""

    def to_dict(self) -> dict[str, Any]:
        """The same as plain JSON data."""
        named = {
            part: {k: v._asdict() for k, v in getattr(self, part).items()}
            for part in ("forecasts", "stops")
        }
        return plain(vars(self) | named)

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        yield f"{self.runs} runs, {self.censored} of them ended before their budget."
        if self.forecasts:
            yield "\nPinball loss          model  recent rate  no gain  within 80%"
        for name, (_, own, rate, zero, within) in self.forecasts.items():
            yield f"{name:<18}{own:>9.4f}{rate:>13.4f}{zero:>9.4f}{within:>12.1%}"
        if self.stops:
            yield f"\n{f'Stop at risk {_RISK}':<18}{'stopped':>9}{'premature':>13}{'waste':>9}"
        for name, (stopped, premature, waste) in self.stops.items():
            yield f"{name:<18}{stopped:>9.1%}{premature:>13.1%}{waste:>9.1%}"
        if self.errors:
            yield "\nMean absolute error of log(gain + 1)"
            yield from (f"{name:<18}{error:>9.4f}" for name, error in self.errors.items())
            yield f"\nWithin the 80% interval: {self.within_80:.1%}. This model does not stop runs."
        if self.importance:
            yield "\nGrowth of the error when an input is shuffled"
            yield from (
                f"{name:<30}{growth:>+7.1%}" for name, growth in list(self.importance.items())[:8]
            )


def evaluate(
    model: PathLike | None,
    runs: Paths,
    *,
    atol: float | None = None,
    rtol: float | None = None,
    maximize: bool | None = None,
    columns: Columns | None = None,
) -> Evaluation:
    """Measure a model's forecasts and stops on stored runs. This needs no extra.

    Args:
        model: A folder that `train` wrote, or "shipped".
        runs: Run files or logs.
        atol, rtol: The tolerance at which stops are scored; by default four usual ones.
        maximize, columns: As for `read_runs`.
    """
    tolerances = _tolerances(Stop(atol=atol, rtol=rtol))
    loaded, stored = (
        load_model(None if model == "shipped" else model),
        read_runs(runs, maximize, columns),
    )
    if loaded.manifest.encoding != "summary":
        return evaluate_fixed_horizon(loaded, stored)
    # The first episode of a run is its first search, as it was seen.
    episodes = [episode for run in stored for episode in episodes_of(run, run.problem)[:1]]
    if not episodes:
        raise RunFileError("None of the runs is long enough to evaluate a model on.")
    return evaluate_episodes(loaded, episodes, with_importance=True, tolerances=tolerances)


def _tolerances(stop: Stop) -> Sequence[Tolerance]:
    if stop.atol is None and stop.rtol is None:
        return STANDARD_TOLERANCES
    return [Tolerance(tolerance_in_words(stop.atol, stop.rtol), stop.atol, stop.rtol)]


def evaluate_episodes(
    model: Model,
    episodes: Sequence[Episode],
    with_importance: bool = False,
    tolerances: Sequence[Tolerance] = STANDARD_TOLERANCES,
) -> Evaluation:
    forecasts, stops, importance = {}, {}, {}
    for name, generations in HORIZONS.items():
        rng = np.random.default_rng(0)
        if len((cases := Cases.draw(episodes, generations, model.manifest.window, rng)).gain):
            forecasts[name] = ForecastScores.of(model, cases, rng)
            longest = cases
    if with_importance and forecasts:
        importance = input_importance(model, longest, rng)
    if complete := [episode for episode in episodes if not episode.censored]:
        means = np.mean(stop_outcomes(model, complete, tolerances, [_RISK]), axis=(1, 3))
        stops = {
            t.name: StopScores(*row) for t, row in zip(tolerances, means.T.tolist(), strict=True)
        }
    return Evaluation(
        len(episodes), len(episodes) - len(complete), forecasts, stops, importance=importance
    )


def evaluate_fixed_horizon(model: Model, runs: Sequence[Run]) -> Evaluation:
    manifest, rng = model.manifest, np.random.default_rng(0)
    encoded, _ = encode_runs(runs, manifest.encoding, manifest.shape)
    windows = Windows.of(encoded, manifest.window, manifest.horizon or 1, manifest.columns)
    chosen = rng.permutation(len(windows.ends))[:_FIXED_HORIZON_FORECASTS]
    forecasts = [
        model.distribution(1, 1.0, row)
        for part in np.array_split(chosen, len(chosen) // 256 + 1)
        for row in model.run(window=windows.inputs(part))["exceedance"]
    ]
    targets = windows.targets[chosen].astype(float)
    predictions = {"model": np.log1p([forecast.quantile(0.5) for forecast in forecasts])}
    baselines = windows.baselines(manifest.recipe["mean_target"])
    predictions |= {name: values[chosen] for name, values in baselines.items()}
    return Evaluation(
        len(runs),
        sum(run.censored for run in runs),
        errors={
            name: float(np.abs(values - targets).mean()) for name, values in predictions.items()
        },
        within_80=share_within_80(forecasts, np.expm1(targets), rng),
    )
