"""The JSON file that describes a model folder."""

import hashlib
import json
import math
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

from runwatch.common.errors import ModelError
from runwatch.common.files import replacing
from runwatch.common.types import Kind, View

FORMAT = 2
MANIFEST_NAME = "manifest.json"

type EncodingName = Literal["summary", "ff", "ffs", "iela"]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class StopRule(NamedTuple):
    """Stop once the score reaches `threshold`, with `kind` shown to the model."""

    kind: Kind | None = None
    threshold: float = math.inf


class Thresholds(Frozen):
    budgeted: dict[View, tuple[float | None, ...]]
    """Per view, a threshold for each risk; null where too few runs back that risk."""
    open_ended: dict[View, tuple[float | None, ...]]
    """The same for runs without a budget."""


class Calibration(Thresholds):
    """The stop score that keeps each risk, measured over whole held-out runs.

    Its own thresholds are for an optimizer of unknown kind, so they hold for every kind.
    """

    risks: tuple[Annotated[float, Field(gt=0, lt=1)], ...]
    by_kind: dict[Kind, Thresholds] = Field(default_factory=dict)
    runs: int
    temperature: PositiveFloat = 1.0
    """Divides the log odds of every forecast, so that its 80% intervals hold 80% of outcomes."""

    @model_validator(mode="after")
    def _one_threshold_per_risk(self) -> Self:
        parts: list[Thresholds] = [self, *self.by_kind.values()]
        for each in parts:
            tables = (*each.budgeted.values(), *each.open_ended.values())
            if any(len(table) != len(self.risks) for table in tables):
                raise ValueError("every view needs one threshold for each risk")
        return self

    def rule(self, risk: float, view: View, budgeted: bool, kind: Kind | None) -> StopRule:
        """A kind whose own runs do not back `risk` counts as unknown."""
        if kind is not None and kind in self.by_kind:
            threshold = self._threshold(self.by_kind[kind], risk, view, budgeted)
            if threshold < math.inf:
                return StopRule(kind, threshold)
        return StopRule(None, self._threshold(self, risk, view, budgeted))

    def _threshold(self, tables: Thresholds, risk: float, view: View, budgeted: bool) -> float:
        table = (tables.budgeted if budgeted else tables.open_ended).get(view, ())
        backed = [
            (r, value) for r, value in zip(self.risks, table, strict=False) if value is not None
        ]
        if not backed or risk < backed[0][0]:
            return math.inf
        risks, thresholds = zip(*backed, strict=True)
        return float(np.interp(math.log(risk), np.log(risks), thresholds))


class Stored(Frozen):
    """A manifest of any kind, which names its ONNX graph by the graph's hash."""

    format: int = FORMAT
    sha256: str = Field(default="", pattern="^[0-9a-f]*$")
    recipe: dict[str, Any] = Field(default_factory=dict)

    @property
    def graph_name(self) -> str:
        return f"graph-{self.sha256[:12]}.onnx"

    @classmethod
    def read(cls, folder: Path) -> tuple[Self, bytes]:
        """The manifest and its graph, both checked."""
        try:
            fields = json.loads((folder / MANIFEST_NAME).read_bytes())
            if (version := fields["format"]) > FORMAT:
                raise ModelError(
                    f"The model in {folder} has format {version}, and this runwatch reads up to "
                    f"{FORMAT}. Upgrade runwatch."
                )
            manifest = cls.model_validate(fields)
            graph = (folder / manifest.graph_name).read_bytes()
            if hashlib.sha256(graph).hexdigest() != manifest.sha256:
                raise ValueError(f"{manifest.graph_name} does not match its checksum")
        except ModelError:
            raise
        except OSError as error:
            raise ModelError(
                f"No complete model in {folder}: cannot read {error.filename}. "
                "Pass the folder that `runwatch train --out` wrote."
            ) from error
        except (ValueError, KeyError, TypeError) as error:
            raise ModelError(
                f"The model in {folder} is damaged. Copy or train it again. Cause: {error}"
            ) from error
        return manifest, graph

    def write(self, folder: Path, graph: bytes) -> None:
        """Replacing the manifest is the one step that switches from an old model to this one."""
        manifest = self.model_copy(update={"sha256": hashlib.sha256(graph).hexdigest()})
        with replacing(folder / manifest.graph_name) as scratch:
            scratch.write_bytes(graph)
        with replacing(folder / MANIFEST_NAME) as scratch:
            scratch.write_text(manifest.model_dump_json(indent=1) + "\n", encoding="utf-8")
        for stale in folder.glob("graph-????????????.onnx"):
            if stale.name != manifest.graph_name:
                stale.unlink()


class Manifest(Stored):
    """A forecasting model."""

    forecaster: str
    encoding: EncodingName
    window: PositiveInt
    levels: tuple[float, ...]
    """The gains whose chances the graph gives, as log10(gain / scale)."""
    horizon: PositiveInt | None = None
    """The only horizon that the model forecasts, in generations; null for any."""
    shape: tuple[PositiveInt, PositiveInt] | None = None
    """The only population size and dimension that the model takes; null for any."""
    columns: tuple[int, ...] | None = None
    """The encoding's features that the model uses; null for all."""
    kinds: tuple[Kind, ...] = ()
    """The columns of the graph's `kind` input."""
    calibration: Calibration | None = None
    """Without one the model forecasts, but never stops a run."""
