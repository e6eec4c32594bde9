"""scipy's private solver class, the only place where a run's settings can be changed."""

from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from runwatch.adapters._hook import require
from runwatch.common.types import Array, Settings
from runwatch.steering.success_history import SuccessHistory

_MUTATORS = ("_mutate", "_mutate_many")


def settings_of(arguments: dict[str, Any]) -> Settings:
    if callable(arguments["strategy"]):
        return {}
    scale = arguments["mutation"]
    return {
        "control": "fixed",
        "strategy": arguments["strategy"],
        "F": tuple(sorted(scale)) if np.size(scale) > 1 else np.ravel(scale).item(),
        "CR": arguments["recombination"],
    }


class TunableSolver:
    """Gives the same run as `differential_evolution` until it is retuned."""

    def __init__(self, arguments: dict[str, Any], rng: Any) -> None:
        from scipy.optimize import _differentialevolution as private

        require(private, "DifferentialEvolutionSolver")
        self._solver = private.DifferentialEvolutionSolver(**arguments, rng=rng)
        self._control, self._trials = SuccessHistory(), np.empty(0)

    def solve(self) -> OptimizeResult:
        with self._solver as solver:
            require(solver, "scale", "dither", "cross_over_probability", "strategy", *_MUTATORS)
            return solver.solve()

    def retune(self, settings: Settings) -> None:
        solver, scale = self._solver, settings["F"]
        solver.scale, solver.dither = (
            (scale, None) if np.isscalar(scale) else (scale[0], list(scale))
        )
        solver.cross_over_probability, solver.strategy = settings["CR"], settings["strategy"]
        for name in _MUTATORS:
            vars(solver).pop(name, None)
            if settings["control"] == "adaptive":
                setattr(solver, name, self._adaptive_trials)

    def _adaptive_trials(self, members: Any) -> Array:
        """scipy asks for all members at once, or for one after another from 0."""
        solver = self._solver
        if np.ndim(members) or members == 0:
            state = solver.population, solver.population_energies
            self._trials = self._control.propose(*state, 0, 1, solver.random_number_generator)
        return self._trials[members]
