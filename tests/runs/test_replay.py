import json
import tarfile

from runwatch import Stop
from runwatch.runs import read_runs, replay
from tests.support import DATA


def test_recorded_runs_are_stopped_where_the_release_that_wrote_them_stopped_them():
    with tarfile.open(DATA / "format-1" / "stops.tar.xz") as archive:
        archive.extractall(filter="data")
        expected = json.load(archive.extractfile("stops.json"))
    for options, stops in expected:
        found = [replay(run, Stop(**options)).would_stop for run in read_runs("stops.db")]
        assert [stop and stop.evaluations for stop in found] == stops
        assert any(stops)
