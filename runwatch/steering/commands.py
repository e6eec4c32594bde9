"""What a signal asks to be done to the host, as typed commands."""

from collections.abc import Iterator
from typing import NamedTuple

from runwatch.common.types import Settings
from runwatch.core.signal import Action, Signal


class Reseed(NamedTuple):
    signal: Signal
    control: str
    """Who makes the new search's generations: the host if "fixed", else runwatch."""


class Resize(NamedTuple):
    size: int


class Configure(NamedTuple):
    settings: Settings


class Control(NamedTuple):
    control: str


type Command = Reseed | Resize | Configure | Control


def commands_for(signal: Signal) -> Iterator[Command]:
    settings = dict(signal.settings or {})
    control = settings.pop("control", None)
    if signal.action is Action.RESTART:
        yield Reseed(signal, control or "fixed")
    elif signal.action is Action.RETUNE:
        if control:
            yield Control(control)
        if signal.population:
            yield Resize(signal.population)
    if settings:
        yield Configure(settings)
