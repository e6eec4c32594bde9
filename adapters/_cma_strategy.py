"""Read, reseed and configure pycma's strategy, weigh its rules, and see through its penalties."""

import gc
import math
import sys
from functools import lru_cache
from typing import Any, ClassVar

import cma
import numpy as np

from runwatch.hosts import HostedRun, Population, Space, Start, TunableHook

_TOLERANCES = "tolfun", "tolfunhist", "tolfunrel", "tolx"
_CONVERGENCE_RULES = (
    *_TOLERANCES,
    *("tolflatfitness", "tolstagnation", "tolconditioncov", "tolxstagnation"),
    *("tolfacupx", "tolupsigma", "noeffectaxis", "noeffectcoord"),
)
_WORKABLE_STEPS = 1e-100, 1e100
"""Beyond these pycma's arithmetic soon fails, so its own rules apply again."""
_LASTING = "best", "countevals", "inputargs", "inopts", "logger"
"""What belongs to the whole run, and not to one search."""
_START_SIGMAS = 2
"""Along an unbounded variable, searches begin within this many steps of the user's start."""


class StrategyDriver(TunableHook):
    kind = "cma"
    tunable: ClassVar = {"sigma": "sigma"}
    _told = Population(())

    def install(self, options: Any = None) -> None:
        es, defaults = self.optimizer, cma.CMAOptions()
        given = (es.inopts if options is None else options).items()
        own = {defaults.corrected_key(name) for name, v in given if str(v) != defaults.get(name)}
        own |= {rule for rule in _TOLERANCES if es.opts[rule] != defaults.eval(rule)}
        self._defaults = {rule: es.opts.get(rule) for rule in _CONVERGENCE_RULES if rule not in own}
        self._before = es.countiter, es.countevals, es.popsize
        self._met: dict[str, float] = {}
        """The rules that a population of runwatch's has met."""
        super().install()

    def read(self) -> Population:
        return self._told

    def space(self) -> Space | None:
        es, opts = self.optimizer, self.optimizer.opts
        is_noisy = hasattr(es, "noise_handler") and es.noise_handler.maxevals
        screens = opts["is_feasible"] is not cma.options_parameters.is_feasible
        if opts["transformation"] or is_noisy or screens:
            return None
        count, bounds = es.N_pheno, es.boundary_handler.get_bounds
        lower, upper = np.array([bounds("lower", count), bounds("upper", count)], dtype=float)
        for index, value in (opts["fixed_variables"] or {}).items():
            lower[index] = upper[index] = value
        far = es.gp.pheno(es.mean0 + _START_SIGMAS * es.sigma0 * es.sigma_vec0)
        reach = np.abs(far - es.gp.pheno(es.mean0))
        start = np.where(np.isfinite(upper - lower), [lower, upper], [es.x0 - reach, es.x0 + reach])
        whole = np.zeros(count, dtype=bool)
        whole[list(opts.get("_pheno_integer_variables", opts["integer_variables"]))] = True
        return Space(lower, upper, whole=whole, start=(start[0], start[1]))

    def reseed(self, start: Start) -> int:
        """Build the strategy anew inside the object that the user holds."""
        es, opts = self.optimizer, self.optimizer.opts
        kept, values = {name: getattr(es, name) for name in _LASTING}, es.fit.fit
        centre = es.inputargs["x0"]
        if start.points is not None and not (callable(centre) and start.radius == 1):
            centre = start.points[0]
        size = max(start.size, es.popsize) if opts["CMA_mu"] else start.size
        # A seed of NaN lets the random stream run on, so one seed reproduces all searches.
        changes = {"seed": math.nan, "popsize": size, "popsize_factor": 1, "verb_disp": 0}
        options = cma.CMAOptions(dict(es.inopts)) | changes
        cma.CMAEvolutionStrategy.__init__(
            es, centre, start.radius * es.inputargs["sigma0"], options
        )
        es.opts.update({name: opts[name] for name in opts.versatile_options()})
        vars(es).update(kept)
        es.fit.fit = values  # The user's callbacks have yet to see the last generation.
        if penalty := getattr(es, "augmented_lagrangian", None):
            es.augmented_lagrangian = type(penalty)(es.N)
            es.augmented_lagrangian.logging = penalty.logging
        return es.popsize

    def mirror(self, population: Population) -> None:
        """The loop that asked for the points calls the user's callbacks, and `stop`."""
        opts = self.optimizer.opts
        for rule, members in ("tolfun", population.values), ("tolx", population.positions):
            applies = not self._gives_way(rule) and np.isfinite(members).all()
            if applies and np.ptp(members, axis=0).max() < opts[rule]:
                self._met[rule] = opts[rule]

    def in_force(self, run: HostedRun, rules: dict) -> dict:
        """Of the rules that have fired, those that runwatch does not overrule."""
        es, kept = self.optimizer, {k: v for k, v in rules.items() if not self._gives_way(k)}
        is_workable = _WORKABLE_STEPS[0] < es.sigma * es.D.max() < _WORKABLE_STEPS[1]
        return kept if is_workable and len(kept) < len(rules) and run.overrules() else rules

    def over_whole_run(self, run: HostedRun, rules: dict, asks_callback: bool) -> dict:
        """pycma's counts and its clock know only of its own generations in the latest search."""
        es, opts, ledger = self.optimizer, self.optimizer.opts, run.ledger
        rules = {**rules, **self._met}
        if es.popsize < self._before[2] and ledger.budget and not run.stopped:
            rules.pop("maxiter", None)
        if asks_callback and opts["termination_callback"]:
            es.callbackstop = cma.utilities.utils.ListOfCallables(opts["termination_callback"])(es)
        if any(es.callbackstop):
            rules["callback"] = es.callbackstop
        if ledger.lowest <= opts["ftarget"] and not ledger.violation:
            rules["ftarget"] = opts["ftarget"]
        if ledger.seconds > opts["timeout"]:
            rules["timeout"] = opts["timeout"]
        return rules

    def favour_best(self, run: HostedRun) -> None:
        """pycma's favourite solution is its mean, which knows only of the latest search."""
        es, ledger = self.optimizer, run.ledger
        if ledger.is_steered and run.run.space and ledger.violation == 0:
            es.mean = es.gp.geno(ledger.best_x.copy(), from_bounds=es.boundary_handler.inverse)

    def _gives_way(self, rule: str) -> bool:
        """A rule whose option was set or changed is the user's own."""
        is_default = self._defaults.get(rule, math.nan) == self.optimizer.opts.get(rule)
        return is_default and self.watcher.plan.owns_convergence


def penalty_behind(values: Any) -> Any:
    """The `ConstrainedFitnessAL` that has just returned these values, if one has.

    In a loop of the user's nothing leads from the strategy to the objective, so it is looked for.
    """
    if not _has_penalties(sys.getrefcount(cma.ConstrainedFitnessAL)):
        return None
    for found in _penalties():
        if len(found.F) >= len(values):
            last = found.F_plus_sum_al_G[-1]
            if math.isnan(last):
                last = found.find_feasible_aggregator(found.G[-1])
            if last == values[-1]:
                return found
    return None


def unpenalised(penalty: Any, values: Any) -> tuple[Any, Any]:
    """The objective's and the constraints' values, where the penalised ones shift as it learns."""
    count = len(values)
    if len(penalty.G) < count:
        return values, np.full((count, 1), np.inf)
    penalised = np.array(penalty.F_plus_sum_al_G[-count:], dtype=float).ravel()
    is_unknown = (penalised != values) & ~np.isnan(penalised)  # As after a point was drawn again.
    constraints = np.where(is_unknown[:, None], np.inf, penalty.G[-count:])
    return np.array(penalty.F[-count:], dtype=float).ravel(), constraints


def _penalties() -> list:
    kind = cma.ConstrainedFitnessAL
    kinds = kind, *kind.__subclasses__()
    return [found for found in gc.get_referrers(*kinds) if type(found) in kinds]


@lru_cache(maxsize=1)
def _has_penalties(references: int) -> bool:
    """Looking takes milliseconds. Each instance refers to its class, so a new one shows there."""
    return bool(cma.ConstrainedFitnessAL.__subclasses__() or _penalties())
