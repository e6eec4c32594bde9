"""Addresses of run files."""

import sqlite3
from contextlib import closing
from pathlib import Path, PureWindowsPath

import pytest

from runwatch.runs._file import sqlite_address


def test_a_windows_share_is_no_authority():
    address = sqlite_address(PureWindowsPath(r"\\server.invalid\share\runs.db"), "rw")
    assert address == "file:////server.invalid/share/runs.db?mode=rw"
    assert sqlite_address(PureWindowsPath(r"C:\runs.db"), "rw") == "file:///C:/runs.db?mode=rw"


@pytest.mark.parametrize("name", ["a b.db", "50%#1.db"])
def test_any_name_reaches_its_file(name):
    with closing(sqlite3.connect(sqlite_address(Path(name).absolute(), "rwc"), uri=True)) as file:
        file.execute("CREATE TABLE t (c)")
    assert [path.name for path in Path().iterdir()] == [name]
