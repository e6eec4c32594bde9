"""Read and change the settings of a pygmo algorithm, which has neither getters nor setters.

`get_extra_info` rounds its numbers, so this works on the algorithm's pickled bytes. A setting's
place is where the pickles of two new algorithms that differ only in that setting differ.
"""

import pickle
import struct
from functools import cache
from typing import Any

import pygmo

_FORMATS = {"gen": "I", "memory": "?"}
_PROBES = {"I": (1, 2), "?": (False, True), "d": (1 / 3, 1 / 7)}
_WHOLE_NUMBER = 4


def read(algorithm: Any, kind: type, name: str) -> Any:
    state = pickle.dumps(algorithm)
    return struct.unpack_from(_FORMATS.get(name, "d"), state, _place(state, kind, name))[0]


def changed(algorithm: Any, kind: type, **settings: Any) -> Any:
    """A copy with other settings, but the same random state and memory."""
    state = bytearray(pickle.dumps(algorithm))
    for name, value in settings.items():
        struct.pack_into(_FORMATS.get(name, "d"), state, _place(state, kind, name), value)
    return pickle.loads(state)


def _place(state: bytes | bytearray, kind: type, name: str) -> int:
    if kind is not pygmo.de1220 or name == "gen":
        return _probe(kind, name)
    # de1220 stores a list of variants, led by its length, ahead of the other settings.
    [variants] = struct.unpack_from("Q", state, _probe(kind, "allowed_variants"))
    return _probe(kind, name) + _WHOLE_NUMBER * (variants - 8)


@cache
def _probe(kind: type, name: str) -> int:
    values = ([2], [2, 3]) if name == "allowed_variants" else _PROBES[_FORMATS.get(name, "d")]
    first, second = (pickle.dumps(pygmo.algorithm(kind(seed=1, **{name: v}))) for v in values)
    start = first.index(kind.__name__.encode())  # Skips the pickle's own length fields.
    return next(place for place in range(start, len(first)) if first[place] != second[place])
