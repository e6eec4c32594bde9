"""Aliases shared by the whole package."""

import os
from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
PathLike: TypeAlias = str | os.PathLike
Settings: TypeAlias = Mapping[str, Any]
StatedKind: TypeAlias = Literal["de", "ga", "swarm", "cma", "scheduled", "sampler"]
"""Of optimizer. The steps of a scheduled one shrink with the share of its budget that is spent."""
Kind: TypeAlias = Literal[StatedKind, "generational"]
"""Of a generational optimizer, all that is known is that it reports each generation's best."""
View: TypeAlias = Literal["population", "values", "best"]
"""What a run shows: values and positions, values alone, or only the best value."""
