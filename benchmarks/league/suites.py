"""The problems of the league."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from benchmarks.common import digest
from runwatch.training.corpus import practice
from runwatch.training.corpus.problem import Problem, cec2011, cec2014

# All of 2 to 40 variables but the tenth, which takes 180 microseconds a point.
_CEC2011 = (1, 2, 5, 6, 7, 8, 13, 14, 15, 16, 21, 22)

SUITES: dict[str, dict[str, Callable[[], Problem]]] = {
    **{
        suite: {name: partial(family, 0) for name, family in families.items()}
        for suite, families in practice.SUITES.items()
    },
    "cec2014-10": {f"f{number}": partial(cec2014, number, 10) for number in range(1, 31)},
    "cec2011": {f"f{number}": partial(cec2011, number) for number in _CEC2011},
    "cec2014-30": {f"f{number}": partial(cec2014, number, 30) for number in range(1, 31)},
}


class Fixture(NamedTuple):
    """Stands for a problem between processes and in the names of cached files."""

    suite: str
    name: str

    def build(self) -> Problem:
        return SUITES[self.suite][self.name]()

    def __str__(self) -> str:
        return f"{self.name}-{_fingerprint(self)}"


def fixtures(suite: str) -> list[Fixture]:
    return [Fixture(suite, name) for name in SUITES[suite]]


@cache
def _fingerprint(fixture: Fixture) -> str:
    """A hash of what a problem does, so that editing one leaves the results of the others."""
    problem = fixture.build()
    probes = problem.sample(64, np.random.default_rng(0))
    facts = [probes, problem.evaluate(probes), problem.integrality, problem.penalty]
    facts.append(problem.constraints(probes) if problem.constraints else None)
    numbers = np.concatenate([np.ravel(fact) for fact in facts if fact is not None])
    return digest(f"{number:.10g}".encode() for number in numbers)
