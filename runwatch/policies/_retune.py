"""Change the optimizer's settings where others are forecast to get there sooner."""

import math
from functools import cache
from typing import ClassVar

from pydantic.dataclasses import dataclass

from runwatch.common.checkpoint import saved
from runwatch.common.types import Settings
from runwatch.core.search import Search
from runwatch.core.signal import Action, Signal
from runwatch.core.state import RunState
from runwatch.encodings.checkpoint import Column
from runwatch.encodings.tuning import ADAPTIVE, FAMILIES, Family, state_of
from runwatch.model.graph import Graph, shipped
from runwatch.model.manifest import Stored
from runwatch.model.rules import RULES
from runwatch.policies import _step_size
from runwatch.policies._base import OPTIONS, NonNegative
from runwatch.policies._next_search import adaptive_size

FIRST_CHECKPOINT = 4
CHECKPOINTS_APART = 8

_HEALTHY_CONTRACTION = 1.5


@saved
@dataclass(frozen=True, config=OPTIONS)
class Retune:
    """Change the optimizer's settings where others are forecast to get there sooner.

    Those are F, CR and the strategy for DE; w, c1 and c2 for PSO; and sigma for CMA-ES. It may also
    resize the population, and put it under adaptive control, in which runwatch makes the
    generations. Together with `Refine` it does that at once, in every host that allows it.
    """

    margin: NonNegative = 0.1
    """The least share of the evaluations that a change must be forecast to save."""
    reopen: bool = True
    """Widen a converged CMA-ES to look for a better optimum. Ignored with `Stop` or `Restart`."""

    actions: ClassVar = frozenset({Action.RETUNE})
    priority: ClassVar = 3
    role: ClassVar = "retune"

    def first_size(self, run: RunState, size: int) -> int:
        if not (run.space and Action.REFINE in run.actions):
            return size
        return run.in_full_rounds(int(RULES.first_size) + run.space.dimension)

    def decide(self, run: RunState) -> Signal | None:
        control = run.settings.get("control")
        if not run.at_checkpoint or run.is_spent or control == "adaptive":
            return None
        if control and Action.REFINE in run.actions and run.space:
            # Only a later search that `Restart` has given to the host is left to it.
            if len(run.searches) > 1:
                return None
            why = "beside refinements, a small adaptive population does best"
            return _change(run, ADAPTIVE, why, adaptive_size(run))
        if "sigma" in run.settings:
            return self._widen(run)
        search = run.search
        if len(search.trace) % CHECKPOINTS_APART != FIRST_CHECKPOINT or search.is_flat:
            return None
        family = next((family for family in FAMILIES if family.needs <= run.settings.keys()), None)
        return self._choose(run, family) if family and not _is_closing_in(search) else None

    def _widen(self, run: RunState) -> Signal | None:
        reopens = self.reopen and not run.owns_convergence
        widening = _step_size.off_plateau(run) or (reopens and _step_size.out_of_optimum(run))
        if not widening:
            return None
        factor, why = widening
        return _change(run, {"sigma": factor * run.settings["sigma"]}, why)

    def _choose(self, run: RunState, family: Family) -> Signal | None:
        search, current = run.search, run.settings
        state = state_of(search.trace.rows, *search.latest, search.horizon(run.remaining))
        candidates = family.candidates(current)
        costs = _model(family.name).run(choices=family.choices(state, current, candidates))["cost"]
        saving = 1 - math.exp(costs[1:].min() - costs[0])
        if not saving > self.margin:
            return None
        chosen = candidates[costs[1:].argmin()]
        size = None
        if chosen == ADAPTIVE and run.space:  # With no refinements beside it, it stays larger.
            size = min(2 * adaptive_size(run), search.size)
        return _change(run, chosen, f"forecast to save {saving:.0%} of the evaluations", size)


def _is_closing_in(search: Search) -> bool:
    """A run that contracts this fast is cheap as it is, and a change would as often slow it."""
    widths = search.trace.rows[-FIRST_CHECKPOINT:, Column.WIDTH]
    return bool(widths[0] > _HEALTHY_CONTRACTION * widths[-1])


@cache
def _model(family: str) -> Graph[Stored]:
    return Graph(*Stored.read(shipped(f"retune-{family}")))


def _change(run: RunState, chosen: Settings, why: str, size: int | None = None) -> Signal:
    current, size = run.settings, None if size == run.search.size else size
    new = {name: value for name, value in chosen.items() if value != current[name]}
    old = {name: current[name] for name in new}
    steps = ", ".join(f"{name} {_short(old[name])} -> {_short(new[name])}" for name in new)
    steps += f", population {run.search.size} -> {size}" if size else ""
    return Signal(Action.RETUNE, f"{steps}: {why}", settings=new, previous=old, population=size)


def _short(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)
