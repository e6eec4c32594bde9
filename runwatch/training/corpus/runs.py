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
from runwatch.training.corpus.tails import with_tails
from runwatch.training.corpus.variants import log_uniform, pick
from runwatch.training.corpus.views import STREAM_LENGTH, Views
from runwatch.training.episodes import SHORT_BUDGET, Episode

_SHORT_SHARE = 0.45
_FEWEST_EVALUATIONS, _FEWEST_GENERATIONS = 100, 10
_COST_LIMIT = 4e6  # evaluations * (dimension + 10), which keeps a run near a second


class _Source(NamedTuple):
    kind: Kind | None
    most_evaluations: float = float("inf")
    """What its own overhead leaves affordable."""
    usual_size: int = 0
    """A host's typical population."""
    most_variables: int = 30
    """In a short run."""


OPTIMIZERS = {
    "de": _Source("de"),
    "adaptive de": _Source("de"),
    "pso": _Source("swarm"),
    "ga": _Source("ga"),
    "cma": _Source("cma"),
    "scheduled": _Source("scheduled", STREAM_LENGTH),
    "besieging": _Source("scheduled", STREAM_LENGTH),
    "resetting": _Source("ga", 50_000),
    "steady": _Source(None, 50_000),
    **dict.fromkeys(SEQUENTIAL, _Source(None, 6000)),
    "scipy-de": _Source("de", 50_000, 150),
    "pyswarms": _Source("swarm", 100_000, 30),
    "pycma": _Source("cma", 20_000, 12),
    "pymoo-de": _Source("de", 20_000, 50),
    "pymoo-ga": _Source("ga", 20_000, 50),
    "pymoo-pso": _Source("swarm", 20_000, 25),
    "nevergrad-de": _Source("de", 6000, 30),
    "nevergrad-twopointsde": _Source("de", 6000, 30),
    "nevergrad-pso": _Source("swarm", 6000, 40),
    "nevergrad-cma": _Source("cma", 4000, 10),
    "nevergrad-oneplusone": _Source(None, 2000, 10),
    "nevergrad-ngopt": _Source(None, 600, 10, 12),
    "optuna-tpe": _Source("sampler", 400, 10, 10),
    **{f"optuna-{name}": _Source("sampler", 800, 10, 12) for name in ("random", "cmaes", "nsga2")},
}


def draw_run(optimizer: str, split: Split, rng: Generator) -> list[Episode]:
    source = OPTIMIZERS[optimizer]
    is_short = source.most_evaluations <= SHORT_BUDGET or rng.random() < _SHORT_SHARE
    if is_short:
        views = Views(draw_costly_problem(split, source.most_variables, rng), rng)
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
        return with_tails(views.episodes(optimizer, source.kind))
    if optimizer in SEQUENTIAL:
        run_sequential(optimizer, problem, budget_for(10), rng)
    elif optimizer in HOSTS:
        population, settings = _set_up(optimizer, problem.dimension, rng)
        budget = budget_for(population or source.usual_size)
        attach = partial(watch, policy=Tap(observe=views.observe))
        job = Job(problem, budget, int(rng.integers(2**31)), attach, population, settings)
        HOSTS[optimizer](job)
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
