"""Users' data as plain JSON."""

import json
from typing import Any

from pydantic_core import to_json


def dumps(data: Any) -> str:
    """NaN and infinities become null; objects that JSON has no form for become their repr."""
    return to_json(data, inf_nan_mode="null", fallback=_simplify).decode()


def plain(data: Any) -> Any:
    return json.loads(dumps(data))


def _simplify(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else repr(value)
