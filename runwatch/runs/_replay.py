"""Show what `Stop` would have done to a stored run."""

from dataclasses import replace

from pydantic import TypeAdapter

from runwatch.core.report import Report
from runwatch.core.signal import Signal
from runwatch.hosts.hosted import HostMonitor
from runwatch.hosts.options import Options, PathLike
from runwatch.model.graph import Model
from runwatch.policies import Observe, Stop
from runwatch.policies._plan import Plan
from runwatch.runs._run import Run

_CENSORED = "The run was ended before its budget, so the loss is a lower bound."


def replay(run: Run, stop: Stop | None = None, model: PathLike | Model | None = None) -> Report:
    """The report of the whole run under "observe": see its `would_stop`, `saved` and `lost`."""
    observe = Observe(stop or Stop())
    options = Options(observe, maximize=run.maximize, model=model)
    monitor = HostMonitor(run.host, options, Plan((observe,), frozenset()))
    monitor.expect(run.budget)
    restarts = set(run.restarts)
    near = {s["generation"]: _as_signal(s) for s in run.signals if s.get("centre") and s["taken"]}
    monitor.run.restarts_itself = bool(restarts)
    for number, generation in enumerate(run.generations()):
        if number in restarts:
            monitor.restarted(near.get(number))
        monitor.take(generation)
    if run.censored:
        monitor.ended_by(f"something ({run.reason})" if run.reason != "running" else "something")
    monitor.budget_spent()
    report = monitor.report()
    notes = (*report.notes, _CENSORED) if run.censored and report.would_stop else report.notes
    return replace(
        report, best_x=run.best_x if report.best_x is None else report.best_x, notes=notes
    )


def _as_signal(stored: dict) -> Signal:
    return TypeAdapter(Signal).validate_python(stored)
