"""A broad sample of nevergrad's registry."""

import nevergrad as ng
import numpy as np
import pytest

from runwatch import report, watch
from tests.support import Logged, rastrigin

pytestmark = pytest.mark.filterwarnings("ignore")
BUDGET = 90
SAMPLE = """
    QODE LhsDE GeneticDE NoisyDE RotationInvariantDE RealSpacePSO SQOPSO DiagonalCMA CMAbounded
    OnePlusOne NoisyOnePlusOne DiscreteLenglerOnePlusOne TBPSA ES EDA SPSA RandomSearch
    ScrHammersleySearch NelderMead Powell Portfolio ChainDEwithLHS30 RescaledCMA NGOpt
""".split()  # noqa: SIM905


def minimize(name, policy):
    np.random.seed(0)
    space, objective, told = ng.p.Array(shape=(2,), lower=-5, upper=5), Logged(rastrigin), []
    space.random_state = np.random.RandomState(0)
    optimizer = ng.optimizers.registry[name](space, BUDGET)
    optimizer.register_callback("tell", lambda _, candidate, loss: told.append(loss))
    best = (watch(optimizer, policy) if policy else optimizer).minimize(objective)
    assert told == objective.values
    assert optimizer.num_ask == optimizer.num_tell == len(told) <= BUDGET
    if policy:
        found = report(optimizer)
        assert (found.evaluations, found.best_value, found.notes) == (len(told), min(told), ())
    return told, rastrigin(best.value), policy and found


@pytest.mark.parametrize("name", SAMPLE)
def test_each_optimizer_keeps_the_contract(name):
    values, recommended, _ = minimize(name, None)
    assert minimize(name, "observe")[:2] == (values, recommended)
    stopped, kept, _ = minimize(name, "stop")
    assert stopped == values[: len(stopped)]
    # Some recommend an average, which a stop catches at another moment.
    assert kept in (recommended, min(stopped)) or (stopped != values and recommended not in values)
    steered, best, found = minimize(name, "auto")
    assert best == min(steered)
    assert any(signal.taken for signal in found.signals)
