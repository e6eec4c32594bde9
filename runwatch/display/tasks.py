"""Progress bars for long jobs."""

from collections.abc import Iterable

from rich.console import Console
from rich.progress import track


def tracked[T](items: Iterable[T], label: str, show: bool, total: int | None = None) -> Iterable[T]:
    return track(items, f"{label:<28}", total, console=Console(stderr=True)) if show else items
