import pickle
import time

import mealpy
import numpy as np
import pytest

from runwatch import Reason, UnsupportedError, report, watch
from tests.adapters.support import ADAPTIVE, CAUTIOUS, Smaller, Visited, near
from tests.support import At, Logged, rastrigin, sphere

pytestmark = pytest.mark.filterwarnings("ignore")

SAMPLE = """
    JADE L_SHADE OriginalTLO OriginalTS OriginalMVO LDW_PSO OriginalGWO OriginalWOA OriginalABC
    EliteMultiGA OriginalHS OriginalSA OriginalAEO OriginalCSA OriginalES CMA_ES OriginalICA
    OriginalSCA OriginalBBO OriginalACOR OriginalFROFI
""".split()  # noqa: SIM905


def problem(objective, dimension=2, **others):
    bounds = mealpy.FloatVar([-5.0] * dimension, [5.0] * dimension)
    return {"obj_func": objective, "bounds": bounds, "log_to": None} | others


def new(name, epoch, pop_size=20):
    families = (family for family in vars(mealpy).values() if hasattr(family, name))
    return getattr(next(families), name)(epoch=epoch, pop_size=pop_size)


def solve(name, policy, epoch=8):
    np.random.seed(0)  # Some draw from scipy.stats.
    objective, model = Logged(rastrigin), new(name, epoch, 20 if name != "OriginalTS" else 2)
    best = (watch(model, policy) if policy else model).solve(problem(objective), seed=0)
    if policy:
        found = report(model)
        assert (found.evaluations, found.notes) == (len(objective.values), ())
        assert found.evaluations <= found.budget
        assert found.best_value == min(objective.values) == rastrigin(found.best_x)
    if policy not in (None, "observe"):
        assert best.target.fitness == found.best_value == rastrigin(best.solution)
    return objective.values, policy and found


@pytest.mark.parametrize("name", SAMPLE)
def test_each_optimizer_keeps_the_contract(name):
    values, _ = solve(name, None)
    assert solve(name, "observe")[0] == values
    stopped, _ = solve(name, "stop")
    assert stopped == values[: len(stopped)]
    assert solve(name, "auto")[1].budget == pytest.approx(len(values), rel=0.5)
    assert solve(name, ADAPTIVE)[1].signals[0].taken
    _, found = solve(name, At("restart", len(values) // 4, population=45))
    assert [signal.taken for signal in found.signals] == [True]


def test_constraints_are_refused_before_any_evaluation():
    objective = Logged(sphere)
    with pytest.raises(UnsupportedError, match="constraints"):
        watch(new("OriginalFROFI", 5)).solve(problem(objective, constraints=lambda x: [1 - x[0]]))
    assert not objective.values


@pytest.mark.parametrize("name", ["OriginalTLO", "OriginalTS"])
def test_the_budget_comes_from_the_measured_cost_of_an_epoch(name):
    class Budgets(list):
        def decide(self, run):
            self.append(run.budget)

    budgets = Budgets()
    values, _ = solve(name, [budgets], 30)
    assert budgets[0] == pytest.approx(len(values), rel=0.05)
    assert budgets[-1] == len(values)


@pytest.mark.parametrize(("name", "applied"), [("OriginalDE", 25), ("OriginalGWO", 20)])
def test_a_size_is_applied_as_reported_and_handed_back(name, applied):
    model = watch(new(name, 20, 10), At("restart", 50, population=25))
    model.solve(problem(sphere), seed=0)
    assert report(model).signals[0].population == len(model.pop) == applied
    assert model.pop_size == 10


@pytest.mark.parametrize(
    ("name", "policy"), [("OriginalMVO", "auto"), ("LDW_PSO", "auto"), ("LDW_PSO", "restart")]
)
def test_a_schedule_is_neither_restarted_nor_cut(name, policy):
    def best(attach):
        model = attach(new(name, 300, 15))
        return model.solve(problem(lambda x: float(x @ x), 5), seed=0).target.fitness

    assert best(lambda model: watch(model, policy)) <= max(best(lambda model: model), 1e-6)


def test_a_schedule_fits_what_is_left_after_a_restart():
    class Noting(mealpy.GWO.OriginalGWO):
        def evolve(self, epoch):
            epochs.append(epoch)
            super().evolve(epoch)

    epochs = []
    watch(Noting(epoch=40, pop_size=10), At("restart", 210)).solve(problem(sphere), seed=0)
    assert epochs == [*range(1, 21), *range(4, 41, 2)]


@pytest.mark.parametrize("policy", [At("restart", *range(30, 10**5, 30)), ADAPTIVE])
def test_the_users_termination_holds_while_runwatch_steers(policy):
    def slow(x):
        time.sleep(1e-3)
        return 1.0

    for rule, most in [({"max_time": 0.1}, 110), ({"max_early_stop": 5}, 70), ({"max_fe": 95}, 95)]:
        model = watch(new("OriginalDE", 1000, 10), policy)
        model.solve(problem(slow), termination=rule, seed=0)
        found = report(model)
        assert found.reason is (Reason.BUDGET if "max_fe" in rule else Reason.HOST)
        assert found.evaluations == model.nfe_counter <= most
        assert len(model.history.list_global_best_fit) == found.generations


@pytest.mark.parametrize("mode", ["swarm", "thread", "process"])
def test_every_mode_is_counted_and_steered(mode, tmp_path):
    model = watch(new("OriginalTLO", 2, 10), ["refine", CAUTIOUS])
    calls = Tally(tmp_path / "calls")
    best = model.solve(problem(calls), mode, seed=0)
    assert report(model).evaluations == calls.path.stat().st_size <= 50
    assert best.target.fitness == report(model).best_value < 1.001


class Tally:
    def __init__(self, path):
        self.path = path

    def __call__(self, x):
        with self.path.open("a") as file:
            file.write(".")
        return sphere(x)


def test_runwatchs_points_keep_to_each_kind_of_variable():
    objective, model = Visited(), watch(new("OriginalPSO", 30), [Smaller(8), ADAPTIVE, "refine"])
    bounds = [mealpy.IntegerVar(-5, 5), mealpy.StringVar(tuple("abc")), mealpy.FloatVar(-5.0, 5.0)]
    model.solve(problem(objective, bounds=bounds), seed=0)
    steered = np.array(objective.points[16:])
    assert len(objective.points) > 600
    assert set(steered[:, 0]) <= set(range(-5, 6))
    assert set(steered[:, 1]) <= {0, 1, 2}
    assert report(pickle.loads(pickle.dumps(model))).evaluations == len(objective.points)


def test_permutations_are_restarted_and_never_refined():
    objective = Visited()
    model = watch(new("OriginalDE", 10), [At("restart", 60), "refine"])
    model.solve(problem(objective, bounds=mealpy.PermutationVar([*range(5)])), seed=0)
    assert report(model).restarts == len(report(model).signals) == 1
    assert (np.sort(objective.points) == range(5)).all()


def test_near_restarts_with_integers():
    objective, model = Visited(), near(mealpy.DE.OriginalDE(epoch=40, pop_size=10, wf=0.7))
    bounds = [mealpy.IntegerVar(-5, 5), mealpy.FloatVar(-5.0, 5.0)]
    model.solve(problem(lambda x: objective([round(x[0]), x[1]]), bounds=bounds), seed=0)
    assert objective.distance_after_restart(report(model)) < 0.02


def test_new_parameters_and_the_copies_of_a_tuner_stay_watched():
    objective, model = Logged(rastrigin), watch(new("OriginalDE", 50), budget=100)
    model.set_parameters({"wf": 0.6})
    model.solve(problem(objective), seed=0)
    assert model.wf == 0.6
    assert len(objective.values) == report(model).evaluations == 100
    tuner = mealpy.Tuner(model, {"wf": [0.5, 0.7]})
    tuner.execute(problem(objective), n_trials=1, verbose=False)
    assert len(objective.values) == 300


@pytest.mark.parametrize("name", ["OriginalNelderMead", "OriginalSAMSO", "OriginalL2SMEA"])
def test_a_size_that_comes_from_the_problem(name):
    kind, seen = mealpy.get_all_optimizers(verbose=False)[name], []
    for policy in None, "observe", At("restart", 5, population=200):
        objective, model = Logged(rastrigin), kind(epoch=6)
        (watch(model, policy) if policy else model).solve(problem(objective), seed=0)
        seen.append(objective.values)
    assert seen[0] == seen[1]
    assert (report(model).evaluations, report(model).notes) == (len(seen[2]), ())


def test_several_tasks_are_refused():
    with pytest.raises(UnsupportedError, match="several tasks"):
        watch(new("OriginalMFEAII", 5))
