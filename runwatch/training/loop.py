"""The gradient-descent loop that every network here is trained with."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from runwatch.common.files import replacing
from runwatch.display.tasks import tracked

_WARM_UP = 0.1
_GRADIENT_LIMIT = 1.0


@dataclass(frozen=True)
class Setup:
    """Where and how a training runs."""

    seed: int = 0
    device: str = "cpu"
    folder: Path | None = None
    """Holds the state after each epoch, from which an interrupted training resumes."""
    progress: bool = False
    pace: float = 1.0
    """Scales every learning rate."""

    def quiet(self) -> Setup:
        return replace(self, folder=None, progress=False)

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)


def descend(
    name: str,
    network: nn.Module,
    losses: Callable[[Generator], Iterator[tuple[float, Tensor]]],
    epochs: int,
    learning_rate: float,
    setup: Setup,
    weight_decay: float = 0.01,
) -> None:
    """AdamW with warm-up, cosine decay and clipping.

    `losses` makes one epoch: for each batch, the share of the epoch done and the loss.
    """
    network.to(setup.device).train()
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, learning_rate, weight_decay=weight_decay, fused=True)
    for epoch in remaining_epochs(name, network, optimizer, epochs, setup):
        for share, loss in losses(np.random.default_rng([setup.seed, epoch])):
            done = (epoch + share) / epochs
            factor = min(1, done / _WARM_UP) * (1 + math.cos(math.pi * done)) / 2
            optimizer.param_groups[0]["lr"] = setup.pace * learning_rate * max(factor, 0.01)
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(trained, _GRADIENT_LIMIT)
            optimizer.step()
    network.cpu().eval()


def remaining_epochs(
    name: str, network: nn.Module, optimizer: torch.optim.Optimizer, epochs: int, setup: Setup
) -> Iterator[int]:
    """Restore an interrupted training, then seed each epoch and store the state after it."""
    path = setup.folder / f"{name}.npz" if setup.folder else None
    first = _restore(path, network, optimizer) if path and path.exists() else 0
    for epoch in tracked(range(first, epochs), f"Training the {name}", setup.progress):
        torch.manual_seed(setup.seed * 10_000 + epoch)
        yield epoch
        if path:
            _store(path, epoch + 1, network, optimizer)


def _store(path: Path, epochs: int, network: nn.Module, optimizer: torch.optim.Optimizer) -> None:
    tensors = {f"network/{name}": value for name, value in network.state_dict().items()}
    for index, moments in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer/{index}/{name}": value for name, value in moments.items()}
    arrays: dict = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
    with replacing(path) as scratch:
        np.savez(scratch, epochs=epochs, **arrays)


def _restore(path: Path, network: nn.Module, optimizer: torch.optim.Optimizer) -> int:
    weights, state = {}, optimizer.state_dict()
    with np.load(path) as stored:
        for key in stored:
            match key.split("/"):
                case ["network", name]:
                    weights[name] = torch.tensor(stored[key])
                case ["optimizer", index, name]:
                    state["state"].setdefault(int(index), {})[name] = torch.tensor(stored[key])
        network.load_state_dict(weights)
        optimizer.load_state_dict(state)
        return int(stored["epochs"])
