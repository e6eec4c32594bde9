"""Options and output that several commands share."""

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from runwatch.common.errors import RunwatchError
from runwatch.display.text import printable

Atol = Annotated[float | None, typer.Option(help="Absolute tolerance.")]
Rtol = Annotated[float | None, typer.Option(help="Tolerance relative to the best value.")]
Risk = Annotated[float, typer.Option(help="The share of runs that may stop too soon.")]
ModelFolder = Annotated[Path | None, typer.Option(help="A model folder.")]
Budget = Annotated[
    int | None, typer.Option(min=1, help="The evaluations that the whole run may take.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Jobs = Annotated[int, typer.Option(help="Local processes; -1 for one on each core.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to work on.")
]


def print_error(error: Exception) -> None:
    print("Error:", *map(printable, str(error).splitlines()), file=sys.stderr)


def with_plain_errors(command: Callable[..., None]) -> Callable[..., None]:
    """Bad input gets its message, and no traceback."""

    @wraps(command)
    def run(*args: Any, **kwargs: Any) -> None:
        try:
            return command(*args, **kwargs)
        except BrokenPipeError:
            raise  # typer ends quietly, as a command before `head` should.
        except (RunwatchError, ValueError, OSError) as error:
            print_error(error)
        raise typer.Exit(1)

    return run


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for number, name in enumerate(header):
        table.add_column(name, justify="right" if number else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 160).print(table)
