"""A run as it was stored, whatever stored it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from runwatch.common.types import Kind, Settings
from runwatch.core.generation import Generation


@dataclass(frozen=True)
class Run:
    """A run as a run file or a log holds it."""

    name: str
    """What the output calls it."""
    generations: Callable[[], Iterator[Generation]]
    """Reads the generations one at a time, so a run need not fit in memory."""
    evaluations: int
    """How many it made."""
    budget: int | None
    """The evaluations that it was allowed. For a log, its length."""
    host: str = "a log"
    """The optimizer's name."""
    problem: str = ""
    """The problem's family, or empty. Training keeps the runs of one family together."""
    maximize: bool | None = None
    """Whether higher values are better; None where the source does not say."""
    censored: bool = False
    """Whether something ended the run before its budget."""
    restarts: tuple[int, ...] = ()
    """How many generations came before each restart."""
    best_value: float | None = None
    """Its best value, where a run file holds one. For a log, see the report of `replay`."""
    best_x: Any = None
    """Its best point, where the source has positions."""
    reason: str | None = None
    """Why it ended, as in a report; None for a log."""
    settings: Settings = field(default_factory=dict)
    """The optimizer's settings at the start."""
    signals: tuple[dict[str, Any], ...] = ()
    """Its signals, as JSON data."""
    notes: tuple[str, ...] = ()
    """For a log: which columns were used, and what was left out."""

    @property
    def kind(self) -> Kind | None:
        """The kind of optimizer, where its driver or the format of its log states one."""
        return self.settings.get("kind")
