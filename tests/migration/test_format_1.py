"""Pickles that runwatch 0.2.0 wrote, with the reports that it gave for them."""

import json
import pickle
import subprocess
import sys
import tarfile
from contextlib import redirect_stdout
from pathlib import Path

import cloudpickle
import pytest
from scipy.optimize import differential_evolution, rosen

from runwatch import Reason, report
from runwatch.runs import read_runs
from tests.loops import LOOPS, Loop
from tests.support import DATA, reloaded

pytestmark = pytest.mark.filterwarnings("ignore")

with tarfile.open(DATA / "format-1" / "checkpoints.tar.xz") as archive:
    FILES = {member.name: archive.extractfile(member).read() for member in archive}
REPORTS = json.loads(FILES["reports.json"])
OWN_LOOPS = LOOPS | {"third": Loop(None, lambda climber, objective: climber.climb(objective))}
UNDER_WAY = [
    name
    for name, found in REPORTS.items()
    if name.split("-")[0] in OWN_LOOPS and found["reason"] == "running"
]


def load(name):
    if name.startswith("pygmo"):
        pytest.importorskip(name)
    Path("recording.db").write_bytes(FILES["recording.db"])
    return pickle.loads(FILES[f"{name}.pickle"])


@pytest.mark.parametrize("name", [name for name in REPORTS if not name.endswith("out-of-time")])
def test_the_report_is_kept_and_the_next_checkpoint_has_todays_format(name):
    with redirect_stdout(sys.__stdout__):  # A swarm holds it, and pytest's cannot be pickled.
        old, loaded = REPORTS[name], load(name)
        twin = reloaded(loaded, cloudpickle.dumps)
    kept = "best_value", "best_x", "evaluations", "generations", "non_finite", "restarts", "reason"
    for each in loaded, twin:
        new = report(each).to_dict()
        assert {key: new[key] for key in kept} == {key: old[key] for key in kept}
        assert (new["tolerance"], new["maximize"]) == (old["tolerance"], old["maximize"])
        assert [s["message"] for s in new["signals"]] == [s["message"] for s in old["signals"]]
        assert f"{old['evaluations']:,}" in str(report(each))


@pytest.mark.parametrize("name", UNDER_WAY)
def test_a_run_carries_on(name):
    loop, optimizer = OWN_LOOPS[name.split("-")[0]], load(name)
    assert report(optimizer).budget == REPORTS[name]["budget"]
    loop.assert_carries_on(optimizer, 150)
    loop.assert_carries_on(reloaded(optimizer), 1)


@pytest.mark.parametrize("name", ["pycma", "cmaes", "third-party"])
def test_a_run_is_still_stopped(name):
    optimizer = load(name)
    OWN_LOOPS[name.split("-")[0]].go_on(optimizer, 4000)
    assert report(optimizer).reason in (Reason.CONVERGED, Reason.STUCK)


@pytest.mark.parametrize("name", ["pymoo-restarted", "pymoo-restarting"])
def test_pymoo_runs_to_the_end_of_the_budget_that_it_had(name):
    algorithm, old = load(name), REPORTS[name]
    result = algorithm.run()
    found = report(result)
    assert old["budget"] - 200 < found.evaluations == algorithm.evaluator.n_eval <= old["budget"]
    assert result.F[0] == found.best_value == algorithm.problem.evaluate(result.X)[0]


def test_nevergrad_loads_its_own_dump_and_recommends_the_best_of_all_searches():
    import nevergrad as ng

    Path("dump").write_bytes(FILES["nevergrad-restarted.pickle"])
    optimizer = ng.optimizers.TwoPointsDE.load("dump")
    optimizer.budget = optimizer.num_ask + 100
    best = optimizer.minimize(rosen)
    found, old = report(optimizer), REPORTS["nevergrad-restarted"]
    assert found.evaluations == optimizer.num_tell == old["evaluations"] + 100
    assert rosen(best.value) == found.best_value <= old["best_value"]


def test_a_record_is_continued():
    found = LOOPS["monitor"].assert_carries_on(load("monitor-recording"), 50)
    [run] = read_runs("recording.db")
    assert (run.evaluations, len(list(run.generations()))) == (found.evaluations, found.generations)


@pytest.mark.parametrize("host", ["monitor", "pymoo"])
def test_a_job_that_ran_out_of_time_goes_on(host):
    assert REPORTS[f"{host}-out-of-time"]["reason"] == "limit"
    LOOPS[host].assert_carries_on(load(f"{host}-out-of-time"), 1)


def run_pygmo(algorithm):
    import pygmo

    return algorithm.evolve(pygmo.population(pygmo.rosenbrock(2), 10, seed=1)).champion_f[0]


def run_mealpy(model):
    return model.solve(model.problem, seed=1).target.fitness


RUNS = {
    "scipy": lambda solve: solve(rosen, [(-5, 5)] * 2, maxiter=9, rng=1).fun,
    "fmin2": lambda fmin2: rosen(fmin2(rosen, [3, 3], 1, {"maxiter": 9, "verbose": -9})[0]),
    "pyswarms-cloudpickle": lambda swarm: swarm.optimize(lambda x: rosen(x.T), 9, verbose=False)[0],
    "callback": lambda hook: (
        differential_evolution(rosen, [(-5, 5)] * 2, maxiter=9, callback=hook, polish=False).fun
    ),
    "pygmo": run_pygmo,
    "mealpy": run_mealpy,
}


@pytest.mark.parametrize("name", RUNS)
def test_what_is_watched_call_by_call_is_still_watched(name):
    watched = load(name)
    assert RUNS[name](watched) == report(watched).best_value != REPORTS[name]["best_value"]


def test_only_an_old_pickle_loads_the_migration_and_it_needs_no_other_import():
    Path("old").write_bytes(FILES["monitor.pickle"])
    script = "import pickle, sys; {}; print('runwatch.migration' in sys.modules)"
    for code, expected in {
        "import runwatch; pickle.loads(pickle.dumps(runwatch.Monitor()))": "False",
        "pickle.load(open('old', 'rb')).update([1, 2])": "True",
    }.items():
        output = subprocess.check_output([sys.executable, "-c", script.format(code)], text=True)
        assert output.strip() == expected
