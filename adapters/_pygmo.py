"""pygmo's algorithms. They have no callback, so `evolve` is stepped a generation at a time."""

from typing import Any

import numpy as np
import pygmo

from runwatch.adapters._pygmo_settings import changed, read
from runwatch.common.errors import UnsupportedError
from runwatch.core.signal import Action, Signal
from runwatch.hosts.hosted import Adapter, HostMonitor, Watcher

_DEFAULT_TOLERANCE = 1e-6
_PSO = {"w": "omega", "c1": "eta1", "c2": "eta2"}
_KINDS: dict[type, tuple[tuple[str, ...], dict[str, str]]] = {
    pygmo.de: (("ftol", "xtol"), {"F": "F", "CR": "CR"}),
    pygmo.sade: (("ftol", "xtol"), {}),
    pygmo.de1220: (("ftol", "xtol"), {}),
    pygmo.cmaes: (("ftol", "xtol"), {}),
    pygmo.pso: ((), _PSO),
    pygmo.pso_gen: ((), _PSO),
}
"""Each kind's stopping rules, and pygmo's names for the settings that can be retuned."""
_CONSTRICTED = "Variant: 5"
"""The default swarm multiplies its attractions by omega too."""


class WatchedAlgorithm:
    """Has the methods of the `pygmo.algorithm` that it holds."""

    def __init__(self, algorithm: Any, watcher: Watcher) -> None:
        self.__wrapped__, self.runwatch = algorithm, watcher
        self._kind = kind = next(filter(algorithm.is_, _KINDS))
        self._searches = 0
        rules, _ = _KINDS[kind]
        self._rules = {rule: read(algorithm, kind, rule) for rule in rules}
        if watcher.plan.owns_convergence:
            self._rules = {r: v * (v != _DEFAULT_TOLERANCE) for r, v in self._rules.items()}
        # Without memory, each step would forget what the algorithm has adapted.
        stepping = {"gen": 1} if kind is pygmo.de else {"gen": 1, "memory": True}
        self._stepper = changed(algorithm, kind, **stepping, **self._rules)
        described = self._stepper.get_extra_info()
        if "Generations: 1\n" not in described or "Memory: false" in described:
            raise UnsupportedError(
                f"runwatch cannot step this {kind.__name__}. Watch one that has not evolved yet."
            )

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def evolve(self, pop: Any) -> Any:
        problem = pop.problem
        if problem.get_nobj() != 1:
            raise UnsupportedError(
                f"runwatch follows one objective, and this problem has {problem.get_nobj()}."
            )
        generations, size = read(self.__wrapped__, self._kind, "gen"), len(pop)
        # A population that is new has just been paid for.
        first_cost = size if problem.get_fevals() == size else 0
        with self.runwatch.start(first_cost + generations * size) as monitor:
            monitor.run.can_restart_near = not problem.get_nix()
            monitor.update(pop.get_f()[:, 0], pop.get_x(), evaluations=first_cost)
            pop = self._run(monitor, pop, generations)
        run = monitor.run
        if run.lowest < pop.champion_f[0] or (run.lowest < np.inf and np.isnan(pop.champion_f[0])):
            pop.set_xf(int(pop.worst_idx()), run.best_x, [run.lowest])
        return pop

    def _run(self, monitor: HostMonitor, pop: Any, generations: int) -> Any:
        stepper, settings = self._new_search()
        spent = pop.problem.get_fevals()
        for _ in range(generations):
            if monitor.stopped:
                break
            if monitor.plan.actions and monitor.run.non_finite:
                _rank_failures_last(pop)
            pop = stepper.evolve(pop)
            cost, spent = pop.problem.get_fevals() - spent, pop.problem.get_fevals()
            values, positions = pop.get_f()[:, 0], pop.get_x()
            if cost:
                signal = monitor.update(values, positions, evaluations=cost, settings=settings)
            if not cost or self._has_converged(values, positions):
                monitor.ended_by("pygmo's ftol or xtol")
                break
            if signal.action is Action.RETUNE:
                settings = settings | {
                    k: float(np.mean(v)) for k, v in (signal.settings or {}).items()
                }
                stepper = changed(stepper, self._kind, **self._translated(settings))
            elif signal.action is Action.RESTART:
                stepper, settings = self._new_search(signal.radius)
                pop = self._new_population(pop, signal, stepper)
                monitor.restarted()
        monitor.budget_spent()
        return pop

    def _new_search(self, radius: float = 1) -> tuple[Any, dict[str, float]]:
        widths = ["sigma0"] if self._kind is pygmo.cmaes else []
        narrowed = {name: radius * read(self._stepper, self._kind, name) for name in widths}
        stepper = changed(self._stepper, self._kind, **narrowed)
        if self._searches:
            stepper.set_seed((stepper.extract(self._kind).get_seed() + self._searches) % 2**32)
        self._searches += 1
        settings = {
            name: read(stepper, self._kind, own) for name, own in _KINDS[self._kind][1].items()
        }
        if "w" in settings and _CONSTRICTED in stepper.get_extra_info():
            settings |= {name: settings[name] * settings["w"] for name in ("c1", "c2")}
        return stepper, settings

    def _translated(self, settings: dict[str, float]) -> dict[str, float]:
        own = {_KINDS[self._kind][1][name]: value for name, value in settings.items()}
        if "w" in settings and _CONSTRICTED in self._stepper.get_extra_info():
            own |= {name: own[name] / own["omega"] for name in ("eta1", "eta2")}
        return own

    def _new_population(self, old: Any, signal: Signal, stepper: Any) -> Any:
        seed = stepper.extract(self._kind).get_seed() ^ old.get_seed()
        pop = pygmo.population(old.problem, seed=seed)
        for _ in range(signal.population or len(old)):
            pop.push_back(signal.start(pop.random_decision_vector()))
        return pop

    def _has_converged(self, values: Any, positions: Any) -> bool:
        """The test that the DE family makes after each generation, which stepping hides."""
        if self._kind is pygmo.cmaes or not any(self._rules.values()):
            return False
        best, worst = values.argmin(), values.argmax()
        close = np.abs(positions[worst] - positions[best]).sum() < self._rules["xtol"]
        return bool(close or abs(values[worst] - values[best]) < self._rules["ftol"])


def _rank_failures_last(pop: Any) -> None:
    """Nothing compares as better than NaN, so such a member would never be replaced."""
    for member in np.flatnonzero(np.isnan(pop.get_f()[:, 0])):
        pop.set_xf(int(member), pop.get_x()[member], [np.inf])


def _adapter(name: str, kinds: tuple[type, ...]) -> Adapter:
    def accepts(algorithm: Any) -> bool:
        return isinstance(algorithm, pygmo.algorithm) and any(map(algorithm.is_, kinds))

    retune = tuple(_KINDS[kinds[0]][1])
    return Adapter(name, accepts, WatchedAlgorithm, True, retune, maximize=False, near=True)


ADAPTERS = [
    _adapter("pygmo's de", (pygmo.de,)),
    _adapter("pygmo's pso and pso_gen", (pygmo.pso, pygmo.pso_gen)),
    _adapter("pygmo's sade, de1220 and cmaes", (pygmo.sade, pygmo.de1220, pygmo.cmaes)),
]
