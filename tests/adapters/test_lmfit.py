import pickle

import lmfit
import numpy as np
import pytest

import runwatch
from runwatch import Reason, UnsupportedError, report, watch
from runwatch.runs import read_runs
from tests.adapters.support import CAUTIOUS
from tests.support import At

pytestmark = pytest.mark.filterwarnings("ignore")
METHOD = "differential_evolution"
TIMES = np.linspace(0, 4, 40)
MEASURED = 3 * np.exp(-TIMES / 1.4) + np.random.default_rng(0).normal(0, 0.05, 40)


class Decay:
    def __init__(self):
        self.costs = []

    def __call__(self, params, measured=MEASURED):
        residual = params["height"] * np.exp(-TIMES / params["life"]) + params["floor"] - measured
        self.costs.append(float(np.sum(residual * residual)))
        return residual


def parameters():
    return lmfit.create_params(
        height={"value": 1, "min": 0, "max": 10},
        floor={"value": 0, "vary": False},
        life={"value": 1, "min": 0, "max": 5},
        rate={"expr": "1 / life"},
    )


def fit(policy, model, **given):
    minimize = watch(lmfit.minimize, policy) if policy else lmfit.minimize
    return minimize(model, parameters(), METHOD, seed=0, calc_covar=False, **given)


@pytest.mark.parametrize("given", [{}, {"max_nfev": 100}, {"tol": 1e-4, "args": (MEASURED + 1,)}])
def test_observing_changes_nothing(given):
    plain, observed = Decay(), Decay()
    expected, result = fit(None, plain, **given), fit("observe", observed, **given)
    assert observed.costs == plain.costs
    for name in ("nfev", "success", "message", "chisqr"):
        assert getattr(result, name) == getattr(expected, name)
    assert report(result).reason is (Reason.BUDGET if "max_nfev" in given else Reason.HOST)


@pytest.mark.parametrize(
    "policy",
    ["stop", "fast", "auto", [At("restart", 90, settings={"control": "adaptive"}), CAUTIOUS]],
)
def test_the_fit_and_the_report_hold_the_best_parameters_within_max_nfev(policy):
    model = Decay()
    result = fit(policy, model, max_nfev=600)
    found = report(pickle.loads(pickle.dumps(result.runwatch)))
    assert not result.aborted
    assert found.evaluations == result.nfev == len(model.costs) - 1 < 600
    assert found.best_value == result.chisqr == pytest.approx(min(model.costs), rel=1e-12)
    assert found.best_x == result.params.valuesdict()
    assert result.chisqr <= fit(None, Decay()).chisqr * (1 + 1e-6)
    assert result.success


def test_lmfits_default_limit_does_not_abort_a_long_fit():
    box = {f"c{i}": {"value": 0, "min": -5, "max": 5} for i in range(2)}
    minimize = watch(lmfit.minimize, At("stop", 6100))
    noise = np.random.default_rng(0)
    result = minimize(lambda p: noise.random(3), lmfit.create_params(**box), METHOD, tol=0)
    assert (result.aborted, report(minimize).reason) == (False, Reason.POLICY)


def test_iter_cb_ends_the_fit_at_the_best_point_and_the_run_file_names_it():
    model = Decay()
    result = watch(lmfit.minimize, record="runs.db")(
        model, parameters(), METHOD, iter_cb=lambda params, count, residual: count == 100, seed=0
    )
    assert result.aborted
    assert "iter_cb" in report(result).message
    assert result.chisqr == pytest.approx(min(model.costs[:99]))
    assert read_runs("runs.db")[0].best_x == result.params.valuesdict()


def test_a_descent_onto_a_bound_where_the_model_fails_does_not_end_the_fit():
    def residual(params):
        width = params["width"].value
        return np.full(2, width + 1 if width else np.nan)

    box = lmfit.create_params(width={"value": 1, "min": 0, "max": 5})
    result = watch(lmfit.minimize, "fast")(residual, box, METHOD, seed=0, polish=False)
    assert 0 < result.params["width"] < 1e-6


def test_other_methods_are_refused_by_name():
    with pytest.raises(UnsupportedError, match='not "leastsq"'):
        watch(lmfit.minimize)(Decay(), parameters())


def test_a_stop_through_the_callback_is_a_success():
    hook = runwatch.callback(budget=6000)
    assert fit(None, Decay(), callback=hook, tol=0).success
    assert report(hook).reason is Reason.CONVERGED


def test_workers_and_error_bars():
    given = {"seed": 0, "workers": 2, "max_nfev": 900}
    result = watch(lmfit.minimize, "fast")(Decay(), parameters(), METHOD, **given)
    expected = lmfit.minimize(Decay(), parameters(), METHOD, seed=0)
    assert result.chisqr == pytest.approx(expected.chisqr)
    assert result.errorbars == expected.errorbars
    assert "life" in lmfit.fit_report(pickle.loads(pickle.dumps(result)))
