"""What the kernel forecasters share: a capped support set, and the kernels."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from runwatch.training.examples import Corpus
from runwatch.training.forecasters.base import as_target, sample_examples
from runwatch.training.forecasters.point import PointForecaster
from runwatch.training.loop import Setup

SUPPORT_LIMIT = 1000
"""Training takes its cube in time and its square in memory, and a forecast is linear in it."""


class Kernel(NamedTuple):
    kind: str
    parameter: float
    """The width of "rbf" and "puk", and the degree of "polynomial"."""

    def __call__(self, products: Tensor, distances: Tensor) -> Tensor:
        """From dot products and squared distances, both per input."""
        if self.kind == "polynomial":
            return (products + 1) ** round(self.parameter)
        scaled = distances / self.parameter**2
        # The Pearson VII kernel is taken with omega = 1.
        return torch.exp(-scaled / 2) if self.kind == "rbf" else 1 / (1 + 4 * scaled)


class Support(nn.Module):
    """The stored inputs, standardised, that every prediction is compared with."""

    def __init__(self, inputs: Tensor) -> None:
        super().__init__()
        self.centre, self.spread = (
            nn.Buffer(inputs.mean(dim=0)),
            nn.Buffer(inputs.std(dim=0) + 1e-2),
        )
        self.points = nn.Buffer(self.standardised(inputs))
        self.norms = nn.Buffer(self.points.square().mean(dim=1))

    def standardised(self, inputs: Tensor) -> Tensor:
        return (inputs - self.centre) / self.spread

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """[batch, support] each: the arguments of a `Kernel`."""
        points = self.standardised(inputs)
        products = points @ self.points.T / self.points.shape[1]
        distances = points.square().mean(dim=1, keepdim=True) + self.norms - 2 * products
        return products, distances.clamp(min=0)


class KernelForecaster(PointForecaster):
    """Its inputs are the first and the last step of the window."""

    regressor: nn.Module

    @abstractmethod
    def regress(self, inputs: Tensor, targets: Tensor, seed: int) -> nn.Module:
        """Fit a regressor to targets [examples, outputs], in which NaN means "not seen"."""

    def fit_points(self, corpus: Corpus, effort: float, setup: Setup) -> None:
        self.regressor = self.regress(*self.support_set(corpus, effort, setup), setup.seed)

    def predict(self, window: Tensor) -> Tensor:
        return self.regressor(_ends(window))

    def support_set(self, corpus: Corpus, effort: float, setup: Setup) -> tuple[Tensor, Tensor]:
        """In the order of the runs, so that folds of consecutive examples keep runs apart."""
        count = round(SUPPORT_LIMIT * min(effort, 1) ** 0.5)
        examples = sample_examples(corpus, round(1.2 * count), setup.seed)
        chosen = np.sort(np.random.default_rng(setup.seed).permutation(examples.size)[:count])
        inputs = _ends(torch.from_numpy(examples.windows(chosen, self.window)))
        return inputs, as_target(torch.from_numpy(examples.level[chosen]))


def _ends(window: Tensor) -> Tensor:
    return torch.cat([window[:, 0], window[:, -1]], dim=1)


def folds(count: int, parts: int) -> list[Tensor]:
    """Masks of consecutive examples."""
    return [torch.arange(count) * parts // count == part for part in range(parts)]
