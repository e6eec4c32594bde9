"""What runwatch and the hand-written rules would have done to recorded runs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from benchmarks.stopping.recorded import Recorded
from benchmarks.stopping.rivals import Rules
from runwatch import Stop
from runwatch.model.graph import Model
from runwatch.runs import replay
from runwatch.training.decisions import STANDARD_TOLERANCES, Tolerance, waste_at
from runwatch.training.episodes import Episode
from runwatch.training.scoring import StopOutcomes, stop_outcomes

RISKS = (0.01, 0.05, 0.2)
DEFAULT_RISK = RISKS.index(0.05)
SETTINGS = [(offsets, tolerance) for offsets in (True, False) for tolerance in STANDARD_TOLERANCES]


def episodes(runs: Sequence[Recorded], offsets: bool, view: str = "seen") -> list[Episode]:
    return [run.views[view].shifted(_shift(run, offsets)) for run in runs]


def outcomes(
    model: Model, runs: Sequence[Recorded], view: str = "seen", open_ended: bool = False
) -> StopOutcomes:
    """[runs, SETTINGS, RISKS]."""

    def of(chosen: Sequence[Recorded], offsets: bool) -> np.ndarray:
        seen = episodes(chosen, offsets, view)
        return np.array(stop_outcomes(model, seen, STANDARD_TOLERANCES, RISKS, open_ended))

    found, shifted = np.tile(of(runs, True), (1, 1, 2, 1)), [bool(run.case.offset) for run in runs]
    found[:, shifted, len(STANDARD_TOLERANCES) :] = of([r for r in runs if r.case.offset], False)
    for number, run in enumerate(runs):
        if run.populations and run.populations.restarts and view == "seen" and not open_ended:
            replayed = [[_replayed(model, run, *s, risk) for risk in RISKS] for s in SETTINGS]
            found[:, number] = np.moveaxis(replayed, 2, 0)
    return StopOutcomes(*found)


def rules_tried_on(runs: Sequence[Recorded]) -> list[Rules]:
    """For each of `SETTINGS`."""

    def with_tables(offsets: bool) -> list[tuple[Episode, np.ndarray]]:
        tables = (run.generations + np.array([0, _shift(run, offsets), 0, 0, 0]) for run in runs)
        return list(zip(episodes(runs, offsets), tables, strict=True))

    return [Rules.tried_on(with_tables(offsets), tolerance) for offsets, tolerance in SETTINGS]


def _shift(run: Recorded, offsets: bool) -> float:
    return 0.0 if offsets else -run.case.offset


def _replayed(
    model: Model, run: Recorded, offsets: bool, tolerance: Tolerance, risk: float
) -> tuple:
    """The same three outcomes, through a monitor that is told of the host's restarts."""
    stored, shift = run.populations, _shift(run, offsets)
    shifted = replace(
        stored,
        generations=lambda: (g._replace(values=g.values + shift) for g in stored.generations()),
    )
    found = replay(shifted, Stop(atol=tolerance.atol, rtol=tolerance.rtol, risk=risk), model)
    [episode] = episodes([run], offsets)
    waste = waste_at(episode, tolerance, found.evaluations - found.saved)
    return found.would_stop is not None, found.premature, waste
