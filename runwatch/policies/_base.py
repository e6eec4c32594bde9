"""The policy interface."""

from typing import Annotated, Protocol, runtime_checkable

from pydantic import ConfigDict, Field

from runwatch.core.signal import Signal
from runwatch.core.state import RunState

OPTIONS = ConfigDict(extra="forbid", allow_inf_nan=False)
NonNegative = Annotated[float, Field(ge=0)]
Probability = Annotated[float, Field(gt=0, lt=1)]


@runtime_checkable
class Policy(Protocol):
    """Any object with this method is a policy.

    One object may serve many runs at once, so it should keep no state of its own. It may list
    the actions that it takes in an `actions` attribute, so that a host that cannot take them is
    refused before the run.
    """

    def decide(self, run: RunState) -> Signal | None:
        """Called after every generation. Return None to let the run go on."""
