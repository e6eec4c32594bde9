"""nevergrad's old hook, which held positions in nevergrad's standardized space."""

from typing import Any

import numpy as np

from runwatch.adapters._nevergrad_hook import engine_of
from runwatch.common.types import Array
from runwatch.core.signal import Signal
from runwatch.hosts import Population, Start
from runwatch.migration.hooks import OldHook, take_over
from runwatch.migration.values import State

_SMALL_STEP = 1e-3


class OldNevergrad(OldHook):
    def resume(self, hook: Any, old: State) -> None:
        optimizer, run = hook.optimizer, take_over(hook.run, old)
        hook._asked_before = optimizer.num_ask - old["_asks"]
        run.expect(hook._asks_allowed)
        hook.searcher, hook._best = old["_searcher"], old["_best"]
        hook._told = [(member, run.sign * value, excess) for member, value, excess in old["_told"]]
        if hook.searcher is not optimizer:
            hook.aside = dict.fromkeys(hook.in_flight - old["_proposed"].keys())
        if run._learn_space():
            _change_coordinates(hook)
        if old["_start"].centre is not None:
            _leave_the_narrow_space(hook, old["_start"])


def _point(hook: Any, standardized: Array) -> Array:
    candidate = hook.optimizer.parametrization.spawn_child().set_standardized_data(standardized)
    return hook.coordinates.point(candidate)


def _change_coordinates(hook: Any) -> None:
    """A population's width is measured against its widest, which must be in the same unit."""
    origin, searches = np.zeros(hook.optimizer.dimension), hook.run.run.searches
    for search in searches:
        if search.best_position is not None:
            search.best_position = _point(hook, search.best_position)
    unit = (_point(hook, origin + _SMALL_STEP) - _point(hook, origin)) / _SMALL_STEP
    trace = searches[-1].trace
    if len(widest := trace._precedent.widest_variance) == len(unit):
        widest = np.maximum(widest * unit**2, np.finfo(float).tiny)
        trace._precedent = trace._precedent._replace(widest_variance=widest, centre=None)


def _leave_the_narrow_space(hook: Any, start: Signal) -> None:
    """A search near a point ran in a space of its own. It goes on in the user's."""
    engine, reference = engine_of(hook.searcher), hook.searcher.parametrization
    if hasattr(hook, "load"):
        kept = (member.heritage.get("best_parent", member) for member in engine.population.values())
        members = [member for member in kept if member.loss is not None]
        places = [member.get_standardized_data(reference=reference) for member in members]
        if len(members) == engine.llambda:
            points = np.array([_point(hook, start.start(place)) for place in places])
            hook.load(Population(np.array([member.loss for member in members]), points))
            return
        size, radius = engine.llambda, start.radius
        places = reference.random_state.normal(size=(size, reference.dimension))
    else:
        size, places = engine._popsize, [engine.es.mean]
        radius = start.radius * engine.es.sigma / engine.es.sigma0
    hook.reseed(Start(size, np.array([_point(hook, start.start(p)) for p in places]), radius, 0))
    hook.run._host_search = None
