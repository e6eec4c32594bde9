"""Find the adapter for an optimizer."""

from collections.abc import Iterator
from importlib import import_module
from importlib.metadata import entry_points
from typing import Any

from runwatch.common.errors import UnsupportedError
from runwatch.hosts.adapter import Adapter

ENTRY_POINT_GROUP = "runwatch.adapters"
BUILT_IN_HOSTS = (
    *("scipy", "lmfit", "nevergrad", "pymoo", "pyswarms"),
    *("cma", "cmaes", "pygmo", "optuna", "mealpy"),
)
"""The hosts' top-level packages."""


def built_in(host: str) -> list[Adapter]:
    """Importing a host's adapters imports the host, so it is done only on demand."""
    return import_module(f"runwatch.adapters._{host}").ADAPTERS


def adapter_for(optimizer: Any) -> Adapter:
    for adapter in _candidates(optimizer):
        adapter.check_version()
        if adapter.accepts(optimizer):
            return adapter
    name = getattr(optimizer, "__qualname__", type(optimizer).__qualname__)
    hint = " Pass an instance, not the class." if isinstance(optimizer, type) else ""
    raise UnsupportedError(
        f"runwatch cannot watch {name}.{hint} It knows the population optimizers of "
        f"{', '.join(BUILT_IN_HOSTS)}. For anything else, wrap your function in "
        "runwatch.objective, or call runwatch.Monitor from your loop."
    )


def watched_within(wrapper: Any) -> Any:
    """The watched optimizer that a host has wrapped in an object of its own, or None."""
    inner = (adapter.unwrap(wrapper) for adapter in _candidates(wrapper) if adapter.unwrap)
    return next((each for each in inner if hasattr(each, "runwatch")), None)


def _candidates(optimizer: Any) -> Iterator[Adapter]:
    """The adapters for the packages that `optimizer` or its base classes come from."""
    modules = [
        getattr(owner, "__module__", None) for owner in (optimizer, *type(optimizer).__mro__)
    ]
    packages = dict.fromkeys(module.partition(".")[0] for module in modules if module)
    for package in packages:
        if package in BUILT_IN_HOSTS:
            yield from built_in(package)
    for package in packages:
        for entry in entry_points(group=ENTRY_POINT_GROUP, name=package):
            yield from entry.load()
