"""The kernel-based ensemble machine of M. Khairalla (Intelligent Systems with Applications, 2022).

A pool of support vector regressors is improved by cross-validation, and a softmax gate weighs
its members locally.
"""

from typing import ClassVar, NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from sklearn.svm import SVR
from torch import Tensor, nn

from runwatch.training.forecasters.base import Range
from runwatch.training.forecasters.kernels import Kernel, KernelForecaster, Support, folds

_KINDS = ("polynomial", "puk", "rbf")
_POOL, _ROUNDS, _FOLDS = 6, 4, 5
_GATE_STEPS = 60


class Learner(NamedTuple):
    kernel: Kernel
    strength: float
    """C, the price of an error."""
    epsilon: float

    def fit(self, similarity: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Dual weights [examples, outputs] and biases. NaN targets get no weight."""
        weights, biases = torch.zeros_like(targets), torch.zeros(targets.shape[1])
        for output, column in enumerate(targets.T):
            if len(seen := (~column.isnan()).nonzero()[:, 0]):
                machine = SVR(kernel="precomputed", C=self.strength, epsilon=self.epsilon, tol=1e-2)
                machine.fit(similarity[seen][:, seen].numpy(), column[seen].numpy())
                weights[seen[machine.support_], output] = torch.tensor(
                    machine.dual_coef_[0]
                ).float()
                biases[output] = machine.intercept_[0]
        return weights, biases

    def out_of_fold(self, similarity: Tensor, targets: Tensor) -> Tensor:
        predictions = torch.empty_like(targets)
        for fold in folds(len(targets), _FOLDS):
            weights, biases = self.fit(similarity, targets.masked_fill(fold[:, None], torch.nan))
            predictions[fold] = similarity[fold] @ weights + biases
        return predictions


class KbemRegressor(nn.Module):
    """Learners are drawn within a decade of `strength`, and half a decade of `width`."""

    def __init__(
        self,
        inputs: Tensor,
        targets: Tensor,
        rng: Generator,
        strength: float = 3.0,
        width: float = 2.0,
        gate_penalty: float = 0.01,
    ) -> None:
        super().__init__()
        self.support = Support(inputs)
        geometry = self.support(inputs)

        def tried(kind: str) -> tuple[float, Learner, Tensor]:
            parameter = (
                rng.integers(1, 4) if kind == "polynomial" else width * 10 ** rng.uniform(-0.5, 0.5)
            )
            kernel = Kernel(kind, float(parameter))
            learner = Learner(
                kernel, strength * 10 ** rng.uniform(-1, 1), 10 ** rng.uniform(-3, -0.7)
            )
            predictions = learner.out_of_fold(kernel(*geometry), targets)
            return float((predictions - targets).abs().nanmean()), learner, predictions

        pool = [tried(_KINDS[index % len(_KINDS)]) for index in range(_POOL)]
        for _ in range(_ROUNDS):
            newcomers = [tried(kind) for kind in _KINDS]
            pool = sorted(pool + newcomers, key=lambda member: member[0])[:_POOL]
        self.learners = [learner for _, learner, _ in pool]
        fits = [learner.fit(learner.kernel(*geometry), targets) for learner in self.learners]
        self.weights, self.biases = (
            nn.Buffer(torch.stack(part)) for part in zip(*fits, strict=True)
        )
        self.gate = nn.Linear(inputs.shape[1], _POOL)
        self._fit_gate(torch.stack([member[2] for member in pool], dim=1), targets, gate_penalty)

    def forward(self, inputs: Tensor) -> Tensor:
        geometry = self.support(inputs)
        opinions = [
            learner.kernel(*geometry) @ self.weights[index] + self.biases[index]
            for index, learner in enumerate(self.learners)
        ]
        return self._fuse(self.support.standardised(inputs), torch.stack(opinions, dim=1))

    def _fuse(self, points: Tensor, opinions: Tensor) -> Tensor:
        return (self.gate(points).softmax(dim=1).unsqueeze(2) * opinions).sum(dim=1)  # (11), (13)

    def _fit_gate(self, opinions: Tensor, targets: Tensor, penalty: float) -> None:
        """Equation 12, on opinions about examples that each learner had not seen."""
        for parameter in self.gate.parameters():
            nn.init.zeros_(parameter)
        seen, optimizer = ~targets.isnan(), torch.optim.Adam(self.gate.parameters(), 0.03)
        for _ in range(_GATE_STEPS):
            optimizer.zero_grad()
            errors = self._fuse(self.support.points, opinions)[seen] - targets[seen]
            (errors.square().mean() + penalty * self.gate.weight.square().sum()).backward()
            optimizer.step()
        self.gate.requires_grad_(False)


class Kbem(KernelForecaster):
    search_space: ClassVar = {
        "strength": Range(0.3, 30, logarithmic=True),
        "width": Range(0.5, 8, logarithmic=True),
        "gate_penalty": Range(1e-4, 1, logarithmic=True),
    }

    def __init__(
        self, window: int = 4, strength: float = 1.0, width: float = 2.0, gate_penalty: float = 0.01
    ) -> None:
        super().__init__()
        self.window, self._settings = window, (strength, width, gate_penalty)

    def regress(self, inputs: Tensor, targets: Tensor, seed: int) -> nn.Module:
        return KbemRegressor(inputs, targets, np.random.default_rng(seed), *self._settings)
