"""Ways to put runwatch between the user and an optimizer."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce, update_wrapper
from operator import attrgetter
from typing import Any, ClassVar

import numpy as np

from runwatch.common.checkpoint import Method, saved
from runwatch.common.errors import UnsupportedError
from runwatch.common.types import Settings
from runwatch.display.report import Report
from runwatch.hosts.hosted import HostedRun
from runwatch.hosts.watcher import Watcher


class Hook:
    """Stands in for some methods of an optimizer, which keeps its type and still pickles."""

    methods: ClassVar[tuple[str, ...]] = ()
    """The names of the optimizer's methods that the hook's own methods replace."""

    def __init__(self, optimizer: Any, watcher: Watcher) -> None:
        self.optimizer = optimizer
        """The watched optimizer."""
        self.watcher: Watcher = watcher
        """Starts each run."""
        self.monitor: HostedRun | None = None
        """The latest run. Set it to what `watcher.start` returns."""

    @classmethod
    def attach(cls, optimizer: Any, watcher: Watcher) -> Any:
        """Put a hook on the optimizer, in place of any earlier one. Pass this to `Adapter`."""
        cls(optimizer, watcher).install()
        return optimizer

    def install(self) -> None:
        for name in self.methods:
            setattr(self.optimizer, name, Method(self, name))
        self.optimizer.runwatch = self

    def original(self, name: str) -> Callable[..., Any]:
        """The optimizer's own method."""
        return getattr(type(self.optimizer), name).__get__(self.optimizer)

    @property
    def done(self) -> bool:
        """Whether the run has ended; for ask / tell loops."""
        return self.monitor is not None and self.monitor.done

    def report(self) -> Report:
        """The report of the latest run."""
        return (self.monitor or self.watcher).report()


class TunableHook(Hook):
    """For an optimizer whose settings are attributes that hold one number each."""

    tunable: ClassVar[dict[str, str]]
    """The dotted path from the optimizer to each setting."""

    def settings(self) -> Settings:
        return {name: attrgetter(path)(self.optimizer) for name, path in self.tunable.items()}

    def configure(self, settings: Settings) -> None:
        for name, value in settings.items():
            *owners, attribute = self.tunable[name].split(".")
            setattr(reduce(getattr, owners, self.optimizer), attribute, float(np.mean(value)))


class WatchedFunction:
    """An optimizer that is a function. A subclass says in `__call__` how one call is watched."""

    __wrapped__: Callable

    def __init__(self, function: Callable, watcher: Watcher) -> None:
        update_wrapper(self, function)
        self.runwatch = watcher

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError


@saved
class Negated:
    """An objective turned round for a host that only minimises. It pickles for workers."""

    def __init__(self, function: Callable) -> None:
        self.function = function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return -np.asarray(self.function(*args, **kwargs), dtype=float)


def require(owner: Any, *names: str) -> None:
    """Refuse before the run if a private attribute that the adapter needs has gone."""
    if missing := [name for name in names if not hasattr(owner, name)]:
        raise UnsupportedError(
            f"{type(owner).__name__} has no {', '.join(missing)} in this version of its library, "
            "and runwatch needs that. Upgrade runwatch, or use runwatch.objective."
        )


def count_workers(workers: int | Callable | None) -> int:
    """From a number, which is negative for all cores, or the map of a pool or an executor."""
    if isinstance(workers, int):
        return workers if workers > 0 else os.cpu_count() or 1
    pool = getattr(workers, "__self__", None)
    return getattr(pool, "_processes", getattr(pool, "_max_workers", 1))


@contextmanager
def temporarily(owner: Any, **attributes: Any) -> Iterator[None]:
    own = vars(owner)
    before = {name: own[name] for name in attributes if name in own}
    own.update(attributes)
    try:
        yield
    finally:
        for name in attributes.keys() - before.keys():
            own.pop(name, None)
        own.update(before)
