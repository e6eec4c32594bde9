"""Load a model folder and run its graph."""

import os
from collections.abc import Callable
from functools import cached_property, lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from runwatch.common.checkpoint import saved
from runwatch.common.errors import ModelError
from runwatch.common.types import Array, Kind, View
from runwatch.model.forecast import Forecast
from runwatch.model.manifest import MANIFEST_NAME, Manifest, StopRule, Stored


class Graph[M: Stored]:
    """An ONNX graph with its manifest. It is immutable, and shared between runs and threads."""

    def __init__(self, manifest: M, graph: bytes) -> None:
        import onnxruntime

        onnxruntime.disable_telemetry_events()  # On Windows it ignores the environment's switch.
        self.manifest, self.graph = manifest, graph
        # One thread that never spins: the cores belong to the user's objective.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's exceptions share no narrower base.
            raise ModelError(f"onnxruntime cannot load the model's graph: {error}") from error
        self._widths = {node.name: node.shape[-1] for node in self._session.get_inputs()}
        self._outputs = [node.name for node in self._session.get_outputs()]

    def run(self, **inputs: Array) -> dict[str, Array]:
        """Inputs that the graph does not use are left out."""
        outputs = self._session.run(self._outputs, {name: inputs[name] for name in self._widths})
        return dict(zip(self._outputs, outputs, strict=True))

    def __deepcopy__(self, memo: dict) -> Any:
        return self


@saved
class Model(Graph[Manifest]):
    """A forecaster: windows of a run in, `exceedance` and `stop_score` out."""

    @cached_property
    def levels(self) -> Array:
        return np.array(self.manifest.levels)

    def exceedance(self, windows: Array, reach: Array) -> Array:
        """The chances of gaining more than each level, a row for each window."""
        context = np.zeros((len(windows), self._widths.get("context", 0)), np.float32)
        return self._ask(windows, reach, context, None)["exceedance"]

    def stop_scores(self, windows: Array, reach: Array, context: Array, kind: Kind | None) -> Array:
        """The higher, the better a time it is to stop."""
        return self._ask(windows, reach, context, kind)["stop_score"]

    def _ask(self, windows: Array, reach: Array, context: Array, kind: Kind | None) -> dict:
        kinds = np.zeros((len(windows), len(self.manifest.kinds)), np.float32)
        if kind:
            kinds[:, self.manifest.kinds.index(kind)] = 1
        return self.run(window=windows, reach=reach.astype(np.float32), context=context, kind=kinds)

    def distribution(self, horizon: float, scale: float, exceedance: Array) -> Forecast:
        """One row of the graph's output as a forecast for `horizon` evaluations."""
        if not scale > 0:
            return Forecast.unknown(horizon)
        # The running minimum irons out rounding errors of the graph's single precision.
        chances = np.minimum.accumulate(np.minimum(exceedance, float(horizon > 0), dtype=float))
        if not chances[-1] >= 0:
            raise ModelError("The model's forecast is not a probability.")
        calibration = self.manifest.calibration
        forecast = Forecast(horizon, scale, self.levels, chances)
        return forecast.tempered(calibration.temperature) if calibration else forecast

    @cached_property
    def rule(self) -> Callable[[float, View, bool, Kind | None], StopRule]:
        """`Calibration.rule`, remembered because the live path asks at every checkpoint."""
        calibration = self.manifest.calibration
        return lru_cache(calibration.rule) if calibration else lambda *_: StopRule()

    def __getstate__(self) -> tuple[str, bytes]:
        # A checkpoint carries its model, so it resumes alike on any machine.
        return self.manifest.model_dump_json(), self.graph

    def __setstate__(self, state: tuple[str, bytes]) -> None:
        super().__init__(Manifest.model_validate_json(state[0]), state[1])


def shipped(name: str) -> Path:
    return Path(str(files("runwatch.trained"))) / name


def load_model(path: str | os.PathLike | Model | None = None) -> Model:
    """The model in a folder, or the shipped one."""
    if isinstance(path, Model):
        return path
    folder = shipped("forecaster") if path is None else Path(path).expanduser().absolute()
    files_now = sorted(folder.glob("*.onnx")) + sorted(folder.glob(MANIFEST_NAME))
    stamps = tuple((stat.st_mtime_ns, stat.st_size) for stat in map(os.stat, files_now))
    return _load(folder, stamps)


@lru_cache(maxsize=8)
def _load(folder: Path, stamps: tuple) -> Model:
    return Model(*Manifest.read(folder))
