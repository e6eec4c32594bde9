"""pycma's ask, tell and stop, which all its loops are made of. Runwatch's points take that way."""

import inspect
import math
import os
from contextlib import ExitStack
from typing import Any

import cma
import numpy as np

from runwatch.adapters._cma_strategy import StrategyDriver, penalty_behind, unpenalised
from runwatch.hosts import (
    Array,
    HostedRun,
    Population,
    Reason,
    UnsupportedError,
    Watcher,
    saved,
    temporarily,
)

_LOOP = "optimize", "ask", "ask_and_eval", "tell2", "stop", "disp"  # `tell` calls `tell2`.


@saved
class Strategy(StrategyDriver):
    methods = (*_LOOP, "feed_for_resume", "set_popsize")

    def __init__(self, optimizer: Any, watcher: Watcher) -> None:
        super().__init__(optimizer, watcher)
        self.penalty: Any = None
        """The objective, if it is a `ConstrainedFitnessAL`."""
        self._knows_objective = False
        self._waiting: list[tuple[int, Array]] = []
        self._asked: list[tuple[int, Array]] = []
        self._is_sidelined = False
        """Whether the strategy has nothing new to show, as the latest points were runwatch's."""
        self._limit = math.inf

    def optimize(self, *args: Any, **kwargs: Any) -> Any:
        """A call's limits are the budget if it begins the run. Later calls are pieces of it."""
        es, optimize = self.optimizer, self.original("optimize")
        call = inspect.signature(optimize).bind(*args, **kwargs)
        given = call.arguments
        by_iterations = (given.get("iterations") or math.inf) * es.popsize
        limit = min(given.get("maxfun") or math.inf, by_iterations)
        self._limit = math.inf if self.monitor else limit
        if self.watcher.plan.steers:  # Runwatch's batches are no iterations.
            given.update(iterations=None, maxfun=limit)
        objective, holder, name = given["objective_fct"], given, "objective_fct"
        if isinstance(objective, cma.ConstrainedFitnessAL):  # It learns from every call.
            self.see_through(objective)
            holder, name = vars(objective), "fun"
        run, jobs = self._current(), given.get("n_jobs", 0)
        run.ledger.workers = (os.cpu_count() if jobs in (-1, None) else jobs) or 1
        if jobs != 0:
            run.refuse_resume("n_jobs in pycma's optimize", "Use fmin2 with parallel_objective.")
        run.reopen()
        self._met, own = {}, holder[name]
        with run, ExitStack() as undo:
            undo.callback(holder.update, {name: own})
            subject = {"the objective": own, "args": given.get("args")}
            holder[name] = run.resuming(own, subject, seed=es.opts["seed"])
            if self._has_room(run):
                optimize(*call.args, **call.kwargs)
            self._conclude(run, "pycma's optimize")
        if run.ending.reason is Reason.BUDGET and run.ledger.budget == self._limit:
            self.favour_best(run)
            run.reopen()  # Only the call is over, so `stop` must not say that the run is.
            run.budget_spent()
        return es

    def ask(self, number: int | None = None, *args: Any, **kwargs: Any) -> list:
        run, ask = self.monitor or self._current(), self.original("ask")
        run.check_ask()
        if run.done and not run.stopped:
            self._limit, self._met = math.inf, {}
            run.reopen()
            self._waiting = self._waiting or self._current().requests()
        if number is None and self._asked:  # They were never told, as after Ctrl-C.
            self._waiting, self._asked = self._asked + self._waiting, []
        if not self._waiting or args or kwargs:
            return ask(number, *args, **kwargs)
        most = number or max(self.optimizer.popsize, run.ledger.workers)
        requests, self._waiting = self._waiting[:most], self._waiting[most:]
        self._asked += requests
        points = [point for _, point in requests]
        return points + ask(number - len(points)) if number and number > len(points) else points

    def ask_and_eval(self, func: Any, args: tuple = (), *more: Any, **options: Any) -> tuple:
        if not (self._waiting or self._asked):
            return self.original("ask_and_eval")(func, args, *more, **options)
        points = self.ask(options.get("number"))
        if options.get("parallel_mode"):
            return points, func(points, *args)
        return points, [func(point, *args) for point in points]

    def tell2(
        self, solutions: Any, function_values: Any, constraints_values: Any = None, **kwargs: Any
    ) -> None:
        es, run = self.optimizer, self.monitor or self._current()
        told, points = np.array(function_values, dtype=float).ravel(), np.array(solutions, float)
        values, constraints = self._count(run, told, points, constraints_values)
        self._is_sidelined = bool(self._asked)
        if self._asked:
            self._answer(run, points, values, constraints)
        else:
            if run.is_active or run.sign < 0:  # pycma has its own way with NaN.
                mended = told if self.penalty else np.where(np.isnan(told), np.nan, values)
                function_values = mended.tolist()
            self.original("tell2")(solutions, function_values, constraints_values, **kwargs)
            self._told = Population(values, points, constraints)
            run.step(through_ask=True)
            self._waiting, self._is_sidelined = [], not es.countiter
        self._waiting = [] if run.done else self._waiting or run.requests()
        if run.ledger.is_steered:
            es.logger.modulo = 0 if self._is_sidelined else es.opts["verb_log"]

    def stop(self, check: bool = True, ignore_list: Any = (), *args: Any, **kwargs: Any) -> Any:
        es, run = self.optimizer, self._current()
        if run.is_active and es.best.evals is None:
            es.best.evals = 0  # pycma's stagnation test fails on a long run with no finite value.
        is_away = bool(self._is_sidelined or self._waiting)
        rules = {} if is_away else self.original("stop")(check, ignore_list, *args, **kwargs)
        if not isinstance(rules, dict):
            return rules
        rules = self.in_force(run, rules) if rules else rules
        if run.ledger.is_steered:
            rules = self.over_whole_run(run, rules, asks_callback=check and is_away)
            rules = {rule: value for rule, value in rules.items() if rule not in ignore_list}
        if not (rules or run.done):
            self._has_room(run)
        if run.stopped:
            rules = {**rules, "runwatch": str(run.ending.reason)}
        if not rules:
            return rules
        self.favour_best(run)
        return self._ended(run, rules)

    def disp(self, *args: Any, **kwargs: Any) -> Any:
        return self.optimizer if self._is_sidelined else self.original("disp")(*args, **kwargs)

    def feed_for_resume(self, *args: Any, **kwargs: Any) -> None:
        """An earlier run's generations are pycma's alone, like those from before `watch`."""
        es, (iterations, evaluations, size) = self.optimizer, self._before
        iterations, evaluations = iterations - es.countiter, evaluations - es.countevals
        with temporarily(es, ask=self.original("ask"), tell2=self.original("tell2")):
            self.original("feed_for_resume")(*args, **kwargs)
        self._before = iterations + es.countiter, evaluations + es.countevals, size

    def set_popsize(self, *args: Any, **kwargs: Any) -> None:
        """As many iterations are left as before, at the new size."""
        self.original("set_popsize")(*args, **kwargs)
        (iterations, evaluations, old), new = self._before, self.optimizer.popsize
        spent = self.monitor.ledger.evaluations if self.monitor else 0
        self._before = iterations + spent / old - spent / new, evaluations, new

    def see_through(self, penalty: Any) -> None:
        if penalty and self.watcher.options.maximize:
            raise UnsupportedError(
                "A ConstrainedFitnessAL only minimises here: negate the function inside it."
            )
        self.penalty, self._knows_objective = penalty, True

    def look_behind(self, told: Any) -> None:
        self.see_through(penalty_behind(told))
        if self.penalty and self.monitor:
            advice = "Pass the ConstrainedFitnessAL itself."
            self.monitor.refuse_resume("a function that hides a ConstrainedFitnessAL", advice)

    def __getstate__(self) -> dict[str, Any]:
        # The objective need not pickle, and the job that carries on has its own.
        return vars(self) | {"penalty": None, "_knows_objective": False}

    def _current(self) -> HostedRun:
        """The run, with the budget that pycma's options give it now."""
        run = self.monitor or self.watcher.start(driver=self)
        run.follow(self._budget())
        if self.monitor is None:
            run.open(self.optimizer.popsize)
            self.monitor = run
        return run

    def _budget(self) -> float | None:
        opts, (iterations, evaluations, size) = self.optimizer.opts, self._before
        most = opts["maxiter"]
        by_iterations = round((math.ceil(most) - iterations) * size) if most < math.inf else most
        return max(min(by_iterations, opts["maxfevals"] - evaluations, self._limit), 0)

    def _has_room(self, run: HostedRun) -> bool:
        return run.admits(len(self._waiting) or self.optimizer.popsize)

    def _count(self, run: HostedRun, told: Array, points: Array, constraints: Any) -> tuple:
        """The objective's values as pycma would minimise them, and those of the constraints."""
        if not self._knows_objective:
            self.look_behind(told)
        if self.penalty:
            told, constraints = unpenalised(self.penalty, told)
        return run.count_all(told, points, constraints), constraints

    def _answer(self, run: HostedRun, points: Array, values: Array, constraints: Any) -> None:
        """Points may come back in another order, or repaired and in their place."""
        es, asked, self._asked = self.optimizer, self._asked, []
        if len(points) > len(asked):  # This loop fills every batch up, so ours should too.
            run.ledger.workers = max(run.ledger.workers, len(points))
        rows = {point.tobytes(): row for row, point in enumerate(points)}
        for place, (ticket, point) in enumerate(asked):
            if (row := rows.get(point.tobytes(), place)) < len(points):
                run.answer(ticket, values[row], None if constraints is None else constraints[row])
            else:
                run.answer(ticket, math.inf)
        es.countevals += len(points)
        if constraints is None:
            es.best.update(points, None, values, es.countevals)
        elif self.penalty:
            self.penalty._reset_arrays()  # It should learn from pycma's samples only.
        elif hasattr(es, "best_feasible"):
            for point, value, own in zip(points, values, constraints, strict=True):
                es.best_feasible.update(value, own, np.zeros(len(own)), point)

    def _ended(self, run: HostedRun, rules: dict) -> dict:
        self._conclude(run, f"pycma's {' and '.join(rules)}")
        return rules

    def _conclude(self, run: HostedRun, rule: str) -> None:
        """pycma's result should hold the best feasible point of the whole run."""
        es, ledger = self.optimizer, run.ledger
        run.ended_by(rule)
        is_behind = ledger.lowest < es.best.f or self._told.violation is not None
        if run.is_active and ledger.violation == 0 and is_behind:
            es.best.x, es.best.f, es.best.x_geno = ledger.best_x.copy(), ledger.lowest, None
