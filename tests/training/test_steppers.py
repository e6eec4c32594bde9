import numpy as np
import pytest

from runwatch import Action
from runwatch.training.corpus.problem import boxed
from runwatch.training.corpus.stepper_driver import StepperDriver
from runwatch.training.corpus.steppers import DifferentialEvolution, ParticleSwarm
from tests.support import At, rastrigin

SETTINGS = {
    DifferentialEvolution: {"strategy": "rand1bin", "F": 0.6, "CR": 0.9},
    ParticleSwarm: {"w": 0.7, "c1": 1.5, "c2": 1.5},
}
pytestmark = pytest.mark.parametrize("kind", SETTINGS)


def begin(kind):
    problem = boxed("test", lambda points: np.array(list(map(rastrigin, points))), 2, -5, 5)
    return kind(problem, 20, np.random.default_rng(0), **SETTINGS[kind])


def test_observing_changes_nothing(kind):
    bare, watched = begin(kind), begin(kind)
    StepperDriver(watched, "observe", budget=200).optimize()
    while bare.evaluations < 200:
        bare.step()
    assert np.array_equal(watched.positions, bare.positions)
    assert watched.rng.random() == bare.rng.random()


def test_the_executor_restarts_resizes_and_retunes(kind):
    stepper, name = begin(kind), list(SETTINGS[kind])[-1]
    policy = [
        At("restart", 60, population=30),
        At("retune", 150, population=8, settings={name: 0.3}),
    ]
    driver = StepperDriver(stepper, policy, budget=300)
    driver.optimize()
    found = driver.run.report()
    assert [(each.taken, each.population) for each in found.signals] == [(True, 30), (True, 8)]
    assert (len(stepper.values), stepper.settings[name], found.notes) == (8, 0.3, ())
    assert 290 < found.evaluations == stepper.evaluations <= 300


def test_auto_refines_within_the_budget(kind):
    driver = StepperDriver(stepper := begin(kind), "auto", budget=600)
    driver.optimize()
    found = driver.run.report()
    assert {Action.RETUNE, Action.REFINE} <= {each.action for each in found.signals if each.taken}
    assert found.evaluations == stepper.evaluations <= 600
    assert found.notes == ()
