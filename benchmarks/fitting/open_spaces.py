"""The caution that a stop needs without bounds: `python -m benchmarks.fitting.open_spaces`.

Hosts run on BBOB from a random start, around which they spread little or as much as is usual.
"""

from collections.abc import Callable
from functools import partial
from itertools import product

import cma
import numpy as np
import typer

from benchmarks.common import cached, geometric_mean, print_table
from benchmarks.fitting.common import STEERING
from benchmarks.league.entrants import usual_swarm
from runwatch import Action, Report, RunState, Stop, report, watch
from runwatch.common.promise import USUAL_RISK
from runwatch.common.types import Array
from runwatch.policies._evidence import OPEN_SHARE
from runwatch.training.corpus.hosts import Tap
from runwatch.training.corpus.problem import Problem, bbob

_SHARES = 1, 0.7, 0.5, 0.4, 0.2
_FUNCTIONS, _DIMENSIONS, _SPREADS = range(1, 25), (2, 3, 5), (0.5, 2)
_EVALUATIONS_PER_VARIABLE = 1000
_PARTICLES = 20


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


def _pycma(attach: Callable, problem: Problem, start: Array, spread: float, seed: int) -> Report:
    options = {"seed": seed, "maxfevals": _EVALUATIONS_PER_VARIABLE * len(start), "verbose": -9}
    strategy = attach(cma.CMAEvolutionStrategy(start, spread, options))
    while not strategy.stop():
        points = strategy.ask()
        strategy.tell(points, problem.evaluate(np.array(points)).tolist())
    return report(strategy)


def _pyswarms(attach: Callable, problem: Problem, start: Array, spread: float, seed: int) -> Report:
    np.random.seed(seed)
    cloud = np.random.normal(start, spread, (_PARTICLES, len(start)))
    swarm = attach(usual_swarm(*cloud.shape, init_pos=cloud))
    iterations = _EVALUATIONS_PER_VARIABLE * len(start) // _PARTICLES
    swarm.optimize(problem.evaluate, iterations, verbose=False)
    return report(swarm)


_HOSTS = {"pycma": _pycma, "pyswarms": _pyswarms}


def _outcome(
    preset: str, host: str, function: int, dimension: int, spread: float, seed: int
) -> dict:
    rng, noting = np.random.default_rng([function, dimension, seed]), _Noting()
    own_seed, start = int(rng.integers(1, 2**31)), rng.uniform(-4, 4, dimension)

    def run(*policies: object) -> Report:
        attach = partial(watch, policy=list(policies))
        return _HOSTS[host](attach, bbob(function, dimension), start, spread, own_seed)

    whole = run(noting, *STEERING[preset])
    reference = whole if preset == "auto" else run(Tap())  # As each preset's promise means it.
    rows = [(True, reference.best_value < level, spent) for spent, level in noting.stops]
    return {"rows": rows + [(False, False, whole.evaluations)] * (len(_SHARES) - len(rows))}


def main(seeds: int = 1, jobs: int = -1) -> None:
    for preset, host in product(STEERING, _HOSTS):
        tasks = product([preset], [host], _FUNCTIONS, _DIMENSIONS, _SPREADS, range(seeds))
        runs = [run["rows"] for run in cached("open-spaces", _outcome, tasks, jobs)]
        columns = zip(_SHARES, np.transpose(runs, (1, 2, 0)), strict=True)
        rows = [
            [share, f"{stopped.mean():.0%}", f"{early.mean():.1%}", f"{geometric_mean(spent):,.0f}"]
            for share, (stopped, early, spent) in columns
        ]
        header = "share of the risk", "stopped", "premature", "evaluations"
        print_table(f'{len(runs)} runs of {host} under "{preset}"', header, rows)


if __name__ == "__main__":
    typer.run(main)
