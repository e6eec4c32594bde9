"""Read and change the settings of a pygmo algorithm, which has neither getters nor setters.

`get_extra_info` rounds its numbers, so this works on the algorithm's stored bytes. A setting's
place is where the bytes of two new algorithms that differ only in that setting differ.
"""

import re
import struct
from functools import cache
from typing import Any

import pygmo

_FORMATS = {"memory": "?"} | dict.fromkeys(["gen", "variant", "param_s", "neighb_param"], "I")
_PROBES = {"I": (1, 2), "?": (False, True), "d": (1 / 3, 1 / 7)}
_GENERATOR = re.compile(rb"(\d+ ){600}")
"""The random generator is stored as text, after the settings and the memory."""
_VARIANTS = 64
"""Bytes that de1220's list of variants can add. Any memory takes more."""
_EVALUATORS = "default_bfe", "member_bfe", "thread_bfe", "mp_bfe", "ipyparallel_bfe"


class Stored:
    def __init__(self, algorithm: Any, kind: Any) -> None:
        self.kind, [self.state] = kind, algorithm.__getstate__()
        self._growth = _generator_at(self.state) - _generator_at(_new(kind))

    def __getitem__(self, name: str) -> Any:
        return struct.unpack_from(_FORMATS.get(name, "d"), self.state, self._place(name))[0]

    @property
    def remembers(self) -> bool:
        """Whether it holds what it adapted in an earlier call."""
        return self._growth > _VARIANTS

    @property
    def evaluator(self) -> str | None:
        """Which of pygmo's own was passed to `set_bfe`. None of them has a state."""
        return next((name for name in _EVALUATORS if name.encode() in self.state), None)

    def changed(self, **settings: Any) -> Any:
        """An algorithm with other settings, but the same random state and memory."""
        state, algorithm = bytearray(self.state), pygmo.algorithm.__new__(pygmo.algorithm)
        for name, value in settings.items():
            struct.pack_into(_FORMATS.get(name, "d"), state, self._place(name), value)
        algorithm.__setstate__((bytes(state),))
        return algorithm

    def _place(self, name: str) -> int:
        follows_memory = self.kind in (pygmo.sade, pygmo.de1220) and name != "gen"
        return _probe(self.kind, name) + follows_memory * self._growth


@cache
def _new(kind: Any, **settings: Any) -> bytes:
    return pygmo.algorithm(kind(seed=1, **settings)).__getstate__()[0]


@cache
def _probe(kind: Any, name: str) -> int:
    first, second = (_new(kind, **{name: value}) for value in _PROBES[_FORMATS.get(name, "d")])
    return next(place for place in range(len(first)) if first[place] != second[place])


def _generator_at(state: bytes) -> int:
    return next(_GENERATOR.finditer(state)).start()
