"""What a policy is, and the policies of one run in the order in which they are asked."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

from runwatch.common.checkpoint import saved
from runwatch.common.promise import USUAL_RISK
from runwatch.core.signal import Action, Signal
from runwatch.core.state import RunState, Terms

UNDECLARED_ACTIONS = frozenset({Action.STOP, Action.RESTART, Action.RETUNE})


@runtime_checkable
class Policy(Protocol):
    """Any object with this method is a policy.

    One object may serve many runs at once, so it should keep no state of its own. It may declare:

    - `actions`, those that it takes, so that a host that cannot is refused before the run;
    - `priority`, 0 by default: the lowest is asked first, and the first signal wins. One under 0
      is a limit, which is asked in the middle of a refinement too;
    - `owns_convergence`, so that the host's default stopping rule gives way;
    - `role`, under which it replaces the policy that a preset has for that role;
    - `terms`, the tolerance and the risk that it sets for the whole run;
    - `evaluations`, the most that it will allow, which then counts as the budget;
    - `seconds`, the time after which it ends a job, whose checkpoint then carries on;
    - `first_size(run, size)`, the population to begin with in place of the host's;
    - `policy`, another that it only observes, which the report then tries with other tolerances;
    - `notes(run)`, sentences for the report.
    """

    def decide(self, run: RunState) -> Signal | None:
        """Called after every generation. Return None to let the run go on."""


@saved
@dataclass(frozen=True)
class Plan:
    policies: tuple[Policy, ...]
    actions: frozenset[Action]
    """Everything that the policies may ask for."""
    terms: Terms
    possible: frozenset[Action] = frozenset()
    """Everything that the host could follow."""

    @classmethod
    def of(cls, policies: Iterable[Policy], possible: frozenset[Action], given: Terms) -> "Plan":
        """`given` holds the terms that were passed as plain options."""
        ordered = tuple(sorted(policies, key=priority))
        declared = [getattr(policy, "actions", UNDECLARED_ACTIONS) for policy in ordered]
        own: Terms | None = next(_declared(ordered, "terms"), None)
        terms = given if own is None else own.filled_from(given).filled_from(Terms(risk=USUAL_RISK))
        return cls(ordered, possible & frozenset().union(*declared), terms, possible)

    def declared(self, name: str) -> Iterator[Any]:
        return _declared(self.policies, name)

    @cached_property
    def owns_convergence(self) -> bool:
        return any(self.declared("owns_convergence"))

    @cached_property
    def evaluation_limit(self) -> int | None:
        limits = [policy for policy in self.policies if priority(policy) < 0]
        return min(_declared(limits, "evaluations"), default=None)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(type(policy).__name__.lower() for policy in self.policies)


def priority(policy: Policy) -> float:
    return getattr(policy, "priority", 0)


def _declared(policies: Iterable[Policy], name: str) -> Iterator[Any]:
    return (found for policy in policies if (found := getattr(policy, name, None)) is not None)
