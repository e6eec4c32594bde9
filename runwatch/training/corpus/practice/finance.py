"""Portfolios. Holdings are divided by their sum, as people do to avoid a constraint."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from runwatch.common.types import Array
from runwatch.training.corpus.practice.family import family, within
from runwatch.training.corpus.practice.fitting import squares
from runwatch.training.corpus.problem import Problem


def _market(assets: int, rng: Generator) -> tuple[Array, Array]:
    """Yearly returns and their covariance, from three common factors."""
    exposure = rng.normal([0.12, 0, 0], 0.06, (assets, 3))
    covariance = exposure @ exposure.T + np.diag(rng.uniform(0.05, 0.3, assets) ** 2)
    return 0.02 + 0.4 * exposure[:, 0] + rng.normal(0, 0.015, assets), covariance


def _shares(holdings: Array) -> Array:
    return holdings / holdings.sum(axis=1, keepdims=True)


def _risks(shares: Array, covariance: Array) -> Array:
    """What each asset adds to the variance."""
    return shares * (shares @ covariance)


@family
def sharpe_ratio(rng: Generator) -> Problem:
    """Many of the twenty holdings end at zero."""
    returns, covariance = _market(20, rng)

    def negated_ratio(holdings: Array) -> Array:
        shares = _shares(holdings)
        return (0.02 - shares @ returns) / np.sqrt(_risks(shares, covariance).sum(axis=1))

    return within([(0, 1)] * 20, negated_ratio)


@family
def risk_parity(rng: Generator) -> Problem:
    """Ten assets should add the same risk, which they can do exactly."""
    _, covariance = _market(10, rng)
    return within([(0, 1)] * 10, lambda x: squares(_shares(_risks(x, covariance)) - 0.1))


@family
def expected_shortfall(rng: Generator) -> Problem:
    """The mean loss in the worst tenth of a hundred scenarios, which is piecewise linear."""
    returns, covariance = _market(8, rng)
    gains = returns[:, None] + np.linalg.cholesky(covariance) @ rng.standard_t(4, (8, 100))
    return within([(0, 1)] * 8, lambda x: -np.sort(_shares(x) @ gains)[:, :10].sum(axis=1) / 10)


@family
def capped_risk(rng: Generator) -> Problem:
    """The highest return from at most all the capital, under a cap on the variance."""
    returns, covariance = _market(8, rng)

    def excess(shares: Array) -> Array:
        variance = _risks(shares, covariance).sum(axis=1)
        return np.array([shares.sum(axis=1), variance / 0.13**2]).T - 1

    return replace(within([(0, 0.4)] * 8, lambda x: -x @ returns), constraints=excess, penalty=10)
