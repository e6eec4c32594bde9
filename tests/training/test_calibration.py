import numpy as np

from runwatch.training.calibration import RISKS, THRESHOLDS, _Outcome, _thresholds

AT_5_PERCENT = RISKS.index(0.05)


def outcomes(wrong_up_to, optimizer="de", first=0):
    """Runs that are stopped prematurely at every threshold up to their own."""
    counted = np.ones(len(THRESHOLDS), bool)
    return [
        _Outcome(first + run, "", optimizer, "default", limit >= THRESHOLDS, counted)
        for run, limit in enumerate(wrong_up_to)
    ]


def test_the_threshold_keeps_the_risk_with_a_margin():
    threshold = _thresholds(outcomes(np.linspace(0, 10, 1000)))[AT_5_PERCENT]
    assert 9.55 <= threshold <= 9.65


def test_one_risky_optimizer_sets_the_threshold_for_all():
    safe, risky = outcomes(np.linspace(0, 1, 2000)), outcomes(np.linspace(0, 10, 200), "ga", 2000)
    assert _thresholds(safe + risky)[AT_5_PERCENT] >= 9.5


def test_few_runs_cannot_back_a_small_risk_even_without_a_mistake():
    assert _thresholds(outcomes([-99] * 40))[AT_5_PERCENT] is None
    assert _thresholds(outcomes([-99] * 48))[AT_5_PERCENT] is not None
