"""What `Retune` changes, and what it leaves alone."""

import pytest

from runwatch import Monitor, Reason, Retune, Stop, report, watch
from tests.support import evolution, rastrigin, sphere, valley

pytestmark = pytest.mark.filterwarnings("ignore")


def test_a_poor_setting_is_mended():
    def run(policy):
        stepper = evolution(valley, 10, 40, F=0.9, CR=0.1)
        monitor = Monitor(policy, budget=10_000)
        while not monitor.done:
            signal = monitor.update(stepper.values, stepper.positions, settings=stepper.settings)
            stepper.settings |= signal.settings or {}
            stepper.step()
        return monitor.report()

    retuned = run("retune")
    assert retuned.best_value < run("observe").best_value / 100
    first = retuned.signals[0]
    assert first.taken
    assert first.previous["CR"] == 0.1 < first.settings["CR"]
    assert "CR 0.1 ->" in first.message
    assert all("control" not in signal.settings for signal in retuned.signals)


def test_scipy_is_handed_to_adaptive_control():
    from scipy.optimize import differential_evolution

    plain, retuned = (
        solve(valley, [(-5, 5)] * 12, popsize=5, maxiter=200, polish=False, rng=0)
        for solve in (differential_evolution, watch(differential_evolution, "retune"))
    )
    assert "control fixed -> adaptive" in report(retuned).signals[0].message
    assert retuned.fun < plain.fun / 100


def test_a_run_that_closes_in_fast_is_left_alone():
    from scipy.optimize import differential_evolution

    solve = watch(differential_evolution, "retune")
    assert report(solve(sphere, [(-5, 5)] * 2, tol=1e-8, rng=0)).signals == ()


def cma_under(policy, function, seed=1):
    import cma

    options = {"seed": seed, "verbose": -9, "maxfevals": 10_000}
    strategy = watch(cma.CMAEvolutionStrategy([3] * 4, 2, options), policy).optimize(function)
    assert strategy.result.fbest == report(strategy).best_value
    return report(strategy)


def test_a_converged_cma_is_reopened_and_finds_a_better_optimum():
    gains = []
    for seed in range(1, 6):
        alone, reopened = (cma_under(p, rastrigin, seed) for p in (Retune(reopen=False), "retune"))
        assert alone.signals == ()
        assert reopened.signals[0].best_value == pytest.approx(alone.best_value, rel=1e-5)
        gains.append(alone.best_value - reopened.best_value)
    assert min(gains) > -1e-9
    assert max(gains) > 0.5


def test_a_cma_that_comes_back_is_left_to_its_own_rule():
    found = cma_under("retune", sphere)
    assert (len(found.signals), found.reason) == (1, Reason.HOST)


def test_beside_stop_a_converged_cma_is_stopped():
    [signal] = cma_under([Stop(), Retune()], rastrigin).signals
    assert signal.reason is Reason.CONVERGED
