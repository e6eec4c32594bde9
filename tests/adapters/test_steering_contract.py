"""What must hold for every host that runwatch steers, against the real libraries."""

import numpy as np
import pytest

from runwatch import Action, Signal
from tests.adapters.hosts import SIZE
from tests.adapters.support import CAUTIOUS, ToTheEnd, assert_holds_best, hosts, run
from tests.support import At, Near, rastrigin, sphere

pytestmark = pytest.mark.filterwarnings("ignore")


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
    near, fresh = (signal.evaluations for signal in found.signals if signal.action == "restart")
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
    assert len(values) <= len(unchanged)
    assert found.notes == ()
    if "sigma" not in host.retune:
        assert {name: seen[-1][name] for name in host.retune} == pytest.approx(host.retune)
        assert signal.taken


@hosts(lambda host: host.refines)
def test_adaptive_control_takes_over_and_hands_back(host):
    def valley(x):
        return float(np.sum(np.cumsum(np.subtract(x, 4.9)) ** 2))

    class Switch:
        actions, owns_convergence = frozenset({Action.RETUNE}), True

        def decide(self, run):
            seen.append(run.settings["control"])
            change = {5: {"control": "adaptive"}, 100: {"control": "fixed"}}.get(run.generations)
            return change and Signal("retune", settings=change, previous=run.settings)

    seen, calls = [], []
    call = {"dimension": 3, "size": 15, "callback": lambda *_: calls.append(1)}
    outcome, values, found = run(host, Switch(), 105, valley, call)
    assert seen[4:6] == seen[100:98:-1] == ["fixed", "adaptive"]
    assert found.best_value < 1e-6
    assert len(calls) >= 100
    assert found.evaluations == len(values) <= 106 * 15
    assert found.notes == ()
    assert_holds_best(outcome, values, found, valley)
    assert run(host, Switch(), 105, valley, call)[1] == values


@hosts(lambda host: host.restarts)
def test_auto_runs_with_the_shipped_models(host):
    outcome, values, found = run(host, "auto", 150, rastrigin)
    assert found.notes == ()
    assert found.evaluations == len(values) <= 151 * SIZE
    assert_holds_best(outcome, values, found, rastrigin)


@hosts(lambda host: host.restarts)
def test_the_report_holds_the_size_that_was_applied(host):
    _, _, found = run(
        host, [At("restart", 10 * SIZE, population=2 * SIZE), CAUTIOUS], 30, rastrigin
    )
    assert found.signals[0].population == found.searches[1].size


@hosts(lambda host: host.refines)
@pytest.mark.parametrize("settings", [None, {"control": "adaptive"}])
def test_a_resize_is_made_or_reported_as_not_made(host, settings):
    policy = [At("retune", 5 * SIZE, population=7, settings=settings), CAUTIOUS]
    outcome, values, found = run(host, policy, 20, rastrigin)
    assert found.signals[0].population == found.searches[0].size
    assert found.searches[0].size == 7 or not settings
    assert found.notes == ()
    assert found.evaluations == len(values) <= 21 * SIZE
    assert_holds_best(outcome, values, found, rastrigin)


@hosts(lambda host: host.refines)
@pytest.mark.parametrize("sign", [1, -1])
def test_a_descent_finds_the_optimum_within_the_bounds(host, sign):
    def slope(x):
        points.append(np.array(x))
        return sign * (float(np.sum((points[-1] - [7, 1]) ** 2)) + 1)

    points, maximize = [], sign < 0
    if maximize and not host.maximizes:
        return
    call = {"maximize": maximize}
    outcome, values, found = run(host, ["refine", ToTheEnd()], 12, slope, call, maximize=maximize)
    assert found.best_value == pytest.approx(sign * 5, abs=1e-6)
    assert np.abs(points).max() <= 5
    assert any(signal.action is Action.REFINE and signal.taken for signal in found.signals)
    assert found.notes == ()
    assert found.evaluations == len(values) <= 13 * SIZE
    assert_holds_best(outcome, values, found, slope, max if maximize else min)


@hosts(lambda host: host.refines)
def test_an_error_in_the_objective_during_a_descent_reaches_the_user(host):
    def failing(x):
        if signals:
            raise FloatingPointError
        return sphere(x)

    signals = []
    with pytest.raises(FloatingPointError):
        run(host, "refine", 30, failing, on_signal=signals.append)
