"""What "fast" and "auto" do with scipy at its defaults."""

import numpy as np
import pytest
from scipy.optimize import differential_evolution, rosen

from runwatch import Action, Monitor, Observe, Reason, Restart, Stop, report, watch
from tests.support import rastrigin, sphere

pytestmark = pytest.mark.filterwarnings("ignore")
BOX = [(-5, 5)]


def valley(x):
    return rosen(x) + 1


def test_fast_ends_sooner_and_lower_than_the_default_call():
    default = differential_evolution(valley, BOX * 3, rng=0)
    fast = watch(differential_evolution, "fast")(valley, BOX * 3, rng=0)
    assert fast.fun < default.fun + 1e-6
    assert fast.nfev < default.nfev
    assert (fast.success, report(fast).reason, report(fast).restarts) == (True, Reason.CONVERGED, 0)


def test_auto_ends_by_itself_long_before_the_budget():
    found = report(watch(differential_evolution, "auto")(valley, BOX * 3, rng=0))
    assert (found.reason, found.best_value) == (Reason.CONVERGED, pytest.approx(1, abs=1e-6))
    assert found.evaluations < found.budget / 5


def test_auto_finds_what_the_default_call_misses():
    def shifted(x):
        return rastrigin(x - 1.3) + 100

    default, auto = (
        solve(shifted, BOX * 6, rng=0)
        for solve in (differential_evolution, watch(differential_evolution, "auto", budget=4000))
    )
    assert auto.fun == pytest.approx(101, abs=1e-3)
    assert default.fun > 101.5


def test_a_search_that_heads_for_a_known_optimum_is_left():
    found = report(watch(differential_evolution, Restart(), budget=4000)(sphere, BOX * 2, rng=0))
    first, second = found.searches[:2]
    assert found.signals[1].bound_for == first.trace.best < second.trace.best
    assert second.trace.evaluations < first.trace.evaluations
    assert found.agreeing_searches > 1


def test_the_host_gets_a_search_of_its_own_now_and_then():
    solve = watch(differential_evolution, ["restart", "retune", "refine"], budget=12_000)
    signals = report(solve(sphere, BOX, rng=0)).signals
    controls = [signal.settings for signal in signals if signal.action is Action.RESTART]
    assert controls[:6] == [{"control": "adaptive"}] * 5 + [None]


def test_no_population_is_smaller_than_the_number_of_workers():
    class Pool:
        _processes = 16

        def map(self, function, points):
            return [function(point) for point in points]

    solve = watch(differential_evolution, "auto", budget=3000)
    found = report(solve(rastrigin, BOX * 2, rng=0, workers=Pool().map, updating="deferred"))
    sizes = [signal.population for signal in found.signals if signal.population]
    assert sizes
    assert not np.remainder(sizes, 16).any()


def test_a_misspelt_option_is_named_with_the_likely_one():
    with pytest.raises(TypeError, match=r"Unknown option 'maximise'\. Did you mean 'maximize'"):
        Monitor(maximise=True)


@pytest.mark.parametrize("policy", ["stop", Stop])
def test_only_a_policy_object_can_be_observed(policy):
    with pytest.raises(TypeError, match="Pass a policy object"):
        Observe(policy)


@pytest.mark.parametrize("preset", ["fast", "auto"])
def test_a_value_that_falls_to_zero_needs_no_second_try(preset):
    def at_zero(x):
        return 30 + np.sum(x * x - 10 * np.cos(2 * np.pi * x))

    found = report(watch(differential_evolution, preset)(at_zero, BOX * 3, rng=0))
    assert (found.reason, found.best_value) == (Reason.CONVERGED, pytest.approx(0, abs=1e-10))
    assert found.evaluations < differential_evolution(at_zero, BOX * 3, rng=0).nfev / 2
    assert "fallen to 0" in str(found)
    assert not found.still_improving


@pytest.mark.parametrize(
    ("objective", "bounds"),
    [(np.sum, [(0, 1)] * 2), (lambda x: 1e-12 * rosen(x) / (1 + rosen(x)) + (x[0] > 0), BOX * 2)],
    ids=["on a bound", "on a plateau"],
)
def test_zero_proves_nothing_where_it_comes_easily(objective, bounds):
    found = report(watch(differential_evolution, "fast", budget=600)(objective, bounds, rng=0))
    assert found.best_value < 1e-10
    assert not found.evidence.has_vanished
