"""Let Python exit after a run of Cobyla and its like has been ended early.

nevergrad drives such methods in threads that wait for the next result until their optimizer is
deleted. Python waits for those threads before it deletes anything.
"""

import threading
import weakref
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import nevergrad as ng

_owners: weakref.WeakKeyDictionary[Any, threading.Thread] = weakref.WeakKeyDictionary()


def release_at_exit(optimizer: Any) -> None:
    _owners[optimizer] = threading.current_thread()


def _release() -> None:
    for optimizer, owner in list(_owners.items()):
        # A run in another thread may still be going on.
        if owner is threading.main_thread() or not owner.is_alive():
            for part in _parts(optimizer, set()):
                if thread := getattr(part, "_messaging_thread", None):
                    thread.stop()


def _parts(optimizer: Any, seen: set[int]) -> Iterator[Any]:
    """The optimizer and those that it delegates to."""
    seen.add(id(optimizer))
    yield optimizer
    for value in list(vars(optimizer).values()):
        for inner in value if isinstance(value, list) else [value]:
            if isinstance(inner, ng.optimizers.base.Optimizer) and id(inner) not in seen:
                yield from _parts(inner, seen)


# `atexit` would come too late. This is the hook that concurrent.futures uses for the same reason.
with suppress(RuntimeError):  # Python is already exiting.
    threading._register_atexit(_release)  # type: ignore[attr-defined]
