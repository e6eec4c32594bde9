import pickle
import sys
import time
from contextlib import redirect_stdout
from copyreg import dispatch_table
from functools import partial
from pkgutil import resolve_name

import cloudpickle
import pytest

from runwatch import Limit, Reason, RunwatchError, objective, report, watch
from runwatch.common import checkpoint
from runwatch.runs import read_runs
from tests.adapters.hosts import HOSTS
from tests.loops import LOOPS
from tests.support import reloaded, sphere

pytestmark = pytest.mark.filterwarnings("ignore")
loops = pytest.mark.parametrize("loop", LOOPS.values(), ids=LOOPS)


@pytest.mark.parametrize("kind", checkpoint.KINDS)
def test_every_kind_is_a_class_that_is_saved(kind):
    pytest.importorskip("pygmo" if kind.startswith("pygmo") else "runwatch")
    assert resolve_name(f"runwatch.{checkpoint.KINDS[kind]}") in dispatch_table


@loops
@pytest.mark.parametrize("policy", ["stop", "auto"])
def test_a_checkpoint_at_any_moment_carries_on_and_keeps_recording(loop, policy):
    optimizer = loop.make(partial(watch, policy=policy, record="runs.db", progress=True))
    loop.go_on(optimizer, 1)
    for evaluations in (30, 1, 3, 7, 60):
        optimizer = reloaded(reloaded(optimizer), cloudpickle.dumps)
        found = loop.assert_carries_on(optimizer, evaluations)
    assert [(run.evaluations, run.best_value) for run in read_runs("runs.db")] == [
        (found.evaluations, found.best_value)
    ]


@loops
def test_the_next_job_goes_on_after_a_time_limit(loop, monkeypatch):
    optimizer = loop.make(partial(watch, policy=["stop", Limit(seconds=1000)]))
    loop.go_on(optimizer, 40)
    monkeypatch.setattr(time, "monotonic", lambda clock=time.monotonic: clock() + 2000)
    assert len(loop.go_on(optimizer, 100)) <= 30
    assert report(optimizer).reason is Reason.LIMIT
    before, optimizer = report(optimizer), reloaded(optimizer)
    after = loop.assert_carries_on(optimizer, 60)
    assert (after.reason, after.evaluations >= before.evaluations + 60) == (Reason.RUNNING, True)


@pytest.mark.parametrize("name", ["scipy", "pycma-fmin2", "pyswarms", "pygmo-sade", "mealpy-de"])
def test_a_host_whose_run_is_one_call_keeps_its_report(name):
    attach = [partial(watch, policy="auto")]  # It is used up, since mealpy would pickle it too.
    with redirect_stdout(sys.__stdout__):  # A swarm holds it, and pytest's cannot be pickled.
        watched = HOSTS[name].run(sphere, lambda optimizer: attach.pop()(optimizer), 8).watched
        twin = reloaded(watched, cloudpickle.dumps)
    assert report(twin).to_dict() == report(watched).to_dict()


def test_an_objective_keeps_its_report():
    with objective(sphere) as g:
        g([3])
        assert report(reloaded(g)).best_x == [3]


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "FORMAT", checkpoint.FORMAT + 1)
        newer = pickle.dumps(Limit(target=0))
    with pytest.raises(RunwatchError, match="Upgrade runwatch"):
        pickle.loads(newer)
