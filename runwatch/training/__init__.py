"""Collect runs, train models and evaluate them. `collect` and `train` need the `train` extra."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from runwatch.common.errors import needs_extra

if TYPE_CHECKING:
    from runwatch.training._collect import collect
    from runwatch.training._evaluate import evaluate
    from runwatch.training._train import train

__all__ = ["collect", "evaluate", "train"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that evaluating needs no torch and workers start quickly.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with needs_extra("train"):
        return getattr(import_module(f"{__name__}._{name}"), name)
