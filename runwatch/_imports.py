"""Find the modules of runwatch that do not lie in this folder."""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

_BESIDE = ("runwatch.adapters", "runwatch.trained")
"""An install has these inside the package, and a checkout beside it."""


class _Finder:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name in _BESIDE:
            here = Path(__file__).parent
            return PathFinder.find_spec(name, [str(here), str(here.parent)])
        return None


sys.meta_path.insert(0, _Finder)
