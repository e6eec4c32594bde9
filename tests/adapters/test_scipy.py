import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from scipy.optimize import (
    Bounds,
    LinearConstraint,
    NonlinearConstraint,
    differential_evolution,
    minimize,
    rosen,
)

from runwatch import Reason, Retune, Stop, UnsupportedError, report, watch
from tests.adapters.support import CAUTIOUS, Visited, near
from tests.support import At, Logged, Near, rastrigin, sphere

pytestmark = pytest.mark.filterwarnings("ignore")
BOX = [(-5, 5)] * 2
CORNER = NonlinearConstraint(lambda x: x[0] + x[1], 9, np.inf)
ADAPTIVE = At("retune", 1, settings={"control": "adaptive"})
MODES = {
    "default": {"rng": 1},
    "legacy seed": {"seed": 1},
    "deferred": {"rng": 1, "updating": "deferred"},
    "vectorized": {"rng": 1, "vectorized": True},
    "workers": {"rng": 1, "workers": 2, "maxiter": 20},
    "map": {"rng": 1, "workers": map},
    "constraints": {"rng": 1, "constraints": CORNER, "maxiter": 40},
    "integers": {"rng": 1, "integrality": [True, False]},
    "sobol and x0": {"rng": 1, "init": "sobol", "x0": [0, 0]},
    "own strategy": {
        "rng": 1,
        "strategy": lambda i, pop, rng: pop[0] + rng.normal(size=2),
        "maxiter": 9,
    },
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("policy", ["observe", Retune(margin=1)], ids=["observe", "retune"])
def test_every_mode_is_bit_identical(mode, policy):
    if mode == "own strategy" and policy != "observe":
        with pytest.raises(UnsupportedError, match="strategy function"):
            watch(differential_evolution, policy)(rosen, BOX, **MODES[mode])
        return
    plain = differential_evolution(rosen, BOX, **MODES[mode])
    watched = watch(differential_evolution, policy)(rosen, BOX, **MODES[mode])
    names = ("nfev", "nit", "message", "success")
    for name in (*names, "x", "fun", "population") if policy == "observe" else names:
        assert np.array_equal(watched[name], plain[name]), name
    assert np.array_equal(watched.population[1:], plain.population[1:])
    # scipy keeps where its polish ended, and runwatch the best point on the way.
    assert plain.fun >= report(watched).best_value == pytest.approx(plain.fun, 1e-7, 1e-12)
    assert policy == "observe" or watched.fun == report(watched).best_value
    assert "failed" not in str(report(watched))


@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize("policy", ["stop", "auto"])
def test_constrained_runs_count_only_what_was_evaluated(vectorized, policy):
    counts = []

    def objective(x, scale):
        counts.append(np.size(x) // 2)
        return scale * np.sum(x * x, axis=0)

    corner = NonlinearConstraint(
        lambda x: np.atleast_2d(x[0] + x[1]) if np.ndim(x) > 1 else sum(x), 9.5, np.inf
    )
    result = watch(differential_evolution, policy)(
        objective, BOX, (2,), maxiter=150, rng=0, constraints=corner, vectorized=vectorized
    )
    found = report(result)
    assert result.fun == found.best_value == pytest.approx(9.5**2, abs=1e-3)
    assert (found.evaluations, found.violation, found.non_finite) == (sum(counts), 0, 0)


def test_an_explicit_tolerance_is_honoured_and_called_out():
    found = report(watch(differential_evolution)(lambda x: rosen(x) + 1e6, BOX, tol=0.01, rng=0))
    assert (found.reason, found.generations) == (Reason.HOST, 2)
    assert "Ended while still improving: scipy's tol rule" in str(found)


def test_the_polish_stays_within_a_budget_and_serves_the_best_search():
    objective = Logged(rosen)
    result = watch(differential_evolution, budget=320)(objective, BOX, rng=0)
    assert 300 < len(objective.values) == result.nfev == report(result).evaluations <= 320
    assert result.fun == min(objective.values)
    policy = [At("restart", 600), At("stop", 700)]
    result = watch(differential_evolution, policy)(rosen, BOX, rng=0)
    assert result.fun < min(1e-9, report(result).signals[0].best_value)


def test_one_watched_function_serves_threads_and_its_results_pickle():
    solve = watch(differential_evolution, Stop(atol=1e-3))
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda c: solve(lambda x: sphere(x) + c, BOX, rng=0), [0, 10, 20]))
    restored = pickle.loads(pickle.dumps(results))
    assert [report(result).best_value for result in restored] == pytest.approx([1, 11, 21])


@pytest.mark.parametrize(
    "options",
    [
        {"integrality": [True, False, False]},
        {"init": np.random.default_rng(0).uniform(-5, 5, (12, 3)), "seed": 1},
        {"x0": [4, 4, 2], "workers": map, "updating": "deferred"},
        {"constraints": "sum"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_near_restarts(options):
    if "constraints" in options:
        options = {"constraints": LinearConstraint([1, 1, 1], 4, 9)}
    options |= {} if "seed" in options else {"rng": 1}
    objective, bounds = Visited(), Bounds([-5, -5, 2], [5, 5, 2])
    result = near(differential_evolution)(objective, bounds, maxiter=40, polish=False, **options)
    assert objective.distance_after_restart(report(result)) < 0.02
    assert {point[2] for point in objective.points} == {2}


STRATEGIES = [
    f"{base}{crossover}"
    for base in ("best1", "best2", "rand1", "rand2", "randtobest1", "currenttobest1")
    for crossover in ("bin", "exp")
]
SWEEP = {
    **{name: {"strategy": name} for name in STRATEGIES},
    "reversed bounds": {"bounds": [(5, -5), (-5, 5)], "polish": False},
    "a fixed variable": {"bounds": [(-5, 5), (2, 2)]},
    "whole numbers": {"integrality": [True, False]},
    "only whole numbers": {"integrality": True},
    "constraints": {"constraints": NonlinearConstraint(sum, 3, np.inf), "polish": False},
    "bounds as constraints": {"constraints": Bounds([1, 1], [4, 4]), "polish": False},
    "one F": {"mutation": 0.6, "recombination": 1, "updating": "deferred"},
    "halton and x0": {"init": "halton", "x0": [4, 4]},
    "a start population": {"init": np.random.default_rng(0).uniform(-5, 5, (8, 2))},
    "own polish": {"polish": partial(minimize, method="Powell")},
    "own map": {"workers": lambda f, points: [*map(f, points)], "updating": "deferred"},
    "no generation": {"maxiter": 0},
}


@pytest.mark.parametrize("case", SWEEP)
def test_every_option_keeps_the_best_point_the_counts_and_the_budget(case):
    given = {"bounds": BOX, "popsize": 5, "maxiter": 25, "rng": 1} | SWEEP[case]
    plain, observed = Logged(rastrigin), Logged(rastrigin)
    differential_evolution(plain, **given)
    watch(differential_evolution, "observe")(observed, **given)
    assert observed.values == plain.values
    forced = [Near(60, radius=0.1), At("retune", 120, population=5), "refine", CAUTIOUS]
    for policy in "stop", "auto", forced:
        objective = Visited()
        result = watch(differential_evolution, policy, budget=250)(objective, **given)
        found, points = report(result), np.array(objective.points)
        assert found.evaluations == result.nfev == len(points) <= 250
        assert result.fun == found.best_value == min(objective.values) == objective(result.x)
        assert "failed" not in str(found)
        low, high = np.sort(given["bounds"]).T
        assert ((low <= points) & (points <= high)).all()
        assert not (points[:, np.broadcast_to(given.get("integrality", False), 2)] % 1).any()


def test_a_budget_under_two_populations_holds():
    objective = Logged()
    result = watch(differential_evolution, budget=500)(objective, [(-5, 5)] * 30, rng=0)
    assert 450 <= len(objective.values) == report(result).evaluations <= 500
    assert result.fun == min(objective.values)


@pytest.mark.parametrize("policy", ["stop", "fast", "auto", [ADAPTIVE, CAUTIOUS]])
@pytest.mark.parametrize("maxiter", [25, 1000])
def test_what_scipy_calls_a_success_stays_one(policy, maxiter):
    given = {"constraints": NonlinearConstraint(sum, 5, np.inf), "maxiter": maxiter, "rng": 0}
    assert differential_evolution(lambda x: sphere(x) + 100, BOX, **given).success
    result = watch(differential_evolution, policy, atol=1e-4)(
        lambda x: sphere(x) + 100, BOX, **given
    )
    assert (result.success, result.maxcv) == (True, 0)


def test_a_partial_of_the_function_is_watched_and_so_is_a_partial_of_the_watched_one():
    given = {"bounds": BOX, "rng": 0, "maxiter": 3}
    inside = watch(partial(differential_evolution, **given))
    outside = partial(watch(differential_evolution), **given)
    assert inside(sphere).fun == report(inside).best_value
    assert outside(sphere).fun == report(outside).best_value == report(inside).best_value


@pytest.mark.parametrize("policy", ["observe", "stop", "auto"])
@pytest.mark.parametrize("vectorized", [False, True])
def test_an_objective_may_change_its_argument(policy, vectorized):
    def shifting(x):
        x -= 1
        return np.sum(x * x, axis=0)

    solve = watch(differential_evolution, policy, atol=1e-8)
    result = solve(shifting, BOX, rng=0, vectorized=vectorized)
    assert [*result.x, *report(result).best_x] == pytest.approx([1] * 4, abs=1e-3)


def test_steering_leaves_the_polish_its_evaluations():
    result = watch(differential_evolution, "auto")(rosen, [(-5, 5)] * 3, maxiter=1, rng=0)
    assert result.fun < 1e-8


@pytest.mark.parametrize("policy", ["stop", "fast", "auto"])
def test_an_equality_is_left_to_the_polish(policy):
    given = {"constraints": NonlinearConstraint(lambda x: x @ x, 8, 8), "maxiter": 30, "rng": 1}
    result = watch(differential_evolution, policy)(sphere, BOX, **given)
    assert (result.fun, result.maxcv) == pytest.approx((3, 0), abs=1e-6)


@pytest.mark.filterwarnings("error:differential evolution didn't find")
def test_a_best_point_on_a_constraint_is_not_called_infeasible():
    edge = NonlinearConstraint(lambda x: x, 1, 4)
    solve = watch(differential_evolution, "auto")
    result = solve(lambda x: x @ x, [(-5, 5)] * 3, rng=1, constraints=edge, maxiter=40)
    assert (result.success, result.fun) == (True, pytest.approx(3, abs=1e-5))


@pytest.mark.parametrize("policy", ["auto", ["stop", "refine"]])
def test_the_users_callback_sees_what_refinements_find(policy):
    def good_enough(intermediate_result):
        return rosen(intermediate_result.x) + 1 == intermediate_result.fun < 1.001

    solve = watch(differential_evolution, policy, risk=0.01)
    result = solve(lambda x: rosen(x) + 1, [(-5, 5)] * 3, rng=0, callback=good_enough, polish=False)
    assert "callback" in result.message
    assert result.nfev < 1500


def test_observing_says_that_it_does_not_keep_to_the_budget():
    result = watch(differential_evolution, "observe", budget=100)(sphere, BOX, rng=0, maxiter=9)
    assert "past the budget" in str(report(result))


def test_the_result_holds_the_last_population_under_adaptive_control():
    result = watch(differential_evolution, ADAPTIVE)(sphere, BOX, rng=0, maxiter=40, tol=0)
    assert result.population_energies == pytest.approx(result.fun, abs=0.01)
    assert list(map(sphere, result.population)) == pytest.approx(result.population_energies)
