"""The small tables of a report, as cells that the terminal and the page both show."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from runwatch.core.advice import Advice
from runwatch.core.hindsight import WhatIf
from runwatch.core.signal import Reason

_UNITS = {"d": 86_400, "h": 3600, "min": 60}


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def lines(self) -> Iterator[str]:
        widths = [max(map(len, column)) for column in zip(self.header, *self.rows, strict=True)]
        for row in (self.header, *self.rows):
            yield f"  {'   '.join(map(str.rjust, row, widths, strict=True))}".rstrip()


def duration(seconds: float) -> str:
    """To two digits, which is all that an estimate has."""
    unit, size = next((pair for pair in _UNITS.items() if seconds >= 1.5 * pair[1]), ("s", 1))
    return f"{float(f'{seconds / size:.2g}'):g} {unit}" if seconds >= 1 else "<1 s"


def tolerance_in_words(atol: float | None, rtol: float | None) -> str:
    """As the options would be written."""
    return ", ".join(
        f"{name}={np.format_float_scientific(value, trim='-', exp_digits=1)}"
        if 0 < value <= 0.01
        else f"{name}={value:g}"
        for name, value in {"atol": atol, "rtol": rtol}.items()
        if value is not None
    )


def gains(report: Advice) -> Table | None:
    """Is more worth it? Shown only if it probably is."""
    is_open = report.reason is Reason.RUNNING and report.is_likely_to_gain
    if not ((is_open or report.still_improving) and report.forecasts):
        return None
    columns = {
        "more evaluations": [f"{each.evaluations:,.0f}" for each in report.forecasts],
        "time": [duration(report.seconds_for(each.evaluations) or 0) for each in report.forecasts],
        "likely gain": [f"{each.quantile(0.5):.2g}" for each in report.forecasts],
        "80% within": [f"{f.quantile(0.1):.2g} to {f.quantile(0.9):.2g}" for f in report.forecasts],
    }
    if (report.seconds_for(report.forecasts[-1].evaluations) or 0) < 1:
        del columns["time"]
    return Table(list(columns), list(zip(*columns.values(), strict=True)))


def tolerances(report: Advice) -> Table | None:
    """Which tolerance? Shown only if one of them would have stopped the run."""
    if not any(each.stopped_at for each in report.tolerances):
        return None
    rows = [
        (tolerance_in_words(each.atol, each.rtol), *_outcome(each, report.evaluations))
        for each in report.tolerances
    ]
    return Table(("tolerance", "stop after", "saved", "lost", ""), rows)


def parameters(report: Advice) -> Table | None:
    rows = [] if report.best_x is None else list(_named("", report.best_x))
    return Table(("parameter", "value"), rows) if rows else None


def _outcome(what_if: WhatIf, evaluations: int) -> tuple[str, ...]:
    if what_if.stopped_at is None:
        return "no stop", "", "", ""
    saved, verdict = f"{what_if.saved / evaluations:.0%}", "premature" * what_if.premature
    return f"{what_if.stopped_at:,}", saved, f"{what_if.lost:.2g}", verdict


def _named(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """The leaves of a point, which hosts nest in mappings, sequences and arrays."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        for key, part in value.items():
            yield from _named(f"{name}.{key}" if name else str(key), part)
    elif isinstance(value, list | tuple):
        for index, part in enumerate(value):
            # Names need no index before them, as with nevergrad's (args, kwargs).
            is_named = not name and isinstance(part, Mapping)
            yield from _named("" if is_named else f"{name or 'x'}[{index}]", part)
    else:
        yield name or "x", f"{value:.10g}" if isinstance(value, float) else str(value)
