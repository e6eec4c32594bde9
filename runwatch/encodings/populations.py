"""The encodings `ff`, `ffs` and `iela`, which keep a population's size and dimension.

They follow P. Korošec, "Forecasting continuous optimization algorithm performance improvement
within each run" (Swarm and Evolutionary Computation), sections 3.1 and 3.2.
"""

from collections.abc import Sequence

import numpy as np

from runwatch.common.types import Array
from runwatch.encodings.ela import landscape_features


def raw_features(encoding: str, values: Array, positions: Array) -> Array:
    """[generations, features], with NaN for a landscape feature that is undefined.

    `values` [generations, members] are minimised. The last feature is the log improvement.
    """
    # Survivors often stay as they were, and an unchanged population is encoded once.
    is_new = np.r_[True, (positions[1:] != positions[:-1]).any(axis=(1, 2))]
    is_new[1:] |= (values[1:] != values[:-1]).any(axis=1)
    y, x = _scaled(values[is_new]), _scaled(positions[is_new])
    if encoding == "iela":
        # Ratios of fitted coefficients reach 1e15, which no network could take in as they are.
        described = np.arcsinh(landscape_features(x, y))
        described[(y.max(axis=1) == 0) | (x.max(axis=(1, 2)) == 0)] = 0  # collapsed: no landscape
    else:
        members = np.concatenate([y[..., None], x], axis=2)
        if encoding == "ffs":
            order = np.argsort(-y, axis=1, kind="stable")
            members = np.take_along_axis(members, order[..., None], axis=1)
        described = members.reshape(len(members), -1)
    best = values.min(axis=1)
    improvement = np.r_[0, log_gain(best[:-1], best[1:])]
    return np.column_stack([described.astype(np.float32)[is_new.cumsum() - 1], improvement]).astype(
        np.float32
    )


def select(features: Array, columns: Sequence[int] | None) -> Array:
    """A feature that was valid throughout training counts as 0 where it fails later."""
    if columns is None:
        return features
    return np.nan_to_num(features[:, list(columns)], nan=0, posinf=0, neginf=0)


def log_gain(before: Array, after: Array) -> Array:
    """log(max(before - after, 0) + 1), and 0 where `before` is no finite value."""
    with np.errstate(invalid="ignore", over="ignore"):
        return np.log1p(np.nan_to_num(before - after, nan=0, posinf=0).clip(min=0))


def _scaled(array: Array) -> Array:
    """Min-max scaling with one range for each generation. Failures count as the worst."""
    axes, finite = tuple(range(1, array.ndim)), np.isfinite(array)
    low = array.min(axis=axes, keepdims=True, where=finite, initial=np.inf)
    high = array.max(axis=axes, keepdims=True, where=finite, initial=-np.inf)
    with np.errstate(all="ignore"):
        return np.where(finite, np.nan_to_num((array - low) / (high - low)), 1.0)
