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
    """Any object with a `decide` method is a policy.

    One object may serve many runs at once, so it should keep no state of its own. It may also have
    any of these attributes:

    - `actions`: the set of actions that it takes. A host that cannot follow them is refused before
      the run. Without it, the policy may stop, restart and retune.
    - `priority`: 0 by default. The lowest is asked first, and the first signal wins. A policy with
      a negative priority is a limit, and is asked in the middle of a refinement too.
    - `owns_convergence`: if true, the host's default stopping rule is switched off.
    - `role`: a name such as "stop". It replaces the policy that a preset has for that role.
    - `terms`: the tolerance and the risk that it sets for the whole run, as in `Stop(...).terms`.
    - `evaluations`: for a limit, the most that it allows. That then counts as the budget.
    - `seconds`: the time after which it ends a job. A run that is pickled then can carry on.
    - `first_size(run, size)`: returns a smaller population size to begin with.
    - `policy`: another policy that it only observes. The report tries that with other tolerances.
    - `notes(run)`: returns sentences for the report.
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
    def of(cls, policies: Iterable[Policy], possible: frozenset[Action], given: Terms) -> Plan:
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

    @property
    def steers(self) -> bool:
        """Whether it may do more than stop."""
        return bool(self.actions - {Action.STOP})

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
