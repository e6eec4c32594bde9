"""Forecasters that predict one number for each horizon, and a distribution from their errors."""

from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor, nn

from runwatch.training.examples import Corpus, Examples
from runwatch.training.forecasters.base import REACHES, Forecaster, as_target, sample_examples
from runwatch.training.loop import Setup

_QUANTILES = (np.arange(64) + 0.5) / 64
_RESIDUAL_EXAMPLES = 6000


class PointForecaster(Forecaster):
    """Its state is a prediction for each of `REACHES`, and then a spread for each."""

    state_size = 2 * len(REACHES)

    def __init__(self) -> None:
        super().__init__()
        self.residuals = nn.Buffer(torch.zeros(len(REACHES), len(_QUANTILES)))

    @abstractmethod
    def fit_points(self, corpus: Corpus, effort: float, setup: Setup) -> None: ...

    @abstractmethod
    def predict(self, window: Tensor) -> Tensor: ...

    def encode(self, window: Tensor) -> Tensor:
        prediction = self.predict(window)
        return torch.cat([prediction, torch.ones_like(prediction)], dim=1)

    def fit(self, corpus: Corpus, effort: float, setup: Setup) -> None:
        learned, held_out = corpus.split()
        self.fit_points(learned, effort, setup)
        self.eval()
        self._fit_residuals(
            sample_examples(held_out, round(_RESIDUAL_EXAMPLES * effort**0.5), setup.seed)
        )

    def _fit_residuals(self, examples: Examples) -> None:
        states = self.states(lambda part: examples.windows(part, self.window), examples.size)
        prediction, spread = states.chunk(2, dim=1)
        errors = (as_target(torch.from_numpy(examples.level)) - prediction) / spread
        quantiles = errors.nanquantile(torch.tensor(_QUANTILES).float(), dim=0).T
        # A horizon longer than any run has no errors of its own, and leans on the shorter ones.
        self.residuals.copy_(quantiles.nan_to_num(0))

    def exceedance(self, state: Tensor, reach: Tensor, levels: Tensor) -> Tensor:
        prediction, spread = state.unsqueeze(2).split(len(REACHES), dim=1)
        outcomes = list((prediction + spread * self.residuals).unbind(dim=1))
        for index in range(1, len(outcomes)):  # More time never gains less.
            outcomes[index] = torch.maximum(outcomes[index], outcomes[index - 1])
        at_reach = interpolate(torch.stack(outcomes, dim=1), reach)
        return (
            (at_reach.unsqueeze(1) > as_target(levels.clamp(min=-11)).unsqueeze(2))
            .float()
            .mean(dim=2)
        )


def interpolate(by_reach: Tensor, reach: Tensor) -> Tensor:
    """[batch, len(REACHES), count] to [batch, count]: linear between reaches, flat beyond."""
    knots = by_reach.new_tensor(REACHES.tolist())
    shares = ((reach.unsqueeze(1) - knots[:-1]) / (knots[1:] - knots[:-1])).clamp(0, 1)
    return by_reach[:, 0] + ((by_reach[:, 1:] - by_reach[:, :-1]) * shares.unsqueeze(2)).sum(dim=1)
