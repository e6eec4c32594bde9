"""An answered evaluation must leave the random generators as the real one did.

Otherwise the noise would begin again, and a host that shares a generator would lose its way.
"""

import random
from typing import Any

import numpy as np

State = dict[str, Any]
KINDS = random.Random, np.random.RandomState, np.random.BitGenerator

_DRAWN_BY_THE_SYSTEM = 2**96
"""Less entropy than this is a seed that somebody chose."""


def shared() -> dict[str, Any]:
    """The generators behind the functions of `numpy.random` and `random`."""
    return {"numpy.random": np.random.rand.__self__, "random": random.random.__self__}  # type: ignore[attr-defined]


def is_seeded(generator: Any) -> bool:
    """Python's own generators do not tell, and count as seeded."""
    sequence = getattr(getattr(generator, "_bit_generator", generator), "seed_seq", None)
    entropy = getattr(sequence, "entropy", 0)
    return not isinstance(entropy, int) or entropy < _DRAWN_BY_THE_SYSTEM


def state_of(generator: Any) -> State:
    """Flat, so that a draw changes only a small part of it."""
    if isinstance(generator, random.Random):
        _, words, gauss = generator.getstate()
        return {"key": words[:-1], "pos": words[-1], "gauss": gauss}
    state = _numpy_state(generator)
    return state.pop("state") | state


def changes(generators: dict[str, Any], before: dict[str, State]) -> dict[str, State]:
    found = {}
    for name, generator in generators.items():
        old, new = before[name], state_of(generator)
        if changed := {part: new[part] for part in new if _differs(old[part], new[part])}:
            found[name] = changed
    return found


def apply(generators: dict[str, Any], changed: dict[str, State]) -> None:
    for name in changed.keys() & generators.keys():
        generator = generators[name]
        new = state_of(generator) | changed[name]
        if isinstance(generator, random.Random):
            generator.setstate((generator.VERSION, (*new["key"], new["pos"]), new["gauss"]))
            continue
        state = new | {"state": {part: new[part] for part in _numpy_state(generator)["state"]}}
        if isinstance(generator, np.random.RandomState):
            generator.set_state(state)
        else:
            generator.state = state


def _numpy_state(generator: Any) -> State:
    is_legacy = isinstance(generator, np.random.RandomState)
    return generator.get_state(legacy=False) if is_legacy else generator.state


def _differs(old: Any, new: Any) -> bool:
    return old.tobytes() != new.tobytes() if isinstance(new, np.ndarray) else old != new
