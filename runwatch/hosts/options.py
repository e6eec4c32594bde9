"""The options that `watch`, `callback` and `Monitor` share."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypedDict

from runwatch.common.types import PathLike
from runwatch.core.signal import Signal
from runwatch.model.graph import Model
from runwatch.policies._plan import PolicyOption


class OptionArguments(TypedDict, total=False):
    budget: int | None
    maximize: bool | None
    model: PathLike | Model | None
    record: PathLike | None
    progress: bool
    on_signal: Callable[[Signal], object] | None


@dataclass(frozen=True)
class Options:
    policy: PolicyOption = "stop"
    budget: int | None = None
    """Evaluations. A host's own budget counts too, and the smaller one holds."""
    maximize: bool | None = None
    model: PathLike | Model | None = None
    """A folder that `runwatch train` wrote; by default the shipped model."""
    record: PathLike | None = None
    """A run file to append every run to."""
    progress: bool = False
    on_signal: Callable[[Signal], object] | None = None
    """Called with every stop, restart and retune."""

    def __post_init__(self) -> None:
        budget = self.budget
        if budget is not None:
            if isinstance(budget, bool) or not isinstance(budget, Real) or budget % 1 or budget < 1:
                raise ValueError(f"budget must be a whole number of evaluations, got {budget!r}.")
            object.__setattr__(self, "budget", int(budget))
        if self.maximize not in (None, True, False):
            raise ValueError(f"maximize must be True or False, got {self.maximize!r}.")
        if self.on_signal is not None and not callable(self.on_signal):
            raise TypeError(f"on_signal must be callable, got {self.on_signal!r}.")


def picklable_or_none(function: Any) -> Any:
    """A lambda passed as `on_signal` is left out of a checkpoint rather than breaking it."""
    try:
        pickle.dumps(function)
    except (pickle.PicklingError, AttributeError, TypeError):
        return None
    return function
