"""pycma: `CMAEvolutionStrategy` through `optimize` or ask / tell, and `fmin2`."""

import inspect
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import cma
import numpy as np

from runwatch.adapters._hook import Hook, WatchedFunction
from runwatch.core.signal import Action, Reason, Signal
from runwatch.hosts.hosted import Adapter, HostMonitor, Watcher

_CONVERGENCE_RULES = (
    *("tolfun", "tolfunhist", "tolfunrel", "tolflatfitness", "tolstagnation", "tolconditioncov"),
    *("tolx", "tolxstagnation", "tolfacupx", "tolupsigma", "noeffectaxis", "noeffectcoord"),
)
_WORKABLE_STEPS = 1e-100, 1e100
"""Beyond these pycma's arithmetic soon fails, so its own rules apply again."""


class _Hook(Hook):
    methods = ("optimize", "tell2", "stop")  # pycma's `tell` hands over to `tell2`.

    def __init__(self, optimizer: Any, watcher: Watcher, options: Any = None) -> None:
        super().__init__(optimizer, watcher)
        self._sign = watcher.sign
        """What turns the values passed to `tell` into the ones that pycma minimises."""
        given = (optimizer.inopts if options is None else options) or {}
        defaults = cma.CMAOptions()
        explicit = {
            defaults.corrected_key(k) for k, v in given.items() if str(v) != defaults.get(k)
        }
        self._overruled = {
            rule: optimizer.opts.get(rule)
            for rule in _CONVERGENCE_RULES
            if watcher.plan.owns_convergence and rule not in explicit
        }

    def _current(self) -> HostMonitor:
        if self.monitor is None:
            es = self.optimizer
            by_iterations = (np.ceil(es.opts["maxiter"]) - es.countiter) * es.popsize
            self.monitor = self.watcher.start(
                min(by_iterations, es.opts["maxfevals"] - es.countevals)
            )
        return self.monitor

    def optimize(self, *args: Any, **kwargs: Any) -> Any:
        optimize = self.original("optimize")
        given = inspect.signature(optimize).bind(*args, **kwargs).arguments
        if self.done:
            self.monitor = None
        with self._current() as monitor:
            for limit in (
                given.get("maxfun"),
                (given.get("iterations") or 0) * self.optimizer.popsize,
            ):
                monitor.expect(limit and monitor.run.evaluations + limit)
            optimize(*args, **kwargs)
            monitor.ended_by("pycma's optimize")
        return self.optimizer

    def tell2(
        self, solutions: Any, function_values: Any, constraints_values: Any = None, **kwargs: Any
    ) -> Any:
        monitor = self._current()
        values = self._sign * np.array(function_values, dtype=float)  # pycma edits the list.
        positions = np.array(solutions, dtype=float)
        if self._sign < 0 or (monitor.plan.actions and -math.inf in values):
            function_values = np.where(values == -math.inf, math.inf, values).tolist()
        told = self.original("tell2")(solutions, function_values, constraints_values, **kwargs)
        signed = self.watcher.sign * values
        monitor.guarded(self._observe, monitor, signed, positions, constraints_values)
        return told

    def stop(self, *args: Any, **kwargs: Any) -> Any:
        es, monitor = self.optimizer, self.monitor
        if self._overruled and es.best.evals is None:
            es.best.evals = 0  # pycma's stagnation test fails on a long run with no finite value.
        rules = self.original("stop")(*args, **kwargs)
        if monitor is None or not isinstance(rules, dict):
            return rules
        if rules and _WORKABLE_STEPS[0] < es.sigma * es.D.max() < _WORKABLE_STEPS[1]:
            # A rule whose option was changed since is the user's own.
            off = [rule for rule, value in self._overruled.items() if es.opts.get(rule) == value]
            rules = {rule: value for rule, value in rules.items() if rule not in off}
        if monitor.stopped:
            return {**rules, **self._stop_entry(monitor)}
        if rules:
            self._host_ended(monitor, rules)
        return rules

    def _stop_entry(self, monitor: HostMonitor) -> dict[str, str]:
        return {"runwatch": str(monitor.reason)}

    def _host_ended(self, monitor: HostMonitor, rules: dict) -> None:
        monitor.ended_by(f"pycma's {' and '.join(rules)}")

    def _observe(self, monitor: HostMonitor, values: Any, positions: Any, violation: Any) -> None:
        es = self.optimizer
        self._count(monitor, values, positions, violation)
        signal = monitor.show(values, positions, violation=violation, settings={"sigma": es.sigma})
        if signal.action is Action.RETUNE and signal.settings:
            es.sigma = signal.settings["sigma"]
        elif signal.action is Action.RESTART:
            self._restart(monitor, signal)

    def _count(self, monitor: HostMonitor, values: Any, positions: Any, violation: Any) -> None:
        total = (
            None
            if violation is None
            else np.maximum(violation, 0).reshape(len(values), -1).sum(axis=1)
        )
        monitor.count_all(values, positions, total)

    def _restart(self, monitor: HostMonitor, signal: Signal) -> None:
        """Build the strategy anew inside the object that the user holds."""
        es = self.optimizer
        kept = {name: getattr(es, name) for name in ("best", "countevals", "inputargs", "inopts")}
        # A seed of NaN lets the random stream run on, so one seed reproduces all searches.
        options = dict(es.inopts) | {"seed": np.nan, "verb_append": es.countevals, "verb_disp": 0}
        options |= {"popsize": signal.population or es.popsize, "maxiter": es.opts["maxiter"]}
        display = es.opts["verb_disp"]
        es.__init__(_new_start(es, signal), signal.radius * es.inputargs["sigma0"], options)
        vars(es).update(kept)
        es.opts["verb_disp"] = display
        self._overruled = {rule: es.opts.get(rule) for rule in self._overruled}
        monitor.restarted()


def _new_start(es: Any, signal: Signal) -> Any:
    """Anywhere in the bounds; along unbounded variables, the user's own start."""
    start = es.inputargs["x0"]
    if callable(start) or isinstance(start, str) or es.N_pheno != es.N:
        return start if signal.centre is None else signal.centre
    lower, upper = (es.boundary_handler.get_bounds(side, es.N) for side in ("lower", "upper"))
    width = np.subtract(upper, lower)
    is_bounded = np.isfinite(width)
    inside = lower + np.where(is_bounded, width, 0) * np.random.uniform(0.1, 0.9, es.N)
    return signal.start(np.where(is_bounded, inside, np.ravel(start)))


class _FminHook(_Hook):
    """One of the strategies that `fmin2` builds; its own restarts all share one monitor."""

    def _stop_entry(self, monitor: HostMonitor) -> dict[str, str]:
        # fmin2 goes on with the restarts that it was asked for, unless the key is "callback".
        is_final = monitor.reason not in (Reason.CONVERGED, Reason.STUCK)
        return {"callback" if is_final else "runwatch": str(monitor.reason)}

    def _host_ended(self, monitor: HostMonitor, rules: dict) -> None:
        """Whether that ends the run is known only when `fmin2` returns."""

    def _count(self, monitor: HostMonitor, values: Any, positions: Any, violation: Any) -> None:
        """The objective has counted the evaluations, but knows nothing of constraints."""
        if violation is not None:
            before = monitor.run.evaluations, monitor.run.non_finite
            super()._count(monitor, values, positions, violation)
            monitor.run.evaluations, monitor.run.non_finite = before


class _Counted:
    """`fmin2` evaluates points that `tell` never sees: final means, and NaNs that it redraws."""

    def __init__(
        self, function: Callable, monitor: HostMonitor, is_batch: bool, constrained: bool
    ) -> None:
        self._function, self._monitor = function, monitor
        self._is_batch, self._violation = is_batch, math.inf if constrained else 0.0

    def __call__(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        returned, monitor = self._function(x, *args, **kwargs), self._monitor
        values = np.ravel(np.array(returned, dtype=float)).tolist()
        for value, point in zip(values, x if self._is_batch else [x], strict=False):
            monitor.count(value, point, violation=self._violation)
        if not monitor.run.maximize:
            return returned
        return [-value for value in values] if self._is_batch else -values[0]


def _fmin2(fmin2: Callable, watcher: Watcher, /, *args: Any, **kwargs: Any) -> Any:
    arguments = inspect.signature(fmin2).bind(*args, **kwargs).arguments
    monitor = watcher.start()

    def attach(es: Any) -> None:
        hook = _FminHook(es, watcher, arguments.get("options") or {})
        hook.monitor, hook._sign = monitor, 1
        hook.install()
        monitor.expect(es.opts["maxfevals"])
        if not arguments.get("restarts"):
            monitor.expect(np.ceil(es.opts["maxiter"]) * es.popsize)
        if monitor.run.generations:
            monitor.restarted()

    for name in ("objective_function", "parallel_objective"):
        if arguments.get(name):
            is_batch, constrained = name == "parallel_objective", bool(arguments.get("constraints"))
            arguments[name] = _Counted(arguments[name], monitor, is_batch, constrained)
    own = arguments.get("init_callback") or []
    arguments["init_callback"] = [attach, *([own] if callable(own) else own)]
    with monitor:
        best_x, es = fmin2(**arguments)
        monitor.ended_by(f"pycma's {' and '.join(es.stop())}")
    if monitor.plan.actions and len(monitor.run.searches) > 1 and not arguments.get("constraints"):
        best_x = es.best.update(es.all_best[0]).x  # fmin2 itself gives the last search's best.
    return best_x, es


ADAPTERS = [
    Adapter(
        "pycma's CMAEvolutionStrategy",
        lambda optimizer: isinstance(optimizer, cma.CMAEvolutionStrategy),
        _Hook.attach,
        restart=True,
        retune=("sigma",),
        constraints=True,
        near=True,
    ),
    Adapter(
        "pycma's fmin2",
        lambda optimizer: optimizer is cma.fmin2,
        partial(WatchedFunction, _fmin2),
        restart=True,
        retune=("sigma",),
        constraints=True,
        near=True,
    ),
]
