"""Ways to put runwatch between the user and an optimizer."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import update_wrapper
from typing import Any, ClassVar

import numpy as np

from runwatch.common.errors import UnsupportedError
from runwatch.core.report import Report
from runwatch.hosts.hosted import HostMonitor, Watcher


class Hook:
    """Stands in for some methods of an optimizer, which keeps its type and still pickles."""

    methods: ClassVar[tuple[str, ...]] = ()

    def __init__(self, optimizer: Any, watcher: Watcher) -> None:
        self.optimizer, self.watcher = optimizer, watcher
        self.monitor: HostMonitor | None = None

    @classmethod
    def attach(cls, optimizer: Any, watcher: Watcher) -> Any:
        """A second call replaces the first, because hooks call the methods of the class."""
        cls(optimizer, watcher).install()
        return optimizer

    def install(self) -> None:
        for name in self.methods:
            setattr(self.optimizer, name, getattr(self, name))
        self.optimizer.runwatch = self

    def original(self, name: str) -> Callable[..., Any]:
        """The optimizer's own method."""
        return getattr(type(self.optimizer), name).__get__(self.optimizer)

    @property
    def done(self) -> bool:
        """Whether the run has ended; for ask / tell loops."""
        return self.monitor is not None and self.monitor.done

    def report(self) -> Report:
        return (self.monitor or self.watcher).report()


class WatchedFunction:
    """An optimizer that is a function. `run` takes the function, the watcher and the arguments."""

    def __init__(self, run: Callable[..., Any], function: Callable, watcher: Watcher) -> None:
        update_wrapper(self, function)
        self._run, self._function, self.runwatch = run, function, watcher

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._run(self._function, self.runwatch, *args, **kwargs)


class Negated:
    """An objective turned round for a host that only minimises. It pickles for workers."""

    def __init__(self, function: Callable) -> None:
        self.function = function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return np.negative(self.function(*args, **kwargs))


def require(owner: Any, *names: str) -> None:
    """Refuse before the run if a private attribute that the adapter needs has gone."""
    if missing := [name for name in names if not hasattr(owner, name)]:
        raise UnsupportedError(
            f"{type(owner).__name__} has no {', '.join(missing)} in this version of its library, "
            'and runwatch needs that to restart or retune it. policy="stop" still works.'
        )


@contextmanager
def temporarily(owner: Any, **attributes: Any) -> Iterator[None]:
    before = {name: getattr(owner, name) for name in attributes}
    vars(owner).update(attributes)
    try:
        yield
    finally:
        vars(owner).update(before)
