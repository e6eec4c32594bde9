"""Invariants, on seeded random cases."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runwatch import Action, Monitor, Stop
from runwatch.encodings.summary import Summary
from runwatch.model.graph import load_model
from runwatch.training.decisions import STANDARD_TOLERANCES
from runwatch.training.episodes import EpisodeBuilder
from runwatch.training.scoring import stop_outcomes
from tests.support import generations, monitored, rastrigin, sphere

RUNS = [
    generations(160, function, seed=seed) for function in (sphere, rastrigin) for seed in (0, 1)
]
runs, seeds = st.integers(0, len(RUNS) - 1), st.integers(0, 2**32 - 1)


def stop_of(populations, atol=1e-4, **options):
    return monitored(populations, Stop(atol=atol), **options).report().generations


def test_these_runs_are_stopped_at_all():
    assert sum(stop_of(run) < len(run) for run in RUNS) >= 3


@given(runs, seeds)
def test_the_order_of_members_and_variables_does_not_matter(run, seed):
    rng = np.random.default_rng(seed)
    variables, units = rng.permutation(3), 2.0 ** rng.integers(-20, 20, 3)
    shuffled = [
        (values[members], positions[members][:, variables] * units)
        for values, positions in RUNS[run]
        for members in [rng.permutation(len(values))]
    ]
    assert stop_of(shuffled) == stop_of(RUNS[run])


@given(runs, st.floats(-100, 100), st.floats(-1000, 1000), st.booleans())
def test_unit_offset_and_sign_do_not_matter(run, decades, offset, maximize):
    unit = 10**decades
    changed = [((-unit if maximize else unit) * (values + offset), x) for values, x in RUNS[run]]
    assert stop_of(changed, 1e-4 * unit, maximize=maximize) == stop_of(RUNS[run])


@given(
    st.lists(st.lists(st.floats(), min_size=1, max_size=12), min_size=1, max_size=8),
    st.booleans(),
    seeds,
)
def test_any_floats_give_valid_signals(batches, maximize, seed):
    rng, monitor = np.random.default_rng(seed), Monitor("auto", budget=5000, maximize=maximize)
    with warnings.catch_warnings(action="error"):
        for values in batches * 12:
            positions = rng.choice(values, (len(values), 2)) if seed % 2 else None
            signal = monitor.update(values, positions, settings={"F": 0.5, "CR": 0.5})
            assert signal.action in tuple(Action)
        assert 0 <= monitor.forecast(5).probability_above(1) <= 1
        assert monitor.forecast().quantile(0.5) >= 0
        found = monitor.report()
        assert "failed" not in str(found)
    finite = [value for values in batches for value in values if np.isfinite(value)]
    assert found.best_value == (max if maximize else min)(finite, default=None)


@given(runs, st.integers(1, 160), st.lists(st.integers(0, 10**7), min_size=2, max_size=6))
def test_forecasts_are_monotone_in_gain_and_horizon(run, length, horizons):
    monitor = monitored(RUNS[run][:length], "observe", budget=None)
    forecasts = [monitor.forecast(horizon) for horizon in sorted(horizons)]
    chances = np.array(
        [
            [f.probability_above(gain) for gain in (0, *np.geomspace(1e-15, 1e3, 30))]
            for f in forecasts
        ]
    )
    assert (np.diff(chances, axis=1) <= 0).all()
    assert (np.diff(chances, axis=0) >= -1e-6).all()
    for q in (0.3, 0.6, 0.9):
        if gain := forecasts[-1].quantile(q):
            assert forecasts[-1].probability_above(gain) == pytest.approx(1 - q, abs=1e-6)


def episode_of(populations):
    builder = EpisodeBuilder()
    for values, positions in populations:
        builder.add(values, positions, len(values))
    return builder.finish("", "")


@given(runs, st.integers(0, 50))
def test_the_encoding_never_looks_ahead(run, row):
    rows, at = episode_of(RUNS[run]).rows, np.array([row])
    whole, so_far = Summary(rows), Summary(rows[: row + 1])
    assert np.array_equal(whole.windows(at, 8), so_far.windows(at, 8))
    assert np.array_equal(whole.context(at, 1e-3), so_far.context(at, 1e-3))


@given(
    runs,
    st.sampled_from(STANDARD_TOLERANCES),
    st.sampled_from([0.01, 0.05, 0.2]),
    st.integers(40, 160),
)
def test_scoring_a_stored_run_agrees_with_the_live_path(run, tolerance, risk, length):
    populations = RUNS[run][:length]
    stop = Stop(atol=tolerance.atol, rtol=tolerance.rtol, risk=risk)
    live = monitored(populations, stop).report()
    stopped, _, waste = stop_outcomes(load_model(), [episode_of(populations)], [tolerance], [risk])
    final = populations[-1][0].min()
    spread = live.searches[0].trace.first_spread
    needed = next(
        n
        for n, (y, _) in enumerate(populations, 1)
        if y.min() - final <= tolerance.at(y.min(), spread)
    )
    assert stopped.item() == bool(live.signals)
    assert waste.item() == pytest.approx(max(live.generations - needed, 0) / length)


@given(runs, st.sets(st.integers(0, 159)))
def test_when_the_checkpoints_are_read_does_not_matter(run, moments):
    builder = EpisodeBuilder()
    for number, (values, positions) in enumerate(RUNS[run]):
        builder.add(values, positions, len(values))
        if number in moments:
            assert len(builder.trace.rows_until_now()) == len(builder.trace)
    assert np.array_equal(builder.trace.rows, episode_of(RUNS[run]).rows)
