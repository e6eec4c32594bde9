"""A hook for the `callback=` slots that scipy serves.

scipy tells a callback neither who calls it nor of any constraints, so it looks at the caller.
"""

import inspect
import math
import threading
from dataclasses import dataclass
from types import FrameType
from typing import Any

import numpy as np
import scipy.optimize

from runwatch.hosts import Adapter, HostedRun, Reason, UnsupportedError, Watcher, saved

_SOLVERS = frozenset(scipy.optimize.__all__)
_SHOW_INNER_RUNS = "shgo", "basinhopping", "dual_annealing"
_HIDE_CONSTRAINTS = "slsqp", "cobyqa"
_FEASIBLE = 1e-8
"""A local solver meets an active constraint only to within about this."""
_USUAL_TOL = 0.01


@saved
class Callback:
    """One hook serves many runs, also at once in several threads."""

    # scipy passes the whole result only to a callback whose one parameter has this name.
    __signature__ = inspect.signature(lambda intermediate_result: None)

    def __init__(self, _: None, watcher: Watcher) -> None:
        self.runwatch = watcher
        self._calls: dict[int, _Call] = {}

    def __call__(self, intermediate_result: Any, *others: Any) -> bool:
        result, caller, thread = intermediate_result, _caller(), threading.get_ident()
        call = self._calls.get(thread)
        if call is None or not call.goes_on(caller, result):
            _refuse_what_is_hidden(caller, result)
            call = self._calls[thread] = _Call(self.runwatch.start(), caller)
        return call.take(result)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_calls": {}}


@dataclass
class _Call:
    run: HostedRun
    caller: FrameType | None
    iteration: int = 0
    calls: int = 0
    converged_once: bool = False

    def goes_on(self, caller: FrameType | None, result: Any) -> bool:
        has_begun_again = isinstance(result, dict) and result.get("nit", math.inf) < self.iteration
        return caller is self.caller and not (self.run.done or has_begun_again)

    def take(self, result: Any) -> bool:
        run, calls = self.run, result.get("nfev", self.calls + 1) - self.calls
        self.iteration, self.calls = result.get("nit", 0), self.calls + calls
        if "population" in result:
            run.run.kind = run.run.kind or "de"
            run.guarded(self._show_population, result, calls)
            run.guarded(self._end_evolution, result)
            return run.stopped and not self._may_succeed()
        run.guarded(self._show_point, result, calls)
        if run.stopped:
            raise StopIteration  # scipy's local solvers ignore what a callback returns.
        return False

    def _show_point(self, result: Any, calls: int) -> None:
        value = result.get("cost", result.fun)  # In least_squares, `fun` holds the residuals.
        violation = result.get("constr_violation", result.get("maxcv", 0))
        excess = [violation] if violation > _FEASIBLE else None
        self.run.update([value], [result.x], evaluations=calls, violation=excess)

    def _show_population(self, result: Any, calls: int) -> None:
        run, values, solver = self.run, result.population_energies, self._solver
        is_vectorized = calls < len(values) and "constr" not in result  # Then nfev counts batches.
        evaluations = calls * len(values) if is_vectorized else calls
        evaluated = solver.feasible if solver else np.ones(len(values), dtype=bool)
        if evaluated.any():
            run.update(values[evaluated], result.population[evaluated], evaluations=evaluations)
        if run.is_active and run.ledger.non_finite:
            # This is the solver's own array, in which a NaN would rank as the best for ever.
            values[~np.isfinite(values)] = np.inf
            if solver:
                solver._promote_lowest_energy()

    def _end_evolution(self, result: Any) -> None:
        run, solver = self.run, self._solver
        if result.get("convergence", 0) >= 1:
            run.ended_by("scipy's tol rule, which a bare callback cannot overrule,")
        if solver is None:
            return
        self.converged_once = self.converged_once or solver.convergence <= _USUAL_TOL
        if result.nit == solver.maxiter or (solver.atol and solver.converged()):
            run.ended_by("scipy's maxiter" if result.nit == solver.maxiter else "scipy's atol rule")
        if run.stopped and run.ending.reason in (Reason.BUDGET, Reason.LIMIT):
            solver.polish = False
        if run.stopped and self._may_succeed():
            solver.converged = lambda: True  # A callback's own way to stop is called a failure.

    def _may_succeed(self) -> bool:
        is_cut_short = self.run.ending.reason is Reason.BUDGET and not self.converged_once
        return bool(self._solver and self.run.ledger.best_x is not None and not is_cut_short)

    @property
    def _solver(self) -> Any:
        is_evolution = self.caller and self.caller.f_code.co_name == "differential_evolution"
        return self.caller.f_locals.get("solver") if self.caller and is_evolution else None


def _caller() -> FrameType | None:
    """The latest call of a function of `scipy.optimize` that scipy did not make itself."""
    frame, found = inspect.currentframe(), None
    while frame := frame and frame.f_back:
        module = frame.f_globals.get("__name__", "")
        if module.startswith("scipy.optimize.") and frame.f_code.co_name in _SOLVERS:
            found = frame
        elif found and not module.startswith("scipy."):
            break
    return found


def _refuse_what_is_hidden(caller: FrameType | None, result: Any) -> None:
    given = caller.f_locals if caller else {}
    function = caller and caller.f_code.co_name
    name = f"scipy's {function}" if function else "This optimizer"
    name += f" with method {given['method']}" if "meth" in given else ""
    if not isinstance(result, dict) or function in _SHOW_INNER_RUNS:
        hidden = "how far its run has come"
    elif given.get("meth") in _HIDE_CONSTRAINTS and given.get("constraints"):
        hidden = "whether a point is feasible"
    else:
        return
    raise UnsupportedError(
        f"{name} does not tell a callback {hidden}. Wrap your function in runwatch.objective."
    )


ADAPTERS = [
    Adapter(
        "a scipy-style callback",
        lambda _: False,
        Callback,
        maximize=False,
        instead_of_resume="Use watch(differential_evolution, ...) or runwatch.objective.",
    )
]
