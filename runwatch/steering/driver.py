"""What the executor needs of a host. A driver's capabilities follow from the methods it has."""

from typing import Any, NamedTuple, Protocol

from runwatch.common.checkpoint import saved
from runwatch.common.types import Array, Settings
from runwatch.core.signal import Action
from runwatch.core.space import Space


@saved
class Population(NamedTuple):
    """Members with their values, in the sign in which the host holds them."""

    values: Any
    """One for each member."""
    positions: Any = None
    """A row for each member."""
    violation: Any = None
    """Per member, one number or one for each constraint; feasible if 0 or less."""


@saved
class Start(NamedTuple):
    """Where the search after a restart begins."""

    size: int
    """The population size that runwatch asks for."""
    points: Array | None
    """That many valid points. None without a space: the host then draws its own."""
    radius: float
    """What to multiply the user's step sizes and velocities by; under 1 for a near restart."""
    seed: int
    """For the host's random generator, so that the user's seed reproduces the run."""


class Driver(Protocol):
    """The methods through which runwatch reads and steers a host.

    Only `read` is required. A driver holds no strategy, and no count of its own.

    It may state its optimizer's `kind`, without which a stop must suit every kind, and a
    `smallest_size`, where its host needs more than five members.
    """

    def read(self) -> Population:
        """The survivors, personal bests or samples of the generation that has just ended."""

    def space(self) -> Space | None:
        """Asked once. None where runwatch cannot make valid points, as for permutations."""

    def settings(self) -> Settings:
        """The current values of what `configure` can change, under runwatch's names."""

    def configure(self, settings: Settings) -> None:
        """Change some of them."""

    def reseed(self, start: Start) -> int:
        """Begin a new search with the next generation, and return the size that it will have."""

    def load(self, population: Population) -> None:
        """Replace the members by these, which are evaluated and may be of another number."""

    def evaluate(self, points: Array) -> tuple[Any, Any]:
        """Evaluate and count runwatch's own points, as the host would its own.

        Returns the values as `count` gave them back, and the constraints' signed values (a row
        for each point) or None. A driver with an `ask` method hands such points out instead.
        """

    def mirror(self, population: Population) -> str | None:
        """Runwatch has made a generation in the host's place. End it as the host would.

        Calls the user's callbacks, and returns the name of a rule in force that ends the run.
        """


def takes_points(driver: object) -> bool:
    return hasattr(driver, "evaluate") or hasattr(driver, "ask")


def can_stand_in(driver: object) -> bool:
    """Whether runwatch can make generations in the host's place."""
    return takes_points(driver) and hasattr(driver, "mirror") and hasattr(driver, "space")


def actions_of(driver: object) -> frozenset[Action]:
    possible = {
        Action.STOP: True,
        Action.RESTART: hasattr(driver, "reseed"),
        Action.RETUNE: hasattr(driver, "configure") or can_stand_in(driver),
        Action.REFINE: takes_points(driver) and hasattr(driver, "space"),
    }
    return frozenset(action for action, is_possible in possible.items() if is_possible)
