"""The algorithms of pymoo that runwatch can steer. Its own points go through their `ask`."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np
from cma import CMAOptions
from pymoo.algorithms.soo.nonconvex.cmaes import CMAES
from pymoo.algorithms.soo.nonconvex.de import DE
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.algorithms.soo.nonconvex.ga_niching import NicheGA
from pymoo.algorithms.soo.nonconvex.pso import PSO
from pymoo.core.algorithm import Algorithm
from pymoo.core.meta import Meta
from pymoo.core.mixed import MixedVariableGA
from pymoo.core.population import Population as Individuals
from pymoo.operators.control import NoParameterControl
from pymoo.termination.fmin import MinimumFunctionValueTermination
from pymoo.termination.max_time import TimeBasedTermination
from pymoo.util.optimum import filter_optimum

from runwatch.adapters._pymoo_run import RULE, Watched, rules_of
from runwatch.adapters._pymoo_space import coordinates_of
from runwatch.hosts import (
    Array,
    Kind,
    Population,
    Space,
    Start,
    TunableHook,
    count_workers,
    declare,
    saved,
    temporarily,
)


class Steered(Watched):
    """It never lets pymoo initialise again, which would reset the clock and the generations."""

    methods = (*Watched.methods, "_set_optimum")
    _coordinates: Any = None
    _start: Start | None = None
    _trials: Any = ()
    """The individuals of runwatch's latest points."""

    def space(self) -> Space | None:
        if (found := coordinates_of(self.optimizer)) is None:
            return None
        space, self._coordinates = found.space(found.rows(self.optimizer.pop)), found
        return space

    def ask(self) -> Any:
        """Runwatch's own points, or the first of a new search. None when it is pymoo's turn."""
        algorithm, coordinates = self.optimizer, self._coordinates
        if requests := self.monitor.requests():
            self._trials = coordinates.individuals([point for _, point in requests])
            for member, (ticket, _) in zip(self._trials.tolist(), requests, strict=True):
                member.data["ticket"] = ticket
            return self._trials
        if self._start is None:
            return None
        if self._start.points is not None:
            return coordinates.individuals(self._start.points)
        return algorithm.initialization.do(
            algorithm.problem, self._start.size, random_state=algorithm.random_state
        )

    def reseed(self, start: Start) -> int:
        initialization = self.optimizer.initialization
        self._start, given = start, initialization.sampling
        if start.points is not None or callable(given):
            return start.size
        # The user's own points are the only ones that are known to be valid.
        initialization.sampling = given.get("X") if isinstance(given, Individuals) else given
        return len(given)

    def mirror(self, population: Population) -> str | None:
        algorithm = self.optimizer
        algorithm.pop = self._individuals(population)
        self.align_generation()
        algorithm._post_advance()
        return None if algorithm.has_next() else RULE

    def _set_optimum(self) -> None:
        if self.monitor.ledger.is_steered:
            members = Individuals(self.best) if self.best else self.optimizer.pop
            self.optimizer.opt = members[:1]
        else:
            self.original("_set_optimum")()

    def _next_infills(self) -> Any:
        if (infills := self.ask()) is None:
            return self._own_infills()
        for member in infills.tolist():
            member.data["n_gen"] = member.data["n_iter"] = self.optimizer.n_gen
        return infills

    def _own_infills(self) -> Any:
        return super()._next_infills()

    def _tell(self, infills: Any, **kwargs: Any) -> None:
        if self._start is None:
            super()._tell(infills, **kwargs)
        else:
            self._begin(infills, self._start.radius)
            self._note(infills)
            self.optimizer._post_advance()

    def _answer(self, members: list[Any]) -> None:
        algorithm, run = self.optimizer, self.monitor
        self._note(Individuals(members))
        self._set_optimum()
        # The other rules keep a window of generations, which a refinement's steps would fill.
        limits = TimeBasedTermination | MinimumFunctionValueTermination
        if any(rule.update(algorithm) >= 1 for rule in rules_of(algorithm.termination, limits)):
            run.ended_by(RULE)
        has_constraints = algorithm.problem.has_constraints()
        for member in members:
            constraints = _signed_constraints(member) if has_constraints else None
            run.answer(member.data.pop("ticket"), member.f, constraints)

    def _note(self, infills: Any) -> None:
        algorithm = self.optimizer
        algorithm.off = infills
        if algorithm.archive is not None:
            algorithm.archive = algorithm.archive.add(infills)

    def _begin(self, members: Any, radius: float = 1) -> None:
        """Let the algorithm carry on from these, as from a first population."""
        algorithm, self._start = self.optimizer, None
        algorithm.pop = members
        self._resize(len(members))
        steps = {n: radius * step for n, step in vars(algorithm).items() if n in ("sigma", "V_max")}
        with temporarily(algorithm, **steps):
            algorithm._initialize_advance(infills=members)

    def _resize(self, size: int) -> None:
        algorithm = self.optimizer
        if hasattr(algorithm, "n_offsprings"):
            algorithm.n_offsprings = math.ceil(algorithm.n_offsprings * size / algorithm.pop_size)
        algorithm.pop_size = size

    def _individuals(self, population: Population) -> Any:
        """Those that were evaluated, since they hold the constraints and the user's own data."""
        problem, coordinates = self.optimizer.problem, self._coordinates
        seen = [*self._trials, *self.optimizer.pop.tolist()]
        known = {(x.tobytes(), m.f): m for x, m in zip(coordinates.rows(seen), seen, strict=True)}
        members = []
        for row, (x, value) in enumerate(zip(population.positions, population.values, strict=True)):
            if (member := known.pop((x.tobytes(), value), None)) is None:
                [member] = coordinates.individuals([x])
                violation = 0.0 if population.violation is None else population.violation[row]
                member.set_by_dict(F=np.array([value]), CV=np.array([violation]), n_gen=1)
                member.G, member.H = np.zeros(problem.n_ieq_constr), np.zeros(problem.n_eq_constr)
            members.append(member)
        return Individuals(members)

    def _positions(self, members: list[Any]) -> Array | None:
        return self._coordinates.rows(members) if self._coordinates else super()._positions(members)

    def _open(self, infills: Any) -> Any:
        algorithm, run = self.optimizer, self.monitor
        algorithm.pop, runner = infills, algorithm.problem.elementwise_runner
        run.ledger.workers = count_workers(getattr(runner, "starmap", getattr(runner, "n_jobs", 1)))
        may_shrink = hasattr(self, "load") and callable(algorithm.initialization.sampling)
        may_shrink = may_shrink and self._budget() > self._origin[1]  # Or nothing would follow.
        if (size := run.open(self._origin[1], may_shrink)) == self._origin[1]:
            return infills
        self._resize(size)
        return infills[:size]


@saved
class Evolution(Steered):
    @property
    def kind(self) -> Kind:
        return "de" if isinstance(self.optimizer, DE) else "ga"

    @property
    def smallest_size(self) -> int:
        """DE needs a target, a base and up to two differences."""
        return 6 if isinstance(self.optimizer, DE) else 0

    def load(self, population: Population) -> None:
        self._begin(self._individuals(population))

    def _planned_cost(self) -> int:
        return getattr(self.optimizer, "n_offsprings", self.optimizer.pop_size)


@saved
class FixedDE(Evolution, TunableHook):
    tunable: ClassVar = {"F": "mating.F.value", "CR": "mating.CR.value"}


@saved
class Swarm(Evolution):
    kind: Kind = "swarm"

    def _own_infills(self) -> Any:
        algorithm = self.optimizer
        if not self.monitor.ledger.is_steered:
            return super()._own_infills()
        # The swarm flies towards `opt`, which must not be the best of an earlier search.
        with temporarily(algorithm, opt=filter_optimum(algorithm.pop, least_infeasible=True)):
            return super()._own_infills()

    def _open(self, infills: Any) -> Any:
        if self.monitor.plan.steers and self._origin[1] == len(infills):
            # PSO repairs all but its first points, and one of those could stay the best.
            self.optimizer.repair(self.optimizer.problem, infills)
        return super()._open(infills)


@saved
class FixedSwarm(Swarm, TunableHook):
    tunable: ClassVar = {"w": "w", "c1": "c1", "c2": "c2"}


@saved
class Strategy(Steered):
    kind = "cma"
    _own_budget = math.inf

    def reseed(self, start: Start) -> int:
        self.optimizer.options |= {"seed": start.seed, "maxiter": math.inf}
        return super().reseed(start)

    def _resize(self, size: int) -> None:
        self.optimizer.options["popsize"] = size

    def _own_infills(self) -> Any:
        algorithm, run = self.optimizer, self.monitor
        if algorithm.restarts and algorithm.is_initialized and algorithm.es.gi_frame:
            # pymoo counts its restarts in a generator, which has the next points ready by now.
            run.guarded(lambda: run.in_search(algorithm.es.gi_frame.f_locals["irun"]))
        return super()._own_infills()

    def _open(self, infills: Any) -> Any:
        algorithm, options = self.optimizer, self._cma_options()
        generations = math.inf if algorithm.restarts else options["maxiter"]
        spent = min(options["maxfevals"], generations * options["popsize"])
        self._own_budget = len(infills) + spent + 1  # It ends by evaluating its mean.
        self.monitor.expect(self._budget())
        return super()._open(infills)

    def _planned_cost(self) -> int:
        return int(self._cma_options()["popsize"])

    def _budget(self) -> float:
        return min(super()._budget(), self._own_budget)

    def _cma_options(self) -> dict[str, float]:
        names = "popsize", "maxiter", "maxfevals"
        options = CMAOptions({n: v for n, v in self.optimizer.options.items() if n in names})
        return options.complement().evalall({"N": self.optimizer.problem.n_var})


def _signed_constraints(member: Any) -> Array:
    slack = member.config["cv_eq"]["eps"]
    return np.concatenate([member.G, member.H - slack, -member.H - slack])


def _steerable(kinds: Any, condition: Callable = bool) -> Callable[[Any], bool]:
    """NicheGA's result is all of its niches, and a wrapper changes what is feasible as it goes."""
    return lambda x: isinstance(x, kinds) and not isinstance(x, NicheGA | Meta) and condition(x)


def _is_fixed(de: Any) -> bool:
    return isinstance(getattr(de.mating, "control", None), NoParameterControl)


_adapter = partial(declare, constraints=True, resumes=True, oldest=("pymoo", "0.6.1.6"))
ADAPTERS = [
    _adapter("pymoo's DE", _steerable(DE, _is_fixed), FixedDE),
    _adapter("pymoo's PSO", _steerable(PSO, lambda pso: pso.adaptive), Swarm),
    _adapter("pymoo's PSO with adaptive=False", _steerable(PSO), FixedSwarm),
    _adapter("pymoo's GA and self-adapting DE", _steerable(GA | MixedVariableGA | DE), Evolution),
    _adapter("pymoo's CMAES", _steerable(CMAES), Strategy),
    _adapter("other pymoo algorithms", Algorithm, Watched),
]
