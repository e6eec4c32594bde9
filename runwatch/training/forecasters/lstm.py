"""The shipped forecaster: an LSTM over the window, and a mixture for the gain."""

from collections.abc import Iterator
from typing import ClassVar

import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from runwatch.encodings.summary import FEATURES
from runwatch.training.examples import Corpus
from runwatch.training.forecasters.base import Forecaster, Range, example_batches
from runwatch.training.loop import Setup, descend

_KNOTS = (-4.5, -3.0, -2.3, -1.7, -1.2, -0.8, -0.4, 0.0, 0.4, 0.9, 1.5, 2.2, 4.0)
_ANCHOR = -0.4
_COMPONENTS = 4
_NARROWEST = 0.03
_EPOCHS = 16
_SHARE_PER_EPOCH = 0.4  # Neighbouring windows are much alike.


class Lstm(Forecaster):
    """Each component has a chance of any gain, and a logistic distribution for its logarithm.

    Both the chance and the location are piecewise linear in the reach with non-negative slopes,
    which makes the forecast monotone in gain and horizon by construction.
    """

    search_space: ClassVar = {
        "learning_rate": Range(3e-4, 2e-2, logarithmic=True),
        "width": Range(16, 128, step=8),
        "dropout": Range(0, 0.3),
    }

    def __init__(
        self, window: int = 8, width: int = 64, dropout: float = 0.05, learning_rate: float = 4e-3
    ) -> None:
        super().__init__()
        self.window, self.state_size, self._learning_rate = window, 3 * width // 2, learning_rate
        self.memory = nn.LSTM(len(FEATURES), width)
        self.blend = nn.Sequential(
            nn.Linear(width + len(FEATURES), 2 * width),
            nn.ReLU(),
            nn.Dropout(dropout),
            nn.Linear(2 * width, self.state_size),
            nn.ReLU(),
        )
        self.constants = nn.Linear(self.state_size, 4 * _COMPONENTS)
        self.slopes = nn.Linear(self.state_size, 2 * _COMPONENTS * (len(_KNOTS) - 1))
        knots = torch.tensor(_KNOTS)
        self._starts, self._ends = nn.Buffer(knots[:-1, None]), nn.Buffer(knots[1:, None])
        self._at_anchor = nn.Buffer(torch.tensor(_ANCHOR).clamp(self._starts, self._ends))

    def encode(self, window: Tensor) -> Tensor:
        _, (hidden, _) = self.memory(window.transpose(0, 1))
        return self.blend(torch.cat([hidden.squeeze(0), window[:, -1]], dim=1))

    def exceedance(self, state: Tensor, reach: Tensor, levels: Tensor) -> Tensor:
        weight, chance, location, width = self._mixture(state, reach.unsqueeze(1))
        above = torch.sigmoid((location - levels.unsqueeze(1)) / width)
        return (weight.softmax(dim=1) * chance.sigmoid() * above).sum(dim=1)

    def fit(self, corpus: Corpus, effort: float, setup: Setup) -> None:
        def losses(rng: Generator) -> Iterator[tuple[float, Tensor]]:
            for done, examples, batch in example_batches(corpus, _SHARE_PER_EPOCH, 512, rng):
                state = self.encode(setup.tensor(examples.windows(batch, self.window)))
                outcomes = map(setup.tensor, (examples.reach[batch], examples.level[batch]))
                yield done, self._surprise(state, *outcomes)

        epochs = max(1, round(_EPOCHS * effort))
        descend("forecaster", self, losses, epochs, self._learning_rate, setup)

    def _mixture(self, state: Tensor, reach: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Weight and chance as logits, location and width: [batch, components, 1 or horizons]."""
        spans = torch.minimum(torch.maximum(reach.unsqueeze(1), self._starts), self._ends)
        slopes = functional.softplus(self.slopes(state)).view(-1, 2 * _COMPONENTS, len(_KNOTS) - 1)
        more_chance, more_gain = (slopes @ (spans - self._at_anchor)).split(_COMPONENTS, dim=1)
        weight, chance, location, width = (
            self.constants(state).unsqueeze(2).split(_COMPONENTS, dim=1)
        )
        width = functional.softplus(width) + _NARROWEST
        return weight, chance + more_chance, location + more_gain, width

    def _surprise(self, state: Tensor, reach: Tensor, level: Tensor) -> Tensor:
        """The mean negative log-likelihood of the outcomes that were seen."""
        weight, chance, location, width = self._mixture(state, reach)
        gained, seen = level.isfinite().unsqueeze(1), ~level.isnan()
        distance = (level.nan_to_num(0, 0, 0).unsqueeze(1) - location) / width
        density = functional.logsigmoid(distance) * 2 - distance - width.log()
        each = functional.logsigmoid(-chance) + gained * (chance + density)
        likelihood = (weight.log_softmax(dim=1) + each).logsumexp(dim=1)
        return -(likelihood * seen).sum() / seen.sum().clamp(min=1)
