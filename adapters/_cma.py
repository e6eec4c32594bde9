"""pycma: `CMAEvolutionStrategy`, and `fmin`, `fmin2` and `fmin_con2`, which build such."""

import inspect
import math
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from operator import itemgetter
from typing import Any

import cma

from runwatch.adapters._cma_loop import Strategy
from runwatch.adapters._cma_strategy import unpenalised
from runwatch.hosts import (
    Action,
    Array,
    HostedRun,
    Negated,
    Reason,
    WatchedFunction,
    Watcher,
    declare,
    saved,
    temporarily,
)


@saved
class Minimizer(WatchedFunction):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        function = self.__wrapped__
        is_fmin = function is cma.fmin
        # fmin takes the arguments of fmin2, though its signature does not name them.
        call = inspect.signature(cma.fmin2 if is_fmin else function).bind(*args, **kwargs)
        given = dict(call.arguments)
        given |= given.pop("kwargs_fmin", {})
        if not (given["objective_function"] or given.get("parallel_objective")):
            return function(*args, **kwargs)  # That asks for the default options.
        result, run = Call(self.runwatch, given).minimize(function)
        if is_fmin:
            best = result[-2].best
            return best.x, run.sign * best.f, best.evals, *result[3:]
        is_better = run.is_active and run.ledger.violation == 0
        return run.ledger.best_x.copy() if is_better else result[0], result[1]


@saved
class Call(Strategy):
    """One call. It moves on from strategy to strategy as pycma makes its own restarts."""

    def __init__(self, watcher: Watcher, given: dict[str, Any]) -> None:
        super().__init__(None, watcher)
        self.monitor = self.run = watcher.start(driver=self)
        self.given: dict[str, Any] | None = given
        """None once the call is over, and the strategy is watched like any other."""
        self._searches = 0

    def minimize(self, function: Callable) -> tuple[Any, HostedRun]:
        assert self.given is not None
        run, given = self.run, dict(self.given)
        own = given.get("init_callback") or []
        given["init_callback"] = [self._attach, *([own] if callable(own) else own)]
        if run.sign < 0 and given.get("gradf"):
            given["gradf"] = Negated(given["gradf"])
        objective, parallel = given["objective_function"], given.get("parallel_objective")
        if isinstance(objective, cma.ConstrainedFitnessAL):
            self.penalty, objective = objective, objective.fun
        subject = {"the objective": objective, "parallel_objective": parallel}
        subject["args"], seed = given.get("args"), (given.get("options") or {}).get("seed", 0)
        objective = run.resuming(objective, subject, seed=seed)
        if parallel:
            given["parallel_objective"] = Counted(run.remembered(parallel), self, is_batch=True)
            run.ledger.workers = getattr(parallel, "processes", None) or 1
        with run, ExitStack() as undo:
            undo.callback(vars(self).update, given=None, _knows_objective=False)
            if self.penalty:
                undo.enter_context(temporarily(self.penalty, fun=Counted(objective, self)))
            elif objective:
                given["objective_function"] = Counted(objective, self)
            result = function(**given)
            self._conclude(run, f"pycma's {' and '.join(self.optimizer.stop(check=False))}")
        return result, run

    def violation(self) -> float:
        """Of the point that is being evaluated. pycma calls `constraints=` only afterwards."""
        if self.penalty:
            return sum(max(value, 0.0) for value in self.penalty.G[-1])
        return math.inf if self.given and self.given.get("constraints") else 0.0

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"given": None}

    def _attach(self, es: Any) -> None:
        assert self.given is not None
        self.optimizer, self._searches = es, self._searches + 1
        self._waiting, self._is_sidelined = [], False
        if isinstance(es.objective_function, cma.ConstrainedFitnessAL):
            self.penalty = es.objective_function
        self.install(None if self.given["x0"] is es else self.given.get("options") or {})
        self._before = es.countiter, es.countevals - self.run.ledger.evaluations, es.popsize
        self._current()
        if self._searches == 1:
            self.run.open(es.popsize)

    def _current(self) -> HostedRun:
        self.run.in_search(self._searches, outlives_a_stop=True)
        return super()._current()

    def _budget(self) -> float | None:
        """With restarts, `maxiter` bounds each search and not the run."""
        if self.given is None and self._searches > 1:
            return self.run.ledger.host_budget
        if not (restarts := self.given and self.given.get("restarts")):
            return super()._budget()
        most = restarts.get("maxfevals", math.inf) if isinstance(restarts, dict) else math.inf
        return min(self.optimizer.opts["maxfevals"] - self._before[1], most)

    def _count(self, run: HostedRun, told: Array, points: Array, constraints: Any) -> tuple:
        if self.given is None:
            return super()._count(run, told, points, constraints)
        if self.penalty:
            return unpenalised(self.penalty, told)
        if constraints is not None:
            run.offer_all(run.sign * told, points, constraints)
        return told, constraints

    def _ended(self, run: HostedRun, rules: dict) -> dict:
        """pycma goes on to the restarts that it was asked for, unless one of two keys says no."""
        if self.given is None:
            return super()._ended(run, rules)
        reason, ledger = run.ending.reason, run.ledger
        if run.stopped and reason is Reason.BUDGET:
            return {**rules, "maxfevals": ledger.budget}
        # Restart has weighed further searches already.
        is_settled = reason in (Reason.CONVERGED, Reason.STUCK)
        is_final = run.stopped and (not is_settled or Action.RESTART in run.plan.actions)
        if is_final or (ledger.is_steered and "timeout" in rules):
            return {**rules, "callback": "runwatch"}
        return rules


class Counted:
    """pycma evaluates points that `tell` never sees: its means, and failures that it draws anew."""

    def __init__(self, function: Callable, call: Call, is_batch: bool = False) -> None:
        self._function, self._call, self._is_batch = function, call, is_batch
        self._hides_penalty = False
        """Whether the function is a wrapper round a `ConstrainedFitnessAL`."""

    def __call__(self, x: Any, *args: Any) -> Any:
        call, size = self._call, len(x) if self._is_batch else 1
        if call.given is None:
            return self._function(x, *args)
        if not call.run.admits(size):  # pycma cannot be left in mid-generation.
            call.optimizer.countevals -= size
            return [math.inf] * size if self._is_batch else math.inf
        returned = self._function(x, *args)
        if self._is_batch:
            return list(map(self._count, returned, x, strict=False))
        return self._count(returned, x)

    def _count(self, value: Any, x: Array) -> Any:
        call, run = self._call, self._call.run
        if not (run.ledger.evaluations or call.penalty or self._is_batch):
            call.look_behind([value])
            self._hides_penalty = bool(call.penalty)
        own = call.penalty.F[-1] if self._hides_penalty else value
        for_host = run.count(math.nan if own is None else own, x, call.violation())
        is_untouched = self._hides_penalty or (run.sign > 0 and not run.is_active)
        # pycma has its own way with None and NaN.
        return value if is_untouched or value is None or value != value else for_host

    def __getattr__(self, name: str) -> Any:
        return getattr(self._function, name)

    def __reduce__(self) -> tuple:
        """A pickled strategy holds the user's own objective."""
        return itemgetter(0), ([self._function],)


_adapter = partial(declare, constraints=True, resumes=True, oldest=("cma", "4.4.4"))
ADAPTERS = [
    _adapter("pycma's CMAEvolutionStrategy", cma.CMAEvolutionStrategy, Strategy),
    _adapter("pycma's fmin", lambda function: function is cma.fmin, Call, Minimizer),
    _adapter("pycma's fmin2", lambda function: function is cma.fmin2, Call, Minimizer),
    _adapter("pycma's fmin_con2", lambda function: function is cma.fmin_con2, Call, Minimizer),
]
