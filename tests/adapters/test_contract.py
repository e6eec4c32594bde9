"""What must hold for every adapter, against the real libraries."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

from runwatch import Action, Limit, Reason, Signal, Stop, UnsupportedError, report, watch
from runwatch.runs import read_runs
from tests.adapters.hosts import HOSTS, SIZE
from tests.support import At, Logged, Near, rastrigin, sphere

pytestmark = pytest.mark.filterwarnings("ignore")
CAUTIOUS = Stop(risk=0.001)


def hosts(condition=lambda host: True):
    chosen = [pytest.param(host, id=name) for name, host in HOSTS.items() if condition(host)]
    return pytest.mark.parametrize("host", chosen)


def run(host, policy, generations=30, function=sphere, call=None, **options):
    objective = Logged(function)
    attach = partial(watch, policy=policy, **options) if policy else lambda optimizer: optimizer
    outcome = host.run(objective, attach, generations, **(call or {}))
    return outcome, objective.values, policy and report(outcome.watched)


def assert_holds_best(outcome, values, found, function=sphere, best=min):
    expected = best(value for value in values if math.isfinite(value))
    assert found.best_value == expected
    assert function(outcome.best_x) == pytest.approx(expected, rel=1e-9)
    assert outcome.best_value in (None, expected)
    x = list(found.best_x.values()) if isinstance(found.best_x, dict) else found.best_x
    assert function(x) == pytest.approx(expected, rel=1e-9)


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
    outcome, values, found = run(host, Stop(atol=0.01), 400, **options)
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
    if "pygmo" in found.host:  # It shows the survivors, and not the trials.
        assert found.non_finite > 0
    else:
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
    impossible = [{"policy": "restart"}] * (not host.restarts) + [{"policy": "retune"}] * (
        not host.retune
    )
    for options in impossible + [{"maximize": True}] * (not host.maximizes):
        objective = Logged()
        with pytest.raises(UnsupportedError):
            host.run(objective, partial(watch, **options), 10)
        assert objective.values == []
    expected = ["stop"] + ["restart"] * host.restarts + ["retune"] * bool(host.retune)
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


@hosts(lambda host: host.restarts)
def test_restarts_keep_the_best_point_and_the_budget(host):
    policy = At("restart", 20 * SIZE, 34 * SIZE, population=2 * SIZE)
    outcome, values, found = run(host, policy, 40, rastrigin)
    assert [(s.action, s.taken) for s in found.signals] == [(Action.RESTART, True)] * 2
    assert found.notes == ()
    assert 36 * SIZE <= found.evaluations == len(values) <= 41 * SIZE
    assert_holds_best(outcome, values, found, rastrigin)
    # The search after a restart starts from scratch, and not where the first one did.
    after = values[found.signals[0].evaluations :][:SIZE]
    assert min(after) > min(values[: found.signals[0].evaluations])
    assert after != values[:SIZE]
    assert run(host, policy, 40, rastrigin)[1] == values


@hosts(lambda host: host.restarts)
def test_a_restart_near_the_best_point_begins_there(host):
    def funnels(x):
        points.append(np.array(x))
        return rastrigin(points[-1] - 1.5)

    points, policy = [], [Near(20 * SIZE, 30 * SIZE, radius=1e-4), CAUTIOUS]
    outcome, values, found = run(host, policy, 40, funnels)
    near, fresh = (signal.evaluations for signal in found.signals)
    best = points[np.argmin(values[:near])]
    assert 0 < np.abs(points[near : near + SIZE] - best).max() < 0.01
    assert np.ptp(points[fresh : fresh + SIZE]) > 1
    assert [search.lineage for search in found.searches] == [0, 0, fresh]
    assert found.notes == ()
    assert found.evaluations == len(values)
    assert_holds_best(outcome, values, found, funnels)
    assert run(host, policy, 40, funnels)[1] == values


@hosts(lambda host: host.retune)
def test_a_retune_reaches_the_host(host):
    class Noting(At):
        def decide(self, run):
            seen.append(run.settings)
            return super().decide(run)

    seen = []
    policy = Noting(
        "retune", 10 * SIZE, settings=host.retune, previous=dict.fromkeys(host.retune, 9)
    )
    _, values, found = run(host, policy, 14, rastrigin)
    [signal], unchanged = found.signals, run(host, "observe", 14, rastrigin)[1]
    assert values[: signal.evaluations] == unchanged[: signal.evaluations]
    assert values != unchanged
    assert found.notes == ()
    if "sigma" not in host.retune:
        assert {name: seen[-1][name] for name in host.retune} == pytest.approx(host.retune)
        assert signal.taken


@pytest.mark.parametrize("name", ["scipy", "scipy-vectorized", "pymoo-de"])
def test_adaptive_control_takes_over_and_hands_back(name):
    def valley(x):
        return float(np.sum(np.cumsum(np.subtract(x, 4.9)) ** 2))

    class Switch:
        actions = frozenset({Action.RETUNE})

        def decide(self, run):
            seen.append(run.settings["control"])
            change = {2: {"F": 0.01, "CR": 0.01}, 5: {"control": "adaptive"}}
            change = (change | {200: {"control": "fixed"}}).get(run.generations)
            return change and Signal("retune", settings=change, previous=run.settings)

    seen, call = [], {"dimension": 6, "size": 30}
    outcome, values, found = run(HOSTS[name], Switch(), 205, valley, call)
    assert seen[4:6] == seen[200:198:-1] == ["fixed", "adaptive"]
    assert found.best_value < 1e-6  # Under those fixed settings it would hardly move.
    assert found.notes == ()
    assert_holds_best(outcome, values, found, valley)
    assert run(HOSTS[name], Switch(), 205, valley, call)[1] == values


@hosts(lambda host: host.restarts)
def test_auto_runs_with_the_shipped_models(host):
    outcome, values, found = run(host, "auto", 150, rastrigin)
    assert found.notes == ()
    assert found.evaluations == len(values) <= 151 * SIZE
    assert_holds_best(outcome, values, found, rastrigin)
