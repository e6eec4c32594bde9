import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runwatch.core.space import Space

numbers = st.floats(-1e6, 1e6)
variables = st.lists(st.tuples(numbers, numbers, st.booleans()), min_size=1, max_size=5)
rngs = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def space_of(variables):
    """Bounds come in either order, and those of a whole number hold at least one."""
    one, other, whole = map(np.array, zip(*variables, strict=True))
    one = np.where(whole & (abs(one - other) < 1), np.round(one), one)
    return Space(one, other, whole=whole), np.minimum(one, other), np.maximum(one, other)


@given(variables, rngs)
def test_any_point_becomes_valid_and_a_valid_one_stays(variables, rng):
    space, low, high = space_of(variables)
    points = rng.choice([-np.inf, np.inf, *rng.normal(0, 1e6, 8)], (20, space.dimension))
    valid = space.valid(points)
    assert ((low <= valid) & (valid <= high)).all()
    assert not (valid[:, space.whole] % 1).any()
    assert np.array_equal(space.valid(valid), valid)
    is_free = (low <= points) & (points <= high) & ~space.whole
    assert np.array_equal(valid[is_free], points[is_free])


@given(st.integers(1, 30), rngs)
def test_a_sample_has_one_point_in_each_slice_of_the_start_region(count, rng):
    # Both have bounds of either sign. A variable of one sign is also sliced by its logarithm.
    space = Space([-np.inf, -1], [np.inf, 1004], start=([1000, 1000], [1002, 2000]))
    slices = np.floor((space.sample(count, rng) - 1000) / [2, 4] * count)
    assert np.sort(slices, axis=0).T.tolist() == [list(range(count))] * 2


@given(st.integers(-9, 9), st.integers(1, 6), rngs)
def test_whole_numbers_are_drawn_equally_often(low, choices, rng):
    space = Space([low - 0.7], [low + choices - 0.3], whole=True)
    drawn, counts = np.unique(space.valid(space.sample(5 * choices, rng)), return_counts=True)
    assert (drawn.tolist(), counts.tolist()) == (list(range(low, low + choices)), [5] * choices)


@given(rngs)
def test_the_users_repair_has_the_last_word(rng):
    space = Space([0] * 3, [1] * 3, repair=lambda points: np.sort(points, axis=1))
    valid = space.valid(rng.normal(size=(9, 3)))
    assert (np.diff(valid) >= 0).all()
    assert 0 <= valid.min() <= valid.max() <= 1


def test_only_free_real_variables_have_a_slope():
    space = Space([0, 0, 0, 2], [1, 5, 5, 2], whole=[0, 1, 0, 0], categorical=[0, 0, 1, 0])
    assert space.continuous.tolist() == [True, False, False, False]


def test_no_bounds_need_a_region_to_start_in():
    with pytest.raises(ValueError, match="region to start in"):
        Space([0], [np.inf])


@given(st.lists(st.floats(-1e30, 1e30), min_size=2, max_size=2))
def test_clipped_points_lie_a_hair_inside_the_bounds(ends):
    lower, upper = sorted(ends)
    low, high = Space([lower], [upper]).valid(np.array([[-np.inf], [np.inf]])).ravel()
    rounding = 2 * np.spacing(max(map(abs, ends)))
    assert lower <= low <= high <= upper
    assert max(low - lower, upper - high) <= 1e-12 * (upper - lower) + rounding
    assert (lower < low and high < upper) or upper - lower <= rounding
