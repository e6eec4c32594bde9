"""A mealpy model's agents: read them, make them, and count their evaluations in any mode."""

import math
from typing import Any, ClassVar

import mealpy
import numpy as np
from mealpy.utils.agent import Agent
from mealpy.utils.constraints import FeasibilityMixin
from mealpy.utils.target import Target

from runwatch.hosts import Array, Hook, HostedRun, Population, Space, UnsupportedError, temporarily

_CHOICES = mealpy.StringVar | mealpy.SequenceVar | mealpy.BinaryVar | mealpy.BoolVar
_OPAQUE = mealpy.PermutationVar | mealpy.TransferBinaryVar | mealpy.TransferBoolVar
_COUNTED = ("get_target", "generate_population", "update_target_for_population")


class CountedModel(Hook):
    methods: ClassVar[tuple[str, ...]] = _COUNTED
    run: HostedRun
    best: Any
    """The agent of the ledger's best point."""

    def get_target(self, solution: Array, counted: bool = True) -> Any:
        if self.monitor is None or self.run.done:  # Outside `solve`.
            return self.original("get_target")(solution, counted)
        self.run.reserve()
        return self._count(solution, self.original("get_target")(solution, counted))

    def generate_population(self, pop_size: int | None = None) -> list:
        size = self.optimizer.pop_size if pop_size is None else pop_size
        return self._batch("generate_population", size, size)

    def update_target_for_population(self, pop: list) -> list:
        return self._batch("update_target_for_population", pop, len(pop))

    def read(self) -> Population:
        agents = self.optimizer.pop
        if all(getattr(agent, "local_target", None) for agent in agents):  # Personal bests.
            members = [(agent.local_target.fitness, agent.local_solution) for agent in agents]
        else:
            members = [(agent.target.fitness, agent.solution) for agent in agents]
        return Population(*zip(*members, strict=True))

    def space(self) -> Space | None:
        problem = self.optimizer.problem
        kinds = [each for each in problem.bounds for _ in range(each.n_vars)]
        is_choice = np.array([isinstance(each, _CHOICES) for each in kinds])
        is_whole = is_choice | [isinstance(each, mealpy.IntegerVar) for each in kinds]
        is_known = is_whole | [isinstance(each, mealpy.FloatVar) for each in kinds]
        if not is_known.all() or any(isinstance(each, _OPAQUE) for each in problem.bounds):
            return None
        return Space(problem.lb, problem.ub, whole=is_whole, categorical=is_choice)

    def evaluate(self, points: Array) -> tuple[list[float], None]:
        return [agent.target.fitness for agent in self.evaluated(points)], None

    def evaluated(self, points: Array) -> list:
        model = self.optimizer
        # mealpy starts a pool for each batch, which a single point is not worth.
        is_pooled = model.mode in model.PARALLEL_MODES and len(points) > 1
        if not self.run.run.space.is_plain:  # type: ignore[union-attr]
            points = map(model.problem.correct_solution, points)
        if is_pooled:
            return self.update_target_for_population([Agent(x) for x in points])
        return [Agent(x, self.get_target(x)) for x in points]

    def member(self, evaluated: Any, speed: float) -> Any:
        """The model's own kind of agent, without a second evaluation."""
        with temporarily(self.optimizer, get_target=lambda *_: evaluated.target):
            agent = self.optimizer.generate_agent(evaluated.solution)
        if hasattr(agent, "velocity"):
            agent.velocity = speed * agent.velocity
        return agent

    def bare_agent(self, solution: Array, target: Any) -> Any:
        """One that the model can rank, though it cannot evolve it."""
        model, agent = self.optimizer, Agent(solution, target)
        return model._finalize_agent(agent) if isinstance(model, FeasibilityMixin) else agent

    def refuse_constraints(self) -> None:
        model = self.optimizer
        if isinstance(model, FeasibilityMixin) and getattr(model.problem, "constraints", None):
            raise UnsupportedError(
                "runwatch does not follow constraints in mealpy. Add a penalty to the objective."
            )

    def _batch(self, method: str, argument: Any, size: int) -> list:
        """Workers get the bare model, and their results are counted here."""
        model = self.optimizer
        if model.mode not in model.PARALLEL_MODES or self.monitor is None or self.run.done:
            return self.original(method)(argument)
        self.run.reserve(size)
        with temporarily(
            model, runwatch=None, **{name: self.original(name) for name in self.methods}
        ):
            agents = getattr(model, method)(argument)
        for agent in agents:
            agent.target = self._count(agent.solution, agent.target)
        return agents

    def _count(self, solution: Array, target: Any) -> Any:
        problem, ledger = self.optimizer.problem, self.run.ledger
        if len(target.objectives) > 1 and problem.obj_weights is None:
            raise UnsupportedError("runwatch follows one objective: give the problem obj_weights.")
        fitness, outside, before = float(target.fitness), 0.0, ledger.best_x
        if ledger.violation or ledger.signed(fitness) < ledger.lowest:
            # Some optimizers evaluate points beyond the bounds.
            outside = float(np.abs(solution - np.clip(solution, problem.lb, problem.ub)).sum())
        value = self.run.count(fitness, solution, outside)
        if ledger.best_x is not before:
            self.best = self.bare_agent(ledger.best_x.copy(), target)
        return Target(value) if math.isinf(value) and value != fitness else target
