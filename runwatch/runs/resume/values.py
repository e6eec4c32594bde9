"""What an objective returns, as JSON that gives back the same types and the same bits."""

from base64 import b64decode, b64encode
from typing import Any

import numpy as np

from runwatch.common.types import Array


def encode(value: Any) -> Any:
    if value is None or type(value) in (float, int, bool, str):
        return value
    if isinstance(value, list):
        return [encode(each) for each in value]
    if isinstance(value, tuple):
        return {"tuple": encode(list(value))}
    if isinstance(value, dict):
        return {"dict": [encode(list(pair)) for pair in value.items()]}
    if not hasattr(value, "__array__") and hasattr(value, "__float__"):
        return float(value)
    array = np.asarray(value)
    if array.dtype.kind not in "biufc":
        raise TypeError(f"a {type(value).__name__} cannot be stored without a pickle")
    kind = "scalar" if isinstance(value, np.generic) else "array"
    return {kind: [array.dtype.str, array.shape, b64encode(array.tobytes()).decode()]}


def decode(stored: Any) -> Any:
    if isinstance(stored, list):
        return [decode(each) for each in stored]
    if not isinstance(stored, dict):
        return stored
    [(kind, content)] = stored.items()
    if kind in ("tuple", "dict"):
        return (tuple if kind == "tuple" else dict)(decode(content))
    dtype, shape, data = content
    array = np.frombuffer(b64decode(data), dtype).reshape(shape).copy()
    return array[()] if kind == "scalar" else array


def numbers(value: Any, first_only: bool = False) -> Array:
    """All that it holds. The first part of a tuple or a dict is taken to be the value proper."""
    if isinstance(value, dict | tuple | list):
        parts = list(value.values() if isinstance(value, dict) else value)
        parts = parts[:1] if first_only and not isinstance(value, list) else parts
        return np.concatenate([np.empty(0), *(numbers(part, first_only) for part in parts)])
    return np.empty(0) if value is None or isinstance(value, str) else np.real(np.ravel(value))
