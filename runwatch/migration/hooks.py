"""Old hooks. Each is taken off its optimizer, which is then watched as it would be today."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from runwatch.common.checkpoint import Method
from runwatch.hosts import HostedRun, Watcher, temporarily
from runwatch.hosts.registry import adapter_for, built_in
from runwatch.migration.runs import STATES, carry_on
from runwatch.migration.values import State


class OldWrapper:
    """A watched function, or one of pygmo's algorithms."""

    def __setstate__(self, state: State) -> None:
        _stand_for(self, _watched(state["__wrapped__"], state["runwatch"]))


class OldCallback:
    def __setstate__(self, state: State) -> None:
        [adapter] = built_in("scipy_callback")
        _stand_for(self, adapter.attach(None, state["runwatch"]))


class _HasEveryMethod(type):
    """An optimizer's state holds its hook's methods, which dill looks up on the hook's class."""

    def __getattr__(cls, name: str) -> Callable:
        if name.startswith("__"):
            raise AttributeError(name)

        def forward(hook: Any, /, *args: Any, **kwargs: Any) -> Any:
            return getattr(hook, name)(*args, **kwargs)

        forward.__name__ = name
        return forward


class OldHook(metaclass=_HasEveryMethod):
    """As it is, it keeps the report: enough where a run is one call, or the host stores it."""

    def __getattr__(self, name: str) -> Callable:
        if name.startswith("__"):
            raise AttributeError(name)
        return Method(self, name)

    def __setstate__(self, state: State) -> None:
        optimizer = state["optimizer"]
        if "runwatch" in vars(optimizer):
            self._replace(state)
        else:  # The optimizer is still empty. pickle looks for this method on the object itself.
            optimizer.__setstate__ = partial(self._fill_optimizer, state)

    def resume(self, hook: Any, old: State) -> None:
        """Give today's hook the run that the old one had."""

    def _fill_optimizer(self, own: State, state: Any) -> None:
        optimizer = own["optimizer"]
        del optimizer.__setstate__
        if hasattr(optimizer, "__setstate__"):
            optimizer.__setstate__(state)
        else:
            optimizer.__dict__.update(state)
        self._replace(own)

    def _replace(self, old: State) -> None:
        optimizer, watcher = old["optimizer"], old["watcher"]
        for name, value in list(vars(optimizer).items()):
            if isinstance(value, Method) or getattr(value, "__self__", None) is self:
                delattr(optimizer, name)
        del optimizer.runwatch
        # The old run brings its own recorder and display.
        with temporarily(watcher, options=replace(watcher.options, record=None, progress=False)):
            hook = _watched(optimizer, watcher).runwatch
            if old["monitor"] is not None:
                self.resume(hook, old)
        _stand_for(self, hook)


def take_over(run: HostedRun, old: State) -> HostedRun:
    """`run` has just been begun by today's hook, and goes on in place of the old hook's."""
    carry_on(run, STATES[old["monitor"]])
    return run


def _watched(optimizer: Any, watcher: Watcher) -> Any:
    return adapter_for(optimizer).attach(optimizer, watcher)


def _stand_for(stand_in: Any, successor: Any) -> None:
    """The two share one state, since a result or a snapshot may still refer to the stand-in."""
    stand_in.__dict__ = vars(successor)
    stand_in.__class__ = type(successor)
