"""Change nothing, and note what another policy would have done."""

from dataclasses import dataclass, field, replace
from typing import ClassVar

from runwatch.core.signal import Action, Signal
from runwatch.core.state import RunState
from runwatch.policies._base import Policy
from runwatch.policies._stop import Stop


@dataclass(frozen=True)
class Observe:
    """Report the first stop that `policy` would have made."""

    policy: Policy = field(default_factory=Stop)

    actions: ClassVar[frozenset[Action]] = frozenset()

    def decide(self, run: RunState) -> Signal | None:
        if run.signals and any(signal.action is Action.STOP for signal in run.signals):
            return None
        signal = self.policy.decide(run)
        return replace(signal, taken=False) if signal and signal.action is Action.STOP else None
