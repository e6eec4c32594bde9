"""What the real libraries print and save."""

import json
import logging
import random
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import basinhopping, differential_evolution

from runwatch import RunFileError
from runwatch.runs import read_runs, replay
from tests.support import Logged, generations, rastrigin, sphere

pytestmark = pytest.mark.filterwarnings("ignore")


def replayed(text, maximize=None):
    Path("job.log").write_text(text)
    [run] = read_runs("job.log", maximize)
    return replay(run)


def test_scipys_display(capsys):
    result = differential_evolution(sphere, [(-5, 5)] * 2, disp=True, polish=False, rng=0)
    found = replayed(capsys.readouterr().out)
    assert (found.best_value, found.generations) == (result.fun, result.nit)
    assert read_runs("job.log")[0].kind == "de"
    result = basinhopping(rastrigin, [4, 4], niter=8, disp=True, rng=0)
    found = replayed(capsys.readouterr().out)
    assert (found.best_value, found.generations) == (pytest.approx(result.fun, rel=1e-5), 8)


@pytest.mark.parametrize(("algorithm", "problem"), [("GA", "g6"), ("PSO", "sphere")])
def test_pymoos_display(algorithm, problem, capsys):
    from pymoo.algorithms.soo.nonconvex import ga, pso
    from pymoo.optimize import minimize
    from pymoo.problems import get_problem

    solver = {"GA": ga.GA, "PSO": pso.PSO}[algorithm](pop_size=20)
    result = minimize(get_problem(problem), solver, ("n_gen", 25), seed=1, verbose=True)
    found = replayed(capsys.readouterr().out)
    assert found.best_value == pytest.approx(result.F[0], rel=1e-5)
    assert (found.evaluations, found.generations, found.violation) == (500, 25, 0)


def test_several_objectives_are_refused(capsys):
    import optuna
    from pymoo.algorithms.moo.nsga2 import NSGA2
    from pymoo.optimize import minimize
    from pymoo.problems import get_problem

    minimize(get_problem("zdt1"), NSGA2(10), ("n_gen", 2), verbose=True)
    study = optuna.create_study(directions=["minimize"] * 2)
    study.optimize(lambda trial: (1, 2), 2)
    for text in capsys.readouterr().out, study.trials_dataframe().to_csv():
        with pytest.raises(RunFileError, match="several objectives"):
            replayed(text)


def test_pycmas_display_over_restarts(capsys):
    import cma

    objective = Logged(rastrigin)
    options = {"seed": 1, "verb_disp": 1, "verb_log": 0, "maxiter": 20, "eval_final_mean": False}
    cma.fmin2(objective, [3, 3], 1, options, restarts=1)
    found = replayed(capsys.readouterr().out)
    assert found.best_value == pytest.approx(min(objective.values), rel=1e-14)
    assert (found.evaluations, found.generations) == (len(objective.values), 40)


@pytest.mark.parametrize("start", [3, -3])
def test_pycmas_folder_with_constraints(start):
    import cma

    objective, options = Logged(lambda x: float(x @ x)), {"seed": 1, "verb_disp": 0, "maxiter": 60}
    _, strategy = cma.fmin2(objective, [start] * 2, 1, options, constraints=lambda x: [1 - x[0]])
    [found] = map(replay, read_runs("outcmaes"))
    assert min(objective.values) < 1 <= found.best_value == strategy.best_feasible.f
    assert found.evaluations == 360


@pytest.mark.parametrize("maximize", [False, True])
def test_deaps_logbook(maximize, capsys):
    from deap import algorithms, base, tools

    class Fitness(base.Fitness):
        weights = (1.0 if maximize else -1.0,)

    class Bits(list):
        def __init__(self, bits):
            super().__init__(bits)
            self.fitness = Fitness()

    random.seed(0)
    ones, toolbox = Logged(sum), base.Toolbox()
    toolbox.register("evaluate", lambda bits: (ones(bits),))
    toolbox.register("mate", tools.cxTwoPoint)
    toolbox.register("mutate", tools.mutFlipBit, indpb=0.05)
    toolbox.register("select", tools.selTournament, tournsize=3)
    statistics = tools.Statistics(lambda bits: bits.fitness.values)
    for name, function in {"avg": np.mean, "min": np.min, "max": np.max}.items():
        statistics.register(name, function)
    population = [Bits(random.choices([0, 1], k=30)) for _ in range(40)]
    algorithms.eaSimple(population, toolbox, 0.5, 0.2, 12, statistics)
    text = capsys.readouterr().out
    found = replayed(text, maximize or None)
    assert found.best_value == (max if maximize else min)(ones.values)
    assert (found.evaluations, found.generations) == (len(ones.values), 13)
    if maximize:
        with pytest.raises(RunFileError, match="--maximize or --minimize"):
            replayed(text)


def test_mealpys_log(caplog):
    import mealpy

    bounds = mealpy.FloatVar(lb=[-5] * 2, ub=[5] * 2)
    problem = {"obj_func": sphere, "bounds": bounds}
    solver = mealpy.PSO.OriginalPSO(epoch=15, pop_size=10)
    caplog.set_level(logging.INFO)
    best = solver.solve(problem, seed=1)
    found = replayed(caplog.text)
    assert (found.best_value, found.generations) == (best.target.fitness, 15)


def test_optunas_storage_and_table_with_constraints_and_a_metric_name():
    import optuna

    def objective(trial):
        x = trial.suggest_float("x", -5, 5)
        trial.set_user_attr("note", "two\nlines")
        return -x * x

    def sampler():
        return optuna.samplers.TPESampler(
            seed=0, constraints_func=lambda trial: [np.float64(2 - trial.params["x"]), -1]
        )

    study = optuna.create_study(
        storage="sqlite:///study.db", direction="maximize", sampler=sampler()
    )
    study.set_metric_names(["yield"])
    study.optimize(objective, 12)
    study.ask()
    best = max(t.value for t in study.trials[:-1] if t.params["x"] >= 2)
    assert best < max(t.value for t in study.trials[:-1])
    [stored] = map(replay, read_runs("study.db"))
    # A study in memory keeps the constraints as they were given, and its table has their `repr`.
    in_memory = optuna.create_study(direction="maximize", sampler=sampler())
    in_memory.optimize(objective, 12)
    tables = (each.trials_dataframe().to_csv() for each in (study, in_memory))
    for found in stored, *(replayed(table, maximize=True) for table in tables):
        assert (found.best_value, found.evaluations, found.maximize) == (best, 12, True)


def test_optunas_other_tables_keep_their_constraints_or_are_refused():
    optuna = pytest.importorskip("optuna", minversion="5")

    def objective(trial):
        x = trial.suggest_float("x", -5, 5)
        trial.set_constraint("low", 2 - x)
        return x * x

    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    study.optimize(objective, 20)
    table = study.trials_dataframe(("number", "value", "constraints", "state"))
    assert replayed(table.to_csv()).best_value == study.best_value > table["value"].min()
    for separator in ",;\t":
        with pytest.raises(RunFileError, match="multi_index"):
            replayed(study.trials_dataframe(multi_index=True).to_csv(sep=separator))
    table = study.trials_dataframe(("number", "value", "constraints", "state"), multi_index=True)
    assert replayed(table.to_csv(sep=";")).best_value == study.best_value


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("Finished with value: {0}, and the best has value: {0}", "--pattern"),
        ("loss={0} cost={0}", "--value-column loss or cost"),
    ],
)
def test_the_advice_for_ambiguous_fields_can_be_followed(line, advice):
    with pytest.raises(RunFileError, match=advice):
        replayed("".join(f"{line.format(9 - step)}\n" for step in range(9)))


def test_nevergrads_logger_reordered_and_cut():
    import nevergrad as ng

    objective, optimizer = Logged(), ng.optimizers.DE(2, 40)
    optimizer.register_callback("tell", ng.callbacks.ParametersLogger("log.json"))
    optimizer.minimize(objective)
    entries = map(json.loads, Path("log.json").read_text().splitlines())
    found = replayed("\n".join(json.dumps(dict(reversed(e.items()))) for e in entries)[:-30])
    assert (found.evaluations, found.best_value) == (39, min(objective.values[:39]))
    assert "Line 40 has no end" in found.notes[-1]


def test_optunas_trials():
    import optuna

    def objective(trial):
        x = trial.suggest_float("x", -5, 5)
        if trial.number % 4 == 0:
            trial.report(99, 0)
            raise optuna.TrialPruned
        return -sphere([x])

    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler(0))
    study.optimize(objective, 40)
    study.ask()
    found = replayed(study.trials_dataframe().to_csv(), maximize=True)
    assert (found.best_value, found.evaluations) == (study.best_value, 30)


def test_nevergrads_logger_with_two_runs():
    import nevergrad as ng

    objectives = Logged(), Logged(lambda x: np.nan if x[0] > 1 else sphere(x))
    for objective, budget in zip(objectives, (70, 45), strict=True):
        optimizer = ng.optimizers.DE(2, budget)
        optimizer.register_callback("tell", ng.callbacks.ParametersLogger("log.json"))
        optimizer.minimize(objective)
    found = [replay(run) for run in read_runs("log.json")]
    assert [(f.evaluations, f.best_value) for f in found] == [
        (len(o.values), np.nanmin(o.values)) for o in objectives
    ]


def test_pycmas_folder():
    import cma

    strategy = cma.CMAEvolutionStrategy([3] * 4, 1, {"seed": 1, "verb_disp": 0}).optimize(sphere)
    [found] = map(replay, read_runs("outcmaes"))
    assert found.evaluations == strategy.countevals
    assert found.best_value == pytest.approx(strategy.result.fbest, rel=1e-14)


def test_iohprofiler_whose_last_row_is_not_the_best():
    import ioh

    problem, logger, bests = ioh.get_problem(1, 1, 2), ioh.logger.Analyzer(folder_name="ioh"), []
    problem.attach_logger(logger)
    for _ in range(2):
        generations(300, problem, dimension=2, size=10)
        problem([5, 5])
        bests.append(problem.state.current_best.y - problem.optimum.y)
        problem.reset()
    logger.close()
    found = [replay(run, kind="de") for run in read_runs("ioh")]
    assert [f.evaluations for f in found] == [3011, 3011]
    assert [f.best_value for f in found] == pytest.approx(bests, abs=1e-9)
    # The log holds only improvements, and the stop falls into the long gap after the last.
    assert all(500 < f.would_stop.evaluations < 3000 for f in found)
