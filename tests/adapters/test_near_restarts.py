"""Restarts around the best point, in spaces that are more than a box of real numbers."""

import pickle

import numpy as np
import pytest

from runwatch import Restart, Stop, report, watch
from tests.support import Near

pytestmark = pytest.mark.filterwarnings("ignore")
AT = 300


def near(optimizer):
    return watch(optimizer, [Near(AT, radius=1e-3), Stop(risk=0.001)])


class Visited:
    """An objective that keeps its points."""

    def __init__(self):
        self.points, self.values = [], []

    def __call__(self, x):
        self.points.append(np.array(x, dtype=float))
        self.values.append(float(np.sum((self.points[-1] - 1.3) ** 2)))
        return self.values[-1]

    def __deepcopy__(self, memo):
        return self

    def distance_after_restart(self, found):
        assert found.notes == ()
        at = found.signals[0].evaluations
        return np.abs(self.points[at : at + 4] - self.points[np.argmin(self.values[:at])]).max()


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
def test_scipy(options):
    from scipy.optimize import Bounds, LinearConstraint, differential_evolution

    if "constraints" in options:
        options = {"constraints": LinearConstraint([1, 1, 1], 4, 9)}
    options |= {} if "seed" in options else {"rng": 1}
    objective, bounds = Visited(), Bounds([-5, -5, 2], [5, 5, 2])
    result = near(differential_evolution)(objective, bounds, maxiter=40, polish=False, **options)
    assert objective.distance_after_restart(report(result)) < 0.02
    assert {point[2] for point in objective.points} == {2}


@pytest.mark.parametrize(
    ("start", "options"),
    [
        ([3, 3, 3], {}),
        (lambda: np.full(3, 3.0), {"bounds": [-5, None]}),
        ([3, 3, 3], {"fixed_variables": {1: 2.0}}),
        ([3, 3, 3], {"CMA_stds": [1, 2, 0.5]}),
    ],
)
def test_pycma(start, options):
    import cma

    objective, fmin2 = Visited(), near(cma.fmin2)
    fmin2(objective, start, 1, {"seed": 1, "verbose": -9, "maxfevals": 400} | options)
    assert objective.distance_after_restart(report(fmin2)) < 0.02


def test_nevergrad_with_choices_and_through_a_checkpoint():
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


def test_pymoo_permutations_start_afresh():
    from pymoo.algorithms.soo.nonconvex.ga import GA
    from pymoo.operators.crossover.ox import OrderCrossover
    from pymoo.operators.mutation.inversion import InversionMutation
    from pymoo.operators.sampling.rnd import PermutationRandomSampling
    from pymoo.optimize import minimize
    from pymoo.problems.single.traveling_salesman import create_random_tsp_problem

    operators = {"crossover": OrderCrossover(), "mutation": InversionMutation()}
    algorithm = watch(GA(20, PermutationRandomSampling(), **operators), Restart(near=True))
    result = minimize(create_random_tsp_problem(7), algorithm, ("n_gen", 150), seed=0)
    assert {signal.centre for signal in report(result).signals} == {None}


def test_mealpy_with_integers():
    mealpy = pytest.importorskip("mealpy")

    objective, model = Visited(), near(mealpy.DE.OriginalDE(epoch=40, pop_size=10, wf=0.7))
    bounds = [mealpy.IntegerVar(-5, 5), mealpy.FloatVar(-5.0, 5.0)]
    model.solve({"obj_func": objective, "bounds": bounds, "log_to": None}, seed=0)
    assert objective.distance_after_restart(report(model)) < 0.02
