"""Turn the `policy` option into an ordered list of policies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeAlias, TypeVar

from runwatch.common.errors import UnsupportedError, unknown
from runwatch.core.signal import Action
from runwatch.policies._base import Policy
from runwatch.policies._limit import Limit
from runwatch.policies._observe import Observe
from runwatch.policies._restart import Restart
from runwatch.policies._retune import Retune
from runwatch.policies._stop import Stop

PolicyName: TypeAlias = Literal["observe", "stop", "restart", "retune", "auto"]
PolicyOption: TypeAlias = PolicyName | str | Policy | Sequence[PolicyName | str | Policy]
P = TypeVar("P")

ALL_ACTIONS = frozenset({Action.STOP, Action.RESTART, Action.RETUNE})
_NAMED: dict[str, tuple[type, ...]] = {
    "observe": (Observe,),
    "stop": (Stop,),
    "restart": (Restart,),
    "retune": (Retune,),
    "auto": (Stop, Restart, Retune),
}
_PRECEDENCE = {Limit: -1, Observe: 1, Stop: 1, Restart: 2, Retune: 3}
"""The first signal wins. Users' own policies come right after the limits."""


@dataclass(frozen=True)
class Plan:
    policies: tuple[Policy, ...]
    actions: frozenset[Action]
    """Everything that the policies may ask for."""

    @classmethod
    def resolve(cls, option: PolicyOption, supported: frozenset[Action], host: str) -> "Plan":
        entries = option if isinstance(option, list | tuple) else [option]
        policies = [policy for entry in entries for policy in _expand(entry, supported)]
        if not policies:
            raise ValueError('The list of policies is empty. To change nothing, pass "observe".')
        for policy in policies:
            if missing := frozenset(getattr(policy, "actions", supported)) - supported:
                raise UnsupportedError(
                    f"runwatch cannot {' or '.join(sorted(missing))} {host}. It can "
                    f'{" and ".join(sorted(supported))}; policy="auto" uses all that is possible.'
                )
        policies.sort(key=lambda policy: _PRECEDENCE.get(type(policy), 0))
        if stop := next((policy for policy in policies if isinstance(policy, Stop)), None):
            policies = [_in_step_with(stop, policy) for policy in policies]
        if _owns_convergence(policies):
            policies = [replace(p, reopen=False) if isinstance(p, Retune) else p for p in policies]
        actions = frozenset().union(*(getattr(p, "actions", supported) for p in policies))
        return cls(tuple(policies), actions)

    @property
    def owns_convergence(self) -> bool:
        """Whether the host's default stopping rule must give way."""
        return _owns_convergence(self.policies)

    def all(self, kind: type[P]) -> list[P]:
        return [policy for policy in self.policies if isinstance(policy, kind)]

    @property
    def stop(self) -> Stop | None:
        """The `Stop` in force or under observation."""
        inner = (p.policy if isinstance(p, Observe) else p for p in self.policies)
        return next((policy for policy in inner if isinstance(policy, Stop)), None)

    @cached_property
    def evaluation_limit(self) -> int | None:
        return min((p.evaluations for p in self.all(Limit) if p.evaluations), default=None)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(type(policy).__name__.lower() for policy in self.policies)


def _owns_convergence(policies: Sequence[Policy]) -> bool:
    return any(isinstance(policy, Stop | Restart) for policy in policies)


def _expand(entry: object, supported: frozenset[Action]) -> list[Policy]:
    if isinstance(entry, str):
        if entry not in _NAMED:
            raise unknown("policy", entry, _NAMED)
        policies = [kind() for kind in _NAMED[entry]]
        return [policy for policy in policies if entry != "auto" or policy.actions <= supported]
    if isinstance(entry, type):
        raise TypeError(f"policy must be an instance: pass {entry.__name__}(), not the class.")
    if not isinstance(entry, Policy):
        raise TypeError(
            f"policy must be one of {', '.join(map(repr, _NAMED))}, an object with a "
            f"decide(run) method, or a list of these. Got {entry!r}."
        )
    return [entry]


def _in_step_with(stop: Stop, policy: Policy) -> Policy:
    if not isinstance(policy, Restart):
        return policy
    source = stop if policy.atol is None and policy.rtol is None else policy
    return replace(policy, atol=source.atol, rtol=source.rtol, risk=policy.risk or stop.risk)
