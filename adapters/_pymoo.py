"""pymoo's single-objective algorithms, through `minimize`, `next` or ask / tell."""

import copy
import math
import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from pymoo.algorithms.soo.nonconvex.cmaes import CMAES
from pymoo.algorithms.soo.nonconvex.de import DE
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.algorithms.soo.nonconvex.pso import PSO
from pymoo.core.algorithm import Algorithm
from pymoo.core.population import Population
from pymoo.termination.default import DefaultSingleObjectiveTermination
from pymoo.termination.max_eval import MaximumFunctionCallTermination
from pymoo.termination.max_gen import MaximumGenerationTermination

from runwatch.adapters._hook import Hook
from runwatch.adapters._pymoo_settings import (
    has_fixed_de_settings,
    has_fixed_pso_settings,
    new_start,
    retune,
    settings_of,
)
from runwatch.common.errors import UnsupportedError
from runwatch.common.types import Array, Settings
from runwatch.core.signal import Action, Signal
from runwatch.hosts.hosted import Adapter, HostMonitor

_CMA_RULES_OFF = {
    **dict.fromkeys(["tolfun", "tolfunhist", "tolx", "tolstagnation", "tolconditioncov"], 0),
    **dict.fromkeys(["tolflatfitness", "tolfacupx", "tolupsigma"], math.inf),
    "tolxstagnation": False,
}


@dataclass
class _Points:
    """Only a new best point is ever looked at, so the others are not gathered."""

    population: Any

    def __getitem__(self, member: Any) -> Any:
        return self.population[member].X


class _Hook(Hook):
    """`minimize` copies the algorithm and this hook with it, so each copy has its own run."""

    methods = ("setup", "run", "advance", "result")
    _incumbent: Any = None
    _settings_at_start: Settings | None = None
    _put_back: dict[str, Any] | None = None
    """The algorithm's own attributes, while a restart has replaced them for one generation."""

    def __deepcopy__(self, memo: dict) -> "_Hook":
        if self.optimizer.history is None:  # `save_history` is taking one of its snapshots.
            return self
        twin = memo[id(self)] = copy.copy(self)
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin

    def install(self) -> None:
        if self.optimizer.problem is not None:  # It was set up before it was watched.
            self._prepare(is_termination_given=False)
        super().install()

    def setup(self, problem: Any, *args: Any, **kwargs: Any) -> Any:
        algorithm = self.original("setup")(problem, *args, **kwargs)
        self._prepare("termination" in kwargs)
        self.monitor, self._incumbent = None, None
        return algorithm

    def _prepare(self, is_termination_given: bool) -> None:
        algorithm, rule = self.optimizer, self.optimizer.termination
        if (count := algorithm.problem.n_obj) != 1:
            raise UnsupportedError(f"runwatch follows one objective, and this problem has {count}.")
        if not self.watcher.plan.owns_convergence:
            return
        if not is_termination_given and _is_default(rule):
            rule.criteria = [rule.max_gen, rule.max_evals]
        if isinstance(algorithm, CMAES) and not algorithm.restarts:  # Restarts need the rules.
            defaults = CMAES().options
            given = {
                name: v
                for name, v in algorithm.options.items()
                if name in _CMA_RULES_OFF and v != defaults.get(name)
            }
            algorithm.options |= _CMA_RULES_OFF | given

    def _current(self) -> HostMonitor:
        self.monitor = self.monitor or self.watcher.start()
        return self.monitor

    def run(self) -> Any:
        with self._current():
            return self.original("run")()

    def advance(self, infills: Any = None, **kwargs: Any) -> Any:
        algorithm, monitor = self.optimizer, self._current()
        if infills is not None:
            monitor.guarded(self._count, monitor, infills)
        self.original("advance")(infills, **kwargs)
        monitor.guarded(self._observe, monitor)
        if algorithm.termination.has_terminated():
            monitor.ended_by("pymoo's termination")
            return self.result()
        if monitor.stopped:
            algorithm.termination.terminate()
            algorithm.termination.update(algorithm)
            algorithm.finalize()
            return self.result()
        return algorithm.opt

    def result(self) -> Any:
        algorithm = self.optimizer
        if self._incumbent is not None:
            algorithm.opt = self._best_of(Population.merge(self._incumbent, algorithm.opt))
        result = self.original("result")()
        if self.watcher.sign < 0 and result.F is not None:
            result.F = -result.F
        result.runwatch = self
        return result

    def _count(self, monitor: HostMonitor, infills: Any) -> None:
        values = _values(infills)
        failures = monitor.run.non_finite
        monitor.count_all(values, _Points(infills), self._violations(infills))
        if self.watcher.sign < 0 or (monitor.plan.actions and monitor.run.non_finite > failures):
            mended = np.where(np.isfinite(values), self.watcher.sign * values, np.inf)
            infills.set("F", mended[:, None])

    def _violations(self, population: Any) -> Array | None:
        if self.optimizer.problem.has_constraints():
            return population.get("CV")[:, 0]
        return None

    def _observe(self, monitor: HostMonitor) -> None:
        algorithm = self.optimizer
        population = algorithm.pop
        if monitor.run.generations < 2:  # The first generation of CMAES has a size of its own.
            monitor.expect(self._budget(monitor) if monitor.run.generations else None)
        if self._put_back:
            vars(algorithm).update(self._put_back)
            self._put_back = None
        positions = np.array([member.X for member in population.tolist()])
        monitor.run.can_restart_near = positions.dtype.kind == "f"
        signal = monitor.show(
            self.watcher.sign * _values(population),
            positions if positions.dtype.kind in "fiub" and positions.ndim == 2 else None,
            violation=self._violations(population),
            settings=settings_of(algorithm),
        )
        if signal.action is Action.RETUNE:
            self._settings_at_start = self._settings_at_start or settings_of(algorithm)
            retune(algorithm, signal.settings or {})
        elif signal.action is Action.RESTART and not algorithm.termination.has_terminated():
            self._restart(monitor, signal)
        elif isinstance(algorithm, CMAES) and algorithm.restarts and algorithm.es.gi_frame:
            # pymoo counts its restarts in a generator, which has the next points ready by now.
            monitor.in_search(algorithm.es.gi_frame.f_locals["irun"])

    def _budget(self, monitor: HostMonitor) -> float:
        run, limits = monitor.run, [math.inf]
        cost = len(self.optimizer.off)
        for rule in _rules(self.optimizer.termination):
            if isinstance(rule, MaximumGenerationTermination) and rule.n_max_gen:
                limits.append(run.evaluations + cost * (rule.n_max_gen - self.optimizer.n_gen + 1))
            elif isinstance(rule, MaximumFunctionCallTermination) and rule.n_max_evals:
                limits.append(rule.n_max_evals)
        return min(limits)

    def _restart(self, monitor: HostMonitor, signal: Signal) -> None:
        algorithm = self.optimizer
        earlier = Population.empty() if self._incumbent is None else self._incumbent
        self._incumbent = self._best_of(Population.merge(earlier, algorithm.opt))
        algorithm.is_initialized = False
        retune(algorithm, self._settings_at_start or {})
        if isinstance(algorithm, CMAES):
            algorithm.options["seed"] = int(algorithm.random_state.integers(1, 2**31))
            if signal.population:
                algorithm.options["popsize"] = signal.population
        else:
            if signal.population and isinstance(algorithm, DE | GA):
                growth = signal.population / algorithm.pop_size
                algorithm.n_offsprings = round(algorithm.n_offsprings * growth)
            algorithm.pop_size = signal.population or algorithm.pop_size
        start = new_start(algorithm, signal)
        self._put_back = {name: getattr(algorithm, name) for name in start}
        vars(algorithm).update(start)
        monitor.restarted()

    @staticmethod
    def _best_of(population: Any) -> Any:
        return population[np.lexsort((_values(population), population.get("CV")[:, 0]))[:1]]


def _values(population: Any) -> Array:
    return np.array([member.F.item() for member in population.tolist()], dtype=float)


def _is_default(rule: Any) -> bool:
    default = DefaultSingleObjectiveTermination()
    return type(rule) is type(default) and pickle.dumps(rule) == pickle.dumps(default)


def _rules(termination: Any) -> Iterator[Any]:
    """The rules of which any one ends the run."""
    yield termination
    if type(termination).__name__ != "TerminateIfAll":
        for inner in getattr(termination, "criteria", getattr(termination, "terminations", ())):
            yield from _rules(inner)


def _adapter(name: str, accepts: Callable, restart: bool, tunable: tuple[str, ...] = ()) -> Adapter:
    return Adapter(name, accepts, _Hook.attach, restart, tunable, constraints=True, near=restart)


ADAPTERS = [
    _adapter("pymoo's DE", has_fixed_de_settings, True, ("F", "CR", "control")),
    _adapter("pymoo's PSO with adaptive=False", has_fixed_pso_settings, True, ("w", "c1", "c2")),
    _adapter(
        "pymoo's GA, CMAES and self-adapting DE and PSO",
        lambda algorithm: isinstance(algorithm, GA | CMAES | DE | PSO),
        True,
    ),
    _adapter("other pymoo algorithms", lambda algorithm: isinstance(algorithm, Algorithm), False),
]
