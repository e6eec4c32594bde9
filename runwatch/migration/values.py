"""The parts of an old checkpoint that stand by themselves."""

from dataclasses import fields
from types import SimpleNamespace
from typing import Any

import numpy as np

from runwatch.core.evidence import Evidence
from runwatch.core.search import Search
from runwatch.core.signal import Action, Reason, Signal
from runwatch.display.live import LiveProgress
from runwatch.display.report import Report
from runwatch.encodings.checkpoint import Column
from runwatch.model.graph import Model
from runwatch.model.manifest import Manifest

State = dict[str, Any]


def become(stand_in: Any, kind: type, /, *args: Any, **kwargs: Any) -> Any:
    """Construct `kind` in place, since other parts of the pickle already refer to the stand-in."""
    vars(stand_in).clear()
    stand_in.__class__ = kind
    stand_in.__init__(*args, **kwargs)
    return stand_in


def known_fields(kind: Any, state: State) -> State:
    return {field.name: state[field.name] for field in fields(kind) if field.name in state}


class Fields(SimpleNamespace):
    """An object's state, for whatever holds it to convert or to drop."""

    def __setstate__(self, state: State | tuple[None, State]) -> None:
        vars(self).update(state if isinstance(state, dict) else state[1])  # A pair holds slots.


class OldManifest(dict):
    def __setstate__(self, state: State) -> None:
        self.update(state["__dict__"])


def old_model(manifest: OldManifest, graph: bytes) -> Model:
    return Model(Manifest.model_validate(manifest), graph)


def old_display(stop: object) -> LiveProgress:
    return LiveProgress(may_stop=stop is not None)


class OldSignal:
    def __setstate__(self, state: State) -> None:
        if state["action"] is Action.RESTART and state["reason"] is Reason.STUCK:
            state |= {"reason": None, "narrows": True}
        become(self, Signal, **state)


class OldSearch:
    def __setstate__(self, state: State) -> None:
        search = become(self, Search, state["model"], state["started_at"], state["feasible"])
        vars(search.trace).update(vars(state.pop("trace")))
        vars(search).update(state)
        spent = search.started_at + search.trace.rows[:, Column.EVALUATIONS]
        search.checkpoints_at = tuple(map(int, spent))


class OldReport:
    def __setstate__(self, state: State) -> None:
        searches = state["searches"]
        evidence = Evidence(len({each.lineage for each in searches}), state["agreeing_searches"])
        become(
            self,
            Report,
            **known_fields(Report, state),
            evidence=evidence,
            records=records(searches),
        )


def records(searches: list[Search]) -> tuple[tuple[int, float], ...]:
    """The improvements of the whole run, as far as the searches' checkpoints show them."""
    found, lowest = [], np.inf
    for search in (search for search in searches if search.feasible):
        for spent, best in search.trace.rows_until_now()[:, [Column.IMPROVED_AT, Column.BEST]]:
            if best < lowest:
                found.append((search.started_at + int(spent), lowest := float(best)))
    return tuple(found)
