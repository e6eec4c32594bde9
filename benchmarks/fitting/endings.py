"""Fit and calibrate when "fast" and "auto" end: `python -m benchmarks.fitting.endings`."""

import json
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import compress, product
from typing import NamedTuple

import numpy as np
import torch
import typer
from scipy.optimize import differential_evolution
from scipy.stats import sem
from torch.nn.functional import logsigmoid
from torch.nn.utils.rnn import pad_sequence

from benchmarks.common import cached, print_table
from benchmarks.fitting.common import (
    STEERING,
    reference_value,
    solve_in_batches,
    validation_fixtures,
)
from benchmarks.league.runs import budget_for
from benchmarks.league.suites import Fixture, fixtures
from runwatch import Action, RunState, report, watch
from runwatch.policies._evidence import ENDINGS_FILE, Ending, Evidence, gather

_RISKS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
_SETTINGS = ((1, None), (0.25, None), (1, 1e-3), (3, None))
"""In turn: the budget as a multiple of the league's, and `rtol`."""
_LARGEST_BUDGET = 30_000
_NOISE = 0.05
"""The `rtol` of noisy problems."""
_MOMENTS_APART = 1.03
_PRICE = 8
"""Of a premature stop, in the logarithm of the cost."""
_STEPS, _DECAY = 200, 3e-3
_SIGNS = {
    **dict.fromkeys(["agree", "descents_agree", "populations_agree", "age", "stall"], -1),
    **dict.fromkeys(["is_fresh", "ahead", "dimension"], 1),
}
"""More evidence never argues for going on, so a long run ends whatever its budget. More variables
never argue for stopping, since users bring more than these problems have.
"""
_FOLDS = 4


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
        reference = reference_value(preset, problem, seed, budget)
    moments = np.array(noting.moments).reshape(-1, 2 + len(Evidence._fields))
    return Course(moments[:, 0], moments[:, 1] > reference, moments[:, 2:], budget)._asdict()


def _score_weights(courses: list[Course]) -> np.ndarray:
    """Learned on whole runs: the least expected logarithm of the cost, plus a price on mistakes."""

    def padded(parts: Iterable[np.ndarray]) -> torch.Tensor:
        return pad_sequence([torch.tensor(part, dtype=torch.float32) for part in parts], True)

    evidence = padded(course.evidence for course in courses)
    is_moment = padded(np.ones(len(course.evaluations)) for course in courses)
    loss = padded(np.log(c.evaluations / c.budget) + _PRICE * c.is_premature for c in courses)
    signs = torch.tensor([_SIGNS.get(name, 0) for name in Evidence._fields])
    centre = evidence[is_moment > 0].mean(dim=0)
    weights, bias = (
        torch.zeros(len(signs), requires_grad=True),
        torch.tensor(3.0, requires_grad=True),
    )
    descent = torch.optim.Adam([weights, bias], 0.1)
    for _ in range(_STEPS):
        goes_on = logsigmoid((evidence - centre) @ weights + bias) * is_moment
        stops_here = (goes_on.cumsum(dim=1) - goes_on).exp() * -goes_on.expm1()
        descent.zero_grad()
        ((stops_here * loss).sum(dim=1).mean() + _DECAY * weights.square().sum()).backward()
        descent.step()
        weights.data[weights.data * signs < 0] = 0
    return weights.detach().double().numpy().round(3)


def fit(courses: list[Course], seeds: int) -> Ending:
    """A problem's `seeds` courses follow one another."""
    ending = Ending(_score_weights(courses).tolist(), [], [])
    candidates = np.arange(-60, 20, 0.1).round(1)
    premature = _premature(ending, courses, candidates)
    # One standard error of caution, over problems since their runs go wrong together, and one
    # premature stop more than was seen.
    rates = premature.reshape(len(candidates), -1, seeds).mean(axis=2)
    bounds = np.maximum.accumulate(rates.mean(axis=1) + sem(rates, axis=1) + 1 / len(courses))
    backed = {risk: candidates[bounds <= risk][-1].item() for risk in _RISKS if bounds[0] <= risk}
    return ending._replace(risks=list(backed), thresholds=list(backed.values()))


def _premature(ending: Ending, courses: list[Course], thresholds: np.ndarray) -> np.ndarray:
    """[thresholds, courses]. A course that is never stopped is not premature."""
    found = []
    for course in courses:
        stops = np.maximum.accumulate(-(course.evidence @ ending.weights)).searchsorted(-thresholds)
        found.append(np.append(course.is_premature, False)[stops])
    return np.transpose(found)


def _held_out(courses: list[Course], seeds: int, risks: list[float]) -> np.ndarray:
    """For each risk, the share of premature stops on problems that the fit has not seen."""
    folds, found = np.arange(len(courses)) // seeds % _FOLDS, []
    for fold in range(_FOLDS):
        ending = fit(list(compress(courses, folds != fold)), seeds)
        unseen = list(compress(courses, folds == fold))
        found.append(_premature(ending, unseen, np.array([*map(ending.threshold, risks)])))
    return np.hstack(found).mean(axis=1)


def main(seeds: int = 8, jobs: int = -1) -> None:
    endings, rows = {}, []
    problems = [*validation_fixtures(), *fixtures("loose-validation")]
    for preset in STEERING:
        tasks = product(problems, [preset], range(seeds))
        courses = [Course(**found) for found in cached("endings", _course, tasks, jobs)]
        ending = fit(courses, seeds)
        rates = _held_out(courses, seeds, ending.risks)
        # Where unseen problems fare worse than a risk, it gets the threshold of a smaller one.
        thresholds = np.interp(ending.risks, np.maximum(ending.risks, rates), ending.thresholds)
        endings[preset] = ending._replace(thresholds=thresholds.round(1).tolist())
        pairs = zip(ending.risks, rates, strict=True)
        rows += [[preset, risk, f"{rate:.1%}"] for risk, rate in pairs]
    print_table("Cross-validated, before correction", ["preset", "risk", "premature"], rows)
    stored = {preset: ending._asdict() for preset, ending in endings.items()}
    ENDINGS_FILE.write_text(json.dumps(stored, indent=1) + "\n")


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        typer.run(main)
