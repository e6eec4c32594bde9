"""Judge a run from its log, while the log grows."""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum

from runwatch.common.types import Kind
from runwatch.core.engine import Engine
from runwatch.core.ledger import Ledger
from runwatch.core.plan import Plan
from runwatch.core.signal import Signal
from runwatch.core.state import RunState, Terms
from runwatch.model.forecast import Forecast
from runwatch.model.graph import Model
from runwatch.policies import Stop
from runwatch.runs._sources import Source
from runwatch.runs.logs.reader import LoggedRun, LogReader


class Verdict(StrEnum):
    CONTINUE = "continue"
    STOP = "stop"
    ENDED = "ended"
    BUDGET = "budget"


@dataclass(frozen=True)
class Status:
    verdict: Verdict = Verdict.CONTINUE
    message: str = ""
    evaluations: int = 0
    generations: int = 0
    budget: int | None = None
    best_value: float | None = None
    maximize: bool = False
    tolerance: float | None = None
    forecast: Forecast | None = None
    """Of the gain until the end of the budget."""
    notes: tuple[str, ...] = ()


class _StandingStop:
    """Keeps `Stop`'s signal only for as long as the log does not refute it.

    A log may be hours ahead of the row at which a live run would have been stopped.
    """

    def __init__(self, stop: Stop) -> None:
        self._stop, self.terms = stop, stop.terms
        self._signal: Signal | None = None
        self._refuted_below = -math.inf

    def decide(self, run: RunState) -> None:
        if self.signal(run) is None and (signal := self._stop.decide(run)):
            self._signal = replace(signal, evaluations=run.evaluations)
            self._refuted_below = run.lowest - (signal.tolerance or 0.0)

    def signal(self, run: RunState, unseen: Iterable[float] = ()) -> Signal | None:
        """`unseen` are the values of a generation that is not complete yet."""
        lowest = min([run.lowest, *map(run.ledger.signed, unseen)])
        return self._signal if lowest >= self._refuted_below else None


def _hints(run: RunState) -> Iterator[str]:
    if run.kind is None and len(run.search.trace) and run.search.view == "best":
        yield (
            "The log shows only the best value, and some optimizers gain again after a long "
            "pause. Name yours with --kind, and the stop can come much sooner."
        )


class Follower:
    """Follows the latest run of a log."""

    def __init__(
        self,
        reader: LogReader,
        stop: Stop,
        model: Model,
        budget: int | None,
        kind: Kind | None = None,
    ) -> None:
        self._reader, self._stop, self._model, self._budget = reader, stop, model, budget
        self._kind = kind
        self._logged: LoggedRun | None = None
        self._engine: Engine | None = None
        self._policy = _StandingStop(stop)

    def follow(self, source: Source, idle: float = math.inf) -> Iterator[Status]:
        """A status after every poll. Only the last has a verdict other than "continue"."""
        status, grown_at = self._status(), time.monotonic()
        while status.verdict is Verdict.CONTINUE:
            if self._catch_up(source):
                status, grown_at = self._status(), time.monotonic()
            if status.verdict is not Verdict.STOP:
                if source.has_ended:
                    status = self._last_status("the input has ended")
                elif self._is_spent or time.monotonic() - grown_at >= idle:
                    message = f"the log has not grown for {idle:g} seconds"
                    status = self._last_status(message)
            yield status
            if status.verdict is Verdict.CONTINUE:
                source.wait()

    def _catch_up(self, source: Source) -> bool:
        """Read all there is before judging, and say whether there was anything."""
        has_grown = False
        for data in source.poll():
            if data is None:
                self._reader.begin_new_file()
            else:
                self._reader.feed(data)
                self._take()
            has_grown = True
        return has_grown

    def _take(self) -> None:
        reader = self._reader
        if not reader.runs:
            return
        logged = reader.latest_run()
        if logged is not self._logged:
            self._logged, self._engine = logged, None
            self._policy = _StandingStop(self._stop)
        if (batch := logged.take()) is None:
            return
        if self._engine is None:
            assert reader.layout is not None
            plan = Plan.of([self._policy], frozenset(), Terms())
            ledger = Ledger(reader.maximize, self._budget, is_binding=False)
            kind = self._kind or reader.layout.format.kind
            self._engine = Engine(reader.source, plan, self._model, ledger, kind)
        batch.show_to(self._engine)

    @property
    def _is_spent(self) -> bool:
        if self._budget is None or self._logged is None:
            return False
        return self._logged.grouper.evaluations >= self._budget or bool(
            self._engine and self._engine.run.is_spent
        )

    def _status(self) -> Status:
        reader, logged, engine = self._reader, self._logged, self._engine
        if reader.layout is None or logged is None:
            is_unknown = reader.layout is None and reader.scout.has_text
            cause = f" So far: {reader.scout.question()}" if is_unknown else ""
            return Status(message=f"waiting for rows in {reader.source}.{cause}".removesuffix("."))
        notes = tuple(reader.notes(logged))
        if engine is None:
            return Status(message=f"too early to say, with {logged.rows:,} rows read", notes=notes)
        reader.check_direction(logged, reader.source)
        run = engine.run
        status = Status(
            evaluations=run.evaluations,
            generations=run.generations,
            budget=run.budget,
            best_value=run.best_value,
            maximize=run.maximize,
            tolerance=run.tolerance(),
            forecast=run.forecast(),
            notes=(*notes, *self._stop.notes(run), *_hints(run), *engine.faults.values()),
        )
        signal = self._policy.signal(run, logged.grouper.held_values)
        if signal is None or engine.faults or reader.may_begin_a_run:
            return status
        reader.layout.check()
        message = f"after {signal.evaluations:,} evaluations, {signal.message}"
        return replace(status, verdict=Verdict.STOP, message=message)

    def _last_status(self, cause: str) -> Status:
        self._reader.close()
        self._take()
        status = self._status()
        if status.verdict is Verdict.STOP:
            return status
        if self._is_spent:
            cause = f"the budget of {self._budget:,} evaluations was spent"
        verdict = Verdict.BUDGET if self._is_spent else Verdict.ENDED
        return replace(status, verdict=verdict, message=cause)
