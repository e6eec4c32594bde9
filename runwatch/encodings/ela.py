"""Exploratory landscape features of the groups basic, disp, ela_meta and ela_level.

They are computed for many populations at once, and named and defined as in flacco and pflacco.
"""

from itertools import product

import numpy as np

from runwatch.common.types import Array

_DISPERSION_SHARES = (0.02, 0.05, 0.1, 0.25)
_LEVEL_SHARES = (0.1, 0.25, 0.5)
_FOLDS = 10
_NUMBERS_AT_ONCE = 2_000_000

NAMES = (
    *(f"basic.{name}" for name in ("dim", "observations")),
    *(f"basic.{a}_{b}" for a, b in product(("lower", "upper", "objective"), ("min", "max"))),
    *(
        f"disp.{kind}_{centre}_{round(100 * share):02}"
        for kind, centre, share in product(
            ("ratio", "diff"), ("mean", "median"), _DISPERSION_SHARES
        )
    ),
    *(f"ela_meta.lin_simple.{name}" for name in ("adj_r2", "intercept", "coef.min", "coef.max")),
    "ela_meta.lin_simple.coef.max_by_min",
    "ela_meta.lin_w_interact.adj_r2",
    "ela_meta.quad_simple.adj_r2",
    "ela_meta.quad_simple.cond",
    "ela_meta.quad_w_interact.adj_r2",
    *(
        f"ela_level.{name}_{round(100 * share)}"
        for share, name in product(_LEVEL_SHARES, ("mmce_lda", "mmce_qda", "lda_qda"))
    ),
)


@np.errstate(all="ignore")
def landscape_features(x: Array, y: Array) -> Array:
    """[populations, len(NAMES)] from x [populations, members, variables]; NaN if undefined."""
    count, size, dimension = x.shape
    step = max(1, _NUMBERS_AT_ONCE // (size * max(size * dimension, 2 * dimension**2)))
    parts = [(x[start : start + step], y[start : start + step]) for start in range(0, count, step)]
    groups = (_basic, _dispersion, _meta_models, _level_sets)
    return np.vstack([np.hstack([group(*part) for group in groups]) for part in parts])


def _basic(x: Array, y: Array) -> Array:
    """The bounds are those of the population."""
    ends = [f(a, axis=1) for a in (x.min(axis=1), x.max(axis=1), y) for f in (np.min, np.max)]
    return np.column_stack([np.full(len(x), x.shape[2]), np.full(len(x), x.shape[1]), *ends])


def _dispersion(x: Array, y: Array) -> Array:
    """Distances among the best members against those among all. Twins do not count."""
    first, second = np.triu_indices(x.shape[1], 1)
    gaps = x[:, first] - x[:, second]
    distances = np.sqrt(np.einsum("pdv,pdv->pd", gaps, gaps))
    worse = np.maximum(y[:, first], y[:, second])
    limits = np.quantile(y, [*_DISPERSION_SHARES, 1], axis=1)[..., None]
    included = (worse <= limits) & (distances > 0)
    counts = included.sum(axis=2)
    means = (distances * included).sum(axis=2) / counts
    ordered = np.sort(np.where(included, distances, np.nan), axis=2)
    middles = np.stack([(counts - 1) // 2, counts // 2], axis=2).clip(0, len(first) - 1)
    medians = np.take_along_axis(ordered, middles, axis=2).mean(axis=2)
    ratios = [centre[:-1] / centre[-1] for centre in (means, medians)]
    return np.vstack([*ratios, *(centre[:-1] - centre[-1] for centre in (means, medians))]).T


def _meta_models(x: Array, y: Array) -> Array:
    squared = np.concatenate([x, x * x], axis=2)
    linear_fit, slopes = _least_squares(x, y)
    quadratic_fit, coefficients = _least_squares(squared, y)
    intercept = y.mean(axis=1) - (x.mean(axis=1) * slopes).sum(axis=1)
    least, most = np.abs(slopes).min(axis=1), np.abs(slopes).max(axis=1)
    curvatures = np.abs(coefficients[:, x.shape[2] :])
    return np.column_stack(
        [
            *(linear_fit, intercept, least, most, most / least),
            _least_squares(_with_interactions(x), y)[0],
            *(quadratic_fit, curvatures.max(axis=1) / curvatures.min(axis=1)),
            _least_squares(_with_interactions(squared), y)[0],
        ]
    )


def _with_interactions(x: Array) -> Array:
    first, second = np.triu_indices(x.shape[2], 1)
    return np.concatenate([x, x[..., first] * x[..., second]], axis=2)


def _least_squares(x: Array, y: Array) -> tuple[Array, Array]:
    """Adjusted R squared, and the coefficients of least norm, by the smaller normal equations."""
    _, size, terms = x.shape
    x, y = x - x.mean(axis=1, keepdims=True), (y - y.mean(axis=1, keepdims=True))[..., None]
    transposed = x.swapaxes(1, 2)
    gram = transposed @ x if terms < size else x @ transposed
    ridge = 1e-14 * np.trace(gram, axis1=1, axis2=2) + 1e-200
    gram += ridge[:, None, None] * np.eye(gram.shape[1])
    if terms < size:
        fitted = np.linalg.solve(gram, transposed @ y)
    else:
        fitted = transposed @ np.linalg.solve(gram, y)
    unexplained = np.square(y - x @ fitted).sum(axis=(1, 2)) / np.square(y).sum(axis=(1, 2))
    return 1 - unexplained * (size - 1) / (size - terms - 1), fitted[..., 0]


def _level_sets(x: Array, y: Array) -> Array:
    """How well discriminant analysis tells the best members from the rest, cross-validated."""
    features = np.full((len(x), len(_LEVEL_SHARES), 3), np.nan)
    is_low = y[:, None] < np.quantile(y, _LEVEL_SHARES, axis=1).T[..., None]
    for population, level in np.argwhere(is_low.sum(axis=2) >= _FOLDS):
        linear, quadratic = _discriminant_errors(x[population], is_low[population, level])
        features[population, level] = linear, quadratic, linear / quadratic
    return features.reshape(len(x), -1)


def _discriminant_errors(x: Array, is_low: Array) -> tuple[np.float64, np.float64]:
    classes = np.stack([is_low == is_low[0], is_low != is_low[0]])
    tested = _stratified_folds(classes) == np.arange(_FOLDS)[:, None]
    trained = (classes[:, None] & ~tested).astype(float)  # [class, fold, member]
    counts = trained.sum(axis=2)[..., None]
    offsets = x - (trained @ x / counts)[:, :, None]
    scatter = (offsets * trained[..., None]).swapaxes(-1, -2) @ offsets

    def error(covariance: Array) -> np.float64:
        covariance = covariance + 1e-12 * np.eye(x.shape[1])
        distances = (offsets @ np.linalg.inv(covariance) * offsets).sum(axis=3)
        scores = 2 * np.log(counts) - distances - np.linalg.slogdet(covariance)[1][..., None]
        is_wrong = (scores[1] > scores[0]) != classes[1]
        return ((is_wrong & tested).sum(axis=1) / tested.sum(axis=1)).mean()

    pooled = scatter.sum(axis=0) / counts.sum(axis=0)[..., None]
    has_full_rank = counts.min() > x.shape[1]
    return error(pooled), error(scatter / counts[..., None]) if has_full_rank else np.float64("nan")


def _stratified_folds(classes: Array) -> Array:
    """Each class fills the folds in order, in the sizes that dealing them out in turn gives."""
    folds, dealt = np.empty(classes.shape[1], int), 0
    for members in classes:
        count = int(members.sum())
        folds[members] = np.sort((dealt + np.arange(count)) % _FOLDS)
        dealt += count
    return folds
