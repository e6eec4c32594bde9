"""Turn the `policy` option into a plan."""

from collections.abc import Sequence
from typing import Literal

from runwatch.common.errors import UnsupportedError, unknown
from runwatch.core.plan import Plan, Policy
from runwatch.core.signal import Action
from runwatch.core.state import Terms
from runwatch.policies._observe import Observe
from runwatch.policies._refine import Refine
from runwatch.policies._restart import Restart
from runwatch.policies._retune import Retune
from runwatch.policies._stop import Stop

type PolicyName = Literal["observe", "stop", "restart", "retune", "refine", "fast", "auto"]
type PolicyOption = PolicyName | str | Policy | Sequence[PolicyName | str | Policy]

_PRESETS: dict[str, tuple[type, ...]] = {
    "observe": (Observe,),
    "stop": (Stop,),
    "restart": (Restart,),
    "retune": (Retune,),
    "refine": (Refine,),
    "fast": (Stop, Retune, Refine),
    "auto": (Stop, Restart, Retune, Refine),
}
"""A preset of several policies leaves out those that the host cannot follow."""


def plan_for(option: PolicyOption, possible: frozenset[Action], host: str, terms: Terms) -> Plan:
    entries = option if isinstance(option, list | tuple) else [option]
    if not entries:
        raise ValueError('The list of policies is empty. To change nothing, pass "observe".')
    policies = [_checked(entry) for entry in entries if not isinstance(entry, str)]
    for name in (entry for entry in entries if isinstance(entry, str)):
        filled = {getattr(policy, "role", None) for policy in policies}
        policies += [kind() for kind in _preset(name, possible) if kind.role not in filled]
    for policy in policies:
        if missing := frozenset(getattr(policy, "actions", ())) - possible:
            raise UnsupportedError(
                f"runwatch cannot {' or '.join(sorted(missing))} {host}. It can "
                f'{" and ".join(sorted(possible))}; policy="auto" uses all that is possible.'
            )
    return Plan.of(policies, possible, terms)


def _preset(name: str, possible: frozenset[Action]) -> list:
    if name not in _PRESETS:
        raise unknown("policy", name, _PRESETS)
    kinds: tuple = _PRESETS[name]
    return [kind for kind in kinds if len(kinds) == 1 or kind.actions <= possible]


def _checked(entry: object) -> Policy:
    if isinstance(entry, type):
        raise TypeError(f"policy must be an instance: pass {entry.__name__}(), not the class.")
    if not isinstance(entry, Policy):
        raise TypeError(
            f"policy must be one of {', '.join(map(repr, _PRESETS))}, an object with a "
            f"decide(run) method, or a list of these. Got {entry!r}."
        )
    return entry
