"""nevergrad's families of optimizers, which runwatch can restart and retune."""

import copy
from functools import partial
from typing import Any, ClassVar

import nevergrad as ng
import numpy as np
from nevergrad.optimization.differentialevolution import _DE
from nevergrad.optimization.optimizerlib import _CMA, _PSO

from runwatch.adapters._nevergrad_hook import AskAndTell, engine_of
from runwatch.hosts import Array, HostedRun, Population, Settings, Start, declare, saved

_CLIPPED = 5e20
"""What nevergrad stores in place of NaN, inf and any larger loss."""
_TWO_POINT_SHARE = 1 / 3
"""Stands in for CR where the crossover is named and not a rate."""


class _Family(AskAndTell):
    starts: tuple[Any, ...] = ()
    """The first candidates of a new search, yet to be handed out."""

    def positions(self, members: Any) -> Any:
        reference = self.optimizer.parametrization
        own = super().positions(members)
        return own or [member.get_standardized_data(reference=reference) for member in members]

    def mirror(self, population: Population) -> None:
        """The user's callbacks and rules see every ask and tell as it is."""

    def propose(self) -> Any:
        if self.starts:
            first, self.starts = self.starts[0], self.starts[1:]
            return first
        return super().propose() if self.searcher is self.optimizer else self.searcher.ask()

    def renew(self, parametrization: Any) -> Any:
        """A fresh searcher. A result from before would pull it back to where the last one was."""
        optimizer, engine = self.optimizer, engine_of(self.optimizer)
        kind = getattr(engine, "_configured_optimizer", type(engine))
        budget = optimizer.budget and max(optimizer.budget - optimizer.num_ask, 1)
        self.searcher, self.starts = kind(parametrization, budget, optimizer.num_workers), ()
        self.aside, self._told = dict.fromkeys(self.in_flight) | self.aside, []
        return engine_of(self.searcher)


@saved
class Evolution(_Family):
    kind = "de"
    tunable: ClassVar = {"F": ("F1", "F2"), "CR": ("crossover",)}

    def open(self, run: HostedRun) -> None:
        if not (self.optimizer.num_ask or self.optimizer.num_tell) and self.size <= run.ledger.room:
            engine_of(self.optimizer).llambda = run.open(self.size, may_shrink=True)

    def survivors(self) -> Population | None:
        population = engine_of(self.searcher).population.values()
        kept = (member.heritage.get("best_parent", member) for member in population)
        members = [member for member in kept if member.loss is not None]
        if len(members) < len(population) and self.run.run.space:
            return None  # Too few to take over from: some are in flight, or were turned away.
        losses = np.array([member.loss for member in members])
        return Population(np.where(losses < _CLIPPED, losses, np.inf), self.positions(members))

    def settings(self) -> Settings:
        config = engine_of(self.searcher)._config
        found = {name: getattr(config, own[0]) for name, own in self.tunable.items()}
        return {name: _TWO_POINT_SHARE if isinstance(v, str) else v for name, v in found.items()}

    def configure(self, settings: Settings) -> None:
        engine = engine_of(self.searcher)
        engine._config = copy.copy(engine._config)  # The original is shared by every instance.
        for name, value in settings.items():
            vars(engine._config).update(dict.fromkeys(self.tunable[name], float(np.mean(value))))

    def reseed(self, start: Start) -> int:
        self.renew(self.optimizer.parametrization).llambda = start.size
        if start.points is not None:
            self.starts = tuple(self.member(point, start.radius) for point in start.points)
        return start.size

    def load(self, population: Population) -> None:
        (values, positions, violation), config = population, engine_of(self.searcher)._config
        engine = self.renew(self.optimizer.parametrization)
        engine.llambda, engine._config = len(values), config
        for row in np.flatnonzero(values < _CLIPPED):  # It draws members of its own for the rest.
            limits = None if violation is None else violation[row : row + 1]
            engine.tell(self.member(positions[row], 0), values[row], limits)

    def member(self, point: Array, speed: float) -> Any:
        return self.coordinates.candidate(point)


@saved
class Swarm(Evolution):
    kind = "swarm"
    tunable: ClassVar = {"w": ("omega",), "c1": ("phip",), "c2": ("phig",)}

    def member(self, point: Array, speed: float) -> Any:
        particle = self.coordinates.candidate(point)
        drawn = particle.random_state.uniform(-speed, speed, particle.dimension)
        particle.heritage.update(speed=drawn, best_parent=particle)
        return particle


@saved
class Strategy(_Family):
    kind = "cma"
    tunable = ("sigma",)

    def read(self) -> Population:
        # It silently builds a new strategy when pycma would stop.
        self.run.in_search(engine_of(self.searcher)._es)
        return super().read()

    def settings(self) -> Settings:
        strategy = engine_of(self.searcher)._es
        return {} if strategy is None else {"sigma": float(strategy.sigma)}

    def configure(self, settings: Settings) -> None:
        engine_of(self.searcher).es.sigma = settings["sigma"]

    def reseed(self, start: Start) -> int:
        centre = self.optimizer.parametrization
        if start.points is not None:
            centre = self.coordinates.candidate(start.points[0])
        engine = self.renew(centre)
        engine._popsize = max(start.size, engine.num_workers + engine._config.elitist)
        engine._num_spawners = engine._popsize // 2
        engine.es.sigma *= start.radius
        return engine._popsize


_adapter = partial(declare, constraints=True, resumes=True, oldest=("nevergrad", "1.0.8"))
ADAPTERS = [
    _adapter("nevergrad's DE family", lambda x: isinstance(engine_of(x), _DE), Evolution),
    _adapter("nevergrad's PSO family", lambda x: isinstance(engine_of(x), _PSO), Swarm),
    _adapter("nevergrad's CMA family", lambda x: isinstance(engine_of(x), _CMA), Strategy),
    _adapter("other nevergrad optimizers", ng.optimizers.base.Optimizer, AskAndTell),
]
