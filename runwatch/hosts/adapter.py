"""The declaration of one kind of optimizer."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any

from runwatch.common.errors import UnsupportedError
from runwatch.core.signal import Action
from runwatch.hosts.options import IN_A_LOOP
from runwatch.steering.driver import actions_of


@dataclass(frozen=True)
class Adapter:
    """How to watch one kind of optimizer, and what is possible with it."""

    name: str
    accepts: Callable[[Any], bool]
    attach: Callable[[Any, Any], Any]
    """From the optimizer and a `Watcher` to the watched optimizer, with a `runwatch` attribute."""
    restart: bool = False
    """For an adapter that follows signals by itself, as `retune` and `near` are."""
    retune: tuple[str, ...] = ()
    """The settings that can change during a run."""
    constraints: bool = False
    maximize: bool = True
    near: bool = False
    """Whether its restarts begin where `Signal.start` says."""
    driver: type | None = None
    """For one that leaves the acting to runwatch: the class whose methods say what is possible."""
    oldest: tuple[str, str] | None = None
    """The host's distribution, and the oldest version of it that the adapter is tested with."""
    unwrap: Callable[[Any], Any] | None = None
    """From an object of the host's to the watched optimizer that it may hold, for `report`."""
    resumes: bool = False
    """Whether its driver calls the objective through `HostedRun.resuming`."""
    instead_of_resume: str = IN_A_LOOP

    @property
    def actions(self) -> frozenset[Action]:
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


@cache
def _installed(host: str) -> str:
    """Reading a distribution's metadata takes longer than a short run."""
    return version(host)


def _numbers(release: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", re.split(r"[^\d.]", release)[0])]
