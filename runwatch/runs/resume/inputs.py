"""What an objective reads from outside Python while it runs, as Python's audit events tell."""

import hashlib
import os
import site
import sys
import sysconfig
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

FILE, UNSEEN = "file ", "unseen"
"""How the names of a fingerprint's parts begin. The second stands for all that cannot be read."""

_LEAVES_THE_PROCESS = frozenset(
    {"subprocess.Popen", "os.system", "os.posix_spawn", "os.fork", "glob.glob"}
    | {"socket.connect", "socket.sendto", "sqlite3.connect", "_posixsubprocess.fork_exec"}
    | {"_thread.start_new_thread", "_thread.start_joinable_thread"}
)
_LARGEST_READ = 2**26
_MOST_FILES = 100
_touched: ContextVar[dict[str, bool] | None] = ContextVar("touched", default=None)


def is_installed(path: str) -> bool:
    """Whether it belongs to Python, to a library or to the system, and not to the user."""
    return path.startswith(_installed_folders())


def file_digest(path: str) -> str:
    """A large file is known by its size and date."""
    try:
        if (status := os.stat(path)).st_size > _LARGEST_READ or not os.path.isfile(path):
            return f"{status.st_size} {status.st_mtime_ns}"
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()[:24]
    except OSError:
        return "missing"


def observed(call: Callable[[], Any], known: set[str]) -> tuple[Any, dict[str, str | None]]:
    """The result, and the inputs not yet `known`. A file that the call wrote is None."""
    _listen()
    touched: dict[str, bool] = {}
    token = _touched.set(touched)
    try:
        result = call()
    finally:
        _touched.reset(token)
    found: dict[str, str | None] = {}
    for path in touched.keys() - known:
        if path == UNSEEN or len(known) > _MOST_FILES:
            found |= {} if UNSEEN in known else {UNSEEN: ""}
            known.add(UNSEEN)
        else:
            found[FILE + path] = None if touched[path] else file_digest(path)
            known.add(path)
    return result, found


@cache
def _installed_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    folders += [str(Path(__file__).parents[2]), "/proc", "/sys"]
    return "<frozen ", *(os.path.join(folder, "") for folder in folders)


@cache
def _listen() -> None:
    """A hook can never be removed, so only a process that resumes gets one."""
    _installed_folders()
    sys.addaudithook(_hear)


def _hear(event: str, arguments: tuple) -> None:
    if (touched := _touched.get()) is None:
        return
    if event == "open" and not isinstance(arguments[0], int):
        path = os.path.abspath(os.fsdecode(arguments[0]))
        if path.endswith(".pyc"):  # The objective imports a module of its own.
            with suppress(ValueError):
                path = source_from_cache(path)
        if not (is_installed(path) or path.startswith("/dev/") or "__pycache__" in path):
            touched.setdefault(path, bool(arguments[2] & os.O_WRONLY or arguments[2] & os.O_TRUNC))
    elif event in _LEAVES_THE_PROCESS:
        touched[UNSEEN] = False
