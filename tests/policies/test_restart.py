"""When `Restart` acts, and where the next search begins."""

import numpy as np
import pytest

from runwatch import Action, Monitor, Reason, Restart, Stop
from runwatch.runs import read_runs, replay
from tests.support import evolution, rastrigin, sphere, valley

ROTATION = np.linalg.qr(np.random.default_rng(0).normal(size=(10, 10)))[0]


def rugged(x):
    """DE stays scattered on this for thousands of generations."""
    return rastrigin(ROTATION @ x)


def restarting(policy, function, budget, dimension=3, size=10, record=None, **settings):
    def begin(size, seed):
        return evolution(function, dimension, size, seed, **{"strategy": "best1bin"} | settings)

    monitor, stepper = Monitor(policy, budget=budget, record=record), begin(size, 0)
    while not monitor.done:
        signal = monitor.update(stepper.values, stepper.positions)
        if signal.action is Action.RESTART:
            monitor.restarted()
            stepper = begin(signal.population or size, signal.evaluations)
            stepper.positions = signal.start(stepper.positions)
            stepper.values = stepper.problem.evaluate(stepper.positions)
        else:
            stepper.step()
    return monitor.report()


@pytest.mark.parametrize("near", [False, True])
def test_restarts_find_what_one_search_misses(near):
    alone, found = (
        restarting(policy, rastrigin, 30_000) for policy in ("stop", Restart(near=near))
    )
    assert alone.best_value > 1.9
    assert found.best_value == pytest.approx(1, abs=1e-5)
    assert found.evaluations <= 30_000
    assert any(signal.centre for signal in found.signals) == near
    fresh = 1 + sum(signal.centre is None for signal in found.signals)
    assert f": {found.agreeing_searches} of the {fresh} " in str(found)


def test_a_loop_of_your_own_restarts_afresh_unless_it_asks_for_more():
    signals = restarting("restart", rastrigin, 5000).signals
    assert {(signal.centre, signal.radius) for signal in signals} == {(None, 1)}


@pytest.mark.parametrize("near", [False, True])
def test_restarts_end_once_enough_independent_searches_agree(near):
    policy = [Stop(atol=1e-3), Restart(near=near)]
    found = restarting(policy, sphere, 100_000, size=20, record="runs.db")
    assert found.reason is Reason.CONVERGED
    assert 5 == found.agreeing_searches <= 1 + sum(s.centre is None for s in found.signals[:-1])
    assert found.evaluations < 20_000
    assert replay(*read_runs("runs.db"), Stop(atol=1e-3)).agreeing_searches == 5


def test_hops_that_lead_back_lengthen_until_searches_are_fresh():
    signals = restarting(Restart(near=True, grow=False), sphere, 10_000, size=20).signals
    radii = [signal.radius for signal in signals[:5]]
    assert radii[0] < radii[1] < 1
    assert radii[2:] == [1, 1, 1]
    assert signals[0].centre == pytest.approx([1, 1, 1], abs=0.01)


def test_a_scattered_search_is_narrowed():
    options = {"dimension": 10, "size": 40, "strategy": "rand1bin", "F": 0.8, "CR": 0.7}
    alone, found = (
        restarting(p, rugged, 24_000, **options) for p in ("observe", Restart(near=True))
    )
    assert (found.signals[0].narrows, found.signals[0].radius < 0.1) == (True, True)
    assert found.best_value < 0.7 * alone.best_value


def test_a_search_that_is_closing_in_is_left_alone():
    found = restarting(Restart(near=True), valley, 20_000, 10, 40, strategy="rand1bin")
    assert found.signals == ()
