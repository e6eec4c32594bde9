"""Read, evaluate, reseed, resize and configure scipy's solver."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from runwatch.hosts import Array, HostedRun, Population, Settings, Space, Start, require

_EQUAL = 1e-8
"""How nearly the polish meets an equality: the `gtol` of trust-constr."""


class SolverDriver:
    """It stands between the solver and the objective, in the parent process whatever `workers`."""

    kind = "de"
    tunable = "F", "CR", "strategy"
    smallest_size = 6
    """The rand2 strategies draw five other members."""

    def __init__(self, solver: Any, run: HostedRun) -> None:
        require(solver, "_mapwrapper", "_wrapped_constraints", "_scale_parameters", "_result")
        self.solver, self.run = solver, run
        self.calls = 0
        """scipy's `nfev`, which counts a vectorized batch once."""
        self.is_polishing = False
        self._objective, self._map = solver.func, solver._mapwrapper._mapfunc
        self._polished = solver.original_func
        sides = [np.equal(*each.bounds) for each in solver._wrapped_constraints]
        self._is_equality = np.concatenate([np.zeros(0, bool), *sides])
        solver.func, solver._mapwrapper._mapfunc = self._one, self._many
        solver.original_func = self._for_own_polish

    @property
    def positions(self) -> Array:
        return self.solver._scale_parameters(self.solver.population)

    def resume(self, subject: dict[str, Any], seed: Any) -> None:
        solver, run = self.solver, self.run
        setup = {"seed": seed, "bounds": solver.limits, "the population": len(solver.population)}
        self._objective = run.resuming(self._objective, subject, **setup)
        self._polished = run.remembered(self._polished)
        if not (self._map is map or solver.vectorized):
            self._map = run.remembered_map(self._map)

    def read(self) -> Population:
        solver = self.solver
        if solver._wrapped_constraints and not solver.feasible.any():
            violation = solver.constraint_violation
            return Population(solver.population_energies, self.positions, violation)
        return Population(solver.population_energies, self.positions)

    def space(self) -> Space | None:
        """scipy meets an equality only by luck or in its polish, so there are no points to make."""
        solver = self.solver
        if self._is_equality.any():
            return None
        constraints = self._constraints if solver._wrapped_constraints else None
        return Space(*solver.limits, whole=solver.integrality, constraints=constraints)

    def settings(self) -> Settings:
        solver = self.solver
        if callable(solver.strategy):
            return {}
        scale = tuple(solver.dither) if solver.dither else np.ravel(solver.scale).item()
        return {"strategy": solver.strategy, "F": scale, "CR": solver.cross_over_probability}

    def configure(self, settings: Settings) -> None:
        solver, new = self.solver, {**self.settings(), **settings}
        scale, solver.cross_over_probability, solver.strategy = new["F"], new["CR"], new["strategy"]
        solver.scale, solver.dither = (scale, None) if np.isscalar(scale) else (None, list(scale))

    def reseed(self, start: Start) -> int:
        if start.points is None:
            self.solver.init_population_lhs()
        self.place(self.positions if start.points is None else start.points)
        return len(self.solver.population)

    def place(self, points: Any) -> None:
        """Members that the solver has yet to evaluate."""
        solver, size = self.solver, len(points)
        solver.init_population_array(points)
        solver._random_population_index = np.arange(size)
        solver.feasible, solver.constraint_violation = np.ones(size, bool), np.zeros((size, 1))

    def load(self, population: Population) -> None:
        solver = self.solver
        self.place(population.positions)
        solver.population_energies = np.array(population.values)
        if solver._wrapped_constraints:
            found = solver._calculate_population_feasibilities(solver.population)
            solver.feasible, solver.constraint_violation = found
        solver._promote_lowest_energy()

    def lead_with_best(self) -> None:
        """Make the best point of the whole run the solver's first member."""
        solver, ledger = self.solver, self.run.ledger
        if ledger.best_x is not None:
            solver.population[0] = solver._unscale_parameters(ledger.best_x)
            solver.population_energies[0] = ledger.lowest

    def with_best(self, result: Any) -> Any:
        """The best point may lie outside the population, and scaling would round it."""
        ledger = self.run.ledger
        if self.run.is_active and ledger.best_x is not None:
            result.update(x=ledger.best_x.copy(), fun=np.float64(ledger.lowest))
        return result

    def evaluate(self, points: Array) -> tuple[Array, None]:
        return self._many(None, points), None

    def _one(self, x: Array, objective: Any = None) -> float:
        self.run.reserve()
        value = (objective or self._objective)(x.copy())  # It may change its argument.
        self.calls += 1
        return self.run.count(value, x, self._violation(x))

    def _many(self, _: object, members: Iterable[Array]) -> Any:
        points = np.asarray(members)
        if self._map is map:
            return list(map(self._one, points))
        self.run.reserve(len(points))
        values = self._map(self._objective, points.copy())
        self.calls += 1 if self.solver.vectorized else len(points)
        values = np.ravel(values if self.solver.vectorized else list(values))
        if len(values) != len(points) or not len(points):
            return values  # scipy has its own message for a wrong shape.
        violation = self._violation(points[0]) if len(points) == 1 else 0
        return self.run.count_all(values, points, [violation] if violation else None)

    def _for_own_polish(self, x: Array, *args: Any) -> float:
        """scipy hands a polish of the user's the bare objective."""
        return self._one(x, lambda point: self._polished(point, *args))

    def _violation(self, x: Array) -> float:
        """The search evaluates only feasible points, but the polish others too."""
        solver = self.solver
        if not (self.is_polishing and solver._wrapped_constraints):
            return 0.0
        outside = np.maximum(np.maximum(solver.limits.min(0) - x, x - solver.limits.max(0)), 0)
        excess = solver._constraint_violation_fn(x)[0]
        is_met = self._is_equality & (excess <= _EQUAL)
        return float(excess[~is_met].sum() + outside.sum())

    def _constraints(self, points: Array) -> Array:
        sides = []
        for constraint in self.solver._wrapped_constraints:
            found = constraint(points.T).T if self.solver.vectorized else [*map(constraint, points)]
            found, (low, high) = np.reshape(found, (len(points), -1)), constraint.bounds
            sides += [(low - found)[:, low > -np.inf], (found - high)[:, high < np.inf]]
        return np.hstack(sides)
