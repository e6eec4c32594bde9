"""pyswarms' optimizers, inside their own loop. The model follows the personal bests."""

import multiprocessing
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import numpy as np
from pyswarms.backend import create_swarm, generate_velocity
from pyswarms.backend.topology import Ring, Star
from pyswarms.base import DiscreteSwarmOptimizer, SwarmOptimizer

from runwatch.hosts import (
    Array,
    Hook,
    Leave,
    Population,
    Settings,
    Space,
    Start,
    Watcher,
    declare,
    saved,
    temporarily,
)

_FTOL = "pyswarms' ftol"


class _Flight:
    """One call of `optimize`."""

    tunable = "w", "c1", "c2"

    def __init__(self, optimizer: Any, watcher: Watcher, iters: int, verbose: bool) -> None:
        self.optimizer, self._iters, self._verbose = optimizer, iters, verbose
        self.run = watcher.start(iters * optimizer.n_particles, driver=self)
        self._record = optimizer._populate_history
        self._handler = getattr(optimizer, "oh", None)
        self._scheduled = getattr(self._handler, "strategy", {})
        self.kind = "scheduled" if self._scheduled else "swarm"
        self._first = (optimizer.pos_history or [optimizer.swarm.position])[0]
        self._pending: Callable[[], object] | None = None
        """A change to the swarm that must wait until the loop is about to evaluate it."""

    def optimize(self, objective: Callable, processes: int | None) -> tuple[Any, Array]:
        optimizer, run, swarm = self.optimizer, self.run, self.optimizer.swarm
        self._objective = run.resuming(objective, seed=None, bounds=vars(optimizer).get("bounds"))
        run.ledger.workers = processes or 1
        options = dict(optimizer.options)
        hooks = {"options": options, "_populate_history": self._after_iteration}
        hooks |= {"oh": self._on_schedule} if self._scheduled else {}
        is_drawn = optimizer.init_pos is None and not optimizer.pos_history
        if (size := run.open(len(swarm.position), is_drawn)) < len(swarm.position):
            self._pending = partial(self._place, swarm.position[:size], swarm.velocity[:size])
        if np.isfinite(swarm.best_cost):  # As in pyswarms, an earlier call's best still stands.
            run.count(run.sign * swarm.best_cost, swarm.best_pos, is_free=True)
        with ExitStack() as stack, run, temporarily(optimizer, **hooks):
            self._pool = processes and stack.enter_context(multiprocessing.Pool(processes))
            stack.callback(self._hand_back)
            stack.enter_context(temporarily(swarm, options=swarm.options))
            with suppress(Leave):
                found = self._fly()
        if run.is_active and run.ledger.best_x is not None:
            swarm.best_cost, swarm.best_pos = np.float64(run.ledger.lowest), run.ledger.best_x
        if run.is_active:
            found = swarm.best_cost, np.array(swarm.best_pos, ndmin=2)[0]
        return run.sign * found[0], found[1]

    def read(self) -> Population:
        swarm = self.optimizer.swarm
        return Population(swarm.pbest_cost, swarm.pbest_pos)

    def settings(self) -> Settings:
        options = self.optimizer.options
        return {name: options[name] for name in self.tunable if name not in self._scheduled}

    def configure(self, settings: Settings) -> None:
        self.optimizer.options.update(settings)
        self.optimizer.swarm.options = self.optimizer.options

    def reseed(self, start: Start) -> int:
        optimizer, points = self.optimizer, start.points
        shape, clamp = (start.size, optimizer.dimensions), optimizer.velocity_clamp
        if points is None:
            points = create_swarm(*shape, discrete=True, binary=optimizer.binary).position
        velocity = start.radius * generate_velocity(*shape, clamp)
        self._pending = partial(self._place, points, velocity)
        return start.size

    @property
    def smallest_size(self) -> int:
        """The smallest swarm that has the neighbourhoods which the user asked for."""
        optimizer = self.optimizer
        if type(optimizer.top) is Ring:
            return optimizer.options["k"]
        return 1 if type(optimizer.top) is Star else optimizer.n_particles

    def _fly(self) -> tuple[Any, Array]:
        """A steered swarm may be smaller than the user's, and so afford more iterations."""
        optimizer, run = self.optimizer, self.run
        while True:
            self._iterations = 0
            found = type(optimizer).optimize(
                optimizer, self._costs, self._iters, None, self._verbose
            )
            if self._iterations < self._iters or not run.ledger.is_steered:
                run.ended_by(_FTOL)
                return found
            # Each call forgets the personal bests' costs.
            restore = partial(setattr, optimizer.swarm, "pbest_cost", optimizer.swarm.pbest_cost)
            self._pending = self._pending or restore

    def _costs(self, _: Array) -> Array:
        if self._pending:
            self._pending()
            self._pending = None
        return self._counted(self.optimizer.swarm.position)

    def _counted(self, points: Array) -> Array:
        self.run.reserve(len(points))
        if self._pool:
            shares = np.array_split(points, min(self.run.ledger.workers, len(points)))
            costs = self.run.remembered_map(self._pool.map)(self._objective, shares)
            return self.run.count_all(np.concatenate(costs), points)
        return self.run.count_all(self._objective(points), points)

    def _after_iteration(self, entry: Any) -> None:
        run, swarm = self.run, self.optimizer.swarm
        self._iterations += 1
        self._record(entry)
        if not swarm.best_pos.size and run.is_active:  # With no finite cost yet, pyswarms fails.
            swarm.best_cost, swarm.best_pos = np.float64(np.inf), swarm.position[0]
        run.step()
        if run.done and run.is_active:
            raise Leave

    def _on_schedule(self, options: dict, iternow: float, itermax: int) -> dict:
        if self.run.ledger.is_steered:
            iternow = self.run.progress() * itermax
        return self._handler(options, iternow=iternow, itermax=itermax)  # type: ignore[misc]

    def _place(self, points: Array, velocity: Array, costs: Array | None = None) -> None:
        optimizer, swarm = self.optimizer, self.optimizer.swarm
        swarm.position = swarm.pbest_pos = optimizer.vh.memory = points
        swarm.velocity, swarm.n_particles = velocity, len(points)
        swarm.pbest_cost = np.full(len(points), np.inf) if costs is None else costs
        leader = swarm.pbest_cost.argmin()
        swarm.best_cost, swarm.best_pos = swarm.pbest_cost[leader], points[leader]
        optimizer.top.neighbor_idx = None
        if hasattr(optimizer, "bh"):
            optimizer.bh.memory = points

    def _hand_back(self) -> None:
        """The user's next call needs a swarm of their own size."""
        swarm, shape = self.optimizer.swarm, self.optimizer.swarm_size
        self._pool = None
        if swarm.position.shape != shape:
            self._place(np.resize(swarm.position, shape), np.resize(swarm.velocity, shape))


class _ContinuousFlight(_Flight):
    def space(self) -> Space:
        optimizer = self.optimizer
        bounds, size, clamp = optimizer.bounds, optimizer.dimensions, optimizer.velocity_clamp
        lower, upper = (np.broadcast_to(side, size) for side in bounds or (-np.inf, np.inf))
        # However close the particles begin, their first velocities scatter them this far.
        margin = 1 if clamp is None else np.abs(clamp).max(axis=0)
        is_boxed = np.isfinite(lower) & np.isfinite(upper)
        filled = self._first.min(axis=0) - margin, self._first.max(axis=0) + margin
        return Space(lower, upper, start=tuple(np.where(is_boxed, [lower, upper], filled)))

    def evaluate(self, points: Array) -> tuple[Array, None]:
        return self._counted(points), None

    def load(self, population: Population) -> None:
        self._pending = None
        self._place(population.positions, np.zeros_like(population.positions), population.values)

    def mirror(self, population: Population) -> str | None:
        optimizer, ledger = self.optimizer, self.run.ledger
        values, points, best = population.values, population.positions, population.values.min()
        mean = values.sum() / len(values)
        self._record(optimizer.ToHistory(ledger.lowest, mean, best, points, np.zeros(points.shape)))
        if self._verbose:
            bar = optimizer.rep.t
            bar.set_postfix(best_cost=ledger.lowest, refresh=False)
            bar.update(max(self._iters * ledger.evaluations // (ledger.budget or 1) - bar.n, 0))
        if optimizer.ftol < 0 or self.run.run.search.updates <= optimizer.ftol_iter:
            return None
        bests = np.array(optimizer.mean_neighbor_history[-optimizer.ftol_iter - 1 :])
        is_calm = np.abs(np.diff(bests)) < optimizer.ftol * (1 + np.abs(bests[:-1]))
        return _FTOL if is_calm.all() else None


@saved
class Swarm(Hook):
    methods = ("optimize",)

    def optimize(
        self,
        objective_func: Callable,
        iters: int,
        n_processes: int | None = None,
        verbose: bool = True,
        **kwargs: Any,
    ) -> tuple[Any, Array]:
        kind = _ContinuousFlight if isinstance(self.optimizer, SwarmOptimizer) else _Flight
        flight = kind(self.optimizer, self.watcher, iters, verbose)
        self.monitor = flight.run
        return flight.optimize(partial(objective_func, **kwargs), n_processes)

    def __getstate__(self) -> dict[str, Any]:
        # A run lasts one call, and the watcher has its report.
        return vars(self) | {"monitor": None}


_adapter = partial(declare, attach=Swarm.attach, resumes=True, oldest=("pyswarms", "1.3.0"))
ADAPTERS = [
    _adapter("pyswarms", SwarmOptimizer, _ContinuousFlight),
    _adapter("pyswarms' BinaryPSO", DiscreteSwarmOptimizer, _Flight),
]
