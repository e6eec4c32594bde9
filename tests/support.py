"""Objectives and loops that several test modules use."""

import io
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
from typer.testing import CliRunner

from runwatch import Action, Monitor, Signal
from runwatch.cli import app
from runwatch.training.corpus.problem import boxed
from runwatch.training.corpus.steppers import DifferentialEvolution

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"


def sphere(x):
    return float(np.sum((np.asarray(x) - 1) ** 2)) + 1


def rastrigin(x):
    x = np.asarray(x)
    return float(np.sum(x * x + 10 - 10 * np.cos(2 * np.pi * x))) + 1


def valley(x):
    return float(np.sum(np.cumsum(x) ** 2))


class Logged:
    """An objective that keeps its values, also when a host copies it."""

    def __init__(self, function=sphere):
        self.function, self.values = function, []

    def __call__(self, x):
        self.values.append(self.function(x))
        return self.values[-1]

    def __deepcopy__(self, memo):
        return self


class Interrupted(BaseException):
    pass


class Metered:
    """An objective that counts its calls, and is interrupted at one of them.

    Both numbers are kept where no fingerprint looks, since a kill is no part of an objective.
    """

    def __init__(self, function=sphere, fails_at=None):
        self.function = function
        Metered.__meter__ = {"calls": 0, "fails_at": fails_at}

    @property
    def calls(self):
        return self.__meter__["calls"]

    def __call__(self, *args):
        if self.calls == self.__meter__["fails_at"]:
            raise Interrupted
        self.__meter__["calls"] += 1
        return self.function(*args)


def same_runs(found, expected):
    def contents(run):
        fields = "evaluations", "best_value", "best_x", "reason", "restarts", "censored", "budget"
        return [getattr(run, name) for name in fields], list(run.generations())

    np.testing.assert_equal(list(map(contents, found)), list(map(contents, expected)))


class At:
    """A policy that gives a signal once the run has reached each of some evaluation counts."""

    def __init__(self, action, *evaluations, **evidence):
        self.actions = frozenset({Action(action)})
        self.signal, self.evaluations = Signal(action, "as planned", **evidence), evaluations

    def decide(self, run):
        given = sum(signal.action is self.signal.action for signal in run.signals)
        is_due = given < len(self.evaluations) and run.evaluations >= self.evaluations[given]
        return self.signal if is_due else None


class Near(At):
    """Its first restart begins around the best point, where the host says that it can."""

    def __init__(self, *evaluations, radius):
        super().__init__("restart", *evaluations)
        self.radius = radius

    def decide(self, run):
        signal = super().decide(run)
        if signal is None or len(run.searches) > 1 or not run.can_restart_near:
            return signal
        return replace(signal, centre=tuple(run.leader.best_position), radius=self.radius)


def evolution(function=sphere, dimension=3, size=20, seed=0, **settings):
    problem = boxed("test", lambda points: np.array(list(map(function, points))), dimension, -5, 5)
    settings = {"strategy": "rand1bin", "F": 0.6, "CR": 0.9} | settings
    return DifferentialEvolution(problem, size, np.random.default_rng(seed), **settings)


def generations(count, *args, **kwargs):
    """The values and positions of a seeded DE run."""
    stepper, populations = evolution(*args, **kwargs), []
    for _ in range(count):
        populations.append((stepper.values, stepper.positions))
        stepper.step()
    return populations


def monitored(populations, policy="stop", **options):
    options.setdefault("budget", sum(len(values) for values, _ in populations))
    monitor = Monitor(policy, **options)
    for values, positions in populations:
        if not monitor.done:
            monitor.update(values, positions)
    return monitor


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def reloaded(thing, dumps=pickle.dumps):
    """Through a pickle that may name nothing of runwatch but the function that rebuilds it."""
    named = set()

    class Unpickler(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}.{name}")
            return super().find_class(module, name)

    twin = Unpickler(io.BytesIO(dumps(thing))).load()
    ours = {name for name in named if name.startswith("runwatch")}
    assert ours == {"runwatch.common.checkpoint.rebuild"}, ours
    return twin
