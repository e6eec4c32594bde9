"""What each host's old hook knew of a run under way, in the terms of today's."""

from operator import itemgetter
from typing import Any

from runwatch.core.signal import Action, Reason
from runwatch.hosts import Start
from runwatch.migration.hooks import OldHook, take_over
from runwatch.migration.runs import STATES
from runwatch.migration.values import State


class OldCmaes(OldHook):
    def resume(self, hook: Any, old: State) -> None:
        run = take_over(hook._current(), old)
        run._shown_at = run.ledger.evaluations


class OldPycma(OldHook):
    def resume(self, hook: Any, old: State) -> None:
        es, run = hook.optimizer, old["monitor"].run
        iterations = 0 if len(run.searches) > 1 else es.countiter - run.generations
        size = run.searches[0].size or es.popsize
        hook._before = iterations, es.countevals - run.evaluations, size
        hook._defaults = old["_overruled"]
        take_over(hook._current(), old)


class OldCounted:
    """The objective that a strategy keeps from `fmin2`. From here on it is the user's own."""

    _function: Any

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def __reduce__(self) -> tuple:
        return itemgetter(0), ([self._function],)


class OldPymoo(OldHook):
    def resume(self, hook: Any, old: State) -> None:
        algorithm, incumbent = hook.optimizer, old.get("_incumbent")
        if hasattr(algorithm, "mating"):  # Adaptive control is runwatch's own business by now.
            vars(algorithm.mating).pop("do", None)
        if is_restarting := old.get("_put_back") is not None:
            vars(algorithm).update(old["_put_back"], is_initialized=True)
        groups = algorithm.pop, algorithm.opt, incumbent
        members = [member for group in groups if group is not None for member in group.tolist()]
        if old["monitor"].ledger.maximize:
            for member in members:
                member.data["is_negated"] = True
        run = hook._current()
        hook._take_in(members, is_new=False)
        take_over(run, old)
        self._reckon_budget(hook)
        if STATES[old["monitor"]]["_ending"].reason is Reason.LIMIT and not run.done:
            algorithm.termination.force_termination, algorithm.termination.perc = False, 0.0
        if settings := old.get("_settings_at_start"):
            run.executor._users_settings = {k: v for k, v in settings.items() if k != "control"}
        if is_restarting:  # The search that had yet to begin does so anywhere.
            seed = int(algorithm.random_state.integers(1, 2**31))
            hook.reseed(Start(run.run.signals[-1].population or len(algorithm.pop), None, 1, seed))

    @staticmethod
    def _reckon_budget(hook: Any) -> None:
        """pymoo's generations began again at each restart, so those of the first search count."""
        algorithm, run = hook.optimizer, hook.monitor.run
        hook._spent_before -= run.evaluations
        hook._origin = hook._origin[0], run.evaluations
        hook._cost = hook._planned_cost() or run.generation_cost or 1
        if restarts := [s for s in run.signals if s.action is Action.RESTART and s.taken]:
            hook._origin = restarts[0].generation, restarts[0].evaluations
            hook._cost *= run.searches[0].size / (restarts[-1].population or run.searches[0].size)
            hook.align_generation()
        if algorithm.is_initialized:
            hook.monitor.expect(hook._budget())
