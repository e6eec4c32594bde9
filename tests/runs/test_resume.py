"""The same script again carries on where it ended, and never takes a value that no longer holds."""

import json
import os
import pickle
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Thread

import lmfit
import numpy as np
import pytest
import scipy.optimize
from scipy.optimize import differential_evolution

import runwatch
from runwatch import Limit, Monitor, RunwatchError, UnsupportedError, report, watch
from runwatch.runs import read_runs
from runwatch.runs.resume import values
from runwatch.runs.resume.choice import USES
from runwatch.runs.resume.fingerprint import Fingerprint
from runwatch.runs.resume.inputs import UNSEEN, observed
from tests.support import DATA, ROOT, Interrupted, Metered, rastrigin, same_runs, sphere

BOX = [(-5, 5)] * 2
CAUTIOUS = runwatch.Stop(risk=0.001)
"""It lets these short runs go to their end, so that their costs are known."""


@pytest.fixture(autouse=True)
def _as_in_a_new_process():
    USES.clear()


def solve(function, policy=CAUTIOUS, *, path="job.db", resume=True, bounds=BOX, **options):
    options = {"rng": 1, "popsize": 5, "maxiter": 9, "polish": False} | options
    watched = watch(differential_evolution, policy, record=path, resume=resume)
    return watched(function, bounds, **options)


def plainly(function, *args, **options):
    return solve(function, *args, path="whole.db", resume=False, **options)


def interrupt(function, at=45, *args, **options):
    with pytest.raises(Interrupted):
        solve(Metered(function, at), *args, **options)
    USES.clear()


def carry_on(function, *args, **options):
    """The result, the calls that it cost, and its notes."""
    result = solve(metered := Metered(function), *args, **options)
    return result, metered.calls, " ".join(report(result).notes)


def defined(source, **variables):
    """The function `f` of a script."""
    exec(source, variables := {"np": np, "os": os, "subprocess": subprocess} | variables)
    return variables["f"]


SCRIPT = """
import os, sys, time
import numpy as np
from scipy.optimize import differential_evolution
from runwatch import watch

def f(x):
    with open("paid.txt", "a") as paid:
        paid.write(x.tobytes().hex() + "\\n")
    while os.path.exists("gate") and os.path.getsize("paid.txt") > 33 * 54:
        time.sleep(0.01)
    return float(np.sum(x * x + 10 - 10 * np.cos(2 * np.pi * x))) + 1

if __name__ == "__main__":
    import multiprocessing
    multiprocessing.set_start_method("fork")
    solve = watch(differential_evolution, sys.argv[1], record="job.db", resume=True)
    options = dict(rng=1, popsize=10, maxiter=5, updating="deferred", workers=int(sys.argv[2]))
    print(solve(f, [(-5, 5)] * 2, **options).runwatch.to_dict()["notes"])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="kills a group of processes")
@pytest.mark.parametrize(("policy", "workers"), [("auto", 1), ("stop", 3)])
def test_kill_costs_only_the_evaluations_in_flight(policy, workers, monkeypatch):
    """With workers, the kill comes when 14 of a generation's 20 have finished."""
    Path("script.py").write_text(SCRIPT)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    Path("gate").touch()
    (paid := Path("paid.txt")).touch()
    command = [sys.executable, "script.py", policy, str(workers)]
    options = {"popsize": 10, "maxiter": 5, "updating": "deferred", "polish": True}
    with subprocess.Popen(command, start_new_session=True) as process:
        try:
            while len(paid.read_text().split()) < 54 + workers and process.poll() is None:
                time.sleep(0.02)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
    Path("gate").unlink()
    notes = subprocess.check_output(command, text=True)
    whole = plainly(rastrigin, policy, **options)
    assert len(paid.read_text().split()) == whole.nfev + workers
    assert "changed" not in notes
    same_runs(read_runs("job.db"), read_runs("whole.db"))
    assert list(Path().glob("job.db-*")) == []


def test_a_torn_spool_costs_only_its_last_entry(monkeypatch):
    with monkeypatch.context() as killed:
        killed.setattr("runwatch.runs.resume.jobs.Job.release", lambda job: job._unlock())
        killed.setattr("runwatch.runs.resume.memory._SECONDS_BETWEEN_SAVES", 1e9)
        interrupt(sphere)
    [spool] = Path().glob("job.db-*/*.jsonl")
    spool.write_bytes(spool.read_bytes()[:-9])
    assert carry_on(sphere)[1] == 100 - 44


def test_equal_points_that_workers_have_finished_are_each_kept():
    def dying(task, points):
        for point in points[:4]:
            pickle.loads(pickle.dumps(task))(point)
        raise Interrupted

    options = {"init": [[1, 2]] * 3 + [[3, 4], [0, 1]], "updating": "deferred", "maxiter": 0}
    with pytest.raises(Interrupted):
        solve(Metered(), workers=dying, **options)
    assert carry_on(sphere, **options)[1] == 1


def test_a_larger_budget_goes_on_and_a_finished_run_costs_nothing():
    assert [carry_on(rastrigin, "observe", maxiter=n)[1] for n in (4, 9, 9)] == [50, 50, 0]
    plainly(rastrigin, "observe")
    same_runs(read_runs("job.db"), read_runs("whole.db"))


def test_an_interrupt_while_catching_up_leaves_the_old_record():
    def leave(intermediate_result):
        raise Interrupted

    solve(sphere)
    USES.clear()
    with pytest.raises(Interrupted):
        solve(sphere, callback=leave)
    assert [run.evaluations for run in read_runs("job.db")] == [100]


def test_a_time_limit_ends_a_job_and_the_next_has_that_time_again():
    def slow(x):
        time.sleep(0.003)
        return rastrigin(x)

    def dawdle(intermediate_result):
        time.sleep(0.02)

    paid = []
    while sum(paid) < 100:
        paid.append(carry_on(slow, Limit(seconds=0.06), callback=dawdle, tol=0)[1])
        assert paid[-1]
    assert (sum(paid), len(read_runs("job.db"))) == (100, 1)
    assert len(paid) > 1


def test_a_script_of_several_runs(caplog):
    def script(run, fails_at=None):
        Metered(sphere, fails_at)
        for weight, options in [(1, {}), (2, {}), (1, {"rng": 2}), (1, {"mutation": 0.3})]:
            objective = object.__new__(Metered)
            objective.function = partial(lambda x, weight: weight * rastrigin(x), weight=weight)
            run(objective, **options)
        run(objective, "observe", mutation=0.3, maxiter=7)
        return objective.calls

    script(plainly)
    with pytest.raises(Interrupted):
        script(solve, 250)
    for cost in (150, 0):
        USES.clear()
        assert script(solve) == cost
        same_runs(read_runs("job.db"), read_runs("whole.db"))
    assert "WARNING" not in caplog.text


def test_a_run_under_way_is_not_joined_but_others_share_its_file():
    def meanwhile(intermediate_result):
        with pytest.raises(RunwatchError, match="already going on"):
            solve(sphere)
        others.extend(solve(*each) for each in [(rastrigin,), (sphere, "observe")])
        return True

    others = []
    solve(sphere, callback=meanwhile)
    assert [report(each).notes for each in others] == [(), ()]
    assert sorted(run.evaluations for run in read_runs("job.db")) == [20, 100, 100]


def write_data(version):
    Path("data").mkdir(exist_ok=True)
    Path("data/1.txt").write_text(str(version))


SQUARES = "def f(x): return float(x @ x)"
MODEL = """
class Model:
    def __init__(self): self.scale = np.full(2, {})
    def __call__(self, x): return self.loss(x)
    def loss(self, x): return float(self.scale @ x**2)
f = Model()
"""
CHANGES = {
    "the code of f changed": lambda v: defined(f"{SQUARES} + {v}"),
    "the code of g changed": lambda v: defined(f"def g(): return {v}\n{SQUARES} + g()"),
    "shift was 1 and is 2": lambda v: defined(f"{SQUARES} + shift", shift=v),
    "table changed": lambda v: defined(f"{SQUARES} + table['y'][0]", table={"y": np.full(9, v)}),
    "function.scale changed": lambda v: defined(MODEL.format(v)),
    "$SHIFT changed": lambda v: (
        os.environ.update(SHIFT=str(v)) or defined(f"{SQUARES} + int(os.environ['SHIFT'])")
    ),
    "1.txt changed": lambda v: (
        write_data(v) or defined(f"{SQUARES} + np.loadtxt(f'data/{{len(x) - 1}}.txt')")
    ),
    "job.db: the objective returns": lambda v: (
        write_data(v) or defined(f"{SQUARES} + int(subprocess.getoutput('cat data/*'))")
    ),
}


@pytest.mark.parametrize("said", CHANGES)
def test_a_changed_objective_is_named_and_gives_no_stale_value(said, caplog, monkeypatch):
    monkeypatch.setenv("SHIFT", "0")
    interrupt(CHANGES[said](1), 12, maxiter=1)
    result, calls, notes = carry_on(CHANGES[said](2), maxiter=1)
    assert said in notes
    assert notes in caplog.text
    assert calls <= 21
    assert result.fun == plainly(CHANGES[said](2), maxiter=1).fun
    USES.clear()
    assert carry_on(CHANGES[said](1), maxiter=1)[1] <= 10, "undoing it carries the old run on"


@dataclass
class Shifted:
    shift: float

    def __call__(self, x):
        return x @ x + self.shift


def test_annotations_leave_no_doubt_about_an_objective():
    assert UNSEEN not in Fingerprint({"objective": Shifted(1.0)}).parts


def test_what_a_thread_reads_leaves_a_doubt():
    assert observed(Thread().start, set())[1] == {UNSEEN: ""}


def test_changed_args_are_seen():
    interrupt(np.dot, args=([1, 2],))
    assert "args changed" in carry_on(np.dot, args=([1, 3],))[2]


def test_a_change_that_only_some_points_feel_is_found_at_the_extremes():
    source = f"{SQUARES} + weight * (x @ x > 25)"
    interrupt(defined(source, weight=10))
    assert read_runs("job.db")[0].evaluations == 45
    with pytest.raises(RunwatchError, match="weight was 10 and is 20"):
        carry_on(defined(source, weight=20))
    assert carry_on(defined(source, weight=20))[1] == 100


def test_a_harmless_change_is_checked_once_and_comments_are_none():
    interrupt(defined(SQUARES))
    assert carry_on(defined(f"# Now with a comment.\n\n{SQUARES}"))[1] == 55
    for cost, is_said in (3, True), (0, False):
        USES.clear()
        _, calls, notes = carry_on(defined(f"{SQUARES} + 0"))
        assert (calls, "the code of f changed, but" in notes) == (cost, is_said)


def test_an_objective_that_counts_its_calls_is_still_the_same_in_one_process():
    function = defined("def f(x): seen.append(x); return float(x @ x)", seen=(seen := []))
    assert solve(function).fun == solve(function).fun
    assert (len(seen), len(read_runs("job.db"))) == (103, 1)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"bounds": [(-4, 5)] * 2}, "bounds changed"),
        ({"rng": 2}, "seed changed"),
        ({"recombination": 0.2}, "CR was 0.7 and is 0.2"),
    ],
)
def test_another_setup_is_named(change, said):
    interrupt(sphere)
    _, calls, notes = carry_on(sphere, **change)
    assert (calls, said in notes) == (100, True)


def test_a_missing_seed_is_refused_or_named(monkeypatch):
    before = np.random.get_bit_generator()
    try:
        np.random.set_bit_generator(np.random.MT19937())
        with pytest.raises(UnsupportedError, match="needs a seed"):
            watch(differential_evolution, record="job.db", resume=True)(Metered(sphere, 0), BOX)
    finally:
        np.random.set_bit_generator(before)
    interrupt(sphere, rng=None)
    assert "the seed is missing" in carry_on(sphere, rng=None)[2]


NOISES = {
    "its own": "rng = np.random.default_rng(3)\n{} + rng.normal()",
    "Python's": "import random\nrandom.seed(3)\n{} + random.gauss()",
    "the host's": "np.random.seed(3)\n{} + np.random.normal()",
}


@pytest.mark.parametrize("noise", NOISES)
def test_seeded_noise_goes_on_as_if_never_interrupted(noise):
    def make():
        return defined(NOISES[noise].format(SQUARES))

    options = {"rng": np.random.rand.__self__} if noise == "the host's" else {}
    plainly(make(), **options)
    interrupt(make(), **options)
    assert carry_on(make(), **options)[1] == 55
    same_runs(read_runs("job.db"), read_runs("whole.db"))


@pytest.mark.parametrize(
    ("change", "calls"),
    [({}, 55), ({"began": 2}, 55 + 5), ({"shift": 1e3}, 100 + 4), ({"data": np.ones(3)}, 100)],
)
def test_unseeded_noise_resumes_unless_a_change_could_hide_in_it(change, calls):
    def make(**change):
        source = f"{SQUARES} + shift + data[0] + 0 * began + rng.random() + 5 * (next(flip) % 2)"
        variables = {"shift": 0, "began": 1, "data": np.zeros(3), "rng": random.SystemRandom()}
        return defined(source, flip=iter(range(999)), **variables | change)

    interrupt(make())
    assert carry_on(make(**change))[1] == calls


def test_a_point_that_comes_twice_has_two_values_and_its_repair_is_repeated():
    def noisy(x):
        x[0] = 7
        return random.SystemRandom().random(), "a label"

    def loop():
        with runwatch.objective(noisy, value=lambda pair: pair[0], **options) as g:
            return [(g(x := np.zeros(2)), x[0]) for _ in range(3)]

    options = {"record": "job.db", "resume": True}
    assert len(set(first := loop())) == 3
    assert loop() == first


def test_any_optimizer_resumes_through_its_objective():
    def anneal(function, **options):
        with runwatch.objective(function, CAUTIOUS, budget=300, **options) as g:
            scipy.optimize.dual_annealing(g, BOX, rng=1)
        return function.calls

    anneal(Metered(rastrigin), record="whole.db")
    with pytest.raises(Interrupted):
        anneal(Metered(rastrigin, 120), record="job.db", resume=True)
    assert anneal(Metered(rastrigin), record="job.db", resume=True) == 180
    same_runs(read_runs("job.db"), read_runs("whole.db"))


def test_threads_of_a_map_resume():
    with ThreadPoolExecutor(3) as pool:
        options = {"workers": pool.map, "updating": "deferred", "polish": True}
        first = solve(sphere, **options)
        assert f"{first.nfev} of {first.nfev} calls" in report(solve(sphere, **options)).notes[0]


def test_lmfit_resumes_and_sees_through_its_angles():
    def fit(residual, most=4, **options):
        params = lmfit.create_params(a={"value": 1, "min": 0, "max": most})
        minimize = watch(lmfit.minimize, **options)
        return minimize(residual, params, "differential_evolution", seed=1, max_nfev=150)

    def residual(params):
        return np.arange(5) * (params["a"] - 2) + 0.1

    options = {"record": "job.db", "resume": True}
    whole, cost = fit(metered := Metered(residual)), metered.calls
    with pytest.raises(Interrupted):
        fit(Metered(residual, 40), **options)
    resumed = fit(metered := Metered(residual), **options)
    assert (resumed.params["a"].value, resumed.nfev) == (whole.params["a"].value, whole.nfev)
    assert metered.calls == cost - 40
    USES.clear()
    assert "the parameter a changed" in report(fit(Metered(residual), 9, **options)).notes[0]


def test_a_value_that_needs_a_pickle_costs_only_the_resuming():
    options = {"value": lambda path: len(path.name), "record": "job.db", "resume": True}
    with runwatch.objective(Path, **options) as g:
        assert g("abc") == Path("abc")
    assert "cannot be stored without a pickle" in " ".join(report(g).notes)


def test_a_watched_optimizer_still_pickles_in_the_middle():
    import cma

    es = cma.CMAEvolutionStrategy([1, 2], 1, {"seed": 1, "verbose": -9})
    pickles, es = [], watch(es, record="job.db", resume=True)
    es.optimize(sphere, iterations=3, callback=lambda es: pickles.append(pickle.dumps(es)))
    assert report(pickle.loads(pickles[0]).optimize(sphere, iterations=2)).evaluations == 18


@pytest.mark.parametrize(
    "value",
    [0.1, -np.inf, np.float32(0.1), None, (1.5, np.eye(2)), {"F": [1, np.int8(2)], "G": None}],
)
def test_values_come_back_as_they_were(value):
    assert repr(values.decode(json.loads(json.dumps(values.encode(value))))) == repr(value)


@pytest.mark.parametrize(
    ("start", "said"),
    [
        (lambda: watch(differential_evolution, resume=True), "needs a file"),
        (lambda: watch(differential_evolution, record="a.db", resume="a.db"), "True or False"),
        (lambda: Monitor(record="a.db", resume=True), "Monitor.*pickle"),
        (lambda: runwatch.callback(record="a.db", resume=True), "callback.*watch"),
    ],
)
def test_what_cannot_work_is_refused_at_once(start, said):
    with pytest.raises(ValueError, match=said):
        start()
    assert os.listdir() == []


def format_of(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("PRAGMA user_version").fetchone()[0]


def test_format_1_is_appended_to_and_becomes_format_2_only_to_resume():
    shutil.copyfile(DATA / "format-1" / "runs.db", "job.db")
    formats = []
    for resume in (False, True):
        solve(sphere, resume=resume)
        formats.append(format_of("job.db"))
    found = read_runs("job.db")
    assert (formats, len(found)) == ([1, 2], 4)
    same_runs(found[:2], read_runs(DATA / "format-1" / "runs.db"))


def walk(function, steps, path):
    """It made the sample of format 2, with 12 steps, and depends on no library's random numbers."""
    with runwatch.objective(function, record=path, resume=True) as g:
        for step in range(steps):
            g(np.array([step / 4, 1.0]))
    return report(g)


def test_a_run_file_of_format_2_opens_whole_and_resumes():
    shutil.copyfile(DATA / "format-2" / "job.db", "job.db")
    assert (format_of("job.db"), [run.evaluations for run in read_runs("job.db")]) == (2, [12])
    assert "12 of 20 calls" in walk(defined(SQUARES), 20, "job.db").notes[-1]
    assert [(run.evaluations, run.best_value) for run in read_runs("job.db")] == [(20, 1)]
