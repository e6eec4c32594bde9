"""Run local searches beside the population."""

from typing import ClassVar

from pydantic.dataclasses import dataclass

from runwatch.common.checkpoint import saved
from runwatch.core.signal import Action, Signal
from runwatch.core.state import RunState
from runwatch.policies._base import OPTIONS

_SHARE = 0.3


@saved
@dataclass(frozen=True, config=OPTIONS)
class Refine:
    """Descend from the best member, whenever it is new and the descents have had little."""

    actions: ClassVar = frozenset({Action.REFINE})
    priority: ClassVar = 4
    role: ClassVar = "refine"

    def decide(self, run: RunState) -> Signal | None:
        start = run.search.best_position
        if Action.REFINE not in run.actions or start is None or run.search.is_flat:
            return None
        if sum(each.cost for each in run.refinements) > _SHARE * run.evaluations:
            return None
        if any((each.start == start).all() for each in run.refinements):
            return None
        return Signal(Action.REFINE, "a new best member", centre=tuple(start), method="descent")
