"""SHADE (Tanabe and Fukunaga, 2013) as a rival, with the memory and elite share of L-SHADE."""

import numpy as np

from runwatch.training.corpus.steppers import Stepper

_MEMORY = 6
_ELITE_SHARE = 0.11


class Shade(Stepper):
    def _start(self) -> None:
        self._memory, self._updates = np.full((_MEMORY, 2), 0.5), 0
        self._archive = self.positions[:0]

    def step(self) -> None:
        rng, own, (size, dimension) = self.rng, self.positions, self.positions.shape
        centres, scales = self._memory[rng.integers(_MEMORY, size=size)], np.zeros(size)
        while (redrawn := scales <= 0).any():
            scales[redrawn] = (centres[:, 0] + 0.1 * rng.standard_cauchy(size))[redrawn]
        scales, rates = np.minimum(scales, 1), rng.normal(centres[:, 1], 0.1).clip(0, 1)
        elite = self.values.argsort()[rng.integers(max(2, round(_ELITE_SHARE * size)), size=size)]
        pool = np.vstack([own, self._archive])
        first = (np.arange(size) + rng.integers(1, size, size)) % size
        second = (first + rng.integers(1, len(pool), size)) % len(pool)
        mutants = own + scales[:, None] * (own[elite] - own + own[first] - pool[second])
        crossed = rng.random(own.shape) < rates[:, None]
        crossed[np.arange(size), rng.integers(dimension, size=size)] = True
        trials = self._repair(np.where(crossed, mutants, own))
        values = self._evaluate(trials)
        if (won := (values < self.values) & np.isfinite(self.values)).any():
            gains = self.values[won] - values[won]
            self._memory[self._updates % _MEMORY] = (
                np.average(scales[won], weights=gains * scales[won]),
                np.average(rates[won], weights=gains),
            )
            self._updates += 1
            self._archive = rng.permutation(np.vstack([self._archive, own[won]]))[:size]
        self._keep(values <= self.values, trials, values)
