"""The population that runwatch evolves in a host's place, under adaptive control."""

import numpy as np

from runwatch.common.checkpoint import saved
from runwatch.common.types import Array
from runwatch.core.space import Space
from runwatch.steering.job import Job
from runwatch.steering.success_history import SuccessHistory


@saved
class AdaptivePopulation:
    """Values are minimised. A feasible member beats any other, and then the lower one wins."""

    def __init__(
        self, positions: Array, values: Array | None = None, violation: Array | None = None
    ) -> None:
        """Without values, the first step evaluates the members themselves."""
        self.positions, self.values, self.violation = positions, values, violation
        self._control = SuccessHistory()

    def step(self, space: Space, rng: np.random.Generator) -> Job[None]:
        if self.values is None:
            results = yield self.positions
            self.values, self.violation = results.values, results.violation
            return
        scores = self.scores()
        trials = space.valid(self._control.propose(self.positions, scores, space, rng))
        results = yield trials
        kept, violation = results.values <= self.values, results.violation
        if violation is not None or self.violation is not None:
            new, old = (
                np.zeros(len(trials)) if v is None else v for v in (violation, self.violation)
            )
            kept = np.where(new == old, kept, new < old)
            self.violation = np.where(kept, new, old)
        self.positions = np.where(kept[:, None], trials, self.positions)
        self.values = np.where(kept, results.values, self.values)
        self._control.learn(scores, self.scores(), rng)

    def scores(self) -> Array:
        """What orders the members: values, or violations while none is feasible."""
        assert self.values is not None
        if self.violation is None:
            return self.values
        if self.violation.all():
            return self.violation
        return np.where(self.violation > 0, np.inf, self.values)

    def resize(self, size: int, space: Space, rng: np.random.Generator) -> None:
        """Keep the best, or add members that any trial will replace."""
        assert self.values is not None
        kept = self.scores().argsort(kind="stable")[:size]
        added = size - len(kept)
        self.positions = np.vstack([self.positions[kept], space.valid(space.sample(added, rng))])
        self.values = np.append(self.values[kept], np.full(added, np.inf))
        if self.violation is not None:
            self.violation = np.append(self.violation[kept], np.full(added, np.inf))
