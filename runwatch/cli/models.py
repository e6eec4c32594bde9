"""`runwatch collect`, `train` and `evaluate`."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from runwatch import training
from runwatch.cli import common, logs
from runwatch.runs import Columns


def collect(
    problem: Annotated[str, Argument(help="bbob, cec2014, cec2011, or your module:function.")],
    out: Annotated[Path, Option(help="The run file to add to.")],
    optimizer: Annotated[
        list[str] | None, Option(help="Repeat for several.", show_default="scipy-de")
    ] = None,
    function: Annotated[
        list[int] | None, Option(help="The suite's numbers.", show_default="all")
    ] = None,
    dimension: Annotated[int | None, Option(show_default="10 for a suite")] = None,
    bounds: Annotated[
        list[str] | None,
        Option(metavar="LOW:HIGH", help="For your function; once, or for each variable."),
    ] = None,
    runs: Annotated[int, Option(help="Seeds for each optimizer on each problem.")] = 5,
    budget: Annotated[int, Option(help="Evaluations for each run.")] = 20_000,
    population: Annotated[int | None, Option(show_default="the optimizer's own")] = None,
    seed: int = 0,
    jobs: common.Jobs = -1,
    scheduler: common.Scheduler = None,
) -> None:
    """Run optimizers to their budgets, into a run file. Runs that it already holds are skipped."""
    added = training.collect(
        out,
        problem,
        optimizers=optimizer or ["scipy-de"],
        functions=function or (),
        dimension=dimension,
        bounds=[_pair(text) for text in bounds or ()],
        runs=runs,
        budget=budget,
        population=population,
        seed=seed,
        jobs=jobs,
        scheduler=scheduler,
        progress=True,
    )
    print(f"Added {added} runs to {out}.")


def _pair(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(":"))
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not LOW:HIGH, as in --bounds=-5:5") from None
    return low, high


@logs.with_column_options
@logs.naming_the_columns()
def train(
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the model.")],
    runs: Annotated[
        list[Path] | None, Argument(help="Your runs. With none, a corpus is collected.")
    ] = None,
    encoding: Annotated[
        str | None, Option(help="summary, ff, ffs or iela.", show_default="summary")
    ] = None,
    forecaster: Annotated[
        str | None, Option(help="lstm, transformer, kbem, lssvm or ensemble.", show_default="lstm")
    ] = None,
    tuner: Annotated[str | None, Option(help="sma, qpso, gqpso, cqpso, gcqpso or random.")] = None,
    window: Annotated[int | None, Option(help="Steps that the model looks back.")] = None,
    horizon: Annotated[int | None, Option(help="Generations ahead, for ff, ffs and iela.")] = None,
    seed: int | None = None,
    config: Annotated[Path | None, Option(metavar="FILE.toml", help="Further settings.")] = None,
    quick: Annotated[bool, Option("--quick", help="A rough model within a minute.")] = False,
    device: Annotated[str, Option(help="Where torch trains, such as cuda.")] = "cpu",
    cache: Annotated[
        Path | None, Option(metavar="DIR", help="Keep the collected corpus here.")
    ] = None,
    jobs: common.Jobs = -1,
    scheduler: common.Scheduler = None,
    maximize: logs.Direction = None,
    *,
    columns: Columns,
) -> None:
    """Train, calibrate and export a model. Run it again after an interruption and it resumes."""
    result = training.train(
        runs or (),
        out=out,
        config=config,
        quick=quick,
        device=device,
        maximize=maximize,
        columns=columns,
        cache=cache,
        jobs=jobs,
        scheduler=scheduler,
        progress=True,
        encoding=encoding,
        forecaster=forecaster,
        tuner=tuner,
        window=window,
        horizon=horizon,
        seed=seed,
    )
    print(result)


@logs.with_column_options
@logs.naming_the_columns()
def evaluate(
    model: Annotated[str, Argument(help='A model folder, or "shipped".')],
    runs: Annotated[list[Path], Argument(help="Run files, tables, or other tools' logs.")],
    atol: common.Atol = None,
    rtol: common.Rtol = None,
    as_json: common.AsJson = False,
    maximize: logs.Direction = None,
    *,
    columns: Columns,
) -> None:
    """Measure a model's forecasts against baselines, their calibration, and its stops."""
    result = training.evaluate(
        model, runs, atol=atol, rtol=rtol, maximize=maximize, columns=columns
    )
    print(json.dumps(result.to_dict(), indent=1) if as_json else result)
