import pickle
from concurrent.futures import ThreadPoolExecutor

import nevergrad as ng
import numpy as np
import pytest

from runwatch import Limit, Reason, report, watch
from tests.adapters.hosts import HOSTS
from tests.adapters.support import ADAPTIVE, AT, CAUTIOUS, Smaller, Visited, near
from tests.support import At, Logged, rastrigin, sphere

pytestmark = pytest.mark.filterwarnings("ignore")


FAMILIES = pytest.mark.parametrize("name", ["TwoPointsDE", "PSO", "CMA"])


def new(name, budget, space=None, workers=1):
    space = ng.p.Array(shape=(2,), lower=-5, upper=5) if space is None else space
    space.random_state = np.random.RandomState(0)
    return ng.optimizers.registry[name](space, budget, workers)


def ask_and_tell(optimizer, objective, count):
    for _ in range(count):
        candidate = optimizer.ask()
        optimizer.tell(candidate, objective(*candidate.args, **candidate.kwargs))


def test_nevergrad_is_retuned_without_touching_its_shared_configuration():
    optimizer = watch(
        ng.optimizers.DE(2, budget=120), At("retune", 30, settings={"F": 0.1, "CR": 0.2})
    )
    optimizer.minimize(sphere)
    assert optimizer._config.F1 == 0.1
    assert (ng.optimizers.DE.F1, ng.optimizers.DE.crossover) == (0.8, 0.5)


def test_nevergrad_takes_any_parametrization_workers_and_constraints():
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
    space = ng.p.Dict(rate=ng.p.Log(lower=0.1, upper=10), kind=ng.p.TransitionChoice([0, 1, 2]))
    space.random_state = np.random.RandomState(0)
    objective, optimizer = Visited(), near(ng.optimizers.TwoPointsDE(space, 1000))
    for number in range(400):
        candidate = optimizer.ask()
        optimizer.tell(candidate, objective([candidate.value["rate"], candidate.value["kind"]]))
        optimizer = pickle.loads(pickle.dumps(optimizer)) if number == AT + 1 else optimizer
    assert objective.distance_after_restart(report(optimizer)) < 0.02
    assert optimizer.recommend().value["kind"] == 1


def mixed_space():
    return ng.p.Instrumentation(
        ng.p.Array(init=np.ones((2, 1))).set_bounds(-3, 4, method="tanh"),
        rate=ng.p.Log(lower=1e-9, upper=1),
        layers=ng.p.Scalar(lower=1, upper=9).set_integer_casting(),
        width=ng.p.Log(lower=1, upper=4096).set_integer_casting(),
        kind=ng.p.Choice(["a", ng.p.Scalar(lower=0, upper=1), "c"]),
        steps=ng.p.TransitionChoice([1, 2, 4], repetitions=2),
        angle=ng.p.Angles(shape=(1,)),
    )


def test_any_parametrization_is_a_space_of_exact_points():
    from runwatch.adapters._nevergrad_space import Coordinates

    coordinates = Coordinates(mixed_space())
    space = coordinates.space()
    points = space.valid(space.sample(40, np.random.default_rng(0)))
    candidates = [coordinates.candidate(point) for point in points]
    settings = {name: [each.kwargs[name] for each in candidates] for name in candidates[0].kwargs}
    assert np.array_equal([coordinates.point(each) for each in candidates], points)
    assert set(settings["layers"]) == set(range(1, 10))
    assert set(np.ravel(settings["steps"])) == {1, 2, 4}
    assert {"a", "c"} < set(settings["kind"])
    assert 1e-9 <= min(settings["rate"]) < 1e-8 < 0.1 < max(settings["rate"]) <= 1
    assert 16 < np.median(settings["width"]) < 256
    assert space.continuous.sum() == 6


@pytest.mark.parametrize("name", ["TwoPointsDE", "CMA", "OnePlusOne"])
def test_a_descent_holds_choices_and_whole_numbers_fixed(name):
    def loss(x, rate, layers, kind, **_):
        seen.append((layers, kind == "a"))
        return float(np.sum((x - 2) ** 2) + (np.log10(rate) + 7) ** 2)

    seen, optimizer = [], watch(new(name, 120, mixed_space()), "refine")
    best = optimizer.minimize(loss)
    begun = report(optimizer).signals[0].evaluations
    assert len(set(seen[begun : begun + 20])) == 1
    assert loss(*best.args, **best.kwargs) == report(optimizer).best_value < 1e-6


@pytest.mark.parametrize("is_cheap", [True, False])
def test_adaptive_control_keeps_to_constraints(is_cheap):
    def limit(x):
        return float(x[0] - 2)

    objective, space = Visited(), ng.p.Array(shape=(2,), lower=-5, upper=5)
    if is_cheap:
        space.register_cheap_constraint(limit)
    optimizer = watch(new("DE", 600, space), [Smaller(10), ADAPTIVE])
    violation = None if is_cheap else [lambda x: -limit(x)]
    best = optimizer.minimize(objective, constraint_violation=violation).value
    assert 2 <= best[0] < 2.01
    assert (np.min(objective.points, axis=0)[0] >= 2) == is_cheap
    assert report(optimizer).notes == ()


@FAMILIES
def test_steering_with_results_out_of_order_spends_the_budget(name):
    descent = At("refine", 100, centre=(1.0, 1.0), allowance=10)
    policy = [ADAPTIVE, At("restart", 300, population=12), descent]
    optimizer, objective = watch(new(name, 500, workers=8), policy), Logged(rastrigin)
    rng, in_flight = np.random.default_rng(0), [optimizer.ask() for _ in range(8)]
    while in_flight:
        candidate = in_flight.pop(rng.integers(len(in_flight)))
        optimizer.tell(candidate, objective(candidate.value))
        in_flight += [optimizer.ask()] if optimizer.num_ask < 500 else []
    found = report(optimizer)
    assert found.evaluations == optimizer.num_tell == len(objective.values) == 500
    assert found.best_value == min(objective.values) == rastrigin(optimizer.recommend().value)
    assert (found.notes, found.searches[-1].size) == ((), 12)


@FAMILIES
def test_a_suggestion_reaches_the_search_after_a_restart(name):
    optimizer = watch(new(name, 400), [At("restart", 40), CAUTIOUS])
    ask_and_tell(optimizer, sphere, 130)
    optimizer.suggest([1.0, 1.0])
    ask_and_tell(optimizer, sphere, 1)
    assert optimizer.runwatch.searcher.current_bests["minimum"].mean == 1


@pytest.mark.parametrize("watched_first", [True, False])
def test_warm_starts_cost_nothing_and_may_be_the_best(watched_first):
    optimizer, objective = new("DE", 300), Logged()
    if watched_first:
        watch(optimizer, CAUTIOUS)
    for x in np.linspace([1, 1], [4, 4], 400):
        optimizer.tell(optimizer.parametrization.spawn_child(new_value=x), sphere(x))
    (optimizer if watched_first else watch(optimizer, CAUTIOUS)).minimize(objective)
    found = report(optimizer)
    assert found.evaluations == found.budget == len(objective.values) == 300
    assert found.best_value == 1


def test_a_larger_budget_carries_the_run_on():
    optimizer = watch(new("DE", 100), ADAPTIVE)
    optimizer.minimize(sphere)
    optimizer.budget = 250
    optimizer.minimize(sphere)
    assert report(optimizer).evaluations == report(optimizer).budget == optimizer.num_ask == 250


@pytest.mark.parametrize(("policy", "asks"), [(ADAPTIVE, 1), (ADAPTIVE, 15), ("refine", 5)])
def test_a_steered_run_goes_on_through_checkpoints_at_any_moment(policy, asks):
    optimizer = watch(new("DE", 90), [Smaller(6), policy])
    for _ in range(90 // asks):
        ask_and_tell(optimizer, sphere, asks)
        optimizer = pickle.loads(pickle.dumps(optimizer))
    found = report(optimizer)
    assert (found.evaluations, found.notes) == (90, ())
    assert found.generations > 8 or policy == "refine"
    assert found.best_value < 1.5


def test_observing_leaves_a_tabu_list_alone():
    def values(attach):
        space, objective = ng.p.TransitionChoice(range(6), repetitions=3), Logged()
        space.tabu_length = 20
        attach(new("DiscreteOnePlusOne", 40, space)).minimize(objective)
        return objective.values

    assert values(lambda optimizer: watch(optimizer, "observe")) == values(lambda same: same)
