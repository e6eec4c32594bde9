"""Descents that end on a plateau agree with each other, and must not end the run."""

import numpy as np
import pytest
from scipy.optimize import differential_evolution

from runwatch import Reason, report, watch

TIMES = np.linspace(0, 4, 30)
DATA = 2.5 * np.exp(-1.3 * TIMES) + 0.5 + 0.02 * np.sin(37 * TIMES)


@np.errstate(all="ignore")
def misfit(p):
    return np.square(p[0] * np.exp(-p[1] * TIMES) + p[2] - DATA).sum()


def fast(function, bounds, seed=0, **options):
    solve = watch(differential_evolution, "fast", **options)
    return report(solve(function, bounds, rng=seed, polish=False))


@pytest.mark.parametrize("seed", [0, 2])
def test_a_rate_that_is_far_too_high_comes_down(seed):
    found = fast(misfit, [(-1000, 1000)] * 3, seed, budget=3000)
    assert found.refinements[0].position[1] > 50
    assert found.best_x[1] == pytest.approx(1.3, abs=0.02)


def test_a_variable_without_effect_does_not_keep_the_run_going():
    found = fast(lambda x: 1 + (x[0] - 1) ** 2 + (x[1] - 2) ** 4, [(-5, 5)] * 3)
    assert (found.reason, found.evaluations < 1500) == (Reason.CONVERGED, True)


@pytest.mark.filterwarnings("ignore:overflow")
def test_cma_survives_a_plateau_that_is_too_narrow_for_its_covariance():
    found = fast(misfit, [(-1e12, 1e12)] * 3, budget=8000)
    assert "cma" in [each.method for each in found.refinements]
    assert not [note for note in found.notes if "failed" in note]
