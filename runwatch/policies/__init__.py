"""Policies turn the state of a run into signals."""

from runwatch.policies._base import Policy
from runwatch.policies._limit import Limit
from runwatch.policies._observe import Observe
from runwatch.policies._restart import Restart
from runwatch.policies._retune import Retune
from runwatch.policies._stop import Stop

__all__ = ["Limit", "Observe", "Policy", "Restart", "Retune", "Stop"]
