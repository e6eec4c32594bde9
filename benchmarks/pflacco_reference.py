"""pflacco's landscape features, which ours are checked and timed against."""

from types import ModuleType
from unittest.mock import patch


def pflacco_features() -> ModuleType:
    """It imports a private name that scipy no longer has, for features that we do not use."""
    with patch("scipy.cluster.hierarchy._order_cluster_tree", create=True):
        from pflacco import classical_ela_features
    return classical_ela_features
