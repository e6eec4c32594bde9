"""Finished runs: reading run files and other tools' logs, and replaying them."""

from runwatch.runs._read import read_runs
from runwatch.runs._replay import replay
from runwatch.runs._run import Run
from runwatch.runs.logs.columns import Columns

__all__ = ["Columns", "Run", "read_runs", "replay"]
