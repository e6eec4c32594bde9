"""The kinds of forecaster that `runwatch train` can make over the summary encoding."""

from importlib import import_module

from runwatch.common.errors import unknown
from runwatch.training.forecasters.base import Forecaster

FORECASTERS = ("lstm", "transformer", "kbem", "lssvm", "ensemble")
"""Each is a module here, with a class of the same name."""


def forecaster_class(name: str) -> type[Forecaster]:
    if name not in FORECASTERS:
        raise unknown("forecaster", name, FORECASTERS)
    return getattr(import_module(f"{__name__}.{name}"), name.capitalize())
