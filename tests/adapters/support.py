"""What the tests of hosts share."""

import math
from functools import partial

import numpy as np
import pytest

from runwatch import Stop, report, watch
from tests.adapters.hosts import HOSTS
from tests.support import At, Logged, Near, sphere

AT = 300
CAUTIOUS = Stop(risk=0.001)


class ToTheEnd:
    """Overrules the host's own rule, and never stops."""

    actions, owns_convergence = frozenset(), True

    def decide(self, run):
        return None


ADAPTIVE = At("retune", 1, 1, settings={"control": "adaptive"})
"""Twice, because a smaller first population counts as a retune too."""


class Smaller:
    """A policy that only sets the size of the first population."""

    def __init__(self, size):
        self.size = size

    def first_size(self, run, size):
        return self.size

    def decide(self, run):
        return None


def hosts(condition=lambda host: True):
    chosen = [pytest.param(host, id=name) for name, host in HOSTS.items() if condition(host)]
    return pytest.mark.parametrize("host", chosen)


def run(host, policy, generations=30, function=sphere, call=None, **options):
    objective = Logged(function)
    attach = partial(watch, policy=policy, **options) if policy else lambda optimizer: optimizer
    outcome = host.run(objective, attach, generations, **(call or {}))
    return outcome, objective.values, policy and report(outcome.watched)


def assert_holds_best(outcome, values, found, function=sphere, best=min):
    expected = best(value for value in values if math.isfinite(value))
    assert found.best_value == expected
    assert function(outcome.best_x) == pytest.approx(expected, rel=1e-9)
    assert outcome.best_value in (None, expected)
    x = list(found.best_x.values()) if isinstance(found.best_x, dict) else found.best_x
    assert function(x) == pytest.approx(expected, rel=1e-9)


def near(optimizer):
    return watch(optimizer, [Near(AT, radius=1e-3), Stop(risk=0.001)])


class Visited:
    """An objective that keeps its points."""

    def __init__(self):
        self.points, self.values = [], []

    def __call__(self, x):
        self.points.append(np.array(x, dtype=float))
        self.values.append(float(np.sum((self.points[-1] - 1.3) ** 2)))
        return self.values[-1]

    def __deepcopy__(self, memo):
        return self

    def distance_after_restart(self, found):
        assert found.notes == ()
        at = found.signals[0].evaluations
        return np.abs(self.points[at : at + 4] - self.points[np.argmin(self.values[:at])]).max()
