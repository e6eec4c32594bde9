"""One uninterrupted search: from the start or a restart to the next restart or the end."""

import copy
import math
from collections import deque
from collections.abc import Hashable, Iterator

import numpy as np

from runwatch.common.checkpoint import saved
from runwatch.common.promise import OPEN_ENDED_MULTIPLE, may_stop, reach, rest_after
from runwatch.common.types import Array, Kind, View
from runwatch.encodings.checkpoint import Column, view_of
from runwatch.encodings.populations import raw_features, select
from runwatch.encodings.summary import Summary
from runwatch.encodings.trace import Trace
from runwatch.model.forecast import Forecast
from runwatch.model.graph import Model


@saved
class Search:
    """One stretch of a run, from the start or a restart to the next restart or the end.

    Its values are minimised: they are negated when maximising. While nothing is feasible, they are
    constraint violations. Read `spread` and `recent_gain` only when the run is `at_checkpoint`.
    """

    def __init__(self, model: Model, started_at: int = 0, feasible: bool = True) -> None:
        self.model = model
        self.started_at: int = started_at
        """The evaluations of the whole run when it began."""
        self.feasible: bool = feasible
        """Whether it has seen a feasible point."""
        self.trace = Trace()
        self.updates: int = 0
        """Its generations so far."""
        self.checkpoints_at: tuple[int, ...] = ()
        """The evaluations of the whole run at each checkpoint, refinements included."""
        self.best_position: Array | None = None
        """Its best point, where the optimizer shows positions."""
        self.radius, self.is_narrowed = 1.0, False
        self.is_independent: bool = True
        """False if it began around the best point of other searches."""
        self.bound_for = math.inf
        """The value of the known optimum that it was heading for when it was left."""
        self.lineage = started_at
        """Shared with the search near whose best point this one began."""
        self.latest: tuple[Array, Array | None] = np.empty(0), None
        """The values and positions of the latest generation."""
        self._resting_until: dict[Hashable, int] = {}
        self._populations: deque[tuple[Array, Array]] | None = None
        if model.manifest.encoding != "summary":
            self._populations = deque(maxlen=model.manifest.window + 1)

    def add(
        self, values: Array, positions: Array | None, evaluations: int, is_whole: bool = False
    ) -> bool:
        """Take one generation, and say whether it became a checkpoint."""
        if self._populations is not None and positions is not None:
            self._populations.append((values, positions))
        self.updates += 1
        self.latest = values, positions
        best_before = self.trace.best
        is_checkpoint = self.trace.add(values, positions, evaluations, is_whole)
        if self.trace.best < best_before:
            self.best_position = self.trace.leading_position
        return is_checkpoint

    def snapshot(self) -> Search:
        """A copy that later generations leave alone."""
        twin = copy.copy(self)
        twin.trace, twin._populations = copy.copy(self.trace), copy.copy(self._populations)
        return twin

    def rewound(self) -> Iterator[Search]:
        """The search at each of its checkpoints, for a stop rule to be asked again."""
        then = copy.copy(self)
        then._resting_until = {}
        for checkpoint in range(len(self.trace)):
            then.trace = self.trace.as_of(checkpoint)
            yield then

    @property
    def reached(self) -> float:
        """Its best value, or that of the known optimum that it was heading for, if lower."""
        return min(self.trace.best, self.bound_for)

    @property
    def size(self) -> int:
        """The members of its latest generation."""
        return len(self.latest[0])

    @property
    def view(self) -> View:
        return view_of(self.trace.rows[-1])

    @property
    def length(self) -> int:
        """The evaluations that it took to find its best value."""
        return int(self.trace.rows[-1, Column.IMPROVED_AT]) if len(self.trace) else 0

    @property
    def spread(self) -> float:
        """How far the median value lies above the best, at the latest checkpoint."""
        rows = self.trace.rows
        return rows.item(-1, Column.MEDIAN) - self.trace.best if len(rows) else math.inf

    @property
    def recent_gain(self) -> float:
        """What it gained over its second half so far."""
        rows = self.trace.rows
        earlier = rows[:, Column.EVALUATIONS] < self.trace.evaluations / 2
        return rows.item(max(int(earlier.sum()) - 1, 0), Column.BEST) - self.trace.best

    @property
    def keeps_its_best(self) -> bool:
        """Whether the optimizer shows survivors, as DE does, and not samples, as CMA-ES does."""
        rows = self.trace.rows
        return bool((rows[:, Column.LOWEST] <= rows[:, Column.BEST]).all())

    @property
    def is_flat(self) -> bool:
        """Whether every value so far has been the same."""
        return not self.trace.first_spread

    def has_settled(self, needed_gain: float) -> bool:
        """Whether the latest gain is small enough for the model to be asked about stopping."""
        trace = self.trace
        return bool(may_stop(len(trace) - 1, trace.first_spread, trace.latest_gain, needed_gain))

    def stop_score(
        self, needed_gain: float, horizon: float, kind: Kind | None, asker: Hashable
    ) -> float:
        """At the latest checkpoint: the higher, the better a time it is to stop."""
        checkpoint = len(self.trace) - 1
        if checkpoint <= self._resting_until.get(asker, -1):
            return -math.inf
        summary, last = Summary(self.trace.rows), np.array([checkpoint])
        inputs = *self._inputs(summary, last, horizon), summary.context(last, needed_gain)
        score = self.model.stop_scores(*inputs, kind).item()
        self._resting_until[asker] = checkpoint + rest_after(score)
        return score

    def horizon(self, remaining: float | None) -> float:
        """The evaluations that the promise covers."""
        return (
            (OPEN_ENDED_MULTIPLE - 1) * self.trace.evaluations if remaining is None else remaining
        )

    def forecast(self, evaluations: float) -> Forecast:
        """Its gain over that many more evaluations."""
        rows = self.trace.rows_until_now()
        if not (len(rows) and self.feasible and rows[-1, Column.FIRST_SPREAD]):
            return Forecast.unknown(evaluations)
        if self._populations is not None:
            return self._forecast_from_populations(evaluations)
        return self._forecasts(Summary(rows), np.array([len(rows) - 1]), np.array([evaluations]))[0]

    def forecasts_at(self, checkpoints: Array, horizons: Array) -> list[Forecast]:
        """What the model says at these checkpoints, each for its own horizon."""
        if self._populations is not None or not self.feasible:
            return [Forecast.unknown(horizon) for horizon in horizons]
        return self._forecasts(Summary(self.trace.rows), checkpoints, horizons)

    def _forecasts(self, summary: Summary, at: Array, horizons: Array) -> list[Forecast]:
        chances = self.model.exceedance(*self._inputs(summary, at, horizons))
        parts = horizons.tolist(), summary.scale[at].tolist(), chances
        return list(map(self.model.distribution, *parts, strict=True))

    def _inputs(self, summary: Summary, at: Array, horizon: Array | float) -> tuple[Array, Array]:
        age = summary.rows[at, Column.EVALUATIONS]
        return summary.windows(at, self.model.manifest.window), reach(horizon, age)

    def _forecast_from_populations(self, evaluations: float) -> Forecast:
        manifest = self.model.manifest
        if self._populations is None or len(self._populations) <= manifest.window:
            return Forecast.unknown(evaluations)
        values, positions = map(np.array, zip(*self._populations, strict=True))
        features = select(raw_features(manifest.encoding, values, positions), manifest.columns)
        outputs = self.model.run(window=features[None, 1:])
        return self.model.distribution(evaluations, 1.0, outputs["exceedance"][0])
