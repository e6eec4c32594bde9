"""The options with which every command reads logs."""

import inspect
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Annotated, Any

import typer

from runwatch.common.types import STATED_KINDS
from runwatch.display.text import printable
from runwatch.runs import Columns


def _option(*names: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel="Reading logs")


def _column(holds: str) -> Any:
    return _option(help=f"The column with {holds}.", metavar="NAME|NUMBER")


Direction = Annotated[
    bool | None, _option("--maximize/--minimize", help="For logs that give no direction.")
]
OptimizerKind = Annotated[
    str | None,
    _option(
        help="The optimizer that wrote the log. With it, runwatch can stop sooner.",
        metavar="|".join(STATED_KINDS),
    ),
]


def _columns(
    value_column: Annotated[str | None, _column("the objective's values")] = None,
    generation_column: Annotated[str | None, _column("the generation")] = None,
    run_column: Annotated[str | None, _column("the name of the run")] = None,
    evaluations_column: Annotated[str | None, _column("the count of evaluations")] = None,
    position_column: Annotated[list[str] | None, _column("one variable; repeat for each")] = None,
    violation_column: Annotated[str | None, _column("a constraint, kept if 0 or less")] = None,
    pattern: Annotated[
        str | None,
        _option(help="Read lines whose named groups are the columns.", metavar="REGEX"),
    ] = None,
) -> Columns:
    roles = value_column, generation_column, run_column, evaluations_column
    return Columns(*roles, position_column or (), violation_column, pattern)


def with_column_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show the command's keyword parameter `columns` to typer as one option for each column."""
    options, signature = inspect.signature(_columns).parameters, inspect.signature(command)

    @wraps(command)
    def run(**arguments: Any) -> None:
        columns = _columns(**{name: arguments.pop(name) for name in options})
        command(**arguments, columns=columns)

    own = [parameter for name, parameter in signature.parameters.items() if name != "columns"]
    parameters = [*own, *options.values()]
    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr)


@contextmanager
def naming_the_columns() -> Iterator[None]:
    """Print the reader's notes, for a command whose own result does not hold them."""
    logger, handler = logging.getLogger("runwatch.logs"), _Notes()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
