"""Find the stop score that keeps each risk, and the width of forecasts, from held-out runs."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.stats import beta

from runwatch.common.types import Array, Kind, View
from runwatch.encodings.checkpoint import view_of
from runwatch.encodings.summary import Summary
from runwatch.model.graph import Model
from runwatch.model.manifest import Calibration, Thresholds
from runwatch.training.decisions import STANDARD_TOLERANCES, Decisions, Tolerance, draw_tolerance
from runwatch.training.episodes import Episode
from runwatch.training.examples import Corpus
from runwatch.training.scoring import HORIZONS, Cases, share_within_80, stop_scores
from runwatch.training.workers import Workers

RISKS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5)
THRESHOLDS: Array = np.r_[-8:16:0.05].round(2)

type Group = str | tuple[str | None, ...]
"""A problem family; or an optimizer, a length of budget and a tolerance, with None for any."""

_ALL = (None, None, None)
_MOST_SHARDS = 400
"""Their 20,000 runs fix a rate of 5% to within 0.3%. More would only take time."""
_SHARDS_PER_TASK = 10
_CONFIDENCE = 0.9
_NORMAL_QUANTILE = 1.28
_FEWEST_FAMILIES = 5
_SMALLEST_GROUP = 150
_FEW_OPTIMIZERS = 10
_SHARDS_FOR_TEMPERATURE = 60
_TEMPERATURES = (1.0, 1.03, 1.06, 1.09, 1.12, 1.16, 1.2, 1.3, 1.4)


class Table(NamedTuple):
    """The runs that share their thresholds."""

    kind: Kind | None
    view: View
    open_ended: bool


class Tally:
    """Sums over the runs of one table, for each group of them and at each threshold.

    Its size depends on the number of groups, and not on the number of runs.
    """

    def __init__(self) -> None:
        self.runs: Counter[Group] = Counter()
        self._cases: Counter[Group] = Counter()
        self._sums: dict[Group, Array] = {}

    def add(self, episode: Episode, cases: Sequence[tuple[str, Array, Array]]) -> None:
        """Each case is a tolerance's name, whether its stop is premature, and whether it counts."""
        seen: set[Group] = set()
        for tolerance, *outcome in cases:
            # A user has one optimizer, budget and tolerance, so the risk must hold for each mix.
            labels = episode.optimizer, "short" if episode.is_short else "long", tolerance
            mixes = product(*((None, label) for label in labels))
            groups: list[Group] = [episode.family, *mixes]
            sums = np.array(outcome, np.int32)
            for group in groups:
                self._add(group, 1, sums)
            seen.update(groups)
        self.runs.update(seen)

    def merge(self, other: Tally) -> None:
        self.runs.update(other.runs)
        for group, sums in other._sums.items():
            self._add(group, other._cases[group], sums)

    def thresholds(self) -> tuple[float | None, ...]:
        """The lowest at which every bound on the premature rate is within each risk."""
        overall, share = self._rate(_ALL), self._sums[_ALL][1] / self._cases[_ALL]
        # Chance: the tolerances of one run are not independent, so the run is the unit.
        count = self.runs[_ALL] * np.maximum(share, 0.2)
        bounds = [beta.ppf(_CONFIDENCE, overall * count + 1, (1 - overall) * count + 1e-9)]
        # Other problems: the families seen are a small sample of those that users have.
        by_family = [self._rate(group) for group in self.runs if isinstance(group, str)]
        if len(by_family) >= _FEWEST_FAMILIES:
            error = np.std(by_family, axis=0, ddof=1) / len(by_family) ** 0.5
            bounds.append(overall + _NORMAL_QUANTILE * error)
        bounds += self._rates_of_mixes()
        worst = np.maximum.accumulate(np.max(bounds, axis=0)[::-1])[::-1]
        kept = [np.flatnonzero(worst <= risk) for risk in RISKS]
        return tuple(float(THRESHOLDS[found[0]]) if len(found) else None for found in kept)

    def _rates_of_mixes(self) -> Iterator[Array]:
        """Among many optimizers the highest rate is partly chance, so each loses its error."""
        mixes = [group for group in self.runs if not isinstance(group, str)]
        are_many = len({optimizer for optimizer, *_ in mixes}) > _FEW_OPTIMIZERS
        for group in mixes:
            if (runs := self.runs[group]) >= _SMALLEST_GROUP:
                rate = self._rate(group)
                yield rate - np.sqrt(rate * (1 - rate) / runs) if are_many and group[0] else rate

    def _add(self, group: Group, cases: int, sums: Array) -> None:
        self._cases[group] += cases
        self._sums[group] = self._sums.get(group, 0) + sums

    def _rate(self, group: Group) -> Array:
        premature, counted = self._sums[group] / self._cases[group]
        # At thresholds where few open-ended runs stop, one of them must not decide the rate.
        return premature / np.maximum(counted, min(_SMALLEST_GROUP / self.runs[group], 1))


def calibrate(model: Model, corpus: Corpus, seed: int, workers: Workers) -> Calibration:
    corpus = corpus.thinned(_MOST_SHARDS)
    tallies: dict[Table, Tally] = defaultdict(Tally)
    starts = range(0, len(corpus.shards), _SHARDS_PER_TASK)
    tasks = [(model, corpus.shards[at : at + _SHARDS_PER_TASK], [seed, at]) for at in starts]
    # The shards are on this machine's disk, which a cluster may not see.
    local = replace(workers, jobs=workers.jobs if len(tasks) > 2 else 1, scheduler=None)
    for part in local.map(_tally, tasks, "Calibrating"):
        for table, tally in part.items():
            tallies[table].merge(tally)

    def thresholds(kind: Kind | None) -> dict:
        own = {key: tally.thresholds() for key, tally in tallies.items() if key.kind == kind}
        return {
            name: {key.view: found for key, found in own.items() if key.open_ended == open_ended}
            for name, open_ended in (("budgeted", False), ("open_ended", True))
        }

    kinds = sorted({key.kind for key in tallies if key.kind})
    sample = list(corpus.thinned(_SHARDS_FOR_TEMPERATURE))
    return Calibration(
        risks=RISKS,
        temperature=_temperature(model, sample, np.random.default_rng(seed)),
        by_kind={kind: Thresholds(**thresholds(kind)) for kind in kinds},
        runs=max((tally.runs[_ALL] for tally in tallies.values()), default=0),
        **thresholds(None),
    )


def _tally(model: Model, shards: Sequence, seed: list[int]) -> dict[Table, Tally]:
    """Censored runs are left out: what they would still have gained is unknown."""
    rng = np.random.default_rng(seed)
    tallies: dict[Table, Tally] = defaultdict(Tally)
    complete = (episode for episode in Corpus(shards) if not episode.censored)
    for episode, kinds in _in_every_view(complete):
        summary, view = Summary(episode.rows), view_of(episode.rows[-1])
        budgeted = [*STANDARD_TOLERANCES, draw_tolerance(episode, rng)]
        two_of_them = [budgeted[rng.integers(len(STANDARD_TOLERANCES))], budgeted[-1]]
        for open_ended, tolerances in ((False, budgeted), (True, two_of_them)):
            choices = [Decisions.of(episode, summary, each, open_ended) for each in tolerances]
            for kind in kinds:
                scores = stop_scores(model, summary, choices, kind)
                outcomes = map(
                    partial(_outcome, open_ended), tolerances, choices, scores, strict=True
                )
                tallies[Table(kind, view, open_ended)].add(episode, list(outcomes))
    return tallies


def _outcome(
    open_ended: bool, tolerance: Tolerance, decisions: Decisions, scores: Array
) -> tuple[str, Array, Array]:
    stops = decisions.first_stops(scores, THRESHOLDS)
    # A run without a budget goes on until it is stopped, so only stopped ones count.
    return tolerance.name, decisions.outcomes(stops)[0], (stops < len(scores)) | (not open_ended)


def _temperature(model: Model, episodes: Sequence[Episode], rng: Generator) -> float:
    """The least that brings the intervals at every horizon to 80%. It never sharpens a forecast."""
    drawn = (Cases.draw(episodes, ahead, model.manifest.window, rng) for ahead in HORIZONS.values())
    tests = [(cases.forecasts(model), cases.gain) for cases in drawn if len(cases.gain)]
    for temperature in _TEMPERATURES:
        tempered = (([f.tempered(temperature) for f in made], gains) for made, gains in tests)
        if all(share_within_80(*test, rng) >= 0.8 for test in tempered):
            break
    return temperature


def _in_every_view(episodes: Iterable[Episode]) -> Iterator[tuple[Episode, set[Kind | None]]]:
    for episode in episodes:
        kinds = {episode.kind, episode.evident_kind, None}
        yield episode, kinds
        if view_of(episode.rows[-1]) == "population":
            yield episode.without_positions(), kinds
