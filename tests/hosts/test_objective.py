import copy
import math
import multiprocessing
import pickle
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from fractions import Fraction
from itertools import count
from multiprocessing.pool import ThreadPool

import numpy as np
import pytest
from scipy import optimize

from runwatch import Limit, Reason, RunwatchError, UnsupportedError, objective, report, watch
from runwatch.runs import read_runs, replay
from tests.support import Logged, rastrigin, sphere

BOUNDS = [(-5, 5)] * 3
POINTS = np.random.default_rng(0).uniform(-5, 5, (400, 3))


def with_pygad(g):
    import pygad

    genes = {"num_genes": 3, "gene_space": {"low": -5, "high": 5}, "mutation_num_genes": 1}
    pygad.GA(10**6, 4, g, sol_per_pop=12, random_seed=0, **genes).run()


def with_niapy(g):
    from niapy.algorithms.basic import ParticleSwarmAlgorithm
    from niapy.problems import Problem
    from niapy.task import Task

    class Own(Problem):
        def _evaluate(self, x):
            return g(x)

    ParticleSwarmAlgorithm(population_size=12, seed=0).run(Task(Own(3, -5, 5)))


def with_hyperopt(g):
    from hyperopt import fmin, hp, rand

    space = [hp.uniform(name, -5, 5) for name in "abc"]
    fmin(g, space, rand.suggest, 10**6, rstate=np.random.default_rng(0), verbose=False)


OPTIMIZERS = {
    "dual_annealing": lambda g: optimize.dual_annealing(g, BOUNDS, rng=0),
    "basinhopping": lambda g: optimize.basinhopping(g, [3, 3, 3], 1000, rng=0),
    "direct": lambda g: optimize.direct(g, [(-5, 4)] * 3, maxfun=10**5, vol_tol=0, len_tol=0),
    "shgo": lambda g: optimize.shgo(g, BOUNDS, n=128, iters=8, sampling_method="sobol"),
    "niapy": with_niapy,
    "hyperopt": with_hyperopt,
    "pygad": with_pygad,
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_the_budget_ends_any_optimizer_and_the_report_has_its_best_point(name, capfd):
    logged, maximize = Logged(rastrigin), name == "pygad"
    function = (lambda ga, solution, index: -logged(solution)) if maximize else logged
    with objective(function, budget=57, maximize=maximize) as g:
        OPTIMIZERS[name](g)
        pytest.fail("The optimizer was not ended.")
    found = report(g)
    assert (found.reason, found.evaluations, len(logged.values)) == (Reason.BUDGET, 57, 57)
    assert abs(found.best_value) == min(logged.values) == rastrigin(found.best_x)
    assert (found.best_value < 0, found.notes) == (maximize, ())
    assert "Traceback" not in capfd.readouterr().err


@pytest.mark.parametrize("name", ["dual_annealing", "basinhopping", "direct", "niapy"])
def test_a_run_that_has_found_the_optimum_is_stopped_as_its_record_replays(name):
    with objective(sphere, budget=6000, atol=1e-2, record="runs.db") as g:
        OPTIMIZERS[name](g)
    found, [recorded] = report(g), read_runs("runs.db")
    assert found.reason in (Reason.CONVERGED, Reason.STUCK)
    assert found.best_value < 1.01
    assert (recorded.evaluations, recorded.best_x) == (found.evaluations, list(found.best_x))
    assert replay(recorded).best_value == found.best_value


def test_observing_changes_nothing():
    with objective(rastrigin, "observe", budget=100) as g:
        watched = optimize.dual_annealing(g, BOUNDS, maxiter=50, rng=0)
    bare = optimize.dual_annealing(rastrigin, BOUNDS, maxiter=50, rng=0)
    assert (watched.fun, watched.nfev) == (bare.fun, bare.nfev)
    assert (report(g).evaluations, report(g).reason) == (bare.nfev, Reason.HOST)


def test_an_optimizer_that_just_fits_the_budget_returns_its_result():
    with objective(sphere, budget=400) as g:
        best = min(POINTS, key=g)
    assert np.array_equal(best, report(g).best_x)


@pytest.mark.parametrize("maximize", [False, True])
@pytest.mark.parametrize(
    ("result", "number"),
    [
        (np.uint8(2), 2),
        (Fraction(1, 2), 0.5),
        ((3.0,), 3),
        ((3.0, np.zeros(3)), 3),
        ({"loss": 4, "status": "ok"}, 4),
        ({"loss": 4, "status": "fail"}, None),
        (math.nan, None),
        (None, None),
    ],
)
def test_values_come_back_unchanged(result, number, maximize):
    with objective(lambda x: result, maximize=maximize) as g:
        assert g(POINTS[0]) is result
    assert (report(g).best_value, report(g).non_finite) == (number, number is None)


@pytest.mark.parametrize(
    ("args", "kwargs", "point"),
    [
        (([1, 2], "data"), {"scale": 3}, [1, 2]),
        ((object(), [1, 2], 7), {}, [1, 2]),
        ((), {"rate": 0.1, "kind": "adam"}, {"rate": 0.1, "kind": "adam"}),
        (({"rate": 0.1},), {}, {"rate": 0.1}),
        ((0.1, "adam"), {}, (0.1, "adam")),
        ((0.1, [5, 6]), {}, 0.1),
        ((0.1,), {"self": 2}, {0: 0.1, "self": 2}),
        (([[1, 2], [3, 4]],), {}, [[1, 2], [3, 4]]),
    ],
)
def test_the_point_is_found_among_the_arguments(args, kwargs, point):
    with objective(lambda *_, **__: 1.0) as g:
        g(*args, **kwargs)
    assert (report(g).best_x, report(g).evaluations) == (point, 1)


def test_the_point_and_the_value_can_be_named():
    def misfit(data, x):
        x -= data
        return x

    with objective(misfit, point=lambda data, x: x, value=lambda r: r @ r) as g:
        optimize.least_squares(lambda x: g(np.array([1.0, 2]), x.copy()), [0, 0])
    assert report(g).best_x == pytest.approx([1, 2])


@pytest.mark.parametrize(
    ("arrange", "rows"),
    [
        (lambda rows: rows, lambda batch: batch),
        (lambda rows: rows.T, lambda batch: batch.T),
        (lambda rows: rows.tolist(), lambda batch: batch),
        (lambda rows: [{"x": row} for row in rows], lambda batch: [each["x"] for each in batch]),
    ],
)
def test_batches_count_each_point_and_the_last_must_fit(arrange, rows):
    logged = Logged()
    with objective(lambda batch: [*map(logged, rows(batch))], budget=110) as g:
        for batch in np.split(POINTS, [1, 20, 23, 24, 60, 80, 100, 120]):
            g(arrange(batch))
    found = report(g)
    assert found.evaluations == len(logged.values) == 100
    best = found.best_x["x"] if isinstance(found.best_x, dict) else found.best_x
    assert found.best_value == min(logged.values) == sphere(best)


def test_a_vectorized_search_and_its_polish_are_one_run():
    calls = []
    with objective(lambda x: calls.append(np.size(x[0])) or optimize.rosen(x), "observe") as g:
        settings = {"vectorized": True, "updating": "deferred", "maxiter": 5, "rng": 0}
        optimize.differential_evolution(g, BOUNDS, **settings)
    assert report(g).evaluations == sum(calls) > 270
    assert optimize.rosen(report(g).best_x) == report(g).best_value


def test_a_first_call_that_may_exceed_the_budget_is_refused_until_it_is_explained():
    logged = Logged()
    with pytest.raises(ValueError, match="batch="), objective(logged, budget=100) as g:
        g(POINTS)
    assert not logged.values
    with objective(logged, budget=100, batch=False) as g:
        while True:
            g(POINTS)
    assert len(logged.values) == 100
    with objective(np.square, budget=7, batch="rows") as g:
        while True:
            g(np.array([3, -1, 2]))
    assert (report(g).evaluations, report(g).best_x) == (6, -1)


@pytest.mark.parametrize("result", [(1.0, 2.0), np.ones(3), "low"])
def test_what_is_not_one_value_is_refused_even_if_the_optimizer_swallows_it(result):
    def optimize_blindly(g):
        for point in POINTS:
            with suppress(BaseException):
                g(point)

    with pytest.raises(UnsupportedError, match="value="), objective(lambda x: result) as g:
        optimize_blindly(g)
    assert report(g).evaluations == 1


def test_a_later_value_that_cannot_be_read_does_not_cost_the_run():
    results = iter([2, "crashed", 1])
    with objective(lambda x: next(results)) as g:
        assert [g(point) for point in POINTS[:3]] == [2, "crashed", 1]
    assert (report(g).best_value, report(g).non_finite) == (1, 1)
    assert "crashed" in str(report(g))


def catches_exceptions(g):
    for step in count():
        with suppress(Exception):
            g(POINTS[step % 400])


def catches_everything(g):
    for point in POINTS:
        with suppress(BaseException):
            g(point)


def wraps_exceptions(g):
    try:
        catches_exceptions(g)
    except BaseException as error:
        raise RuntimeError("the objective failed") from error


def runs_threads(g):
    threads = [threading.Thread(target=catches_exceptions, args=[g]) for _ in range(8)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))


def maps_with(kind):
    def run(g):
        with kind(8) as pool:
            list(pool.map(g, POINTS))

    return run


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize(
    "optimizer",
    [
        catches_exceptions,
        catches_everything,
        wraps_exceptions,
        lambda g: catches_exceptions(copy.deepcopy(g)),
        runs_threads,
        maps_with(ThreadPoolExecutor),
        maps_with(ThreadPool),
    ],
)
def test_the_budget_holds_whatever_the_optimizer_does_with_the_stop(optimizer):
    logged = Logged(lambda x: time.sleep(1e-3) or sphere(x))
    with objective(logged, budget=61) as g:
        optimizer(g)
    time.sleep(0.05)  # A thread pool does not wait for the calls under way.
    assert report(g).evaluations == len(logged.values) == 61
    assert sphere(report(g).best_x) == min(logged.values)


def test_threads_evaluate_side_by_side():
    meeting = threading.Barrier(4, timeout=10)
    with objective(lambda x: meeting.wait()) as g, ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(g, POINTS[:4])) == [0, 1, 2, 3]


def test_calls_that_raise_are_paid_for():
    with objective(lambda x: 1 / 0, budget=30) as g:
        catches_exceptions(g)
    assert (report(g).evaluations, report(g).non_finite) == (30, 30)


@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit, ZeroDivisionError])
def test_the_users_exception_reaches_the_user_and_the_best_point_is_kept(error):
    def failing(x):
        if len(logged.values) == 20:
            raise error
        return sphere(x)

    with pytest.raises(error), objective(logged := Logged(failing)) as g:
        OPTIMIZERS["dual_annealing"](g)
    assert (report(g).reason, report(g).best_value) == (Reason.INTERRUPTED, min(logged.values))


def test_a_stop_leaves_only_its_own_block():
    with objective(sphere, budget=5) as outer:
        with objective(sphere, budget=100):
            catches_exceptions(outer)
        pytest.fail("The inner block took the stop.")
    assert report(outer).evaluations == 5


def test_a_target_ends_the_run_at_once():
    with objective(logged := Logged(), Limit(target=3)) as g:
        catches_exceptions(g)
    assert logged.values[-1] <= 3 < min(logged.values[:-1])


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_worker_process_is_refused_and_a_batch_of_workers_is_counted():
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(1, context) as pool:
        with pytest.raises(UnsupportedError, match="another process"), objective(sphere) as g:
            list(pool.map(g, POINTS[:2]))
        with objective(lambda batch: list(pool.map(sphere, batch)), budget=25) as g:
            list(map(g, np.split(POINTS, 40)))
    assert report(g).evaluations == 20
    with objective(sphere) as g:
        (child := context.Process(target=g, args=[POINTS[0]])).start()
        child.join()
    assert (child.exitcode, report(g).evaluations) == (1, 0)


def test_each_block_is_a_run_and_a_pickle_keeps_the_report():
    g = objective(sphere, budget=5)
    for _ in range(2):
        with pytest.raises(RunwatchError, match="inside its `with` block"):
            g(POINTS[0])
        with g:
            catches_exceptions(g)
        g = pickle.loads(pickle.dumps(g))
        assert report(g).evaluations == 5


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: objective(3), TypeError, "function"),
        (lambda: objective(sphere, "restart"), UnsupportedError, "cannot restart"),
        (lambda: objective(sphere, batch=True), ValueError, "rows"),
        (lambda: objective(sphere, value="loss"), TypeError, "callable"),
        (lambda: watch(optimize.dual_annealing), UnsupportedError, "runwatch.objective"),
    ],
)
def test_bad_options_say_what_to_do(make, error, message):
    with pytest.raises(error, match=message):
        make()
