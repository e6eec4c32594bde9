"""Carry out the policies' signals on any host, and record what was applied."""

import zlib
from dataclasses import replace
from typing import Any

import numpy as np

from runwatch.common.checkpoint import saved
from runwatch.common.types import Array, Settings
from runwatch.core.engine import Engine
from runwatch.core.generation import Generation
from runwatch.core.signal import CONTINUE, Action, Signal
from runwatch.core.space import Space
from runwatch.steering.adaptive import AdaptivePopulation
from runwatch.steering.commands import Command, Configure, Control, Reseed, Resize, commands_for
from runwatch.steering.driver import Population, Start, can_stand_in
from runwatch.steering.job import Job, Results, advanced
from runwatch.steering.refining import Refiner

SMALLEST_SIZE = 5


class CalledBack(Exception):
    """Carries what the user's own callback raised past the shield against runwatch's faults."""


@saved
class Executor:
    """Without a driver, as in a loop of the user's, it refines and leaves the rest as advice."""

    def __init__(self, engine: Engine, driver: Any = None, host_sign: int = 1) -> None:
        """`host_sign` turns minimised values into the host's, and back."""
        self.engine, self.driver, self.host_sign = engine, driver, host_sign
        self.population: AdaptivePopulation | None = None
        """While runwatch makes the generations."""
        self.spent = 0
        """The evaluations that it has asked for."""
        self._users_settings: dict[str, Any] = {}
        self._rng: np.random.Generator | None = None
        self._refiner = Refiner()

    def settings(self) -> Settings | None:
        """The host's, and who makes the generations where runwatch could."""
        driver = self.driver
        found = dict(driver.settings()) if hasattr(driver, "settings") else {}
        if self.engine.run.space and can_stand_in(driver):
            found["control"] = "adaptive" if self.population else "fixed"
        return found

    def work(self, signal: Signal) -> Job[Signal]:
        """Go on until it is the host's turn, and return the signal that is left for it."""
        engine = self.engine
        while not engine.done:
            if signal.action is Action.REFINE:
                engine.ledger.steer()
                yield from self._refiner.refine(signal, engine, self.rng, self._evaluate)
                signal = engine.reconsider()
            elif self.driver is None:
                return signal
            else:
                self._apply(signal)
                if self.population is None or engine.done:
                    break
                signal = yield from self._make_generation(self.population)
        return engine.final_signal

    @property
    def smallest_size(self) -> int:
        return max(SMALLEST_SIZE, getattr(self.driver, "smallest_size", 0))

    def give_up(self) -> None:
        """After a fault, the host goes on by itself."""
        self.population, self._refiner = None, Refiner()

    @property
    def rng(self) -> np.random.Generator:
        """Seeded by the host's members: its seed reproduces all, and its stream is untouched."""
        if self._rng is None:
            seen = [part for part in self.engine.run.search.latest if part is not None]
            self._rng = np.random.default_rng([zlib.crc32(part.tobytes()) for part in seen])
        return self._rng

    @property
    def _space(self) -> Space:
        if (space := self.engine.run.space) is None:
            raise ValueError("runwatch cannot make valid points for this problem")
        return space

    def _apply(self, signal: Signal) -> None:
        if signal is CONTINUE:
            return
        size = None
        for command in commands_for(signal):
            size = self.carry_out(command) or size
        if signal.action is Action.RESTART:
            self.engine.restarted(replace(signal, population=size))
        else:
            self.engine.applied(population=size)

    def carry_out(self, command: Command) -> int | None:
        """Returns the population's size, where the command sets it."""
        match command:
            case Reseed(signal, control):
                return self._reseed(signal, control)
            case Resize(size):
                return self._resize(self._affordable(size))
            case Configure(settings):
                before = self.driver.settings()
                self._users_settings = {
                    name: before[name] for name in settings
                } | self._users_settings
                self.driver.configure(settings)
            case Control("adaptive"):
                self.engine.ledger.steer()
                self.population = self.population or self._hosts_members()
                if len(self.population.positions) < SMALLEST_SIZE:  # As in a tabu search.
                    self.population.resize(SMALLEST_SIZE, self._space, self.rng)
            case Control("fixed"):
                if self.population and hasattr(self.driver, "load"):
                    self.driver.load(self._for_host(self.population))
                self.population = None
            case _:
                raise ValueError(f"runwatch cannot carry out {command}")
        return None

    def _affordable(self, size: int) -> int:
        """No fewer members than workers, and no more than the budget has room for."""
        ledger = self.engine.ledger
        ledger.steer()
        return int(max(min(max(size, ledger.workers), ledger.room), self.smallest_size))

    def _reseed(self, signal: Signal, control: str) -> int:
        run = self.engine.run
        size = self._affordable(signal.population or run.search.size)
        points = None
        if space := run.space:
            centre = signal.centre or tuple(np.mean(space.start, axis=0))
            points = space.valid(replace(signal, centre=centre).start(space.sample(size, self.rng)))
        if control == "adaptive" and points is not None:
            self.population = AdaptivePopulation(points)
            return size
        self.population = None
        if self._users_settings:
            self.driver.configure(self._users_settings)
            self._users_settings = {}
        return self.driver.reseed(
            Start(size, points, signal.radius, int(self.rng.integers(1, 2**31)))
        )

    def _resize(self, size: int) -> int | None:
        if self.population:
            self.population.resize(size, self._space, self.rng)
        elif hasattr(self.driver, "load") and self.engine.run.space:
            members = self._hosts_members()
            members.resize(size, self._space, self.rng)
            self.driver.load(self._for_host(members))
        else:
            return self.engine.run.search.size
        return size

    def _hosts_members(self) -> AdaptivePopulation:
        values, positions, violation = self.driver.read()
        seen = Generation.checked(values, positions, violation, 0)
        assert seen.positions is not None
        minimised = np.where(np.isfinite(seen.values), self.host_sign * seen.values, np.inf)
        return AdaptivePopulation(seen.positions, minimised, seen.violation)

    def _for_host(self, members: AdaptivePopulation) -> Population:
        values = self.host_sign * members.values
        return Population(values, members.positions.copy(), members.violation)

    def _make_generation(self, members: AdaptivePopulation) -> Job[Signal]:
        engine, before = self.engine, self.spent
        if members.cost > engine.ledger.room:
            engine.budget_spent(stop=True)
            return engine.final_signal
        step = members.step(self._space, self.rng)
        results, _ = yield from self._evaluate(next(step))
        advanced(step, results)
        values = engine.ledger.signed(members.values)
        generation = Generation(values, members.positions, members.violation, self.spent - before)
        signal = engine.show(generation, self.settings())
        try:
            rule = self.driver.mirror(self._for_host(members))
        except Exception as error:
            raise CalledBack from error
        if rule:
            engine.ended_by(rule)
        return signal

    def _evaluate(self, points: Array) -> Job[tuple[Results, int]]:
        """The results and their cost. Points known to be infeasible never reach the objective."""
        ledger, screen = self.engine.ledger, self._space.constraints
        # A host that only asks and tells gives its own points to the workers that are left.
        fills_rounds = hasattr(self.driver, "ask") and not hasattr(self.driver, "evaluate")
        workers = 1 if fills_rounds else ledger.workers
        if screen is None:
            self.spent += len(points)
            results = yield points
            ledger.idle += (idle := -len(points) % workers)
            return results, len(points) + idle
        screened = Results(np.full(len(points), np.inf), screen(points))
        feasible = screened.violation == 0
        self.spent += (count := int(np.count_nonzero(feasible)))
        if count:
            results = yield points[feasible]
            screened.values[feasible] = results.feasible_values
        # A batch that costs nothing is charged as if made, or a hopeless run would never end.
        ledger.idle += (idle := -count % workers if count else len(points))
        return screened, count + idle
