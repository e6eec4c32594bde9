"""The paper's network and its training (section 4.4)."""

import copy
import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from runwatch.common.types import Array
from runwatch.training.config import Schedule
from runwatch.training.loop import Setup, remaining_epochs
from runwatch.training.paper.data import Windows

LEVELS: Array = np.r_[-8:16:0.125].round(3)
"""As log10(gain) in the objective's own unit."""

_BATCH = 512
_LEARNING_RATE = 0.001
_L1, _L2 = 5e-6, 1e-6
_DROPOUT = 0.2
_PATIENCE = 0.2
_WINDOWS_AT_ONCE = 8192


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

    def forward(self, window: Tensor) -> Tensor:
        if self._members and self.training:
            members = window[..., :-1].unflatten(2, (self._members, -1))
            order = torch.rand_like(members[..., :1]).argsort(dim=2).expand_as(members)
            window = torch.cat([members.gather(2, order).flatten(2), window[..., -1:]], dim=2)
        return self.dense(self.memory(window)[0][:, -1]).squeeze(1)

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


class _OnDevice:
    def __init__(self, windows: Windows, setup: Setup) -> None:
        arrays = windows.features, windows.ends, windows.targets, windows.offsets
        self.features, self.ends, self.targets, self.offsets = map(setup.tensor, arrays)

    def inputs(self, chosen: Tensor) -> Tensor:
        return self.features[self.ends[chosen, None] + self.offsets]

    def sample(self, count: int | None) -> Tensor:
        return torch.randperm(len(self.ends), device=self.ends.device)[:count]

    @torch.no_grad()
    def predict(self, network: PaperLstm, chosen: Tensor) -> Tensor:
        network.eval()
        return torch.cat([network(self.inputs(part)) for part in chosen.split(_WINDOWS_AT_ONCE)])


class _EarlyStopping(nn.Module):
    """A network and its best epoch so far. As one module, they are stored together."""

    def __init__(self, network: PaperLstm) -> None:
        super().__init__()
        self.latest, self.best = network, copy.deepcopy(network)
        self.lowest_error = nn.Buffer(torch.tensor(math.inf))
        self.epochs_in_vain = nn.Buffer(torch.tensor(0))

    def note(self, error: Tensor) -> None:
        if error < self.lowest_error:
            self.best.load_state_dict(self.latest.state_dict())
            self.lowest_error.copy_(error)
            self.epochs_in_vain.zero_()
        else:
            self.epochs_in_vain.add_(1)


def fit_network(
    training: Windows, validation: Windows, members: int | None, schedule: Schedule, setup: Setup
) -> PaperLstm:
    """Stops after a fifth of the epochs without progress, and keeps the best epoch's weights."""
    torch.manual_seed(setup.seed)
    network = PaperLstm(training.features.shape[1], members)
    stopping = _EarlyStopping(network).to(setup.device)
    optimizer = torch.optim.Adamax(network.parameters(), _LEARNING_RATE)
    loss = functional.mse_loss if schedule.loss == "mse" else functional.l1_loss
    learned, checked = _OnDevice(training, setup), _OnDevice(validation, setup)
    held = checked.sample(schedule.windows_per_epoch and 4 * schedule.windows_per_epoch)
    for _ in remaining_epochs("forecaster", stopping, optimizer, schedule.epochs, setup):
        if stopping.epochs_in_vain >= _PATIENCE * schedule.epochs:
            break
        network.train()
        for batch in learned.sample(schedule.windows_per_epoch).split(_BATCH):
            optimizer.zero_grad()
            (
                loss(network(learned.inputs(batch)), learned.targets[batch]) + network.penalty()
            ).backward()
            optimizer.step()
        stopping.note(loss(checked.predict(network, held), checked.targets[held]))
    return (stopping.best if stopping.lowest_error.isfinite() else network).eval()


def predict(network: PaperLstm, windows: Windows, setup: Setup) -> Array:
    """The target cannot be negative, so neither is the prediction."""
    data = _OnDevice(windows, setup)
    everything = setup.tensor(np.arange(len(windows.ends)))
    return data.predict(network.to(setup.device), everything).clamp(min=0).cpu().numpy()
