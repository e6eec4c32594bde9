"""Fit and calibrate when "fast" and "auto" end: `python -m benchmarks.fitting.endings`."""

import json
import warnings
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

import numpy as np
import typer
from scipy.optimize import differential_evolution
from sklearn.linear_model import LogisticRegression

from benchmarks.common import cached, print_table
from benchmarks.fitting.common import bare, solve_in_batches, validation_fixtures
from benchmarks.league.runs import budget_for
from benchmarks.league.suites import Fixture
from runwatch import Action, RunState, report, watch
from runwatch.policies._evidence import ENDINGS_FILE, Ending, Evidence, gather, with_forecast

STEERING = {"fast": ["retune", "refine"], "auto": ["restart", "retune", "refine"]}
_RISKS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
_SETTINGS = ((1, None), (0.25, None), (1, 1e-3), (3, None))
"""In turn: the budget as a multiple of the league's, and `rtol`."""
_LARGEST_BUDGET = 30_000
_NOISE = 0.05
"""The `rtol` of noisy problems."""
_MOMENTS_APART = 1.03


@dataclass(frozen=True)
class _Noting:
    """Stands where `Stop` would, and notes what it would have seen."""

    moments: list = field(default_factory=list)

    actions = frozenset({Action.STOP})
    owns_convergence = True

    def decide(self, run: RunState) -> None:
        if not (run.refinements and (run.at_checkpoint or run.after_refinement)):
            return
        is_soon = self.moments and run.evaluations < _MOMENTS_APART * self.moments[-1][0]
        tolerance = run.tolerance()
        if (run.after_refinement or not is_soon) and (evidence := gather(run, tolerance)):
            evidence = with_forecast(evidence, run, tolerance)
            self.moments.append((run.evaluations, run.lowest - tolerance, *evidence))


class Course(NamedTuple):
    evaluations: np.ndarray
    is_premature: np.ndarray
    evidence: np.ndarray
    budget: int


def _course(fixture: Fixture, preset: str, seed: int) -> dict:
    problem, noting = fixture.build(), _Noting()
    share, rtol = _SETTINGS[seed % len(_SETTINGS)]
    budget = min(int(share * budget_for(problem)), _LARGEST_BUDGET)
    options = {"budget": budget, "rtol": _NOISE if problem.noisy else rtol}
    solve = watch(differential_evolution, [noting, *STEERING[preset]], **options)
    reference = report(solve_in_batches(solve, problem, seed)).best_value
    if preset == "fast":
        generations = budget // (15 * problem.dimension) - 1
        reference = bare(problem, seed, atol=-np.inf, maxiter=generations)
    moments = np.array(noting.moments).reshape(-1, 2 + len(Evidence._fields))
    return Course(moments[:, 0], moments[:, 1] > reference, moments[:, 2:], budget)._asdict()


def fit(courses: list[Course], use_forecast: bool = True) -> Ending:
    """Each moment counts by the share by which the run grew since the one before."""
    weights = [
        np.diff(np.log(c.evaluations), prepend=np.log(c.evaluations[:1] / 1.2)) for c in courses
    ]
    evidence = np.vstack([course.evidence for course in courses])
    evidence[:, -1] *= use_forecast
    labels = np.concatenate([course.is_premature for course in courses])
    model = LogisticRegression(max_iter=1000).fit(evidence, labels, np.concatenate(weights))
    ending = Ending(model.coef_[0].round(3).tolist(), round(model.intercept_.item(), 3), [], [])
    candidates = np.arange(-12, 3, 0.05).round(2)
    rates = np.array([_outcomes(ending, courses, threshold)[0] for threshold in candidates])
    # One standard error of caution, and one premature stop more than was seen.
    bounds = rates + np.sqrt(rates * (1 - rates) / len(courses)) + 1 / len(courses)
    bounds = np.maximum.accumulate(bounds)
    backed = {risk: candidates[bounds <= risk][-1].item() for risk in _RISKS if bounds[0] <= risk}
    return ending._replace(risks=list(backed), thresholds=list(backed.values()))


def _outcomes(ending: Ending, courses: list[Course], threshold: float) -> tuple[float, float]:
    """The share of premature stops, and the geometric mean of the share of the budget spent."""
    premature, spent = [], []
    for course in courses:
        [stops] = (course.evidence @ ending.weights + ending.bias <= threshold).nonzero()
        premature.append(len(stops) and course.is_premature[stops[0]])
        spent.append(course.evaluations[stops[0]] / course.budget if len(stops) else 1)
    return float(np.mean(premature)), float(np.exp(np.log(spent).mean()))


def main(seeds: int = 4, jobs: int = -1) -> None:
    endings, rows = {}, []
    for preset in STEERING:
        tasks = product(validation_fixtures(), [preset], range(seeds))
        courses = [Course(**found) for found in cached("endings", _course, tasks, jobs)]
        endings[preset] = fit(courses)
        for name, ending in (("with", endings[preset]), ("without", fit(courses, False))):
            for risk, threshold in zip(ending.risks, ending.thresholds, strict=True):
                premature, spent = _outcomes(ending, courses, threshold)
                rows.append([preset, name, risk, f"{premature:.1%}", f"{spent:.1%}"])
    print_table("On these runs", ["preset", "forecast", "risk", "premature", "budget spent"], rows)
    stored = {preset: ending._asdict() for preset, ending in endings.items()}
    ENDINGS_FILE.write_text(json.dumps(stored, indent=1) + "\n")


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        typer.run(main)
