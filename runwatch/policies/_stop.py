"""Stop when the rest of the budget is unlikely to matter."""

import math
from collections.abc import Iterator
from typing import ClassVar

from pydantic.dataclasses import dataclass

from runwatch.common.checkpoint import saved
from runwatch.common.promise import OPEN_ENDED_MULTIPLE, USUAL_RISK
from runwatch.core.evidence import has_vanished
from runwatch.core.signal import Action, Reason, Signal
from runwatch.core.state import RunState, Terms
from runwatch.encodings.checkpoint import Column
from runwatch.encodings.summary import Summary
from runwatch.model.manifest import StopRule
from runwatch.policies import _evidence
from runwatch.policies._base import OPTIONS, NonNegative, Probability
from runwatch.policies._restart import fresh_search_may_gain

_GATHERED = 0.01
"""A population this narrow, against its widest, has converged whatever its values do."""


@saved
@dataclass(frozen=True, config=OPTIONS)
class Stop:
    """End the run when the rest of its budget is unlikely to gain more than the tolerance.

    The tolerance is `atol + rtol * abs(best)`. With neither given, it is about a millionth of
    the best value or of the first spread of the values, whichever is smaller. The risk is
    0.05 unless given. What is not given here comes from the same options of `watch`.
    """

    atol: NonNegative | None = None
    """The absolute part of the tolerance, in the objective's unit."""
    rtol: NonNegative | None = None
    """The relative part of the tolerance, as a share of the best value."""
    risk: Probability | None = None
    """The share of runs that may be stopped too early."""

    actions: ClassVar = frozenset({Action.STOP})
    priority: ClassVar = 1
    role: ClassVar = "stop"
    owns_convergence: ClassVar = True

    @property
    def terms(self) -> Terms:
        return Terms(self.atol, self.rtol, self.risk)

    def decide(self, run: RunState) -> Signal | None:
        if not (run.at_checkpoint or run.after_refinement) or run.is_spent:
            return None
        if self._goes_by_agreement(run):
            return self._by_agreement(run)
        return self._by_forecast(run) if run.at_checkpoint and run.search.feasible else None

    def _by_agreement(self, run: RunState) -> Signal | None:
        tolerance = run.tolerance(self.atol, self.rtol)
        if tolerance is None or (evidence := _evidence.gather(run, tolerance)) is None:
            return None
        threshold = _evidence.threshold_for(run, self._risk(run))
        stall = -run.evaluations * math.expm1(-evidence.stall)
        stays_at_zero = threshold > -math.inf and 2 * stall >= run.evaluations and has_vanished(run)
        if _evidence.ending_for(run).doubt(evidence) > threshold and not stays_at_zero:
            return None
        message = f"the last {stall:,.0f} evaluations gained less than {tolerance:.3g}"
        is_converged = stays_at_zero or evidence.agree > 0 or _has_gathered(run, tolerance)
        return Signal(
            Action.STOP, message, Reason.CONVERGED if is_converged else Reason.STUCK, tolerance
        )

    def _by_forecast(self, run: RunState) -> Signal | None:
        search, tolerance = run.search, run.tolerance(self.atol, self.rtol)
        if tolerance is None or not search.has_settled(needed := tolerance + run.deficit):
            return None
        kind, threshold = self._rule(run)
        if threshold == math.inf or fresh_search_may_gain(run, tolerance, self._risk(run)):
            return None
        horizon = search.horizon(run.remaining)
        if not search.stop_score(needed, horizon, kind, (self.atol, self.rtol)) >= threshold:
            return None
        chance = search.forecast(horizon).probability_above(needed)
        return Signal(
            Action.STOP,
            _in_words(horizon, chance, tolerance, self._risk(run)),
            Reason.CONVERGED if _has_gathered(run, tolerance) else Reason.STUCK,
            tolerance,
            chance,
        )

    def notes(self, run: RunState) -> Iterator[str]:
        if run.model.manifest.calibration is None:
            yield "The model has no whole-run calibration, so it forecasts but never stops a run."
        elif len(run.search.trace) and not self._is_backed(run):
            yield (
                f"The model was calibrated on too few runs like this to back a risk of "
                f"{self._risk(run):g}, so it does not stop the run."
            )
        elif run.budget is None:
            yield (
                f"With no budget, the promise covers a run {OPEN_ENDED_MULTIPLE} times as long "
                "as the evaluations spent."
            )

    def _risk(self, run: RunState) -> float:
        return self.risk or run.terms.risk or USUAL_RISK

    def _goes_by_agreement(self, run: RunState) -> bool:
        """For a risk that this does not back, restarts that agree are the other evidence."""
        is_refined = bool(run.refinements) and run.is_refined
        return is_refined and (Action.RESTART not in run.actions or self._is_agreement_backed(run))

    def _is_agreement_backed(self, run: RunState) -> bool:
        return _evidence.threshold_for(run, self._risk(run)) > -math.inf

    def _is_backed(self, run: RunState) -> bool:
        if self._goes_by_agreement(run):
            return self._is_agreement_backed(run)
        return self._rule(run).threshold < math.inf

    def _rule(self, run: RunState) -> StopRule:
        kind = run.kind or run.search.trace.evident_kind
        return run.model.rule(self._risk(run), run.search.view, run.budget is not None, kind)


def _in_words(horizon: float, chance: float, tolerance: float, risk: float) -> str:
    return (
        f"{horizon:,.0f} more evaluations have a {chance:.1%} chance "
        f"of gaining more than {tolerance:.3g}{_on_the_risk(chance, risk)}"
    )


def _on_the_risk(chance: float, risk: float) -> str:
    """A chance above the risk would look like a broken promise."""
    if chance <= risk:
        return ""
    return (
        f" (the {100 * risk:g}% risk is an average over all runs, "
        "and others stop at a lower chance or never)"
    )


def _has_gathered(run: RunState, tolerance: float) -> bool:
    leader = run.leader
    row = leader.trace.rows[-1]
    if leader.bound_for < math.inf or (
        row[Column.DIMENSION] and row[Column.ELITE_WIDTH] < _GATHERED
    ):
        return True
    close = max(10 * tolerance, _GATHERED**2 * leader.trace.first_spread)
    if leader.view == "best":  # With no population to look at, the last gains must have been small.
        return bool(Summary(leader.trace.rows).scale[-1] <= close)
    on_plateau = row[Column.DIMENSION] and row[Column.TIED] > 0.25
    is_close = row[Column.MEDIAN] - row[Column.BEST] <= close
    return bool(is_close and not on_plateau)
