"""A report in a few lines of plain text."""

import re
from collections import Counter
from collections.abc import Iterator

from runwatch.core.report import ReportData
from runwatch.core.signal import Action, Reason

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


def printable(text: str) -> str:
    """Control characters in a user's text would steer the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], text)


def summary(report: ReportData) -> Iterator[str]:
    return map(printable, _lines(report))


def _lines(report: ReportData) -> Iterator[str]:
    improving = " while still improving" if report.still_improving else ""
    yield f"{_HEADLINES[report.reason]}{improving}: {report.message or 'no reason given'}."
    best = "No best value" if report.best_value is None else f"Best value {report.best_value:.10g}"
    budget = f" of {report.budget:,}" if report.budget else ""
    spent = f"{report.evaluations:,}{budget} evaluations ({report.generations:,} generations)"
    yield f"{best} after {spent}."
    if report.still_improving:
        yield _outlook(report)
    if report.reason is Reason.STUCK:
        yield "The search has not gathered on an optimum. A restart may find more."
    if "observe" in report.policies:
        yield _what_stop_would_have_done(report)
    if report.restarts:
        yield _restarts(report)
    retunes = Counter(s.taken for s in report.signals if s.action is Action.RETUNE)
    if retunes[True]:
        yield f"Retuned {_counted(retunes[True], 'time')}; report.signals has the settings."
    tolerance = "not yet known" if report.tolerance is None else f"{report.tolerance:.3g}"
    yield f"Policy: {' + '.join(report.policies)}, on {report.host}. Tolerance: {tolerance}."
    yield from report.notes


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _outlook(report: ReportData) -> str:
    """A polish or an earlier search may have got further than the search that is forecast."""
    own = report.searches[-1].trace.best * (-1 if report.maximize else 1)
    start = "" if own == report.best_value else f" from the search's own best, {own:.10g}"
    more = f"{report.outlook.evaluations:,.0f} more evaluations"
    return f"{more} would probably gain {report.outlook}{start}."


def _restarts(report: ReportData) -> str:
    counted, fresh = _counted(report.restarts, "restart"), len({s.lineage for s in report.searches})
    if fresh == 1:
        return f"{counted} near a good point; no independent search has checked the best value."
    near = report.restarts + 1 - fresh
    counted += f", {near} of them near a good point" if near else ""
    searches = f"{fresh} independent searches" if near else f"{fresh} searches"
    return f"{counted}: {report.agreeing_searches} of the {searches} agreed on the best value."


def _what_stop_would_have_done(report: ReportData) -> str:
    if report.would_stop is None:
        return "runwatch would not have stopped this run."
    verdict = "more than" if report.premature else "within"
    return (
        f"runwatch would have stopped after {report.would_stop.evaluations:,} evaluations, saving "
        f"{report.saved:,} and losing {report.lost or 0:.3g}, {verdict} the tolerance."
    )
