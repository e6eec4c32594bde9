"""scipy's `differential_evolution`, through the solver class that the function itself builds."""

import inspect
import math
import sys
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult, differential_evolution
from scipy.optimize._differentialevolution import DifferentialEvolutionSolver, _status_message

from runwatch.adapters._scipy_solver import SolverDriver
from runwatch.hosts import (
    Action,
    OutOfEvaluations,
    Population,
    Reason,
    UnsupportedError,
    WatchedFunction,
    Watcher,
    count_workers,
    declare,
    saved,
)

_SIGNATURE = inspect.signature(differential_evolution)
_CALLBACK, _TOL_RULE = "your callback", "scipy's tol rule"
_NO_SLOPE = 1e-5
"""The `gtol` of L-BFGS-B, which polishes."""


@saved
class Function(WatchedFunction):
    def __call__(self, /, *args: Any, **kwargs: Any) -> OptimizeResult:
        given = dict(_SIGNATURE.bind(*args, **kwargs).arguments)
        if "seed" in given:
            if "rng" in given:
                raise TypeError("differential_evolution() takes rng or seed, not both.")
            given["rng"] = given.pop("seed")
        elif "rng" in kwargs:  # Only under this keyword does a number seed the new generator.
            given["rng"] = np.random.default_rng(given["rng"])
        return Call(self.runwatch, given).solve()


class Call(SolverDriver):
    """One call, from scipy's own arguments to its own result."""

    def __init__(self, watcher: Watcher, given: dict[str, Any]) -> None:
        if callable(given.get("strategy")) and watcher.plan.actions == {Action.RETUNE}:
            raise UnsupportedError("A strategy function of your own cannot be retuned.")
        self._given = given
        self._has_own_rule = bool(given.keys() & {"tol", "atol"})
        self._rule: str | None = None
        self._converged_once = False
        self._unloaded: Population | None = None
        """Runwatch's latest generation, while nobody has had to see it in the solver."""
        super().__init__(DifferentialEvolutionSolver(**given), watcher.start(driver=self))
        self.run.expect((self.solver.maxiter + 1) * len(self.solver.population))
        self.run.ledger.workers = count_workers(given.get("workers"))

    def solve(self) -> OptimizeResult:
        solver, run = self.solver, self.run
        self._callback, solver.callback = solver.callback, self._after_generation
        self._trials_left = solver.maxiter * len(solver.population)
        if run.plan.owns_convergence and not self._has_own_rule:
            solver.atol = -math.inf
        with solver, run:
            self.resume(self.subject(), self._given.get("rng"))
            if run.is_active:
                result = self._steered()
            else:
                self.is_polishing = not solver.maxiter
                result = solver.solve()
                self._note_end()
        result = self._in_user_sign(result)
        if result.get("jac") is not None and "constr" not in result:  # Or it is the constraints'.
            result.jac = run.sign * result.jac
            run.ledger.is_stationary = bool(np.all(np.abs(result.jac) <= _NO_SLOPE))
        result.runwatch = run.report()
        return result

    def subject(self) -> dict[str, Any]:
        return {"the objective": self._given["func"], "args": self._given.get("args", ())}

    def mirror(self, population: Population) -> str | None:
        solver = self.solver
        if solver.disp:
            print(f"runwatch step {self.run.run.generations}: f(x)= {self.run.ledger.lowest}")
        if not self._converged_once and np.isfinite(values := population.values).all():
            self._converged_once = bool(values.std() <= solver.tol * abs(values.mean()))
        if not self._callback and solver.atol == -math.inf:
            self._unloaded = population
            return None
        self.load(population)
        result = solver._result(message="in progress")
        result.convergence = solver.tol / (solver.convergence + sys.float_info.epsilon)
        if self._call_back(result) is None and solver.converged():
            self._rule = _TOL_RULE
        return self._rule

    def _steered(self) -> OptimizeResult:
        """The polish is a call of its own, since the best point may lie outside the population."""
        solver, run = self.solver, self.run
        polish, solver.polish, polished = solver.polish, False, {}
        size = run.open(len(solver.population), isinstance(self._given.get("init", ""), str))
        if size < len(solver.population):
            self.place(self.positions[:size])
        with suppress(OutOfEvaluations):
            if Action.REFINE in run.plan.actions:  # scipy itself never shows its first population.
                self._generations(0)
                run.step()
                if not self._rule and run.ledger.is_steered and not run.executor.population:
                    self._call_back(solver._result(message="in progress"))
            if self._trials_left and not (run.done or self._rule):
                self._generations(sys.maxsize)
            elif not run.ledger.evaluations:
                self._generations(0)
        self._note_end()
        if self._unloaded and run.executor.population:
            self.load(self._unloaded)
        self.lead_with_best()
        scipys_result = solver._result
        solver._result = lambda **fields: self.with_best(scipys_result(**fields))
        is_worthwhile = run.ledger.violation == 0 or solver.constraints
        if is_worthwhile and run.ending.reason is not Reason.LIMIT:
            solver.polish, self.is_polishing = polish, True
            run.ledger.lift_host_budget()  # scipy's own polish comes on top of it too.
            with suppress(OutOfEvaluations):
                polished = self._generations(0)
            self.lead_with_best()
        result = solver._result(nit=run.run.generations)
        result.update({"jac": polished["jac"]} if "jac" in polished else {}, nfev=self.calls)
        if solver.constraints:
            result.constr = [each.violation(result.x) for each in solver._wrapped_constraints]
            result.maxcv = result.constr_violation = np.concatenate(result.constr).max()
        self._converged_once |= "jac" in polished and run.ledger.is_steered
        result.success, result.message = self._status(result.get("maxcv"))
        return result

    def _generations(self, count: int) -> OptimizeResult:
        self.solver.maxiter = count
        return self.solver.solve()

    def _status(self, violation: float | None) -> tuple[bool, str]:
        """Never worse than the bare host's, though runwatch has overruled its rule."""
        run, (reason, message) = self.run, self.run.ending
        if violation:
            return False, f"The solution does not satisfy the constraints, MAXCV = {violation}"
        if self._rule == _CALLBACK:
            return False, "callback function requested stop early"
        if self._rule and not run.stopped:
            return True, _status_message["success"]
        if reason is Reason.BUDGET and not (self._converged_once or run.has_found_an_optimum):
            return False, f"runwatch: {message}" if run.stopped else _status_message["maxiter"]
        return run.ledger.best_x is not None, f"runwatch: {message}"

    def _after_generation(self, result: OptimizeResult) -> bool:
        solver, run = self.solver, self.run
        self._trials_left -= len(solver.population)
        self._converged_once |= bool(result.convergence >= 1)
        has_converged = solver.converged()
        run.step()
        if self._rule is None and self._call_back(result) is None and has_converged:
            self._rule = _TOL_RULE
        self.is_polishing = bool(
            self._rule or run.done or self._trials_left < len(solver.population)
        )
        return self._rule == _CALLBACK or (run.is_active and self.is_polishing)

    def _call_back(self, result: OptimizeResult) -> str | None:
        if self._callback is None:
            return None
        result.update(nit=self.run.run.generations, nfev=self.calls)
        result.setdefault("convergence", 0.0)
        with suppress(StopIteration):
            if not self._callback(self._in_user_sign(self.with_best(result))):
                return None
        self._rule = _CALLBACK
        return self._rule

    def _note_end(self) -> None:
        if self._rule:
            self.run.ended_by(self._rule)
        self.run.budget_spent()

    def _in_user_sign(self, result: OptimizeResult) -> OptimizeResult:
        if self.run.sign == 1:
            return result
        negated = {name: -result[name] for name in ("fun", "population_energies")}
        return OptimizeResult(result, **negated)


ADAPTERS = [
    declare(
        "scipy's differential_evolution",
        lambda optimizer: optimizer is differential_evolution,
        Call,
        Function,
        constraints=True,
        resumes=True,
        oldest=("scipy", "1.18"),
    )
]
