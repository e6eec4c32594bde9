"""One round of fitting trained/steering/rules.json: `python -m benchmarks.fitting.rules`.

A single run is far too noisy to compare two settings. So every run scatters all the numbers at
once, a regression tells what each of them does to the logarithm of the cost, and each moves by as
much as its effect stands out from the noise.
"""

import json
from dataclasses import asdict

import numpy as np
import typer
from joblib import Parallel, delayed

from benchmarks.common import pick, print_table
from benchmarks.fitting.common import STEERING, VALIDATION, fitting_fixtures, log_cost
from benchmarks.league.standings import standards
from runwatch.model.rules import RULES, RULES_FILE

_WIDE, _NARROW = 0.9, 0.3
"""How far a number is scattered either way, as a logarithm."""
_SENSITIVE = (
    *("size", "size_per_variable", "growth", "pressure", "cma_size", "cma_growth", "cma_speed"),
    *(
        "cma_wide",
        "cma_near",
        "enough_bend",
        "short",
        "leader_is_done",
        "after_a_return",
        "after_a_miss",
    ),
)
_AT_LEAST_ONE = ("growth", "cma_growth", "pressure", "after_a_return")
_FIRST_OF_RESTART = "leader_is_done"


def _moved(rules: dict, logs: np.ndarray) -> dict:
    moved = {name: rules[name] * np.exp(log) for name, log in zip(rules, logs, strict=True)}
    return {n: max(value, 1.0) if n in _AT_LEAST_ONE else value for n, value in moved.items()}


def main(
    pairs: int = 10,
    seed: int = 0,
    restart: bool = False,
    numbers: str = "all",
    suites: str = "all",
    jobs: int = -1,
    write: bool = False,
) -> None:
    """Each problem gets `pairs` pairs of runs, which share a seed and have opposite changes.

    With --restart it fits the numbers of `Restart`, under that policy alone; else all others.
    --numbers and --suites choose a part, with commas between the names.
    """
    shipped, rng = asdict(RULES), np.random.default_rng(seed)
    names = list(shipped)
    split = names.index(_FIRST_OF_RESTART)
    rules = {n: shipped[n] for n in pick(numbers, names[split:] if restart else names[:split])}
    widths = np.array([_NARROW if name in _SENSITIVE else _WIDE for name in rules])
    problems = [each for each in fitting_fixtures() if each.suite in pick(suites, VALIDATION)]
    targets = {suite: standards(suite) for suite in {fixture.suite for fixture in problems}}
    tasks = [(fixture, 1000 * (seed + 1) + pair) for pair in range(pairs) for fixture in problems]
    policies = ["restart"] if restart else STEERING["auto"]
    signs = rng.choice([-1, 1], (len(tasks), len(rules)))
    found = Parallel(jobs, batch_size=1)(
        delayed(log_cost)(
            f, targets[f.suite][f.name].targets, s, _moved(rules, way * row * widths), policies
        )
        for (f, s), row in zip(tasks, signs, strict=True)
        for way in (1, -1)
    )
    rises = np.subtract(found[0::2], found[1::2]) / 2
    effects, [residual], *_ = np.linalg.lstsq(signs, rises, rcond=None)
    error = np.sqrt(residual / (len(tasks) - len(rules)) / len(tasks))
    trust = np.maximum(1 - (error / effects) ** 2, 0)
    fitted = _moved(rules, -widths * trust * np.clip(effects / (4 * error), -1, 1))
    origin = np.array([fixture.suite for fixture, _ in tasks])
    by_suite = {s: signs[origin == s].T @ rises[origin == s] / sum(origin == s) for s in targets}
    rows = [
        [name, f"{rules[name]:.3g}", f"{effects[i]:+.3f}"]
        + [f"{each[i]:+.3f}" for each in by_suite.values()]
        + [f"{fitted[name]:.3g}"]
        for i, name in enumerate(rules)
    ]
    title = f"Mean cost {np.exp(np.mean(found)):,.0f}; effects are uncertain by {error:.3f}"
    print_table(title, ["number", "now", "effect of more", *by_suite, "fitted"], rows)
    if write:
        rounded = {name: float(f"{value:.3g}") for name, value in fitted.items()}
        RULES_FILE.write_text(json.dumps(shipped | rounded, indent=1) + "\n")


if __name__ == "__main__":
    typer.run(main)
