from dataclasses import replace

import numpy as np
import pytest

from benchmarks.league.rivals import RIVALS
from benchmarks.league.runs import BEST, EVALUATIONS, ROUNDS, Run, play
from benchmarks.league.scoring import Score, Standard
from runwatch.training.corpus.problem import boxed

SLOPE = boxed("slope", lambda x: x[:, 0].copy(), 1, 0, 10)


def asking_for(*batches):
    def solve(problem, budget, seed):
        for batch in batches:
            problem.evaluate(np.array(batch, float)[:, None])

    return solve


def run_through(*records, end=1000):
    rows = np.array([(at, at, value) for at, value in records], float)
    last = np.array([end, end, rows[-1, BEST]])
    return Run(rows, last, last)


def test_a_solver_starts_over_until_the_budget_is_spent():
    run = play(asking_for([5, 7, 3], [4], [2, 9, 9]), SLOPE, seed=0)
    assert run.curve.tolist() == [[1, 1, 5], [3, 1, 3], [5, 3, 2]]
    assert run.first_call.tolist() == [7, 3, 2]
    assert run.end[EVALUATIONS] == 2000


def test_a_run_ends_at_its_target():
    assert play(asking_for([5, 3, 1]), SLOPE, 0, target=3).end.tolist() == [2, 1, 3]


def test_a_fault_in_a_solver_is_not_taken_for_the_end():
    with pytest.raises(ZeroDivisionError):
        play(lambda *_: 1 / 0, SLOPE, 0)


def test_failed_infeasible_and_outlying_points_set_no_record():
    problem = replace(SLOPE, constraints=lambda x: np.where(x < 0, 0, 4 - x))
    assert play(asking_for([np.nan, 6, 2, -1, 5]), problem, 0, once=True).end[BEST] == 5


def test_noise_is_scored_by_the_truth_at_the_best_observation():
    problem = replace(SLOPE, evaluate=lambda x: -x[:, 0], noisy=True, noiseless=SLOPE.evaluate)
    assert play(asking_for([3, 8, 1]), problem, 0, once=True).curve[:, BEST].tolist() == [3, 8]


def test_a_pool_takes_a_round_for_every_sixteen_points():
    def solve(problem, budget, seed):
        problem.workers(problem, np.ones((33, 1)))
        problem([1])

    assert play(solve, SLOPE, 0, once=True).end[ROUNDS] == 4


@pytest.mark.parametrize(("first", "scale"), [(1000, 100), (110, 10)])
def test_targets_follow_the_quartile_or_the_way_down_to_it(first, scale):
    runs = [run_through((1, first), (2, final)) for final in (99, 100, 101, 102, 103)]
    expected = 100 + scale * np.array([1e-1, 1e-3, 1e-5])
    np.testing.assert_allclose(Standard.set_by(runs).targets, expected, rtol=1e-12)


def test_expected_evaluations_count_failures_and_half_a_success():
    runs = [run_through((10, 1.05), (50, 1.0005)), run_through((30, 1.05))]
    score = Score.of("solver", {"problem": runs}, {"problem": Standard(1.0, 5.0)})
    np.testing.assert_allclose(np.exp(score.log_expected_by_target), [[20, 1050, 4000]])


@pytest.mark.parametrize("rival", RIVALS)
def test_every_rival_solves_a_bowl(rival):
    bowl = boxed("bowl", lambda x: np.square(x - 1).sum(axis=1), 2, -5, 5)
    assert play(RIVALS[rival], bowl, 0, target=1e-6).end[BEST] <= 1e-6
