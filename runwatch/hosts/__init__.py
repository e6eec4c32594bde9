"""Where runwatch meets an optimizer. The names here are all that an adapter is built from."""

from runwatch.common.checkpoint import saved
from runwatch.common.errors import UnsupportedError
from runwatch.common.types import Array, Kind, Settings
from runwatch.core.signal import Action, Reason
from runwatch.core.space import Space
from runwatch.encodings.trace import POOL_SIZE
from runwatch.hosts.adapter import Adapter, declare
from runwatch.hosts.hooks import (
    Hook,
    Negated,
    TunableHook,
    WatchedFunction,
    count_workers,
    require,
    temporarily,
)
from runwatch.hosts.hosted import HostedRun, Leave, OutOfEvaluations
from runwatch.hosts.watcher import Watcher
from runwatch.steering.driver import Driver, Population, Start

__all__ = [
    "POOL_SIZE",
    "Action",
    "Adapter",
    "Array",
    "Driver",
    "Hook",
    "HostedRun",
    "Kind",
    "Leave",
    "Negated",
    "OutOfEvaluations",
    "Population",
    "Reason",
    "Settings",
    "Space",
    "Start",
    "TunableHook",
    "UnsupportedError",
    "WatchedFunction",
    "Watcher",
    "count_workers",
    "declare",
    "require",
    "saved",
    "temporarily",
]
