"""What the forecast is worth to steering: `python -m benchmarks.fitting.ablation`."""

from dataclasses import asdict

import numpy as np
import typer

from benchmarks.common import cached, print_table, with_interval
from benchmarks.fitting.common import fitting_fixtures, log_cost
from benchmarks.league.scoring import ratio
from benchmarks.league.standings import standards
from benchmarks.league.suites import Fixture
from runwatch.model.rules import RULES

_SHIPPED = asdict(RULES)
_WITHOUT = {
    "nothing": {},
    "the forecast": {"descent_by_forecast": 1, "cma_by_forecast": 1},
}


def _cost(fixture: Fixture, part: str, seed: int, target: tuple) -> dict:
    return {"log": log_cost(fixture, np.array(target), seed, _SHIPPED | _WITHOUT[part])}


def main(seeds: int = 4, jobs: int = -1) -> None:
    problems = fitting_fixtures()
    targets = {suite: standards(suite) for suite in {fixture.suite for fixture in problems}}
    logs = {}
    for part in _WITHOUT:
        tasks = [
            (fixture, part, seed, tuple(targets[fixture.suite][fixture.name].targets.tolist()))
            for fixture in problems
            for seed in range(seeds)
        ]
        found = [each["log"] for each in cached("ablation", _cost, tasks, jobs)]
        logs[part] = np.reshape(found, (-1, seeds)).mean(axis=1)
    rows = [[part, with_interval(ratio(logs[part] - logs["nothing"]))] for part in _WITHOUT]
    print_table("Evaluations to the targets, over ours", ["without", "cost"], rows[1:])


if __name__ == "__main__":
    typer.run(main)
