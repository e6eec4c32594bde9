"""Append a run to a run file while it happens."""

import logging
import os
import sqlite3
import time
import weakref
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runwatch.common.checkpoint import saved
from runwatch.common.errors import RunFileError
from runwatch.common.json import dumps
from runwatch.common.types import PathLike, Settings
from runwatch.core.generation import Generation
from runwatch.core.signal import Ending, Reason
from runwatch.core.state import RunState
from runwatch.runs._file import pack, prepare, transaction, write_run

_SECONDS_BETWEEN_WRITES = 1.0
_SIGNALS_PER_SECOND = 1000
"""Each write holds all signals, so a run with more than this is written less often."""
_NUMBERS_BETWEEN_WRITES = 2_000_000


@saved
@dataclass
class Journal:
    """What a run has produced, and how much of it is in the file."""

    path: Path
    host: str
    run: RunState
    name: str = ""
    problem: str = ""
    reason: Reason = Reason.RUNNING
    settings: Settings | None = None
    restarts: list[int] = field(default_factory=list)
    pending: list[Generation] = field(default_factory=list)
    id: int | None = None
    chunks: int = 0
    written: object = None
    process: int = 0
    """Where the run goes on. A forked child inherits the journal, and must leave it alone."""
    is_held: bool = False
    replaces: bool = False
    """Whether the file's chunks under this id are those of an earlier attempt at the run."""

    def flush(self) -> None:
        if self.process != os.getpid() or self.is_held:
            return
        run = self.run
        best_x = dumps(run.best_x)
        progress = run.evaluations, self.reason, len(run.signals), best_x
        if not run.evaluations or (not self.pending and progress == self.written):
            return
        fields = {
            **{name: getattr(self, name) for name in ("name", "host", "problem", "reason")},
            **{
                name: getattr(run, name)
                for name in ("maximize", "budget", "evaluations", "best_value")
            },
            "censored": not (self.reason is Reason.BUDGET or run.is_spent),
            "settings": dumps(
                {**(self.settings or {}), **({"kind": run.kind} if run.kind else {})}
            ),
            "best_x": best_x,
            "restarts": dumps(self.restarts),
            "signals": dumps(run.signals),
        }
        chunk = pack(self.pending) if self.pending else None
        with transaction(self.path, write=True) as database:
            if self.replaces:
                database.execute("DELETE FROM chunks WHERE run = ?", (self.id,))
            own_id = write_run(database, self._own_id(database), fields, chunk)
        self.id, self.chunks = own_id, self.chunks + (chunk is not None)
        self.pending, self.written, self.replaces = [], progress, False

    def _own_id(self, database: sqlite3.Connection) -> int | None:
        """A run resumed from a checkpoint forks if the original went on past that checkpoint."""
        query = "SELECT count(*) FROM chunks WHERE run = ?"
        if self.id is None or database.execute(query, (self.id,)).fetchone()[0] == self.chunks:
            return self.id
        fork = write_run(database, None, {"host": self.host}, None)
        self.chunks = database.execute(
            "INSERT INTO chunks SELECT ?, number, generations FROM chunks "
            "WHERE run = ? AND number < ?",
            (fork, self.id, self.chunks),
        ).rowcount
        return fork

    def flush_at_last(self) -> None:
        try:
            if self.pending:
                self.flush()
        except RunFileError as error:
            logging.getLogger("runwatch").warning("The end of a run was not recorded. %s", error)


@saved
class Recorder:
    def __init__(self, path: PathLike, host: str, run: RunState) -> None:
        self.__setstate__(Journal(prepare(path), host, run))

    def generation(self, generation: Generation, run: RunState) -> None:
        journal = self._journal
        journal.process = os.getpid()
        journal.settings = journal.settings or run.settings
        if len(run.searches) > len(journal.restarts) + 1:
            journal.restarts.append(run.generations - 1)
        journal.pending.append(generation)
        positions = generation.positions
        self._numbers += len(generation.values) if positions is None else positions.size
        if time.monotonic() >= self._due or self._numbers > _NUMBERS_BETWEEN_WRITES:
            self._flush()

    def sync(self, run: RunState, ending: Ending) -> None:
        self._journal.reason = ending.reason
        self._flush()

    def hold(self) -> None:
        """Write nothing until `release`."""
        self._journal.is_held = True

    def release(self, in_place_of: int | None = None) -> None:
        journal, self._due = self._journal, 0.0
        journal.is_held = False
        if in_place_of is not None:
            journal.id, journal.replaces = in_place_of, True

    def _flush(self) -> None:
        self._journal.flush()
        pause = max(_SECONDS_BETWEEN_WRITES, len(self._journal.run.signals) / _SIGNALS_PER_SECOND)
        self._due, self._numbers = time.monotonic() + pause, 0

    def __getstate__(self) -> Journal:
        with suppress(RunFileError):  # The checkpoint then carries what is not yet written.
            self._flush()
        return self._journal

    def __setstate__(self, journal: Any) -> None:
        self._journal: Journal = journal
        journal.process, journal.is_held = os.getpid(), False
        self._due, self._numbers = 0.0, 0
        # A loop that is simply left, by break or Ctrl-C, still gets its last generations written.
        weakref.finalize(self, journal.flush_at_last)
