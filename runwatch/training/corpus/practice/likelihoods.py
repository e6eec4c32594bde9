"""Maximum likelihood: each value is a negated log-likelihood, less its constants."""

import numpy as np
from numpy.random import Generator

from runwatch.common.types import Array
from runwatch.training.corpus.practice.family import columns, family, within
from runwatch.training.corpus.practice.fitting import estimate, hidden
from runwatch.training.corpus.problem import Problem


@family
def normal_mixture(rng: Generator) -> Problem:
    """The lengths of fish of three ages."""
    age = rng.choice(3, 90, p=[0.5, 0.3, 0.2])
    lengths = rng.normal(np.array([110, 185, 260])[age], np.array([14, 20, 28])[age])

    def cost(points: Array) -> Array:
        values = columns(points)
        mean, spread, (first, second) = values[:3], values[3:6], values[6:]
        a, b, c = np.exp(-0.5 * np.square((lengths - mean) / spread)) / spread
        density = first * a + (1 - first) * (second * b + (1 - second) * c)
        return -np.log(density).sum(axis=1)

    return within([(0, 500)] * 3 + [(5, 200)] * 3 + [(0, 1)] * 2, cost)


@family
def censored_lifetimes(rng: Generator) -> Problem:
    """Weibull's law with a threshold. It has no value where a failure precedes the threshold."""
    hours = 900 + 4000 * rng.weibull(rng.uniform(1.8, 2.6), 60)
    failed, hours = hours < 6000, np.minimum(hours, 6000)

    def cost(threshold: Array, scale: Array, shape: Array) -> Array:
        log_age = np.log((hours - threshold) / scale)
        log_hazard = np.log(shape / scale) + (shape - 1) * log_age
        return (np.exp(shape * log_age) - failed * log_hazard).sum(axis=1)

    return within([(0, 3000), (100, 1e5), (1, 15)], lambda points: cost(*columns(points)))


@family
def logistic_regression(rng: Generator) -> Problem:
    """Correlated covariates that nobody has centred or scaled."""
    standard = rng.normal(size=(11, 120)) + 0.8 * rng.normal(size=120)
    outcome = rng.normal(0, 0.5, 11) @ standard + rng.logistic(size=120) > 0
    raw = (standard + rng.uniform(0, 3, (11, 1))) * 10 ** rng.uniform(-0.3, 2, (11, 1))
    against = np.vstack([np.ones(120), raw]) * np.where(outcome, -1, 1)
    return within([(-30, 30)] + [(-5, 5)] * 11, lambda x: np.logaddexp(0, x @ against).sum(axis=1))


@family
def photon_counts(rng: Generator) -> Problem:
    """Poisson counts from two fluorescent species and a dark current."""
    nanoseconds = np.linspace(0, 40, 48)

    def expected(a: Array, short: Array, b: Array, long: Array, dark: Array) -> Array:
        return a * np.exp(-nanoseconds / short) + b * np.exp(-nanoseconds / long) + dark

    species = [(0, 4000, 1e5), (0.05, 1.3, 50), (0, 700, 1e5), (0.05, 7, 50)]
    parameters = [*species, (0.01, 12, 1000)]
    counts = rng.poisson(expected(*hidden(parameters, rng)))

    def deviance(*values: Array) -> Array:
        mean = expected(*values)
        return 2 * (mean - counts + counts * np.log(np.maximum(counts, 1) / mean)).sum(axis=1)

    return estimate(deviance, parameters)


@family
def periodic_kernel(rng: Generator) -> Problem:
    """The hyperparameters of a Gaussian process with a fading season."""
    months = np.sort(rng.uniform(0, 48, 14))
    lag, identity = np.abs(months[:, None] - months), np.eye(len(months))
    parameters = [(0.1, 8, 100), (2, 12, 40), (1, 60, 500), (0.05, 1, 20)]

    def covariance(size: Array, period: Array, memory: Array, noise: Array) -> Array:
        season = np.exp(-lag / memory) * np.cos(2 * np.pi * lag / period)
        return size**2 * season + noise**2 * identity

    factor = np.linalg.cholesky(covariance(*hidden(parameters, rng)))
    observed = factor @ rng.normal(size=len(months))

    def cost(*values: Array) -> Array:
        matrices = covariance(*(value[..., None] for value in values))
        misfit = np.linalg.solve(matrices, observed[None, :, None])[..., 0] @ observed
        return 0.5 * (misfit + np.linalg.slogdet(matrices)[1])

    return estimate(cost, parameters)
