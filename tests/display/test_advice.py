"""Is more worth it, which tolerance, and can I trust it?"""

import json
import math
import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import differential_evolution, rosen

from runwatch import Monitor, RunwatchError, Stop, report, watch
from runwatch.model.forecast import Forecast
from runwatch.policies import Observe
from tests.support import At, command, generations, monitored, rastrigin, sphere

POPULATIONS = generations(200)
BOX = [(-5, 5)] * 4


def test_a_deficit_is_taken_off_every_gain():
    levels = np.linspace(-6, 2, 81)
    forecast = Forecast(100, 2.0, levels, 1 / (1 + 10**levels))
    net = forecast.net_of(1.0)
    for gain in (0, 0.5, 10):
        expected = forecast.probability_above(gain + 1)
        assert net.probability_above(gain) == pytest.approx(expected, abs=0.002)
    mixed = forecast.mixed_with(other := Forecast(100, 3e-4, levels, forecast.exceedance))
    mean = (forecast.probability_above(1e-3) + other.probability_above(1e-3)) / 2
    assert mixed.probability_above(1e-3) == pytest.approx(mean)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_target_takes_the_evaluations_whose_median_gain_reaches_it(sign):
    populations = [(sign * values, positions) for values, positions in POPULATIONS]
    found = monitored(populations[:15], maximize=sign < 0).report()
    gain = found.forecast(evaluations=150).quantile(0.5)
    assert found.evaluations_to(found.best_value - sign * gain) == pytest.approx(150, abs=2)
    assert found.evaluations_to(found.best_value) == 0
    assert found.evaluations_to(-sign * 1e6) == math.inf


def test_an_empty_run_and_bad_questions_get_plain_answers():
    found = Monitor("observe").report()
    assert not found.forecast(100).known
    assert found.evaluations_to(0) == math.inf
    assert found.what_if(atol=1).stopped_at is None
    assert found.to_dict()["forecasts"] == []
    for wrong in (-1, math.nan, math.inf):
        with pytest.raises(ValueError, match="evaluations must"):
            found.forecast(wrong)
    with pytest.raises(ValueError, match="target must"):
        found.evaluations_to(math.nan)
    with pytest.raises(ValueError, match="atol"):
        found.what_if(atol=-1)
    with pytest.raises(RunwatchError, match="observe"):
        Monitor().report().what_if(atol=1)


def test_the_table_of_gains_is_shown_only_where_more_would_help():
    short, whole = monitored(POPULATIONS[:20]).report(), monitored(POPULATIONS).report()
    assert [row["evaluations"] for row in short.to_dict()["forecasts"]] == [100, 400, 1600]
    assert "likely gain" in str(short)
    assert "likely gain" not in str(whole)
    assert len(str(whole).splitlines()) == 4


@pytest.mark.parametrize("seed", range(3))
def test_a_run_that_holds_the_optimum_is_not_still_improving(seed):
    polished = report(watch(differential_evolution)(sphere, BOX, tol=0.01, rng=seed))
    solve = watch(differential_evolution, ["retune", At("restart", 2000)], budget=2400)
    restarted = report(solve(sphere, BOX[:3], popsize=7, tol=0, atol=-1, polish=False, rng=seed))
    for found in (polished, restarted):
        assert found.searches[-1].trace.best - 1e-6 > found.best_value == pytest.approx(1)
        assert not found.still_improving
        assert found.forecast(found.evaluations).quantile(0.5) < found.tolerance


@pytest.mark.parametrize(
    ("populations", "options"),
    [
        (POPULATIONS, {}),
        (POPULATIONS, {"budget": None, "risk": 0.2}),
        (generations(300, rastrigin), {"atol": 1e-3}),
        ([(values - 1, positions) for values, positions in POPULATIONS], {}),
        ([(-values, None) for values, _ in POPULATIONS], {"maximize": True}),
        ([([value], None) for values, _ in POPULATIONS[:100] for value in values], {}),
    ],
)
def test_each_tolerance_gives_what_a_real_stop_does(populations, options):
    observed = monitored(populations, "observe", **options).report()
    assert len({row.stopped_at for row in observed.tolerances} - {None}) > 1
    for row in observed.tolerances:
        real = monitored(populations, Stop(row.atol, row.rtol), **options).report()
        stopped = real.reason in ("converged", "stuck")
        assert row.stopped_at == (real.evaluations if stopped else None)
        assert row.saved == observed.evaluations - real.evaluations
        assert row.lost == abs(real.best_value - observed.best_value)
        assert row.premature == (row.lost > real.tolerance)
    assert pickle.loads(pickle.dumps(observed)).tolerances == observed.tolerances


def test_tolerances_hold_in_a_host_and_across_its_restarts():
    def solved(policy):
        solve = watch(differential_evolution, policy)
        result = solve(lambda x: rosen(x) + 1, BOX[:3], maxiter=150, tol=0, polish=False, rng=0)
        return report(result)

    def restarted(policy):
        monitor = Monitor(policy, budget=6000)
        for populations in (POPULATIONS[:12], generations(200, seed=1)):
            monitor.restarted()
            for population in populations:
                monitor.update(*population)
        return monitor.report()

    assert solved("observe").what_if(rtol=1e-3).stopped_at == solved(Stop(rtol=1e-3)).evaluations
    expected = restarted(Observe(Stop(atol=0.01))).would_stop.evaluations
    assert restarted("observe").what_if(atol=0.01).stopped_at == expected


def write_log(name, populations):
    rows = (f"{number},{value}" for number, (y, _) in enumerate(populations) for value in y)
    Path(name).write_text("\n".join(["generation,value", *rows, ""]))


def test_logs_get_the_same_advice():
    write_log("short.csv", POPULATIONS[:20])
    write_log("a.csv", POPULATIONS)
    write_log("b.csv", [(values - 1, None) for values, _ in generations(200, seed=1)])
    assert "more evaluations   likely gain" in command("replay", "short.csv").output

    def totals(*options):
        return json.loads(command("replay", "a.csv", "b.csv", "--json", *options).output)["totals"]

    row = totals()["tolerances"][0]
    real = totals("--rtol", row["rtol"])
    assert row["saved"] == real["saved"] > 0
    assert (row["stopped"], row["premature"]) == (real["stopped"], real["premature"])
    assert "rtol=1e-2" in command("replay", "a.csv", "b.csv", "--html", "page.html").output
    assert "<td>rtol=1e-2</td>" in Path("page.html").read_text()
    scores = json.loads(command("evaluate", "shipped", "a.csv", "--atol", 0.5, "--json").stdout)
    assert list(scores["stops"]) == ["atol=0.5"]
    assert scores["stops"]["atol=0.5"]["stopped"] == 1


def test_one_search_is_not_called_converged_without_saying_so():
    alone, several = (
        report(watch(differential_evolution, policy, atol=1e-3)(sphere, BOX[:2], rng=0))
        for policy in ("stop", ["stop", "restart"])
    )
    assert str(alone).startswith("Converged in one search:")
    assert 'use policy="auto"' in str(alone)
    assert "one search" not in str(several)
    assert f"{several.agreeing_searches} of the {several.evidence.searches} " in str(several)
    assert "larger budget" not in str(several)


def test_a_stop_at_a_chance_above_the_risk_says_why_that_keeps_the_promise():
    stops = [
        monitored(generations(40, rastrigin, 2, seed=seed), atol=0.3).report().signals[-1]
        for seed in range(6)
    ]
    assert {stop.probability > 0.05 for stop in stops} == {True, False}
    for stop in stops:
        assert ("average over all runs" in stop.message) == (stop.probability > 0.05)


def test_descents_that_agree_confirm_the_best_value():
    solve = watch(differential_evolution, ["retune", "refine"], budget=1500)
    found = report(solve(lambda x: rosen(x) + 1, BOX, rng=0))
    assert found.best_value == pytest.approx(1)
    assert 1 < found.evidence.agreeing_descents <= found.evidence.descents
    assert f"{found.evidence.agreeing_descents} of the {found.evidence.descents} " in str(found)
    assert not found.still_improving


def test_a_policy_whose_notes_fail_does_not_cost_the_result():
    class Mute(At):
        def notes(self, run):
            raise KeyError("lost")

    result = watch(differential_evolution, Mute("stop", 200))(sphere, BOX, rng=0)
    assert "notes failed" in str(report(result))
