import numpy as np
import pytest

from runwatch import Limit, Reason, report, watch
from tests.adapters.support import ADAPTIVE, CAUTIOUS, Smaller
from tests.support import At

pytestmark = pytest.mark.filterwarnings("ignore")
OPTIONS = {"c1": 0.5, "c2": 0.3, "w": 0.9, "k": 8, "p": 2, "r": 1}
BOUNDS = np.full(2, -5.0), np.full(2, 5.0)


@pytest.fixture
def ps():
    """Importing pyswarms writes a log into the working directory."""
    import pyswarms

    np.random.seed(0)
    return pyswarms


def bowl(points, centre=1.0):
    assert len(points)
    return np.sum((points - centre) ** 2, axis=1)


class Batches:
    def __init__(self, function=bowl):
        self.function, self.points = function, []

    def __call__(self, points, **arguments):
        self.points.append(points.copy())
        return self.function(points, **arguments)


def swarms(ps):
    topology = ps.backend.topology
    yield ps.single.GlobalBestPSO(12, 2, OPTIONS, BOUNDS, {"w": "lin_variation"}, "shrink")
    yield ps.single.LocalBestPSO(12, 2, OPTIONS, BOUNDS, vh_strategy="adjust", static=True)
    yield ps.single.GeneralOptimizerPSO(12, 2, OPTIONS, topology.VonNeumann())
    yield ps.single.GeneralOptimizerPSO(12, 2, OPTIONS, topology.Star(), velocity_clamp=(-1, 1))
    yield ps.discrete.BinaryPSO(12, 9, OPTIONS)


@pytest.mark.parametrize(
    "policy",
    ["stop", "auto", [At("restart", 60, population=5), At("retune", 120, population=6), CAUTIOUS]],
)
def test_every_optimizer_returns_its_best_point_and_can_go_on(ps, policy):
    for swarm in swarms(ps):
        objective = Batches()
        cost, position = watch(swarm, policy).optimize(objective, 40, verbose=False)
        found, points = report(swarm), np.vstack(objective.points)
        assert found.notes == ()
        assert found.evaluations == len(points) <= 40 * 12
        assert cost == found.best_value == bowl(points).min() == bowl(position[None])
        assert swarm.swarm.position.shape == swarm.swarm_size
        assert np.isfinite(swarm.optimize(bowl, 3, verbose=False)[0])


def test_observing_changes_no_optimizer(ps):
    def histories(attach):
        np.random.seed(0)
        for swarm in swarms(ps):
            yield attach(swarm).optimize(bowl, 20, verbose=False)[1], swarm.pos_history

    np.testing.assert_equal(
        list(histories(lambda swarm: watch(swarm, "observe"))), list(histories(lambda swarm: swarm))
    )


def test_pyswarms_keeps_its_options_and_ftol_and_serves_run_after_run(ps):
    options = dict(OPTIONS)
    swarm = ps.single.GlobalBestPSO(10, 2, options, ftol=1e3, ftol_iter=4)
    for policy in (At("retune", 10, settings={"w": 0.2}), ADAPTIVE):
        watch(swarm, policy).reset()
        swarm.optimize(bowl, 50, centre=2)
        assert report(swarm).generations == len(swarm.cost_history) == 5
        assert "ftol" in report(swarm).message
    assert options["w"] == swarm.options["w"] == swarm.swarm.options["w"] == 0.9


def test_without_bounds_a_restart_begins_near_the_users_start(ps):
    start, objective = 1000 + np.random.rand(10, 2) * [1, 0], Batches()
    swarm = watch(ps.single.GlobalBestPSO(10, 2, OPTIONS, init_pos=start), At("restart", 50))
    swarm.optimize(objective, 10, verbose=False, centre=1000)
    assert 1 < np.abs(objective.points[5] - 1000).max() <= 2
    assert np.ptp(objective.points[5], axis=0).min() > 0.5


def test_a_smaller_swarm_spends_the_budget_and_finishes_its_schedule(ps):
    def objective(points):
        inertia.append(swarm.swarm.options["w"])
        costs.append(swarm.swarm.pbest_cost.max())
        return bowl(points)

    inertia, costs = [], []
    swarm = ps.single.GlobalBestPSO(30, 2, OPTIONS, BOUNDS, {"w": "lin_variation"})
    watch(swarm, Smaller(10)).optimize(objective, 20, verbose=False)
    assert (report(swarm).evaluations, len(inertia)) == (600, 60)
    assert inertia == pytest.approx(np.linspace(0.9, 0.4, 60), abs=0.01)
    assert costs == sorted(costs, reverse=True)


def test_processes_evaluate_refinements_too(ps):
    swarm = watch(ps.single.GlobalBestPSO(10, 2, OPTIONS), ["refine", Limit(target=1e-6)])
    cost, _ = swarm.optimize(bowl, 30, n_processes=2, verbose=False, centre=3)
    assert cost <= 1e-6
    assert report(swarm).reason is Reason.LIMIT


def test_a_run_without_a_finite_cost_ends(ps):
    swarm = watch(ps.single.GlobalBestPSO(10, 2, OPTIONS), "auto")
    assert swarm.optimize(lambda x: np.full(len(x), np.nan), 9, verbose=False)[0] == np.inf
    assert report(swarm).non_finite == report(swarm).evaluations > 70


@pytest.mark.parametrize("policy", ["stop", "fast", "auto"])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_second_call_keeps_the_best_of_the_first(ps, policy, sign):
    swarm = watch(ps.single.GlobalBestPSO(12, 2, OPTIONS, BOUNDS), policy, maximize=sign < 0)
    first, _ = swarm.optimize(lambda points: sign * bowl(points), 30, verbose=False)
    swarm.swarm.position = np.random.uniform(-5, -4, (12, 2))
    second, position = swarm.optimize(lambda points: sign * bowl(points), 2, verbose=False)
    assert sign * first >= sign * second == bowl(position[None])[0]
