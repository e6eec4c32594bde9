"""Old monitors and watchers. Today's are built as usual, and then take over the books."""

from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from runwatch.core.plan import Plan
from runwatch.core.signal import Action
from runwatch.core.state import Terms
from runwatch.hosts import Adapter, HostedRun, Watcher
from runwatch.hosts.live import LiveRun
from runwatch.hosts.monitor import Monitor
from runwatch.hosts.options import Options
from runwatch.migration.values import Fields, State, become, known_fields, records
from runwatch.runs._recording import Recorder

_BOOKS = ("evaluations", "non_finite", "lowest", "violation", "best_x", "seconds")
_COURSE = (
    *("searches", "signals", "generations", "generation_cost", "settings"),
    *("restarts_itself", "can_restart_near", "at_checkpoint"),
)

STATES: WeakKeyDictionary[HostedRun, State] = WeakKeyDictionary()
"""What each hosted run was made from, for a hook that must begin it again with a driver."""


class OldMonitor:
    def __setstate__(self, state: State) -> None:
        old, policies = state["run"], _policies(state["plan"])
        options = {"budget": old.budget, "maximize": old.maximize, "model": old.model}
        carry_on(become(self, Monitor, policies, **options), state)


class OldHostMonitor:
    """It becomes a run with no driver, which is all that a third party's hook needs."""

    def __setstate__(self, state: State) -> None:
        old, plan = state["run"], _plan(state["plan"])
        options = Options(plan.policies, state["_enforced_budget"], old.maximize, old.model)
        run = become(self, HostedRun, state["host"], options, plan, None, False)
        run.expect(old.budget)
        carry_on(run, state)
        STATES[run] = state


class OldWatcher:
    def __setstate__(self, state: State) -> None:
        options, plan = Options(**vars(state["options"])), _plan(state["plan"])
        adapter = Adapter(state["host"], callable, max, near=state["_near"])
        # The run file may be out of reach by now, which must not keep the checkpoint from opening.
        watcher = become(self, Watcher, adapter, Options("observe", model=options.model))
        watcher.options = replace(options, policy=plan.policies)
        watcher.plan, watcher.latest = plan, state["latest"]


def carry_on(run: LiveRun, state: State) -> None:
    """Put a run that has just been made where the old one was."""
    old, ledger = state["run"], run.ledger
    books = {name: getattr(old, name) for name in _BOOKS}
    ledger.__setstate__(books | {"records": list(records(old.searches))})
    vars(run.run).update({name: getattr(old, name) for name in _COURSE})
    run.run.actions -= state["plan"].actions - old.actions
    if len(old.searches) > 1 and Action.RESTART in run.plan.actions:
        ledger.steer()
    for listener in state["_listeners"]:
        if isinstance(listener, Recorder):
            listener._journal.run = run.run
    if isinstance(run, HostedRun):
        run._shown_at, run._host_search = state["_shown_at"], state["_host_search"]
    public = {name: state[f"_{name}"] for name in ("listeners", "ending", "final_signal", "faults")}
    run.__setstate__(public | {name: state[name] for name in ("_on_signal", "_advice")})


def _plan(old: Fields) -> Plan:
    return Plan.of(_policies(old), old.actions, Terms())


def _policies(old: Fields) -> list:
    """A run keeps the policies that it began with, whatever its preset stands for today."""
    return list(map(_renewed, old.policies))


def _renewed(policy: Any) -> Any:
    if not type(policy).__module__.startswith("runwatch."):
        return policy
    options = known_fields(policy, vars(policy))
    return type(policy)(**{name: _renewed(value) for name, value in options.items()})
