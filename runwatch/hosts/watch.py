"""`watch`, `callback` and `report`."""

from collections.abc import Iterator
from importlib import import_module
from typing import Any, TypeVar, Unpack

from runwatch.common.errors import UnsupportedError
from runwatch.core.monitor import Monitor
from runwatch.core.report import Report
from runwatch.hosts.hosted import Adapter, Watcher
from runwatch.hosts.options import OptionArguments, Options
from runwatch.policies._plan import PolicyOption

T = TypeVar("T")

ENTRY_POINT_GROUP = "runwatch.adapters"
BUILT_IN_HOSTS = (
    "scipy",
    "nevergrad",
    "pymoo",
    "pyswarms",
    "cma",
    "cmaes",
    "pygmo",
    "optuna",
    "mealpy",
)
"""Each is a host's top-level package and the name of its module in `runwatch.adapters`."""


def watch(optimizer: T, policy: PolicyOption = "stop", **options: Unpack[OptionArguments]) -> T:
    """Attach runwatch to an optimizer, and return it to be used as before.

    Args:
        optimizer: An optimizer object, or a function such as scipy's `differential_evolution`.
        policy: "observe", "stop", "restart", "retune", "auto", a policy, or a list of them.
        budget: Evaluations, where the host has no budget or you want a smaller one.
        maximize: Maximise the objective. It is read from hosts that have a direction.
        model: A folder that `runwatch train` wrote; by default the shipped model.
        record: A run file to append every run to.
        progress: Show a live display.
        on_signal: Called with every stop, restart and retune.
    """
    checked = Options(policy, **options)
    target = getattr(optimizer, "__wrapped__") if _is_wrapper(optimizer) else optimizer  # noqa: B009
    for adapter in _candidates(target):
        if adapter.accepts(target):
            return adapter.attach(target, Watcher(adapter, checked))
    name = getattr(target, "__qualname__", type(target).__qualname__)
    hint = " Pass an instance, not the class." if isinstance(target, type) else ""
    raise UnsupportedError(
        f"runwatch cannot watch {name}.{hint} It knows the population optimizers of "
        f"{', '.join(BUILT_IN_HOSTS)}. For anything else, call runwatch.Monitor from your loop."
    )


def callback(policy: PolicyOption = "stop", **options: Unpack[OptionArguments]) -> Any:
    """A hook for a scipy-style `callback=` slot. It takes the options of `watch`.

    It can end a run, but cannot keep the host's own rule from ending it first.
    """
    from runwatch.adapters._callback import ADAPTERS

    [adapter] = ADAPTERS
    return adapter.attach(None, Watcher(adapter, Options(policy, **options)))


def report(source: Any) -> Report:
    """The report that a result carries, or that of the latest run of something watched."""
    holder = source if isinstance(source, Monitor | Report) else getattr(source, "runwatch", None)
    if isinstance(holder, Report):
        return holder
    if holder is None:
        raise TypeError(
            f"This {type(source).__name__} carries no report. Pass the object that watch() or "
            "callback() returned."
        )
    return holder.report()


def _is_wrapper(optimizer: Any) -> bool:
    return hasattr(optimizer, "runwatch") and hasattr(optimizer, "__wrapped__")


def _candidates(optimizer: Any) -> Iterator[Adapter]:
    """The adapters for the packages that `optimizer` or its base classes come from."""
    modules = [
        getattr(owner, "__module__", None) for owner in (optimizer, *type(optimizer).__mro__)
    ]
    packages = dict.fromkeys(module.partition(".")[0] for module in modules if module)
    for package in packages:
        if package in BUILT_IN_HOSTS:
            yield from import_module(f"runwatch.adapters.{package}").ADAPTERS
    from importlib.metadata import entry_points

    for package in packages:
        for entry in entry_points(group=ENTRY_POINT_GROUP, name=package):
            yield from entry.load()
