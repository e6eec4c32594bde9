"""Situations in which the usual stop rules fail their users, all under default settings."""

import math
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from scipy.optimize import differential_evolution, rosen

from runwatch import Monitor, Reason, Stop, UnsupportedError, report, watch
from tests.adapters.hosts import HOSTS
from tests.support import Logged, generations

pytestmark = pytest.mark.filterwarnings("ignore")
BOX = [(-5, 5)]
FAST = {"polish": False, "vectorized": True, "updating": "deferred"}
ONE_OF_EACH_LIBRARY = "pymoo-de", "pyswarms", "pycma-loop", "cmaes", "pygmo-sade", "mealpy-de"


def squares(x):
    return np.sum(np.square(x), axis=0)


@pytest.mark.parametrize("offset", [0, 100, 1e6])
@pytest.mark.parametrize("seed", range(3))
def test_an_offset_does_not_end_the_run(offset, seed):
    result = watch(differential_evolution)(lambda x: rosen(x) + offset, BOX * 2, rng=seed, **FAST)
    assert result.fun - offset < 1e-2
    assert result.nit < 300


@pytest.mark.parametrize("name", ONE_OF_EACH_LIBRARY)
@pytest.mark.parametrize(("unit", "offset"), [(1, 1e6), (2.0**-30, 0), (2.0**30, 0), (1, -1000)])
def test_unit_and_offset_in_other_hosts(name, unit, offset):
    attach = partial(watch, budget=6000)
    outcome = HOSTS[name].run(lambda x: unit * squares(x) + offset, attach, 500)
    assert squares(outcome.best_x) < 1e-2
    assert report(outcome.watched).reason in (Reason.CONVERGED, Reason.STUCK)


def test_unit_and_sign_change_neither_the_answer_nor_the_stop():
    stops = set()
    for unit, offset in [(1, 0), (2.0**-30, 0), (2.0**30, 0), (1, -1000), (-1, 0)]:

        def solve(policy, unit=unit, offset=offset):
            solver = watch(differential_evolution, policy, maximize=unit < 0)
            return solver(lambda x: unit * rosen(x) + offset, BOX * 5, rng=0, **FAST)

        assert rosen(solve("stop").x) < 1e-2
        stops.add(solve(Stop(atol=1e-6 * abs(unit))).nit)
    assert len(stops) == 1


def test_an_optimum_at_zero_is_not_chased_to_underflow():
    default = watch(differential_evolution)(squares, BOX * 2, rng=0, polish=False)
    assert 0 < default.fun < 1e-12
    assert default.nit < 70
    loose = watch(differential_evolution, Stop(atol=1e-8))(squares, BOX * 2, rng=0, polish=False)
    assert loose.fun < 1e-8
    assert loose.nit <= 35


def penalised(x):
    distance = squares(np.asarray(x).T - 2 if np.ndim(x) == 1 else x - 2)
    return np.where(distance <= 1, distance, 1e6)


@pytest.mark.parametrize("seed", range(10))
def test_a_constant_penalty_is_not_convergence(seed):
    assert watch(differential_evolution)(penalised, BOX * 4, rng=seed, **FAST).fun < 1e-6


@pytest.mark.parametrize("name", HOSTS)
def test_equal_values_never_stop_a_run(name):
    outcome = HOSTS[name].run(lambda x: 7.0, partial(watch, budget=360), 30)
    found = report(outcome.watched)
    assert found.reason is Reason.BUDGET
    assert "converged" not in str(found).lower()


def test_pycma_survives_a_long_run_without_a_finite_value():
    outcome = HOSTS["pycma-loop"].run(lambda x: math.inf, watch, 300)
    assert report(outcome.watched).evaluations == 300 * 12


def test_nan_never_wins_in_scipy():
    objective = Logged(lambda x: math.nan if x[0] > 3 else squares(x) + 1)
    result = watch(differential_evolution)(objective, BOX * 2, rng=0)
    assert result.fun == pytest.approx(1, abs=1e-6)
    assert result.nit < 100
    assert report(result).non_finite == np.isnan(objective.values).sum() > 0


@pytest.mark.parametrize("seed", range(3))
def test_a_swarm_is_waited_for_through_its_pauses(seed):
    from pyswarms.single import GlobalBestPSO

    np.random.seed(seed)
    swarm = watch(GlobalBestPSO(100, 2, {"c1": 0.5, "c2": 0.3, "w": 0.9}))
    cost, _ = swarm.optimize(lambda points: squares(points.T), 1000, verbose=False)
    assert cost < 1e-14
    assert report(swarm).generations < 1000


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_plateau_is_not_convergence_and_auto_leaves_it(seed):
    import cma

    def run(policy):
        strategy = cma.CMAEvolutionStrategy(
            [3] * 5, 0.05, {"seed": seed, "verbose": -9, "maxiter": 600}
        )
        return report(watch(strategy, policy).optimize(lambda x: squares(np.round(x))))

    stopped = run("stop")
    assert stopped.generations > 20
    assert stopped.best_value == 0 or stopped.reason is not Reason.CONVERGED
    assert run("auto").best_value == 0


def test_the_violation_is_followed_until_something_is_feasible():
    from pymoo.algorithms.soo.nonconvex.ga import GA
    from pymoo.core.problem import Problem
    from pymoo.optimize import minimize

    class Far(Problem):
        def _evaluate(self, points, out):
            out["F"], out["G"] = squares(points.T), np.sqrt(squares(points.T - 3)) - 0.1

    problem = Far(n_var=10, n_ieq_constr=1, xl=-5.0, xu=5.0)
    result = minimize(problem, watch(GA()), ("n_gen", 150), seed=0)
    found = report(result)
    assert result.CV[0] == found.violation == 0
    assert found.best_value == result.F[0] > 88


def test_parallel_ask_and_tell_counts_results_and_keeps_those_in_flight():
    import nevergrad as ng

    space = ng.p.Array(shape=(2,))
    space.random_state = np.random.RandomState(0)
    optimizer = watch(ng.optimizers.TwoPointsDE(space, 20_000, num_workers=32), Stop(atol=1e-4))
    rng, objective = np.random.default_rng(0), Logged()
    in_flight = [optimizer.ask() for _ in range(32)]
    while in_flight:
        candidate = in_flight.pop(rng.integers(len(in_flight)))
        optimizer.tell(candidate, objective(candidate.value))
        in_flight += [] if optimizer.runwatch.done else [optimizer.ask()]
    found = report(optimizer)
    assert found.evaluations == len(objective.values) == found.signals[0].evaluations + 31 < 5000
    assert found.best_value == min(objective.values) < 1 + 1e-4


def test_a_stop_is_a_success_and_the_polish_is_counted():
    objective = Logged(rosen)
    result = watch(differential_evolution, Stop(atol=0.01))(objective, BOX * 3, rng=0)
    found = report(result)
    assert result.success
    assert found.evaluations == result.nfev == len(objective.values) > found.signals[0].evaluations
    assert found.best_value == result.fun < found.signals[0].best_value


@pytest.mark.parametrize("signature", ["result", "legacy", "raising"])
def test_the_users_callback_can_still_stop_scipy(signature):
    seen = []

    def raising(intermediate_result):
        seen.append(intermediate_result.x)
        if len(seen) == 4:
            raise StopIteration

    callbacks = {
        "result": lambda intermediate_result: seen.append(intermediate_result.x) or len(seen) == 4,
        "legacy": lambda x, convergence: seen.append(x) or len(seen) == 4,
        "raising": raising,
    }
    result = watch(differential_evolution)(
        rosen, BOX * 2, callback=callbacks[signature], polish=False
    )
    assert (result.nit, result.nfev) == (4, 150)
    assert np.array_equal(seen[-1], result.x)
    assert "your callback" in report(result).message


@pytest.mark.parametrize("seed", range(3))
def test_noise_is_not_mistaken_for_progress(seed):
    noise = np.random.default_rng(seed)
    solve = watch(differential_evolution, Stop(atol=0.1))
    result = solve(
        lambda x: squares(x) + noise.normal(0, 0.1, x.shape[1]), BOX * 2, rng=seed, **FAST
    )
    assert result.nit < 700


def test_a_checkpoint_carries_on_in_a_new_process():
    import nevergrad as ng

    def new():
        space = ng.p.Array(shape=(2,))
        space.random_state = np.random.RandomState(0)
        return watch(ng.optimizers.DE(space, 5000), Stop(atol=1e-3), on_signal=lambda _: None)

    optimizer, unbroken = new(), new()
    for _ in range(200):
        candidate = optimizer.ask()
        optimizer.tell(candidate, squares(candidate.value))
    optimizer.dump("optimizer.pkl")
    unbroken.minimize(squares)
    script = (
        "import nevergrad as ng, runwatch\n"
        "optimizer = ng.optimizers.base.Optimizer.load('optimizer.pkl')\n"
        "optimizer.minimize(lambda x: (x * x).sum()); print(repr(runwatch.report(optimizer)))"
    )
    resumed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert resumed.strip() == repr(report(unbroken))
    assert report(unbroken).evaluations < 5000


def test_a_long_run_holds_next_to_nothing():
    import pickle

    monitor, rng, sizes = Monitor("observe"), np.random.default_rng(0), []
    values, positions = rng.random(100), rng.random((100, 50))
    for generation in range(1, 100_001):
        monitor.update(values + 1 / generation, positions)
        if generation in (1000, 100_000):
            sizes.append(len(pickle.dumps(monitor)))
    assert sizes[1] - sizes[0] < 50_000


def test_several_objectives_are_refused_before_any_evaluation():
    import optuna
    from pymoo.algorithms.moo.nsga2 import NSGA2
    from pymoo.optimize import minimize
    from pymoo.problems import get_problem

    algorithm = watch(NSGA2())
    with pytest.raises(UnsupportedError, match="one objective"):
        minimize(get_problem("zdt1"), algorithm, ("n_gen", 5), copy_algorithm=False)
    assert algorithm.evaluator.n_eval == 0
    with pytest.raises(UnsupportedError, match="one objective"):
        watch(optuna.create_study(directions=["minimize", "maximize"]))


def test_an_optimizer_without_a_population_is_stopped_and_lets_python_exit():
    script = (
        "import nevergrad as ng, runwatch\n"
        "cobyla = runwatch.watch(ng.optimizers.Cobyla(3, 600), runwatch.Stop(atol=1e-2))\n"
        "cobyla.minimize(lambda x: ((x - 1) ** 2).sum())\n"
        "print(runwatch.report(cobyla).best_value, runwatch.report(cobyla).evaluations)"
    )
    best, evaluations = subprocess.check_output([sys.executable, "-c", script], timeout=120).split()
    assert float(best) < 1e-2
    assert int(evaluations) < 400


def test_a_log_of_the_best_value_is_enough():
    bests = [values.min() for values, _ in generations(1000)]
    monitor = Monitor(Stop(atol=1e-6), budget=20_000)
    while not monitor.done:
        monitor.update(bests[monitor.run.generations], evaluations=20)
    assert monitor.report().generations < 500
    assert monitor.report().best_value - bests[-1] < 1e-6
