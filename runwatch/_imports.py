"""Find the modules of runwatch that do not lie in this folder."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

_BESIDE = ("runwatch.adapters", "runwatch.trained")
"""An install has these inside the package, and a checkout beside it."""
_MIGRATION = "runwatch.migration"


class _Finder:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name in _BESIDE:
            here = Path(__file__).parent
            return PathFinder.find_spec(name, [str(here), str(here.parent)])
        return None


class _LastResort:
    """A module that nothing else has found may be one that an old checkpoint names."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name.startswith("runwatch.") and not name.startswith(_MIGRATION):
            return import_module(_MIGRATION).find_spec(name)
        return None


sys.meta_path.insert(0, _Finder)
sys.meta_path.append(_LastResort)
