"""Any parametrization as rows of numbers.

nevergrad's standardized data would round a small step away, and draw a choice anew each time. So a
row holds whole numbers and choices by their value, and the rest by the raw numbers under
nevergrad's transforms, such as the exponent of a `Log`.
"""

from typing import Any

import numpy as np
from nevergrad.parametrization import _datalayers as layers
from nevergrad.parametrization import helpers

from runwatch.hosts import Array, Space, saved

_START_SIGMAS, _BOX_SIGMAS = 2, 7
"""Searches begin this near the initial value, or anywhere in bounds that are no further apart."""


@saved
class Coordinates:
    def __init__(self, parametrization: Any) -> None:
        self.parametrization = parametrization
        self._counting = [_counting_layer(leaf) for leaf in helpers.list_data(parametrization)]

    def space(self) -> Space:
        leaves = zip(helpers.list_data(self.parametrization), self._counting, strict=True)
        lower, upper, low, high, whole, categorical = np.hstack([_ranges(*each) for each in leaves])
        is_free = not _checks(self.parametrization)
        constraints = None if is_free else self.constraints
        kinds = {"whole": whole, "categorical": categorical}
        return Space(lower, upper, start=(low, high), constraints=constraints, **kinds)

    def point(self, candidate: Any) -> Array:
        leaves = zip(helpers.list_data(candidate), self._counting, strict=True)
        return np.concatenate([leaf._layers[at]._layered_get_value() for leaf, at in leaves], None)

    def candidate(self, point: Array) -> Any:
        child = self.parametrization.spawn_child()
        child.heritage["lineage"] = child.uid
        for leaf, at in zip(helpers.list_data(child), self._counting, strict=True):
            layer = leaf._layers[at]
            shape = leaf._value.shape[: 1 if isinstance(layer, layers.SoftmaxSampling) else None]
            own, point = np.split(point, [np.prod(shape, dtype=int)])
            layer._layered_set_value(own.reshape(shape).astype(int if at else float))
            leaf._value = leaf._value.astype(float, copy=False)
        return child

    def constraints(self, points: Array) -> Array:
        """A cheap constraint returns True, or a number that is 0 or more, where it holds."""
        rows = [[check(x.value) for x, check in _checks(self.candidate(row))] for row in points]
        return np.array([[-v if isinstance(v, float) else 1.0 - v for v in row] for row in rows])


def _checks(parameter: Any) -> list[tuple[Any, Any]]:
    parts = (part for _, part in helpers.flatten(parameter))
    return [(part, check) for part in parts for check in part._constraint_checkers]


def _clips(layer: Any) -> bool:
    return type(layer) is layers.BoundLayer or getattr(layer, "_method", "") in (
        "clipping",
        "bouncing",
    )


def _counting_layer(leaf: Any) -> int:
    """Where a choice or a plain integer shows its value; 0, the raw numbers, for all else."""
    is_plain = all(map(_clips, layers.Operation.filter_from(leaf)))
    found = (each for each in layers.Int.filter_from(leaf) if each.arity or is_plain)
    return next((each._layer_index for each in found), 0)


@np.errstate(all="ignore")
def _ranges(leaf: Any, at: int) -> Array:
    """A column for each variable: bounds, start region, and whether it is whole and categorical."""
    if at and (layer := leaf._layers[at]).arity:
        column = [0, layer.arity - 1] * 2 + [True, not layer.ordered]
        return np.tile(column, (len(leaf._value), 1)).T
    bounds: list[Any] = [-np.inf, np.inf]
    inner: list[Any] = []
    is_uniform = False
    for layer in layers.Operation.filter_from(leaf):
        if _clips(layer):
            for side, bound in enumerate(layer.bounds):
                for each in inner if bound is not None else ():
                    bound = each.backward(bound)
                bounds[side] = bounds[side] if bound is None else bound
            is_uniform = layer.uniform_sampling
        if not isinstance(layer, layers.ForwardableOperation):
            break
        inner.insert(0, layer)
    lower, upper, sigma = np.minimum(*bounds), np.maximum(*bounds), leaf.sigma.value
    reach = np.where(
        is_uniform | (upper - lower <= _BOX_SIGMAS * sigma), np.inf, _START_SIGMAS * sigma
    )
    rows = lower, upper, leaf._value - reach, leaf._value + reach, bool(at), leaf.integer and not at
    return np.reshape(np.broadcast_arrays(*rows), (len(rows), -1))
