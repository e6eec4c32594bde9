"""How runwatch's part of a pickled optimizer is stored: as plain, versioned state.

A pickle names only `rebuild`, a format and a kind, so classes may move and be renamed. Changing
what a kind holds takes a new format, and a step in `runwatch.migration`.
"""

import copyreg
import pickle
from enum import Enum
from functools import partial
from pkgutil import resolve_name
from types import MethodType
from typing import Any

from runwatch.common.errors import RunwatchError

FORMAT = 2
KINDS = {
    "method": "common.checkpoint:Method",
    "action": "core.signal:Action",
    "ending": "core.signal:Ending",
    "reason": "core.signal:Reason",
    "signal": "core.signal:Signal",
    "generation": "core.generation:Generation",
    "evidence": "core.evidence:Evidence",
    "hindsight": "core.hindsight:Hindsight",
    "ledger": "core.ledger:Ledger",
    "optima": "core.optima:Optima",
    "plan": "core.plan:Plan",
    "refinement": "core.refinement:Refinement",
    "tally": "core.refinement:Tally",
    "scales": "core.scales:Scales",
    "search": "core.search:Search",
    "space": "core.space:Space",
    "state": "core.state:RunState",
    "terms": "core.state:Terms",
    "moment": "encodings.checkpoint:Moment",
    "precedent": "encodings.checkpoint:Precedent",
    "trace": "encodings.trace:Trace",
    "forecast": "model.forecast:Forecast",
    "model": "model.graph:Model",
    "limit": "policies:Limit",
    "observe": "policies:Observe",
    "refine": "policies:Refine",
    "restart": "policies:Restart",
    "retune": "policies:Retune",
    "stop": "policies:Stop",
    "population": "steering.driver:Population",
    "start": "steering.driver:Start",
    "executor": "steering.executor:Executor",
    "adaptive population": "steering.adaptive:AdaptivePopulation",
    "refiner": "steering.refining:Refiner",
    "trend": "steering.trend:Trend",
    "choice": "steering.success_history:Choice",
    "success history": "steering.success_history:SuccessHistory",
    "live display": "display.live:LiveProgress",
    "report": "display.report:Report",
    "journal": "runs._recording:Journal",
    "recorder": "runs._recording:Recorder",
    "hosted run": "hosts.hosted:HostedRun",
    "monitor": "hosts.monitor:Monitor",
    "negated": "hosts.hooks:Negated",
    "objective": "hosts.objective:Objective",
    "call reader": "hosts.calls:CallReader",
    "options": "hosts.options:Options",
    "watcher": "hosts.watcher:Watcher",
    # scipy
    "scipy function": "adapters._scipy:Function",
    # lmfit and callbacks
    "lmfit function": "adapters._lmfit:Minimize",
    "scipy callback": "adapters._scipy_callback:Callback",
    # pycma and cmaes
    "pycma strategy": "adapters._cma_loop:Strategy",
    "pycma call": "adapters._cma:Call",
    "pycma function": "adapters._cma:Minimizer",
    "cmaes loop": "adapters._cmaes:Loop",
    # optuna
    "optuna study": "adapters._optuna:Study",
    # pymoo
    "pymoo watched": "adapters._pymoo_run:Watched",
    "pymoo evolution": "adapters._pymoo:Evolution",
    "pymoo fixed DE": "adapters._pymoo:FixedDE",
    "pymoo swarm": "adapters._pymoo:Swarm",
    "pymoo fixed swarm": "adapters._pymoo:FixedSwarm",
    "pymoo strategy": "adapters._pymoo:Strategy",
    "pymoo coordinates": "adapters._pymoo_space:Coordinates",
    "pymoo named coordinates": "adapters._pymoo_space:NamedCoordinates",
    # pygmo
    "pygmo algorithm": "adapters._pygmo:WatchedAlgorithm",
    "pygmo evolver": "adapters._pygmo:Evolver",
    "pygmo tunable evolver": "adapters._pygmo:TunableEvolver",
    # nevergrad
    "nevergrad hook": "adapters._nevergrad_hook:AskAndTell",
    "nevergrad DE": "adapters._nevergrad:Evolution",
    "nevergrad PSO": "adapters._nevergrad:Swarm",
    "nevergrad CMA": "adapters._nevergrad:Strategy",
    "nevergrad coordinates": "adapters._nevergrad_space:Coordinates",
    # pyswarms
    "pyswarms hook": "adapters._pyswarms:Swarm",
    # mealpy
    "mealpy hook": "adapters._mealpy:AnyModel",
    "mealpy DE": "adapters._mealpy:Evolution",
    "mealpy PSO": "adapters._mealpy:Swarm",
}
"""Each kind's name, which never changes, and where its class is today."""


def saved[T: type](kind: T) -> T:
    """Store instances of exactly this class under their name in `KINDS`."""
    [name] = (name for name, place in KINDS.items() if _is_at(kind, place))
    copyreg.pickle(kind, partial(_reduce, name))
    return kind


def rebuild(version: int, name: str, *values: Any) -> Any:
    """An enum member or tuple from its values, or an empty object that pickle then fills."""
    if version > FORMAT:
        raise RunwatchError(
            f"This checkpoint has format {version}, and this runwatch reads up to {FORMAT}. "
            "Upgrade runwatch."
        )
    kind = resolve_name(f"runwatch.{KINDS[name]}")
    return kind(*values) if values else kind.__new__(kind)


def picklable_or_none(function: Any) -> Any:
    """A lambda passed as `on_signal` is left out of a checkpoint rather than breaking it."""
    try:
        pickle.dumps(function)
    except pickle.PicklingError, AttributeError, TypeError:
        return None
    return function


def _is_at(kind: type, place: str) -> bool:
    module, name = place.split(":")
    return kind.__name__ == name and f"{kind.__module__}.".startswith(f"runwatch.{module}.")


def _reduce(name: str, instance: Any) -> tuple:
    if isinstance(instance, Enum):
        return rebuild, (FORMAT, name, instance.value)
    if isinstance(instance, tuple):
        return rebuild, (FORMAT, name, *instance)
    state = instance.__getstate__()
    if isinstance(state, dict):
        state = {key: _without_its_class(value) for key, value in state.items()}
    return rebuild, (FORMAT, name), state


def _without_its_class(value: Any) -> Any:
    is_ours = isinstance(value, MethodType) and type(value.__self__) in copyreg.dispatch_table
    return Method(value.__self__, value.__name__) if is_ours else value


@saved
class Method:
    """A bound method that names no class in a pickle, as a real one does in dill's."""

    def __init__(self, owner: Any, name: str) -> None:
        self.owner, self.name = owner, name

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(self.owner, self.name)(*args, **kwargs)
