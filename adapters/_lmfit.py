"""lmfit's `minimize` with differential evolution, which is scipy's on angles for the parameters."""

import copy
import inspect
import math
from functools import partial
from types import FunctionType
from typing import Any

import lmfit
import numpy as np
from lmfit.minimizer import AbortFitException

from runwatch.adapters._scipy import Call
from runwatch.hosts import (
    Array,
    Space,
    UnsupportedError,
    WatchedFunction,
    Watcher,
    declare,
    saved,
    temporarily,
)

_METHOD = "differential_evolution"
_POLISH_SHARE, _POLISH_GRADIENTS = 0.2, 100
"""What is kept back for the polish: at most this share of `max_nfev`, and this many gradients."""
_INSET = 1e-7
"""Many models fail right on a bound, such as a width of 0, where lmfit's search never looks."""


@saved
class Minimize(WatchedFunction):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        given = dict(inspect.signature(lmfit.minimize).bind(*args, **kwargs).arguments)
        method, options = given.pop("method", "leastsq"), given.pop("fit_kws", {})
        if len(method) < 2 or not _METHOD.startswith(method.lower()):
            raise UnsupportedError(
                f'runwatch watches lmfit with method="{_METHOD}", and not "{method}". For that, '
                "wrap your function in runwatch.objective."
            )
        names = {"fcn": "userfcn", "args": "fcn_args", "kws": "fcn_kws"}
        fitter = lmfit.Minimizer(**{names.get(k, k): v for k, v in given.items()}, **options)
        # lmfit's own method runs, with another solver in sight of this one call only.
        own = lmfit.Minimizer.scalar_minimize
        solve = partial(_solve, self.runwatch, fitter, fitter.max_nfev not in (None, math.inf))
        scope = own.__globals__ | {_METHOD: solve}
        minimize = FunctionType(own.__code__, scope, argdefs=own.__defaults__)
        return minimize(fitter, _METHOD, **fitter.kws)


def _solve(
    watcher: Watcher, fitter: Any, has_limit: bool, func: Any, bounds: Any, **given: Any
) -> Any:
    """lmfit fills in scipy's default tolerances, which must not pass for the user's."""
    given = {k: v for k, v in given.items() if k in fitter.kws or k not in ("tol", "atol")}
    given["rng"] = given.pop("seed")
    if watcher.plan.actions:
        del given["maxiter"]
    fit = Fit(watcher, given | {"func": func, "bounds": bounds}, fitter)
    fit.take_budget(has_limit)
    try:
        return fit.solve()
    finally:
        fit.name_best_point()


class Fit(Call):
    def __init__(self, watcher: Watcher, given: dict[str, Any], fitter: Any) -> None:
        super().__init__(watcher, given)
        self.fitter = fitter
        if self.run.memory and self.run.ledger.workers == 1:
            self.run.memory.on_answer = self._count_call

    def subject(self) -> dict[str, Any]:
        fitter, names = self.fitter, ("userfcn", "userargs", "userkws", "reduce_fcn", "nan_policy")
        return {name: getattr(fitter, name) for name in names} | {
            f"the parameter {name}": (each.min, each.max, each.expr or each.vary or each.value)
            for name, each in fitter.result.params.items()
        }

    def take_budget(self, has_limit: bool) -> None:
        """At `max_nfev` lmfit aborts with the last point, not the best, so runwatch sees to it."""
        fitter, run, solver = self.fitter, self.run, self.solver
        most = fitter.max_nfev
        if has_limit or not run.is_active:
            run.expect(most)
        if run.is_active:
            fitter.max_nfev = math.inf
            run.ledger.idle += 1  # lmfit evaluates the result once more, for its residual.
        if has_limit and run.is_active:
            run.ledger.steer()
            kept = min(_POLISH_SHARE * most, _POLISH_GRADIENTS * (solver.parameter_count + 1))
            for_search = most - 1 - (kept if solver.polish else 0)
            solver.maxiter = max(int(for_search / len(solver.population)) - 1, 0)

    def space(self) -> Space:
        lower, upper = self.solver.limits
        return Space(lower + _INSET, upper - _INSET)

    def evaluate(self, points: Array) -> tuple[Array, None]:
        """A NaN at a point of runwatch's choosing is a failure, and no reason to raise."""
        policy = self.fitter.nan_policy
        with temporarily(self.fitter, nan_policy="propagate" if policy == "raise" else policy):
            return super().evaluate(points)

    def name_best_point(self) -> None:
        result, run = self.fitter.result, self.run
        if (angles := run.ledger.best_x) is not None:
            params = copy.deepcopy(result.params)
            for name, angle in zip(result.var_names, angles, strict=True):
                params[name].value = float(result.params[name].from_internal(angle))
            run.ledger.best_x = {name: float(value) for name, value in params.valuesdict().items()}
            if run.is_active:  # It is what lmfit returns after an abort.
                result.last_internal_values = np.array(angles)
        result.runwatch = run.report()

    def solve(self) -> Any:
        try:
            result = super().solve()
        except AbortFitException:
            self.run.reopen()
            self.run.ended_by("your iter_cb")
            raise
        del result["runwatch"]  # lmfit copies all that is here, and this report holds angles.
        return result

    def _count_call(self) -> None:
        """`max_nfev` and `iter_cb` go by lmfit's own count."""
        self.fitter.result.nfev += 1


ADAPTERS = [
    declare(
        "lmfit's minimize",
        lambda optimizer: optimizer is lmfit.minimize,
        Fit,
        Minimize,
        maximize=False,
        resumes=True,
        oldest=("lmfit", "1.3.2"),
    )
]
