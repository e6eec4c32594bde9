"""pyswarms' optimizers. The model follows the personal bests."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pyswarms.base import DiscreteSwarmOptimizer, SwarmOptimizer

from runwatch.adapters._hook import Hook, Negated, temporarily
from runwatch.core.signal import Action, Signal
from runwatch.hosts.hosted import Adapter, HostMonitor

_TUNABLE = ("w", "c1", "c2")
_HISTORIES = ("cost", "mean_pbest", "mean_neighbor", "pos", "velocity")


class _Leave(Exception):
    """pyswarms' loop has no other way out that takes effect in the same iteration."""

    def __init__(self, signal: Signal) -> None:
        self.signal = signal


class _Topology:
    """The optimizer's topology, which it consults once an iteration, after evaluating."""

    def __init__(self, topology: Any, observe: Callable[[], None]) -> None:
        self._topology, self._observe = topology, observe
        self.compute_gbest, self.compute_position = (
            topology.compute_gbest,
            topology.compute_position,
        )

    def compute_velocity(self, swarm: Any, *args: Any, **kwargs: Any) -> Any:
        self._observe()
        if not swarm.best_pos.size:  # With no finite value yet, pyswarms has no leader and fails.
            swarm.best_pos = swarm.position[0].copy()
        return self._topology.compute_velocity(swarm, *args, **kwargs)


class _Hook(Hook):
    methods = ("optimize",)

    def optimize(self, objective_func: Callable, iters: int, *args: Any, **kwargs: Any) -> tuple:
        optimizer, sign = self.optimizer, self.watcher.sign
        objective = objective_func if sign == 1 else Negated(objective_func)
        self.monitor = monitor = self.watcher.start(iters * optimizer.n_particles)
        topology = _Topology(optimizer.top, lambda: self._observe(monitor))
        settings, found = dict(optimizer.options), []
        with monitor, temporarily(optimizer, top=topology, options=dict(settings), init_pos=None):
            while True:
                self._recorded = len(optimizer.cost_history)
                try:
                    remaining = iters - monitor.run.generations
                    found.append(self.original("optimize")(objective, remaining, *args, **kwargs))
                    if len(optimizer.cost_history) > self._recorded:  # ftol left the loop early
                        monitor.guarded(self._show, monitor)
                    monitor.ended_by("pyswarms' ftol")
                    break
                except _Leave as leave:
                    swarm = optimizer.swarm
                    leader = swarm.pbest_cost.argmin()
                    found.append((swarm.pbest_cost[leader], swarm.pbest_pos[leader].copy()))
                    if leave.signal.action is Action.STOP:
                        break
                    self._restart(monitor, leave.signal, settings)
        cost, position = min(found, key=lambda pair: pair[0])
        if len(found) > 1:
            optimizer.swarm.best_cost, optimizer.swarm.best_pos = cost, position.copy()
        return sign * cost, position

    def _observe(self, monitor: HostMonitor) -> None:
        signal = monitor.guarded(self._show, monitor)
        if signal.action is Action.RETUNE:
            self.optimizer.options.update(signal.settings or {})
            self.optimizer.swarm.options = self.optimizer.swarm.options | dict(
                signal.settings or {}
            )
        elif signal.action is not Action.CONTINUE:
            raise _Leave(signal)

    def _show(self, monitor: HostMonitor) -> Signal:
        swarm, sign = self.optimizer.swarm, self.watcher.sign
        self._recorded += 1
        monitor.count_all(sign * np.asarray(swarm.current_cost), swarm.position)
        settings = {name: swarm.options[name] for name in _TUNABLE}
        return monitor.show(sign * swarm.pbest_cost, swarm.pbest_pos, settings=settings)

    def _restart(self, monitor: HostMonitor, signal: Signal, settings: dict) -> None:
        optimizer = self.optimizer
        optimizer.options.update(settings)
        histories = {
            f"{name}_history": getattr(optimizer, f"{name}_history") for name in _HISTORIES
        }
        optimizer.reset()
        vars(optimizer).update(histories)
        swarm = optimizer.swarm
        swarm.position = swarm.pbest_pos = signal.start(swarm.position)
        swarm.velocity *= signal.radius
        monitor.restarted()


def _adapter(name: str, kind: type) -> Adapter:
    def accepts(optimizer: Any) -> bool:
        return isinstance(optimizer, kind)

    near = kind is SwarmOptimizer
    return Adapter(name, accepts, _Hook.attach, restart=True, retune=_TUNABLE, near=near)


ADAPTERS = [
    _adapter("pyswarms", SwarmOptimizer),
    _adapter("pyswarms' BinaryPSO", DiscreteSwarmOptimizer),
]
