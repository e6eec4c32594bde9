"""The runs that the shipped model learns from."""

import numpy as np
import pytest

from runwatch import Monitor
from runwatch.encodings.checkpoint import Column
from runwatch.training.config import CORPUS
from runwatch.training.corpus.costly import draw_costly_problem
from runwatch.training.corpus.problem import Problem
from runwatch.training.corpus.runs import OPTIMIZERS, draw_run
from runwatch.training.corpus.steppers import DifferentialEvolution
from runwatch.training.corpus.variants import run_stepper
from runwatch.training.episodes import EpisodeBuilder

pytestmark = pytest.mark.filterwarnings("ignore")


def test_the_recipe_draws_from_every_source():
    assert CORPUS.keys() == OPTIMIZERS.keys()


@pytest.mark.parametrize(
    ("optimizer", "kind"),
    [("besieging", "scheduled"), ("optuna-tpe on scores", "sampler"), ("pyswarms", "swarm")],
)
def test_a_run_has_the_kind_that_it_would_have_live(optimizer, kind):
    episodes = draw_run(optimizer, "train", np.random.default_rng(7))
    assert {(episode.optimizer, episode.kind) for episode in episodes} == {(optimizer, kind)}


def test_a_frozen_population_leaves_the_checkpoints_of_one_that_went_on():
    def bowl(points):
        return 1 + np.square(points).sum(axis=1)

    def stepper():
        problem = Problem("bowl", -np.ones(2), np.ones(2), bowl)
        rng = np.random.default_rng(0)
        return DifferentialEvolution(problem, 20, rng, strategy="best1bin", F=0.7, CR=0.9)

    frozen, whole, builder, monitor = stepper(), stepper(), EpisodeBuilder(), Monitor("observe")
    run_stepper(frozen, 8000, builder.add)
    for _ in range(400):
        monitor.update(whole.values, whole.positions)
        whole.step()
    assert frozen.evaluations < 4000
    values = slice(Column.REPLACED)
    np.testing.assert_array_equal(
        builder.trace.rows[:, values], monitor.report().searches[0].trace.rows[:, values]
    )


def test_a_counted_score_has_few_distinct_values():
    for seed in range(5):
        rng = np.random.default_rng(seed)
        problem = draw_costly_problem("train", 6, rng, is_score=True)
        if not problem.noisy:
            values = problem.evaluate(problem.sample(3000, rng))
            scores = values[values < 2]
            assert 1 < len(np.unique(scores)) < len(scores) / 2
            assert np.abs(scores).max() <= 1
