"""Watch any single-objective algorithm of pymoo, through `minimize`, `next` or ask / tell."""

import copy
import math
import pickle
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from pymoo.algorithms.base.local import LocalSearch
from pymoo.algorithms.soo.nonconvex.cmaes import CMAES, SimpleCMAES
from pymoo.algorithms.soo.nonconvex.nelder import NelderAndMeadTermination
from pymoo.core.algorithm import Algorithm
from pymoo.core.individual import Individual
from pymoo.core.meta import Meta
from pymoo.core.population import Population as Individuals
from pymoo.core.problem import Problem
from pymoo.core.termination import TerminateIfAll
from pymoo.termination.default import DefaultSingleObjectiveTermination, DefaultTermination
from pymoo.termination.fmin import MinimumFunctionValueTermination
from pymoo.termination.max_eval import MaximumFunctionCallTermination
from pymoo.termination.max_gen import MaximumGenerationTermination

from runwatch.hosts import Array, Hook, HostedRun, Population, UnsupportedError, saved, temporarily

RULE = "pymoo's termination"
_CMA_RULES_OFF = {
    **dict.fromkeys(["tolfun", "tolfunhist", "tolx", "tolstagnation", "tolconditioncov"], 0),
    **dict.fromkeys(["tolflatfitness", "tolfacupx", "tolupsigma"], math.inf),
    "tolxstagnation": False,
}


@saved
class Watched(Hook):
    """`minimize` copies the algorithm and this hook with it, so each copy has its own run."""

    methods: ClassVar[tuple[str, ...]] = ("setup", "run", "infill", "advance", "result", "has_next")
    monitor: Any
    best: Any = None
    """The individual of the ledger's best point."""
    _known: list[Any]
    """Those of the latest infills that were evaluated before they were asked for."""
    _is_halted = False
    """Whether it was runwatch that made the termination say so."""

    def install(self) -> None:
        if type(self.optimizer)._infill is Algorithm._infill:
            raise UnsupportedError(
                f"{type(self.optimizer).__name__} has no ask and tell, so runwatch cannot see "
                "its evaluations. Wrap your function in runwatch.objective."
            )
        if self.optimizer.problem is not None:  # It was set up before it was watched.
            self._prepare(is_termination_given=False)
        super().install()

    def setup(self, problem: Any, *args: Any, **kwargs: Any) -> Any:
        algorithm = self.original("setup")(problem, *args, **kwargs)
        self._prepare("termination" in kwargs)
        self.monitor = self.best = None
        return algorithm

    def run(self) -> Any:
        run, problem = self._current(), self.optimizer.problem
        with temporarily(problem, elementwise_runner=None):  # A pool is no part of the problem.
            do = run.resuming(problem.do, {"problem": problem}, seed=self.optimizer.seed)
        is_mapped = problem.elementwise and type(problem).do is Problem.do
        runner = run.remembered_map(problem.elementwise_runner)
        hook = {"elementwise_runner": runner} if is_mapped else {"do": do}
        with run, temporarily(problem, **hook if run.memory else {}):
            return self.original("run")()

    def infill(self) -> Any:
        algorithm, run = self.optimizer, self._current()
        run.check_ask()
        if run.done and algorithm.has_next():  # The user has given it a longer termination.
            run.reopen()
            run.expect(self._budget())
        room = math.inf if run.done else run.ledger.room  # A loop may ignore `has_next`.
        infills = self._next_infills()
        members = _listed(infills)
        skips = algorithm.evaluator.skip_already_evaluated
        self._known = [member for member in members if skips and member.evaluated]
        if len(members) - len(self._known) > room:
            # pymoo cannot learn from part of a generation, so these only spend what is left.
            last = Individuals([m for m in members if m not in self._known][: int(room)])
            last.set("ticket", -1)
            return last
        return infills

    def advance(self, infills: Any = None, **kwargs: Any) -> Any:
        algorithm, run, members = self.optimizer, self._current(), _listed(infills)
        self._take_in(self._known, is_new=False)
        self._take_in([member for member in members if member not in self._known])
        if infills is not None and (not members or "ticket" in members[0].data):
            self._answer(members)
        else:
            self.align_generation()
            generation = algorithm.n_gen
            self._tell(infills, **kwargs)
            if algorithm.n_gen != generation:  # Some algorithms ask many times a generation.
                self._end_generation(generation)
        if run.ledger.room <= 0:
            run.budget_spent(stop=True)
        if run.done and algorithm.has_next():
            algorithm.termination.perc, self._is_halted = 1.0, True
            algorithm.finalize()
        return algorithm.opt if algorithm.has_next() else self.result()

    def has_next(self) -> bool:
        if self._is_halted and not self.done:  # A checkpoint goes on after a time limit.
            self.optimizer.termination.perc, self._is_halted = 0.0, False
        return self.original("has_next")()

    def result(self) -> Any:
        algorithm, run, opt = self.optimizer, self._current(), self.optimizer.opt
        if run.is_active and self.best and all(_rank(self.best) < _rank(m) for m in _listed(opt)):
            opt = Individuals(self.best)
        with temporarily(algorithm, opt=opt):
            result = self.original("result")()
        if run.sign < 0 and result.F is not None:
            result.F = -result.F
        result.runwatch = run
        return result

    def read(self) -> Population:
        members = _listed(self.optimizer.pop)
        return Population(values_of(members), self._positions(members), self._violations(members))

    def align_generation(self) -> None:
        """Once runwatch spends evaluations too, `n_gen` says how many generations they are worth.

        So limits and schedules that are written in generations keep their meaning.
        """
        if (ledger := self.monitor.ledger).is_steered:
            worth = max(ledger.evaluations - self._origin[1], 0) // self._cost
            self.optimizer.n_gen = self._origin[0] + int(worth)

    def __deepcopy__(self, memo: dict) -> Watched:
        self._refuse_if_wrapped()
        twin = memo[id(self)] = copy.copy(self)
        is_snapshot = self.optimizer.history is None  # `save_history` needs no copy of the run.
        copied = {"optimizer": self.optimizer} if is_snapshot else vars(self)
        vars(twin).update(copy.deepcopy(copied, memo))
        return twin

    def _refuse_if_wrapped(self) -> None:
        """A wrapper shares the algorithm's attributes, so these hooks would bypass it."""
        if "__super__" in vars(self.optimizer) and not isinstance(self.optimizer, Meta):
            raise UnsupportedError("Watch the outer algorithm, and not the one that it wraps.")

    def _prepare(self, is_termination_given: bool) -> None:
        algorithm, rule = self.optimizer, self.optimizer.termination
        if (count := algorithm.problem.n_obj) != 1:
            raise UnsupportedError(f"runwatch follows one objective, and this problem has {count}.")
        self._refuse_if_wrapped()
        if self.watcher.options.maximize and rules_of(rule, MinimumFunctionValueTermination):
            raise UnsupportedError('"fmin" cannot follow a maximum. Pass Limit(target=...).')
        gives_way = self.watcher.plan.owns_convergence
        self._may_overrule = gives_way and not is_termination_given and _is_default(rule)
        if self._may_overrule and isinstance(rule, DefaultTermination):
            rule.criteria, self._may_overrule = [rule.max_gen, rule.max_evals], False
        if gives_way and isinstance(algorithm, SimpleCMAES):
            algorithm.opts = _CMA_RULES_OFF | algorithm.opts
        if gives_way and isinstance(algorithm, CMAES) and not algorithm.restarts:
            defaults, options = CMAES().options, algorithm.options
            given = {n: options[n] for n in _CMA_RULES_OFF if options.get(n) != defaults.get(n)}
            options |= _CMA_RULES_OFF | given

    def _current(self) -> HostedRun:
        if self.monitor is None:
            algorithm, self.monitor = self.optimizer, self.watcher.start(driver=self)
            self._known = []
            self._spent_before = algorithm.evaluator.n_eval
            self._origin = max((algorithm.n_gen or 0) - 1, 0), 0
            """A generation, and the evaluations at its end, from which the budget is reckoned."""
            self._cost: float = self._planned_cost() or 1
            if algorithm.is_initialized:
                self._take_in(_listed(Individuals.merge(algorithm.pop, algorithm.opt)), False)
        return self.monitor

    def _next_infills(self) -> Any:
        infills = self.original("infill")()
        if not self.optimizer.is_initialized:
            members = _listed(infills)
            self._origin = 1, sum(not member.evaluated for member in members)
            self._cost = self._planned_cost() or len(members)
            self.monitor.expect(self._budget())
            return self._open(infills)
        return infills

    def _open(self, infills: Any) -> Any:
        self.monitor.open(self._origin[1])
        return infills

    def _tell(self, infills: Any, **kwargs: Any) -> None:
        self.original("advance")(infills, **kwargs)

    def _answer(self, members: list[Any]) -> None:
        """Take the results of points that were not the algorithm's own generation."""

    def _end_generation(self, generation: int) -> None:
        run, rule = self.monitor, self.optimizer.termination
        if not run.ledger.is_steered and generation > self._origin[0]:
            spent = run.ledger.evaluations - self._origin[1]
            self._cost = spent / (generation - self._origin[0]) or 1
        run.expect(self._budget())
        if rule.has_terminated():
            if self._may_overrule and not rule.force_termination and run.overrules():
                rule.perc = 0.0
            else:
                run.ended_by(RULE)
        run.step(through_ask=True)

    def _take_in(self, members: list[Any], is_new: bool = True) -> None:
        """Count them, and give them the values that pymoo should minimise."""
        if not members:
            return
        run, ledger = self.monitor, self.monitor.ledger
        values, violations = values_of(members), self._violations(members)
        record = ledger.violation, ledger.lowest
        if not is_new:
            values[["is_negated" in member.data for member in members]] *= -1
        enter = run.count_all if is_new else run.offer_all
        for_host = enter(values, [member.X for member in members], violations)
        for row in np.flatnonzero((for_host != values) & run.is_active | (run.sign < 0)).tolist():
            members[row].F = for_host[row : row + 1].copy()
            members[row].data |= {"is_negated": True} if run.sign < 0 else {}
        if record != (record := (ledger.violation, ledger.lowest)):
            leaders = (members[row] for row in np.flatnonzero(for_host == ledger.lowest))
            self.best = copy.copy(min(leaders, key=_rank))
            self.best.F = self.best.F.copy()  # CMAES overwrites that of an infeasible point.

    def _positions(self, members: list[Any]) -> Array | None:
        positions = np.array([member.X for member in members])
        return positions if positions.dtype.kind in "fiub" and positions.ndim == 2 else None

    def _violations(self, members: list[Any]) -> list[float] | None:
        has_constraints = self.optimizer.problem.has_constraints()
        return [_rank(member)[0] for member in members] if has_constraints else None

    def _planned_cost(self) -> int | None:
        """Of a generation after the first, where that is known before it is measured."""
        return None

    def _budget(self) -> float:
        rule = self.optimizer.termination
        generations = [r.n_max_gen for r in rules_of(rule, MaximumGenerationTermination)]
        evaluations = [r.n_max_evals for r in rules_of(rule, MaximumFunctionCallTermination)]
        last = min(filter(None, generations), default=math.inf)
        most = min(filter(None, evaluations), default=math.inf) - self._spent_before
        return min(round(self._origin[1] + self._cost * (last - self._origin[0]), 0), most)


def values_of(members: list[Any]) -> Array:
    return np.array([member.F.item() for member in members], dtype=float)


def rules_of(termination: Any, kind: Any) -> list[Any]:
    """Those of a kind, among the rules of which any one ends the run."""
    return [rule for rule in _alternatives(termination) if isinstance(rule, kind)]


def _alternatives(termination: Any) -> Iterator[Any]:
    yield termination
    if not isinstance(termination, TerminateIfAll):
        for inner in getattr(termination, "criteria", getattr(termination, "terminations", ())):
            yield from _alternatives(inner)


def _listed(infills: Any) -> list[Any]:
    if isinstance(infills, Individual):
        return [infills]
    return [] if infills is None else infills.tolist()


def _rank(member: Any) -> tuple[float, float]:
    return 0.0 if member.feas else float(member.cv), member.f


def _is_default(rule: Any) -> bool:
    usual = DefaultSingleObjectiveTermination(), NelderAndMeadTermination()
    alike = (each for each in (*usual, LocalSearch().termination) if type(each) is type(rule))
    return any(pickle.dumps(rule) == pickle.dumps(each) for each in alike)
