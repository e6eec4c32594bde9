"""Draw one run of the corpus: a problem, a budget, and an optimizer as someone might set it up."""

from functools import partial
from typing import NamedTuple

from numpy.random import Generator

from runwatch import watch
from runwatch.common.types import Kind
from runwatch.training.corpus import variants
from runwatch.training.corpus.costly import draw_costly_problem
from runwatch.training.corpus.families import Split, draw_problem
from runwatch.training.corpus.hosts import HOSTS, Job, Tap
from runwatch.training.corpus.sequential import SEQUENTIAL, run_sequential
from runwatch.training.corpus.variants import STREAM_LENGTH, log_uniform, pick
from runwatch.training.corpus.views import Views
from runwatch.training.episodes import SHORT_BUDGET, Episode

_SHORT_SHARE = 0.45
_ON_SCORES = " on scores"
"""A source of its own, so that the risk is kept on such problems by themselves."""
_FEWEST_EVALUATIONS, _FEWEST_GENERATIONS = 100, 10
_COST_LIMIT = 4e6  # evaluations * (dimension + 10), which keeps a run near a second


class _Source(NamedTuple):
    most_evaluations: float = float("inf")
    """What its own overhead leaves affordable."""
    usual_size: int = 0
    """A host's typical population."""
    most_variables: int = 30
    """In a short run."""
    kind: Kind | None = None
    """Of an optimizer of our own. A host's driver states its kind itself."""


OPTIMIZERS = {
    "de": _Source(kind="de"),
    "adaptive de": _Source(kind="de"),
    "pso": _Source(kind="swarm"),
    "ga": _Source(kind="ga"),
    "cma": _Source(kind="cma"),
    "scheduled": _Source(STREAM_LENGTH, kind="scheduled"),
    "besieging": _Source(STREAM_LENGTH, kind="scheduled"),
    "resetting": _Source(50_000, kind="ga"),
    "steady": _Source(50_000),
    **dict.fromkeys(SEQUENTIAL, _Source(6000)),
    "scipy-de": _Source(50_000, 150),
    "pyswarms": _Source(100_000, 30),
    "pycma": _Source(20_000, 12),
    "pymoo-de": _Source(20_000, 50),
    "pymoo-ga": _Source(20_000, 50),
    "pymoo-pso": _Source(20_000, 25),
    "nevergrad-de": _Source(6000, 30),
    "nevergrad-twopointsde": _Source(6000, 30),
    "nevergrad-pso": _Source(6000, 40),
    "nevergrad-cma": _Source(4000, 10),
    "nevergrad-oneplusone": _Source(2000, 10),
    "nevergrad-ngopt": _Source(600, 10, 12),
    "optuna-tpe": _Source(400, 10, 10),
    "optuna-tpe" + _ON_SCORES: _Source(400, 10, 6),
    "optuna-random": _Source(800, 10, 12),
    "optuna-cmaes": _Source(1000, 10, 12),
    "optuna-nsga2": _Source(3000, 10, 12),
}


def draw_run(optimizer: str, split: Split, rng: Generator) -> list[Episode]:
    source, host = OPTIMIZERS[optimizer], optimizer.removesuffix(_ON_SCORES)
    is_short = source.most_evaluations <= SHORT_BUDGET or rng.random() < _SHORT_SHARE
    if is_short:
        views = Views(
            draw_costly_problem(split, source.most_variables, rng, host != optimizer), rng
        )
    else:
        views = Views(draw_problem(split, rng), rng)
    problem = views.problem
    most = min(source.most_evaluations, _COST_LIMIT / (problem.dimension + 10))

    def budget_for(size: int) -> int:
        if is_short:
            evaluations = log_uniform(_FEWEST_EVALUATIONS, min(SHORT_BUDGET, most), rng)
            return size * max(_FEWEST_GENERATIONS, round(evaluations / size))
        generations = log_uniform(60, 3000, rng) * (8 if rng.random() < 0.02 else 1)
        return size * max(60, int(min(generations, most / size)))

    if optimizer in variants.STEPPERS:
        stepper = variants.STEPPERS[optimizer](problem, rng)
        variants.run_stepper(stepper, budget_for(len(stepper.values)), views.observe)
    elif optimizer in SEQUENTIAL:
        run_sequential(optimizer, problem, budget_for(10), rng, views.observe_step)
    elif host in HOSTS:
        population, settings = _set_up(host, problem.dimension, rng)
        budget = budget_for(population or source.usual_size)
        attach = partial(watch, policy=(tap := Tap(views.observe)))
        job = Job(problem, budget, int(rng.integers(2**31)), attach, population, settings)
        HOSTS[host](job)
        return views.episodes(optimizer, tap.kind)
    else:
        budget = budget_for(size := round(log_uniform(10, 100, rng)))
        stepper = variants.draw_heuristic(optimizer, problem, size, budget, rng)
        variants.run_stepper(stepper, budget, views.observe)
    return views.episodes(optimizer, source.kind)


def _set_up(host: str, dimension: int, rng: Generator) -> tuple[int | None, dict]:
    """The population and the settings. Half of the runs keep the host's own size."""
    population, settings, usual_size = None, {}, OPTIMIZERS[host].usual_size
    if host == "scipy-de":
        population = usual_size = min(15 * dimension, 450)
        settings = pick([{}, {"updating": "immediate", "vectorized": False}], rng)
    elif host == "pyswarms":
        settings = dict(zip(("w", "c1", "c2"), pick(variants.SWARMS[:-1], rng), strict=True))
    elif host == "nevergrad-ngopt":  # On real variables alone it fails under numpy 2.4.
        settings = {"choices": int(rng.integers(2, 8))}
    if rng.random() < 0.5 and not host.startswith(("nevergrad", "optuna")):
        population = round(usual_size * log_uniform(0.3, 1.5, rng)) + 5
    return population, settings
