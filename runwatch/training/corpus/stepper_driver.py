"""Watch and steer a stepper as any host is watched and steered."""

from dataclasses import replace
from typing import Unpack

from runwatch.common.types import Array, Settings
from runwatch.hosts import Adapter, Population, Space, Start, Watcher, temporarily
from runwatch.hosts.options import OptionArguments, Options
from runwatch.policies import PolicyOption
from runwatch.training.corpus.steppers import Stepper


class StepperDriver:
    """One run of a stepper that carries on from its members: any but `EvolutionStrategy`."""

    def __init__(
        self, stepper: Stepper, policy: PolicyOption = "retune", **options: Unpack[OptionArguments]
    ) -> None:
        self.stepper, self._problem = stepper, stepper.problem
        self._first_points: Array | None = None
        """Those of a search that has yet to begin."""
        adapter = Adapter("a stepper", callable, type(self), maximize=False, driver=type(self))
        self.run = Watcher(adapter, Options.given(policy, options)).start(driver=self)

    def optimize(self) -> None:
        """Step until a policy or the budget ends the run."""
        stepper, counted = self.stepper, replace(self._problem, evaluate=self._counted)
        with self.run as run, temporarily(stepper, problem=counted):
            run.count_all(stepper.values, stepper.positions)
            run.step()
            while not (run.done or run.run.is_spent):
                if (points := self._first_points) is None:
                    stepper.step()
                else:
                    self.load(Population(stepper._evaluate(points), points))
                run.step()
            run.budget_spent()

    def read(self) -> Population:
        return Population(self.stepper.values, self.stepper.positions)

    def space(self) -> Space:
        return Space(self._problem.lower, self._problem.upper)

    def settings(self) -> Settings:
        return dict(self.stepper.settings)

    def configure(self, settings: Settings) -> None:
        self.stepper.settings.update(settings)

    def reseed(self, start: Start) -> int:
        self._first_points = start.points
        return start.size

    def load(self, population: Population) -> None:
        self._first_points = None
        self.stepper.load(population.positions, population.values)

    def evaluate(self, points: Array) -> tuple[Array, None]:
        return self.stepper._evaluate(points), None

    def mirror(self, population: Population) -> None:
        """A stepper has no callbacks and no rules."""

    def _counted(self, points: Array) -> Array:
        return self.run.count_all(self._problem.evaluate(points), points)
