"""Whether "fast" and "auto" keep the promise on test problems: `python -m benchmarks.endings`."""

from itertools import product

import numpy as np
from scipy.optimize import differential_evolution

from benchmarks.common import cached, geometric_mean, print_table
from benchmarks.fitting.common import STEERING, reference_value, solve_in_batches
from benchmarks.league.runs import budget_for
from benchmarks.league.suites import Fixture, fixtures
from runwatch import report, watch

_SEEDS = {"applied-test": 3, "grainy-test": 3, "loose-test": 3, "cec2014-10": 2}


def _outcome(fixture: Fixture, preset: str, seed: int) -> dict:
    problem = fixture.build()
    budget = budget_for(problem)
    solve = watch(differential_evolution, preset, budget=budget)
    found = report(solve_in_batches(solve, problem, seed))
    is_stopped = found.reason in ("converged", "stuck")
    is_premature = is_stopped and (
        found.best_value - reference_value(preset, problem, seed, budget) > found.tolerance
    )
    return {"row": [is_stopped, is_premature, found.evaluations / budget]}


if __name__ == "__main__":
    rows = []
    for preset, (suite, seeds) in product(STEERING, _SEEDS.items()):
        runs = cached("promise", _outcome, product(fixtures(suite), [preset], range(seeds)))
        stopped, premature, spent = np.transpose([run["row"] for run in runs])
        shares = stopped.mean(), premature.mean(), premature.sum() / stopped.sum()
        rows.append(
            [preset, suite, len(runs), *(f"{x:.1%}" for x in (*shares, geometric_mean(spent)))]
        )
    header = "policy", "suite", "runs", "stopped", "premature", "among the stopped", "budget spent"
    print_table("At the default tolerance and risk", header, rows)
