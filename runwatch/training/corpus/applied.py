"""Random instances of the kinds of problem that people bring to these optimizers.

Each function takes a rough dimension and returns a new instance of its family.
"""

import numpy as np
from numpy.random import Generator

from runwatch.common.types import Array
from runwatch.training.corpus.problem import Objective, Problem, boxed


def _fit(family: str, model: Objective, dimension: int, rng: Generator) -> Problem:
    """Fit `model` to its own output at hidden parameters, with or without measurement error."""
    clean = model(rng.uniform(0.1, 0.9, (1, dimension)))
    measured = clean + rng.choice([0, 1e-3, 0.02, 0.1]) * clean.std() * rng.normal(size=clean.shape)
    loss = np.square if rng.random() < 0.8 else np.abs
    return boxed(family, lambda x: loss(model(x) - measured).sum(axis=1), dimension, 0, 1)


def _columns(points: Array, count: int) -> Array:
    """Read each point as records of `count` numbers: [count, points, records, 1]."""
    return points.reshape(len(points), -1, count).transpose(2, 0, 1)[..., None]


def _distances(points: Array, sites: Array | None = None) -> Array:
    """Distances in the plane from each point's sites to `sites`, or to each other."""
    own = points[:, 0::2] + 1j * points[:, 1::2]
    return np.abs(own[:, :, None] - (own[:, None] if sites is None else sites))


def _random_sites(count: int, rng: Generator) -> Array:
    return rng.random(count) + 1j * rng.random(count)


def quadratic(dimension: int, rng: Generator) -> Problem:
    """Its optimum is exactly 0, so the values can shrink until they underflow."""
    centre = rng.uniform(-3, 3, dimension) * rng.integers(2)
    rotation = np.linalg.qr(rng.normal(size=(dimension, dimension)))[0]
    axes = rotation * 10 ** (rng.choice([0, 0.5, 2]) * rng.random(dimension))
    return boxed(
        "quadratic", lambda x: np.square((x - centre) @ axes).sum(axis=1), dimension, -5, 5
    )


def decay_fit(dimension: int, rng: Generator) -> Problem:
    times = np.linspace(0, 1, 24)

    def model(points: Array) -> Array:
        amplitude, rate = _columns(points, 2)
        return (amplitude * np.exp(-20 * rate * times)).sum(axis=1)

    return _fit("decay-fit", model, 2 * min(dimension // 2, 4), rng)


def peak_fit(dimension: int, rng: Generator) -> Problem:
    channels = np.linspace(0, 1, 32)

    def model(points: Array) -> Array:
        height, centre, width = _columns(points, 3)
        return (height / (1 + ((channels - centre) / (0.01 + 0.15 * width)) ** 2)).sum(axis=1)

    return _fit("peak-fit", model, 3 * min(dimension // 3 + 1, 6), rng)


def network_fit(dimension: int, rng: Generator) -> Problem:
    inputs = np.linspace(-1, 1, 16)

    def model(points: Array) -> Array:
        slope, bias, weight = _columns(points, 3) - 0.5
        return (weight * np.tanh(10 * slope * inputs + 5 * bias)).sum(axis=1)

    return _fit("network-fit", model, 3 * min(dimension // 3 + 1, 10), rng)


def ringdown_fit(dimension: int, rng: Generator) -> Problem:
    times = np.linspace(0, 1, 32)

    def model(points: Array) -> Array:
        amplitude, frequency, phase, rate = _columns(points, 4)
        waves = np.sin(60 * frequency * times + 6.3 * phase)
        return (amplitude * waves / (1 + 4 * rate * times)).sum(axis=1)

    return _fit("ringdown-fit", model, 4 * min(dimension // 4 + 1, 3), rng)


def clustering(dimension: int, rng: Generator) -> Problem:
    sites, power = _random_sites(24, rng), rng.choice([1, 2])

    def cost(points: Array) -> Array:
        return (_distances(points, sites).min(axis=1) ** power).sum(axis=1)

    return boxed("clustering", cost, 2 * min(dimension // 2, 10), 0, 1)


def packing(dimension: int, rng: Generator) -> Problem:
    count = int(np.clip(dimension // 2, 3, 14))
    first, second = np.triu_indices(count, 1)
    radii = rng.uniform(1, rng.choice([1, 2]), count)

    def negated_scale(points: Array) -> Array:
        return -(_distances(points)[:, first, second] / (radii[first] + radii[second])).min(axis=1)

    return boxed("packing", negated_scale, 2 * count, 0, 1)


def allocation(dimension: int, rng: Generator) -> Problem:
    """Share a resource among uses with set-up costs; the totals are enforced by a penalty."""
    usage = rng.random((dimension, rng.integers(1, 4)))
    totals = rng.uniform(0.2, 0.6) * usage.sum(axis=0)
    reward, setup = rng.uniform(0.5, 2, dimension), rng.uniform(0, 0.5, dimension) * rng.integers(2)
    weight, power = 10 ** rng.uniform(1, 6), rng.choice([1, 2])

    def cost(points: Array) -> Array:
        penalty = weight * (np.abs(points @ usage - totals) ** power).sum(axis=1)
        return penalty + (points > 0.1) @ setup - np.sqrt(np.abs(points)) @ reward

    return boxed("allocation", cost, dimension, 0, 1)


def routing(dimension: int, rng: Generator) -> Problem:
    """A tour encoded by random keys: all plateaus and steps."""
    cities = _random_sites(max(dimension, 6), rng)

    def length(points: Array) -> Array:
        return np.abs(np.diff(cities[points.argsort(axis=1)])).sum(axis=1)

    return boxed("routing", length, len(cities), 0, 1)


def classifier(dimension: int, rng: Generator) -> Problem:
    """The error rate of a linear rule, which like any accuracy takes few distinct values."""
    cases = rng.normal(size=(dimension, rng.choice([50, 200])))
    labels = rng.normal(size=dimension) @ cases + rng.normal(size=cases.shape[1]) > 0
    return boxed("classifier", lambda x: ((x @ cases > 0) != labels).mean(axis=1), dimension, -1, 1)


def filter_design(dimension: int, rng: Generator) -> Problem:
    taps = min(dimension, 24)
    frequencies, edge = np.linspace(0, np.pi, 48), rng.uniform(0.7, 2.2)
    frequencies = frequencies[np.abs(frequencies - edge) > rng.uniform(0.1, 0.4)]
    basis, wanted = np.cos(np.outer(np.arange(taps), frequencies)), frequencies < edge
    return boxed("filter-design", lambda x: np.abs(x @ basis - wanted).max(axis=1), taps, -1, 1)


def localisation(dimension: int, rng: Generator) -> Problem:
    """Place sensors from their ranges to each other and to three beacons."""
    count = min(dimension // 2, 10)
    beacons = _random_sites(3, rng)
    heard = rng.random((count, count)) < 0.6

    def model(points: Array) -> Array:
        to_beacons = _distances(points, beacons)[:, ::2].reshape(len(points), -1)
        return np.hstack([_distances(points)[:, heard], to_beacons])

    return _fit("localisation", model, 2 * count, rng)


def inventory(dimension: int, rng: Generator) -> Problem:
    demand = rng.uniform(0, 0.7, dimension)
    shortage, ordering = 10 ** rng.uniform(0.5, 4), rng.uniform(0, 2)

    def cost(orders: Array) -> Array:
        stock = (orders - demand).cumsum(axis=1)
        holding = np.maximum(stock, -shortage * stock)
        return (holding + ordering * np.tanh(8 * orders)).sum(axis=1)

    return boxed("inventory", cost, dimension, 0, 1)


def robot_arm(dimension: int, rng: Generator) -> Problem:
    """Reach a point with little bending while every joint stays clear of an obstacle."""
    joints = min(dimension, 30)
    target = rng.uniform(0.4, 1.1) * np.exp(6.3j * rng.random())
    bending = 10 ** rng.uniform(-4, -1)

    def cost(angles: Array) -> Array:
        places = np.exp(1j * angles.cumsum(axis=1)).cumsum(axis=1) / joints
        intrusion = np.maximum(0.2 - np.abs(places - target / 2), 0)
        return np.abs(places[:, -1] - target) + (bending * angles**2 + 10 * intrusion).sum(axis=1)

    return boxed("robot-arm", cost, joints, -np.pi, np.pi)
