"""Retune against its rivals: `python -m benchmarks.retune`."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import typer

from benchmarks import races
from benchmarks.common import Case, cached, print_table
from benchmarks.races import CASES, RACES, SETUPS
from benchmarks.shade import Shade
from runwatch import Action, Retune, RunState, Signal
from runwatch.encodings.tuning import FAMILIES
from runwatch.policies._retune import CHECKPOINTS_APART, FIRST_CHECKPOINT
from runwatch.training.corpus import variants
from runwatch.training.corpus.hosts import Tap
from runwatch.training.corpus.problem import Problem
from runwatch.training.corpus.steppers import AdaptiveEvolution

_TARGET_RANKS = [1, 3, 5]
_CONTROLS = {
    "SHADE-style": partial(AdaptiveEvolution, strategy="best1bin"),
    "SHADE": partial(Shade, bounds="halve"),
}


@dataclass(frozen=True)
class _AtRandom:
    """Chooses blindly among the same settings, at the same moments."""

    rng: np.random.Generator
    actions = frozenset({Action.RETUNE})

    def decide(self, run: RunState) -> Signal | None:
        if not run.at_checkpoint or len(run.search.trace) % CHECKPOINTS_APART != FIRST_CHECKPOINT:
            return None
        if "sigma" in run.settings:
            return Signal(
                Action.RETUNE,
                settings={"sigma": run.settings["sigma"] * 3 ** self.rng.uniform(-1, 1)},
            )
        family = next(family for family in FAMILIES if family.needs <= run.settings.keys())
        return Signal(
            Action.RETUNE, settings=variants.pick(family.candidates(run.settings), self.rng)
        )


def _solve(optimizer: str, method: str, problem: Problem, seed: int) -> None:
    rng = np.random.default_rng(seed)
    if method in _CONTROLS:  # scipy has one F and CR for all members, so this is our own DE.
        size, budget = SETUPS[optimizer]
        variants.run_stepper(_CONTROLS[method](problem, size, rng), budget, lambda *_: None)
    elif (optimizer, method) == ("pycma", "runwatch"):  # Beside a `Stop`, it would never reopen.
        races.run_host(optimizer, "retune", problem, seed)
    else:  # The tap keeps the host's own rule out of it, as in the single runs.
        policy = Retune() if method == "runwatch" else _AtRandom(rng)
        races.run_host(optimizer, [Tap(), policy], problem, seed)


def _live(case: Case, optimizer: str, method: str, *targets: float) -> dict:
    return races.race(case, partial(_solve, optimizer, method), np.array(targets))


def main(jobs: int = -1) -> None:
    columns, rows = ("defaults", "random", *_CONTROLS), []
    for optimizer, (_, budget) in SETUPS.items():
        libraries = races.libraries(optimizer, jobs)
        targets = [library.targets(_TARGET_RANKS) for library in libraries]
        found = {"defaults": [library.hits(_TARGET_RANKS)[:RACES] for library in libraries]}
        for method in ("runwatch", "random", *(_CONTROLS if optimizer == "scipy-de" else ())):
            tasks = [
                (case, optimizer, method, *t.tolist())
                for case, t in zip(CASES, targets, strict=True)
            ]
            found[method] = [race["hits"] for race in cached("retune", _live, tasks, jobs)]
        logs = {
            name: np.array([races.log_ert(np.array(h), budget) for h in each])
            for name, each in found.items()
        }
        gains = logs["defaults"] - logs["runwatch"]
        worst = CASES[gains.argmin()]
        ratios = (races.speed_up(logs[c], logs["runwatch"]) if c in logs else "" for c in columns)
        rows.append(
            [optimizer, *ratios, f"{np.exp(gains.min()):.2f} ({worst.suite} F{worst.function})"]
        )
    print_table(
        "The rival's ERT over runwatch's", ["optimizer", *columns, "worst, against defaults"], rows
    )


if __name__ == "__main__":
    typer.run(main)
