
import pytest

from runwatch import report
from tests.adapters.support import Visited, near

pytestmark = pytest.mark.filterwarnings("ignore")


def test_near_restarts_with_integers():
    mealpy = pytest.importorskip("mealpy")

    objective, model = Visited(), near(mealpy.DE.OriginalDE(epoch=40, pop_size=10, wf=0.7))
    bounds = [mealpy.IntegerVar(-5, 5), mealpy.FloatVar(-5.0, 5.0)]
    model.solve({"obj_func": objective, "bounds": bounds, "log_to": None}, seed=0)
    assert objective.distance_after_restart(report(model)) < 0.02
