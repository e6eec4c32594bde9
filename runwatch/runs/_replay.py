"""Show what `Stop` would have done to a stored run."""

from dataclasses import replace

from runwatch.common.errors import checked_kind
from runwatch.common.types import PathLike, StatedKind
from runwatch.core.engine import Engine
from runwatch.core.ledger import Ledger
from runwatch.core.plan import Plan
from runwatch.core.signal import Action, Reason, Signal
from runwatch.core.state import Terms
from runwatch.display.report import Report
from runwatch.model.graph import Model, load_model
from runwatch.policies import Observe, Stop
from runwatch.runs._batch import Batch
from runwatch.runs._run import Run

_CENSORED = "The run was ended before its budget, so the loss is a lower bound."
_ENDED_BY = {
    **dict.fromkeys(["converged", "stuck"], "a stop by runwatch"),
    **{"limit": "a limit", "policy": "a policy", "host": "the optimizer"},
    "interrupted": "an exception",
}


def replay(
    run: Run,
    stop: Stop | None = None,
    model: PathLike | Model | None = None,
    *,
    budget: int | None = None,
    kind: StatedKind | None = None,
) -> Report:
    """Show what `Stop` would have done to a stored run.

    The report is that of the whole run under "observe": see its `would_stop`, `saved` and `lost`.

    Args:
        run: One of those that `read_runs` returns.
        stop: The stop rule to try; by default `Stop()`.
        model: A folder that `runwatch train` wrote; by default the shipped model.
        budget: Replaces the run's own budget, which for a log is its length.
        kind: The kind of optimizer, as for `watch`.
    """
    if not isinstance(run, Run):
        raise TypeError(
            f"replay() takes one run, not a {type(run).__name__}. "
            "Call it for each of the runs in read_runs(path)."
        )
    if budget is not None and budget < run.evaluations:
        raise ValueError(
            f"{run.name} has {run.evaluations:,} evaluations, more than the budget of {budget:,}. "
            "Give a larger budget, or none."
        )
    plan = Plan.of([Observe(stop or Stop())], frozenset(), Terms())
    ledger = Ledger(bool(run.maximize), budget or run.budget, is_binding=False)
    engine = Engine(run.host, plan, load_model(model), ledger, checked_kind(kind) or run.kind)
    _show(run, engine)
    is_unfinished = budget is not None and not engine.run.is_spent
    if run.censored:
        engine.ended_by(_ENDED_BY.get(run.reason or "", "something"))
    elif is_unfinished:
        engine.end(Reason.HOST, "the log ends before the budget does")
    engine.budget_spent()
    report = Report.of(engine)
    censored = [_CENSORED] if (run.censored or is_unfinished) and report.would_stop else []
    return replace(
        report,
        seconds=0.0,
        best_x=run.best_x if report.best_x is None else report.best_x,
        notes=(*report.notes, *censored, *_left_out(run), *run.notes),
    )


def _show(run: Run, engine: Engine) -> None:
    if isinstance(run.generations, Batch):
        run.generations.show_to(engine)
        return
    restarts = set(run.restarts)
    near = {s["generation"]: _as_signal(s) for s in run.signals if _restarts_near(s)}
    engine.run.restarts_itself = bool(restarts)
    for number, generation in enumerate(run.generations()):
        if number in restarts:
            engine.restarted(near.get(number))
        engine.take(generation)


def _restarts_near(stored: dict) -> bool:
    return bool(stored["action"] == Action.RESTART and stored.get("centre") and stored["taken"])


def _as_signal(stored: dict) -> Signal:
    # 0.2.0 stored a restart that narrows with the reason "stuck".
    narrows = stored.get("narrows", stored["reason"] == Reason.STUCK)
    kept = {name: stored[name] for name in ("message", "population", "radius")}
    return Signal(Action.RESTART, centre=tuple(stored["centre"]), narrows=narrows, **kept)


def _left_out(run: Run) -> list[str]:
    if not any(signal["action"] == Action.REFINE and signal["taken"] for signal in run.signals):
        return []
    return [
        "This replays the population alone. With its refinements, the run reached "
        f"{run.best_value:.10g} in {run.evaluations:,} evaluations."
    ]
