import math
from functools import partial

import pytest
from scipy.optimize import differential_evolution

from runwatch import Limit, Monitor, Refine, Restart, Retune, Stop, callback, objective, watch

TAKE_A_RISK = partial(watch, differential_evolution), partial(objective, sum), Monitor, callback
BAD_RISK = "risk must be a number above 0 and below 1, got 5."


@pytest.mark.parametrize(
    ("make", "message"),
    [
        *((partial(each, risk=5), BAD_RISK) for each in (*TAKE_A_RISK, Stop, Restart)),
        (partial(Monitor, atol="small"), "atol must be a finite number, 0 or more, got 'small'."),
        (partial(Stop, 0.1, -1), "rtol must be a finite number, 0 or more, got -1."),
        (partial(Retune, margin=None), "margin must be a finite number, 0 or more, got None."),
        (partial(Restart, near=3), "near must be True or False, got 3."),
        (partial(Limit, target=math.nan), "target must be a finite number, got nan."),
        (partial(Limit, seconds=0), "seconds must be a finite number above 0, got 0."),
        (partial(Limit, 0, 1, 2.5), "evaluations must be a whole number, 1 or more, got 2.5."),
        (Limit, "Limit needs at least one of target, seconds and evaluations."),
        (partial(Stop, tol=1), "Stop takes atol, rtol, risk, got tol."),
        (partial(Stop, 1, atol=1), "Stop got atol twice."),
        (partial(Refine, 3), "Refine takes no options, got a further argument, 3."),
    ],
)
def test_a_bad_option_is_named_with_what_is_allowed_and_what_arrived(make, message):
    with pytest.raises(ValueError, match=message) as caught:
        make()
    assert (caught.type, str(caught.value)) == (ValueError, message)
