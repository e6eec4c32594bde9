
import numpy as np
import pytest

from runwatch import report, watch
from tests.support import At

pytestmark = pytest.mark.filterwarnings("ignore")


def test_pyswarms_keeps_its_options_and_ftol_and_serves_run_after_run():
    from pyswarms.single import GlobalBestPSO

    options = {"c1": 0.5, "c2": 0.3, "w": 0.9}
    swarm = watch(
        GlobalBestPSO(10, 2, options, ftol=1e3, ftol_iter=4), At("retune", 10, settings={"w": 0.2})
    )
    for _ in range(2):
        swarm.reset()
        swarm.optimize(lambda x, power: np.sum(x**power, axis=1), 50, verbose=False, power=2)
        assert report(swarm).generations == len(swarm.cost_history) == 5
        assert "ftol" in report(swarm).message
    assert options["w"] == swarm.options["w"] == 0.9
