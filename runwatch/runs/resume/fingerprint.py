"""Know an objective again without calling it: by its code, and by all that the code reaches."""

import hashlib
import io
import os
import random
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from runwatch.runs.resume import randomness
from runwatch.runs.resume.inputs import FILE, UNSEEN, file_digest, is_installed

_DIGEST, _TEXT = "#", "text"
_NUMBERS = bool, int, float, complex, type(None)
_MOST_OBJECTS, _DEEPEST = 200_000, 60
_MOST_NAMED = 5
_METHODS = FunctionType, property, staticmethod, classmethod
_ANNOTATIONS = "__annotate_func__"
"""The function that Python keeps a class's annotations in. No evaluation calls it."""
_LOCKS = ("lock", "RLock", "Lock")


class Fingerprint:
    """`parts` names each function and variable, with its digest or its number."""

    def __init__(self, roots: dict[str, Any]) -> None:
        self.parts: dict[str, str] = {}
        self.generators: dict[str, Any] = {}
        self._seen: dict[int, tuple[Any, str]] = {}
        self._modules: set[tuple[str, str]] = set()
        self._paths: set[str] = set()
        self._depth = 0
        for name, root in roots.items():
            self._add(name, root)

    def with_files(self, but: Path) -> dict[str, str]:
        """Compiled code opens files without Python's knowledge, but their names are in sight."""
        paths = {os.path.abspath(path) for path in self._paths if os.path.isfile(path)}
        others = sorted(path for path in paths if not but.samefile(path))
        return self.parts | {FILE + path: file_digest(path) for path in others}

    def _add(self, name: str, value: Any) -> None:
        text = self._text(name, value)
        while self.parts.setdefault(name, text) != text:  # Two scopes have this name.
            name += "'"

    def _text(self, name: str, value: Any) -> str:
        if isinstance(value, str | PurePath):
            self._add_file(str(value))
        if isinstance(value, _NUMBERS):
            return repr(value.item() if isinstance(value, np.generic) else value)
        if isinstance(value, str):  # It may be a password, so the file gets only a digest.
            return _TEXT + _hashed(value)
        if id(value) not in self._seen:
            if len(self._seen) > _MOST_OBJECTS or self._depth > _DEEPEST:
                return self.parts.setdefault(UNSEEN, "")
            self._seen[id(value)] = value, "a cycle"  # Holding it keeps its id from being reused.
            self._depth += 1
            try:
                self._seen[id(value)] = value, _hashed(*self._contents(name, value))
            except Exception:  # Such as a connection or a pool of processes.
                self.parts[UNSEEN] = ""
            self._depth -= 1
        return self._seen[id(value)][1]

    def _contents(self, name: str, value: Any) -> Iterator[Any]:
        text, kind = partial(self._text, name), type(value)
        yield kind.__name__
        if kind is np.memmap and value.filename:
            yield from (text(value.filename), value.offset, value.shape)
        elif kind is np.ndarray and not value.dtype.hasobject:
            yield digest(value)
        elif isinstance(value, bytes | bytearray):
            yield bytes(value)
        elif kind in (list, tuple):
            yield from map(text, value)
        elif kind is dict:
            yield from sorted(text(key) + text(each) for key, each in list(value.items()))
        elif isinstance(value, set | frozenset):
            yield from sorted(map(text, value))
        elif isinstance(value, randomness.KINDS):
            yield self._generator(name, value)
        elif isinstance(value, np.random.Generator):
            yield text(value.bit_generator)
        elif isinstance(value, ModuleType):
            yield self._module(value)
        elif isinstance(value, CodeType):
            yield from (value.co_code, value.co_names, *map(text, value.co_consts))
        elif isinstance(value, FunctionType):
            yield self._function(value)
        elif isinstance(value, MethodType):
            yield from (text(value.__func__), text(value.__self__))
        elif isinstance(value, BuiltinFunctionType):
            yield from (value.__name__, text(value.__self__), self._module_of(value))
        elif isinstance(value, property | staticmethod | classmethod):
            yield text(getattr(value, "fget", None) or value.__func__)  # type: ignore[union-attr]
        elif isinstance(value, type):
            yield self._class(value)
        elif value is os.environ or kind.__name__ in _LOCKS or _is_output(value):
            return
        else:
            yield from self._object(name, value)

    def _object(self, name: str, value: Any) -> Iterator[Any]:
        yield self._text(name, type(value))
        attributes = getattr(value, "__dict__", {})
        if wrapped := attributes.get("__wrapped__"):  # A cache, or a compiled function.
            yield self._text(name, wrapped)
        elif type(value).__module__.startswith("runwatch.hosts."):  # The run is no part of it.
            return
        elif not (_is_users_class(type(value)) and attributes):
            reduced = value.__reduce_ex__(4)
            parts = [reduced] if isinstance(reduced, str) else reduced[1:]
            yield self._text(name, [list(p) if isinstance(p, Iterator) else p for p in parts])
            return
        for attribute, each in list(attributes.items()):
            self._add(f"{name}.{attribute}", each)
        if isinstance(value, dict | list):
            yield self._text(name, dict(value) if isinstance(value, dict) else list(value))

    def _function(self, function: FunctionType) -> str:
        """Line numbers and comments do not count."""
        code, name = function.__code__, function.__qualname__
        cells = (cell.cell_contents for cell in function.__closure__ or ())
        names = list(dict.fromkeys((*code.co_freevars, *_names_in(code))))
        self._follow(dict(zip(code.co_freevars, cells, strict=True)), names, "")
        if is_installed(code.co_filename):
            return self._module_of(function) + name
        self._add(f"the code of {name}", (code, function.__defaults__, function.__kwdefaults__))
        self._follow(function.__globals__, names, "")
        self._follow(vars(function), list(vars(function)), f"{name}.")
        for module in names:  # Those that it imports by itself.
            if module not in function.__globals__ and _is_users(sys.modules.get(module)):
                self._add_file(getattr(sys.modules[module], "__file__", ""))
        if {"environ", "getenv"} & set(names):
            for variable in os.environ.keys() & set(_strings_in(code)):
                self.parts[f"${variable}"] = self._text("", os.environ[variable])
        if "argv" in names:
            self._add("sys.argv", sys.argv)
        if "random" in names and randomness.is_seeded(own := randomness.shared()["numpy.random"]):
            self._add("the seed of numpy.random", randomness.state_of(own))
        return name

    def _follow(self, scope: dict[str, Any], names: list[str], prefix: str) -> None:
        for name in (name for name in names if name in scope):
            self._add(prefix + name, found := scope[name])
            is_module = isinstance(found, ModuleType) and _is_users(found)
            if is_module and (visit := (found.__name__, " ".join(names))) not in self._modules:
                self._modules.add(visit)
                self._follow(vars(found), names, f"{found.__name__}.")

    def _module(self, module: ModuleType) -> str:
        """A library is known by its release or else its date, and a compiled module by its file."""
        path, package = vars(module).get("__file__") or "", module.__name__.partition(".")[0]
        if not is_installed(path):
            self._add_file("" if path.endswith(".py") else path)
        elif package not in (*sys.stdlib_module_names, "runwatch"):
            top = vars(sys.modules.get(package, module))
            date = os.path.getmtime(top.get("__file__") or path)
            self.parts[f"the package {package}"] = _TEXT + _hashed(top.get("__version__") or date)
        return module.__name__

    def _module_of(self, value: Any) -> str:
        module = sys.modules.get(value.__module__)
        return "" if module is None or module.__name__ == "__main__" else self._module(module)

    def _class(self, kind: type) -> str:
        for base in kind.__mro__:
            self._module_of(base)
            if _is_users_class(base):
                for name, member in list(vars(base).items()):
                    is_data = not (name.startswith(("__", "_abc")) or hasattr(member, "__get__"))
                    member = getattr(member, "func", member)  # A cached property.
                    if is_data or (isinstance(member, _METHODS) and name != _ANNOTATIONS):
                        self._add(f"{base.__name__}.{name}", member)
        return kind.__qualname__

    def _generator(self, name: str, generator: Any) -> str:
        if generator in randomness.shared().values() or isinstance(generator, random.SystemRandom):
            return ""
        self.generators[f"{name} {len(self.generators)}"] = generator
        is_seeded = randomness.is_seeded(generator)
        return self._text(name, randomness.state_of(generator)) if is_seeded else ""

    def _add_file(self, path: str) -> None:
        if "." in path or os.sep in path:
            self._paths.add(path)


def digest(value: Any) -> str:
    """Of an argument of a call."""
    if type(value) is np.ndarray and not value.dtype.hasobject:
        return _hashed(value.dtype.str, value.shape, value.ravel().view(np.uint8).data)
    return _hashed(sorted(Fingerprint({"": value}).parts.items()))


def differences(old: dict[str, str], new: dict[str, str]) -> list[str]:
    """The names of the parts that differ. Only files that the old objective read count."""
    files = [name for name in old if name.startswith(FILE)]
    names = [name for name in old | new if not name.startswith(FILE) and name != UNSEEN]
    changed = [name for name in files if old[name] != file_digest(name.removeprefix(FILE))]
    return [name for name in names if old.get(name) != new.get(name)] + changed


def describe(old: dict[str, str], new: dict[str, str]) -> str:
    names = differences(old, new)
    said = [
        f"{name} was {old[name]} and is {new[name]}"
        if is_plain(name, old, new)
        and _DIGEST not in old.get(name, _DIGEST) + new.get(name, _DIGEST)
        else f"{name} changed"
        for name in names[:_MOST_NAMED]
    ]
    return ", ".join(said) + (f" and {len(names) - len(said)} more" if names[len(said) :] else "")


def renewed(old: dict[str, str], new: dict[str, str]) -> dict[str, str]:
    """The new parts, with the inputs that the objective has been seen to read."""
    files = {name: file_digest(name.removeprefix(FILE)) for name in old if name.startswith(FILE)}
    return new | files | ({UNSEEN: ""} if UNSEEN in old else {})


def is_plain(name: str, *fingerprints: dict[str, str]) -> bool:
    """Whether the part is one number or one text, as a clock or the number of a job is."""
    is_digest = any(parts.get(name, "").startswith(_DIGEST) for parts in fingerprints)
    return not (is_digest or name.startswith(FILE))


def _hashed(*parts: Any) -> str:
    state = hashlib.sha256()
    for part in parts:
        state.update(part if isinstance(part, bytes | memoryview) else repr(part).encode())
    return _DIGEST + state.hexdigest()[:24]


def _is_users(module: ModuleType | None) -> bool:
    if module is None or module.__name__ == "__main__":
        return module is not None
    path = vars(module).get("__file__") or next(iter(vars(module).get("__path__", ())), None)
    return path is not None and not is_installed(path)


def _is_users_class(kind: type) -> bool:
    methods = (each for each in vars(kind).values() if isinstance(each, FunctionType))
    paths = {each.__code__.co_filename for each in methods}
    return _is_users(sys.modules.get(kind.__module__)) or bool(
        paths and not any(map(is_installed, paths))
    )


def _is_output(value: Any) -> bool:
    return isinstance(value, io.IOBase) and (value.closed or value.writable())


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        yield from _names_in(inner) if isinstance(inner, CodeType) else ()


def _strings_in(code: CodeType) -> Iterator[str]:
    for each in code.co_consts:
        yield from _strings_in(each) if isinstance(each, CodeType) else [str(each)]
