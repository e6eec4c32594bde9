"""mealpy's optimizers."""

import inspect
from typing import Any

import mealpy
import numpy as np

from runwatch.adapters._hook import Hook, temporarily
from runwatch.common.errors import UnsupportedError
from runwatch.core.signal import CONTINUE, Action, Signal
from runwatch.hosts.hosted import Adapter, HostMonitor

_NAMES: dict[type, dict[str, str]] = {
    mealpy.DE.OriginalDE: {"F": "wf", "CR": "cr"},
    mealpy.PSO.OriginalPSO: {"w": "w", "c1": "c1", "c2": "c2"},
}


class _Hook(Hook):
    methods = ("solve", "check_termination", "get_target")
    _signal = CONTINUE

    def solve(self, *args: Any, **kwargs: Any) -> Any:
        model, solve = self.optimizer, self.original("solve")
        arguments = inspect.signature(solve).bind(*args, **kwargs).arguments
        problem, seed = arguments.get("problem"), arguments.get("seed")
        described = problem if isinstance(problem, dict) else vars(problem)
        maximize = described.get("minmax") == "max"
        self.monitor = monitor = self.watcher.start((model.epoch + 1) * model.pop_size, maximize)
        names = _NAMES.get(type(model), {}).values()
        found: list[Any] = []
        with monitor:
            while not found or (self._signal.action is Action.RESTART and not monitor.done):
                if found:
                    monitor.restarted()
                    arguments["starting_solutions"] = self._near_start()
                    arguments["seed"] = None if seed is None else seed + 7919 * len(found)
                with temporarily(model, **{name: getattr(model, name) for name in names}):
                    found.append(solve(**arguments))
            monitor.ended_by("mealpy's termination")
        model.g_best = (max if maximize else min)(found, key=lambda agent: agent.target.fitness)
        return model.g_best

    def _near_start(self) -> list | None:
        model, signal = self.optimizer, self._signal
        if signal.centre is None:
            return None
        fresh = [model.problem.generate_solution(encoded=True) for _ in range(model.pop_size)]
        return [model.problem.correct_solution(start) for start in signal.start(fresh)]

    def get_target(self, solution: Any, *args: Any, **kwargs: Any) -> Any:
        target = self.original("get_target")(solution, *args, **kwargs)
        monitor = self.monitor
        if monitor is None:
            return target
        if len(target.objectives) > 1 and self.optimizer.problem.obj_weights is None:
            raise UnsupportedError("runwatch follows one objective: give the problem obj_weights.")
        if self.optimizer.mode not in ("thread", "process"):
            monitor.count(target.fitness, solution)
        if monitor.plan.actions and not np.isfinite(target.fitness):
            return type(target)(-np.inf if monitor.run.maximize else np.inf)  # NaN upsets sorting.
        return target

    def check_termination(self, mode: str = "start", *args: Any, **kwargs: Any) -> Any:
        finished = self.original("check_termination")(mode, *args, **kwargs)
        monitor, self._signal = self.monitor, CONTINUE
        if monitor is None:
            return finished
        if mode == "start":
            rule, model = self.optimizer.termination, self.optimizer
            monitor.expect(rule and rule.max_fe)
            monitor.expect(rule and rule.max_epoch and (rule.max_epoch + 1) * model.pop_size)
            return finished
        signal = monitor.guarded(self._observe, monitor)
        self._signal = CONTINUE if finished else signal
        return finished or signal.action in (Action.STOP, Action.RESTART)

    def _observe(self, monitor: HostMonitor) -> Signal:
        model = self.optimizer
        # A particle keeps its personal best apart from where it is.
        is_swarm = all(getattr(agent, "local_target", None) for agent in model.pop)
        positions = [agent.local_solution if is_swarm else agent.solution for agent in model.pop]
        values = [(agent.local_target if is_swarm else agent.target).fitness for agent in model.pop]
        if model.mode in ("thread", "process"):  # The workers' counts never come back.
            cost = len(values) * (1 if monitor.run.search.updates else 2)
            monitor.count(model.g_best.target.fitness, model.g_best.solution, cost)
        names = _NAMES.get(type(model), {})
        settings = {name: getattr(model, own) for name, own in names.items()}
        signal = monitor.show(values, positions, settings=settings)
        for name, value in (signal.settings or {}).items():
            setattr(model, names[name], float(np.mean(value)))
        return signal


def _adapter(name: str, kind: type) -> Adapter:
    def accepts(model: Any) -> bool:
        return type(model) is kind if kind in _NAMES else isinstance(model, kind)

    return Adapter(name, accepts, _Hook.attach, True, tuple(_NAMES.get(kind, ())), near=True)


ADAPTERS = [
    _adapter("mealpy's OriginalDE", mealpy.DE.OriginalDE),
    _adapter("mealpy's OriginalPSO", mealpy.PSO.OriginalPSO),
    _adapter("other mealpy optimizers", mealpy.Optimizer),
]
