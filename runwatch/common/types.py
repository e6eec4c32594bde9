"""Aliases shared by the whole package."""

import os
from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
PathLike: TypeAlias = str | os.PathLike
Settings: TypeAlias = Mapping[str, Any]
View: TypeAlias = Literal["population", "values", "best"]
"""What a run shows: values and positions, values alone, or only the best value."""
