import copy
import json
import logging
import math
import pickle

import numpy as np
import pytest

import runwatch
from runwatch import Limit, Monitor, Reason, Signal, Stop, UnsupportedError, watch
from runwatch.model.graph import Model
from tests.support import At, generations, monitored

POPULATIONS = generations(400)


def test_a_converged_run_is_stopped_with_its_evidence(caplog):
    seen = []
    with caplog.at_level(logging.INFO, "runwatch"):
        found = monitored(POPULATIONS, on_signal=seen.append).report()
    [signal] = found.signals
    assert seen == [signal]
    assert str(signal) in caplog.text
    assert (signal.action, found.reason) == ("stop", "converged")
    assert signal.tolerance == found.tolerance == pytest.approx(1e-6)
    assert signal.probability < 0.3
    assert found.evaluations == 20 * found.generations == 8000 - found.saved < 4000
    assert found.best_value - 1 < 1e-6
    assert found.best_x == pytest.approx(np.ones(3), abs=1e-3)
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["reason"] == "converged"


def test_observing_reports_the_stop_that_it_did_not_make():
    observed, stopped = (monitored(POPULATIONS, policy).report() for policy in ("observe", "stop"))
    assert observed.evaluations == 8000
    assert observed.would_stop.evaluations == stopped.evaluations
    assert observed.lost == stopped.best_value - observed.best_value
    assert "would have stopped" in str(observed)


def test_a_budget_that_ends_too_soon_says_what_more_would_buy():
    found = monitored(POPULATIONS[:20]).report()
    assert found.reason is Reason.BUDGET
    assert found.still_improving
    assert f"{found.forecast(400).quantile(0.5):.2g}" in str(found)


def test_without_a_budget_the_report_says_what_is_promised():
    found = monitored(POPULATIONS, budget=None).report()
    assert found.reason is Reason.CONVERGED
    assert "3 times as long" in str(found)


def test_a_risk_that_the_calibration_cannot_back_never_stops():
    found = monitored(POPULATIONS, Stop(risk=1e-6)).report()
    assert found.reason is Reason.BUDGET
    assert "too few runs" in str(found)


def test_the_population_may_change_size_and_lose_its_positions():
    shrinking = [
        (values[: 20 - number // 10], positions[: 20 - number // 10] if number % 50 < 40 else None)
        for number, (values, positions) in enumerate(POPULATIONS[:150])
    ]
    found = monitored(shrinking).report()
    assert found.reason is Reason.CONVERGED
    assert found.notes == ()


def test_failures_are_counted_and_never_the_best():
    monitor = Monitor()
    monitor.update([math.nan, math.inf, -math.inf, math.nan])
    assert monitor.report().best_value is None
    assert not monitor.forecast().known
    monitor.update([math.nan, 3, -math.inf, 2], [[0], [1], [2], [3]])
    found = monitor.report()
    assert (found.best_value, found.best_x.tolist(), found.non_finite) == (2, [3], 6)


def test_a_feasible_point_beats_any_infeasible_one():
    monitor = Monitor(Limit(target=0))
    for step in range(50):
        monitor.update([-9, -8, -7, -6], violation=np.array([4, 3, 2, 1]) / (1 + step))
    assert "No feasible point" in str(monitor.report())
    monitor.update([5, 4, -9, -9], violation=[[0, -1], [-1, -1], [-5, 1], [math.nan, 0]])
    assert (monitor.report().best_value, monitor.report().violation, monitor.done) == (4, 0, False)


def test_reused_arrays_and_later_updates_leave_a_report_alone():
    monitor, values, positions = Monitor(), np.arange(5.0), np.eye(5)
    monitor.update(values, positions)
    before = monitor.report()
    values -= 1
    positions[:] = 7
    monitor.update(values, positions)
    assert (before.best_value, before.best_x[0], before.searches[0].trace.best) == (0, 1, 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": []}, "y is empty"),
        ({"y": np.ones((4, 2))}, "single objective"),
        ({"y": ["low", "high"]}, "array of numbers"),
        ({"y": [1, 2, 3], "X": np.ones((2, 3))}, "transposed"),
        ({"y": [1, 2, 3], "violation": [0, 0]}, "violation must have one row"),
        ({"y": [1, 2, 3], "evaluations": -1}, "whole number"),
    ],
)
def test_a_bad_update_is_refused_and_changes_nothing(arguments, message):
    monitor = Monitor()
    with pytest.raises(ValueError, match=message):
        monitor.update(**arguments)
    assert monitor.report().generations == monitor.report().evaluations == 0


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: Monitor("stpo"), ValueError, "Did you mean 'stop'"),
        (lambda: Monitor(Stop), TypeError, r"Stop\(\), not the class"),
        (lambda: Monitor(3), TypeError, "decide"),
        (lambda: Monitor([]), ValueError, "empty"),
        (lambda: Monitor(budget=0), ValueError, "budget"),
        (lambda: Monitor(bugdet=10), TypeError, "bugdet"),
        (lambda: Monitor(on_signal="print"), TypeError, "callable"),
        (lambda: Stop(risk=5), ValueError, "risk"),
        (lambda: Stop(atol=-1), ValueError, "atol"),
        (lambda: Stop(rtol=math.nan), ValueError, "rtol"),
        (lambda: Stop(tol=1), ValueError, "tol"),
        (lambda: Limit(), ValueError, "at least one"),
        (lambda: watch(sorted), UnsupportedError, "runwatch.Monitor"),
        (lambda: runwatch.report(1.5), TypeError, "carries no report"),
    ],
)
def test_bad_options_say_what_to_do(make, error, message):
    with pytest.raises(error, match=message):
        make()


def test_a_failing_model_costs_nothing_but_the_stop(monkeypatch):
    monkeypatch.setattr(Model, "run", lambda *_, **__: 1 / 0)
    found = monitored(POPULATIONS, ["stop", Limit(evaluations=6000)]).report()
    assert (found.evaluations, found.best_value) == (6000, POPULATIONS[299][0].min())
    assert "Stop policy failed" in str(found)


def test_a_policy_needs_one_method_and_a_failing_listener_is_noted():
    class Patience:
        def decide(self, run):
            if run.generations > 5 and run.forecast(generations=10).quantile(0.9) < 0.01:
                return Signal("stop", "little left")
            return None

    found = monitored(POPULATIONS, Patience(), on_signal=lambda signal: 1 / 0).report()
    assert (found.reason, found.message) == (Reason.POLICY, "little left")
    assert "on_signal failed" in found.notes[0]


def test_advice_counts_once_it_is_followed():
    monitor = Monitor(
        [At("restart", 20), At("retune", 60, settings={"F": 0.9}, previous={"F": 0.5})]
    )
    actions = []
    for number, (values, _) in enumerate(POPULATIONS[:5]):
        actions.append(monitor.update(values, settings={"F": 0.5 if number < 3 else 0.9}).action)
    assert actions == ["restart", "continue", "retune", "continue", "continue"]
    assert [signal.taken for signal in monitor.report().signals] == [False, True]
    assert monitor.report().restarts == 0


def test_auto_still_stops_a_loop_that_ignores_its_restarts():
    assert monitored(POPULATIONS, "auto").report().reason is Reason.CONVERGED


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda monitor: pickle.loads(pickle.dumps(monitor))]
)
def test_a_copy_carries_on_by_itself(duplicate):
    original = monitored(POPULATIONS[:30], budget=8000)
    twin = duplicate(original)
    for values, positions in POPULATIONS[30:]:
        if not twin.done:
            twin.update(values, positions)
    assert original.report().generations == 30
    assert twin.report().signals == monitored(POPULATIONS).report().signals
