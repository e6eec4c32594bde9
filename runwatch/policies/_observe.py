"""Change nothing, and note what another policy would have done."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import ClassVar

from runwatch.common.checkpoint import saved
from runwatch.core.plan import Policy
from runwatch.core.signal import Action, Signal
from runwatch.core.state import RunState, Terms
from runwatch.policies._stop import Stop


@saved
@dataclass(frozen=True)
class Observe:
    """Change nothing, and report the first stop that another policy would have made."""

    policy: Policy = field(default_factory=Stop)
    """The policy to try out."""

    actions: ClassVar[frozenset[Action]] = frozenset()
    priority: ClassVar = 1
    role: ClassVar = "observe"

    def __post_init__(self) -> None:
        if isinstance(self.policy, type) or not isinstance(self.policy, Policy):
            raise TypeError(f"Pass a policy object, such as Stop(atol=0.1), not {self.policy!r}.")

    @property
    def terms(self) -> Terms | None:
        return getattr(self.policy, "terms", None)

    def notes(self, run: RunState) -> Iterable[str]:
        return self.policy.notes(run) if hasattr(self.policy, "notes") else ()

    def decide(self, run: RunState) -> Signal | None:
        if run.signals and run.signals_to(Action.STOP):
            return None
        signal = self.policy.decide(run)
        return replace(signal, taken=False) if signal and signal.action is Action.STOP else None
