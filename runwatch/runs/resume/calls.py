"""One real call of the objective, in the run's process or in a worker."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from runwatch.runs.resume import randomness
from runwatch.runs.resume.fingerprint import digest
from runwatch.runs.resume.inputs import observed
from runwatch.runs.resume.jobs import Entry, Spool
from runwatch.runs.resume.values import decode, encode


class Call(NamedTuple):
    function: Callable
    args: tuple
    kwargs: dict[str, Any]
    digests: list[str]
    """Of the arguments, before the call."""

    @classmethod
    def of(cls, function: Callable, args: tuple, kwargs: dict[str, Any]) -> Call:
        return cls(function, args, kwargs, [digest(each) for each in (*args, *kwargs.items())])

    def make(self, known: set[str], generators: dict[str, Any]) -> tuple[Any, Callable[[], Entry]]:
        """The result, and a function that describes all that the call did or says why it cannot."""
        before = {name: randomness.state_of(each) for name, each in generators.items()}
        result, inputs = observed(partial(self.function, *self.args, **self.kwargs), known)

        def describe() -> Entry:
            effects = {"random": randomness.changes(generators, before), "arrays": self._changed()}
            entry = {name: encode(effect) for name, effect in effects.items() if effect}
            return entry | entry_of(result) | ({"inputs": inputs} if inputs else {})

        return result, describe

    def repeat(self, entry: Entry, generators: dict[str, Any]) -> Any:
        """Have the effects that the real call had, and return its result."""
        if "random" in entry:
            randomness.apply(generators, decode(entry["random"]))
        for place, array in decode(entry.get("arrays", [])):
            self.args[place][...] = array
        return decode(entry["value"])

    def copy(self) -> Call:
        args = (each.copy() if isinstance(each, np.ndarray) else each for each in self.args)
        return self._replace(args=tuple(args))

    def on_copies(self) -> Any:
        return self.function(*self.copy().args, **self.kwargs)

    def _changed(self) -> list:
        """An objective may repair its point in place, or fill in a gradient."""
        given = enumerate((*self.args, *self.kwargs.items()))
        changed = [[place, each] for place, each in given if digest(each) != self.digests[place]]
        if not all(isinstance(each, np.ndarray) for _, each in changed):
            raise TypeError("the objective changes an argument that is no array")
        return changed


def entry_of(result: Any) -> Entry:
    return {"value": encode(result)}


class Task:
    """What a map applies to a batch. Each result is durable before it travels back."""

    def __init__(
        self, function: Callable, keys: dict[str, list[str]], spool: Spool, at_home: Callable
    ) -> None:
        self._function, self._keys, self._spool = function, keys, spool
        self._home: tuple[int, Callable] | None = os.getpid(), at_home

    def __call__(self, point: Any) -> Any:
        call = Call.of(self._function, (point,), {})
        if not (keys := self._keys.get(call.digests[0])):
            return self._function(point)
        if self._home and self._home[0] == os.getpid():
            return self._home[1](call, keys.pop(0))
        result, describe = call.make(self._spool.known_inputs, {})
        with suppress(OSError, TypeError):  # The run itself notes the batch once it is back.
            self._spool.write(describe() | {"keys": keys})
        return result

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_home": None}
