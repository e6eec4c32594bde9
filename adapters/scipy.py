"""scipy's `differential_evolution`. Only retuning leaves its public API."""

import inspect
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import Bounds, OptimizeResult, differential_evolution

from runwatch.adapters._hook import Negated, WatchedFunction
from runwatch.adapters._scipy_objective import OutOfEvaluations, Tally
from runwatch.adapters._scipy_solver import TunableSolver, settings_of
from runwatch.common.errors import UnsupportedError
from runwatch.common.types import Settings
from runwatch.core.signal import CONTINUE, Action, Reason, Signal
from runwatch.hosts.hosted import Adapter, Watcher
from runwatch.policies import Limit

_SIGNATURE = inspect.signature(differential_evolution)
_DEFAULTS = {name: parameter.default for name, parameter in _SIGNATURE.parameters.items()}
_SMALLEST_POPULATION = 5


class _Run:
    """One call, which becomes one call of scipy's function for each search."""

    def __init__(self, watcher: Watcher, args: tuple, kwargs: dict[str, Any]) -> None:
        given = dict(_SIGNATURE.bind(*args, **kwargs).arguments)
        self.arguments = arguments = _DEFAULTS | given
        self.random = _random_source(arguments.pop("rng"), arguments.pop("seed", None), kwargs)
        self.sign, self.plan = watcher.sign, watcher.plan
        if callable(arguments["strategy"]) and self.plan.actions == {Action.RETUNE}:
            raise UnsupportedError("A strategy function of your own cannot be retuned.")
        self.user_callback = _with_result_argument(arguments["callback"])
        self.monitor = watcher.start()
        function = arguments["func"] if self.sign == 1 else Negated(arguments["func"])
        self.tally = Tally(function, mend=bool(self.plan.actions))
        self.in_workers = arguments["workers"] != 1
        arguments["func"] = self.tally.many if arguments["vectorized"] else self.tally.one
        arguments["callback"] = self
        if self.plan.owns_convergence and not given.keys() & {"tol", "atol"}:
            arguments["atol"] = -math.inf
        # The polish waits for the end where it is not yet known which point, if any, gets it.
        self.late_polish: Any = False
        if (
            Action.RESTART in self.plan.actions
            or self.monitor.evaluation_cap
            or self.plan.all(Limit)
        ):
            self.late_polish, arguments["polish"] = arguments["polish"], False
        self.generations_left = 1000 if arguments["maxiter"] is None else arguments["maxiter"]
        self.finished_calls = 0
        self.solver: Any = None
        self.settings = settings_of(arguments)
        self.signal, self.user_stopped = CONTINUE, False

    def solve(self) -> OptimizeResult:
        with self.monitor:
            try:
                best = self._search_and_restart()
            except BaseException:
                # A constrained polish also evaluates infeasible points.
                if not (self.in_workers or (self.arguments["constraints"] and self.monitor.done)):
                    self._count(OptimizeResult(fun=self.tally.lowest, x=self.tally.best_x))
                raise
        best.fun, best.population_energies = (
            self.sign * best.fun,
            self.sign * best.population_energies,
        )
        if self.sign < 0 and best.get("jac") is not None:
            best.jac = -best.jac
        best.runwatch = report = self.monitor.report()
        if self.monitor.stopped and not best.get("maxcv"):
            best.success = report.reason is not Reason.BUDGET or report.restarts > 0
            best.message = f"runwatch: {report.message}"
        return best

    def _search_and_restart(self) -> OptimizeResult:
        best = result = self._search()
        first_size = size = len(result.population)
        while self.signal.action is Action.RESTART and not self.user_stopped:
            self.monitor.restarted()
            size = self.signal.population or size
            result = self._search(**self._new_start(size, size / first_size))
            best = min(best, result, key=lambda found: (found.get("maxcv", 0), found.fun))
        if self.user_stopped:
            self.monitor.ended_by("your callback")
        elif self.generations_left > 0:
            self.monitor.ended_by("scipy's tol rule")
        self.monitor.budget_spent()
        if self.late_polish and self.signal.reason is not Reason.LIMIT:
            self._polish(best)
        best.update(nit=self.monitor.run.generations, nfev=self.finished_calls)
        return best

    def _new_start(self, size: int, growth: float) -> dict[str, Any]:
        init, bounds = self.arguments["init"], self.arguments["bounds"]
        if self.signal.centre is None and isinstance(init, str):
            return {"x0": None, "popsize": round(self.arguments["popsize"] * growth)}
        limits = (bounds.lb, bounds.ub) if isinstance(bounds, Bounds) else np.transpose(bounds)
        [source] = self.random.values()
        fresh = (source or np.random).uniform(*limits, (size, len(limits[0])))
        return {"x0": None, "init": self.signal.start(fresh)}

    def _search(self, **start: Any) -> OptimizeResult:
        arguments = self.arguments | start | {"maxiter": self.generations_left}
        if Action.RETUNE in self.plan.actions:
            self.solver = TunableSolver(arguments, *self.random.values())
            self.settings = settings_of(arguments)
            result = self.solver.solve()
        else:
            result = differential_evolution(**arguments, **self.random)
        self._count(result)
        self.finished_calls += result.nfev
        return result

    def __call__(self, intermediate_result: OptimizeResult) -> bool:
        self.generations_left -= 1
        self.signal = self.monitor.guarded(self._observe, intermediate_result)
        if self.signal.action is Action.RETUNE:
            self.monitor.guarded(self._retune, self.signal.settings)
        if self.signal.action is Action.RESTART and self.generations_left <= 0:
            self.signal = CONTINUE
        if self.user_callback:
            self.user_stopped = True  # It stays so if the callback raises StopIteration.
            self.user_stopped = bool(self.user_callback(self._in_user_sign(intermediate_result)))
        return self.user_stopped or self.signal.action in (Action.STOP, Action.RESTART)

    def _observe(self, result: OptimizeResult) -> Signal:
        values = result.population_energies
        if not self.monitor.run.generations:
            self.monitor.expect(len(values) * (self.generations_left + 2))
        self._count(result)
        if result.get("maxcv"):  # Nothing is feasible, and scipy shows only the least violation.
            return self.monitor.show([math.inf], violation=[result.maxcv], settings=self.settings)
        signed = values if self.sign == 1 else -values
        return self.monitor.show(signed, result.population, settings=self.settings)

    def _count(self, result: OptimizeResult) -> None:
        """Bring the monitor's counts up to date, with the best point of `result`."""
        run, tally = self.monitor.run, self.tally
        value, x = result["fun"], result["x"]
        if not math.isfinite(value) and tally.best_x is not None:
            value, x = tally.lowest, tally.best_x
        spent, failures = tally.evaluations, tally.failures
        if self.in_workers:  # The tally stays behind in the workers.
            spent = self.finished_calls + result["nfev"]
            failures = max(run.non_finite, int((~np.isfinite(result.population_energies)).sum()))
        self.monitor.count(
            self.sign * float(value),
            x,
            spent - run.evaluations,
            failures - run.non_finite,
            result.get("maxcv", 0.0),
        )

    def _polish(self, best: OptimizeResult) -> None:
        """Let scipy polish `best`, by a search of no generations that starts there."""
        cap = self.monitor.evaluation_cap or math.inf
        self.tally.evaluations = before = self.monitor.run.evaluations
        self.tally.failures, self.tally.limit = self.monitor.run.non_finite, cap
        if before + 2 * _SMALLEST_POPULATION > cap or not math.isfinite(best.fun):
            return
        arguments = self.arguments | {"func": self.tally.limited, "polish": self.late_polish}
        arguments |= {"init": [best.x] * _SMALLEST_POPULATION, "x0": None, "maxiter": 0}
        if self.in_workers:
            arguments |= {"workers": 1, "vectorized": False}
            self.in_workers = False
        try:
            found = differential_evolution(**arguments, **self.random)
        except OutOfEvaluations:
            found = OptimizeResult(fun=self.tally.lowest, x=self.tally.best_x)
            found = best if arguments["constraints"] else found
        if (found.get("maxcv", 0), found.fun) < (best.get("maxcv", 0), best.fun):
            kept = ("x", "fun", "jac", "constr", "constr_violation", "maxcv")
            best.update({name: found[name] for name in kept if name in found})
            best.population[0], best.population_energies[0] = best.x, best.fun
        self.finished_calls += self.tally.evaluations - before
        self._count(best)

    def _in_user_sign(self, result: OptimizeResult) -> OptimizeResult:
        if self.sign == 1:
            return result
        return OptimizeResult(
            result, fun=-result.fun, population_energies=-result.population_energies
        )

    def _retune(self, new: Settings) -> None:
        self.settings = {**self.settings, **new}
        self.solver.retune(self.settings)


def _random_source(rng: Any, seed: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    """One generator for all searches, made as scipy makes it from each way to pass a seed."""
    if "seed" in keywords and (rng is not None or "rng" in keywords):
        raise TypeError("differential_evolution() takes rng or seed, not both.")
    if "rng" in keywords:
        return {"rng": np.random.default_rng(rng)}
    seed = seed if rng is None else rng
    return {"seed": np.random.RandomState(seed) if isinstance(seed, int | np.integer) else seed}


def _with_result_argument(callback: Any) -> Callable[[OptimizeResult], Any] | None:
    if callback is None:
        return None
    if set(inspect.signature(callback).parameters) == {"intermediate_result"}:
        return lambda result: callback(intermediate_result=result)
    return lambda result: callback(np.copy(result.x), result.convergence)


def _solve(_: Callable, watcher: Watcher, /, *args: Any, **kwargs: Any) -> OptimizeResult:
    return _Run(watcher, args, kwargs).solve()


ADAPTERS = [
    Adapter(
        "scipy's differential_evolution",
        lambda optimizer: optimizer is differential_evolution,
        partial(WatchedFunction, _solve),
        restart=True,
        retune=("F", "CR", "strategy", "control"),
        constraints=True,
        near=True,
    )
]
