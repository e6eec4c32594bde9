"""A dynamic ensemble: a Pareto set of weightings, of which each forecast takes the one that has
lately done best on the same run.

The window reaches further back than its members need. The members forecast again from its
earlier steps, and its later steps say what came of that, so nothing is looked up ahead.
"""

from typing import Any, ClassVar

import numpy as np
import torch
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.core.problem import Problem
from pymoo.optimize import minimize
from torch import Tensor, nn

from runwatch.common.types import Array
from runwatch.encodings.summary import FEATURES, WINDOW_STRIDE
from runwatch.training.examples import Corpus
from runwatch.training.forecasters.base import (
    REACHES,
    Forecaster,
    Range,
    as_target,
    sample_examples,
)
from runwatch.training.forecasters.kbem import Kbem
from runwatch.training.forecasters.lssvm import Lssvm
from runwatch.training.forecasters.lstm import Lstm
from runwatch.training.forecasters.point import PointForecaster, interpolate
from runwatch.training.forecasters.transformer import Transformer
from runwatch.training.loop import Setup

_LAG = 8
"""Checkpoints between a past forecast and the step that tells its outcome."""
_GAIN, _SCALE_THEN, _AGE = map(
    FEATURES.index, (f"gain over {_LAG}", f"scale {_LAG} back", "generations")
)
_NO_GAIN_DECADES = -8.9
_WEIGHT_EXAMPLES = 6000


class _Weighting(Problem):
    """Mean absolute error, root mean square error, and the mean shortfall, which stops too soon."""

    def __init__(self, errors: Array) -> None:
        super().__init__(n_var=errors.shape[1], n_obj=3, xl=1e-6, xu=1.0)
        self._errors = errors

    def _evaluate(self, weights: Array, out: dict, *args: Any, **kwargs: Any) -> None:
        errors = weights / weights.sum(axis=1, keepdims=True) @ self._errors.T
        measures = np.abs(errors), np.square(errors), np.maximum(-errors, 0)
        out["F"] = np.column_stack([measure.mean(axis=1) for measure in measures]) ** [1, 0.5, 1]


class Ensemble(PointForecaster):
    search_space: ClassVar = {"memory": Range(1, 4, step=1), "candidates": Range(8, 48, step=4)}

    def __init__(self, window: int = 8, memory: int = 3, candidates: int = 24) -> None:
        """`window` is the members'; `memory` is how many past forecasts judge the weightings."""
        super().__init__()
        self._memory, self._candidates = memory, candidates
        self.window = window + _LAG // WINDOW_STRIDE + memory - 1
        kernel_window = min(window, 4)
        self.members: Any = nn.ModuleList(
            [Lstm(window), Transformer(window), Kbem(kernel_window), Lssvm(kernel_window)]
        )

    def fit_points(self, corpus: Corpus, effort: float, setup: Setup) -> None:
        learned, held_out = corpus.split()
        for member in self.members:
            member.fit(learned, effort, setup)
        self.fit_weights(held_out, setup.seed)

    def fit_weights(self, corpus: Corpus, seed: int) -> None:
        examples = sample_examples(corpus, _WEIGHT_EXAMPLES, seed)
        errors = torch.stack([member.errors(examples).flatten() for member in self.members], dim=1)
        problem = _Weighting(errors[~errors.isnan().any(dim=1)].numpy())
        front = minimize(problem, NSGA2(self._candidates), ("n_gen", 60), seed=seed)
        # Ties go to the first, so the lowest absolute error serves a run with no history.
        weights = front.X[front.F[:, 0].argsort()]
        self.weights = nn.Buffer(torch.tensor(weights / weights.sum(axis=1, keepdims=True)).float())

    def opinions(self, window: Tensor, back: int = 0) -> Tensor:
        """[batch, len(REACHES), members], as the members saw it `back` steps ago."""
        end = self.window - back
        members: list[Forecaster] = list(self.members)
        return torch.stack([m.predict(window[:, end - m.window : end]) for m in members], dim=2)

    def predict(self, window: Tensor) -> Tensor:
        regret = torch.stack([self._past_errors(window, back) for back in range(self._memory)]).sum(
            dim=0
        )
        order = torch.arange(len(self.weights), dtype=torch.float32)
        chosen = self.weights[(regret + 1e-4 * order).argmin(dim=1)]
        return (self.opinions(window) * chosen.unsqueeze(1)).sum(dim=2)

    def _past_errors(self, window: Tensor, back: int) -> Tensor:
        """[batch, weightings]: the errors of the forecast that fell due `back` steps ago."""
        made = back + _LAG // WINDOW_STRIDE
        now, then = _decades(window[:, -1 - back]), _decades(window[:, -1 - made])
        gained = now[:, _GAIN] > _NO_GAIN_DECADES
        outcome = as_target(torch.where(gained, now[:, _GAIN] - now[:, _SCALE_THEN], -100))
        growth = 10 ** (now[:, _AGE] - then[:, _AGE]) - 1
        reach = (growth + 10 ** REACHES[0].item()).log() / np.log(10).item()
        forecasts = interpolate(self.opinions(window, made), reach) @ self.weights.T
        return (forecasts - outcome.unsqueeze(1)).abs() * (growth > 1e-3).unsqueeze(1)


def _decades(features: Tensor) -> Tensor:
    """Undoes the encoding's compression."""
    return features.exp() - (-features).exp()
