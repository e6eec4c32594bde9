"""Every host either carries on where it was interrupted, or refuses before any evaluation."""

import os
from functools import partial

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
