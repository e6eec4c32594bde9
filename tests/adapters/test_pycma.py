import math
import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import cma
import numpy as np
import pytest

from runwatch import Limit, Reason, Stop, UnsupportedError, report, watch
from tests.adapters.support import CAUTIOUS, Visited, near
from tests.support import At, Logged, rastrigin, sphere

pytestmark = pytest.mark.filterwarnings("ignore")
QUIET = {"seed": 1, "verbose": -9}
ADAPTIVE = At("retune", 1, settings={"control": "adaptive"})


def strategy(policy, dimension=3, **options):
    made = cma.CMAEvolutionStrategy([3] * dimension, 1, QUIET | options)
    return watch(made, policy) if policy else made


def loop(es, objective, each=lambda es: None):
    while not es.stop():
        points = es.ask()
        es.tell(points, [objective(x) for x in points])
        each(es)
    return es


def squares(x):
    return float(np.sum(np.square(x)))


def corner(x):
    return [1 - x[0], 1 - x[1]]


def failing(x):
    return math.nan if x[0] > 3.2 else rastrigin(x)


SWEEP = {
    "failures drawn anew": {"objective": failing},
    "restarts": {"restarts": 2, "options": {"tolfun": 1e-2}},
    "bipop": {"restarts": 2, "bipop": True, "options": {"tolfun": 1e-2}},
    "initial point and elitism": {"eval_initial_x": True, "options": {"CMA_elitist": True}},
    "noise handler": {"noise_handler": True},
    "batches": {"parallel_objective": True},
    "whole numbers": {"options": {"integer_variables": [0, 2], "bounds": [-4, 4]}},
    "fixed and scaled": {"options": {"fixed_variables": {1: 2.0}, "CMA_stds": [1, 1, 0.1]}},
    "penalised bounds": {"options": {"bounds": [0.5, 4], "BoundaryHandler": cma.BoundPenalty}},
    "two-point steps": {"options": {"AdaptSigma": cma.sigma_adaptation.CMAAdaptSigmaTPA}},
    "diagonal, with parents": {"options": {"CMA_diagonal": True, "popsize": 20, "CMA_mu": 9}},
    "transformation": {"options": {"transformation": [np.square, np.sqrt]}},
}


@pytest.mark.parametrize("case", SWEEP)
def test_every_way_of_fmin(case):
    def minimize(policy, **watching):
        given, points = dict(SWEEP[case]), []
        function = given.pop("objective", rastrigin)
        objective = Logged(lambda x: points.append(np.array(x)) or function(x))
        if given.get("parallel_objective"):
            given["parallel_objective"] = lambda rows: list(map(objective, rows))
        given["options"] = QUIET | {"maxfevals": 500} | given.get("options", {})
        fmin = watch(cma.fmin, policy, **watching) if policy else cma.fmin
        return fmin(objective, [3] * 3, 1, **given), objective.values, np.array(points), fmin

    plain, observed = minimize(None), minimize("observe")
    assert np.array_equal(plain[2], observed[2])
    assert (list(plain[0][0]), *plain[0][1:5]) == (list(observed[0][0]), *observed[0][1:5])
    forced = [At("restart", 100, population=6), "refine", CAUTIOUS]
    forced += [] if case in ("noise handler", "transformation") else [ADAPTIVE]
    for policy in "stop", "auto", forced:
        result, values, points, fmin = minimize(policy, budget=400)
        found = report(fmin)
        assert found.evaluations == len(values) <= 400
        assert result[1] == rastrigin(result[0]) == found.best_value == np.nanmin(values)
        assert "failed" not in str(found)
        assert policy != "stop" or np.array_equal(points[:100], plain[2][:100])
        options = SWEEP[case].get("options", {})
        low, high = options.get("bounds", [0 if "transformation" in options else -np.inf, np.inf])
        assert low <= points.min() <= points.max() <= high
        assert not (points[:, options.get("integer_variables", [])] % 1).any()
        assert "fixed_variables" not in options or set(points[:, 1]) == {2}


def test_explicit_rules_hold_also_under_adaptive_control():
    for policy in "stop", [ADAPTIVE, CAUTIOUS]:
        es = strategy(policy, tolfun=1.0).optimize(sphere)
        assert "tolfun" in es.stop()
        assert "tolfun" in report(es).message


def test_a_call_with_a_limit_ends_on_its_budget_and_a_copy_carries_on():
    es = strategy("stop").optimize(sphere, iterations=3)
    assert (report(es).reason, es.stop()) == (Reason.BUDGET, {})
    restored = pickle.loads(es.pickle_dumps()).optimize(sphere)
    assert report(es).generations == 3 < restored.countiter == report(restored).generations
    assert report(restored).reason is Reason.CONVERGED


@pytest.mark.parametrize("policy", ["stop", "auto"])
def test_pieces_are_one_run(policy):
    whole, objective = Logged(), Logged()
    strategy(policy, maxfevals=1500).optimize(whole)
    es, spent = strategy(policy, maxfevals=1500), [0]
    while not es.stop():
        es.optimize(objective, iterations=5)
        spent.append(len(objective.values))
    assert objective.values == whole.values
    assert report(es).evaluations == es.countevals == len(whole.values)
    assert np.diff(spent).max() < 6 * max(search.size for search in report(es).searches)


def test_a_raised_limit_is_the_new_budget():
    es = loop(strategy([ADAPTIVE, CAUTIOUS], maxiter=10), rastrigin)
    es.opts.set({"maxiter": 20})
    assert report(loop(es, rastrigin)).evaluations == report(es).budget == 20 * es.popsize


@pytest.mark.parametrize("steering", [At("restart", *range(20, 10**5, 20)), ADAPTIVE, "refine"])
def test_the_users_rules_hold_whoever_makes_the_points(steering):
    policy = [steering, CAUTIOUS]
    es = strategy(policy, timeout=0.1).optimize(lambda x: time.sleep(0.002) or rastrigin(x))
    assert "timeout" in es.stop()
    assert report(es).evaluations < 70
    es = strategy(policy, termination_callback=lambda es: es.countevals > 50).optimize(sphere)
    assert 50 < report(es).evaluations <= 57
    es, objective = strategy(policy, bounds=[-5, 5]), Logged()
    es.opts.set({"ftarget": 2})
    assert "ftarget" in loop(es, objective).stop()
    assert min(objective.values[:-7]) > 2 >= es.result.fbest


def test_a_restart_keeps_a_population_factor_and_the_callbacks_view():
    seen, es = [], strategy([At("restart", 50, 100), CAUTIOUS], popsize_factor=3, maxiter=9)
    es.optimize(rastrigin, callback=lambda es: seen.append((es.popsize, len(es.fit.fit))))
    assert (report(es).restarts, set(seen)) == (2, {(21, 21)})


def test_fmin2_makes_its_own_restarts_after_each_stop():
    fmin2, objective = watch(cma.fmin2, Stop(atol=1e-3)), Logged(rastrigin)
    best_x, _ = fmin2(objective, [3, 3], 1, QUIET | {"maxfevals": 20_000}, restarts=2)
    found = report(fmin2)
    assert (found.restarts, found.evaluations) == (2, len(objective.values))
    assert found.reason in (Reason.CONVERGED, Reason.STUCK)
    assert found.best_value == rastrigin(best_x) == min(objective.values)


@pytest.mark.parametrize(
    ("start", "options"),
    [
        ([3, 3, 3], {}),
        (lambda: np.full(3, 3.0), {"bounds": [-5, None]}),
        ([3, 3, 3], {"fixed_variables": {1: 2.0}}),
        ([3, 3, 3], {"CMA_stds": [1, 2, 0.5]}),
    ],
)
def test_near_restarts(start, options):
    objective, fmin2 = Visited(), near(cma.fmin2)
    fmin2(objective, start, 1, QUIET | {"maxfevals": 400} | options)
    assert objective.distance_after_restart(report(fmin2)) < 0.02


def constrained(way, attach, objective):
    """The point that comes back, and what holds the report."""
    options = QUIET | {"maxfevals": 1500}
    penalised = cma.ConstrainedFitnessAL(objective, corner)
    if way in ("loop", "optimize"):
        es = attach(cma.CMAEvolutionStrategy([3] * 3, 1, options))
        if way == "loop":
            return loop(es, penalised, penalised.update).result.xbest, es
        return es.optimize(penalised, callback=penalised.update).result.xbest, es
    function, first, given = {
        "penalised": (cma.fmin2, penalised, {"callback": penalised.update}),
        "wrapped": (cma.fmin2, partial(penalised), {"callback": penalised.update}),
        "constraints": (cma.fmin2, objective, {"constraints": corner}),
        "con2": (cma.fmin_con2, objective, {"constraints": corner, "find_feasible_final": True}),
    }[way]
    function = attach(function)
    return function(first, [3] * 3, 1, options=options, **given)[0], function


@pytest.mark.parametrize("way", ["loop", "optimize", "penalised", "wrapped", "constraints", "con2"])
def test_penalties_that_shift_are_seen_through(way):
    plain = Logged(squares)
    unwatched, _ = constrained(way, lambda optimizer: optimizer, plain)
    for policy in "observe", "stop", "auto":
        objective = Logged(squares)
        x, watched = constrained(way, partial(watch, policy=policy), objective)
        found = report(watched)
        assert found.best_value == pytest.approx(2, abs=1e-2 if policy == "auto" else 1e-4)
        assert max(corner(found.best_x)) <= 0
        assert found.evaluations == len(objective.values)
        assert np.array_equal(x, unwatched if policy == "observe" else found.best_x)
        assert policy != "observe" or objective.values == plain.values
        assert found.notes == ()


def test_maximising_under_constraints_works_or_is_refused():
    attach = partial(watch, maximize=True)
    x, _ = constrained("con2", attach, lambda x: -squares(x))
    assert squares(x) == pytest.approx(2, abs=1e-3)
    with pytest.raises(UnsupportedError, match="only minimises"):
        constrained("optimize", attach, squares)


@pytest.mark.parametrize("way", ["reversed", "one by one", "ask_and_eval", "pickled"])
def test_any_loop_serves_a_descent(way):
    es, objective = strategy(["refine", Limit(target=1 + 1e-9)]), Logged()
    while not es.stop():
        if way == "ask_and_eval":
            es.tell(*es.ask_and_eval(objective))
            continue
        points = [es.ask(1)[0] for _ in range(es.popsize)] if way == "one by one" else es.ask()
        if way == "pickled" and len(objective.values) == es.popsize:
            es = pickle.loads(es.pickle_dumps())
        es.tell(points[::-1], [objective(x) for x in points[::-1]])
    assert report(es).evaluations == es.countevals == len(objective.values)
    assert es.countevals < 200 or way == "pickled"  # A checkpoint leaves its descent behind.
    assert es.result.fbest == sphere(es.result.xfavorite) == min(objective.values) < 1 + 1e-9


def test_a_checkpoint_from_inside_fmin2_holds_the_users_objective_and_carries_on():
    stored, fmin2 = [], watch(cma.fmin2, "auto")
    options = QUIET | {"maxfevals": 60}
    fmin2(rastrigin, [3] * 3, 1, options, callback=lambda es: stored.append(es.pickle_dumps()))
    es, objective = pickle.loads(stored[2]), Logged(rastrigin)
    assert es.objective_function is rastrigin
    before = report(es).evaluations
    assert report(es.optimize(objective)).evaluations == before + len(objective.values) > 40


def test_batches_of_runwatch_go_to_the_parallel_objective():
    with ThreadPoolExecutor(2) as pool:
        fmin2 = watch(cma.fmin2, ["refine", Limit(target=1 + 1e-9)])
        x, _ = fmin2(None, [3] * 3, 1, QUIET, parallel_objective=lambda X: [*pool.map(sphere, X)])
    assert sphere(x) < 1 + 1e-9
    assert report(fmin2).evaluations < 100


def test_a_restart_by_fmin2_ends_the_search_that_runwatch_made_in_its_place():
    fmin2, objective = watch(cma.fmin2, [ADAPTIVE, CAUTIOUS]), Logged()
    fmin2(objective, [3] * 3, 1, QUIET | {"tolfun": 0.1}, restarts=1)
    first, second = report(fmin2).searches
    assert second.size == 2 * first.size
    assert second.started_at + second.trace.evaluations == pytest.approx(
        len(objective.values), abs=8
    )


def test_points_that_were_never_told_are_asked_again():
    es = strategy(["refine", CAUTIOUS])
    es.tell(*es.ask_and_eval(sphere))
    assert np.array_equal(es.ask(), es.ask())


def test_output_and_log_leave_out_the_batches_of_runwatch(capsys):
    es = watch(
        cma.CMAEvolutionStrategy([3] * 3, 1, {"seed": 1, "maxiter": 40}), [ADAPTIVE, CAUTIOUS]
    )
    es.optimize(rastrigin, n_jobs=2)
    assert (report(es).evaluations, es.logger.load().f.shape[0]) == (280, 1)
    assert len(capsys.readouterr().out.splitlines()) < 12


def test_a_checkpoint_leaves_out_the_penalised_objective_and_finds_it_again():
    penalised = cma.ConstrainedFitnessAL(squares, lambda x: corner(x))
    es = pickle.loads(pickle.dumps(loop(strategy("stop", maxiter=5), penalised, penalised.update)))
    es.opts.set({"maxiter": 50})
    assert report(loop(es, penalised, penalised.update)).best_value == penalised.best_feas.f


@pytest.mark.parametrize("policy", ["observe", "stop", "auto"])
def test_a_fed_history_gives_pycma_its_state_and_counts_against_its_limits(policy):
    points = []
    earlier = loop(strategy(None, maxiter=20), lambda x: points.append(x) or rastrigin(x))
    fed, bare = (strategy(each, maxiter=30) for each in (policy, None))
    for es in fed, bare:
        np.random.seed(1)
        es.feed_for_resume(points, list(map(rastrigin, points)))
    assert (fed.countiter, fed.sigma, *fed.mean) == (20, bare.sigma, *bare.mean)
    objective = Logged(rastrigin)
    found = report(loop(fed, objective))
    assert found.evaluations == len(objective.values) <= found.budget == 10 * earlier.popsize
    assert fed.result.fbest <= earlier.result.fbest


@pytest.mark.skipif(not hasattr(cma.CMA, "set_popsize"), reason="needs a newer pycma")
@pytest.mark.parametrize("after", [0, 4])
def test_the_budget_follows_a_new_population_size(after):
    def grow(es):
        if es.countiter == after:
            es.set_popsize(30)

    es, objective = strategy("observe", maxiter=10, popsize=7), Logged(rastrigin)
    grow(es)
    found = report(loop(es, objective, grow))
    assert found.budget == len(objective.values) == 7 * after + 30 * (10 - after)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_without_bounds_auto_wants_more_tries_that_agree(seed):
    boxed, unbounded = (
        report(loop(strategy("auto", seed=seed, **bounds), sphere))
        for bounds in ({"bounds": [-1, 5]}, {})
    )
    assert boxed.reason is unbounded.reason is Reason.CONVERGED
    assert boxed.evidence.agreeing < unbounded.evidence.agreeing
