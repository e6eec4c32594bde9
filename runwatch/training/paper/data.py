"""Windows of encoded populations, with the paper's target and baselines."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from runwatch.common.errors import RunFileError
from runwatch.common.types import Array
from runwatch.encodings.populations import log_gain, raw_features, select
from runwatch.runs import Run


class EncodedRun(NamedTuple):
    features: Array
    best: Array

    @classmethod
    def of(cls, encoding: str, values: Array, positions: Array) -> Self:
        return cls(raw_features(encoding, values, positions), values.min(axis=1))


def encode_runs(
    runs: Iterable[Run], encoding: str, shape: tuple[int, int] | None = None
) -> tuple[list[EncodedRun], tuple[int, int]]:
    """The first search of each run, and the one population shape that all must have."""
    encoded = []
    for run in runs:
        generations = list(run.generations())[: min(run.restarts, default=None)]
        positions = [g.positions for g in generations if g.positions is not None]
        if not positions or len(positions) < len(generations):
            raise RunFileError(f"{run.name} has no positions, which the {encoding} encoding needs.")
        shape = shape or (len(positions[0]), positions[0].shape[1])
        if other := {members.shape for members in positions} - {shape}:
            raise RunFileError(
                f"The {encoding} encoding takes one population shape, here {shape}, and "
                f"{run.name} has {other.pop()}. The summary encoding takes any."
            )
        values = np.array([g.ranked(bool(run.maximize)).followed for g in generations])
        encoded.append(EncodedRun.of(encoding, values, np.array(positions)))
    if shape is None:
        raise RunFileError("There are no runs.")
    return encoded, shape


def valid_columns(runs: Iterable[EncodedRun]) -> tuple[int, ...]:
    """The features that have a value in every generation."""
    is_valid = np.all([np.isfinite(run.features).all(axis=0) for run in runs], axis=0)
    return tuple(np.flatnonzero(is_valid).tolist())


def split_runs(count: int, rng: Generator) -> list[Array]:
    """Whole runs for training, validation and testing: 70%, 20% and 10%."""
    if count < 3:
        raise RunFileError(f"Training needs at least 3 runs, and there are {count}.")
    tested, validated = max(1, round(0.1 * count)), max(1, round(0.2 * count))
    return np.split(rng.permutation(count), [count - tested - validated, count - tested])


@dataclass(frozen=True)
class Windows:
    """Each generation is stored once, so memory does not grow with the window."""

    features: Array
    ends: Array
    """The row at which each window ends."""
    targets: Array
    window: int
    horizon: int

    @classmethod
    def of(
        cls, runs: Sequence[EncodedRun], window: int, horizon: int, columns: Sequence[int] | None
    ) -> Self:
        """A run of r generations gives r - window - horizon windows."""
        starts = np.cumsum([0, *(len(run.best) for run in runs)])
        within = [np.arange(window, len(run.best) - horizon) for run in runs]
        ends = np.concatenate([start + rows for start, rows in zip(starts, within, strict=False)])
        if not len(ends):
            raise RunFileError(
                f"A window of {window} and a horizon of {horizon} need runs of more than "
                f"{window + horizon} generations."
            )
        best = np.concatenate([run.best for run in runs])
        features = np.concatenate([select(run.features, columns) for run in runs])
        targets = log_gain(best[ends], best[ends + horizon]).astype(np.float32)
        return cls(features, ends, targets, window, horizon)

    @property
    def offsets(self) -> Array:
        return np.arange(1 - self.window, 1)

    def inputs(self, chosen: Array) -> Array:
        return self.features[self.ends[chosen, None] + self.offsets]

    def first_alike(self) -> Array:
        """For each window, the first of the equal ones in a row that it belongs to."""
        changes = np.r_[0, (self.features[1:] != self.features[:-1]).any(axis=1).cumsum()]
        is_new = np.r_[True, changes[self.ends[1:]] > changes[self.ends[:-1] + 1 - self.window]]
        return np.flatnonzero(is_new)[is_new.cumsum() - 1]

    def baselines(self, training_mean: float) -> dict[str, Array]:
        """Section 4.5.1, and the forecast of no gain."""
        totals = np.cumsum(self.features[:, -1], dtype=float)
        mean = (totals[self.ends] - totals[self.ends - self.window]) / self.window
        return {
            "B1": np.full(len(self.ends), training_mean),
            "B2": self.features[self.ends, -1],
            "B3": mean,
            "B4": mean * self.horizon,
            "always zero": np.zeros(len(self.ends)),
        }

    def error(self, predictions: Array) -> float:
        """The mean absolute error."""
        return float(np.abs(predictions - self.targets).mean())
