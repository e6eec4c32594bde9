"""The interface of a forecaster over the summary encoding."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from runwatch.common.types import Array
from runwatch.training.examples import LEVELS, Corpus, Examples
from runwatch.training.loop import Setup

REACHES = np.array([-2.0, -1.2, -0.4, 0.3, 1.0])
"""The horizons of point forecasts, from 1% of a run's age to 10 times it."""

_VALIDATION_EXAMPLES = 4000


def as_target(level: Tensor) -> Tensor:
    """What point forecasts predict: asinh(level / 2), where no gain is the lowest level."""
    half = level.clamp(min=LEVELS[0]) / 2
    return (half + (half * half + 1).sqrt()).log()


class Range(NamedTuple):
    """Where a tuner searches for one setting."""

    low: float
    high: float
    logarithmic: bool = False
    step: int = 0
    """For whole numbers, what they are multiples of."""


class Forecaster(nn.Module, ABC):
    """Its constructor takes `window` and the names in `search_space`, each with a default."""

    search_space: ClassVar[dict[str, Range]]
    default_tuner: ClassVar[str | None] = None
    window: int
    state_size: int

    @abstractmethod
    def fit(self, corpus: Corpus, effort: float, setup: Setup) -> None:
        """`effort` is 1 for a full training, and less for a rough one."""

    @abstractmethod
    def encode(self, window: Tensor) -> Tensor:
        """[batch, steps, features] to [batch, state_size]."""

    @abstractmethod
    def exceedance(self, state: Tensor, reach: Tensor, levels: Tensor) -> Tensor:
        """The chance of gaining more than `levels` [batch or 1, count] within `reach` [batch].

        It never rises with the level, and never falls with the reach.
        """

    def predict(self, window: Tensor) -> Tensor:
        """[batch, len(REACHES)]: the median of `as_target` at each reach."""
        state, levels = self.encode(window), window.new_tensor(LEVELS[None].tolist())
        targets = as_target(levels)
        steps = targets[:, 1:] - targets[:, :-1]
        medians = []
        for reach in REACHES.tolist():
            chances = self.exceedance(state, torch.full_like(state[:, 0], reach), levels[:, 1:])
            medians.append(targets[:, 0] + ((chances > 0.5) * steps).sum(dim=1))
        return torch.stack(medians, dim=1)

    @torch.no_grad()
    def errors(self, examples: Examples) -> Tensor:
        """[examples, len(REACHES)]: prediction minus outcome, NaN where that was not seen."""
        parts = np.array_split(np.arange(examples.size), examples.size // 1024 + 1)
        predictions = [
            self.predict(torch.from_numpy(examples.windows(p, self.window))) for p in parts
        ]
        return torch.cat(predictions) - as_target(torch.from_numpy(examples.level))

    def validation_error(self, corpus: Corpus, effort: float, setup: Setup) -> float:
        """What a tuner minimises: by default, the mean absolute error on runs set aside."""
        learned, held_out = corpus.split()
        self.fit(learned, effort, setup)
        examples = sample_examples(held_out, _VALIDATION_EXAMPLES, setup.seed)
        return float(self.errors(examples).abs().nanmean())

    @torch.no_grad()
    def states(self, windows: Callable[[Array], Array], count: int) -> Tensor:
        """`encode` for many windows, a few at a time."""
        parts = np.array_split(np.arange(count), count // 2048 + 1)
        return torch.cat([self.encode(torch.from_numpy(windows(part))) for part in parts])


def example_batches(
    corpus: Corpus, share: float, size: int, rng: Generator, reaches: Array | None = None
) -> Iterator[tuple[float, Examples, Array]]:
    """One epoch: the share of it done, and the examples that make up each batch."""
    for portion, episodes in corpus.shuffled(rng):
        examples = Examples.of(episodes, rng, share, reaches)
        for done, batch in portion.batches(examples.size, size, rng):
            yield done, examples, batch


def sample_examples(corpus: Corpus, count: int, seed: int) -> Examples:
    """About `count` examples at `REACHES`, spread over as many runs as one portion has."""
    rng = np.random.default_rng(seed)
    _, episodes = next(corpus.shuffled(rng))
    episodes = [episodes[index] for index in np.sort(rng.permutation(len(episodes))[:count])]
    return Examples.of(episodes, rng, count / sum(len(e.rows) for e in episodes), REACHES)
