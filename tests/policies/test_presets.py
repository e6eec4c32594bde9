"""Lists of policies, and the plain options that are the defaults of them all."""

from functools import partial
from itertools import permutations

import pytest
from scipy.optimize import differential_evolution

from runwatch import Limit, Monitor, Observe, Restart, Stop, callback, objective, report, watch
from tests.support import generations, monitored, rastrigin, sphere

POPULATIONS = generations(300)
solve = partial(differential_evolution, bounds=[(-5, 5)] * 2, maxiter=150, polish=False, rng=0)


def test_an_object_replaces_the_presets_and_the_order_is_free():
    entries = "auto", Stop(atol=0.1), Limit(evaluations=4000)
    first, *others = (report(watch(solve, order)(rastrigin)) for order in permutations(entries))
    assert first.policies.count("stop") == 1
    assert {first.tolerance, *(signal.tolerance for signal in first.signals)} - {None} == {0.1}
    for other in others:
        assert (other.evaluations, other.policies) == (first.evaluations, first.policies)
        assert other.signals == first.signals


def test_presets_that_overlap_give_each_policy_once():
    assert Monitor(["stop", "auto", "stop"]).plan == Monitor("auto").plan


def in_a_loop(policy, **options):
    return monitored(POPULATIONS, policy, **options).report()


def in_a_host(policy, **options):
    return report(watch(solve, policy, **options)(sphere))


def in_a_callback(policy, **options):
    solve(sphere, tol=0, callback=(hook := callback(policy, budget=4530, **options)))
    return report(hook)


def in_an_objective(policy, **options):
    with objective(sphere, policy, budget=4530, **options) as g:
        solve(g, tol=0)
    return report(g)


@pytest.mark.parametrize("run", [in_a_loop, in_a_host, in_a_callback, in_an_objective])
@pytest.mark.parametrize("terms", [{"atol": 0.01}, {"rtol": 0.01, "risk": 0.3}])
def test_plain_options_are_those_of_stop(run, terms):
    plain, spelt_out = run("stop", **terms), run(Stop(**terms))
    assert plain.signals == spelt_out.signals
    assert plain.tolerance == pytest.approx(0.01, rel=0.01)
    assert plain.evaluations < run("stop").evaluations


def test_plain_options_reach_every_policy_and_fill_only_what_is_open():
    assert in_a_loop("observe", atol=0.01).would_stop.tolerance == 0.01
    assert in_a_loop(Observe(Stop(atol=0.1)), atol=0.01).would_stop.tolerance == 0.1
    assert in_a_loop(Stop(atol=0.1), rtol=0.5).tolerance == 0.1
    assert "too few runs" in str(in_a_loop(Stop(atol=0.1), risk=1e-6))
    assert in_a_host("restart", atol=0.01).signals == in_a_host(Restart(atol=0.01)).signals != ()


@pytest.mark.parametrize("start", [Monitor, partial(watch, solve), partial(objective, sphere)])
@pytest.mark.parametrize("terms", [{"atol": -1}, {"rtol": float("nan")}, {"risk": 5}])
def test_bad_plain_options_are_refused_at_once(start, terms):
    with pytest.raises(ValueError, match=next(iter(terms))):
        start("observe", **terms)
