"""Find the stop score that keeps each risk, and the width of forecasts, from held-out runs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.stats import beta

from runwatch.common.types import Array, View
from runwatch.encodings.checkpoint import view_of
from runwatch.encodings.summary import Summary
from runwatch.model.graph import Model
from runwatch.model.manifest import Calibration
from runwatch.training.decisions import STANDARD_TOLERANCES, Decisions, Tolerance, draw_tolerance
from runwatch.training.episodes import Episode
from runwatch.training.examples import Corpus
from runwatch.training.scoring import HORIZONS, Cases, share_within_80, stop_scores

RISKS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5)
THRESHOLDS: Array = np.r_[-8:16:0.05].round(2)

_CONFIDENCE = 0.9
_NORMAL_QUANTILE = 1.28
_FEWEST_FAMILIES = 5
_SMALLEST_GROUP = 150
_SHARDS_FOR_TEMPERATURE = 60
_TEMPERATURES = (1.0, 1.03, 1.06, 1.09, 1.12, 1.16, 1.2, 1.3, 1.4)


class _Outcome(NamedTuple):
    """One run under one tolerance, at every threshold."""

    run: int
    family: str
    optimizer: str
    tolerance: str
    premature: Array
    counted: Array


def calibrate(model: Model, corpus: Corpus, seed: int = 0) -> Calibration:
    """Censored runs are left out: what they would still have gained is unknown."""
    rng = np.random.default_rng(seed)
    outcomes: dict[tuple[View, bool], list[_Outcome]] = defaultdict(list)
    complete = (episode for episode in corpus if not episode.censored)
    for run, episode in enumerate(_in_every_view(complete)):
        summary = Summary(episode.rows)
        tolerances = [*STANDARD_TOLERANCES, draw_tolerance(episode, rng)]
        cases: list[tuple[Tolerance, bool]] = [(t, False) for t in tolerances]
        cases += [(tolerances[run % 3], True), (tolerances[3], True)]
        choices = [Decisions.of(episode, summary, *case) for case in cases]
        for (tolerance, open_ended), decisions, scores in zip(
            cases, choices, stop_scores(model, summary, choices), strict=True
        ):
            stops = decisions.first_stops(scores, THRESHOLDS)
            # A run without a budget goes on until it is stopped, so only stopped ones count.
            counted = stops < len(scores) if open_ended else np.ones(len(stops), bool)
            labels = episode.family, episode.optimizer, tolerance.name
            outcome = _Outcome(run, *labels, decisions.outcomes(stops)[0], counted)
            outcomes[view_of(episode.rows[-1]), open_ended].append(outcome)
    tables = {key: _thresholds(found) for key, found in outcomes.items()}
    return Calibration(
        risks=RISKS,
        temperature=_temperature(model, list(corpus.thinned(_SHARDS_FOR_TEMPERATURE)), rng),
        budgeted={view: table for (view, open_ended), table in tables.items() if not open_ended},
        open_ended={view: table for (view, open_ended), table in tables.items() if open_ended},
        runs=max(
            (len({outcome.run for outcome in found}) for found in outcomes.values()), default=0
        ),
    )


def _temperature(model: Model, episodes: Sequence[Episode], rng: Generator) -> float:
    """The least that brings the intervals at every horizon to 80%. It never sharpens a forecast."""
    drawn = (Cases.draw(episodes, ahead, model.manifest.window, rng) for ahead in HORIZONS.values())
    tests = [(cases.forecasts(model), cases.gain) for cases in drawn if len(cases.gain)]
    for temperature in _TEMPERATURES:
        tempered = (([f.tempered(temperature) for f in made], gains) for made, gains in tests)
        if all(share_within_80(*test, rng) >= 0.8 for test in tempered):
            break
    return temperature


def _in_every_view(episodes: Iterable[Episode]) -> Iterator[Episode]:
    for episode in episodes:
        yield episode
        if view_of(episode.rows[-1]) == "population":
            yield episode.without_positions()


def _thresholds(outcomes: list[_Outcome]) -> tuple[float | None, ...]:
    """The lowest thresholds at which every bound on the premature rate is within each risk."""
    runs, families, optimizers, tolerances, premature, counted = map(
        np.array, zip(*outcomes, strict=True)
    )

    def share_counted(chosen: Array) -> Array:
        # At thresholds where few open-ended runs stop, one of them must not decide the rate.
        least = min(_SMALLEST_GROUP / len(set(runs[chosen])), 1)
        return np.maximum(counted[chosen].mean(axis=0), least)

    def rate(chosen: Array) -> Array:
        return premature[chosen].mean(axis=0) / share_counted(chosen)

    # Chance: the tolerances of one run are not independent, so the run is the unit.
    overall, count = rate(runs >= 0), len(set(runs)) * np.maximum(counted.mean(axis=0), 0.2)
    bounds = [beta.ppf(_CONFIDENCE, overall * count + 1, (1 - overall) * count + 1e-9)]
    # Other problems: the families seen are a small sample of those that users have.
    by_family = np.array([rate(families == family) for family in np.unique(families)])
    if len(by_family) >= _FEWEST_FAMILIES:
        bounds.append(
            overall + _NORMAL_QUANTILE * by_family.std(axis=0, ddof=1) / len(by_family) ** 0.5
        )
    # A user has one optimizer and one tolerance, so the risk must hold for each pair too.
    for labels in (optimizers, tolerances, np.char.add(optimizers, tolerances)):
        groups = (labels == label for label in np.unique(labels))
        bounds += [rate(group) for group in groups if len(set(runs[group])) >= _SMALLEST_GROUP]
    worst = np.maximum.accumulate(np.max(bounds, axis=0)[::-1])[::-1]
    kept = [np.flatnonzero(worst <= risk) for risk in RISKS]
    return tuple(float(THRESHOLDS[found[0]]) if len(found) else None for found in kept)
