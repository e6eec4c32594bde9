"""Every single-objective algorithm of pymoo, and the kinds of problem that they take."""

import pickle
import time
from functools import partial
from importlib import import_module
from multiprocessing.pool import ThreadPool

import numpy as np
import pytest
from pymoo.constraints.eps import AdaptiveEpsilonConstraintHandling
from pymoo.core.mixed import MixedVariableGA
from pymoo.core.population import Population
from pymoo.core.problem import ElementwiseProblem
from pymoo.core.variable import Binary, Choice, Integer, Real
from pymoo.operators.crossover.ox import OrderCrossover
from pymoo.operators.crossover.sbx import SBX
from pymoo.operators.mutation.inversion import InversionMutation
from pymoo.operators.mutation.pm import PM
from pymoo.operators.repair.rounding import RoundingRepair
from pymoo.operators.sampling.rnd import PermutationRandomSampling
from pymoo.optimize import minimize
from pymoo.parallelization.starmap import StarmapParallelization
from pymoo.termination import get_termination

from runwatch import Action, Reason, Signal, UnsupportedError, report, watch
from tests.adapters.support import CAUTIOUS
from tests.support import At, Logged, rastrigin, sphere

pytestmark = pytest.mark.filterwarnings("ignore")


def kind(path, **settings):
    module, name = path.split(".")
    found = getattr(import_module(f"pymoo.algorithms.soo.nonconvex.{module}"), name)
    return partial(found, **settings)


DE, PSO, GA = (kind(path, pop_size=10) for path in ("de.DE", "pso.PSO", "ga.GA"))
STEERED = {
    "DE": DE,
    "DE/rand/2": partial(DE, variant="DE/rand/2/bin"),
    "PSO": PSO,
    "GA": GA,
    "steady GA": partial(GA, n_offsprings=4),
    "CMAES": kind("cmaes.CMAES"),
    "BIPOPCMAES": kind("cmaes.BIPOPCMAES"),
}
ALGORITHMS = STEERED | {
    "SimpleCMAES": kind("cmaes.SimpleCMAES", opts={"verbose": -9}),
    "BRKGA": kind("brkga.BRKGA", n_elites=3, n_offsprings=6, n_mutants=2),
    "DIRECT": kind("direct.DIRECT"),
    "ES": kind("es.ES", n_offsprings=14),
    "SRES": kind("sres.SRES", n_offsprings=14),
    "ISRES": kind("isres.ISRES", n_offsprings=28),
    "G3PCX": kind("g3pcx.G3PCX", pop_size=10),
    "NicheGA": kind("ga_niching.NicheGA", pop_size=10),
    "NelderMead": kind("nelder.NelderMead"),
    "NRBO": kind("nrbo.NRBO", pop_size=10),
    "PatternSearch": kind("pattern.PatternSearch"),
    "EPPSO": kind("pso_ep.EPPSO", pop_size=10),
    "RandomSearch": kind("random_search.RandomSearch", n_points_per_iteration=10),
}
UNSEEDED = "PatternSearch", "DIRECT"
"""pymoo's seed does not repeat their runs."""


class Everything:
    """Begins smaller, refines, restarts, takes control and hands it back, in that order."""

    actions, owns_convergence = frozenset(Action) - {Action.CONTINUE}, True

    def first_size(self, run, size):
        return 5

    def decide(self, run):
        start = run.search.best_position
        plan = [
            Signal("refine", centre=start is not None and tuple(start), allowance=20),
            Signal("restart", population=8),
            Signal("retune", settings={"control": "adaptive"}, population=9),
            Signal("retune", settings={"control": "fixed"}),
        ]
        given = sum(not signal.message for signal in run.signals)
        return plan[given] if given < 4 and run.generations >= 3 * (given + 1) else None


class Box(ElementwiseProblem):
    def __init__(self, objective, constraint=None, **options):
        options = options if "vars" in options else {"n_var": 3, "xl": -5.0, "xu": 5.0} | options
        super().__init__(n_ieq_constr=int(bool(constraint)), **options)
        self.objective, self.constraint, self.points = Logged(objective), constraint, []

    def _evaluate(self, x, out):
        self.points.append(x)
        out["F"] = self.objective(x)
        if self.constraint:
            out["G"] = self.constraint(x)


def solve(algorithm, problem, termination=("n_gen", 20), **options):
    result = minimize(problem, algorithm, termination, seed=1, **options)
    found = report(result)
    assert not any("failed" in note for note in found.notes)
    assert found.evaluations == len(problem.points) == result.algorithm.evaluator.n_eval
    return result, found


def half_space(x):
    return 2 - x[0]


@pytest.mark.parametrize("name", ALGORITHMS)
def test_observing_is_identical_and_knows_the_budget(name):
    plain, problem = Box(rastrigin), Box(rastrigin)
    minimize(plain, ALGORITHMS[name](), ("n_gen", 8), seed=1)
    _, found = solve(watch(ALGORITHMS[name](), "observe"), problem, ("n_gen", 8))
    assert name in UNSEEDED or problem.objective.values == plain.objective.values
    assert (found.budget, found.generations) == (found.evaluations, 8)


@pytest.mark.parametrize("name", ALGORITHMS)
@pytest.mark.parametrize("policy", ["stop", "auto"])
def test_the_result_is_the_highest_feasible_point_within_the_budget(name, policy):
    problem = Box(lambda x: -sphere(x), half_space)
    algorithm = watch(ALGORITHMS[name](), policy, maximize=True, budget=153)
    result, found = solve(algorithm, problem, ("n_gen", 200))
    feasible = [-sphere(x) for x in problem.points if half_space(x) <= 0]
    assert result.F[0] == found.best_value == max(feasible)
    assert -sphere(result.X.reshape(-1, 3)[0]) == found.best_value
    assert found.evaluations <= 153


@pytest.mark.parametrize("name", ["NelderMead", "PatternSearch", "G3PCX"])
def test_an_algorithm_that_asks_many_times_a_generation_finds_a_maximum(name):
    algorithm = watch(ALGORITHMS[name](), CAUTIOUS, maximize=True)
    result, _ = solve(algorithm, Box(lambda x: -sphere(x)), ("n_eval", 400))
    assert result.F[0] == pytest.approx(-1, abs=0.2)


def test_nelder_meads_default_rule_gives_way():
    result, _ = solve(watch(ALGORITHMS["NelderMead"]()), Box(lambda x: 1e-9 * sphere(x)), None)
    assert sphere(result.X) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("name", [*STEERED, "self-adapting DE"])
def test_every_action_with_constraints_and_a_history(name):
    from pymoo.operators.control import EvolutionaryParameterControl

    new = STEERED.get(name, partial(DE, control=EvolutionaryParameterControl))
    problem = Box(rastrigin, half_space)
    result, found = solve(watch(new(), Everything()), problem, ("n_eval", 200), save_history=True)
    assert sum(signal.taken and not signal.message for signal in found.signals) == 4
    assert result.F[0] == min(rastrigin(x) for x in problem.points if half_space(x) <= 0)
    assert 180 < found.evaluations <= 200
    assert len(result.history) == found.generations
    assert result.history[2].opt.get("F").min() == result.history[2].result().F
    assert result.pop.get("G").shape == (len(result.pop), 1)


ROUNDED = {"vtype": float, "repair": RoundingRepair()}
WHOLE = np.random.default_rng(0).integers(-5, 6, (10, 3))


@pytest.mark.parametrize(
    "new",
    [
        partial(GA, sampling=WHOLE, crossover=SBX(**ROUNDED), mutation=PM(**ROUNDED)),
        partial(PSO, repair=RoundingRepair()),
        partial(DE, repair=RoundingRepair()),
        kind("ga.BGA", pop_size=6),
    ],
)
def test_whole_numbers_stay_whole(new):
    problem = Box(lambda x: sphere(x - 0.3), n_var=12 if new.func.__name__ == "BGA" else 3)
    policy = [At("restart", 30), At("retune", 60, settings={"control": "adaptive"}), CAUTIOUS]
    _, found = solve(watch(new(), policy), problem)
    assert [signal.taken for signal in found.signals[:2]] == [True, True]
    assert {point.dtype.kind for point in problem.points} in ({"i"}, {"b"})


@pytest.mark.parametrize("policy", ["stop", Everything()])
def test_mixed_variables(policy):
    def objective(x):
        return (x["real"] - 0.3) ** 2 + abs(x["whole"] - 2) + x["flag"] + len(x["word"])

    words = ["a", "bb", "ccc"]
    variables = {"real": Real(bounds=(-1, 1)), "whole": Integer(bounds=(0, 9))}
    problem = Box(objective, vars=variables | {"flag": Binary(), "word": Choice(options=words)})
    result, found = solve(watch(MixedVariableGA(10), policy), problem)
    assert objective(result.X) == objective(found.best_x) == min(problem.objective.values)
    assert all(x["word"] in words and x["whole"] in range(10) for x in problem.points)


@pytest.mark.parametrize("is_given", [False, True])
def test_permutations_stay_permutations(is_given):
    given = np.random.default_rng(0).random((10, 8)).argsort()
    sampling = given if is_given else PermutationRandomSampling()
    algorithm = GA(sampling=sampling, crossover=OrderCrossover(), mutation=InversionMutation())
    problem = Box(lambda x: np.abs(np.diff(x)).sum(), n_var=8, xl=0, xu=7)
    _, found = solve(watch(algorithm, ["auto", At("restart", 50, population=14)]), problem)
    assert found.signals[0].population == found.searches[1].size == (10 if is_given else 14)
    assert (np.sort(problem.points) == np.arange(8)).all()


@pytest.mark.parametrize("new", [DE, PSO, STEERED["CMAES"]])
@pytest.mark.parametrize("settings", [None, {"control": "adaptive"}])
def test_time_and_target_hold_across_restarts(new, settings):
    def restarting():
        return watch(new(), [At("restart", *range(40, 4000, 40), settings=settings), CAUTIOUS])

    slow = Box(lambda x: time.sleep(1e-3) or sphere(x))
    result, found = solve(restarting(), slow, ("time", 0.2))
    assert found.reason is Reason.HOST
    assert result.exec_time >= 0.2
    assert found.evaluations < 220
    result, found = solve(restarting(), Box(sphere), ("fmin", 1.3))
    assert (found.reason, result.F[0] <= 1.3) == (Reason.HOST, True)


def test_a_target_ends_a_refinement():
    algorithm = watch(DE(), At("refine", 10, centre=(3.0, 3.0, 3.0)))
    result, found = solve(algorithm, Box(sphere), ("fmin", 1.01))
    assert (found.generations, result.F[0] <= 1.01) == (1, True)


@pytest.mark.parametrize("policy", ["observe", CAUTIOUS, Everything()])
def test_a_run_goes_on_with_a_longer_termination(policy):
    problem = Box(rastrigin)
    algorithm = solve(watch(DE(), policy), problem, ("n_gen", 10))[0].algorithm
    algorithm.termination = get_termination("n_gen", 30)
    _, found = solve(algorithm, problem, copy_algorithm=False)
    assert (found.reason, found.budget) == (Reason.BUDGET, 300)
    assert 290 < found.evaluations <= 300


def test_a_checkpoint_at_any_step_carries_on():
    algorithm = watch(PSO(), Everything())
    algorithm.setup(Box(rastrigin), termination=("n_gen", 15), seed=1)
    while algorithm.has_next():
        infills = algorithm.ask()
        algorithm, infills = pickle.loads(pickle.dumps((algorithm, infills)))
        algorithm.tell(algorithm.evaluator.eval(algorithm.problem, infills))
    found, values = report(algorithm), algorithm.problem.objective.values
    assert (found.notes, found.restarts) == ((), 1)
    assert 140 < found.evaluations == len(values) <= 150
    assert algorithm.result().F[0] == min(values)


def test_an_evaluated_first_population_costs_nothing_and_keeps_its_sign():
    peak = Box(lambda x: -sphere(x))
    first = DE().evaluator.eval(peak, Population.new(X=WHOLE.astype(float)))
    for _ in range(2):
        result, found = solve(watch(DE(sampling=first), maximize=True), Box(peak.objective))
        assert found.evaluations == found.budget == 190
        assert result.F[0] == max(peak.objective.values)
        first = result.pop


def test_an_algorithm_can_be_watched_in_the_middle_of_its_run():
    algorithm, problem = DE(), Box(rastrigin)
    algorithm.setup(problem, termination=("n_gen", 12), seed=1)
    for _ in range(3):
        algorithm.next()
    result = watch(algorithm, [At("restart", 10), CAUTIOUS]).run()
    assert report(result).evaluations == report(result).budget == len(problem.points) - 30 == 90
    assert result.F[0] == min(problem.objective.values)


def test_a_runner_evaluates_runwatchs_points_too():
    with ThreadPool(7) as pool:
        problem = Box(rastrigin, elementwise_runner=StarmapParallelization(pool.starmap))
        _, found = solve(watch(DE(), Everything()), problem)
    assert found.signals[0].population == 7


def test_a_wrapper_is_watched_from_outside():
    problem, algorithm = Box(sphere, half_space), AdaptiveEpsilonConstraintHandling(DE())
    result = minimize(problem, watch(algorithm, "auto"), ("n_gen", 20), seed=1)
    assert result.F[0] == report(result).best_value >= 2
    assert report(result).evaluations == len(problem.points)
    with pytest.raises(UnsupportedError, match="outer"):
        minimize(problem, AdaptiveEpsilonConstraintHandling(watch(DE())))


def test_what_cannot_be_right_is_refused():
    from pymoo.algorithms.soo.univariate.golden import GoldenSectionSearch

    with pytest.raises(UnsupportedError, match="GoldenSectionSearch"):
        watch(GoldenSectionSearch())
    with pytest.raises(UnsupportedError, match="fmin"):
        minimize(Box(sphere), watch(DE(), maximize=True), ("fmin", 2))
