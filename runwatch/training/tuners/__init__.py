"""Search a forecaster's settings. Any tuner serves any forecaster."""

from collections.abc import Callable, Mapping

import numpy as np

from runwatch import Monitor, Report, Stop
from runwatch.common.errors import ModelError, unknown
from runwatch.training.forecasters.base import Range
from runwatch.training.tuners import quantum_swarm
from runwatch.training.tuners.base import RandomSearch, Tuner
from runwatch.training.tuners.slime_mould import SlimeMould

TUNERS: dict[str, type[Tuner]] = {
    "sma": SlimeMould,
    "qpso": quantum_swarm.QuantumSwarm,
    "gqpso": quantum_swarm.GaussianSwarm,
    "cqpso": quantum_swarm.CauchySwarm,
    "gcqpso": quantum_swarm.GaussianCauchySwarm,
    "random": RandomSearch,
}
_ERROR_THAT_MATTERS = Stop(rtol=1e-3)


def tune(
    name: str,
    space: Mapping[str, Range],
    errors_of: Callable[[list[dict[str, float]]], list[float]],
    budget: int,
    seed: int = 0,
    stop: Stop | None = _ERROR_THAT_MATTERS,
    progress: bool = False,
) -> tuple[dict[str, float], Report]:
    """The best settings found. runwatch's own monitor ends the search, within `budget` trials."""
    if name not in TUNERS:
        raise unknown("tuner", name, TUNERS)
    size = min(budget, max(4, round(budget**0.5)))
    tuner = TUNERS[name](len(space), size, budget // size, np.random.default_rng(seed))
    monitor = Monitor(stop or "observe", budget=budget, progress=progress)
    while not monitor.done:
        positions = tuner.ask()
        errors = np.array(errors_of([_settings(space, position) for position in positions]))
        monitor.update(errors, positions)
        tuner.tell(errors)
    report = monitor.report()
    if report.best_x is None:
        raise ModelError("No setting that the tuner tried gave a finite error.")
    return _settings(space, report.best_x), report


def _settings(space: Mapping[str, Range], position: np.ndarray) -> dict[str, float]:
    settings = {}
    for (name, (low, high, logarithmic, step)), share in zip(
        space.items(), position.tolist(), strict=True
    ):
        value = low * (high / low) ** share if logarithmic else low + (high - low) * share
        settings[name] = step * round(value / step) if step else value
    return settings
