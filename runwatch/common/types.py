"""Aliases shared by the whole package."""

import os
from collections.abc import Mapping
from typing import Any, Literal, get_args

from numpy.typing import NDArray

type Array = NDArray[Any]
type PathLike = str | os.PathLike
type Settings = Mapping[str, Any]
type StatedKind = Literal["de", "ga", "swarm", "cma", "scheduled", "sampler"]
"""Of optimizer. The steps of a scheduled one shrink with the share of its budget that is spent."""
STATED_KINDS: tuple[StatedKind, ...] = get_args(StatedKind.__value__)
type Kind = Literal[StatedKind, "generational"]
"""Of a generational optimizer, all that is known is that it reports each generation's best."""
type View = Literal["population", "values", "best"]
"""What a run shows: values and positions, values alone, or only the best value."""
