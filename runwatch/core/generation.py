"""Check one generation and bring it into the form that the model reads."""

import math
from typing import Any, NamedTuple

import numpy as np

from runwatch.common.checkpoint import saved
from runwatch.common.types import Array


@saved
class Generation(NamedTuple):
    """A population as its optimizer showed it, in the objective's own sign."""

    values: Array
    positions: Array | None
    violation: Array | None
    evaluations: int

    @property
    def is_whole(self) -> bool:
        """Whether it stands for a population, however few values and evaluations it shows."""
        return False

    @classmethod
    def checked(cls, y: Any, x: Any, violation: Any, evaluations: Any) -> Generation:
        """Copy the arguments, which optimizers tend to reuse, and refuse wrong shapes."""
        values = _floats("y", y)
        if values.ndim != 1:
            if values.size not in (1, *values.shape[:1]):
                raise ValueError(
                    f"y must hold one value per member, got shape {values.shape}. "
                    "runwatch follows a single objective."
                )
            values = values.ravel()
        size = len(values)
        if not size:
            raise ValueError("y is empty: pass at least one value.")
        positions = None if x is None else _per_member("X", x, size)
        if violation is not None:
            violation = np.maximum(_per_member("violation", violation, size), 0).sum(axis=1)
        if evaluations is None:
            return cls(values, positions, violation, size)
        if not (evaluations >= 0 and evaluations % 1 == 0):
            raise ValueError(f"evaluations must be a whole number, 0 or more, got {evaluations!r}.")
        return cls(values, positions, violation, int(evaluations))

    def ranked(self, maximize: bool) -> Ranked:
        values = -self.values if maximize else self.values
        leader, failures = int(values.argmin()), 0
        # argmin and argmax both point at a NaN if there is one.
        if not math.isfinite(values.item(leader) - values.item(values.argmax())):
            finite = np.isfinite(values)
            values, failures = np.where(finite, values, np.inf), len(values) - int(finite.sum())
            leader = int(values.argmin())
        if self.violation is None:
            return Ranked(values, leader, values.item(leader), 0.0, failures)
        violation = np.where(np.isnan(self.violation), np.inf, self.violation)
        leader = int(np.lexsort((values, violation))[0])
        least = violation.item(leader)
        followed = violation if least else np.where(violation > 0, np.inf, values)
        return Ranked(followed, leader, values.item(leader), least, failures)


class UncountedGeneration(Generation):
    """The best value of a population whose cost a log does not give."""

    __slots__ = ()
    is_whole = True


class Ranked(NamedTuple):
    followed: Array
    """What the model follows, minimised, failures as inf: violations if nothing is feasible."""
    leader: int
    value: float
    """The leader's minimised value."""
    violation: float
    failures: int


def as_number(value: Any) -> float:
    """What an objective returned, which may be any kind of number or an array of one."""
    try:
        return float(value if isinstance(value, float) else np.asarray(value).item())
    except TypeError, ValueError:
        raise TypeError(f"The objective must return one number, got {value!r}.") from None


def _floats(name: str, data: Any) -> Array:
    try:
        return np.array(data, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None


def _per_member(name: str, data: Any, size: int) -> Array:
    array = _floats(name, data)
    if array.ndim < 2 and array.size and size in (1, array.size):
        return array.reshape(size, -1)
    if array.ndim != 2 or len(array) != size or not array.size:
        hint = " Is it transposed?" if array.shape[1:] == (size,) else ""
        raise ValueError(
            f"{name} must have one row for each of the {size} values in y, "
            f"got shape {array.shape}.{hint}"
        )
    return array
