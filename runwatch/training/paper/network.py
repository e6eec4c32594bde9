"""The paper's network (section 4.4)."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from runwatch.common.types import Array

LEVELS: Array = np.r_[-8:16:0.125].round(3)
"""As log10(gain) in the objective's own unit."""

_L1, _L2 = 5e-6, 1e-6
_DROPOUT = 0.2


class PaperLstm(nn.Module):
    """With `members`, the shuffle layer reorders that many members while training."""

    def __init__(self, inputs: int, members: int | None = None) -> None:
        super().__init__()
        self._members = members
        width = math.ceil(2 / 3 * (inputs + 1))
        first, second = round(width ** (2 / 3)), round(width ** (1 / 3))
        self.memory = nn.LSTM(inputs, width, batch_first=True)
        self.dense = nn.Sequential(
            nn.Dropout(_DROPOUT),
            *(nn.Linear(width, first), nn.ELU(), nn.Linear(first, second), nn.ELU()),
            nn.Linear(second, 1),
        )

    @property
    def is_shuffling(self) -> bool:
        return bool(self._members) and self.training

    def forward(self, window: Tensor, copies: Tensor | None = None) -> Tensor:
        """With `copies`, a prediction for each window that it lists, under its own dropout."""
        if self.is_shuffling:
            members = window[..., :-1].unflatten(2, (self._members, -1))
            order = torch.rand_like(members[..., :1]).argsort(dim=2).expand_as(members)
            window = torch.cat([members.gather(2, order).flatten(2), window[..., -1:]], dim=2)
        state = self.memory(window)[0][:, -1]
        return self.dense(state if copies is None else state.index_select(0, copies)).squeeze(1)

    def penalty(self) -> Tensor:
        kernel = self.memory.get_parameter("weight_ih_l0")
        return _L1 * kernel.abs().sum() + _L2 * kernel.square().sum()


class WithResiduals(nn.Module):
    """A distribution for the gain: the point forecast plus the errors on held-out runs."""

    outputs = ("exceedance",)

    def __init__(self, network: PaperLstm, residuals: Array) -> None:
        super().__init__()
        self.network = network
        quantiles = np.quantile(residuals, (np.arange(200) + 0.5) / 200)
        self._needed = nn.Buffer(torch.tensor(np.log1p(10**LEVELS)[:, None] - quantiles).float())

    def forward(self, window: Tensor) -> tuple[Tensor]:
        return ((self.network(window)[:, None, None] > self._needed).float().mean(dim=2),)
