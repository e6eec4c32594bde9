"""A driver for each host library, imported only when that library is watched.

Each module lists its adapters in `ADAPTERS`, and imports nothing of runwatch but `runwatch.hosts`.
"""

from runwatch.hosts import Adapter, Hook, Population, Space, Start

__all__ = ["Adapter", "Hook", "Population", "Space", "Start"]
