"""Every host either carries on where it was interrupted, or refuses before any evaluation."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import cma
import nevergrad as ng
import numpy as np
import pytest

from runwatch import UnsupportedError, report, watch
from runwatch.runs import read_runs
from tests.adapters.hosts import HOSTS
from tests.support import Interrupted, Metered, rastrigin, same_runs

REFUSING = [name for name in HOSTS if "loop" in name or name in ("cmaes", "optuna")]
BATCHED = ("scipy-vectorized", "pyswarms", "pyswarms-local")


def attempt(name, policy, path, fails_at=None, function=rastrigin, **options):
    objective = Metered(function, fails_at)
    attach = partial(watch, policy=policy, record=path, **options)
    return HOSTS[name].run(objective, attach, 12), objective.calls


@pytest.mark.parametrize(
    ("name", "policy"),
    [(name, "auto") for name in HOSTS if name not in REFUSING]
    + [(name, "observe") for name in ("scipy", "pycma-optimize", "pygmo-de", "mealpy-de")],
)
def test_a_resumed_run_is_the_uninterrupted_run(name, policy):
    whole, cost = attempt(name, policy, "whole.db")
    with pytest.raises(Interrupted):
        attempt(name, policy, "job.db", cost // 2, resume=True)
    resumed, rest = attempt(name, policy, "job.db", resume=True)
    again, nothing = attempt(name, policy, "job.db", resume=True)
    first_population = 12 * name.startswith("pygmo")  # It is evaluated before runwatch is called.
    assert 0 <= cost // 2 + rest - cost - first_population <= (11 if name in BATCHED else 0)
    assert nothing == first_population
    for outcome in (resumed, again):
        np.testing.assert_equal(outcome.best_x, whole.best_x)
        [note] = report(outcome.watched).notes
        assert "answered from job.db" in note
    same_runs(read_runs("job.db"), read_runs("whole.db"))
    assert not [name for name in os.listdir() if name.startswith("job.db-")]


@pytest.mark.parametrize("name", ["pymoo-de", "pyswarms", "pycma-fmin2", "pygmo-de", "mealpy-de"])
def test_a_changed_objective_is_seen_through_the_hosts_wrappers(name):
    with pytest.raises(Interrupted):
        attempt(name, "stop", "job.db", 50, resume=True)
    whole, _ = attempt(name, "stop", "whole.db", function=np.linalg.norm)
    changed, _ = attempt(name, "stop", "job.db", function=np.linalg.norm, resume=True)
    assert report(changed.watched).best_value == report(whole.watched).best_value
    assert "where it returned" in report(changed.watched).notes[0]


@pytest.mark.parametrize("name", REFUSING)
def test_what_cannot_resume_says_so_before_any_evaluation(name):
    with pytest.raises(UnsupportedError, match=r"resume=True does not work.*(objective|storage)"):
        attempt(name, "stop", "job.db", fails_at=0, resume=True)


@pytest.mark.filterwarnings("ignore:.*moarchiving")
def test_a_run_in_pieces_resumes_and_a_penalty_still_learns():
    def pieces(fails_at=None, **options):
        objective = Metered(rastrigin, fails_at)
        es = watch(cma.CMAEvolutionStrategy([2, 2], 1, {"seed": 1, "verbose": -9}), **options)
        penalised = cma.ConstrainedFitnessAL(objective, lambda x: [1 - x[0]], logging=0)
        for _ in range(4):
            es.optimize(penalised, iterations=3, callback=penalised.update)
        assert penalised.fun is objective
        return objective.calls

    cost = pieces(record="whole.db")
    with pytest.raises(Interrupted):
        pieces(40, record="job.db", resume=True)
    assert pieces(record="job.db", resume=True) == cost - 40
    same_runs(read_runs("job.db"), read_runs("whole.db"))


def test_workers_that_cannot_be_followed_are_refused():
    objective, attach = Metered(rastrigin, 0), partial(watch, record="job.db", resume=True)
    es = attach(cma.CMAEvolutionStrategy([2, 2], 1, {"seed": 1, "verbose": -9}))
    with pytest.raises(UnsupportedError, match=r"n_jobs.*parallel_objective"):
        es.optimize(objective, n_jobs=2)
    with ThreadPoolExecutor(2) as pool, pytest.raises(UnsupportedError, match="executor"):
        attach(ng.optimizers.DE(2, budget=99)).minimize(objective, pool)
    import mealpy

    problem = {"obj_func": objective, "bounds": mealpy.FloatVar([0], [1]), "log_to": None}
    with pytest.raises(UnsupportedError, match='mode "thread"'):
        attach(mealpy.DE.OriginalDE(5, 10)).solve(problem, "thread", 2, seed=1)
