"""A job is the evaluations of one objective from one first point. docs/formats.md describes it.

A transaction for each evaluation would be slow, and workers would queue for it. So every thread
appends to a spool of its own, which no kill can undo, and the run moves the spools into the file.
"""

import json
import os
import sqlite3
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4

from runwatch.runs._file import add_job_tables, transaction, write_run

Entry = dict[str, Any]

_SPOOL, _LOCK = ".jsonl", "lock"
_KNOWN_INPUTS: dict[str, set[str]] = {}


@dataclass(frozen=True)
class Spool:
    """It travels to the workers."""

    stem: str

    @property
    def known_inputs(self) -> set[str]:
        """Those that this process has already written to it."""
        return _KNOWN_INPUTS.setdefault(self.stem, set())

    def write(self, entry: Entry) -> None:
        """The line break in front parts it from anything that was cut short."""
        path = f"{self.stem}-{os.getpid()}-{threading.get_ident()}{_SPOOL}"
        with open(path, "ab") as file:
            file.write(f"\n{json.dumps(entry)}\n".encode())


@dataclass
class Job:
    path: Path
    host: str
    first: str
    """The key of its first evaluation."""
    setup: dict[str, str]
    """What the first point depends on, to tell the user what differs."""
    objective: dict[str, str]
    id: str = field(default_factory=lambda: uuid4().hex[:12])
    finished: bool = False
    _lock: sqlite3.Connection | None = None
    _read_up_to: dict[Path, int] = field(default_factory=dict)
    _handed_out: set[str] = field(default_factory=set)

    @property
    def folder(self) -> Path:
        return self.path.with_name(f"{self.path.name}-{self.id}")

    @property
    def is_taken(self) -> bool:
        return self._lock is not None

    def take(self) -> bool:
        """False if it runs elsewhere. SQLite's lock is portable, and dies with its process."""
        self.folder.mkdir(exist_ok=True)
        lock = sqlite3.connect(
            self.folder / _LOCK, timeout=0, isolation_level=None, check_same_thread=False
        )
        try:
            lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.OperationalError:
            lock.close()
            return False
        self._lock, stem = lock, str(self.folder / uuid4().hex[:8])
        # The run's own spool is read last, since it says which value the host really got.
        self.spool, self.workers_spool = Spool(f"{stem}-run"), Spool(f"{stem}-helper")
        return True

    def is_running(self) -> bool:
        if not self.folder.exists():
            return False
        is_free = self.take()
        self._unlock()
        return not is_free

    def release(self) -> None:
        try:
            self.save()
            for spool in self._read_up_to:
                spool.unlink(missing_ok=True)
            self._read_up_to = {}
        finally:
            self._unlock()
        with suppress(OSError):
            (self.folder / _LOCK).unlink()
            self.folder.rmdir()

    def insert(self, database: sqlite3.Connection) -> None:
        row = self.id, self.host, self.first, json.dumps(self.setup), json.dumps(self.objective)
        database.execute("INSERT INTO jobs VALUES (?, ?, ?, ?, ?, 0, '[]')", row)
        self.take()

    def save(self) -> None:
        """Move what the spools have gained into the run file."""
        rows, ends = [], {}
        for spool in sorted(self.folder.glob(f"*{_SPOOL}")):
            entries, ends[spool] = _entries(spool, self._read_up_to.get(spool, 0))
            for entry in entries:
                self.note_inputs(entry.pop("inputs", {}))
                key = entry.pop("key", None) or self._hand_out(entry.pop("keys"))
                rows.append((self.id, key, json.dumps(entry)))
        with transaction(self.path, write=True) as database:
            database.executemany("INSERT OR REPLACE INTO evaluations VALUES (?, ?, ?)", rows)
            row = json.dumps(self.objective), self.finished, self.id
            database.execute("UPDATE jobs SET objective = ?, finished = ? WHERE id = ?", row)
        self._read_up_to |= ends

    def evaluations(self) -> dict[str, str]:
        with transaction(self.path) as database:
            query = "SELECT key, entry FROM evaluations WHERE job = ?"
            return dict(database.execute(query, (self.id,)).fetchall())

    def run(self, number: int) -> int:
        """The id of the run that a script makes of this job as its first, second and so on."""
        with transaction(self.path, write=True) as database:
            [stored] = database.execute("SELECT runs FROM jobs WHERE id = ?", (self.id,)).fetchone()
            runs = json.loads(stored)
            while len(runs) <= number:
                runs.append(write_run(database, None, {"host": self.host}, None))
            database.execute("UPDATE jobs SET runs = ? WHERE id = ?", (json.dumps(runs), self.id))
        return runs[number]

    def note_inputs(self, inputs: dict[str, str | None]) -> None:
        for name, digest in inputs.items():
            if digest is None:
                self.objective.pop(name, None)
            else:
                self.objective.setdefault(name, digest)

    def _hand_out(self, keys: list[str]) -> str:
        """A worker cannot know which it has of the equal points in a batch."""
        key = next((key for key in keys if key not in self._handed_out), keys[0])
        self._handed_out.update([key] if len(keys) > 1 else [])
        return key

    def _unlock(self) -> None:
        if self._lock is not None:
            self._lock.close()
        self._lock = None


def read_jobs(path: Path, database: sqlite3.Connection) -> list[Job]:
    add_job_tables(database)
    query = "SELECT id, host, first, setup, objective, finished FROM jobs ORDER BY rowid"
    return [
        Job(path, host, first, json.loads(setup), json.loads(objective), id, bool(finished))
        for id, host, first, setup, objective, finished in database.execute(query)
    ]


def _entries(spool: Path, start: int) -> tuple[list[Entry], int]:
    with spool.open("rb") as file:
        file.seek(start)
        lines, end, _ = file.read().rpartition(b"\n")
    entries = []
    for line in filter(None, lines.split(b"\n")):
        with suppress(ValueError):  # A full disk or a power cut has torn it.
            entries.append(json.loads(line))
    return entries, start + len(lines) + len(end)
