"""Descents, scans and CMA-ES, each begun by a signal and run through the real executor."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import (
    LinearConstraint,
    NonlinearConstraint,
    differential_evolution,
    lsq_linear,
    rosen,
)

from runwatch import Limit, Monitor, Reason, RunwatchError, UnsupportedError, report, watch
from tests.support import At, Logged, evolution, rastrigin

BOX = [(-5, 5)]


def refined(function, bounds, method, start, budget=4000, options=None, **how):
    """One refinement after the first generation. Returns it, and every point that was evaluated."""

    class ThenStop(At):
        def decide(self, run):
            return super().decide(run) if run.refinements else None

    def noted(x):
        points.append(x.copy())
        return function(x)

    points = []
    policy = [At("refine", 0, method=method, centre=start, **how), ThenStop("stop", 0)]
    solve = watch(differential_evolution, policy, budget=budget)
    found = report(solve(noted, bounds, rng=0, polish=False, **options or {}))
    assert not [note for note in found.notes if "failed" in note]
    assert found.evaluations == len(points)
    return found.refinements[0], np.array(points)


@pytest.mark.parametrize("offset", [0, 100])
def test_a_descent_follows_a_curved_valley_to_its_end(offset):
    own, _ = refined(lambda x: rosen(x) + offset, BOX * 4, "descent", (0, 0, 0, 0))
    assert (own.outcome, own.cost < 600) == ("optimum", True)
    assert own.value - offset < (1e-7 if offset else 1e-18)


def test_a_descent_copes_with_parameters_of_very_different_sizes():
    times = np.linspace(0, 5e4, 20)

    def misfit(p):
        return np.square(p[0] * np.exp(-p[1] * times) - 3e6 * np.exp(-4e-5 * times)).sum()

    own, _ = refined(misfit, [(1, 1e9), (1e-9, 1e-2)], "descent", (1e5, 1e-6))
    assert own.position == pytest.approx([3e6, 4e-5], rel=1e-6)
    assert own.cost < 300


def test_a_descent_leaves_whole_numbers_and_fixed_variables_alone():
    options = {"integrality": [True, False, False]}
    own, points = refined(rosen, [(-5, 5), (-5, 5), (2, 2)], "descent", (1, 0, 2), options=options)
    assert own.outcome == "optimum"
    assert np.unique(points[own.began_at :, [0, 2]], axis=0).tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("constraint", "lowest"),
    [
        (LinearConstraint([[1, 1], [1, -1]], [-1, -np.inf], [np.inf, 1]), -1),
        (NonlinearConstraint(lambda x: x @ x, -np.inf, 8), -4),
    ],
)
def test_a_descent_reaches_a_constraint_and_never_evaluates_beyond_it(constraint, lowest):
    own, points = refined(sum, BOX * 2, "descent", (0, 1), options={"constraints": constraint})
    assert own.value == pytest.approx(lowest, abs=1e-5)
    assert points.sum(axis=1).min() >= lowest


def test_a_descent_steps_back_from_failures():
    own, _ = refined(lambda x: math.nan if x[0] > 1.2 else rosen(x), BOX * 2, "descent", (-2, 2))
    assert own.value < 1e-10


@pytest.mark.parametrize("kind", ["plateau", "noise"])
def test_a_descent_backs_off_where_there_is_no_slope(kind):
    rng = np.random.default_rng(0)
    functions = {
        "plateau": lambda x: np.round(x) @ np.round(x),
        "noise": lambda x: x @ x + rng.normal(),
    }
    own, _ = refined(functions[kind], BOX * 4, "descent", (2.2, 2.2, 2.2, 2.2))
    assert own.outcome == "rough"
    assert own.cost < (30 if kind == "plateau" else 150)


def worst(x):
    return np.abs(np.cumsum(x) - 1).max() + 1


def test_a_descent_follows_kinks_to_the_end_of_a_minimax_problem():
    own, _ = refined(worst, BOX * 4, "descent", (3.1, 2.3, 4.2, 0.6))
    assert (own.value, own.cost < 800) == (pytest.approx(1, abs=1e-5), True)


def test_a_descent_follows_the_curved_edge_of_a_penalty():
    own, _ = refined(lambda x: x.sum() + 2 * max(x @ x - 3, 0), BOX * 3, "descent", (3, 2, 4))
    assert (own.outcome, own.value, own.cost < 500) == ("kink", pytest.approx(-3), True)


@given(st.integers(0, 999))
def test_a_crawl_along_a_penalty_is_never_called_an_optimum_short_of_its_end(seed):
    start = tuple(np.random.default_rng(seed).uniform(-5, 5, 3))
    own, _ = refined(lambda x: x.sum() + 10 * max(x @ x - 3, 0), BOX * 3, "descent", start)
    assert own.outcome != "optimum" or own.value == pytest.approx(-3)


@pytest.mark.parametrize("weight", [1e3, 1e6])
@pytest.mark.parametrize("seed", range(4))
def test_descents_that_a_steep_penalty_halts_are_not_taken_for_the_answer(weight, seed):
    solve = watch(differential_evolution, "fast", budget=15_000)
    result = solve(lambda x: x.sum() + weight * max(x @ x - 3, 0), BOX * 3, rng=seed)
    assert (result.fun, report(result).reason) == (pytest.approx(-3, abs=1e-4), Reason.CONVERGED)


@given(st.integers(1, 8), st.integers(0, 999))
def test_a_descent_finds_the_lowest_point_of_a_quadratic_within_bounds(dimension, seed):
    rng = np.random.default_rng(seed)
    matrix, wanted = rng.normal(size=(dimension + 2, dimension)), rng.normal(0, 12, dimension + 2)
    start = tuple(rng.uniform(-5, 5, dimension))
    own, points = refined(
        lambda x: np.square(matrix @ x - wanted).sum(), BOX * dimension, "descent", start
    )
    exact = lsq_linear(matrix, wanted, (-5, 5), "bvls")
    assert own.value == pytest.approx(2 * exact.cost, rel=1e-6)
    assert np.abs(points).max() <= 5


def test_the_first_descent_begins_amid_the_best_members_where_that_is_lower():
    own, points = refined(lambda x: x @ x, BOX * 8, "descent", None)
    assert own.start @ own.start < np.square(points[: own.began_at]).sum(axis=1).min()


def test_cma_finishes_a_minimax_problem():
    own, _ = refined(worst, BOX * 4, "cma", (3, 3, 3, 3), radius=0.1)
    assert (own.outcome, own.value) == ("optimum", pytest.approx(1, abs=1e-5))


def test_a_scan_finds_the_deepest_of_many_valleys():
    own, _ = refined(rastrigin, BOX * 3, "scan", (3, -2, 4))
    assert np.abs(own.position).max() < 0.5


def test_a_limit_is_heard_in_the_middle_of_a_descent():
    objective = Logged(rosen)
    result = watch(differential_evolution, ["refine", Limit(target=1e-2)])(
        objective, BOX * 4, rng=0
    )
    assert report(result).reason is Reason.LIMIT
    assert 1e-5 < result.fun == min(objective.values) <= 1e-2


@settings(max_examples=15)
@given(st.integers(1, 4), st.integers(0, 99), st.sampled_from([-1e3, -1.0, 0.0, 1e-6, 50.0]))
def test_auto_evaluates_only_valid_points_within_its_budget(dimension, seed, low):
    def noted(x):
        points.append(x.copy())
        return rastrigin(x - low)

    points, whole = [], np.random.default_rng(seed).random(dimension) < 0.3 * (low % 1 == 0)
    solve = watch(differential_evolution, "auto", budget=250)
    result = solve(noted, [(low, low + 7)] * dimension, rng=seed, integrality=whole, polish=False)
    seen = np.array(points)
    assert len(seen) == report(result).evaluations <= 250
    assert low - 1e-9 <= seen.min() <= seen.max() <= low + 7 + 1e-9
    assert np.array_equal(seen[:, whole], seen[:, whole].round())
    assert result.fun == min(rastrigin(x - low) for x in seen)
    assert not [note for note in report(result).notes if "failed" in note]


def own_loop(policy, follows=True):
    stepper, monitor = evolution(rosen), Monitor(policy, bounds=BOX * 3, budget=1000)
    while not monitor.done:
        signal = monitor.update(stepper.values, stepper.positions)
        while follows and signal.action == "refine":
            signal = monitor.refined([rosen(x) for x in signal.points])
        stepper.step()
    return monitor


def test_a_loop_of_your_own_gets_the_points_as_signals():
    followed, ignored = own_loop("refine").report(), own_loop("refine", follows=False).report()
    assert followed.best_value < 1e-12 < 1e-3 < ignored.best_value
    assert followed.evaluations <= 1000 == ignored.evaluations
    assert [signal.taken for signal in ignored.signals] == [False]


def test_a_loop_of_your_own_is_told_what_refining_needs():
    with pytest.raises(UnsupportedError, match="bounds"):
        Monitor("refine")
    with pytest.raises(RunwatchError, match="none is open"):
        Monitor("refine", bounds=BOX).refined([1.0])


def test_answers_from_another_thread_cost_only_the_descent():
    stepper, monitor = evolution(rosen), Monitor("refine", bounds=BOX * 3)
    signal = monitor.update(stepper.values, stepper.positions)
    signal = monitor.refined([rosen(x) for x in signal.points])  # Its start is now chosen.
    with ThreadPoolExecutor(1) as pool:
        signal = pool.submit(monitor.refined, [rosen(x) for x in signal.points]).result()
    assert (signal.action, monitor.report().notes) == ("refine", ())
    assert monitor.report().refinements[0].outcome == "rough"


@pytest.mark.filterwarnings("ignore:overflow")
def test_huge_bounds_never_give_the_objective_a_nan():
    objective = Logged(lambda x: np.abs(x - 1).sum())
    watch(differential_evolution, "auto", budget=1500)(objective, [(0, 1e200)] * 2, rng=0)
    assert not np.isnan(objective.values).any()


GRAINY = {
    "single precision": lambda x: float(np.float32(rosen(x.astype(np.float32)) + 1)),
    "six digits": lambda x: float(f"{rosen(x) + 1:.6g}"),
    "an inner solver": lambda x: (rosen(x) + 1) * (1 + 1e-7 * math.sin(1e12 * x.sum())),
}


@pytest.mark.parametrize("options", [{}, {"workers": map, "updating": "deferred"}])
@pytest.mark.parametrize("kind", GRAINY)
def test_a_descent_follows_a_valley_through_grainy_values(kind, options):
    own, _ = refined(GRAINY[kind], BOX * 4, "descent", (0, 0, 0, 0), options=options)
    assert rosen(own.position) < 1e-4
    assert own.cost < 700


def test_fast_ends_soon_in_single_precision():
    solve = watch(differential_evolution, "fast")
    result = solve(GRAINY["single precision"], BOX * 3, rng=0)
    assert result.fun < 1 + 1e-6
    assert result.nfev < 4000


@pytest.mark.parametrize("policy", ["fast", "auto"])
@pytest.mark.parametrize("seed", range(4))
def test_an_objective_may_fail_exactly_on_a_bound(policy, seed):
    def surprise(p):
        return -math.log(p[0] ** 7 * (1 - p[0]) ** 3) - math.log(p[1] ** 2 * (1 - p[1]) ** 8)

    result = watch(differential_evolution, policy)(surprise, [(0, 1)] * 2, rng=seed, polish=False)
    assert result.x == pytest.approx([0.7, 0.2], abs=1e-3)
