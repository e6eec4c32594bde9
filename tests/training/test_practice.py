import numpy as np
import pytest

from runwatch.training.corpus.practice import SUITES

FAMILIES = {name: family for suite in SUITES.values() for name, family in suite.items()}
every_family = pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)

pytestmark = pytest.mark.filterwarnings("error")


def probes(problem):
    return problem.sample(40, np.random.default_rng(0))


@every_family
def test_a_seed_fixes_the_instance(family):
    first, again, other = family(1), family(np.random.default_rng(1)), family(2)
    points = probes(first)
    values = first.penalised().evaluate(points)
    assert np.array_equal(values, again.penalised().evaluate(points))
    assert not np.array_equal(values, other.penalised().evaluate(points))


@every_family
def test_a_batch_gives_the_values_of_its_points(family):
    problem = family(0)
    points = np.vstack([probes(problem), problem.lower, problem.upper])
    for function in filter(None, [problem.noiseless or problem.evaluate, problem.constraints]):
        batch = function(points)
        assert np.isfinite(batch).any()
        assert not np.isnan(batch).any()
        np.testing.assert_allclose(batch, [function(x[None])[0] for x in points], rtol=1e-6)


def test_no_family_is_both_chosen_on_and_tested_on():
    validation, test = (
        {family(0).family for name in SUITES if split in name for family in SUITES[name].values()}
        for split in ("validation", "test")
    )
    assert validation.isdisjoint(test)


def test_whole_numbers_are_rounded_for_hosts_that_cannot():
    problem = FAMILIES["integer-pressure-vessel"](0)
    points = probes(problem)
    rounded = np.where(problem.integrality, np.rint(points), points)
    assert np.array_equal(problem.evaluate(points), problem.evaluate(rounded))


def test_a_penalty_falls_on_infeasible_points_alone():
    problem = FAMILIES["constrained-welded-beam"](0).on_unit_box()
    points = probes(problem)
    dearer = problem.penalised().evaluate(points) > problem.evaluate(points)
    assert 0 < dearer.sum() < len(points)
    assert np.array_equal(dearer, problem.constraints(points).max(axis=1) > 0)
