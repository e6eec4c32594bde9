"""Read and change what steers pymoo's algorithms: their settings, and where they begin."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pymoo.algorithms.soo.nonconvex.de import DE
from pymoo.algorithms.soo.nonconvex.pso import PSO
from pymoo.core.population import Population
from pymoo.operators.control import NoParameterControl
from pymoo.operators.sampling.rnd import FloatRandomSampling

from runwatch.common.types import Settings
from runwatch.core.signal import Signal
from runwatch.steering.success_history import SuccessHistory


def has_fixed_de_settings(algorithm: Any) -> bool:
    control = getattr(getattr(algorithm, "mating", None), "control", None)
    return isinstance(algorithm, DE) and isinstance(control, NoParameterControl)


def has_fixed_pso_settings(algorithm: Any) -> bool:
    return isinstance(algorithm, PSO) and not algorithm.adaptive


def settings_of(algorithm: Any) -> Settings:
    if has_fixed_pso_settings(algorithm):
        return {"w": algorithm.w, "c1": algorithm.c1, "c2": algorithm.c2}
    if not has_fixed_de_settings(algorithm):
        return {}
    mating = algorithm.mating
    settings = {"F": mating.F.value, "CR": mating.CR.value}
    if algorithm.problem.has_bounds() and algorithm.n_offsprings == algorithm.pop_size:
        settings["control"] = "adaptive" if "do" in vars(mating) else "fixed"
    return settings


def retune(algorithm: Any, settings: Settings) -> None:
    for name, value in settings.items():
        if name == "control":
            vars(algorithm.mating).pop("do", None)
            if value == "adaptive":
                algorithm.mating.do = _AdaptiveMating(algorithm.mating.repair)
        elif isinstance(algorithm, DE):
            getattr(algorithm.mating, name).set(float(np.mean(value)))
        else:
            setattr(algorithm, name, value)


def new_start(algorithm: Any, signal: Signal) -> dict[str, Any]:
    """The attributes under which the next search should make its first generation."""
    initialization = copy.copy(algorithm.initialization)
    if not callable(initialization.sampling):  # A given population would only repeat the search.
        initialization.sampling = FloatRandomSampling()
    if signal.centre is not None:
        initialization.sampling = _NearSampling(initialization.sampling, signal)
    steps = {name: getattr(algorithm, name, None) for name in ("sigma", "V_max")}
    scaled = {name: signal.radius * step for name, step in steps.items() if step is not None}
    return {"initialization": initialization, **scaled}


@dataclass
class _NearSampling:
    sampling: Callable
    signal: Signal

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        population = self.sampling(*args, **kwargs)
        return population.set("X", self.signal.start(population.get("X")))


@dataclass
class _AdaptiveMating:
    repair: Callable
    control: SuccessHistory = field(default_factory=SuccessHistory)

    def __call__(self, problem: Any, pop: Any, _: int, algorithm: Any, **kwargs: Any) -> Any:
        positions, values, violations = pop.get("X", "f", "cv")
        values = violations if violations.all() else np.where(violations > 0, np.inf, values)
        (lower, upper), rng = problem.bounds(), algorithm.random_state
        trials = self.control.propose(positions.astype(float), values, lower, upper, rng)
        return self.repair(problem, Population.new(X=trials), **kwargs)
