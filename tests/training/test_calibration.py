import numpy as np

from runwatch.model.manifest import Calibration, StopRule
from runwatch.training.calibration import RISKS, THRESHOLDS, Tally
from runwatch.training.episodes import Episode

AT_5_PERCENT = RISKS.index(0.05)


def tally(wrong_up_to, optimizer="de", budget=10_000):
    """Runs that are stopped prematurely at every threshold up to their own."""
    found, episode = Tally(), Episode(np.empty(0), np.empty(0), budget, "", optimizer)
    for limit in wrong_up_to:
        found.add(episode, [("default", limit >= THRESHOLDS, np.ones(len(THRESHOLDS), bool))])
    return found


def test_the_threshold_keeps_the_risk_with_a_margin():
    assert 9.55 <= tally(np.linspace(0, 10, 1000)).thresholds()[AT_5_PERCENT] <= 9.65


def test_one_risky_optimizer_or_length_of_budget_sets_the_threshold_for_all():
    for risky in ({"optimizer": "ga"}, {"budget": 300}):
        found = tally(np.linspace(0, 1, 2000))
        found.merge(tally(np.linspace(0, 10, 200), **risky))
        assert found.thresholds()[AT_5_PERCENT] >= 9.5


def test_few_runs_cannot_back_a_small_risk_even_without_a_mistake():
    assert tally([-99] * 40).thresholds()[AT_5_PERCENT] is None
    assert tally([-99] * 48).thresholds()[AT_5_PERCENT] is not None


def test_a_kind_that_calibration_does_not_back_counts_as_unknown():
    def tables(*thresholds):
        return {"budgeted": {"population": thresholds}, "open_ended": {}}

    calibration = Calibration(
        risks=(0.01, 0.05), runs=1, by_kind={"de": tables(None, 1.0)}, **tables(5.0, 3.0)
    )
    assert calibration.rule(0.05, "population", True, "de") == StopRule("de", 1.0)
    assert calibration.rule(0.01, "population", True, "de") == StopRule(None, 5.0)
    assert calibration.rule(0.05, "population", True, "swarm") == StopRule(None, 3.0)
    assert calibration.rule(0.05, "values", True, "de") == StopRule(None, np.inf)
