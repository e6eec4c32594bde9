"""Everything that decides a training's result. A model's manifest keeps it as the recipe."""

import tomllib
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from runwatch.model.manifest import EncodingName, Frozen

CORPUS = {
    "de": 4000,
    "adaptive de": 1200,
    "pso": 3500,
    "ga": 2000,
    "cma": 2500,
    "scheduled": 5000,
    "besieging": 1200,
    "resetting": 1500,
    "steady": 2500,
    "local search": 1000,
    "annealing": 1200,
    "basin hopping": 1200,
    "scipy-de": 250,
    "pyswarms": 500,
    "pycma": 450,
    "pymoo-de": 450,
    "pymoo-ga": 450,
    "pymoo-pso": 500,
    "nevergrad-de": 30,
    "nevergrad-twopointsde": 50,
    "nevergrad-pso": 150,
    "nevergrad-cma": 100,
    "nevergrad-oneplusone": 450,
    "nevergrad-ngopt": 120,
    "optuna-tpe": 700,
    "optuna-tpe on scores": 600,
    "optuna-random": 500,
    "optuna-cmaes": 500,
    "optuna-nsga2": 500,
}
QUICK: dict[str, Any] = {
    "corpus": {"de": 50, "pso": 70, "cma": 40},
    "effort": 0.15,
    "trials": 8,
    "epochs": 10,
    "windows_per_epoch": 4096,
}


class Schedule(Frozen):
    """How the paper's network is trained; the defaults are the paper's."""

    epochs: PositiveInt = 4000
    windows_per_epoch: PositiveInt | None = None
    """A random sample for each epoch, and a fixed one for validation; by default all."""
    loss: Literal["mse", "l1"] = "mse"


class Config(Schedule):
    forecaster: Literal["lstm", "transformer", "kbem", "lssvm", "ensemble"] = "lstm"
    encoding: EncodingName = "summary"
    window: PositiveInt | None = None
    horizon: PositiveInt | None = None
    """In generations, for ff, ffs and iela. A summary model forecasts every horizon."""
    settings: dict[str, int | float] = Field(default_factory=dict)
    """The forecaster's own, such as its width. A tuner leaves these alone."""
    tuner: Literal["sma", "qpso", "gqpso", "cqpso", "gcqpso", "random"] | None = None
    trials: PositiveInt = 36
    """The most settings that the tuner may try."""
    effort: PositiveFloat = 1.0
    """Scales the epochs of a summary model."""
    fine_tune: bool = True
    """With runs of your own, start from the shipped model where its architecture is the same."""
    corpus: dict[str, PositiveInt] = CORPUS
    """With no runs of your own: how many training runs to collect from each optimizer."""
    seed: NonNegativeInt = 0

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.encoding != "summary" and (
            self.forecaster != "lstm" or self.tuner or self.settings
        ):
            raise ValueError(
                f"the {self.encoding} encoding has the paper's LSTM as it was published; other "
                "forecasters, settings and tuners need the summary encoding"
            )
        return self

    @classmethod
    def assemble(cls, file: Path | None, quick: bool, options: dict[str, Any]) -> Self:
        """Options override the file, which overrides `quick`."""
        try:
            stored = tomllib.loads(file.read_text("utf-8-sig")) if file else {}
        except (OSError, ValueError) as error:
            raise ValueError(f"Cannot read the configuration {file}: {error}") from error
        given = {name: value for name, value in options.items() if value is not None}
        try:
            return cls.model_validate((QUICK if quick else {}) | stored | given)
        except ValidationError as error:
            faults = (
                f"{'.'.join(map(str, e['loc'])) or 'options'}: {e['msg']}" for e in error.errors()
            )
            raise ValueError(f"Invalid training configuration. {'; '.join(faults)}.") from None
