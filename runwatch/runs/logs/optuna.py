"""optuna's SQLite storage, read without optuna."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np

from runwatch.common.errors import RunFileError
from runwatch.encodings.trace import POOL_SIZE
from runwatch.runs._batch import Batch
from runwatch.runs._file import sqlite_address
from runwatch.runs._run import Run
from runwatch.runs.logs.numbers import excess

_STUDIES = """
    SELECT study_id, study_name, direction = 'MAXIMIZE', count(*)
    FROM studies JOIN study_directions USING (study_id) GROUP BY study_id"""
_TRIALS = """
    SELECT value, (
        SELECT group_concat(value_json, ';') FROM trial_system_attributes AS attributes
        WHERE attributes.trial_id = trials.trial_id AND key LIKE 'constraints%')
    FROM trials JOIN trial_values USING (trial_id)
    WHERE study_id = ? AND state = 'COMPLETE' ORDER BY number"""


def read_studies(path: Path) -> list[Run] | None:
    """A run for each study with a complete trial, or None if the database is not optuna's."""
    try:
        address = sqlite_address(path.absolute().as_uri(), "rw")
        with closing(sqlite3.connect(address, uri=True)) as database:
            if not database.execute("PRAGMA table_info(study_directions)").fetchall():
                return None
            runs = []
            for study, name, maximize, objectives in database.execute(_STUDIES).fetchall():
                if objectives > 1:
                    raise RunFileError(
                        f"{path}: the study {name!r} has several objectives; runwatch follows one."
                    )
                if trials := database.execute(_TRIALS, [study]).fetchall():
                    runs.append(_run(f"{path.name} study {name}", bool(maximize), trials))
            return runs
    except sqlite3.Error as error:
        raise RunFileError(f"Cannot read the database {path}: {error}.") from error


def _run(name: str, maximize: bool, trials: list[tuple[float | None, str | None]]) -> Run:
    count = len(trials)
    values = np.array([value for value, _ in trials], float)
    violation = np.array([sum(map(excess, (text or "").split(";"))) for _, text in trials], float)
    ends = np.append(np.arange(POOL_SIZE, count, POOL_SIZE), count)
    batch = Batch(values, None, violation, ends, np.diff(ends, prepend=0))
    notes = ("Used: the values and constraints of the complete trials.",)
    return Run(name, batch, count, count, "optuna", maximize=maximize, notes=notes)
