"""`watch`, `callback` and `report`."""

from functools import partial
from typing import Any, Unpack

from runwatch.display.report import Report
from runwatch.hosts.monitor import Monitor
from runwatch.hosts.options import OptionArguments, Options
from runwatch.hosts.registry import adapter_for, built_in, watched_within
from runwatch.hosts.watcher import Watcher
from runwatch.policies import PolicyOption


def watch[T](optimizer: T, policy: PolicyOption = "stop", **options: Unpack[OptionArguments]) -> T:
    """Attach runwatch to an optimizer, and return it to be used as before.

    Args:
        optimizer: An optimizer object, a function such as scipy's `differential_evolution`, or a
            `functools.partial` of such a function.
        policy: "observe", "stop", "fast", "auto", "restart", "retune", "refine", a policy, or a
            list of them.
        atol, rtol: The tolerance, which is the gain that is not worth waiting for:
            `atol + rtol * abs(best)`. It applies to every policy that has none of its own.
        risk: The share of runs that may be stopped with more than the tolerance still to gain;
            0.05 by default.
        budget: The most evaluations. If the host has a budget too, the smaller holds. It is never
            exceeded, except under "observe". One too small for the first population is refused.
        maximize: Maximise the objective. It is read from hosts that have a direction.
        kind: The kind of optimizer, where runwatch cannot see it: "de", "ga", "swarm", "cma",
            "scheduled" or "sampler". Without one, a stop must suit every kind.
        model: A folder that `runwatch train` wrote; by default the shipped model.
        record: A run file to append every run to.
        resume: Carry on where the same seeded script was killed, from the evaluations in `record`.
        progress: Show a live display.
        on_signal: Called with the `Signal` of every stop, restart, retune and refinement.
    """
    target: Any = optimizer
    if isinstance(target, partial):
        inner = watch(target.func, policy, **options)
        return partial(inner, *target.args, **target.keywords)  # type: ignore[return-value]
    checked = Options.given(policy, options)
    if hasattr(target, "runwatch"):
        target = getattr(target, "__wrapped__", target)
    adapter = adapter_for(target)
    return adapter.attach(target, Watcher(adapter, checked))


def callback(policy: PolicyOption = "stop", **options: Unpack[OptionArguments]) -> Any:
    """A hook for a scipy-style `callback=` slot. It takes the options of `watch`.

    It can end a run, but cannot keep the host's own rule from ending it first.
    """
    [adapter] = built_in("scipy_callback")
    return adapter.attach(None, Watcher(adapter, Options.given(policy, options)))


def report(source: Any) -> Report:
    """The report of a run.

    Args:
        source: A result of scipy, lmfit or pymoo, or a `Monitor`. Or what `watch`, `callback` or
            `objective` returned, for its latest run.
    """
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
