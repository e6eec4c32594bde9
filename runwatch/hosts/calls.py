"""Find the points and the values in a call of a function that runwatch knows nothing about."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, Literal

import numpy as np

from runwatch.common.checkpoint import saved
from runwatch.common.errors import UnsupportedError
from runwatch.common.types import Array

type Batch = Literal["rows", "columns", False] | None


@saved
@dataclass
class CallReader:
    """What the user has not said, it learns from the first calls."""

    batch: Batch = None
    point: Callable[..., Any] | None = None
    value: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        if self.batch not in ("rows", "columns", False, None):
            raise ValueError(f'batch must be "rows", "columns" or False, got {self.batch!r}.')
        for name in ("point", "value"):
            if not ((given := getattr(self, name)) is None or callable(given)):
                raise TypeError(f"{name} must be callable, got {given!r}.")
        self._is_told = self.batch is not None

    def argument(self, args: tuple, kwargs: dict[str, Any]) -> Any:
        """The point or the batch, copied since the function may change it."""
        found = self.point(*args, **kwargs) if self.point else _argument(args, kwargs)
        return copy.copy(found) if _is_collection(found) else found

    def most_points(self, argument: Any) -> int:
        """What a call may cost. That is exact once `batch` is known."""
        return max(self._layouts(argument).values(), default=1)

    def read(self, argument: Any, result: Any) -> tuple[Any, Array]:
        """The points of a call, and a value for each."""
        values = _floats(self.value(result) if self.value else _value(argument, result))
        layouts = self._layouts(argument)
        fitting = [layout for layout, size in layouts.items() if size == values.size]
        if fitting and (values.ndim or self.batch):
            if values.size > 1:
                self.batch = fitting[0]
            return _as_rows(argument, fitting[0]), values.ravel()
        if values.size != 1:
            raise UnsupportedError(
                f"The function returned {values.size} numbers, and runwatch follows one for each "
                "point. Pass value= to make one of them, or batch= if each is that of a point."
            )
        if self.batch is None and min(layouts.values(), default=1) > 1:
            self.batch = False
        return [argument], values.ravel()

    def _layouts(self, argument: Any) -> dict[Batch, int]:
        """The ways in which this could be a batch, each with its number of points."""
        if self.batch is False:
            return {}
        shape = _shape(argument)
        if len(shape) < 2:
            return {"rows": shape[0]} if shape and self._is_told and self.batch == "rows" else {}
        sizes: dict[Batch, int] = {"rows": shape[0], "columns": shape[-1]}
        return {name: size for name, size in sizes.items() if size and self.batch in (None, name)}


def _argument(args: tuple, kwargs: dict[str, Any]) -> Any:
    """Objects before the point are the optimizer's own, and arguments after it are data."""
    for place, first in enumerate(args):
        if _is_collection(first):
            return first
        if np.isscalar(first):
            scalars = tuple(takewhile(np.isscalar, args[place:]))
            if kwargs:
                return dict(enumerate(scalars)) | kwargs
            return scalars if len(scalars) > 1 else first
    return kwargs or (args[0] if len(args) == 1 else args)


def _value(argument: Any, result: Any) -> Any:
    if isinstance(result, Mapping) and result.keys() & {"loss", "status"}:  # As for hyperopt.
        return result.get("loss") if result.get("status", "ok") == "ok" else None
    if isinstance(result, tuple) and len(result) == 2:
        value, gradient = result
        if not _shape(value) and _shape(gradient) == _shape(argument) != ():
            return value
    return result


def _floats(value: Any) -> Array:
    """None becomes NaN, so it counts as a failure."""
    try:
        return np.array(value, dtype=float)
    except TypeError, ValueError, RuntimeError:
        raise UnsupportedError(
            f"The function returned {value!r:.80}, which is no number. Pass value= to make one."
        ) from None


def _is_collection(argument: Any) -> bool:
    return hasattr(argument, "__len__") and not isinstance(argument, str)


def _shape(argument: Any) -> tuple[int, ...]:
    """A list of points that are no rows of numbers has no columns."""
    if not isinstance(argument, list | tuple):
        return tuple(getattr(argument, "shape", ()))
    if argument and _is_collection(argument[0]):
        return len(argument), *(_shape(argument[0]) or [0])
    return (len(argument),)


def _as_rows(batch: Any, layout: Batch) -> Any:
    if layout == "columns":
        return np.moveaxis(np.asarray(batch), -1, 0)
    return getattr(batch, "iloc", batch)  # A data frame would look up a column.
