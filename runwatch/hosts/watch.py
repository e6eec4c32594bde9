"""`watch`, `callback` and `report`."""

from functools import partial
from typing import Any, TypeVar, Unpack

from runwatch.display.report import Report
from runwatch.hosts.monitor import Monitor
from runwatch.hosts.options import OptionArguments, Options
from runwatch.hosts.registry import adapter_for, built_in, watched_within
from runwatch.hosts.watcher import Watcher
from runwatch.policies import PolicyOption

T = TypeVar("T")


def watch(optimizer: T, policy: PolicyOption = "stop", **options: Unpack[OptionArguments]) -> T:
    """Attach runwatch to an optimizer, and return it to be used as before.

    Args:
        optimizer: An optimizer object, or a function such as scipy's `differential_evolution`.
        policy: "observe", "stop", "fast", "auto", "restart", "retune", "refine", a policy, or a
            list of them.
        atol, rtol: The gain that is not worth waiting for is `atol + rtol * abs(best)`.
        risk: The share of runs that may be stopped with more than that still to gain.
        budget: Evaluations, where the host has no budget or you want a smaller one.
        maximize: Maximise the objective. It is read from hosts that have a direction.
        model: A folder that `runwatch train` wrote; by default the shipped model.
        record: A run file to append every run to.
        resume: Carry on where the same seeded script was killed, from the evaluations in `record`.
        progress: Show a live display.
        on_signal: Called with every stop, restart, retune and refinement.
    """
    target: Any = optimizer
    if isinstance(target, partial):
        inner = watch(target.func, policy, **options)
        return partial(inner, *target.args, **target.keywords)  # type: ignore[return-value]
    checked = Options(policy, **options)
    if hasattr(target, "runwatch"):
        target = getattr(target, "__wrapped__", target)
    adapter = adapter_for(target)
    return adapter.attach(target, Watcher(adapter, checked))


def callback(policy: PolicyOption = "stop", **options: Unpack[OptionArguments]) -> Any:
    """A hook for a scipy-style `callback=` slot. It takes the options of `watch`.

    It can end a run, but cannot keep the host's own rule from ending it first.
    """
    [adapter] = built_in("scipy_callback")
    return adapter.attach(None, Watcher(adapter, Options(policy, **options)))


def report(source: Any) -> Report:
    """The report that a result carries, or that of the latest run of something watched."""
    if isinstance(source, partial):
        return report(source.func)
    holder = source if isinstance(source, Monitor | Report) else getattr(source, "runwatch", None)
    if isinstance(holder, Report):
        return holder
    if holder is None:
        if (inner := watched_within(source)) is not None:
            return report(inner)
        raise TypeError(
            f"This {type(source).__name__} carries no report. Pass the object that watch(), "
            "callback() or objective() returned."
        )
    return holder.report()
