"""The calibration of `report.forecast` and `report.evaluations_to`, on held-out families.

Reports are taken in the middle of runs, and their answers are set against the rest of the run.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.optimize import Bounds, differential_evolution

from benchmarks.common import cached, print_table, resampled_weights, with_interval
from runwatch import Monitor, Report, report, watch
from runwatch.training.corpus.families import draw_problem
from runwatch.training.corpus.problem import Problem
from runwatch.training.corpus.variants import STEPPERS

RUNS = {"one search": 200, "log": 100, "steered": 60}
MULTIPLES = 0.25, 1, 4
LOOKS = 1 / 50, 1 / 15, 1 / 5
"""When reports are taken, as shares of the budget."""
TARGETS = 0.01, 0.1, 0.5
"""Gains to ask for, against the gain over the second half of the run so far."""

_MOST_VARIABLES = 20
_GENERATIONS = 600
_STEERED_BUDGET = 20_000


def _stepper(problem: Problem, rng: Generator, is_log: bool) -> Iterator[Any]:
    stepper = rng.choice(np.array(list(STEPPERS.values())))(problem, rng)
    budget = _GENERATIONS * len(stepper.values)
    monitor, seen = Monitor("observe", budget=budget), 0
    for generation in range(1, _GENERATIONS + 1):
        lowest = min(stepper.values.min(), monitor.run.lowest)
        shown = ([lowest], None) if is_log else (stepper.values, stepper.positions)
        monitor.update(*shown, evaluations=stepper.evaluations - seen)
        if generation in [round(share * _GENERATIONS) for share in LOOKS]:
            yield monitor.report()
        seen = stepper.evaluations
        stepper.step()
    yield monitor.report()


def _steered(problem: Problem, rng: Generator) -> list[Report]:
    """scipy under "auto", but for the stop."""
    solve = watch(differential_evolution, ["restart", "retune", "refine"], budget=_STEERED_BUDGET)
    reports: list[Report] = []

    def look(intermediate_result: Any) -> None:
        due = LOOKS[len(reports) : len(reports) + 1]
        if due and intermediate_result.nfev >= due[0] * _STEERED_BUDGET:
            reports.append(report(solve))

    options = {"vectorized": True, "updating": "deferred", "polish": False, "callback": look}
    bounds = Bounds(problem.lower, problem.upper)
    last = solve(lambda columns: problem.evaluate(columns.T), bounds, rng=rng, **options)
    return [*reports, report(last)]


def measure(kind: str, seed: int) -> dict[str, np.ndarray]:
    rng = np.random.default_rng([list(RUNS).index(kind), seed])
    while (problem := draw_problem("held-out", rng)).dimension > _MOST_VARIABLES:
        pass
    run = _steered(problem, rng) if kind == "steered" else _stepper(problem, rng, kind == "log")
    *reports, whole = run
    spent, lowest = np.array([(0, np.inf), *whole.records]).T

    def best_at(evaluations: float) -> float:
        return lowest[spent.searchsorted(evaluations, "right") - 1]

    gains, targets = [], []
    for seen in (each for each in reports if each.tolerance and each.outlook.known):
        now, best, tolerance = seen.evaluations, seen.best_value, seen.tolerance
        for multiple in (m for m in MULTIPLES if (1 + m) * now <= 1.05 * whole.evaluations):
            forecast = seen.forecast(multiple * now)
            gain, chance = (
                best - best_at((1 + multiple) * now),
                forecast.probability_above(tolerance),
            )
            # Gains within the tolerance are all alike, so their rank is drawn among them.
            is_gain = gain > tolerance
            rank = 1 - forecast.probability_above(gain) if is_gain else (1 - chance) * rng.random()
            gains.append((multiple, rank, chance, is_gain))
        recent, left = best_at(now / 2) - best, whole.evaluations - now
        for gain in (share * recent for share in TARGETS if tolerance < share * recent < np.inf):
            ahead = seen.evaluations_to(best - gain)
            targets.append((ahead <= left, best_at(now + ahead) <= best - gain))
    return {"gains": np.reshape(gains, (-1, 4)), "targets": np.reshape(targets, (-1, 2))}


def _share(runs: list[np.ndarray]) -> str:
    weights = resampled_weights(range(len(runs)))
    hits, counts = [run.sum() for run in runs], [len(run) for run in runs]
    return with_interval(100 * (weights @ hits) / (weights @ counts), ".0f")


def main() -> None:
    forecasts, targets = [], []
    for kind, count in RUNS.items():
        runs = cached("advice", measure, [(kind, seed) for seed in range(count)])
        for multiple in MULTIPLES:
            own = [run["gains"][run["gains"][:, 0] == multiple].T for run in runs]
            shares = (
                [(rank >= 0.1) & (rank <= 0.9) for _, rank, _, _ in own],
                [rank > 0.5 for _, rank, _, _ in own],
                [is_gain[chance > 0.5] for _, _, chance, is_gain in own],
                [is_gain[chance <= 0.5] for _, _, chance, is_gain in own],
            )
            forecasts.append([kind, f"{multiple:g}x", *map(_share, shares)])
        own = [run["targets"].astype(bool).T for run in runs]
        shares = [met[near] for near, met in own], [met[~near] for near, met in own]
        targets.append([kind, *map(_share, shares)])
    header = "Within 80%", "Above the median", "Gained, if likely", "Gained, if unlikely"
    print_table("report.forecast, in %", ["Run", "Further", *header], forecasts)
    header = "Met by the median", "Met, if the median lay beyond the run's end"
    print_table("report.evaluations_to, in %", ["Run", *header], targets)


if __name__ == "__main__":
    main()
