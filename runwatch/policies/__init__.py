"""Deciding: policies read the state of a run, and return signals."""

from runwatch.core.plan import Policy
from runwatch.policies._base import word_errors_plainly
from runwatch.policies._limit import Limit
from runwatch.policies._observe import Observe
from runwatch.policies._presets import PolicyOption, plan_for
from runwatch.policies._refine import Refine
from runwatch.policies._restart import Restart
from runwatch.policies._retune import Retune
from runwatch.policies._stop import Stop

word_errors_plainly(Limit, Refine, Restart, Retune, Stop)

__all__ = [
    "Limit",
    "Observe",
    "Policy",
    "PolicyOption",
    "Refine",
    "Restart",
    "Retune",
    "Stop",
    "plan_for",
]
