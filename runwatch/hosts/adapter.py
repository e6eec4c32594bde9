"""The declaration of one kind of optimizer."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from types import UnionType
from typing import Any

from runwatch.common.errors import UnsupportedError
from runwatch.core.signal import Action
from runwatch.hosts.options import IN_A_LOOP
from runwatch.steering.driver import actions_of


@dataclass(frozen=True)
class Adapter:
    """How to watch one kind of optimizer, and what is possible with it."""

    name: str
    """What reports and messages call the optimizer."""
    accepts: Callable[[Any], bool]
    """Says whether an object that was passed to `watch` is such an optimizer."""
    attach: Callable[[Any, Any], Any]
    """Takes the optimizer and a `Watcher`. Returns it watched, with a `runwatch` attribute."""
    restart: bool = False
    """Whether the adapter follows restart signals by itself, without a driver."""
    retune: tuple[str, ...] = ()
    """The settings that can change during a run."""
    constraints: bool = False
    """Whether it passes on constraint violations."""
    maximize: bool = True
    """Whether it can maximise. If not, `maximize=True` is refused."""
    near: bool = False
    """Whether its restarts begin where `Signal.start` says."""
    driver: type | None = None
    """The driver's class, if runwatch is to do the acting. Its methods say what is possible."""
    oldest: tuple[str, str] | None = None
    """The host's distribution, and the oldest version of it that the adapter is tested with."""
    unwrap: Callable[[Any], Any] | None = None
    """For `report`: finds the watched optimizer inside another object of the host's."""
    resumes: bool = False
    """Whether its driver calls the objective through `HostedRun.resuming`."""
    instead_of_resume: str = IN_A_LOOP
    """The advice in the error that refuses `resume=True`."""

    @property
    def actions(self) -> frozenset[Action]:
        """The actions that are possible with this host."""
        if self.driver is not None:
            return actions_of(self.driver)
        possible = {Action.STOP: True, Action.RESTART: self.restart, Action.RETUNE: self.retune}
        return frozenset(action for action, is_possible in possible.items() if is_possible)

    def check_version(self) -> None:
        if self.oldest is not None:
            host, oldest = self.oldest
            if _numbers(installed := _installed(host)) < _numbers(oldest):
                raise UnsupportedError(
                    f"runwatch needs {host} {oldest} or later, and {installed} is installed. "
                    f'Run: pip install --upgrade "{host}>={oldest}"'
                )


def declare(name: str, accepts: Any, driver: Any, attach: Any = None, **declared: Any) -> Adapter:
    """The adapter for a driver, which names its `tunable` settings and by default attaches itself.

    `accepts` is a test, or the classes to accept.
    """

    def test(optimizer: Any) -> bool:
        is_class = isinstance(accepts, type | UnionType)
        return isinstance(optimizer, accepts) if is_class else accepts(optimizer)

    declared.setdefault("retune", tuple(getattr(driver, "tunable", ())))
    return Adapter(name, test, attach or driver.attach, driver=driver, **declared)


@cache
def _installed(host: str) -> str:
    """Reading a distribution's metadata takes longer than a short run."""
    return version(host)


def _numbers(release: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", re.split(r"[^\d.]", release)[0])]
