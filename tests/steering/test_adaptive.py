import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runwatch.core.space import Space
from runwatch.steering.adaptive import AdaptivePopulation
from runwatch.steering.job import Results

seeds = st.integers(0, 2**32 - 1)


@given(st.lists(st.floats(), min_size=1, max_size=9), st.integers(2, 9), seeds)
def test_adaptive_trials_stay_in_bounds_whatever_the_values(possible, size, seed):
    rng, space = np.random.default_rng(seed), Space([0, 0, 0], [1, 1, 3], whole=[0, 0, 1])
    population = AdaptivePopulation(space.valid(space.sample(size, rng)))
    possible = np.where(np.isfinite(possible), possible, np.inf)
    with warnings.catch_warnings(action="error"):
        for _ in range(12):
            step = population.step(space, rng)
            trials = next(step)
            assert np.array_equal(trials, space.valid(trials))
            with pytest.raises(StopIteration):
                step.send(Results(rng.choice(possible, size)))
