"""Open the pickles of runwatch 0.2.0, which name its classes by modules that have gone.

Each name leads to today's class where the state still fits, and otherwise to a stand-in that turns
into today's class as it is unpickled. No other part of runwatch knows of the past.
"""

from importlib.machinery import ModuleSpec
from pkgutil import resolve_name
from types import ModuleType

_NAMES = {
    "_errors:MissingExtraError": "common.errors:MissingExtraError",
    "_errors:ModelError": "common.errors:ModelError",
    "_errors:RunFileError": "common.errors:RunFileError",
    "_errors:RunwatchError": "common.errors:RunwatchError",
    "_errors:UnsupportedError": "common.errors:UnsupportedError",
    "_forecast:Forecast": "model.forecast:Forecast",
    "_generation:Generation": "core.generation:Generation",
    "_hosted:HostMonitor": "migration.runs:OldHostMonitor",
    "_hosted:Watcher": "migration.runs:OldWatcher",
    "_manifest:Calibration": "migration.values:OldManifest",
    "_manifest:Manifest": "migration.values:OldManifest",
    "_model:Model": "migration.values:old_model",
    "_monitor:Monitor": "migration.runs:OldMonitor",
    "_options:Options": "migration.values:Fields",
    "_report:Ending": "core.signal:Ending",
    "_report:Report": "migration.values:OldReport",
    "_search:Search": "migration.values:OldSearch",
    "_signal:Action": "core.signal:Action",
    "_signal:Reason": "core.signal:Reason",
    "_signal:Signal": "migration.values:OldSignal",
    "_state:RunState": "migration.values:Fields",
    "_success_history:SuccessHistory": "migration.values:Fields",
    "_success_history:_Attempt": "migration.values:Fields",
    "adapters._callback:Callback": "migration.hooks:OldCallback",
    "adapters._hook:Negated": "hosts.hooks:Negated",
    "adapters._hook:WatchedFunction": "migration.hooks:OldWrapper",
    "adapters._pymoo_settings:_AdaptiveMating": "migration.values:Fields",
    "adapters._pymoo_settings:_NearSampling": "migration.values:Fields",
    "adapters.cma:_Counted": "migration.hosts:OldCounted",
    "adapters.cma:_FminHook": "migration.hosts:OldPycma",
    "adapters.cma:_Hook": "migration.hosts:OldPycma",
    "adapters.cma:_fmin2": "migration.values:Fields",
    "adapters.cmaes:_Hook": "migration.hosts:OldCmaes",
    "adapters.mealpy:_Hook": "migration.hooks:OldHook",
    "adapters.nevergrad:_Hook": "migration.nevergrad:OldNevergrad",
    "adapters.optuna:_Hook": "migration.hooks:OldHook",
    "adapters.pygmo:WatchedAlgorithm": "migration.hooks:OldWrapper",
    "adapters.pymoo:_Hook": "migration.hosts:OldPymoo",
    "adapters.pyswarms:_Hook": "migration.hooks:OldHook",
    "adapters.scipy:_solve": "migration.values:Fields",
    "display.progress:LiveProgress": "migration.values:old_display",
    "policies._plan:Plan": "migration.values:Fields",
    "runs._recorder:Journal": "runs._recording:Journal",
    "runs._recorder:Recorder": "runs._recording:Recorder",
}


def find_spec(name: str) -> ModuleSpec | None:
    is_old = any(f"runwatch.{old}".startswith(f"{name}:") for old in _NAMES)
    return ModuleSpec(name, _Loader()) if is_old else None  # type: ignore[arg-type]


class _OldModule(ModuleType):
    def __getattr__(self, name: str) -> object:
        place = _NAMES.get(f"{self.__name__.removeprefix('runwatch.')}:{name}")
        if place is None:
            raise AttributeError(f"{self.__name__} is there only for pickles, and has no {name}.")
        return resolve_name(f"runwatch.{place}")


class _Loader:
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _OldModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """Names are looked up on demand, so that only the pickle's own host is imported."""
