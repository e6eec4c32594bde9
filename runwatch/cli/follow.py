"""`runwatch follow`."""

import json
import math
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated, Any, BinaryIO, TextIO

import typer
from typer.core import TyperCommand

from runwatch import Stop
from runwatch.cli import common, logs
from runwatch.common.errors import checked_kind
from runwatch.common.json import plain
from runwatch.display.text import printable
from runwatch.model.graph import load_model
from runwatch.runs import Columns
from runwatch.runs._follow import Follower, Status, Verdict
from runwatch.runs._sources import GrowingFile, Pipe, Source
from runwatch.runs.logs.reader import LogReader

EXIT_CODES = {Verdict.STOP: 0, Verdict.ENDED: 3, Verdict.BUDGET: 4}
"""Errors have 1, and mistakes in the options 2."""

_STANDARD_INPUT = "-"


class FollowCommand(TyperCommand):
    """A job that writes to a closed pipe is killed, so only a stop may end the reading early."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        is_piped = _STANDARD_INPUT in args and not sys.stdin.isatty()
        try:
            return super().parse_args(ctx, args)
        except Exception as error:
            if is_piped and not isinstance(error, typer.Exit):
                common.print_error(error)
                Pipe(_raw(sys.stdin), _raw(sys.stdout)).drain()
            raise

    def invoke(self, ctx: Any) -> None:
        if str(ctx.params["log"]) != _STANDARD_INPUT:
            return super().invoke(ctx)
        ctx.obj = Pipe(_raw(sys.stdin), _raw(sys.stderr if ctx.params["as_json"] else sys.stdout))
        try:
            return super().invoke(ctx)
        except Exception as error:
            if not isinstance(error, typer.Exit):
                common.print_error(error)  # The traceback has to wait for the end of the job.
            ctx.obj.drain()
            raise


@logs.with_column_options
def follow(
    context: typer.Context,
    log: Annotated[Path, typer.Argument(help="A log that may not exist yet, or - for a pipe.")],
    atol: common.Atol = None,
    rtol: common.Rtol = None,
    risk: common.Risk = 0.05,
    budget: common.Budget = None,
    model: common.ModelFolder = None,
    idle: Annotated[
        float | None,
        typer.Option(min=0, metavar="SECONDS", help="End once the log has not grown for so long."),
    ] = None,
    every: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="The least time between two lines.")
    ] = 5,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON lines.")] = False,
    kind: logs.OptimizerKind = None,
    maximize: logs.Direction = None,
    *,
    columns: Columns,
) -> None:
    """Forecast a running job from its log. Exits with 0 only when the verdict is "stop".

    The other codes: 1 an error, 2 wrong options, 3 the input has ended, 4 the budget is spent.
    """
    stop, pipe = Stop(atol=atol, rtol=rtol, risk=risk), context.obj
    output = sys.stderr if pipe and not as_json else sys.stdout
    with _source(log, pipe) as source:
        reader = LogReader(source.name, columns, maximize)
        follower = Follower(reader, stop, load_model(model), budget, checked_kind(kind))
        shown: set[str] = set()
        for status in _news(follower.follow(source, math.inf if idle is None else idle), every):
            lines = [_as_json(status)] if as_json else _in_words(status, shown)
            print(*map(printable, lines), sep="\n", file=output, flush=True)
    if code := EXIT_CODES[status.verdict]:
        raise typer.Exit(code)


@contextmanager
def _source(log: Path, pipe: Pipe | None) -> Iterator[Source]:
    if pipe:
        yield pipe
    elif log.exists() and not log.is_file():
        raise ValueError(f"{log} is no regular file. Name the log itself, or pipe it in with -.")
    else:
        with closing(GrowingFile(log)) as file:
            yield file


def _raw(stream: TextIO) -> BinaryIO:
    """Unbuffered, since Python cannot exit while a thread holds a buffer's lock."""
    return getattr(stream.buffer, "raw", stream.buffer)


def _news(statuses: Iterable[Status], every: float) -> Iterator[Status]:
    """The verdict, and before it each change, at most so often."""
    latest, due = None, -math.inf
    for status in statuses:
        progress = status.message, status.evaluations, status.generations
        is_due = progress != latest and time.monotonic() >= due
        if is_due or status.verdict is not Verdict.CONTINUE:
            latest, due = progress, time.monotonic() + every
            yield status


def _in_words(status: Status, shown: set[str]) -> Iterator[str]:
    for note in status.notes:
        # A note that only counts on is said once.
        if (topic := note.partition(": ")[0]) not in shown:
            shown.add(topic)
            yield f"runwatch: {note}"
    if status.generations:
        budget = f" of {status.budget:,}" if status.budget else ""
        best = "none yet" if status.best_value is None else f"{status.best_value:.10g}"
        yield (
            f"runwatch: {status.evaluations:,}{budget} evaluations, "
            f"{'highest' if status.maximize else 'lowest'} value {best}, "
            f"likely further gain {status.forecast}"
        )
    if status.message:
        verdict = "" if status.verdict is Verdict.CONTINUE else f"{status.verdict}: "
        yield f"runwatch: {verdict}{status.message}."


def _as_json(status: Status) -> str:
    forecast, gain = status.forecast, None
    if forecast and forecast.known:
        gain = forecast.to_dict(status.tolerance or 0.0)
    return json.dumps(plain(vars(status) | {"forecast": gain}))
