"""The caution that "auto" needs without bounds: `python -m benchmarks.fitting.open_spaces`.

pycma runs on BBOB from a random start, with a small step and with the usual one.
"""

from itertools import product

import cma
import numpy as np
import typer

from benchmarks.common import cached, geometric_mean, print_table
from benchmarks.fitting.common import STEERING
from runwatch import Action, RunState, Stop, report, watch
from runwatch.common.promise import USUAL_RISK
from runwatch.policies._evidence import OPEN_SHARE
from runwatch.training.corpus.problem import bbob

_SHARES = 1, 0.7, 0.5, 0.4, 0.2
_FUNCTIONS, _DIMENSIONS, _STEPS = range(1, 25), (2, 3, 5), (0.5, 2)
_EVALUATIONS_PER_VARIABLE = 1000


class _Noting:
    """Stands where `Stop` would, and notes when it would have ended the run under each share."""

    actions = frozenset({Action.STOP})
    owns_convergence = True

    def __init__(self) -> None:
        self.stops: list[tuple[int, float]] = []
        """The evaluations, and the value below which the stop was premature."""

    def decide(self, run: RunState) -> None:
        for share in _SHARES[len(self.stops) :]:
            if not (signal := Stop(risk=USUAL_RISK * share / OPEN_SHARE).decide(run)):
                return
            self.stops.append((run.evaluations, run.lowest - signal.tolerance))


def _outcome(function: int, dimension: int, step: float, seed: int) -> dict:
    problem, noting = bbob(function, dimension), _Noting()
    rng = np.random.default_rng([function, dimension, seed])
    budget = _EVALUATIONS_PER_VARIABLE * dimension
    options = {"seed": int(rng.integers(1, 2**31)), "maxfevals": budget, "verbose": -9}
    strategy = cma.CMAEvolutionStrategy(rng.uniform(-4, 4, dimension), step, options)
    watch(strategy, [noting, *STEERING["auto"]])
    while not strategy.stop():
        points = strategy.ask()
        strategy.tell(points, problem.evaluate(np.array(points)).tolist())
    whole = report(strategy)
    rows = [(True, whole.best_value < level, spent) for spent, level in noting.stops]
    return {"rows": rows + [(False, False, whole.evaluations)] * (len(_SHARES) - len(rows))}


def main(seeds: int = 2, jobs: int = -1) -> None:
    tasks = product(_FUNCTIONS, _DIMENSIONS, _STEPS, range(seeds))
    runs = [run["rows"] for run in cached("open-spaces", _outcome, tasks, jobs)]
    rows = [
        [share, f"{stopped.mean():.0%}", f"{premature.mean():.1%}", f"{geometric_mean(spent):,.0f}"]
        for share, (stopped, premature, spent) in zip(
            _SHARES, np.transpose(runs, (1, 2, 0)), strict=True
        )
    ]
    header = "share of the risk", "stopped", "premature", "evaluations"
    print_table(f"{len(runs)} runs at the usual risk", header, rows)


if __name__ == "__main__":
    typer.run(main)
