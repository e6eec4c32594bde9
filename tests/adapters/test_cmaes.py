import pickle

import cmaes
import numpy as np
import pytest

from runwatch import Reason, report, watch
from tests.support import Logged

pytestmark = pytest.mark.filterwarnings("ignore")
KINDS = cmaes.CMA, cmaes.SepCMA, cmaes.XNES


def loop(optimizer, objective, generations=2000):
    while optimizer.generation < generations and not optimizer.should_stop():
        points = [optimizer.ask() for _ in range(optimizer.population_size)]
        optimizer.tell([(x, objective(x)) for x in points])
    return optimizer


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_is_observed_stopped_and_pickled(kind):
    plain, observed, objective = Logged(), Logged(), Logged()
    loop(kind(np.full(3, 3.0), 1, seed=1), plain, 30)
    optimizer = loop(watch(kind(np.full(3, 3.0), 1, seed=1), "observe"), observed, 30)
    assert observed.values == plain.values
    optimizer = loop(watch(kind(np.full(3, 3.0), 1, seed=1), atol=1e-3), objective, 5)
    found = report(loop(pickle.loads(pickle.dumps(optimizer)), objective))
    assert found.reason is Reason.CONVERGED
    assert (found.evaluations, found.best_value) == (len(objective.values), min(objective.values))


@pytest.mark.parametrize("objective", [lambda x: 7.0, lambda x: np.nan, lambda x: x[0]])
@pytest.mark.parametrize("kind", KINDS)
def test_a_run_with_no_budget_and_nothing_to_converge_to_ends(kind, objective):
    optimizer = loop(watch(kind(np.zeros(2), 1, seed=1)), objective)
    assert optimizer.generation < 2000
    assert "should_stop" in report(optimizer).message
