"""The traps of single hosts."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

from runwatch import Limit, Reason, Stop, UnsupportedError, report, watch
from tests.adapters.hosts import HOSTS, SIZE
from tests.support import At, Logged, rastrigin, sphere

pytestmark = pytest.mark.filterwarnings("ignore")


def test_nevergrad_is_retuned_without_touching_its_shared_configuration():
    import nevergrad as ng

    optimizer = watch(
        ng.optimizers.DE(2, budget=120), At("retune", 30, settings={"F": 0.1, "CR": 0.2})
    )
    optimizer.minimize(sphere)
    assert optimizer._config.F1 == 0.1
    assert (ng.optimizers.DE.F1, ng.optimizers.DE.crossover) == (0.8, 0.5)


def test_nevergrad_takes_any_parametrization_workers_and_constraints():
    import nevergrad as ng

    space = ng.p.Instrumentation(rate=ng.p.Log(lower=1e-3, upper=1), kind=ng.p.Choice(["a", "b"]))
    optimizer = watch(ng.optimizers.TwoPointsDE(space, 5000, num_workers=3), Limit(evaluations=200))
    objective = Logged(lambda pair: pair[0] + (pair[1] == "a"))
    with ThreadPoolExecutor(3) as pool:
        optimizer.minimize(
            lambda rate, kind: objective((rate, kind)),
            pool,
            constraint_violation=[lambda value: 0.1 - value[1]["rate"]],
        )
    found = report(optimizer)
    assert found.evaluations == len(objective.values) <= 200
    assert found.best_value == min(value for value in objective.values if 0.1 <= value < 1)
    assert found.best_x[1]["kind"] == "b"


def test_nevergrads_cma_is_left_to_its_own_restarts_until_they_agree():
    outcome = HOSTS["nevergrad-cma"].run(sphere, watch, 1000, size=6)
    found = report(outcome.watched)
    assert (found.reason, found.restarts, found.agreeing_searches) == (Reason.CONVERGED, 4, 5)
    assert sphere(outcome.best_x) == found.best_value


def test_pymoo_gives_way_only_with_its_default_rule_and_serves_run_after_run():
    from pymoo.algorithms.soo.nonconvex.de import DE
    from pymoo.optimize import minimize
    from pymoo.problems.functional import FunctionalProblem
    from pymoo.termination.default import DefaultSingleObjectiveTermination

    problem = FunctionalProblem(5, lambda x: 1e-9 * sphere(x), xl=-5.0, xu=5.0)
    algorithm = watch(DE(pop_size=30, CR=0.5))
    owned = minimize(problem, algorithm, seed=0)
    explicit = minimize(
        problem, algorithm, DefaultSingleObjectiveTermination(), seed=0, save_history=True
    )
    assert report(owned).reason is Reason.CONVERGED
    assert report(owned).budget == 30_000
    assert owned.F[0] == pytest.approx(1e-9, rel=1e-5, abs=0)
    assert report(explicit).reason is report(algorithm).reason is Reason.HOST
    assert report(explicit).generations == len(explicit.history) < 35


def test_pymoos_cmaes_is_left_to_the_restarts_that_it_was_given():
    from pymoo.algorithms.soo.nonconvex.cmaes import CMAES
    from pymoo.optimize import minimize
    from pymoo.problems.functional import FunctionalProblem

    problem = FunctionalProblem(2, rastrigin, xl=-5.0, xu=5.0)
    plain, watched = (
        minimize(problem, attach(CMAES(restarts=2)), ("n_eval", 20_000), seed=3)
        for attach in (lambda algorithm: algorithm, watch)
    )
    assert watched.F == plain.F
    assert report(watched).restarts == 2
    assert report(watched).evaluations == plain.algorithm.evaluator.n_eval
    assert report(watched).notes == ()


def test_pycma_honours_explicit_rules_and_pickles():
    import cma

    options = {"seed": 1, "verbose": -9, "tolfun": 1.0}
    strategy = watch(cma.CMAEvolutionStrategy([3, 3], 1, options)).optimize(sphere, iterations=3)
    assert report(strategy).reason is Reason.BUDGET
    restored = pickle.loads(strategy.pickle_dumps()).optimize(sphere)
    assert "tolfun" in report(restored).message
    assert report(strategy).generations == 3 < restored.countiter


def test_fmin2_makes_its_own_restarts_and_every_evaluation_is_counted():
    import cma

    fmin2, objective = watch(cma.fmin2, Stop(atol=1e-3)), Logged(rastrigin)
    best_x, _ = fmin2(
        objective, [3, 3], 1, {"seed": 1, "verbose": -9, "maxfevals": 20_000}, restarts=2
    )
    found = report(fmin2)
    assert (found.restarts, found.evaluations) == (2, len(objective.values))
    assert found.best_value == rastrigin(best_x) == min(objective.values)


def test_pyswarms_keeps_its_options_and_ftol_and_serves_run_after_run():
    from pyswarms.single import GlobalBestPSO

    options = {"c1": 0.5, "c2": 0.3, "w": 0.9}
    swarm = watch(
        GlobalBestPSO(10, 2, options, ftol=1e3, ftol_iter=4), At("retune", 10, settings={"w": 0.2})
    )
    for _ in range(2):
        swarm.reset()
        swarm.optimize(lambda x, power: np.sum(x**power, axis=1), 50, verbose=False, power=2)
        assert report(swarm).generations == len(swarm.cost_history) == 5
        assert "ftol" in report(swarm).message
    assert options["w"] == swarm.options["w"] == 0.9


def test_pygmo_is_stepped_with_its_exact_settings():
    pygmo = pytest.importorskip("pygmo")

    def champion(attach, kind, **settings):
        algorithm = attach(pygmo.algorithm(kind(gen=60, seed=3, **settings)))
        population = algorithm.evolve(pygmo.population(pygmo.rosenbrock(4), 20, seed=3))
        return algorithm.get_name(), population.champion_f[0], population.problem.get_fevals()

    for kind, settings in [
        (pygmo.de, {"F": 1 / 3, "ftol": 1e-9}),
        (pygmo.de, {"ftol": 500.0}),
        (pygmo.de1220, {"allowed_variants": [2, 7, 13]}),
        (pygmo.pso_gen, {"omega": 2 / 3}),
    ]:
        observed = champion(partial(watch, policy="observe"), kind, **settings)
        assert observed == champion(lambda algorithm: algorithm, kind, **settings)
    with pytest.raises(UnsupportedError):
        watch(pygmo.algorithm(pygmo.sga()))


def test_optuna_skips_failed_and_pruned_trials_in_threads_and_in_ask_tell():
    import optuna

    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        if trial.number % 5 == 0:
            trial.report(99, 0)
            raise optuna.TrialPruned
        return x / (trial.number % 5 - 1)

    study = watch(
        optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler(0))
    )
    study.optimize(objective, 50, n_jobs=2, catch=ZeroDivisionError)
    found = report(study)
    assert (found.evaluations, found.non_finite, found.best_value) == (50, 10, study.best_value)
    study = pickle.loads(pickle.dumps(watch(optuna.create_study(), Limit(target=3))))
    while not study.runwatch.done:
        study.tell(study.ask(), 10 - len(study.trials))
    assert study.best_value == 3
    with pytest.raises(ValueError, match="contradicts"):
        watch(study, maximize=True).optimize(objective, 1)


def test_a_private_attribute_that_has_gone_is_refused_before_the_run(monkeypatch):
    from scipy.optimize import _differentialevolution

    monkeypatch.delattr(_differentialevolution, "DifferentialEvolutionSolver")
    with pytest.raises(UnsupportedError, match='policy="stop" still works'):
        HOSTS["scipy"].run(sys.exit, partial(watch, policy="retune"), 5)


def test_a_fault_in_an_adapter_costs_nothing_but_the_watching(monkeypatch):
    monkeypatch.setattr("runwatch.adapters.pymoo.settings_of", lambda algorithm: 1 / 0)
    objective = Logged()
    outcome = HOSTS["pymoo-de"].run(objective, watch, 20)
    assert len(objective.values) == 20 * SIZE
    assert outcome.best_value == min(objective.values)
    assert "Reading pymoo's DE failed" in str(report(outcome.watched))
