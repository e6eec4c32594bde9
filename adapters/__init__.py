"""One module for each host library, imported only when that library is watched.

Each lists its adapters in `ADAPTERS`. The names here are what an adapter is built from.
"""

from runwatch.adapters._hook import Hook
from runwatch.hosts.hosted import Adapter, HostMonitor, Watcher

__all__ = ["Adapter", "Hook", "HostMonitor", "Watcher"]
