"""The exceptions that runwatch raises. Bad arguments raise `ValueError` or `TypeError`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import cast

from runwatch.common.types import STATED_KINDS, StatedKind


class RunwatchError(Exception):
    """The root of runwatch's own exceptions."""


class ModelError(RunwatchError, ValueError):
    """A model is missing, damaged, too new, or made for other runs."""


class RunFileError(RunwatchError, ValueError):
    """A run file or log cannot be used."""


class UnsupportedError(RunwatchError, TypeError, ValueError):
    """The optimizer cannot be watched, or cannot do what was asked of it."""


class MissingExtraError(RunwatchError, ImportError):
    """An optional dependency is not installed."""


def unknown(kind: str, name: object, known: Iterable[str]) -> ValueError:
    """The error for a name that is not among the known ones."""
    names = list(known)
    hint = "".join(f" Did you mean {near!r}?" for near in get_close_matches(str(name), names, 1))
    return ValueError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(names)}.")


def checked_kind(kind: str | None) -> StatedKind | None:
    """A kind of optimizer, as a user states it."""
    if kind not in (None, *STATED_KINDS):
        raise unknown("kind", str(kind), STATED_KINDS)
    return cast(StatedKind | None, kind)


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import inside the block into advice on what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs {error.name}, which comes with runwatch's `{extra}` extra. "
            f'In a clone of runwatch, run: pip install ".[{extra}]"'
        ) from error
