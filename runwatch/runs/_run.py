"""A run as it was stored, whatever stored it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from runwatch.common.types import Kind, Settings
from runwatch.core.generation import Generation


@dataclass(frozen=True)
class Run:
    name: str
    generations: Callable[[], Iterator[Generation]]
    """Reads the generations one at a time, so a run need not fit in memory."""
    evaluations: int
    budget: int | None
    host: str = "a log"
    problem: str = ""
    """Runs with one non-empty name are of one problem family."""
    maximize: bool | None = None
    """None where the source does not say."""
    censored: bool = False
    """Whether something ended the run before its budget."""
    restarts: tuple[int, ...] = ()
    """How many generations came before each restart."""
    best_value: float | None = None
    best_x: Any = None
    reason: str | None = None
    settings: Settings = field(default_factory=dict)
    signals: tuple[dict[str, Any], ...] = ()
    notes: tuple[str, ...] = ()
    """For a log: which columns were used, and what was left out."""

    @property
    def kind(self) -> Kind | None:
        """Of the optimizer, where its driver knew."""
        return self.settings.get("kind")
