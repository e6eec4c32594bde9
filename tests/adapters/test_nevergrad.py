import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from runwatch import Limit, Reason, report, watch
from tests.adapters.hosts import HOSTS
from tests.adapters.support import AT, Visited, near
from tests.support import At, Logged, sphere

pytestmark = pytest.mark.filterwarnings("ignore")


def test_nevergrad_is_retuned_without_touching_its_shared_configuration():
    import nevergrad as ng

    optimizer = watch(
        ng.optimizers.DE(2, budget=120), At("retune", 30, settings={"F": 0.1, "CR": 0.2})
    )
    optimizer.minimize(sphere)
    assert optimizer._config.F1 == 0.1
    assert (ng.optimizers.DE.F1, ng.optimizers.DE.crossover) == (0.8, 0.5)


def test_nevergrad_takes_any_parametrization_workers_and_constraints():
    import nevergrad as ng

    space = ng.p.Instrumentation(rate=ng.p.Log(lower=1e-3, upper=1), kind=ng.p.Choice(["a", "b"]))
    optimizer = watch(ng.optimizers.TwoPointsDE(space, 5000, num_workers=3), Limit(evaluations=200))
    objective = Logged(lambda pair: pair[0] + (pair[1] == "a"))
    with ThreadPoolExecutor(3) as pool:
        optimizer.minimize(
            lambda rate, kind: objective((rate, kind)),
            pool,
            constraint_violation=[lambda value: 0.1 - value[1]["rate"]],
        )
    found = report(optimizer)
    assert found.evaluations == len(objective.values) <= 200
    assert found.best_value == min(value for value in objective.values if 0.1 <= value < 1)
    assert found.best_x[1]["kind"] == "b"


def test_nevergrads_cma_is_left_to_its_own_restarts_until_they_agree():
    outcome = HOSTS["nevergrad-cma"].run(sphere, watch, 1000, size=6)
    found = report(outcome.watched)
    assert (found.reason, found.restarts, found.agreeing_searches) == (Reason.CONVERGED, 4, 5)
    assert sphere(outcome.best_x) == found.best_value


def test_near_restarts_with_choices_and_through_a_checkpoint():
    import nevergrad as ng

    space = ng.p.Dict(rate=ng.p.Log(lower=0.1, upper=10), kind=ng.p.TransitionChoice([0, 1, 2]))
    space.random_state = np.random.RandomState(0)
    objective, optimizer = Visited(), near(ng.optimizers.TwoPointsDE(space, 1000))
    for number in range(400):
        candidate = optimizer.ask()
        optimizer.tell(candidate, objective([candidate.value["rate"], candidate.value["kind"]]))
        optimizer = pickle.loads(pickle.dumps(optimizer)) if number == AT + 1 else optimizer
    assert objective.distance_after_restart(report(optimizer)) < 0.02
    assert optimizer.recommend().value["kind"] == 1
