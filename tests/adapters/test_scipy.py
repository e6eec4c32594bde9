import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.optimize import NonlinearConstraint, differential_evolution, minimize, rosen

import runwatch
from runwatch import Limit, Reason, Retune, Stop, UnsupportedError, report, watch
from tests.adapters.support import Visited, near
from tests.support import At, Logged, rastrigin, sphere

pytestmark = pytest.mark.filterwarnings("ignore")
BOX = [(-5, 5)] * 2
CORNER = NonlinearConstraint(lambda x: x[0] + x[1], 9, np.inf)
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


@pytest.mark.parametrize("vectorized", [False, True])
def test_the_bare_callback_stops_counts_and_serves_run_after_run(vectorized):
    hook = runwatch.callback(Stop(atol=1e-6), budget=30_030)
    for offset in (0, 5):
        objective = Logged(lambda x, offset=offset: np.where(x[0] > 3, math.nan, rosen(x) + offset))
        options = {"tol": 0, "polish": False, "vectorized": vectorized}
        result = differential_evolution(objective, BOX, callback=hook, rng=0, **options)
        found = report(hook)
        assert found.reason is Reason.CONVERGED
        assert found.best_value == result.fun == pytest.approx(offset, abs=1e-6)
        assert found.evaluations == sum(map(np.size, objective.values))


def test_the_bare_callback_says_when_scipy_came_first():
    hook = runwatch.callback()
    differential_evolution(lambda x: rastrigin(x) + 1000, BOX, callback=hook, rng=0)
    assert report(hook).reason is Reason.HOST
    assert report(hook).still_improving
    with pytest.raises(UnsupportedError, match="cannot restart"):
        runwatch.callback("restart")


def test_the_bare_callback_also_ends_a_local_minimiser():
    hook = runwatch.callback(Limit(target=1))
    assert 1e-3 < minimize(rosen, [-3, 3], method="Nelder-Mead", callback=hook).fun <= 1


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
    from scipy.optimize import Bounds, LinearConstraint, differential_evolution

    if "constraints" in options:
        options = {"constraints": LinearConstraint([1, 1, 1], 4, 9)}
    options |= {} if "seed" in options else {"rng": 1}
    objective, bounds = Visited(), Bounds([-5, -5, 2], [5, 5, 2])
    result = near(differential_evolution)(objective, bounds, maxiter=40, polish=False, **options)
    assert objective.distance_after_restart(report(result)) < 0.02
    assert {point[2] for point in objective.points} == {2}
