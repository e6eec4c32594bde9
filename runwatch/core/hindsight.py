"""Where an observed stop rule would have stopped under other tolerances.

The rule decides only at checkpoints, and those are kept. So it can be asked again afterwards,
by its own `decide`, and the run pays nothing for it.
"""

import bisect
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from runwatch.common.checkpoint import saved
from runwatch.core.engine import Engine
from runwatch.core.ledger import Ledger
from runwatch.core.search import Search
from runwatch.core.signal import CONTINUE, Action, Signal
from runwatch.core.state import RunState, Terms

_DECADES = (-2, -4, -6)
_USEFUL_SIZES = 1e-6, 100
"""Against the first spread. A share of a value near 0, or of a large offset, says nothing."""


@dataclass(frozen=True)
class WhatIf:
    """What a stop with this tolerance would have done to the run."""

    atol: float | None
    """The absolute part of the tolerance that was tried."""
    rtol: float | None
    """Its relative part."""
    stopped_at: int | None = None
    """The evaluations at the stop; None if there would have been none."""
    saved: int = 0
    """The evaluations that the run made after that."""
    lost: float = 0.0
    """What the run gained after that."""
    premature: bool = False
    """Whether `lost` exceeds the tolerance."""


@saved
@dataclass(frozen=True)
class Hindsight:
    rule: Any
    """The `Stop` that was observed."""
    blank: RunState
    """The run with its terms and what it knew of its host, but nothing that happened in it."""

    @classmethod
    def of(cls, engine: Engine) -> Hindsight | None:
        """None where no stop rule was observed, or another tolerance would have steered the run."""
        rule, run = next(engine.plan.declared("policy"), None), engine.run
        is_stop = getattr(rule, "role", None) == "stop" and hasattr(rule, "rtol")
        if not is_stop or engine.plan.steers:
            return None
        return cls(rule, _begun_again(run, []))

    def tolerances_to_try(self, searches: Sequence[Search], lowest: float) -> tuple[Terms, ...]:
        """A few, in the form that the user gave or else in the one that suits the values."""
        spread = next((s.trace.first_spread for s in searches if s.feasible and not s.is_flat), 0)
        if not spread:
            return ()
        given = self.blank.terms
        if given.atol:
            return tuple(Terms(atol=float(f"{given.atol * k:.3g}")) for k in (100, 10, 0.1))
        if given.rtol or _USEFUL_SIZES[0] < abs(lowest) / spread < _USEFUL_SIZES[1]:
            return tuple(Terms(rtol=10.0**decade) for decade in _DECADES)
        unit = min(round(math.log10(spread)), 0)
        return tuple(Terms(atol=float(f"1e{unit + decade}")) for decade in _DECADES)

    def outcomes(
        self,
        tolerances: Sequence[Terms],
        searches: Sequence[Search],
        records: Sequence[tuple[int, float]],
        evaluations: int,
    ) -> tuple[WhatIf, ...]:
        rules = {
            terms: replace(self.rule, atol=terms.atol, rtol=terms.rtol) for terms in tolerances
        }
        found = {terms: WhatIf(terms.atol, terms.rtol) for terms in tolerances}
        for run in self._moments(searches, records):
            for terms, rule in list(rules.items()):
                run.terms = replace(terms, risk=self.blank.terms.risk)
                stop: Signal | None = rule.decide(run)
                if stop and stop.action is Action.STOP:
                    del rules[terms]
                    spent, lost = run.evaluations, run.lowest - records[-1][1]
                    outcome = spent, evaluations - spent, lost, lost > (stop.tolerance or 0)
                    found[terms] = WhatIf(terms.atol, terms.rtol, *outcome)
            if not rules:
                break
        return tuple(found[terms] for terms in tolerances)

    def _moments(
        self, searches: Sequence[Search], records: Sequence[tuple[int, float]]
    ) -> Iterator[RunState]:
        """The run as the policies saw it at each checkpoint."""
        run = _begun_again(self.blank, [searches[0]])
        ledger, run.at_checkpoint = run.ledger, True
        for number, search in enumerate(searches):
            if number:
                run.searches[-1] = searches[number - 1]
                run.begin_search(CONTINUE)
            run.generation_cost = search.trace.evaluations // max(search.updates, 1)
            for spent, then in zip(search.checkpoints_at, search.rewound(), strict=False):
                run.searches[-1], ledger.evaluations = then, spent
                # The records are thinned, and a search does not see all that the ledger does.
                known = bisect.bisect_right(records, (spent, math.inf))
                ledger.offer(ledger.signed(records[known - 1][1] if known else math.inf), None)
                if search.feasible:
                    ledger.offer(ledger.signed(then.trace.best), None)
                yield run


def _begun_again(run: RunState, searches: list[Search]) -> RunState:
    ledger = Ledger(run.maximize, run.budget, is_binding=False)
    emptied = {f.name: f.default_factory() for f in fields(run) if callable(f.default_factory)}
    return replace(run, ledger=ledger, searches=searches, space=None, **emptied)
