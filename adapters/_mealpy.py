"""mealpy's optimizers. Their own loop runs until runwatch first steers, and ours from then on."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, ClassVar

import mealpy
import numpy as np
from mealpy.utils.agent import Agent
from mealpy.utils.target import Target

from runwatch.adapters._mealpy_agents import CountedModel
from runwatch.hosts import (
    Kind,
    OutOfEvaluations,
    Population,
    Start,
    TunableHook,
    UnsupportedError,
    declare,
    saved,
    temporarily,
)

_STEPS = ("solve", "before_initialization", "before_main_loop", "check_termination")
_RENEWALS = ("set_parameters", "_new_with_parameters")
_TERMINATION = "mealpy's termination"


@saved
class AnyModel(CountedModel):
    methods = (*_STEPS, *_RENEWALS, *CountedModel.methods)
    _start: Start | None
    tunable: ClassVar[dict[str, str]] = {}

    @property
    def kind(self) -> Kind | None:
        return "scheduled" if _has_schedule(type(self.optimizer)) else None

    def solve(self, problem: Any = None, *args: Any, **kwargs: Any) -> Any:
        model = self.optimizer
        described = problem if isinstance(problem, dict) else getattr(problem, "__dict__", {})
        run = self.watcher.start(maximize=described.get("minmax") == "max", driver=self)
        self.monitor = self.run = run
        self.best, self._start, self._users_size = None, None, model.pop_size
        users_settings = {name: getattr(model, name) for name in self.tunable.values()}
        with run, temporarily(model, **users_settings):
            try:
                with self._resuming(problem, kwargs.get("seed", args[4:] or None)) as problem:
                    self.original("solve")(problem, *args, **kwargs)
            except OutOfEvaluations:
                with suppress(ValueError):  # It fails on a history that has no epoch.
                    model.track_optimize_process()
            finally:
                self._resize(self._users_size)
            run.ended_by(_TERMINATION)
        if run.is_active and self.best is not None:
            model.g_best = self.best
            model.history.list_global_best[-1:] = [self.best]
            model.history.list_global_best_fit[-1:] = [self.best.target.fitness]
        return model.g_best

    def set_parameters(self, parameters: Any) -> None:
        self.original("set_parameters")(parameters)
        self.install()  # It has replaced every attribute of the model.

    def _new_with_parameters(self, parameters: dict) -> Any:
        """`Tuner` and `Multitask` run such copies."""
        return self.attach(self.original("_new_with_parameters")(parameters), self.watcher)

    def check_termination(
        self, mode: str = "start", termination: Any = None, epoch: Any = None
    ) -> Any:
        model, run = self.optimizer, self.run
        is_finished = self.original("check_termination")(mode, termination, epoch)
        if mode == "start":
            self.refuse_constraints()
            self._epochs = min(model.epoch, _limit(model, "max_epoch"))
            if model.mode in model.PARALLEL_MODES:
                run.ledger.workers = model.n_workers
                advice = 'Its course depends on which worker ends first. Use "single" or "swarm".'
                run.refuse_resume(f'mealpy\'s mode "{model.mode}"', advice)
            return None
        if not run.run.generations or not run.ledger.is_steered:
            self._expect(self._epochs - epoch, (run.ledger.evaluations - self._opening) / epoch)
        if is_finished:
            run.ended_by(_TERMINATION)
        self._leader = model.g_best
        run.step()
        while run.ledger.is_steered and not run.done:
            self._steered_epoch()
        return is_finished or (run.done and run.is_active)

    def reseed(self, start: Start) -> int:
        """Many optimizers pair or group their members, so only the user's multiples are safe."""
        step = 1 if self.tunable else self._users_size
        with suppress(TypeError, ValueError):  # Its constructor may refuse the size.
            self._resize(max(start.size // step, 1) * step)
        self._start = start
        return self.optimizer.pop_size

    def mirror(self, population: Population) -> str | None:
        pairs = zip(population.positions, population.values.tolist(), strict=True)
        return self._end_epoch([self.bare_agent(x, Target(value)) for x, value in pairs])

    @contextmanager
    def _resuming(self, problem: Any, seed: Any) -> Iterator[Any]:
        if self.run.memory and isinstance(problem, mealpy.Problem):
            with temporarily(problem, obj_func=self.run.resuming(problem.obj_func, seed=seed)):
                yield problem
        elif self.run.memory:
            yield problem | {"obj_func": self.run.resuming(problem["obj_func"], seed=seed)}
        else:
            yield problem

    def _expect(self, epochs: float, cost: float) -> None:
        """The budget is what the user's own population would spend in their epochs."""
        model, spent = self.optimizer, self.run.ledger.evaluations
        budget = round((spent + epochs * cost) * self._users_size / model.pop_size)
        self.run.expect(max(min(budget, _limit(model, "max_fe")), spent))
        self._clock = time.perf_counter()

    def before_initialization(self, starting_solutions: Any = None) -> None:
        model, may_shrink = self.optimizer, bool(self.tunable) and starting_solutions is None
        self._users_size = self._users_size or model.pop_size  # Some take it from the problem.
        self._expect(self._epochs + 1, model.pop_size)
        model.pop_size = self.run.open(model.pop_size, may_shrink)
        self.original("before_initialization")(starting_solutions)

    def before_main_loop(self) -> None:
        self.original("before_main_loop")()
        self._opening = self.run.ledger.evaluations

    def _resize(self, size: int) -> None:
        """With all that the constructor derives from the size."""
        model = self.optimizer
        if size not in (None, model.pop_size) and "pop_size" in model.parameters:
            twin = vars(type(model)(**model.parameters | {"pop_size": size}))
            derived = twin.keys() - vars(mealpy.Optimizer()).keys() - model.parameters.keys()
            vars(model).update({name: twin[name] for name in derived}, pop_size=size)

    def _steered_epoch(self) -> None:
        model, run = self.optimizer, self.run
        if start := self._start:
            self._start = None
            self._begin_search(start)
        else:
            model.g_best = self._leader  # The best of the whole run would pull this search to it.
            model.evolve(max(math.ceil(self._epochs * run.progress(model.pop_size)), 1))
        ranked, _ = model.get_sorted_population(model.pop, model.problem.minmax)
        model.pop = ranked if model.sort_flag else model.pop
        self._leader = model.get_better_agent(ranked[0], model.g_best, model.problem.minmax)
        if rule := self._end_epoch(model.pop):
            run.ended_by(rule)
        run.step()

    def _begin_search(self, start: Start) -> None:
        """As `solve` begins, but the history, the clock and the counts go on."""
        model = self.optimizer
        model.pop = model.g_best = model.g_worst = None
        model.initialize_variables()
        if start.points is not None:
            points = np.resize(start.points, (model.pop_size, model.problem.n_dims))
            model.pop = [self.member(agent, start.radius) for agent in self.evaluated(points)]
        history = model.history
        with temporarily(history, **vars(history)):
            model.initialization()
            model.after_initialization()
            model.before_main_loop()
        model.pop = model.pop or [model.g_best]  # Tabu search begins with no members.

    def _end_epoch(self, agents: list) -> str | None:
        model, ledger, began = self.optimizer, self.run.ledger, self._clock
        self._clock, epoch = time.perf_counter(), len(model.history.list_epoch_time) + 1
        model.update_global_best_agent(agents)
        model.history.list_global_best[-1] = self.best or model.history.list_global_best[-1]
        model.track_optimize_step(agents, epoch, self._clock - began)
        # The budget stands in for `max_epoch`, since epochs no longer cost what they did.
        nominal = self._epochs * ledger.evaluations // (ledger.budget or 1)
        return _TERMINATION if self.original("check_termination")("end", None, nominal) else None


@saved
class Evolution(AnyModel, TunableHook):
    """It keeps nothing beside its members, so it takes any others, and any number of them."""

    kind: Kind = "de"
    tunable: ClassVar = {"F": "wf", "CR": "cr"}

    def load(self, population: Population) -> None:
        model, pairs = self.optimizer, zip(population.positions, population.values, strict=True)
        model.pop = [self.member(Agent(x, Target(value)), 0) for x, value in pairs]
        model.pop_size, self._start = len(model.pop), None
        self._leader, _ = model.get_best_agent(model.pop, model.problem.minmax)


@saved
class Swarm(Evolution):
    kind: Kind = "swarm"
    tunable: ClassVar = {"w": "w", "c1": "c1", "c2": "c2"}


def _limit(model: Any, name: str) -> float:
    return getattr(model.termination, name, None) or math.inf


def _has_schedule(kind: type) -> bool:
    """Whether it looks at its number of epochs while it runs."""
    own = (vars(each) for each in kind.__mro__[: kind.__mro__.index(mealpy.Optimizer)])
    methods = (value for found in own for name, value in found.items() if name != "__init__")
    return any("epoch" in each.__code__.co_names for each in methods if hasattr(each, "__code__"))


def _has_one_task(model: Any) -> bool:
    if isinstance(model, mealpy.MFEA.OriginalMFEA):
        raise UnsupportedError(
            f"mealpy's {type(model).__name__} solves several tasks at once; runwatch follows one."
        )
    return isinstance(model, mealpy.Optimizer)


_adapter = partial(declare, resumes=True, oldest=("mealpy", "3.2"))
ADAPTERS = [
    _adapter("mealpy's OriginalDE", lambda model: type(model) is mealpy.DE.OriginalDE, Evolution),
    _adapter("mealpy's OriginalPSO", lambda model: type(model) is mealpy.PSO.OriginalPSO, Swarm),
    _adapter("other mealpy optimizers", _has_one_task, AnyModel),
]
