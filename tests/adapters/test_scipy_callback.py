import math
import pickle
from functools import partial

import numpy as np
import pytest
from scipy import optimize
from scipy.optimize import NonlinearConstraint, differential_evolution, minimize, rosen

import runwatch
from runwatch import Limit, Reason, Stop, UnsupportedError, report
from tests.support import Logged, rastrigin, sphere

pytestmark = pytest.mark.filterwarnings("ignore")
BOX = [(-5, 5)] * 2
CORNER = NonlinearConstraint(sum, 5, np.inf)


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


@pytest.mark.parametrize("constraints", [(), CORNER])
def test_a_stop_is_a_success(constraints):
    hook = runwatch.callback(atol=1e-3)
    result = differential_evolution(
        sphere, BOX, callback=hook, tol=0, rng=0, constraints=constraints
    )
    found = report(pickle.loads(pickle.dumps(hook)))
    assert (result.success, found.reason, found.non_finite) == (True, Reason.CONVERGED, 0)


@pytest.mark.parametrize(("offset", "success"), [(0, False), (1000, True)])
def test_a_budget_holds_and_fails_only_what_scipy_would_have(offset, success):
    hook, objective = runwatch.callback(budget=200), Logged(lambda x: rosen(x) + offset * 100)
    result = differential_evolution(objective, BOX, callback=hook, tol=0, rng=0)
    assert result.success == success
    assert len(objective.values) == report(hook).evaluations <= 200


def test_least_squares_is_followed_by_its_cost():
    hook = runwatch.callback(Limit(target=1))
    result = optimize.least_squares(
        lambda x: [10 * (x[1] - x[0] ** 2), 1 - x[0], 1], [-3, 3], callback=hook
    )
    assert 0.5 < report(hook).best_value == result.cost <= 1
    assert np.array_equal(report(hook).best_x, result.x)


@pytest.mark.parametrize("method", ["trust-constr", "COBYLA"])
def test_an_infeasible_point_is_not_the_best(method):
    hook = runwatch.callback(Limit(target=5))
    result = minimize(sphere, [1, 1], method=method, constraints=CORNER, callback=hook)
    assert report(hook).best_value == pytest.approx(result.fun, abs=1e-3)
    assert result.fun == pytest.approx(5.5, abs=1e-2)


@pytest.mark.parametrize("method", ["BFGS", "L-BFGS-B", "Powell", "CG", "SLSQP", "COBYQA"])
def test_each_call_of_a_local_solver_is_a_run(method):
    hook = runwatch.callback()
    for offset in (0, 10):
        result = minimize(lambda x, c: sphere(x) + c, [3, 4], offset, method, callback=hook)
        assert report(hook).best_value == pytest.approx(result.fun)


@pytest.mark.parametrize(
    ("name", "solve"),
    [
        ("dual_annealing", partial(optimize.dual_annealing, bounds=BOX)),
        ("basinhopping", partial(optimize.basinhopping, x0=[3, 3])),
        ("direct", partial(optimize.direct, bounds=BOX)),
        ("shgo", partial(optimize.shgo, bounds=BOX)),
        ("TNC", partial(minimize, x0=[3, 3], method="TNC")),
        ("SLSQP", partial(minimize, x0=[3, 3], method="SLSQP", constraints=CORNER)),
        ("COBYQA", partial(minimize, x0=[3, 3], method="COBYQA", constraints=CORNER)),
    ],
)
def test_a_slot_that_hides_too_much_is_refused_by_name(name, solve):
    with pytest.raises(UnsupportedError, match=f"{name}.*runwatch.objective"):
        solve(rosen, callback=runwatch.callback())
