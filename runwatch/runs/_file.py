"""The run file: an SQLite database that holds many runs. docs/formats.md describes it."""

import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np

from runwatch.common.errors import RunFileError
from runwatch.core.generation import Generation
from runwatch.runs._run import Run

FORMAT = 2
APPLICATION_ID = int.from_bytes(b"rnwt")

_WAIT_FOR_OTHER_WRITERS = 60
_SCHEMA = (
    """CREATE TABLE runs (
        id INTEGER PRIMARY KEY, started TEXT DEFAULT CURRENT_TIMESTAMP,
        name TEXT, host TEXT, problem TEXT, maximize INTEGER, budget INTEGER, settings TEXT,
        evaluations INTEGER, best_value REAL, best_x TEXT, reason TEXT, censored INTEGER,
        restarts TEXT, signals TEXT)""",
    """CREATE TABLE chunks (
        run INTEGER REFERENCES runs, number INTEGER, generations BLOB,
        PRIMARY KEY (run, number))""",
    f"PRAGMA application_id = {APPLICATION_ID}",
    "PRAGMA user_version = 1",
)
_JOBS = (
    """CREATE TABLE jobs (
        id TEXT PRIMARY KEY, host TEXT, first TEXT, setup TEXT, objective TEXT,
        finished INTEGER, runs TEXT)""",
    """CREATE TABLE evaluations (
        job TEXT REFERENCES jobs, key TEXT, entry TEXT, PRIMARY KEY (job, key))""",
    "PRAGMA user_version = 2",
)
_NUMBER = np.dtype("<f8")


def sqlite_address(file_uri: str, mode: str) -> str:
    """SQLite refuses a URI that names a host, so a Windows share goes into the URI's path."""
    uri = urlsplit(file_uri)
    return f"file://{f'//{uri.netloc}' if uri.netloc else ''}{uri.path}?mode={mode}"


@contextmanager
def transaction(path: Path, write: bool = False) -> Iterator[sqlite3.Connection]:
    """A connection for one short job, so that threads, processes and readers can take turns."""
    address = sqlite_address(path.absolute().as_uri(), "rwc" if write else "rw")
    try:
        connection = sqlite3.connect(
            address, timeout=_WAIT_FOR_OTHER_WRITERS, isolation_level=None, uri=True
        )
        with closing(connection), connection:
            connection.row_factory = sqlite3.Row
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            _check(path, connection, write)
            yield connection
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_NOTADB:
            raise _not_a_run_file(path) from error
        raise RunFileError(f"Cannot use the run file {path}: {error}.") from error


def _check(path: Path, connection: sqlite3.Connection, write: bool) -> None:
    [application] = connection.execute("PRAGMA application_id").fetchone()
    [version] = connection.execute("PRAGMA user_version").fetchone()
    if write and not path.stat().st_size:
        for statement in _SCHEMA:
            connection.execute(statement)
    elif application != APPLICATION_ID:
        raise _not_a_run_file(path)
    elif version > FORMAT:
        raise RunFileError(
            f"{path} has format {version}, and this runwatch reads up to {FORMAT}. "
            "Upgrade runwatch."
        )


def add_job_tables(database: sqlite3.Connection) -> None:
    """A file keeps format 1, which older releases read, until a run in it is to be resumed."""
    if database.execute("PRAGMA user_version").fetchone()[0] < 2:
        for statement in _JOBS:
            database.execute(statement)


def _not_a_run_file(path: Path) -> RunFileError:
    return RunFileError(f"{path} is not a runwatch run file. It was left untouched.")


def prepare(path: str | os.PathLike) -> Path:
    """Create the file, or refuse what is there, before a run depends on it."""
    path = Path(path).expanduser().absolute()
    if path.exists() and not path.is_file():
        raise _not_a_run_file(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise RunFileError(f"Cannot make a folder for the run file {path}: {error}.") from error
    with transaction(path, write=True):
        return path


def pack(generations: Sequence[Generation]) -> bytes:
    parts = []
    for values, positions, violation, evaluations in generations:
        dimension = 0 if positions is None else positions.shape[1]
        header = np.array([len(values), dimension, violation is not None, evaluations], float)
        parts += [
            part.ravel() for part in (header, values, positions, violation) if part is not None
        ]
    return np.concatenate(parts, dtype=_NUMBER).tobytes()


def _unpack(chunk: bytes) -> Iterator[Generation]:
    rest = np.frombuffer(chunk, _NUMBER)
    while len(rest):
        size, dimension, constrained, evaluations = map(int, rest[:4].tolist())
        ends = 4 + size, 4 + size * (1 + dimension), 4 + size * (1 + dimension + constrained)
        if size < 1 or not 4 < ends[0] <= ends[1] <= ends[2] <= len(rest):
            raise ValueError("a generation is cut short")
        positions = rest[ends[0] : ends[1]].reshape(size, dimension) if dimension else None
        violation = rest[ends[1] : ends[2]] if constrained else None
        yield Generation(rest[4 : ends[0]], positions, violation, evaluations)
        rest = rest[ends[2] :]


def _generations(path: Path, run: int, chunks: int) -> Iterator[Generation]:
    for number in range(chunks):
        with transaction(path) as database:
            query = "SELECT generations FROM chunks WHERE run = ? AND number = ?"
            row = database.execute(query, (run, number)).fetchone()
        try:
            yield from _unpack(row[0])
        except (ValueError, TypeError, OverflowError) as error:
            raise RunFileError(
                f"{path}: run {run} is damaged in chunk {number}: {error}."
            ) from error


def read_run_file(path: Path) -> list[Run]:
    with transaction(path) as database:
        rows = database.execute(
            "SELECT *, (SELECT count(*) FROM chunks WHERE run = id) AS chunks FROM runs "
            "WHERE evaluations IS NOT NULL ORDER BY id"
        ).fetchall()
    return [
        Run(
            name=row["name"] or f"{path.name} run {row['id']}",
            generations=partial(_generations, path, row["id"], row["chunks"]),
            maximize=bool(row["maximize"]),
            censored=bool(row["censored"]),
            restarts=tuple(json.loads(row["restarts"])),
            signals=tuple(json.loads(row["signals"])),
            **{name: json.loads(row[name]) for name in ("settings", "best_x")},
            **{
                n: row[n]
                for n in ("evaluations", "budget", "host", "problem", "best_value", "reason")
            },
        )
        for row in rows
    ]


def write_run(
    database: sqlite3.Connection, run: int | None, fields: dict[str, object], chunk: bytes | None
) -> int:
    """Create or update a run, append a chunk to it, and return its id."""
    if run is None:
        database.execute("INSERT INTO runs DEFAULT VALUES")
        run = database.execute("SELECT last_insert_rowid()").fetchone()[0]
    assignments = ", ".join(f"{name} = :{name}" for name in fields)
    database.execute(f"UPDATE runs SET {assignments} WHERE id = :id", fields | {"id": run})
    if chunk:
        query = "INSERT INTO chunks SELECT :run, count(*), :chunk FROM chunks WHERE run = :run"
        database.execute(query, {"run": run, "chunk": chunk})
    return run
