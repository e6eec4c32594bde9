"""The reader behind `follow`, `replay`, `train` and `evaluate`."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from runwatch.common.errors import RunFileError
from runwatch.common.types import Array
from runwatch.runs._batch import Batch
from runwatch.runs.logs.columns import Columns
from runwatch.runs.logs.direction import Trend
from runwatch.runs.logs.grouping import Grouper
from runwatch.runs.logs.layout import Layout
from runwatch.runs.logs.rows import Rows, steps
from runwatch.runs.logs.scout import Scout
from runwatch.runs.logs.text import Lines, fault

_SUMMARIES = ("total", "sum", "mean", "average")


class LoggedRun:
    """One run of a log. Its generations wait here until they are taken."""

    def __init__(self, label: str, first_line: int, grouper: Grouper) -> None:
        self.label, self.first_line = label, first_line
        self.grouper, self.trend = grouper, Trend()
        self.rows = 0
        self.latest: Rows | None = None
        self._ready: list[Batch] = []

    def add(self, rows: Rows) -> None:
        self.rows, self.latest = self.rows + len(rows), rows[-1:]
        self._keep(self.grouper.add(rows))

    def close(self) -> None:
        self._keep(self.grouper.close())

    def take(self) -> Batch | None:
        ready, self._ready = self._ready, []
        return Batch.joined(ready) if ready else None

    def _keep(self, batch: Batch | None) -> None:
        if batch is not None:
            self.trend.add(batch)
            self._ready.append(batch)


class LogReader:
    """Feed it a log's bytes, cut anywhere, and take the generations from its `runs`."""

    def __init__(self, source: str, columns: Columns, maximize: bool | None = None) -> None:
        self.source, self._maximize = source, maximize
        self.runs: list[LoggedRun] = []
        self.layout: Layout | None = None
        self.scout = Scout(source, columns, bool(maximize))
        self._lines = Lines(source)
        self._open: dict[str, LoggedRun] = {}
        self._cut_line = 0
        self._is_new_file = self._starts_inside_a_line = False

    def feed(self, data: bytes) -> None:
        self._read(self._lines.feed(data))

    def begin_new_file(self) -> None:
        """After a rotation or truncation. The run goes on if its counts do."""
        self._starts_inside_a_line = bool(self._lines.unfinished)
        self._lines, self._is_new_file = Lines(self.source), True
        if self.layout:
            self.layout.next_line = 1
            self.layout.section += 1

    def close(self) -> None:
        """The log has ended: its last line and its last generation are as whole as they get."""
        self._read(self._lines.feed(b"", final=True))
        if self._lines.last_line.strip():
            self._read_last_line()
        if self.layout is None and self.scout.has_text:
            self._begin(self.scout.last_resort(), "")
        for run in self._open.values():
            run.close()
        last = self.runs[-1] if len(self.runs) > 1 else None
        if last and last.rows == 1 and last.label.lower() in _SUMMARIES:
            cause = f"'{last.label}' is a summary, not a run. Remove that row."
            raise fault(self.source, last.first_line, cause)

    @property
    def maximize(self) -> bool:
        """A log that gives no direction is minimised, unless the user says otherwise."""
        stated = self.layout.format.maximize if self.layout else None
        return agreed_direction(self.source, stated, self._maximize)

    @property
    def may_begin_a_run(self) -> bool:
        """Whether the next row decides if the latest run is over."""
        return self._is_new_file or bool(self.layout and self.layout.below_header)

    def check_direction(self, run: LoggedRun, name: str) -> None:
        """Ask, where nobody has given a direction and the values cast doubt on minimising."""
        assert self.layout is not None
        if self.layout.format.maximize is not None or self._maximize is not None:
            return
        roles = self.layout.roles
        is_extreme = "min" in roles.names[roles.value]  # Of a population: its worst, if maximised.
        if run.trend.rises or (is_extreme and run.trend.ends_higher):
            raise RunFileError(
                f"The values of {name} rise, and the log gives no direction. "
                "Pass --maximize or --minimize."
            )

    def latest_run(self) -> LoggedRun:
        """Forget the runs that it has followed. Runs side by side have no latest."""
        if len(self._open) > 1 and self.layout and not self.layout.format.runs:
            raise RunFileError(
                f"{self.source} holds several runs, and one verdict cannot speak for them all. "
                "Give each its own log. If they are one run, pass --run-column none."
            )
        del self.runs[:-1]
        return self.runs[0]

    def notes(self, run: LoggedRun) -> Iterator[str]:
        assert self.layout is not None
        yield f"Columns used: {self.layout.roles}."
        if run.latest and run.latest.is_feasible is not None and run.latest.is_feasible[0]:
            yield f"The run has constraints, so its values are {self.layout.format.feasible!r}."
        if run.grouper.counts_per_generation:
            yield "The log counts the evaluations of each generation, and they were added up."
        if run.grouper.is_uncounted:
            yield "The log does not count evaluations, so each generation counts as one."
        yield from self.layout.notes()
        if self._cut_line:
            yield f"Line {self._cut_line} has no end and looks cut short, so it was left out."

    def _read(self, text: str) -> None:
        if text and self._starts_inside_a_line:
            text, self._starts_inside_a_line = text[text.index("\n") :], False
        start = 0
        while self.layout is None and start < len(text):
            line, start = text[start : (end := text.index("\n", start))], end + 1
            if layout := self.scout.see(line):
                return self._begin(layout, text[start:])
        if self.layout and text:
            self._distribute(self.layout.read(text))
        return None

    def _begin(self, layout: Layout, rest: str) -> None:
        self.layout = layout
        self._read(self.scout.lines_from(layout.next_line) + rest)

    def _read_last_line(self) -> None:
        line = self._lines.last_line + "\n"
        if self.layout is None or not self.runs:
            return self._read(line)
        number, is_cut = self.layout.next_line, self._lines.looks_cut(self.layout.delimiter)
        try:
            rows = None if is_cut else self.layout.read(line)
        except RunFileError:
            rows = None
        if rows is None:
            self._cut_line = number
            return None
        return self._distribute(rows)

    def _distribute(self, rows: Rows) -> None:
        """Hand each row to its run."""
        if not len(rows):
            return
        if rows.run is None:
            self._extend("", rows)
        else:
            import pandas as pd

            codes, labels = pd.factorize(rows.run)
            merged, labels = pd.factorize(np.array([label.strip() for label in labels], object))
            codes = merged[codes]
            members = np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum()[:-1])
            known = len(self.runs)
            for label, chosen in zip(labels, members, strict=True):
                self._extend(label, rows[chosen])
            self.runs[known:] = sorted(self.runs[known:], key=lambda run: run.first_line)
        self._is_new_file = False

    def _extend(self, label: str, rows: Rows) -> None:
        run = self._open.get(label)
        begins, overrules = self._beginnings(run.latest if run else None, rows)
        for start, end in pairwise([*np.union1d(np.flatnonzero(begins | overrules), 0), len(rows)]):
            if run and overrules[start] and not begins[start]:
                self.runs.remove(run)
            if run is None or begins[start] or overrules[start]:
                run = self._new_run(label, rows.lines[start])
            run.add(rows[start:end])

    def _beginnings(self, latest: Rows | None, rows: Rows) -> tuple[Array, Array]:
        """Which rows begin a run, and which show that all of their run's were infeasible."""
        before = latest or rows[:1]
        overrules = np.zeros(len(rows), bool)
        if rows.is_feasible is not None and before.is_feasible is not None:
            overrules = steps(np.greater, rows.is_feasible, before.is_feasible)
        role = "evaluations" if rows.generation is None else "generation"
        may_begin = steps(np.greater, rows.section, before.section)
        if (counts := getattr(rows, role)) is not None:
            return may_begin & steps(np.less, counts, getattr(before, role)), overrules
        begins = np.zeros(len(rows), bool)
        begins[0] = self._is_new_file
        assert self.layout is not None
        repeats = may_begin & ~begins
        if self.layout.has_headers and rows.run is None and repeats.any():
            raise fault(
                self.source,
                rows.lines[repeats.argmax()],
                "the header was repeated above this row, and no column shows whether a new run "
                "begins. Name a count with --generation-column or --evaluations-column, or split "
                "the file, or remove the repeated header.",
            )
        return begins, overrules

    def _new_run(self, label: str, line: int) -> LoggedRun:
        assert self.layout is not None
        if label in self._open:
            self._open[label].close()
        grouper = Grouper(self.source, logs_every_gain=not self.layout.format.is_console)
        self._open[label] = run = LoggedRun(label, line, grouper)
        self.runs.append(run)
        return run


def agreed_direction(name: str, stated: bool | None, given: bool | None) -> bool:
    if stated is not None and given not in (None, stated):
        direction = "maximised" if stated else "minimised"
        raise RunFileError(f"{name} was {direction}. Leave out --maximize and --minimize.")
    return bool(stated or given)
