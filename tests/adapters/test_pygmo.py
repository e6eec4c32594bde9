import copy
import pickle

import numpy as np
import pytest

from runwatch import Reason, Stop, UnsupportedError, report, watch
from tests.adapters.support import CAUTIOUS, ToTheEnd
from tests.support import At, Logged, rastrigin, sphere

pygmo = pytest.importorskip("pygmo")
pytestmark = pytest.mark.filterwarnings("ignore")

KINDS = "de", "sade", "de1220", "pso", "pso_gen", "cmaes", "xnes", "sga"
REFUSED = (
    *("gaco", "gwo", "ihs", "sea", "bee_colony", "simulated_annealing", "compass_search"),
    *("mbh", "cstrs_self_adaptive", "nlopt", "scipy_optimize", "nsga2"),
)
EVERY_ACTION = [
    At("refine", 30, centre=(1.0, 1.0, 1.0)),
    At("restart", 150, population=15),
    At("retune", 250, settings={"control": "adaptive"}),
    ToTheEnd(),
]


class Box:
    def __init__(self, objective, whole=0):
        self.objective, self.whole = objective, whole

    def fitness(self, x):
        return [self.objective(x)]

    def get_bounds(self):
        return [-5] * 3, [5] * 3

    def get_nix(self):
        return self.whole


def new(kind, gen=30, **settings):
    return pygmo.algorithm(getattr(pygmo, kind)(gen=gen, seed=3, **settings))


def population(problem, size=9):
    return pygmo.population(problem, size, seed=3)


def state_of(pop):
    parts = pop.get_x(), pop.get_f(), pop.get_ID()
    champion = () if pop.problem.is_stochastic() else (pop.champion_x, pop.champion_f)
    return [np.asarray(part).tolist() for part in (*parts, *champion)], pop.problem.get_fevals()


def terraces(x):
    return float(np.round(x @ x))


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        *((kind, {}) for kind in KINDS),
        *((kind, {"gen": 1, "memory": True}) for kind in KINDS[1:-1]),
        ("de", {"F": 1 / 3, "ftol": 5.0}),
        ("de1220", {"allowed_variants": [1, 7, 13], "variant_adptv": 2}),
    ],
)
def test_observing_is_identical_over_calls_with_seeds_and_logs(kind, settings, capfd):
    def history(algorithm):
        algorithm.set_verbosity(4)
        pop, states = population(Box(terraces)), []
        for call in range(5):
            if call == 3:
                algorithm.set_seed(11)
            pop = algorithm.evolve(pop)
            states.append((state_of(pop), algorithm.extract(getattr(pygmo, kind)).get_log()))
        return states, capfd.readouterr().out

    watched = watch(new(kind, **settings), "observe")
    observed = history(watched)
    assert observed == history(new(kind, **settings))
    assert report(watched).evaluations == observed[0][-1][0][1]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("policy", ["stop", "auto", EVERY_ACTION], ids=["stop", "auto", "all"])
def test_every_algorithm_keeps_the_best_point_the_counts_and_the_budget(kind, policy):
    objective = Logged(rastrigin)
    algorithm, first = watch(new(kind, 50), policy), population(Box(objective), 10)
    pop, found = algorithm.evolve(first), report(algorithm)
    assert found.notes == ()
    assert pop.champion_f[0] == found.best_value == min(objective.values)
    assert rastrigin(pop.champion_x) == found.best_value
    assert pop.problem.get_fevals() == found.evaluations == len(objective.values) <= 510
    assert list(map(rastrigin, pop.get_x())) == pop.get_f()[:, 0].tolist()
    assert (pop.get_ID() == first.get_ID()).all()
    assert policy is not EVERY_ACTION or [s.taken for s in found.signals[:3]] == [True] * 3


@pytest.mark.parametrize("kind", KINDS)
def test_a_stop_returns_the_population_that_pygmo_had(kind):
    algorithm = watch(new(kind, 100), At("stop", 90))
    stopped, plain = algorithm.evolve(population(Box(sphere))), population(Box(sphere))
    plain = new(kind, 9).evolve(plain)
    assert sorted(stopped.get_f()[:, 0]) == sorted(plain.get_f()[:, 0])
    assert stopped.champion_f == plain.champion_f


@pytest.mark.parametrize("kind", REFUSED)
def test_other_algorithms_are_refused_by_name(kind):
    algorithm = pygmo.algorithm(getattr(pygmo, kind)())
    with pytest.raises(UnsupportedError) as refusal:
        watch(algorithm)
    assert algorithm.get_name() in str(refusal.value)


@pytest.mark.parametrize("problem", [pygmo.zdt(), pygmo.hock_schittkowski_71()])
def test_objectives_and_constraints_that_it_cannot_follow_are_refused(problem):
    with pytest.raises(UnsupportedError, match="one objective"):
        watch(new("de")).evolve(population(problem))


@pytest.mark.parametrize("policy", ["stop", [At("restart", 50), CAUTIOUS], EVERY_ACTION[2:]])
def test_the_users_tolerance_holds(policy):
    algorithm = watch(new("sade", 500, ftol=0.5), policy)
    algorithm.evolve(population(Box(sphere)))
    assert "ftol" in report(algorithm).message
    assert report(algorithm).evaluations < 1000


def test_an_algorithm_that_has_evolved_can_be_watched():
    algorithm = new("sade", 5, memory=True)
    pop = algorithm.evolve(population(Box(lambda x: 1e-9 * sphere(x))))
    watched = watch(algorithm, [At("restart", 18), CAUTIOUS])
    assert watched.evolve(pop).problem.get_fevals() == pop.problem.get_fevals() + 45
    assert report(watched).restarts == 1


def test_a_budget_holds_over_calls_and_checkpoints():
    algorithm, pop = watch(new("cmaes", 2, memory=True), budget=100), population(Box(sphere))
    for _ in range(10):
        algorithm, pop = pickle.loads(pickle.dumps((algorithm, algorithm.evolve(pop))))
    assert pop.problem.get_fevals() == report(copy.deepcopy(algorithm)).evaluations == 99


def test_the_report_comes_back_from_an_island():
    algorithm = watch(new("sade", 500), Stop(atol=1e-3))
    home = pygmo.mp_island(use_pool=False)
    island = pygmo.island(algo=algorithm, pop=population(pygmo.rosenbrock(2), 20), udi=home)
    island.evolve()
    island.wait_check()
    found, pop = report(island.get_algorithm()), island.get_population()
    assert found.reason is Reason.CONVERGED
    assert (found.evaluations, found.best_value) == (pop.problem.get_fevals(), pop.champion_f[0])


@pytest.mark.parametrize("kind", ["pso_gen", "cmaes", "xnes", "sga"])
def test_stochastic_problems(kind):
    first = population(pygmo.inventory(3, 5, 1), 10)
    plain, observer = new(kind).evolve(first), watch(new(kind), "observe")
    assert state_of(observer.evolve(first)) == state_of(plain)
    assert report(observer).budget == plain.problem.get_fevals()
    for policy in ("auto", [At("restart", 100, population=12), CAUTIOUS]):
        algorithm = watch(new(kind), policy)
        spent = algorithm.evolve(first).problem.get_fevals()
        assert report(algorithm).evaluations == spent <= plain.problem.get_fevals()
        assert report(algorithm).notes == ()


def test_whole_numbers_stay_whole():
    points = []
    algorithm = watch(new("sga", 50), EVERY_ACTION)
    algorithm.evolve(population(Box(lambda x: points.append(x) or sphere(x - 0.3), whole=2)))
    assert not (np.array(points)[:, 1:] % 1).any()


@pytest.mark.parametrize("evaluator", [pygmo.thread_bfe, pygmo.default_bfe])
def test_a_batch_evaluator_is_kept(evaluator):
    def evolved(attach):
        swarm = pygmo.pso_gen(gen=50, seed=3)
        swarm.set_bfe(pygmo.bfe(evaluator()))
        algorithm = attach(pygmo.algorithm(swarm))
        return algorithm, algorithm.evolve(population(pygmo.rosenbrock(3)))

    _, observed = evolved(lambda algorithm: watch(algorithm, "observe"))
    assert state_of(observed) == state_of(evolved(lambda algorithm: algorithm)[1])
    algorithm, pop = evolved(lambda algorithm: watch(algorithm, EVERY_ACTION))
    assert report(algorithm).evaluations == pop.problem.get_fevals() <= 459
    assert report(algorithm).notes == ()
