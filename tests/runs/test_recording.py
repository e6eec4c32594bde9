import gc
import pickle
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import differential_evolution

from runwatch import Action, Monitor, RunFileError, Signal, report, watch
from runwatch.core.generation import Generation
from runwatch.runs import _file, read_runs, replay
from tests.support import DATA, At, generations, monitored, rastrigin

POPULATIONS = generations(200)
LOOP = """
import sys, time, numpy as np, runwatch
monitor = runwatch.Monitor("observe", record="runs.db")
for generation in range({count}):
    monitor.update(np.arange(50.0) - generation, np.ones((50, {dimension})))
    {each}
print(monitor.report())
"""


def python(script, **options):
    return subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, text=True, **options
    )


def test_runs_are_appended_whole_and_replay_as_they_ran():
    live = [
        monitored(POPULATIONS, policy, record="runs.db").report() for policy in ("stop", "observe")
    ]
    stopped, whole = read_runs("runs.db")
    assert (stopped.censored, whole.censored, stopped.reason) == (True, False, "converged")
    assert stopped.signals[0]["evaluations"] == live[0].evaluations
    for stored, (values, positions) in zip(whole.generations(), POPULATIONS, strict=True):
        assert np.array_equal(stored.values, values)
        assert np.array_equal(stored.positions, positions)
    assert replay(whole).would_stop == live[1].would_stop
    assert "lower bound" in str(replay(stopped))


def test_host_settings_and_restarts_are_kept():
    solve = watch(differential_evolution, At("restart", 300), record="runs.db", maximize=True)
    result = solve(rastrigin, [(-5, 5)] * 2, maxiter=20, polish=False, recombination=0.4)
    [run] = read_runs("runs.db")
    assert (run.settings["CR"], run.restarts, run.maximize) == (0.4, (9,), True)
    assert run.host == report(result).host
    assert replay(run).best_value == run.best_value == result.fun


@given(
    arrays(float, st.tuples(st.integers(1, 5), st.integers(2, 5))),
    st.booleans(),
    st.integers(0, 10**12),
)
def test_any_generation_survives_the_file_format(table, bare, evaluations):
    extras = (None, None) if bare else (table[:, 1:], table[:, 1])
    generation = Generation(table[:, 0], *extras, evaluations)
    np.testing.assert_equal(list(_file._unpack(_file.pack([generation] * 2))), [generation] * 2)


def test_a_loop_that_is_just_left_is_still_written():
    monitored(POPULATIONS[:20], budget=None, record="runs.db")
    gc.collect()
    assert [run.evaluations for run in read_runs("runs.db")] == [400]


def test_kill_loses_only_the_last_moments():
    each = "print(generation, flush=True); time.sleep(0.02)"
    with python(LOOP.format(count=9999, dimension=2, each=each)) as process:
        while int(process.stdout.readline()) < 120:
            pass
        process.kill()
    [run] = read_runs("runs.db")
    assert run.censored
    assert 60 <= len(list(run.generations())) == run.evaluations / 50


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_a_full_disk_costs_neither_the_run_nor_what_was_written():
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (20_000_000,) * 2)"
    output, _ = python(limit + LOOP.format(count=300, dimension=400, each="")).communicate()
    assert "15,000 evaluations" in output
    assert "Recorder failed" in output
    [run] = read_runs("runs.db")
    assert 1 <= len(list(run.generations())) == run.evaluations / 50 < 300


def test_several_processes_share_one_file():
    script = LOOP.format(count=40, dimension=2, each="monitor.report()")
    for process in [python(script) for _ in range(3)]:
        assert "failed" not in process.communicate()[0]
    assert [len(list(run.generations())) for run in read_runs("runs.db")] == [40] * 3


def test_a_checkpoint_continues_its_run_or_forks_it():
    monitor = monitored(POPULATIONS[:10], budget=None, record="runs.db")
    checkpoint = pickle.dumps(monitor)
    for more in (5, 2):
        resumed = pickle.loads(checkpoint)
        for values, positions in POPULATIONS[10 : 10 + more]:
            resumed.update(values, positions)
        resumed.report()
    assert [len(list(run.generations())) for run in read_runs("runs.db")] == [15, 12]


def foreign_database(path):
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE runs (id)")


def newer_format(path):
    with closing(sqlite3.connect(_file.prepare(path))) as database:
        database.execute("PRAGMA user_version = 3")


@pytest.mark.parametrize(
    "make",
    [
        lambda p: p.write_text("x"),
        lambda p: p.write_text("notes\n" * 99),
        foreign_database,
        newer_format,
    ],
)
def test_a_path_that_holds_something_else_is_refused_untouched(make):
    make(path := Path("taken"))
    before = path.read_bytes()
    for start in (lambda: Monitor(record=path), lambda: watch(differential_evolution, record=path)):
        with pytest.raises(RunFileError, match=r"left untouched|Upgrade runwatch"):
            start()
    assert path.read_bytes() == before
    assert list(Path().iterdir()) == [path]


def test_a_run_file_of_format_1_opens_whole():
    restarted, constrained = read_runs(DATA / "format-1" / "runs.db")
    assert (restarted.restarts, restarted.evaluations, restarted.budget) == ((9,), 210, 210)
    assert restarted.settings == {"strategy": "best1bin", "F": [0.5, 1], "CR": 0.7}
    assert restarted.signals[0]["action"] == "restart"
    assert (
        min(g.values.min() for g in restarted.generations())
        == restarted.best_value
        == rastrigin(restarted.best_x)
    )
    [generation] = constrained.generations()
    np.testing.assert_equal(generation, ([1, np.nan, 3], None, [0.5, 0, 0], 7))
    assert (constrained.maximize, constrained.censored, constrained.best_value) == (True, True, 3)


@pytest.mark.skipif(sys.platform == "win32", reason="forks")
def test_a_forked_child_leaves_the_record_to_its_parent():
    each = "if generation == 20: os.wait() if os.fork() else sys.exit(monitor.report().restarts)"
    python("import os" + LOOP.format(count=40, dimension=2, each=each)).communicate(timeout=60)
    assert [len(list(run.generations())) for run in read_runs("runs.db")] == [40]


@pytest.mark.parametrize(("restarts", "recorded"), [(0, 8), (5000, 4)])
def test_a_run_with_thousands_of_signals_is_written_less_often(restarts, recorded, monkeypatch):
    monitor = Monitor("observe", record="runs.db")
    monitor.run.signals += [Signal(Action.RESTART)] * restarts
    for now in (1000, 1002):
        monkeypatch.setattr(time, "monotonic", lambda now=now: now)
        monitor.update([1, 2, 3, 4])
    assert read_runs("runs.db")[0].evaluations == recorded
    monitor.report()
    assert read_runs("runs.db")[0].evaluations == 8
