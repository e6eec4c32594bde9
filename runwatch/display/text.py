"""A report in a few lines of plain text."""

import re
from collections import Counter
from collections.abc import Iterator

from runwatch.core.advice import Advice
from runwatch.core.signal import Action, Reason
from runwatch.display import tables
from runwatch.display.tables import Table

_HEADLINES = {
    Reason.RUNNING: "Running",
    Reason.CONVERGED: "Converged",
    Reason.STUCK: "Stuck",
    Reason.LIMIT: "Stopped at a limit",
    Reason.POLICY: "Stopped by your policy",
    Reason.BUDGET: "Out of budget",
    Reason.HOST: "Ended",
    Reason.INTERRUPTED: "Interrupted",
}
_REFINEMENTS = {"descent": "descent", "cma": "CMA-ES run"}


def printable(text: str) -> str:
    """Control characters in a user's text would steer the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], text)


def summary(report: Advice) -> Iterator[str]:
    for part in parts(report):
        yield from map(printable, part.lines() if isinstance(part, Table) else [part])


def parts(report: Advice) -> Iterator[str | Table]:
    """Sentences and tables, each only where it has something to say."""
    yield f"{_headline(report)}: {report.message or 'no reason given'}."
    best = "No best value" if report.best_value is None else f"Best value {report.best_value:.10g}"
    budget = f" of {report.budget:,}" if report.budget else ""
    spent = f"{report.evaluations:,}{budget} evaluations ({report.generations:,} generations)"
    yield f"{best} after {spent}."
    if gains := tables.gains(report):
        yield gains
    yield from _trust(report)
    if actions := list(_actions(report)):
        yield f"Steering: {', '.join(actions)}."
    if "observe" in report.policies:
        yield _what_stop_would_have_done(report)
    if tolerances := tables.tolerances(report):
        yield tolerances
    tolerance = "not yet known" if report.tolerance is None else f"{report.tolerance:.3g}"
    yield f"Policy: {' + '.join(report.policies)}, on {report.host}. Tolerance: {tolerance}."
    yield from report.notes


def _headline(report: Advice) -> str:
    if report.reason is Reason.CONVERGED and not report.evidence.is_confirmed:
        is_steered = report.restarts or report.refinements
        return "Converged, unconfirmed" if is_steered else "Converged in one search"
    return _HEADLINES[report.reason] + (" while still improving" if report.still_improving else "")


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _trust(report: Advice) -> Iterator[str]:
    """What the best value rests on, and what to try next if that is little."""
    evidence, found = report.evidence, []
    if not report.records or all(search.is_flat for search in report.searches):
        return
    if evidence.has_vanished:
        yield "Evidence: the value has fallen to 0, which is most likely the least that it can be."
        return
    if evidence.searches > 1:
        found.append(
            f"{evidence.agreeing_searches} of the {evidence.searches} independent searches"
        )
    elif evidence.agreeing_searches:
        found.append("the search")
    if evidence.descents > 1:
        noun = "descents" if evidence.searches > 1 else "independent descents"
        found.append(f"{evidence.agreeing_descents} of the {evidence.descents} {noun}")
    elif evidence.agreeing_descents:
        found.append("a descent")
    if evidence.searches > 1 or evidence.descents > 1 or evidence.is_confirmed:
        yield f"Evidence: {' and '.join(found)} led to this value."
    if evidence.is_confirmed:
        return
    if report.reason is Reason.STUCK:
        yield f"The search has not gathered on an optimum. To look further, {_next_step(report)}."
    elif not (report.still_improving or report.reason is Reason.RUNNING):
        yield f"No second search has confirmed it. To check for better, {_next_step(report)}."


def _next_step(report: Advice) -> str:
    if Action.RESTART in report.unused_actions:
        return 'use policy="auto"'
    would_go_on = "restart" in report.policies and report.reason is Reason.BUDGET
    return "give it a larger budget" if would_go_on else "run it with another seed"


def _actions(report: Advice) -> Iterator[str]:
    taken = [signal for signal in report.signals if signal.taken]
    if report.restarts:
        near = sum(s.action is Action.RESTART and s.centre is not None for s in taken)
        yield _counted(report.restarts, "restart") + (f" ({near} near a good point)" * bool(near))
    retunes = [signal for signal in taken if signal.action is Action.RETUNE]
    if count := sum(bool(signal.settings) for signal in retunes):
        yield _counted(count, "retune")
    if count := sum(signal.population is not None for signal in retunes):
        yield _counted(count, "resize")
    for method, count in Counter(each.method for each in report.refinements).items():
        cost = sum(each.cost for each in report.refinements if each.method == method)
        yield f"{_counted(count, _REFINEMENTS.get(method, method))} ({cost:,} evaluations)"


def _what_stop_would_have_done(report: Advice) -> str:
    if report.would_stop is None:
        return "runwatch would not have stopped this run."
    verdict = "more than" if report.premature else "within"
    return (
        f"runwatch would have stopped after {report.would_stop.evaluations:,} evaluations, saving "
        f"{report.saved:,} and losing {report.lost or 0:.3g}, {verdict} the tolerance."
    )
