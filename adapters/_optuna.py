"""optuna studies with any sampler. A study is one run, and its stored trials are the history."""

import inspect
import math
import threading
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from runwatch.hosts import (
    Adapter,
    Hook,
    HostedRun,
    Kind,
    Population,
    UnsupportedError,
    Watcher,
    saved,
)

_FINISHED = TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL
_KINDS: dict[type, Kind] = {
    optuna.samplers.CmaEsSampler: "cma",
    optuna.samplers.NSGAIISampler: "ga",
    optuna.samplers.NSGAIIISampler: "ga",
}
_lock = threading.RLock()
"""With `n_jobs`, callbacks come from several threads. It lives here so that studies pickle."""


@saved
class Study(Hook):
    methods = "optimize", "tell"
    _latest: Population

    def __init__(self, optimizer: Any, watcher: Watcher) -> None:
        super().__init__(optimizer, watcher)
        if (count := len(optimizer.directions)) != 1:
            raise UnsupportedError(f"runwatch follows one objective, and this study has {count}.")
        self._counted: set[int] = set()

    @property
    def kind(self) -> Kind:
        sampler = self.optimizer.sampler
        return next(
            (kind for known, kind in _KINDS.items() if isinstance(sampler, known)), "sampler"
        )

    def read(self) -> Population:
        return self._latest

    def optimize(self, *args: Any, **kwargs: Any) -> None:
        optimize = self.original("optimize")
        given = inspect.signature(optimize).bind(*args, **kwargs).arguments
        if any(self.watcher.plan.declared("seconds")):
            self.monitor = None  # Each call has the whole time.
        trials = math.inf if given.get("n_trials") is None else given["n_trials"]
        with self._carry_on(trials) as run:
            if run.ledger.room < trials:  # Or threads would have begun more.
                given["n_trials"] = int(run.ledger.room)
            if not run.stopped:
                optimize(**given | {"callbacks": [*(given.get("callbacks") or ()), self._after]})
            run.ended_by("optuna's timeout or a call of study.stop")

    def tell(self, *args: Any, **kwargs: Any) -> FrozenTrial:
        if self.monitor is None or (self.monitor.done and not self.monitor.stopped):
            self._carry_on(math.inf)
        trial = self.original("tell")(*args, **kwargs)
        self._take(trial)
        return trial

    def report(self) -> Any:
        if self.monitor:
            self._catch_up()
        return super().report()

    def _carry_on(self, trials: float) -> HostedRun:
        if self.monitor is None:
            maximize = self.optimizer.direction is optuna.study.StudyDirection.MAXIMIZE
            self.monitor, self._counted = self.watcher.start(None, maximize, driver=self), set()
        run = self.monitor
        self._catch_up()
        run.reopen()
        run.expect(run.ledger.evaluations + trials)
        if run.run.generations:
            run.reconsider(limits_only=True)
        if run.ledger.room < 1:
            run.budget_spent(stop=True)
        return run

    def _catch_up(self) -> None:
        """On trials that were stored before, added, or made by other processes."""
        for trial in self.optimizer.get_trials(deepcopy=False, states=_FINISHED):
            if trial.number not in self._counted:
                self._take(trial, is_history=True)

    def _after(self, study: Any, trial: FrozenTrial) -> None:
        self._take(trial)
        if self.monitor and self.monitor.stopped:
            study.stop()

    def _take(self, trial: Any, is_history: bool = False) -> None:
        """A pruned or failed trial costs an evaluation and has no value."""
        value = trial.value if trial.state is TrialState.COMPLETE else math.nan
        limits = trial.system_attrs.get("constraints") or getattr(trial, "constraints", None) or ()
        limits = limits.values() if isinstance(limits, dict) else limits
        violation = sum(max(limit, 0.0) for limit in limits)
        with _lock:
            if (run := self.monitor) is None or trial.number in self._counted:
                return
            self._counted.add(trial.number)
            run.ledger.enter(value, trial.params, violation, trial.state is not TrialState.PRUNED)
            self._latest = Population([value], None, [violation] if violation else None)
            (run.recall if is_history else run.step)()


ADAPTERS = [
    Adapter(
        "optuna",
        lambda study: isinstance(study, optuna.Study),
        Study.attach,
        constraints=True,
        instead_of_resume="Give the study a storage, and create it with load_if_exists=True.",
        driver=Study,
        oldest=("optuna", "4.0"),
    )
]
