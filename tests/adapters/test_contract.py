"""What must hold for every adapter, against the real libraries."""

import math
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from functools import partial

import numpy as np
import pytest

from runwatch import Limit, Reason, Stop, UnsupportedError, report, watch
from runwatch.runs import read_runs
from tests.adapters.hosts import HOSTS, SIZE
from tests.adapters.support import CAUTIOUS, assert_holds_best, hosts, run
from tests.support import Logged, rastrigin, sphere

pytestmark = pytest.mark.filterwarnings("ignore")


@hosts()
def test_observing_changes_nothing(host):
    plain, unwatched, _ = run(host, None, 70)
    outcome, observed, found = run(host, "observe", 70)
    assert observed == unwatched
    assert np.array_equal(outcome.best_x, plain.best_x)
    assert found.evaluations == len(observed)
    assert found.notes == () or "no budget" in found.notes[0]


@hosts()
def test_a_stop_is_a_prefix_with_the_best_point_and_exact_counts(host):
    calls = []
    options = {"budget": 400 * SIZE, "call": {"callback": lambda *_: calls.append(1)}}
    # A GA that draws variables afresh can gain at any time, so only a bold stop ends it early.
    stop = Stop(atol=0.01, risk=0.5 if host is HOSTS["mealpy-ga"] else None)
    outcome, values, found = run(host, stop, 400, **options)
    assert found.reason in (Reason.CONVERGED, Reason.STUCK)
    assert found.evaluations == len(values) < 0.9 * 400 * SIZE
    assert found.notes == ()
    assert_holds_best(outcome, values, found)
    assert len(calls) >= found.generations / SIZE
    unwatched = run(host, None, 400 if "mealpy" in found.host else 25)[1]
    shared = min(len(values), len(unwatched))
    assert values[:shared] == unwatched[:shared]


@hosts()
def test_the_default_rule_does_not_come_first(host):
    # On values this small, every absolute rule fires at once; scipy's fires on the offset.
    _, _, found = run(host, CAUTIOUS, 40, lambda x: 1e-14 * (sphere(x) + 1e4), budget=40 * SIZE)
    assert found.reason is not Reason.HOST
    assert found.evaluations > 15 * SIZE


@hosts(lambda host: host.maximizes)
def test_maximising(host):
    def peak(x):
        return 5 - sphere(x)

    outcome, values, found = run(host, CAUTIOUS, 40, peak, {"maximize": True}, maximize=True)
    assert_holds_best(outcome, values, found, peak, max)
    assert found.best_value > 3


@hosts()
def test_non_finite_values_are_counted_and_never_the_best(host):
    def failing(x):
        return math.nan if x[0] > 2 else sphere(x)

    outcome, values, found = run(host, "stop", 30, failing)
    assert_holds_best(outcome, values, found)
    assert found.non_finite == np.isnan(values).sum() > 0


@hosts()
def test_an_interrupt_keeps_the_best_point(host):
    values, watched = [], []

    def interrupted(x):
        if len(values) == 19 * SIZE + 3:
            raise KeyboardInterrupt
        values.append(rastrigin(x))
        return values[-1]

    def attach(optimizer):
        watched.append(watch(optimizer, CAUTIOUS, record="runs.db"))
        return watched[0]

    with pytest.raises(KeyboardInterrupt):
        host.run(interrupted, attach, 50)
    found = report(watched[0])
    [stored] = read_runs("runs.db")
    assert min(values) <= found.best_value <= min(values[: 18 * SIZE])
    assert (stored.best_value, stored.censored) == (found.best_value, True)
    assert stored.best_x is not None


@hosts()
def test_a_limit_is_never_exceeded(host):
    outcome, values, found = run(host, Limit(evaluations=100), 30, rastrigin)
    assert 100 - 2 * SIZE < len(values) == found.evaluations <= 100
    assert_holds_best(outcome, values, found, rastrigin)


@hosts()
def test_what_is_impossible_is_refused_before_any_evaluation(host):
    possible = {"restart": host.restarts, "retune": host.retune or host.refines}
    possible["refine"] = host.refines
    impossible = [{"policy": name} for name in possible if not possible[name]]
    for options in impossible + [{"maximize": True}] * (not host.maximizes):
        objective = Logged()
        with pytest.raises(UnsupportedError):
            host.run(objective, partial(watch, **options), 10)
        assert objective.values == []
    expected = ["stop"] + [name for name in possible if possible[name]]
    assert list(run(host, "auto", 8)[2].policies) == expected


@hosts()
def test_watching_twice_keeps_the_later_options(host):
    objective = Logged(rastrigin)

    def twice(optimizer):
        return watch(watch(optimizer, policy=Limit(evaluations=40)), policy=Limit(evaluations=200))

    found = report(host.run(objective, twice, 30).watched)
    assert 200 - 2 * SIZE < found.evaluations == len(objective.values) <= 200


@hosts()
def test_threads_do_not_mix_state(host):
    def one(offset):
        return run(host, "stop", 15, lambda x: sphere(x) + offset)

    with ThreadPoolExecutor(3) as pool:
        for _, values, found in pool.map(one, [0, 1000, 2000]):
            assert (found.best_value, found.evaluations) == (min(values), len(values))


@hosts()
@pytest.mark.parametrize("policy", ["stop", "auto"])
def test_a_budget_is_kept_or_refused_before_any_evaluation(host, policy):
    for budget in (SIZE - 3, SIZE + 3, 5 * SIZE + 7):
        objective = Logged(rastrigin)
        try:
            outcome = host.run(objective, partial(watch, policy=policy, budget=budget), 30)
        except ValueError as error:
            refusal = str(error)
        else:
            refusal = None
            assert report(outcome.watched).evaluations == len(objective.values)
        # pygmo's first population is evaluated before the algorithm sees it.
        paid_before = SIZE * (host.function.__name__ == "pygmo")
        if refusal:
            assert ("budget" in refusal, len(objective.values)) == (True, paid_before)
        assert len(objective.values) <= max(budget, paid_before)


@hosts(lambda host: host.maximizes)
@pytest.mark.parametrize("number", [np.uint8, Fraction, np.float32])
def test_any_kind_of_number_is_counted_and_maximised(host, number):
    def steps(x):
        return number(round(200 / sphere(x)))

    call = {"maximize": True}
    outcome, values, found = run(host, CAUTIOUS, 30, steps, call, maximize=True, budget=200)
    assert found.evaluations == len(values) <= 200
    assert found.best_value == max(values) == steps(outcome.best_x) > 50
    assert outcome.best_value in (None, found.best_value)


@hosts(lambda host: host.maximizes)
def test_a_fault_in_reading_costs_nothing_but_the_watching(host, monkeypatch):
    def peak(x):
        return 5 - sphere(x)

    monkeypatch.setattr("runwatch.core.engine.Engine._advance", lambda *_: 1 / 0)
    outcome, values, found = run(host, "auto", 30, peak, {"maximize": True}, maximize=True)
    assert peak(outcome.best_x) == pytest.approx(max(values))
    assert max(values) > 3
    assert "failed" in str(found)


@hosts()
def test_a_flat_objective_ends_without_a_budget(host):
    generations = 400 if host is HOSTS["cmaes"] else 100  # Only its own rule ends that loop.
    _, values, found = run(host, "stop", generations, lambda x: 7.0, {"size": 6})
    assert found.reason in (Reason.BUDGET, Reason.HOST)
    assert found.evaluations == len(values)


@hosts()
def test_a_policy_of_ones_own_may_own_convergence(host):
    class Never:
        owns_convergence = True

        def decide(self, run):
            return None

    _, _, found = run(host, Never(), 30, lambda x: 1e-14 * (sphere(x) + 1e4), budget=30 * SIZE)
    assert found.evaluations > 15 * SIZE


# The other hosts are misled by that unwatched too.
@hosts(lambda host: host.function.__name__ in ("scipy", "pymoo", "pygmo", "optuna"))
@pytest.mark.parametrize("policy", ["stop", "auto"])
def test_an_objective_may_change_its_argument(host, policy):
    def shifting(x):
        value = sphere(x)
        x[0] += 100
        return value

    assert_holds_best(*run(host, policy, 12, shifting))
