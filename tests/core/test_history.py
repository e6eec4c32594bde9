"""The digests of a long run give what a look at all of its parts would."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runwatch import Action, Monitor, Signal
from runwatch.core.optima import Optima
from runwatch.model.rules import RULES
from runwatch.policies._streak import since_the_record
from tests.support import reloaded

STARTS = {
    "fresh": {},
    "hop": {"centre": (0.0,), "radius": 0.3},
    "narrowed": {"centre": (0.0,), "radius": 0.1, "narrows": True},
}
TOLERANCE = 0.5


def streak_by_hand(run, close):
    tries = []
    for search in run.searches:
        is_hop, is_back = tries.pop() if search.is_narrowed else (search.radius < 1, False)
        tries.append((is_hop, is_back or search.trace.best <= close))
    failures = tries[[is_back for _, is_back in tries].index(True) + 1 :]
    return len(failures), math.prod(
        RULES.after_a_return if back else RULES.after_a_miss for is_hop, back in failures if is_hop
    )


@given(
    st.lists(
        st.tuples(st.integers(0, 6), st.booleans(), st.sampled_from(list(STARTS))), max_size=25
    )
)
def test_searches(course):
    monitor = Monitor("observe")
    run = monitor.run
    for best, is_flat, start in course:
        monitor.update(best + np.arange(5.0) * (not is_flat))
        assert run.leader is min(run.searches, key=lambda search: search.reached)
        streak = since_the_record(run, TOLERANCE)
        assert (streak.failures, streak.hop_factor) == streak_by_hand(run, run.record + 1)
        sloped = [search for search in run.searches if not search.is_flat]
        close = min((search.reached for search in sloped), default=0) + 1
        lineages = {search.lineage for search in sloped if search.reached <= close}
        assert run.agreeing_searches(TOLERANCE) == len(lineages)
        run.begin_search(Signal(Action.RESTART, **STARTS[start]))


@given(st.lists(st.tuples(st.sampled_from(list(Action)), st.booleans(), st.booleans())))
def test_signals(course):
    run = Monitor("observe").run
    for action, narrows, replaces in course:
        del run.signals[len(run.signals) - replaces :]
        run.signals.append(Signal(action, narrows=narrows, generation=len(run.signals)))
        for wanted in Action:
            expected = [s for s in run.signals if s.action is wanted and not s.narrows]
            assert run.signals_to(wanted) == expected


@pytest.mark.parametrize("dimension", [1, 3])
def test_optima(dimension):
    rng, optima = np.random.default_rng(0), Optima()
    places, values = rng.random((900, dimension)), rng.random(900)
    places[[5, 6]] = [np.nan], [np.inf]
    for count, (place, value) in enumerate(zip(places, values, strict=True), 1):
        optima.add(place, value)
        optima.count("local", value)
        optima = optima if count % 300 else reloaded(optima)
        asked, known = rng.random(dimension), values[:count]
        near = known[(np.abs(places[:count] - asked).max(axis=1) < 0.05) & (known <= 0.5)]
        assert optima.near(asked, 0.05, 0.5) == min(near, default=None)
        assert optima.best.value == known.min()
        assert optima.finds("local", value) == np.count_nonzero(known <= value)
    assert optima.near(np.full(dimension, np.nan), 0.05, 1) is None
