"""Train the paper's networks (section 4.4)."""

import copy
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from runwatch.common.types import Array
from runwatch.training.config import Schedule
from runwatch.training.loop import Setup, remaining_epochs
from runwatch.training.paper.data import Windows
from runwatch.training.paper.network import PaperLstm

_BATCH = 512
_LEARNING_RATE = 0.001
_PATIENCE = 0.2
_WINDOWS_AT_ONCE = 8192


class Task(NamedTuple):
    """What one network learns."""

    training: Windows
    validation: Windows
    members: int | None
    """For the shuffle layer."""
    loss: str


class Fitted(NamedTuple):
    network: PaperLstm
    best_epoch: int


class _OnDevice:
    def __init__(self, windows: Windows, setup: Setup) -> None:
        arrays = windows.features, windows.ends, windows.targets, windows.offsets
        self.features, self.ends, self.targets, self.offsets = map(setup.tensor, arrays)
        self._first_alike = setup.tensor(windows.first_alike())

    def outputs(self, network: PaperLstm, chosen: Tensor) -> Tensor:
        """A stalled run repeats its window, which a processor need read only once."""
        copies = None
        if chosen.is_cpu and not network.is_shuffling:
            chosen, copies = self._first_alike[chosen].unique(return_inverse=True)
        return network(self.features[self.ends[chosen, None] + self.offsets], copies)

    def sample(self, count: int | None) -> Tensor:
        return torch.randperm(len(self.ends), device=self.ends.device)[:count]

    @torch.no_grad()
    def predict(self, network: PaperLstm, chosen: Tensor) -> Tensor:
        network.eval()
        return torch.cat([self.outputs(network, part) for part in chosen.split(_WINDOWS_AT_ONCE)])


class _Learner(nn.Module):
    """A network and its best epoch so far. As one module, they are stored together."""

    def __init__(self, task: Task, schedule: Schedule, setup: Setup) -> None:
        super().__init__()
        torch.manual_seed(setup.seed)
        self.latest = PaperLstm(task.training.features.shape[1], task.members)
        self.best = copy.deepcopy(self.latest)
        self.lowest_error = nn.Buffer(torch.tensor(math.inf))
        self.best_epoch = nn.Buffer(torch.tensor(0))
        self.learned, self._checked = (_OnDevice(windows, setup) for windows in task[:2])
        sampled = schedule.windows_per_epoch
        self._held = self._checked.sample(sampled and 4 * sampled)
        self._error = functional.mse_loss if task.loss == "mse" else functional.l1_loss

    def loss(self, batch: Tensor) -> Tensor:
        predictions = self.learned.outputs(self.latest.train(), batch)
        return self._error(predictions, self.learned.targets[batch]) + self.latest.penalty()

    def validate(self, epoch: int) -> None:
        predictions = self._checked.predict(self.latest, self._held)
        error = self._error(predictions, self._checked.targets[self._held])
        if error < self.lowest_error:
            self.best.load_state_dict(self.latest.state_dict())
            self.lowest_error.copy_(error)
            self.best_epoch.fill_(epoch)

    def result(self) -> Fitted:
        return Fitted((self.best if self.best_epoch else self.latest).eval(), int(self.best_epoch))


def plain_steps(
    losses: Sequence[Callable[[Tensor], Tensor]], optimizer: torch.optim.Optimizer
) -> Callable[[Tensor], None]:
    """A function that trains every network on one batch."""

    def step(batch: Tensor) -> None:
        optimizer.zero_grad()
        for loss in losses:
            loss(batch).backward()
        optimizer.step()

    return step


def fit_networks(
    tasks: Sequence[Task], schedule: Schedule, setup: Setup, steps: Callable = plain_steps
) -> list[Fitted]:
    """Each stops after a fifth of the epochs without progress, and keeps its best epoch's weights.

    The tasks share their batches, so they must have equally many windows.
    """
    learners = [_Learner(task, schedule, setup) for task in tasks]
    together = nn.ModuleList(learners).to(setup.device)
    weights = [weight for learner in learners for weight in learner.latest.parameters()]
    optimizer = torch.optim.Adamax(weights, _LEARNING_RATE, capturable=weights[0].is_cuda)
    patience = _PATIENCE * schedule.epochs
    learning: list[_Learner] = []
    for done in remaining_epochs("forecaster", together, optimizer, schedule.epochs, setup):
        if not (left := [each for each in learners if done - each.best_epoch < patience]):
            break
        if left != learning:
            learning, step = left, steps([learner.loss for learner in left], optimizer)
        for batch in learning[0].learned.sample(schedule.windows_per_epoch).split(_BATCH):
            step(batch)
        for learner in learning:
            learner.validate(done + 1)
    return [learner.result() for learner in learners]


def predict(network: PaperLstm, windows: Windows, setup: Setup) -> Array:
    """The target cannot be negative, so neither is the prediction."""
    data = _OnDevice(windows, setup)
    everything = setup.tensor(np.arange(len(windows.ends)))
    return data.predict(network.to(setup.device), everything).clamp(min=0).cpu().numpy()
