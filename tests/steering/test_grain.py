import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from runwatch.steering.grain import Grain

PLACES = st.lists(st.floats(0, 1), min_size=1, max_size=6).map(np.array)


def bowl(places):
    return 1 + np.square(places + 0.5).sum(axis=1)


def measured(values_at, place):
    def inside(places):
        assert ((places >= 0) & (places <= 1)).all()
        return values_at(places)

    grain = Grain(inside, 0 * place, 0 * place + 1)
    grain.measure(place, values_at(place[None]).item())
    return grain.size


@given(PLACES)
def test_a_smooth_objective_has_no_grain_and_neither_has_a_kink(place):
    assert measured(bowl, place) == 0
    assert measured(lambda places: bowl(places) + 9 * np.abs(places - place).sum(1), place) == 0


@given(PLACES, st.integers(-10, -2))
def test_the_size_of_a_scatter_is_found(place, exponent):
    rng, size = np.random.default_rng(0), 10.0**exponent
    found = measured(lambda places: bowl(places) + rng.normal(0, size, len(places)), place)
    assert size / 5 < found < size * 5


@given(PLACES)
def test_failures_and_plateaus_are_no_grain(place):
    assert measured(lambda places: np.full(len(places), np.inf), place) == 0
    assert measured(lambda places: np.ones(len(places)), place) == 0
