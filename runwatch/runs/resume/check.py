"""Whether recorded values still hold, where the objective's fingerprint leaves a doubt."""

import json
from typing import Any

import numpy as np

from runwatch.runs.resume.calls import Call
from runwatch.runs.resume.fingerprint import describe, differences, is_plain
from runwatch.runs.resume.inputs import UNSEEN
from runwatch.runs.resume.values import decode, numbers

_ROUNDING = 1e-12
_SAMPLES, _DEVIATIONS = 5, 9
"""A sixth sample of normal noise lies that far from the mean of five about once in 1,000 times."""


class Check:
    """Says which evaluations to make again as the run comes to them, and judges the outcome."""

    def __init__(
        self, old: dict[str, str], new: dict[str, str], recorded: dict[str, str], is_repeat: bool
    ) -> None:
        """If it `is_repeat` of a run that this process has finished, noise is wanted afresh."""
        self.changes, self._recorded = describe(old, new), recorded
        self._keys = _telling(recorded) if self.changes else set()
        self._wants_next = bool(recorded and (self.changes or UNSEEN in old))
        is_minor = all(is_plain(name, old, new) for name in differences(old, new))
        self._allows_noise = is_minor and not is_repeat
        self.verdict = "the values that were checked are the same"

    @property
    def is_over(self) -> bool:
        return not (self._keys or self._wants_next)

    def wants(self, key: str) -> bool:
        return self._wants_next or key in self._keys

    def fault(self, call: Call, key: str, new: Any) -> str | None:
        """What differs, unless the recorded value holds."""
        if key not in self._recorded:
            return "the point is not recorded"
        old = _value(self._recorded[key])
        self._keys.discard(key)
        is_first, self._wants_next = self._wants_next, False
        if _is_same(old, new):
            return None
        if self._allows_noise and is_first and _is_noise(call, old, new):
            # The lowest and the highest value owe too much to luck to be compared.
            self._keys, self.verdict = set(), "the first value is the same within its noise"
            return None
        return " and ".join(filter(None, [self.changes, _contrast(old, new)]))


def _value(entry: str) -> Any:
    return decode(json.loads(entry)["value"])


def _telling(recorded: dict[str, str]) -> set[str]:
    """The keys of the lowest and the highest value: the result, and where a penalty would show."""
    found = []
    for key, entry in recorded.items():
        values = numbers(_value(entry), first_only=True)
        if len(values := values[np.isfinite(values)]):
            found += [(values.min(), key), (values.max(), key)]
    return {min(found)[1], max(found)[1]} if found else set()


def _is_same(old: Any, new: Any) -> bool:
    old, new = numbers(old), numbers(new)
    return old.shape == new.shape and np.allclose(old, new, _ROUNDING, 0, equal_nan=True)


def _is_noise(call: Call, old: Any, new: Any) -> bool:
    """Whether the objective differs from itself about as much as from the recorded value."""
    samples = [new, call.on_copies()]
    if _is_same(*samples):
        return False
    samples += [call.on_copies() for _ in range(_SAMPLES - len(samples))]
    recorded, *fresh = (numbers(each, first_only=True) for each in (old, *samples))
    if any(each.shape != recorded.shape for each in fresh):
        return False
    table = np.array([recorded, *fresh])
    table = table[:, np.isfinite(table).all(axis=0)]
    gap, scatter = table[0] - table[1:].mean(axis=0), table[1:].std(axis=0, ddof=1)
    return bool(table.size and np.linalg.norm(gap) <= _DEVIATIONS * np.linalg.norm(scatter))


def _contrast(old: Any, new: Any) -> str:
    old, new = numbers(old), numbers(new)
    if old.shape != new.shape:
        return f"the objective returns {len(new)} numbers where it returned {len(old)}"
    place = np.isclose(old, new, _ROUNDING, 0, equal_nan=True).argmin()
    return f"the objective returns {new[place]} where it returned {old[place]}"
