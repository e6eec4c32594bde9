import numpy as np
import pytest

from runwatch import Reason, Restart, report, watch
from tests.adapters.hosts import HOSTS, SIZE
from tests.support import Logged, rastrigin, sphere

pytestmark = pytest.mark.filterwarnings("ignore")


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


def test_a_fault_in_an_adapter_costs_nothing_but_the_watching(monkeypatch):
    monkeypatch.setattr("runwatch.adapters._pymoo.FixedDE.settings", lambda algorithm: 1 / 0)
    objective = Logged()
    outcome = HOSTS["pymoo-de"].run(objective, watch, 20)
    assert len(objective.values) == 20 * SIZE
    assert outcome.best_value == min(objective.values)
    assert "Reading pymoo's DE failed" in str(report(outcome.watched))


def test_near_restarts_permutations_start_afresh():
    from pymoo.algorithms.soo.nonconvex.ga import GA
    from pymoo.operators.crossover.ox import OrderCrossover
    from pymoo.operators.mutation.inversion import InversionMutation
    from pymoo.operators.sampling.rnd import PermutationRandomSampling
    from pymoo.optimize import minimize
    from pymoo.problems.single.traveling_salesman import create_random_tsp_problem

    operators = {"crossover": OrderCrossover(), "mutation": InversionMutation()}
    algorithm = watch(GA(20, PermutationRandomSampling(), **operators), Restart(near=True))
    result = minimize(create_random_tsp_problem(7), algorithm, ("n_gen", 150), seed=0)
    assert {signal.centre for signal in report(result).signals} == {None}


def test_pymoo_replaces_a_failed_member_of_a_warm_start():
    from pymoo.algorithms.soo.nonconvex.de import DE
    from pymoo.core.evaluator import Evaluator
    from pymoo.core.population import Population
    from pymoo.optimize import minimize
    from pymoo.problems.functional import FunctionalProblem

    problem = FunctionalProblem(2, sphere, xl=-5.0, xu=5.0)
    members = Population.new(X=np.random.default_rng(0).uniform(-5, 5, (SIZE, 2)))
    Evaluator().eval(problem, members)[0].F = np.array([np.nan])
    result = minimize(problem, watch(DE(SIZE, sampling=members)), ("n_gen", 4), seed=0)
    assert np.isfinite(result.pop.get("F")).all()


def test_a_single_generation_keeps_its_size():
    from pymoo.algorithms.soo.nonconvex.de import DE
    from pymoo.optimize import minimize
    from pymoo.problems import get_problem

    result = minimize(get_problem("sphere"), watch(DE(100), "auto"), ("n_gen", 1), seed=1)
    assert report(result).evaluations == 100
