"""Draw optimizers as people configure them, well or badly, and run them on a problem."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

from runwatch.common.types import Array
from runwatch.training.corpus import heuristics, steppers
from runwatch.training.corpus.problem import Problem

type Observer = Callable[[Array, Array | None, int], None]
"""Takes a generation's values, its positions and the evaluations that it cost."""

STREAM_LENGTH = 20_000
"""The most evaluations of a log that has a line for each."""

_STRATEGIES = {
    "best1bin": 0.3,
    "rand1bin": 0.2,
    "currenttobest1bin": 0.15,
    "randtobest1bin": 0.07,
    "best2bin": 0.07,
    "rand2bin": 0.03,
    "best1exp": 0.06,
    "rand1exp": 0.07,
    "currenttobest1exp": 0.05,
}
SWARMS = [(0.72, 1.49, 1.49), (0.72, 1.19, 1.19), (0.9, 0.5, 0.3), (0.6, 1.7, 1.7), (0.9, 2, 2)]
_SCHEDULES = [
    ((0.9, 2.05, 2.05), (0.4, 2.05, 2.05)),
    ((0.9, 1.5, 1.5), (0.4, 1.5, 1.5)),
    ((0.9, 2.5, 0.5), (0.4, 0.5, 2.5)),
]
"""A swarm's first and last w, c1 and c2."""


def log_uniform(low: float, high: float, rng: Generator) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def pick(options: Any, rng: Generator) -> Any:
    return options[rng.integers(len(options))]


def draw_size(problem: Problem, rng: Generator) -> int:
    if rng.random() < 0.3:
        return min(pick([5, 10, 15], rng) * problem.dimension, 450)
    return round(log_uniform(8, 150, rng))


def draw_de(problem: Problem, rng: Generator) -> steppers.Stepper:
    return steppers.DifferentialEvolution(
        problem,
        draw_size(problem, rng),
        rng,
        strategy=str(rng.choice(list(_STRATEGIES), p=list(_STRATEGIES.values()))),
        F=pick([(0.5, 1.0), (0.5, 1.0), 0.5, 0.8, rng.uniform(0.3, 1)], rng),
        CR=pick([0.7, 0.7, 0.9, 0.5, 0.2, rng.random()], rng),
        bounds=pick(["resample", "resample", "clip", "halve"], rng),
    )


def draw_adaptive_de(problem: Problem, rng: Generator) -> steppers.Stepper:
    size = draw_size(problem, rng)
    strategy = pick(["currenttopbest1bin", "currenttopbest1bin", "rand1bin", "rand1exp"], rng)
    shrink = pick([0, log_uniform(0.02, 0.5, rng)], rng)
    return steppers.AdaptiveEvolution(
        problem, size, rng, strategy=strategy, shrink=shrink, bounds="halve"
    )


def draw_pso(problem: Problem, rng: Generator) -> steppers.Stepper:
    w, c1, c2 = pick([*SWARMS, (rng.uniform(0.3, 0.85), *rng.uniform(0.5, 2, 2))], rng)
    return steppers.ParticleSwarm(
        problem,
        round(log_uniform(10, 120, rng)),
        rng,
        w=w,
        c1=c1,
        c2=c2,
        ring=rng.random() < 0.2,
        cooling=log_uniform(1e-3, 1e-2, rng) if c1 == 2 else 0,
        bounds=pick(["wrap", "clip", "resample", "halve"], rng),
    )


def draw_ga(problem: Problem, rng: Generator) -> steppers.Stepper:
    return steppers.GeneticAlgorithm(
        problem,
        round(log_uniform(16, 150, rng)),
        rng,
        eta=log_uniform(5, 100, rng),
        mutations=min(log_uniform(0.2, 1.5, rng), problem.dimension / 2),
        elitist=rng.random() < 0.7,
    )


def draw_cma(problem: Problem, rng: Generator) -> steppers.Stepper:
    size = (4 + int(3 * np.log(problem.dimension))) * pick([1, 1, 1, 2, 4, 10], rng)
    sigma = pick([0.3, 0.2, log_uniform(0.002, 0.3, rng)], rng)
    return steppers.EvolutionStrategy(problem, size, rng, sigma=sigma)


STEPPERS = {
    "de": draw_de,
    "adaptive de": draw_adaptive_de,
    "pso": draw_pso,
    "ga": draw_ga,
    "cma": draw_cma,
}


def draw_heuristic(
    name: str, problem: Problem, size: int, budget: int, rng: Generator
) -> steppers.Stepper:
    settings = {"budget": budget, "bounds": pick(["clip", "clip", "resample"], rng)}
    has_schedule = name == "scheduled"
    if has_schedule and rng.random() < 0.25:
        first, last = pick(_SCHEDULES, rng)
        return heuristics.ScheduledSwarm(problem, size, rng, first=first, last=last, **settings)
    move = pick(heuristics.MOVES[name], rng)
    keeps = pick(["better", "better", "best", *["new"] * has_schedule], rng)
    return heuristics.Heuristic(
        problem, size, rng, move=move, keeps=keeps, shape=rng.random(), **settings
    )


def run_stepper(stepper: steppers.Stepper, budget: int, observe: Observer) -> None:
    """Run to the budget. A population that has frozen is only evaluated again, which is quicker."""
    observed, best, improved_at = 0, np.inf, 0
    while True:
        observe(stepper.values, stepper.positions, stepper.evaluations - observed)
        observed = stepper.evaluations
        if observed >= budget:
            return
        if (lowest := stepper.values.min()) < best:
            best, improved_at = lowest, observed
        elif observed > 1.5 * improved_at + 30 * len(stepper.values) and _is_frozen(stepper):
            break
        stepper.step()
    for spent in range(observed, budget, size := len(stepper.values)):
        if spent < STREAM_LENGTH:
            stepper.problem.evaluate(stepper.positions)
        observe(stepper.values, stepper.positions, size)


def _is_frozen(stepper: steppers.Stepper) -> bool:
    problem, values = stepper.problem, stepper.values
    if stepper.can_escape or problem.noisy or not values.max() <= values.min() < np.inf:
        return False
    return bool((np.ptp(stepper.positions, axis=0) < 1e-7 * (problem.upper - problem.lower)).all())
