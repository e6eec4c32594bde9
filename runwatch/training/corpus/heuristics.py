"""The many metaheuristics beside DE, swarms and CMA-ES, each reduced to its move.

Those on a schedule take large steps until late in their budget, and make their gains then.
"""

from collections.abc import Callable

import numpy as np

from runwatch.common.types import Array
from runwatch.training.corpus.steppers import ParticleSwarm, Stepper

type Move = Callable[["Heuristic"], Array]


class Heuristic(Stepper):
    """Settings: `move`, `budget`, `bounds`, a `shape` in [0, 1] that varies the move, and `keeps`.

    What it keeps is the "better" of each member and its trial, the "best" of all, or the "new".
    """

    can_escape = True

    def _start(self) -> None:
        self.leaders, self._leading = self.positions[:0], self.values[:0]
        self.width = self.problem.upper - self.problem.lower
        self._note_leaders()

    @property
    def left(self) -> float:
        """The share of the budget."""
        return max(1 - self.evaluations / self.settings["budget"], 0.0)

    def uniform(self, low: float = 0.0, high: float = 1.0, per_member: bool = False) -> Array:
        size, dimension = self.positions.shape
        return self.rng.uniform(low, high, (size, 1 if per_member else dimension))

    def others(self) -> Array:
        return self.rng.permutation(self.positions)

    def step(self) -> None:
        trials = self._repair(self.settings["move"](self))
        values = self._evaluate(trials)
        if self.settings["keeps"] == "best":
            self.positions, self.values = _lowest(
                len(values), (self.positions, self.values), (trials, values)
            )
        else:
            self._keep((values <= self.values) | (self.settings["keeps"] == "new"), trials, values)
        self._note_leaders()

    def _note_leaders(self) -> None:
        self.leaders, self._leading = _lowest(
            3, (self.leaders, self._leading), (self.positions, self.values)
        )


def _lowest(count: int, *groups: tuple[Array, Array]) -> tuple[Array, Array]:
    positions, values = map(np.concatenate, zip(*groups, strict=True))
    kept = values.argsort(kind="stable")[:count]
    return positions[kept], values[kept]


def encircle(own: Heuristic) -> Array:
    """Grey wolves close in on three leaders."""
    places = [
        leader - 2 * own.left * own.uniform(-1) * np.abs(own.uniform(0, 2) * leader - own.positions)
        for leader in own.leaders
    ]
    return np.mean(places, axis=0)


def spiral(own: Heuristic) -> Array:
    """Whales and moths: a spiral round the best point, or a shrinking jump round some member."""
    best, turn = own.leaders[0], own.uniform(-1, per_member=True)
    stride = 2 * own.left * own.uniform(-1, per_member=True)
    target = np.where(np.abs(stride) < 1, best, own.others())
    jumped = target - stride * np.abs(own.uniform(0, 2, per_member=True) * target - own.positions)
    wound = best + np.abs(best - own.positions) * np.exp(turn) * np.cos(2 * np.pi * turn)
    return np.where(own.uniform(per_member=True) < 0.5, jumped, wound)


def oscillate(own: Heuristic) -> Array:
    """The sine-cosine algorithm."""
    distance = np.abs(own.uniform(0, 2) * own.leaders[0] - own.positions)
    return own.positions + 2 * own.left * np.sin(own.uniform(0, 2 * np.pi)) * distance


def tunnel(own: Heuristic) -> Array:
    """The multi-verse optimizer: ever more variables jump to ever nearer the best point."""
    radius = 1 - (1 - own.left) ** (1 / (2 + 6 * own.settings["shape"]))
    mixed = np.where(own.uniform() < 0.3, own.others(), own.positions)
    near = own.leaders[0] + radius * own.width * own.uniform(-0.5, 0.5)
    return np.where(own.uniform() < 1 - 0.8 * own.left, near, mixed)


def follow(own: Heuristic) -> Array:
    """Salps: half of them scatter round the best point, and the rest follow in a chain."""
    radius = 2 * np.exp(-((4 * (1 - own.left)) ** 2))
    near = own.leaders[0] + radius * own.width * own.uniform(-0.5, 0.5)
    leads = np.arange(len(near))[:, None] < len(near) / 2
    return np.where(leads, near, (own.positions + np.roll(own.positions, 1, axis=0)) / 2)


def cool(own: Heuristic) -> Array:
    """Annealing: random steps that shrink by a constant factor."""
    decades = (2 + 8 * own.settings["shape"]) * (1 - own.left)
    return own.positions + 0.3 * 10**-decades * own.width * own.rng.normal(size=own.positions.shape)


def seed(own: Heuristic) -> Array:
    """Weeds and non-uniform mutation: random steps that shrink with a power of the time left."""
    radius = 0.3 * own.left ** (1 + 4 * own.settings["shape"])
    moves = own.uniform() < max(own.settings["shape"], 2 / len(own.width))
    return own.others() + moves * radius * own.width * own.rng.normal(size=own.positions.shape)


def switch(own: Heuristic) -> Array:
    """Hawks, eagles and marine predators explore until a set time, and then exploit."""
    if own.left > 0.25 + 0.4 * own.settings["shape"]:
        return own.positions + own.uniform(-1) * (own.others() - own.uniform(0, 2) * own.positions)
    return own.leaders[0] + own.uniform(-1) * (own.others() - own.positions)


def forage(own: Heuristic) -> Array:
    """Bees change one variable at a time."""
    chances = own.uniform()
    moves = chances == chances.min(axis=1, keepdims=True)
    return own.positions + moves * own.uniform(-1) * (own.positions - own.others())


def improvise(own: Heuristic) -> Array:
    """Harmony search: remembered values, some of them nudged, and a few fresh ones."""
    nudge = (own.uniform() < 0.3) * own.uniform(-1) * 10 ** (-1 - 3 * own.settings["shape"])
    remembered = own.rng.permuted(own.positions, axis=0) + nudge * own.width
    return np.where(own.uniform() < 0.95, remembered, own.problem.sample(len(nudge), own.rng))


def teach(own: Heuristic) -> Array:
    """Teaching-learning and Jaya: towards the best, and away from the mean or from another."""
    shunned = own.positions.mean(axis=0) if own.rng.random() < 0.5 else own.others()
    return own.positions + own.uniform() * (own.leaders[0] - own.rng.integers(1, 3) * shunned)


def fly(own: Heuristic) -> Array:
    """Cuckoos and pollen: steps with a heavy tail."""
    tail = own.rng.standard_t(1.5, own.positions.shape) * 10 ** (-2 * own.settings["shape"])
    walk = (own.uniform() < 0.5) * own.uniform(per_member=True) * (own.others() - own.others())
    return own.positions + tail * (own.leaders[0] - own.positions) + walk


def estimate(own: Heuristic) -> Array:
    """Cross-entropy and ant colonies draw from a distribution fitted to the better members."""
    better = own.positions[own.values.argsort()[: max(3, len(own.values) // 3)]]
    spread = (0.9 + own.settings["shape"]) * better.std(axis=0)
    return better.mean(axis=0) + spread * own.rng.normal(size=own.positions.shape)


def jitter(own: Heuristic) -> Array:
    """Hill climbing and random search, with steps of one size."""
    radius = 10 ** (-2.5 * own.settings["shape"])
    return own.leaders[0] + radius * own.width * own.uniform(-1)


def besiege(own: Heuristic) -> Array:
    """Hawks gather on the best point early, and then dive in steps that shrink until the end."""
    best, energy = own.leaders[0], 2 * own.left * own.uniform(-1, per_member=True)
    stretch = np.where(own.uniform(per_member=True) < 0.5, 1, own.uniform(0, 2, per_member=True))
    dives = own.uniform(per_member=True) < 0.3 * own.settings["shape"]
    tail = dives * 1e-3 * own.width * own.rng.standard_t(1.5, own.positions.shape)
    return best - energy * np.abs(stretch * best - own.positions) + tail


def reset(own: Heuristic) -> Array:
    """Simple GAs and biogeography: all grow alike, and gain when a variable is drawn afresh."""
    size, dimension = own.positions.shape
    left, right = own.rng.integers(size, size=(2, size, dimension))
    donors = np.where(own.values[left] < own.values[right], left, right)
    children = np.take_along_axis(own.positions, donors, axis=0)
    is_fresh = own.uniform() < 10 ** (-1.2 - 1.2 * own.settings["shape"])
    return np.where(is_fresh, own.problem.sample(size, own.rng), children)


MOVES: dict[str, tuple[Move, ...]] = {
    "scheduled": (encircle, spiral, oscillate, tunnel, follow, cool, seed, switch),
    "steady": (forage, improvise, teach, fly, estimate, jitter),
    "besieging": (besiege,),
    "resetting": (reset,),
}
"""The last two look converged long before they are, so each is calibrated by itself."""


class ScheduledSwarm(ParticleSwarm):
    """Its settings go from `first` to `last` in a straight line over the `budget`."""

    can_escape = True

    def step(self) -> None:
        settings = self.settings
        share = min(self.evaluations / settings["budget"], 1)
        now = (1 - share) * np.array(settings["first"]) + share * np.array(settings["last"])
        settings.update(zip(("w", "c1", "c2"), now.tolist(), strict=True))
        super().step()
