"""Scaled errors, and Friedman's test with Bergmann and Hommel's procedure."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
from scipy import stats


def scaled_errors(errors: np.ndarray) -> np.ndarray:
    """sMAE: each scenario's errors [scenarios, models], from 0 for the best to 1 for the worst."""
    spread = np.ptp(errors, axis=1, keepdims=True)
    return (errors - errors.min(axis=1, keepdims=True)) / np.where(spread > 0, spread, 1)


def friedman(errors: np.ndarray) -> tuple[float, np.ndarray]:
    """The p-value that all models are alike, and their mean ranks."""
    return stats.friedmanchisquare(*errors.T).pvalue, stats.rankdata(errors, axis=1).mean(axis=0)


def bergmann_hommel(ranks: np.ndarray, scenarios: int) -> dict[tuple[int, int], float]:
    """The adjusted p-value of each pair of models, from their mean ranks."""
    count = len(ranks)
    standard_error = (count * (count + 1) / (6 * scenarios)) ** 0.5
    raw = {
        (a, b): 2 * stats.norm.sf(abs(ranks[a] - ranks[b]) / standard_error)
        for a, b in combinations(range(count), 2)
    }
    adjusted = dict.fromkeys(raw, 0.0)
    for pairs in exhaustive_sets(count):
        bound = min(1.0, len(pairs) * min(raw[pair] for pair in pairs))
        adjusted |= {pair: max(adjusted[pair], bound) for pair in pairs}
    return adjusted


def exhaustive_sets(count: int) -> list[list[tuple[int, int]]]:
    """The sets of pairs that can be exactly the equal ones: those within a partition's groups."""
    within = (
        [pair for group in groups for pair in combinations(group, 2)]
        for groups in _partitions(count)
    )
    return [pairs for pairs in within if pairs]


def _partitions(count: int) -> Iterator[list[list[int]]]:
    if not count:
        yield []
        return
    for groups in _partitions(count - 1):
        yield [*groups, [count - 1]]
        for joined in groups:
            yield [[*group, count - 1] if group is joined else group for group in groups]
