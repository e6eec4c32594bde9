import threading
import time
from pathlib import Path

import pytest

from runwatch.runs import read_runs
from runwatch.training import collect
from runwatch.training.corpus.hosts import HOSTS
from tests.support import command, sphere


def contents(path):
    return [(run.name, [g.values.tolist() for g in run.generations()]) for run in read_runs(path)]


def test_every_optimizer_runs_to_its_budget():
    collect(
        "runs.db",
        sphere,
        optimizers=list(HOSTS),
        bounds=[(-5, 5)],
        dimension=2,
        runs=1,
        budget=600,
        jobs=1,
    )
    runs = read_runs("runs.db")
    assert len(runs) == len(HOSTS)
    assert all(
        not run.censored and 590 <= run.evaluations <= 610 and run.best_value < 2 for run in runs
    )


def test_a_function_in_the_users_folder_is_collected_in_parallel_and_resumed():
    Path("my_model.py").write_text("def misfit(x): return float(x @ x)")
    options = (
        "collect",
        "my_model:misfit",
        "--out",
        "runs.db",
        "--bounds=-1:1",
        "--bounds=2:3",
        "--budget",
        300,
    )
    assert "Added 2 runs" in command(*options, "--runs", 2, "--jobs", 2).stdout
    assert "Added 1 runs" in command(*options, "--runs", 3, "--jobs", 1).stdout
    assert [4 < run.best_value < 4.1 for run in read_runs("runs.db")] == [True] * 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["bbbo"], "Did you mean 'bbob'"),
        (["bbob", "--optimizer", "scipy"], "Did you mean 'scipy-de'"),
        (["bbob", "--function", 25], "1 to 24"),
        (["cec2014", "--dimension", 7], "has the dimensions"),
        (["math:fsum"], "needs bounds"),
        (["nowhere:f", "--bounds=0:1"], "Cannot import"),
    ],
)
def test_bad_requests_are_refused_before_anything_is_written(arguments, message):
    assert message in command("collect", *arguments, "--out", "runs.db").stderr
    assert not Path("runs.db").exists()


@pytest.mark.filterwarnings("ignore")
def test_a_cluster_that_loses_a_worker_gives_the_local_result():
    import psutil
    from distributed import Client, LocalCluster

    job = {
        "problem": "cec2014",
        "functions": [1, 9, 12],
        "runs": 8,
        "budget": 6000,
        "population": 20,
    }
    collect("local.db", **job, jobs=1)
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as client:
        victim, stored_at_kill = (
            psutil.Process(min(client.run(lambda: psutil.Process().pid).values())),
            [],
        )

        def kill_midway():
            deadline = time.monotonic() + 120
            while time.monotonic() < deadline and not stored_at_kill:
                path = Path("cluster.db")
                if path.exists() and path.stat().st_size > 100_000:
                    victim.kill()
                    stored_at_kill.append(len(read_runs(path)))
                time.sleep(0.01)

        killer = threading.Thread(target=kill_midway)
        killer.start()
        collect("cluster.db", **job, scheduler=cluster.scheduler_address)
        killer.join()
    assert 0 < stored_at_kill[0] < 24
    assert contents("cluster.db") == contents("local.db")
