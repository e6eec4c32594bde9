"""pygmo's population algorithms. `evolve` stays one call until runwatch has to change something."""

import copy
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pygmo

from runwatch.adapters._pygmo_problem import Tap
from runwatch.adapters._pygmo_settings import Stored
from runwatch.hosts import (
    Adapter,
    Array,
    Leave,
    OutOfEvaluations,
    Population,
    Settings,
    Space,
    Start,
    UnsupportedError,
    Watcher,
    saved,
)

_DEFAULT_TOLERANCE = 1e-6
_RULE = "pygmo's ftol or xtol"
_SWARMS, _STRATEGIES = (pygmo.pso, pygmo.pso_gen), (pygmo.cmaes, pygmo.xnes)
_KINDS = {
    **dict.fromkeys((pygmo.de, pygmo.sade, pygmo.de1220), "de"),
    **dict.fromkeys(_SWARMS, "swarm"),
    **dict.fromkeys(_STRATEGIES, "cma"),
    pygmo.sga: "ga",
}
_NAMES = {"F": "F", "CR": "CR", "w": "omega", "c1": "eta1", "c2": "eta2"}
_GROUPS = {pygmo.sga: "param_s", pygmo.pso: "neighb_param", pygmo.pso_gen: "neighb_param"}
"""The settings that hold a number of members."""
_CONSTRICTED = 5
"""This variant of the swarm multiplies its attractions by omega too."""


@saved
class WatchedAlgorithm:
    """Has the methods of a `pygmo.algorithm`, and can serve as one on an island."""

    def __init__(self, driver: Any, algorithm: Any, watcher: Watcher) -> None:
        self.__wrapped__, self.runwatch = algorithm, driver(algorithm, watcher)

    def evolve(self, pop: Any) -> Any:
        return self.runwatch.evolve(pop)

    def set_verbosity(self, level: int) -> None:
        self.runwatch.algorithm.set_verbosity(level)
        self.runwatch.template.set_verbosity(level)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "runwatch":
            raise AttributeError(name)
        return getattr(self.runwatch.algorithm, name)


@saved
class Evolver:
    def __init__(self, algorithm: Any, watcher: Watcher) -> None:
        self.algorithm, self.watcher = algorithm, watcher
        self.run: Any = None
        self._class = kind = next(filter(algorithm.is_, _KINDS))
        stored = Stored(algorithm, kind)
        self._generations, self._evaluator = stored["gen"], stored.evaluator
        self._rules = {r: stored[r] for r in ("ftol", "xtol") if kind not in (*_SWARMS, pygmo.sga)}
        if watcher.plan.owns_convergence:
            self._rules = {r: v * (v != _DEFAULT_TOLERANCE) for r, v in self._rules.items()}
        if watcher.plan.actions:
            self.algorithm = stored.changed(**self._rules)
        group = stored[_GROUPS[kind]] if kind in _GROUPS else 0
        self.smallest_size = max(7, group + 1)  # sade and de1220 need 7.
        self.template = algorithm
        self._returned: tuple[int, bytes] | None = None
        self._changes: dict[str, Any] = {}
        self._start: Start | None = None

    @property
    def kind(self) -> str:
        return _KINDS[self._class]

    def report(self) -> Any:
        return (self.run or self.watcher).report()

    def evolve(self, given: Any) -> Any:
        if (count := given.problem.get_nobj()) != 1 or given.problem.get_nc() or not len(given):
            raise UnsupportedError(
                f"runwatch follows one objective without constraints in {self.watcher.host}. "
                f"This population has {len(given)} members, {count} objectives and "
                f"{given.problem.get_nc()} constraints."
            )
        pop = copy.copy(given)
        problem, is_continued = pop.problem, self._returned == _fingerprint(pop)
        if not is_continued:
            self._begin_run()
        run, fevals, before = self.run, problem.get_fevals(), self.run.ledger.evaluations
        evaluator = self._evaluator and pygmo.bfe(getattr(pygmo, self._evaluator)())
        self._tap = Tap(problem, run, evaluator, self._take)
        self._values, self._positions = pop.get_f()[:, 0], pop.get_x()
        # A population that is new has just been paid for.
        paid = len(pop) if fevals == len(pop) and not is_continued else 0
        run.reopen()
        run.expect(before + paid + self._generations * self._cost)
        run.open(paid)
        with run:
            try:
                if not is_continued:
                    enter = run.count_all if paid else run.offer_all
                    self._values = enter(self._values, self._positions)
                    run.step()
                evolved = self._search()
            finally:
                vars(self).pop("_tap").count()
        spent = run.ledger.evaluations - before - paid
        problem.increment_fevals(fevals + spent - problem.get_fevals())
        self._fill(pop, evolved)
        self._returned = _fingerprint(pop)
        return pop

    def read(self) -> Population:
        return Population(self._values, self._positions)

    def space(self) -> Space | None:
        problem = self._tap.problem
        if problem.is_stochastic():  # Its values under different seeds cannot be compared.
            return None
        whole = np.arange(problem.get_nx()) >= problem.get_ncx()
        return Space(*problem.get_bounds(), whole=whole)

    def evaluate(self, points: Array) -> tuple[Array, None]:
        return self._tap.evaluate(points), None

    def reseed(self, start: Start) -> int:
        size = self._possible(start.size)
        self._start, self._tap.is_leaving = start._replace(size=size), True
        return size

    def load(self, population: Population) -> None:
        size = self._possible(len(population.values))
        self._values, self._positions = population.values[:size], population.positions[:size]
        self._tap.is_leaving = True

    def mirror(self, population: Population) -> str | None:
        """Applies the test that the DE family makes after each generation."""
        self.load(population)
        if not any(self._rules.values()):
            return None
        values, positions = self._values, self._positions
        best, worst = values.argmin(), values.argmax()
        is_close = np.abs(positions[worst] - positions[best]).sum() < self._rules["xtol"]
        return _RULE if is_close or values[worst] < values[best] + self._rules["ftol"] else None

    @property
    def _cost(self) -> int:
        """Of a generation. Under a new seed, these two evaluate their survivors again."""
        twice = self._tap.problem.is_stochastic() and self._class in (pygmo.pso_gen, pygmo.sga)
        return len(self._values) * (1 + twice)

    def _possible(self, size: int) -> int:
        """sga's "sbx" takes only an even number."""
        return size - size % 2 if self._class is pygmo.sga else size

    def _begin_run(self) -> None:
        if self.run and self.run.ledger.is_steered:
            self._forget(int(self.run.executor.rng.integers(2**31)))
        self.run, self._start = self.watcher.start(driver=self), None

    def _search(self) -> Any:
        """Returns pygmo's own population, unless runwatch has had to leave the call."""
        run, tap, evolved = self.run, self._tap, None
        with suppress(OutOfEvaluations):
            while not run.done:
                tap.is_leaving = False
                if self._start:
                    self._restart(self._start)
                    continue
                run.reserve(len(self._values))
                spent = run.ledger.evaluations - run.executor.spent
                evolved = self._call()
                spent = run.ledger.evaluations - run.executor.spent - spent
                if tap.is_leaving:
                    evolved = None
                elif not (run.ledger.is_steered and spent >= self._generations * self._cost > 0):
                    run.ended_by(_RULE)
        return evolved

    def _call(self) -> Any:
        if self._changes:
            self.algorithm = Stored(self.algorithm, self._class).changed(**self._changes)
            self._changes = {}
        inner, tap = self.algorithm.extract(self._class), self._tap
        if tap.evaluator is not None:  # The tap calls the user's in turn.
            inner.set_bfe(pygmo.bfe(pygmo.member_bfe()))
        try:
            with suppress(Leave):
                return self.algorithm.evolve(tap.population(self._values, self._positions))
        finally:
            if tap.evaluator is not None:
                inner.set_bfe(tap.evaluator)

    def _take(self, values: Array, points: Array) -> None:
        """Follow pygmo's selection, which cannot be seen from within the call."""
        if self._class in _STRATEGIES or self._tap.problem.is_stochastic():
            self._values, self._positions = values, points
        elif self._class is pygmo.sga:
            values, points = np.append(values, self._values), np.vstack([points, self._positions])
            kept = values.argsort(kind="stable")[: len(self._values)]
            self._values, self._positions = values[kept], points[kept]
        else:
            kept = values <= self._values
            self._values = np.where(kept, values, self._values)
            self._positions = np.where(kept[:, None], points, self._positions)
        self.run.step()
        self._tap.is_leaving |= self.run.stopped

    def _restart(self, start: Start) -> None:
        self._start, points = None, start.points
        self._forget(start.seed, start.radius)
        if points is None:
            source = pygmo.population(self._tap.problem, seed=start.seed)
            points = np.array([source.random_decision_vector() for _ in range(start.size)])
        self._positions = points[: start.size]
        self.run.reserve(start.size)
        self._values = self._tap.evaluate(self._positions)
        self.run.step()

    def _forget(self, seed: int, radius: float = 1) -> None:
        """Begin again from the user's algorithm."""
        stored = Stored(self.template, self._class)
        changes = self._rules | ({"memory": False} if stored.remembers else {})
        if self._class in _STRATEGIES and radius < 1:
            changes["sigma0"] = radius * abs(stored["sigma0"])  # xnes writes 1 as -1.
        self.algorithm = stored.changed(**changes)
        self.algorithm.set_seed(seed)

    def _fill(self, pop: Any, evolved: Any) -> None:
        """The user's population keeps its size, its problem and its members' IDs."""
        ledger, has_champion = self.run.ledger, not pop.problem.is_stochastic()
        values, positions, places = self._values, self._positions, np.arange(len(pop))
        best = ledger.best_x, [ledger.lowest]
        if evolved is not None:
            values, positions = evolved.get_f()[:, 0], evolved.get_x()
            if has_champion and not self.run.is_active:
                best = evolved.champion_x, evolved.champion_f
        if has_champion and best[0] is not None:
            pop.set_xf(pop.worst_idx(), *best)  # The champion outlives this member.
        if len(values) != len(pop):
            kept, places = values.argsort()[: len(pop)], pop.get_f()[:, 0].argsort()[::-1]
            values, positions = values[kept], positions[kept]
        for place, x, value in zip(places.tolist(), positions, values[:, None], strict=False):
            pop.set_xf(place, x, value)
        if has_champion and ledger.is_steered and ledger.lowest < pop.get_f().min():
            pop.set_xf(pop.worst_idx(), *best)  # Migration and later calls see only members.


@saved
class TunableEvolver(Evolver):
    def __init__(self, algorithm: Any, watcher: Watcher) -> None:
        super().__init__(algorithm, watcher)
        stored = Stored(algorithm, self._class)
        names = ("w", "c1", "c2") if self._class in _SWARMS else ("F", "CR")
        self._is_constricted = self._class in _SWARMS and stored["variant"] == _CONSTRICTED
        own = {name: stored[_NAMES[name]] for name in names}
        self._settings = self._first = {n: v * self._factor(n, own) for n, v in own.items()}

    def settings(self) -> Settings:
        return self._settings

    def configure(self, settings: Settings) -> None:
        self._settings = new = self._settings | {n: float(np.mean(v)) for n, v in settings.items()}
        self._changes = {_NAMES[name]: v / self._factor(name, new) for name, v in new.items()}
        self._tap.is_leaving = True
        self.run.ledger.steer()  # The next call of `evolve` would have all its generations again.

    def _factor(self, name: str, settings: dict[str, float]) -> float:
        return settings["w"] if self._is_constricted and name != "w" else 1

    def _begin_run(self) -> None:
        super()._begin_run()
        if self._settings != self._first:
            self._settings, self._changes = self._first, {}
            self._forget(self.algorithm.extract(self._class).get_seed() + 1)


def _fingerprint(pop: Any) -> tuple[int, bytes]:
    return pop.problem.get_fevals(), pop.get_f().tobytes()


def _is_one_of(kinds: tuple[type, ...], algorithm: Any) -> bool:
    if not isinstance(algorithm, pygmo.algorithm):
        return False
    if not any(map(algorithm.is_, _KINDS)):
        raise UnsupportedError(
            f"runwatch cannot watch pygmo's {algorithm.get_name()}. It knows "
            f"{', '.join(kind.__name__ for kind in _KINDS)}."
        )
    return any(map(algorithm.is_, kinds))


def _adapter(name: str, driver: type, kinds: tuple, retune: tuple[str, ...] = ()) -> Adapter:
    return Adapter(
        name,
        partial(_is_one_of, kinds),
        partial(WatchedAlgorithm, driver),
        retune=retune,
        maximize=False,
        resumes=True,
        driver=driver,
        oldest=("pygmo", "2.20"),
        unwrap=lambda held: held.extract(object) if isinstance(held, pygmo.algorithm) else None,
    )


ADAPTERS = [
    _adapter("pygmo's de", TunableEvolver, (pygmo.de,), ("F", "CR")),
    _adapter("pygmo's pso and pso_gen", TunableEvolver, _SWARMS, ("w", "c1", "c2")),
    _adapter("pygmo's sade, de1220, cmaes, xnes and sga", Evolver, tuple(_KINDS)),
]
