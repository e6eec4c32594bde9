"""nevergrad's optimizers, through `minimize` or ask / tell. Results are counted, not asks."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import nevergrad as ng
import numpy as np
from nevergrad.optimization import differentialevolution, optimizerlib

from runwatch.adapters._hook import Hook, require
from runwatch.adapters._nevergrad_threads import release_at_exit
from runwatch.common.errors import UnsupportedError
from runwatch.common.types import Array, Settings
from runwatch.core.signal import CONTINUE, Action, Signal
from runwatch.encodings.trace import POOL_SIZE
from runwatch.hosts.hosted import Adapter, HostMonitor, Watcher

_CLIPPED = 5e20
"""What nevergrad stores in place of NaN, inf and any larger loss."""
_CONFIG_NAMES: dict[str, dict[str, tuple[str, ...]]] = {
    "DE": {"F": ("F1", "F2"), "CR": ("crossover",)},
    "PSO": {"w": ("omega",), "c1": ("phip",), "c2": ("phig",)},
}
_TWO_POINT_SHARE = 1 / 3
"""Stands in for CR where the crossover is named and not a rate."""


def _engine(optimizer: Any) -> Any:
    """The optimizer that a selector such as CMA or NGOpt has chosen."""
    while isinstance(optimizer, optimizerlib.ChoiceBase):
        optimizer = optimizer.optim
    return optimizer


def _family(engine: Any) -> str | None:
    # nevergrad has no public classes for its families.
    classes = {"DE": (differentialevolution, "_DE"), "PSO": (optimizerlib, "_PSO")}
    classes["CMA"] = optimizerlib, "_CMA"
    return next(
        (f for f, where in classes.items() if isinstance(engine, getattr(*where, ()))), None
    )


def _generation_size(engine: Any) -> int:
    return getattr(engine, "llambda", None) or getattr(engine, "_popsize", None) or POOL_SIZE


class _Hook(Hook):
    methods = ("ask", "tell", "minimize", "recommend")

    def __init__(self, optimizer: Any, watcher: Watcher) -> None:
        super().__init__(optimizer, watcher)
        if Action.RESTART in watcher.plan.actions:
            require(optimizer, "_internal_ask_candidate", "_internal_tell_candidate")
        if Action.RETUNE in watcher.plan.actions:
            require(_engine(optimizer), "_config")
        self._searcher = optimizer
        """After a restart, the fresh optimizer that makes the user's one its proposals."""
        self._start = CONTINUE
        """The restart that began the current search."""
        self._proposed: dict[str, Any] = {}
        """By the uid of a candidate that the user has, the searcher's own."""
        self._told: list[tuple[Any, float, float]] = []
        self._size, self._asks = POOL_SIZE, 0
        self._best: Any = None

    def _current(self) -> HostMonitor:
        if self.monitor is None:
            budget = self.optimizer.budget
            self.monitor = self.watcher.start(budget and budget - self.optimizer.num_tell)
            self._told, self._asks = [], 0
            release_at_exit(self.optimizer)
        return self.monitor

    def minimize(self, *args: Any, **kwargs: Any) -> Any:
        if self.done:
            self.monitor = None
        with self._current() as monitor:
            recommendation = self.original("minimize")(*args, **kwargs)
            monitor.ended_by("nevergrad's max_time or your callback")
        return recommendation

    def ask(self) -> Any:
        monitor = self._current()
        if monitor.stopped or self._asks >= (monitor.evaluation_cap or math.inf):
            # `minimize` catches this, and still collects the results that are in flight.
            raise ng.errors.NevergradEarlyStopping(
                "runwatch has ended this run. In an ask / tell loop, catch this exception or "
                "test `optimizer.runwatch.done`; runwatch.report(optimizer) says why."
            )
        candidate = self.original("ask")()
        self._asks += 1
        return candidate

    def tell(
        self, candidate: Any, loss: Any, constraint_violation: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        if not isinstance(loss, float) and np.size(loss) != 1:
            raise UnsupportedError(
                f"runwatch follows one objective, and got {np.size(loss)} losses."
            )
        monitor = self._current()
        told = loss if self.watcher.sign == 1 else -np.ravel(loss).item()
        if monitor.plan.actions and isinstance(told, float) and told == -math.inf:
            told = math.inf
        self.original("tell")(candidate, told, constraint_violation, *args, **kwargs)
        monitor.guarded(self._observe, monitor, candidate, loss, constraint_violation)

    def recommend(self) -> Any:
        """After a restart, the optimizer's own recommendation would know only one search."""
        monitor = self.monitor
        has_restarted = monitor and monitor.plan.actions and len(monitor.run.searches) > 1
        if has_restarted and self._best is not None:
            return self._best
        return self.original("recommend")()

    def _observe(self, monitor: HostMonitor, candidate: Any, loss: Any, constraints: Any) -> None:
        value = float(loss) if isinstance(loss, float) else float(np.ravel(loss)[0])
        violation = 0.0 if constraints is None else float(np.maximum(constraints, 0).sum())
        optimizer = self.optimizer
        if not (
            optimizer.skip_constraints or candidate.satisfies_constraints(optimizer.parametrization)
        ):
            violation += 1
        if monitor.count(value, None, violation=violation):
            # Reading a candidate's value is slow, so only the best one's is read.
            self._best, monitor.run.best_x = candidate, copy.copy(candidate.value)
        if self._searcher is self.optimizer or candidate.uid in self._proposed:
            self._told.append((self._proposed.pop(candidate.uid, candidate), value, violation))
        if len(self._told) == 1:
            self._size = _generation_size(_engine(self._searcher))
        if len(self._told) >= self._size:
            engine = _engine(self._searcher)
            told, self._told = self._told, []
            if _family(engine) == "CMA":  # It silently builds a new strategy when pycma would stop.
                monitor.in_search(getattr(engine, "_es", None), self._start)
            self._apply(monitor, engine, self._show(monitor, engine, told))
        if monitor.run.evaluations >= (monitor.run.budget or math.inf):
            monitor.budget_spent()

    def _show(self, monitor: HostMonitor, engine: Any, told: list) -> Signal:
        members, values, violations = zip(*told, strict=True)
        family, is_constrained = _family(engine), any(violations) or not monitor.run.search.feasible
        if family in ("DE", "PSO") and not is_constrained:
            kept = [
                member.heritage.get("best_parent", member) for member in engine.population.values()
            ]
            members = tuple(member for member in kept if member.loss is not None)
            losses = np.array([member.loss for member in members])
            values = tuple(self.watcher.sign * np.where(losses < _CLIPPED, losses, np.inf))
        positions = None
        if family:
            positions = self._positions(members)
        violation = violations if is_constrained else None
        return monitor.show(values, positions, violation=violation, settings=_settings(engine))

    def _positions(self, members: Sequence[Any]) -> Array:
        """In the standardized space of the user's parametrization."""
        reference = self._searcher.parametrization
        own = np.array([member.get_standardized_data(reference=reference) for member in members])
        return own if self._start.centre is None else self._start.centre + self._start.radius * own

    def _apply(self, monitor: HostMonitor, engine: Any, signal: Signal) -> None:
        if signal.action is Action.RETUNE and signal.settings:
            _retune(engine, signal.settings)
        elif signal.action is Action.RESTART:
            optimizer = self.optimizer
            kind = getattr(optimizer, "_configured_optimizer", type(optimizer))
            budget = optimizer.budget and max(optimizer.budget - optimizer.num_ask, 1)
            space = optimizer.parametrization
            if signal.centre is not None:  # `_positions` maps this plain space onto the user's.
                space = ng.p.Array(shape=(optimizer.dimension,))
                space.random_state = optimizer.parametrization.random_state
            self._searcher, self._start = kind(space, budget, optimizer.num_workers), signal
            self._proposed.clear()
            # These two are what a subclass overrides; the archive and callbacks stay as they are.
            optimizer._internal_ask_candidate = self._propose
            optimizer._internal_tell_candidate = self._pass_on
            monitor.restarted()

    def _propose(self) -> Any:
        candidate = own = self._searcher.ask()
        if self._start.centre is not None:
            [data] = self._positions([own])
            candidate = self.optimizer.parametrization.spawn_child().set_standardized_data(data)
        self._proposed[candidate.uid] = own
        return candidate

    def _pass_on(self, candidate: Any, loss: float) -> None:
        """A result from before the restart would pull the new search back."""
        if candidate.uid in self._proposed:
            self._searcher.tell(self._proposed[candidate.uid], loss)


def _settings(engine: Any) -> Settings:
    family = _family(engine)
    if family == "CMA":
        sigma = getattr(getattr(engine, "_es", None), "sigma", None)
        return {} if sigma is None else {"sigma": float(sigma)}
    names = _CONFIG_NAMES.get(family or "", {})
    found = {name: getattr(engine._config, own[0]) for name, own in names.items()}
    return {name: _TWO_POINT_SHARE if isinstance(v, str) else v for name, v in found.items()}


def _retune(engine: Any, settings: Settings) -> None:
    if "sigma" in settings:
        engine._es.sigma = settings["sigma"]
        return
    engine._config = copy.copy(engine._config)  # The original is shared by every instance.
    for name, value in settings.items():
        for own in _CONFIG_NAMES[_family(engine) or ""][name]:
            setattr(engine._config, own, float(np.mean(value)))


def _adapter(name: str, family: str | None, retune: tuple[str, ...]) -> Adapter:
    def accepts(optimizer: Any) -> bool:
        is_optimizer = isinstance(optimizer, ng.optimizers.base.Optimizer)
        return is_optimizer and _family(_engine(optimizer)) == family

    restart = family is not None
    return Adapter(name, accepts, _Hook.attach, restart, retune, constraints=True, near=restart)


ADAPTERS = [
    _adapter("nevergrad's DE family", "DE", ("F", "CR")),
    _adapter("nevergrad's PSO family", "PSO", ("w", "c1", "c2")),
    _adapter("nevergrad's CMA family", "CMA", ("sigma",)),
    _adapter("other nevergrad optimizers", None, ()),
]
