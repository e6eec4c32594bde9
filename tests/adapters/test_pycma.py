import pickle

import numpy as np
import pytest

from runwatch import Reason, Stop, report, watch
from tests.adapters.support import Visited, near
from tests.support import Logged, rastrigin, sphere

pytestmark = pytest.mark.filterwarnings("ignore")


def test_pycma_honours_explicit_rules_and_pickles():
    import cma

    options = {"seed": 1, "verbose": -9, "tolfun": 1.0}
    strategy = watch(cma.CMAEvolutionStrategy([3, 3], 1, options)).optimize(sphere, iterations=3)
    assert report(strategy).reason is Reason.BUDGET
    restored = pickle.loads(strategy.pickle_dumps()).optimize(sphere)
    assert "tolfun" in report(restored).message
    assert report(strategy).generations == 3 < restored.countiter


def test_fmin2_makes_its_own_restarts_and_every_evaluation_is_counted():
    import cma

    fmin2, objective = watch(cma.fmin2, Stop(atol=1e-3)), Logged(rastrigin)
    best_x, _ = fmin2(
        objective, [3, 3], 1, {"seed": 1, "verbose": -9, "maxfevals": 20_000}, restarts=2
    )
    found = report(fmin2)
    assert (found.restarts, found.evaluations) == (2, len(objective.values))
    assert found.best_value == rastrigin(best_x) == min(objective.values)


@pytest.mark.parametrize(
    ("start", "options"),
    [
        ([3, 3, 3], {}),
        (lambda: np.full(3, 3.0), {"bounds": [-5, None]}),
        ([3, 3, 3], {"fixed_variables": {1: 2.0}}),
        ([3, 3, 3], {"CMA_stds": [1, 2, 0.5]}),
    ],
)
def test_near_restarts(start, options):
    import cma

    objective, fmin2 = Visited(), near(cma.fmin2)
    fmin2(objective, start, 1, {"seed": 1, "verbose": -9, "maxfevals": 400} | options)
    assert objective.distance_after_restart(report(fmin2)) < 0.02
