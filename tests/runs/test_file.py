"""Addresses of run files."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from runwatch.runs._file import sqlite_address


def test_a_windows_share_is_no_authority():
    address = sqlite_address("file://server.invalid/share/runs.db", "rw")
    assert address == "file:////server.invalid/share/runs.db?mode=rw"
    assert sqlite_address("file:///C:/runs.db", "rw") == "file:///C:/runs.db?mode=rw"


@pytest.mark.parametrize("name", ["a b.db", "50%#1.db"])
def test_any_name_reaches_its_file(name):
    address = sqlite_address(Path(name).absolute().as_uri(), "rwc")
    with closing(sqlite3.connect(address, uri=True)) as file:
        file.execute("CREATE TABLE t (c)")
    assert [path.name for path in Path().iterdir()] == [name]
