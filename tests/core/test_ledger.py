import math
import pickle

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from runwatch.core.generation import Generation
from runwatch.core.ledger import Ledger

values = st.floats() | st.sampled_from([0.0, 1.0, math.nan])
violations = st.sampled_from([0.0, -1.0, 0.5, 2.0, math.inf, math.nan])
batches = st.lists(st.lists(st.tuples(values, violations), min_size=1, max_size=6), max_size=6)
budgets = st.none() | st.integers(1, 100)


def one_by_one(batches, maximize):
    ledger = Ledger(maximize)
    for number, (value, violation) in enumerate(entry for batch in batches for entry in batch):
        ledger.enter(value, [number], violation)
    return ledger


def by_batches(batches, maximize):
    ledger = Ledger(maximize)
    for batch in batches:
        y, violation = np.transpose(batch)
        numbers = ledger.evaluations + np.arange(len(y))
        ledger.enter_all(Generation.checked(y, numbers[:, None], violation, None))
    return ledger


@settings(max_examples=300)
@given(batches, st.booleans(), st.sampled_from([one_by_one, by_batches]))
def test_the_best_is_the_first_finite_value_of_least_violation(batches, maximize, enter):
    ledger, entries = enter(batches, maximize), [entry for batch in batches for entry in batch]
    finite = [
        (math.inf if math.isnan(excess) else max(excess, 0), -value if maximize else value, number)
        for number, (value, excess) in enumerate(entries)
        if math.isfinite(value)
    ]
    assert (ledger.evaluations, ledger.non_finite) == (len(entries), len(entries) - len(finite))
    if finite:
        assert (ledger.violation, ledger.lowest, *ledger.best_x) == min(finite)
        assert ledger.best_value == entries[min(finite)[2]][0]
    else:
        assert ledger.best_value is ledger.best_x is None


@given(st.integers(0, 2**32 - 1), st.floats(0, 1))
def test_records_stay_few_and_end_at_the_best(seed, drift):
    stream = np.random.default_rng(seed).normal(size=3000) - drift * np.arange(3000)
    ledger = one_by_one([[(value, 0.0) for value in stream.tolist()]], maximize=False)
    assert ledger.records[-1][1] == stream.min()
    assert all(stream[:spent].min() == lowest for spent, lowest in ledger.records)
    assert len(ledger.records) < 2 * math.log(3000) / math.log(1.01)
    for spent in range(1, 3000, 97):
        known = min(lowest for at, lowest in ledger.records if at <= 1.01 * spent)
        assert known <= stream[:spent].min()


@given(budgets, st.lists(budgets, min_size=1), st.booleans(), st.booleans(), st.integers(0, 120))
def test_the_least_budget_holds_and_binds_only_where_it_must(limit, told, binds, steers, spent):
    ledger = Ledger(False, limit, binds)
    ledger.expect(told[0])
    if steers:
        ledger.steer()
    for budget in told[1:]:
        ledger.expect(budget)
    ledger.enter_all(Generation.checked([1], None, None, spent))
    least = min(filter(None, [limit, told[-1]]), default=None)
    assert (ledger.budget, ledger.remaining) == (least, least and max(least - spent, 0))
    assert ledger.room == ((binds and (least if steers else limit)) or math.inf) - spent


@given(batches)
def test_a_pickle_keeps_the_books(batches):
    ledger = one_by_one(batches, maximize=True)
    twin = pickle.loads(pickle.dumps(ledger))
    assert vars(twin) | {"_started": 0} == vars(ledger) | {"_started": 0}


def test_the_best_point_is_a_copy():
    ledger, point = Ledger(False), np.ones(2)
    ledger.enter(1.0, point)
    point[:] = 7
    assert ledger.best_x.tolist() == [1, 1]
