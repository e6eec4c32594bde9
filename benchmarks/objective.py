"""How often `runwatch.objective` stops too soon: `python -m benchmarks.objective`."""

from collections.abc import Callable
from contextlib import suppress
from itertools import count

import numpy as np
from scipy import optimize

import runwatch
from benchmarks.common import cached, print_table
from runwatch.training.corpus.families import draw_problem
from runwatch.training.corpus.hosts import Tap

_ENDLESS = 10**6
_TOLERANCES = {"default": {}, "rtol=1e-3": {"rtol": 1e-3}}


def _dual_annealing(objective: Callable, box: list, seed: int) -> None:
    optimize.dual_annealing(objective, box, rng=seed, maxiter=_ENDLESS)


def _basinhopping(objective: Callable, box: list, seed: int) -> None:
    start = np.random.default_rng(seed).random(len(box))
    optimize.basinhopping(objective, start, _ENDLESS, minimizer_kwargs={"bounds": box}, rng=seed)


def _direct(objective: Callable, box: list, seed: int) -> None:
    optimize.direct(objective, box, maxfun=20_000, maxiter=10_000, vol_tol=0, len_tol=0)


def _shgo(objective: Callable, box: list, seed: int) -> None:
    optimize.shgo(objective, box, n=64, iters=8, sampling_method="sobol")


def _niapy(objective: Callable, box: list, seed: int) -> None:
    from niapy.algorithms import basic
    from niapy.problems import Problem
    from niapy.task import Task

    class Own(Problem):
        def _evaluate(self, x: np.ndarray) -> float:
            return objective(x)

    kinds = "ParticleSwarmAlgorithm", "DifferentialEvolution", "ArtificialBeeColonyAlgorithm"
    getattr(basic, kinds[seed % 3])(seed=seed).run(Task(Own(len(box), 0, 1)))


OPTIMIZERS = {
    # name: how to run it, the runs, the most variables, the largest budget
    "dual_annealing": (_dual_annealing, 60, 20, 6000),
    "basinhopping": (_basinhopping, 60, 20, 6000),
    "direct": (_direct, 60, 20, 6000),
    "shgo": (_shgo, 30, 4, 3000),
    "NiaPy": (_niapy, 60, 20, 6000),
}


def _whole_run(name: str, seed: int) -> dict:
    """Every value of a run to its budget, on a held-out family."""
    solve, _, most_variables, largest_budget = OPTIMIZERS[name]
    rng, values = np.random.default_rng(seed), []
    drawn = (draw_problem("held-out", rng) for _ in count())
    problem = next(each for each in drawn if each.dimension <= most_variables).on_unit_box()
    budget = int(largest_budget * rng.uniform(0.3, 1))

    def noted(x: np.ndarray) -> float:
        values.append(problem(x))
        return values[-1]

    # Some of these optimizers give up on a value that is not finite.
    with suppress(ValueError), runwatch.objective(noted, Tap(), budget=budget) as objective:
        solve(objective, [(0, 1)] * problem.dimension, seed)
    return {"values": np.array(values), "budget": budget}


def _outcome(values: np.ndarray, budget: np.ndarray, **options: float) -> tuple[bool, float]:
    """Whether the same values would be stopped prematurely, and the share that is saved."""
    with runwatch.objective(lambda index: values[index], budget=int(budget), **options) as again:
        for index in range(len(values)):
            again(index)
    found = runwatch.report(again)
    if found.reason not in ("converged", "stuck"):
        return False, 0.0
    lost = found.best_value - values[np.isfinite(values)].min()
    return lost > found.tolerance, 1 - found.evaluations / len(values)


if __name__ == "__main__":
    rows = []
    for name, (_, runs, *_) in OPTIMIZERS.items():
        recorded = cached("objective", _whole_run, [(name, seed) for seed in range(runs)])
        means = [
            np.mean([_outcome(**run, **options) for run in recorded], axis=0)
            for options in _TOLERANCES.values()
        ]
        rows.append([name, runs, *(f"{share:.0%}" for pair in means for share in pair)])
    columns = [f"{what}, {name}" for name in _TOLERANCES for what in ("premature", "saved")]
    print_table("At the default risk", ["optimizer", "runs", *columns], rows)
