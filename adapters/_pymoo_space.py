"""What a valid point of a pymoo problem is, and how it is written as a row of numbers."""

from typing import Any

import numpy as np
from pymoo.core.individual import Individual
from pymoo.core.population import Population as Individuals
from pymoo.core.repair import NoRepair
from pymoo.core.variable import Binary, Choice, Real
from pymoo.operators.mutation.bitflip import BitflipMutation
from pymoo.operators.mutation.gauss import GaussianMutation
from pymoo.operators.mutation.pm import PM
from pymoo.operators.mutation.rm import ChoiceRandomMutation

from runwatch.hosts import Array, Space, saved

_FREE_MUTATIONS = [k._do for k in (PM, GaussianMutation, BitflipMutation, ChoiceRandomMutation)]
"""These reach any point within the bounds. Others may keep a structure, such as a permutation."""


@saved
class Coordinates:
    """For problems whose `X` is an array."""

    def __init__(self, problem: Any, repairs: list[Any], dtype: Any) -> None:
        self.problem, self.dtype = problem, dtype
        self.repairs = [each for each in repairs if each and type(each) is not NoRepair]

    def space(self, first: Array) -> Space:
        """Where there are no bounds, searches start where the user's `first` population lies."""
        problem, is_binary = self.problem, self.dtype.kind == "b"
        lower, upper = (
            np.full(problem.n_var, missing) if bound is None or is_binary else bound
            for bound, missing in zip(
                problem.bounds(), (0, 1) if is_binary else (-np.inf, np.inf), strict=True
            )
        )
        lower, upper = np.fmax(lower, -np.inf), np.fmin(upper, np.inf)  # NaN stands for no bound.
        start = (
            np.where(np.isfinite(lower), lower, first.min(axis=0) - (np.ptp(first, axis=0) == 0)),
            np.where(np.isfinite(upper), upper, first.max(axis=0) + (np.ptp(first, axis=0) == 0)),
        )
        # Only what the repairs make of some points shows which variables they round.
        probe = self._repaired(np.random.default_rng(0).uniform(*start, (20, problem.n_var)))
        self.dtype = probe.get("X").dtype
        whole = (self.rows(probe) % 1 == 0).all(axis=0) & (upper > lower)
        repair = self.repair if self.repairs else None
        return Space(lower, upper, whole=whole, categorical=is_binary, start=start, repair=repair)

    def rows(self, members: Any) -> Array:
        return np.array([member.X for member in members], dtype=float)

    def individuals(self, rows: Any) -> Any:
        return Individuals([Individual(X=row.astype(self.dtype)) for row in rows])

    def repair(self, rows: Array) -> Array:
        return self.rows(self._repaired(rows)) if len(rows) else rows

    def _repaired(self, rows: Array) -> Any:
        members, rng = self.individuals(rows), np.random.default_rng(0)
        for repair in self.repairs:
            members = repair(self.problem, members, random_state=rng)
        return members


@saved
class NamedCoordinates(Coordinates):
    """For mixed variables, whose `X` is a dict. A choice is written as its index."""

    def space(self, first: Array) -> Space:
        variables = self.problem.vars.values()
        options = [_options(variable) for variable in variables]
        bounds = [
            (0, len(o) - 1) if o else v.bounds for v, o in zip(variables, options, strict=True)
        ]
        return Space(
            *np.transpose(bounds),
            whole=[not isinstance(variable, Real) for variable in variables],
            categorical=list(map(bool, options)),
            repair=self.repair if self.repairs else None,
        )

    def rows(self, members: Any) -> Array:
        named = self.problem.vars.items()
        return np.array([[_number(v, m.X[name]) for name, v in named] for m in members], float)

    def individuals(self, rows: Any) -> Any:
        named = self.problem.vars
        points = (
            zip(named, map(_value, named.values(), row, strict=True), strict=True) for row in rows
        )
        return Individuals([Individual(X=dict(point)) for point in points])


def coordinates_of(algorithm: Any) -> Coordinates | None:
    """None where only the algorithm's own operators can make valid points."""
    problem, first = algorithm.problem, algorithm.pop.get("X")
    mating = getattr(algorithm, "mating", None)
    mutation: Any = getattr(mating, "mutation", None if mating else PM())
    mutations = mutation.values() if isinstance(mutation, dict) else [mutation]
    if any(getattr(type(each), "_do", None) not in _FREE_MUTATIONS for each in mutations):
        return None
    repairs = [getattr(owner, "repair", None) for owner in (mutation, mating or algorithm)]
    if isinstance(mutation, dict):
        return NamedCoordinates(problem, repairs, None)
    if first.ndim != 2 or first.dtype.kind not in "fiub":
        return None
    is_binary = isinstance(mutation, BitflipMutation)
    return Coordinates(problem, repairs, np.dtype(bool if is_binary else mutation.vtype or float))


def _options(variable: Any) -> list[Any]:
    if isinstance(variable, Binary):
        return [False, True]
    return list(variable.options) if isinstance(variable, Choice) else []


def _number(variable: Any, value: Any) -> float:
    options = _options(variable)
    return options.index(value) if options else value


def _value(variable: Any, number: float) -> Any:
    if options := _options(variable):
        return options[int(number)]
    return number if isinstance(variable, Real) else int(number)
