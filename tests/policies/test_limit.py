import pickle
import time

import pytest

from runwatch import Limit, Monitor, Reason
from tests.support import generations, monitored

POPULATIONS = generations(60)


@pytest.mark.parametrize(
    ("limit", "maximize", "check"),
    [
        (Limit(target=1.5), False, lambda found: 1.01 < found.best_value <= 1.5),
        (Limit(target=-1.5), True, lambda found: -1.5 <= found.best_value < -1.01),
        (Limit(evaluations=110), False, lambda found: found.evaluations == 100),
        (Limit(seconds=1e-9), False, lambda found: found.generations == 1),
    ],
)
def test_limits(limit, maximize, check):
    populations = [(-values if maximize else values, x) for values, x in POPULATIONS]
    found = monitored(populations, ["stop", limit], maximize=maximize).report()
    assert found.reason is Reason.LIMIT
    assert check(found)


def test_each_job_has_the_time_limit_again_and_keeps_the_counts(monkeypatch):
    monitor, ends = Monitor(["stop", Limit(seconds=9.5)], budget=500), []
    now = time.monotonic()
    monkeypatch.setattr(time, "monotonic", lambda: now)
    for _ in range(4):
        while not monitor.done:
            now += 1
            monitor.update(*POPULATIONS[monitor.run.generations])
            if monitor.run.generations % 7 == 0:  # An earlier checkpoint gains no time.
                monitor = pickle.loads(pickle.dumps(monitor))
        found = monitor.report()
        ends.append((found.evaluations, round(found.seconds), found.reason))
        checkpoint = pickle.dumps(monitor)
        now += 1000
        monitor = pickle.loads(checkpoint)
    assert ends == [(200, 10, "limit"), (400, 20, "limit"), *[(500, 25, "budget")] * 2]


def test_a_target_that_was_reached_stays_reached():
    monitor = monitored(POPULATIONS, Limit(target=1.5, seconds=1e6))
    assert pickle.loads(pickle.dumps(monitor)).report().reason is Reason.LIMIT
