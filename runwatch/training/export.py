"""From torch to an ONNX graph that has been checked against it."""

import io
import warnings
from functools import cache

import numpy as np
import torch
from joblib.externals.loky import ProcessPoolExecutor
from torch import Tensor, nn

from runwatch.common.errors import ModelError
from runwatch.common.types import Array
from runwatch.encodings.summary import CONTEXT
from runwatch.model.graph import Graph
from runwatch.model.manifest import Stored
from runwatch.training.examples import LEVELS
from runwatch.training.forecasters.base import Forecaster
from runwatch.training.stop_head import KINDS, StopHead, evidence, in_decades

_FADED = -2
"""The latest gains, in decades above the tolerance."""
_PER_DECADE = 3.0
_IDLE_SECONDS = 30


class SummaryNetwork(nn.Module):
    """A forecaster and its stop head, with the inputs and outputs that the live path uses."""

    outputs = ("exceedance", "stop_score")

    def __init__(self, forecaster: Forecaster, head: StopHead) -> None:
        super().__init__()
        self.forecaster, self.head = forecaster, head
        self._levels = nn.Buffer(torch.tensor(LEVELS[None], dtype=torch.float32), persistent=False)

    def forward(
        self, window: Tensor, reach: Tensor, context: Tensor, kind: Tensor
    ) -> tuple[Tensor, Tensor]:
        state = self.forecaster.encode(window)
        inputs = evidence(
            self.forecaster, state, window[:, -1], torch.hstack([context, kind]), reach
        )
        score = self.head(inputs).sum(dim=1)
        least = _least_score(context, reach, kind)
        return self.forecaster.exceedance(state, reach, self._levels), score.maximum(least)


def _least_score(context: Tensor, reach: Tensor, kind: Tensor) -> Tensor:
    """For a log of each generation's best whose gains have faded, a score that grows in a stall.

    The head's own does not, so it might never end such a log. This is calibrated along with it.
    """
    scale, stall = (in_decades(context[:, CONTEXT.index(n)]) for n in ("scale", "stall within 1"))
    has_faded = (kind[:, KINDS.index("generational")] > 0) & (scale < _FADED)
    return torch.where(has_faded, _PER_DECADE * (stall - reach.clamp(min=0)), -1e3)


def to_onnx(network: nn.Module, examples: dict[str, Array], outputs: tuple[str, ...]) -> bytes:
    """Export with two examples, and compare the graph with torch on all of them."""
    network.cpu().eval()
    pair = {name: array[:2] for name, array in examples.items()}
    graph = _other_process().submit(_traced, network, pair, outputs).result()
    with torch.no_grad():
        expected = network(*map(torch.from_numpy, examples.values()))
    actual = Graph(Stored(), graph).run(**examples)
    for name, wanted in zip(outputs, expected, strict=True):
        # A rounding error can tip a lookup into the next bin, so a rare outlier is no fault.
        if np.isclose(actual[name], wanted.numpy(), rtol=1e-3, atol=1e-3).mean() < 0.99:
            raise ModelError(
                f"The exported graph's {name} differs from torch's. Nothing was saved."
            )
    return graph


@cache
def _other_process() -> ProcessPoolExecutor:
    """Once minionpy is loaded, its handler of C++ exceptions breaks the exporter in this one."""
    return ProcessPoolExecutor(1, timeout=_IDLE_SECONDS)


def _traced(network: nn.Module, examples: dict[str, Array], outputs: tuple[str, ...]) -> bytes:
    """The tracing exporter gives a faster graph than the default, and needs no more packages."""
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network,
            tuple(map(torch.from_numpy, examples.values())),
            buffer,  # type: ignore[arg-type]
            input_names=list(examples),
            output_names=list(outputs),
            dynamic_axes={name: {0: "batch"} for name in (*examples, *outputs)},
            opset_version=17,
            dynamo=False,
        )
    return buffer.getvalue()
