"""The population that runwatch evolves in a host's place, under adaptive control."""

import numpy as np
from numpy.random import Generator

from runwatch.common.checkpoint import saved
from runwatch.common.types import Array
from runwatch.core.space import Space
from runwatch.steering.job import Job, Results
from runwatch.steering.success_history import SuccessHistory
from runwatch.steering.trend import Trend


@saved
class AdaptivePopulation:
    """Values are minimised. A feasible member beats any other, and then the lower one wins."""

    def __init__(
        self, positions: Array, values: Array | None = None, violation: Array | None = None
    ) -> None:
        """Without values, the first step evaluates the members themselves."""
        self.positions, self.violation = positions, violation
        self.values = np.full(len(positions), np.inf) if values is None else values
        self._unevaluated = len(positions) if values is None else 0
        """That many of the last members."""
        self._control, self._trend = SuccessHistory(), Trend()

    @property
    def cost(self) -> int:
        """Of the next step."""
        return self._unevaluated or len(self.positions)

    def step(self, space: Space, rng: Generator) -> Job[None]:
        if self._unevaluated:
            newcomers = self.positions[-self._unevaluated :]
            self._select(newcomers, (yield newcomers), is_forced=True)
            self._unevaluated = 0
            return
        before = self._scores()
        trials = self._control.propose(self.positions, before, space, rng)
        guesses = list(self._trend.guesses())
        worst = before.argsort()[::-1][: len(guesses)] if guesses else np.empty(0, int)
        if guesses:
            trials[worst] = guesses
        trials = space.valid(trials)
        self._select(trials, (yield trials))
        after = self._scores().copy()
        after[worst] = before[worst]  # A guess says nothing of F and CR.
        self._control.learn(before, after, rng)

    def resize(self, size: int, space: Space, rng: Generator) -> None:
        """Keep the best, or add fresh members."""
        kept = self._scores().argsort(kind="stable")[:size]
        self._unevaluated = added = size - len(kept)
        self.positions = np.vstack([self.positions[kept], space.valid(space.sample(added, rng))])
        self.values = np.append(self.values[kept], np.full(added, np.inf))
        if self.violation is not None:
            self.violation = np.append(self.violation[kept], np.full(added, np.inf))

    def _select(self, trials: Array, results: Results, is_forced: bool = False) -> None:
        """The trials compete with the last members. Arrays are replaced, as searches keep them."""
        self._trend.add(trials, results.feasible_values)
        rivals, violation = slice(-len(trials), None), results.violation
        wins = (results.values <= self.values[rivals]) | is_forced
        if violation is not None or self.violation is not None:
            new = np.zeros(len(trials)) if violation is None else violation
            held = np.zeros(len(self.values)) if self.violation is None else self.violation
            # A host that holds some feasible members does not say how infeasible the others are.
            held = np.where((self.values == np.inf) & (held == 0), np.inf, held)
            wins = np.where(new == held[rivals], wins, (new < held[rivals]) | is_forced)
            self.violation = _replaced(held, new, wins)
        self.positions = _replaced(self.positions, trials, wins)
        self.values = _replaced(self.values, results.values, wins)

    def _scores(self) -> Array:
        """What orders the members: values, or violations while none is feasible."""
        if self.violation is None:
            return self.values
        if self.violation.all():
            return self.violation
        return np.where(self.violation > 0, np.inf, self.values)


def _replaced(old: Array, new: Array, wins: Array) -> Array:
    result = old.copy()
    result[-len(new) :][wins] = new[wins]
    return result
