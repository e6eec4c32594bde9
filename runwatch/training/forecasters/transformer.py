"""A transformer with local, global and cross-variable attention, and MC-dropout spreads."""

import math
from collections.abc import Iterator
from typing import ClassVar

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from runwatch.encodings.summary import FEATURES
from runwatch.training.examples import Corpus
from runwatch.training.forecasters.base import (
    REACHES,
    Range,
    as_target,
    example_batches,
    sample_examples,
)
from runwatch.training.forecasters.point import PointForecaster
from runwatch.training.loop import Setup, descend

_LOCAL_SPAN = 2
_CORRELATED = 0.3
_VARIABLE_KEY = 8
_DROPOUT_SAMPLES = 32
_BLOCKED = -1e4
_EPOCHS = 4
_SHARE_PER_EPOCH = 0.25


class _TimeAttention(nn.Module):
    """Every second head sees only nearby steps. All learn a bias for each distance."""

    def __init__(self, width: int, heads: int, window: int, dropout: float) -> None:
        super().__init__()
        self._shape = window, heads, width // heads
        inner = heads * (width // heads)
        self.project, self.merge = nn.Linear(width, 3 * inner), nn.Linear(inner, width)
        self.feed = nn.Sequential(
            nn.Linear(width, 4 * width), nn.ReLU(), nn.Linear(4 * width, width)
        )
        self.before_attention, self.before_feed = nn.LayerNorm(width), nn.LayerNorm(width)
        self.dropout = nn.Dropout(dropout)
        self.bias = nn.Parameter(torch.zeros(heads, 2 * window - 1))
        distance = torch.arange(window)[:, None] - torch.arange(window)
        is_local = torch.arange(heads)[:, None, None] % 2 == 0
        self.distance = nn.Buffer(distance + window - 1)
        self.mask = nn.Buffer(_BLOCKED * (is_local & (distance.abs() > _LOCAL_SPAN)))

    def forward(self, steps: Tensor) -> Tensor:
        window, heads, size = self._shape
        projected = self.project(self.before_attention(steps)).view(-1, window, 3, heads, size)
        query, key, value = projected.permute(2, 0, 3, 1, 4).unbind()
        scores = (
            query @ key.transpose(2, 3) / math.sqrt(size) + self.bias[:, self.distance] + self.mask
        )
        attended = (scores.softmax(dim=3) @ value).transpose(1, 2).flatten(2)
        steps = steps + self.dropout(self.merge(attended))
        return steps + self.dropout(self.feed(self.before_feed(steps)))


class _VariableAttention(nn.Module):
    """Each variable's history attends to the histories of those that it correlates with."""

    def __init__(self, window: int) -> None:
        super().__init__()
        self.query, self.key = nn.Linear(window, _VARIABLE_KEY), nn.Linear(window, _VARIABLE_KEY)
        self.identity = nn.Parameter(0.1 * torch.randn(len(FEATURES), _VARIABLE_KEY))
        self.mask = nn.Buffer(torch.zeros(len(FEATURES), len(FEATURES)))

    def forward(self, window: Tensor) -> Tensor:
        histories = window.transpose(1, 2)
        query, key = self.query(histories) + self.identity, self.key(histories) + self.identity
        scores = query @ key.transpose(1, 2) / math.sqrt(_VARIABLE_KEY) + self.mask
        return (scores.softmax(dim=2) @ histories).transpose(1, 2)

    def allow_correlated(self, rows: Tensor) -> None:
        strength = rows.T.corrcoef().nan_to_num(0).abs() + torch.eye(len(FEATURES))
        self.mask.copy_(_BLOCKED * (strength < _CORRELATED))


class Transformer(PointForecaster):
    search_space: ClassVar = {
        "learning_rate": Range(1e-4, 1e-2, logarithmic=True),
        "depth": Range(1, 4, step=1),
        "width": Range(16, 96, step=8),
        "heads": Range(2, 8, step=1),
        "dropout": Range(0.05, 0.3),
    }

    def __init__(
        self,
        window: int = 8,
        learning_rate: float = 3e-3,
        depth: int = 2,
        width: int = 32,
        heads: int = 4,
        dropout: float = 0.1,
    ) -> None:
        super().__init__()
        self.window, self._learning_rate, self._dropout = window, learning_rate, dropout
        self.variables = _VariableAttention(window)
        self.embed = nn.Linear(2 * len(FEATURES), width)
        angles = torch.arange(window)[:, None] / 10_000 ** (torch.arange(width) // 2 * 2 / width)
        self.positions = nn.Buffer(
            torch.where(torch.arange(width) % 2 == 0, angles.sin(), angles.cos())
        )
        self.layers = nn.Sequential(
            *(_TimeAttention(width, heads, window, dropout) for _ in range(depth))
        )
        self.convolve = nn.Conv1d(width, width // 2, 3, padding=2)
        self.read_out = nn.Linear(window * (width // 2), len(REACHES))
        # The dropout masks are drawn once, so the same run always gets the same forecast.
        kept = torch.rand(_DROPOUT_SAMPLES, self.read_out.in_features) >= dropout
        self.masks = nn.Buffer(kept / (1 - dropout))

    def _decode(self, window: Tensor) -> Tensor:
        steps = self.embed(torch.cat([window, self.variables(window)], dim=2)) + self.positions
        # Dropping the last outputs of a padded convolution leaves each step only its past.
        return (
            self.convolve(self.layers(steps).transpose(1, 2))[..., : self.window].relu().flatten(1)
        )

    def predict(self, window: Tensor) -> Tensor:
        return self.read_out(functional.dropout(self._decode(window), self._dropout, self.training))

    def encode(self, window: Tensor) -> Tensor:
        decoded = self._decode(window)
        mean, samples = self.read_out(decoded), self.read_out(decoded.unsqueeze(1) * self.masks)
        spread = (samples - mean.unsqueeze(1)).square().mean(dim=1).sqrt()
        return torch.cat([mean, spread + 0.01], dim=1)

    def fit_points(self, corpus: Corpus, effort: float, setup: Setup) -> None:
        sample = sample_examples(corpus, 1000, setup.seed)
        self.variables.allow_correlated(
            torch.from_numpy(sample.windows(np.arange(sample.size), 1)[:, 0])
        )

        def losses(rng: Generator) -> Iterator[tuple[float, Tensor]]:
            for done, examples, batch in example_batches(
                corpus, _SHARE_PER_EPOCH, 256, rng, REACHES
            ):
                predicted = self.predict(setup.tensor(examples.windows(batch, self.window)))
                targets = as_target(setup.tensor(examples.level[batch]))
                seen = ~targets.isnan()
                yield done, (predicted[seen] - targets[seen]).abs().sum() / seen.sum().clamp(min=1)

        descend(
            "transformer", self, losses, max(1, round(_EPOCHS * effort)), self._learning_rate, setup
        )
