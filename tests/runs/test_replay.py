import json
import tarfile

import pytest
from scipy.optimize import differential_evolution, rosen

from runwatch import Stop, report, watch
from runwatch.runs import read_runs, replay
from tests.support import DATA


def test_the_model_of_a_release_stops_recorded_runs_where_that_release_did():
    with tarfile.open(DATA / "format-1" / "stops.tar.xz") as archive:
        archive.extractall(filter="data")
        expected = json.load(archive.extractfile("stops.json"))
    for options, stops in expected:
        stop, model = Stop(**options), DATA / "format-1" / "shipped"
        found = [replay(run, stop, model).would_stop for run in read_runs("stops.db")]
        assert [stop and stop.evaluations for stop in found] == stops
        assert any(stops)


def test_the_replay_of_a_refined_run_says_what_it_leaves_out():
    solve = watch(differential_evolution, "auto", budget=600, record="runs.db")
    found = report(solve(rosen, [(-5, 5)] * 3, rng=0))
    [stored] = read_runs("runs.db")
    assert f"{found.best_value:.10g} in {found.evaluations} eval" in str(replay(stored))


@pytest.mark.parametrize("runs", ["runs.db", []])
def test_replay_says_that_it_takes_one_run(runs):
    with pytest.raises(TypeError, match="each of the runs in read_runs"):
        replay(runs)
