"""The least-squares support vector machine, in Suykens' standard form, with an RBF kernel."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from runwatch.training.examples import Corpus
from runwatch.training.forecasters.base import Range
from runwatch.training.forecasters.kernels import Kernel, KernelForecaster, Support, folds
from runwatch.training.loop import Setup


class LssvmRegressor(nn.Module):
    def __init__(self, inputs: Tensor, targets: Tensor, gamma: float, sigma: float) -> None:
        super().__init__()
        self.support, self._kernel = Support(inputs), Kernel("rbf", sigma)
        similarity = self._kernel(*self.support(inputs)).double()
        self.weights = nn.Buffer(torch.zeros_like(targets))
        self.bias = nn.Buffer(torch.zeros(targets.shape[1]))
        for output, column in enumerate(targets.T):
            if (seen := ~column.isnan()).any():
                # [[0, 1'], [1, K + I / gamma]] [b, alpha] = [0, y], by eliminating the first row.
                system = similarity[seen][:, seen] + torch.eye(int(seen.sum())) / gamma
                sides = torch.stack([torch.ones_like(column[seen]), column[seen]], dim=1).double()
                for_ones, for_targets = torch.linalg.solve(system, sides).T
                self.bias[output] = bias = for_targets.sum() / for_ones.sum()
                self.weights[seen, output] = (for_targets - bias * for_ones).float()

    def forward(self, inputs: Tensor) -> Tensor:
        return self._kernel(*self.support(inputs)) @ self.weights + self.bias


class Lssvm(KernelForecaster):
    search_space: ClassVar = {
        "gamma": Range(0.1, 1000, logarithmic=True),
        "sigma": Range(0.1, 10, logarithmic=True),
    }
    default_tuner = "gcqpso"

    def __init__(self, window: int = 4, gamma: float = 10, sigma: float = 1.5) -> None:
        super().__init__()
        self.window, self._gamma, self._sigma = window, gamma, sigma

    def regress(self, inputs: Tensor, targets: Tensor, seed: int) -> nn.Module:
        return LssvmRegressor(inputs, targets, self._gamma, self._sigma)

    def validation_error(self, corpus: Corpus, effort: float, setup: Setup) -> float:
        return self.cross_validated(*self.support_set(corpus, effort, setup))

    def cross_validated(self, inputs: Tensor, targets: Tensor) -> float:
        """The root mean square error over three folds."""
        errors = [
            self.regress(inputs[~fold], targets[~fold], 0)(inputs[fold]) - targets[fold]
            for fold in folds(len(inputs), 3)
        ]
        return float(torch.cat(errors).square().nanmean().sqrt())
