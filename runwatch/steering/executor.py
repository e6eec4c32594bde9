"""Carry out the policies' signals on any host, and record what was applied."""

import math
import zlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from runwatch.common.checkpoint import saved
from runwatch.common.types import Array, Settings
from runwatch.core.engine import Engine
from runwatch.core.generation import Generation
from runwatch.core.refinement import Outcome, Refinement
from runwatch.core.signal import CONTINUE, Action, Signal
from runwatch.core.space import Space
from runwatch.steering.adaptive import AdaptivePopulation
from runwatch.steering.commands import Command, Configure, Control, Reseed, Resize, commands_for
from runwatch.steering.descent import descend
from runwatch.steering.driver import Population, Start, can_stand_in
from runwatch.steering.job import Job, Results

SMALLEST_SIZE = 5
_REFINERS: dict[str, Callable[..., Job[Outcome]]] = {"descent": descend}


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
        self._paused: dict[str, tuple[Refinement, Job[Outcome], Array]] = {}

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
                yield from self._refine(signal)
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
        self.population, self._paused = None, {}

    def __getstate__(self) -> dict[str, Any]:
        # A solver in full flight cannot be stored. Its best point so far is in the ledger.
        return vars(self) | {"_paused": {}}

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
            size = self._carry_out(command) or size
        if signal.action is Action.RESTART:
            self.engine.restarted(replace(signal, population=size))
        else:
            self.engine.applied(population=size)

    def _carry_out(self, command: Command) -> int | None:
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
        points = run.space and run.space.valid(signal.start(run.space.sample(size, self.rng)))
        if control == "adaptive":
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
        assert members.values is not None
        values = self.host_sign * members.values
        return Population(values, members.positions.copy(), members.violation)

    def _make_generation(self, members: AdaptivePopulation) -> Job[Signal]:
        engine, before = self.engine, self.spent
        if len(members.positions) > engine.ledger.room:
            engine.budget_spent(stop=True)
            return engine.final_signal
        step = members.step(self._space, self.rng)
        results = yield from self._evaluate(next(step))
        _send(step, results)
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

    def _refine(self, signal: Signal) -> Job[None]:
        engine, run, method = self.engine, self.engine.run, signal.method or "descent"
        engine.ledger.steer()
        if signal.centre is not None:
            start = self._space.valid(np.array([signal.centre]))[0]
            own = Refinement(method, start, start, run.evaluations)
            run.refinements.append(own)
            job = _REFINERS[method](own, signal, run, self.rng)
            points = _send(job, None)
        elif method in self._paused:
            own, job, points = self._paused.pop(method)
        else:  # It was left behind in a checkpoint.
            for lost in run.refinements:
                lost.outcome = "hopeless" if lost.outcome == "open" else lost.outcome
            return
        until = own.cost + (signal.allowance or math.inf)
        is_first = True
        while not isinstance(points, str):
            if own.cost >= until or engine.done:
                self._paused[method] = own, job, points
                return
            if len(points) > engine.ledger.room:
                engine.budget_spent(stop=True)
                return
            paid = self.spent + engine.ledger.idle
            results = yield from self._evaluate(points)
            if is_first:
                is_first = False
                engine.applied()
            own.cost += self.spent + engine.ledger.idle - paid
            values = results.feasible_values
            if (lowest := values.item(leader := int(values.argmin()))) < own.value:
                own.value, own.position = lowest, points[leader]
                run.refined = min(run.refined, lowest)
            engine.reconsider(limits_only=True)
            points = _send(job, results)
        own.outcome = points  # type: ignore[assignment]

    def _evaluate(self, points: Array) -> Job[Results]:
        """Points that are known to be infeasible cost nothing, and never reach the objective."""
        ledger, screen = self.engine.ledger, self._space.constraints
        # A host that only asks and tells gives its own points to the workers that are left.
        fills_rounds = hasattr(self.driver, "ask") and not hasattr(self.driver, "evaluate")
        workers = 1 if fills_rounds else ledger.workers
        if screen is None:
            self.spent += len(points)
            results = yield points
            ledger.idle += -len(points) % workers
            return results
        screened = Results(np.full(len(points), np.inf), screen(points))
        feasible = screened.violation == 0
        self.spent += (count := int(np.count_nonzero(feasible)))
        if count:
            results = yield points[feasible]
            screened.values[feasible] = results.feasible_values
        # A batch that costs nothing is charged a little, or a hopeless run would never end.
        ledger.idle += -count % workers if count else 1
        return screened


def _send(job: Job, results: Results | None) -> Any:
    """The job's next points, or what it returns."""
    try:
        return job.send(results)  # type: ignore[arg-type]
    except StopIteration as end:
        return end.value
