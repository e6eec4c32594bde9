"""Shapes, paths and arrangements."""

import numpy as np
from numpy.random import Generator

from runwatch.common.types import Array
from runwatch.training.corpus.practice.family import family, vary, within
from runwatch.training.corpus.practice.fitting import squares
from runwatch.training.corpus.problem import Problem


def _places(points: Array) -> Array:
    """Pairs of variables as complex numbers."""
    return points[:, 0::2] + 1j * points[:, 1::2]


def _between(first: complex, inner: Array, last: complex) -> Array:
    whole = np.empty((len(inner), inner.shape[1] + 2), inner.dtype)
    whole[:, 0], whole[:, 1:-1], whole[:, -1] = first, inner, last
    return whole


def _pairs(count: int) -> Array:
    """[count, pairs]: multiplying by it gives the difference within every pair."""
    first, second = np.triu_indices(count, 1)
    return np.eye(count)[:, first] - np.eye(count)[:, second]


@family
def hanging_chain(rng: Generator) -> Problem:
    """The energy of twenty weights that are joined by springs."""
    weights, stiffness, far_end = rng.uniform(1, 5, 20), vary(400, rng), complex(7, vary(1, rng))

    def energy(points: Array) -> Array:
        joints = _between(0, _places(points), far_end)
        stretch = np.abs(joints[:, 1:] - joints[:, :-1]) - 0.45
        return 0.5 * stiffness * squares(stretch) + points[:, 1::2] @ weights

    return within([(0, 7), (-8, 2)] * 20, energy)


@family
def fastest_slide(rng: Generator) -> Problem:
    """The depths of a ramp at 24 stations, for the shortest descent."""
    run, drop = vary(10, rng) / 25, vary(3, rng)

    def seconds(points: Array) -> Array:
        depth = _between(0, points, drop)
        speed, length = np.sqrt(19.62 * depth), np.hypot(run, depth[:, 1:] - depth[:, :-1])
        return (2 * length / (speed[:, 1:] + speed[:, :-1])).sum(axis=1)

    return within([(0.01, 10)] * 24, seconds)


@family
def flight_path(rng: Generator) -> Problem:
    """Seven waypoints through a field of hazards, which can be passed on either side."""
    hazards = rng.uniform(150, 850, 8) + 1j * rng.uniform(-250, 250, 8)
    sharpness = -1 / rng.uniform(60, 120, 8) ** 2

    def cost(points: Array) -> Array:
        route = _between(0, _places(points), 1000)
        legs, middles = np.abs(route[:, 1:] - route[:, :-1]), (route[:, 1:] + route[:, :-1]) / 2
        danger = np.exp(sharpness * np.abs(middles[:, :, None] - hazards) ** 2).sum(axis=2)
        return (legs * (legs / 125 + 6 * danger)).sum(axis=1)

    return within([(0, 1000), (-500, 500)] * 7, cost)


@family
def charges_on_a_sphere(rng: Generator) -> Problem:
    """Thomson's problem with eight unequal charges."""
    charges = rng.uniform(0.7, 1.4, 8)
    first, second = np.triu_indices(8, 1)
    products, pairs = charges[first] * charges[second], _pairs(8)

    def energy(points: Array) -> Array:
        polar, azimuth = points[:, :8], points[:, 8:]
        across = np.abs((np.sin(polar) * np.exp(1j * azimuth)) @ pairs)
        return (products / np.hypot(across, np.cos(polar) @ pairs)).sum(axis=1)

    return within([(0, np.pi)] * 8 + [(0, 2 * np.pi)] * 8, energy)


@family
def morse_cluster(rng: Generator) -> Problem:
    """Six atoms, in ångströms and electronvolts."""
    steepness, bond, pairs = vary(1.6, rng), vary(2.6, rng), _pairs(6)

    def energy(points: Array) -> Array:
        apart = np.sqrt(np.square(points.reshape(-1, 3, 6) @ pairs).sum(axis=1))
        pull = np.exp(steepness * (bond - apart))
        return 0.35 * (pull * (pull - 2)).sum(axis=1)

    return within([(-4, 4)] * 18, energy)


@family
def roundness(rng: Generator) -> Problem:
    """The centre of the thinnest ring that holds a machined part's outline."""
    angles = rng.uniform(0, 2 * np.pi, 40)
    radii = 25 + 0.03 * np.cos(3 * angles) + 0.01 * rng.normal(size=40)
    outline = complex(*rng.uniform(-20, 20, 2)) + radii * np.exp(1j * angles)
    return within([(-100, 100)] * 2, lambda x: np.ptp(np.abs(_places(x) - outline), axis=1))


@family
def wind_farm(rng: Generator) -> Problem:
    """Six turbines that should keep out of each other's wakes: the negated megawatts."""
    winds = np.exp(2j * np.pi * (np.arange(6) + rng.random(6)) / 6)[:, None, None]
    shares = rng.dirichlet(np.full(6, 3.0))

    def negated_power(points: Array) -> Array:
        sites = _places(points)
        offsets = (sites[:, :, None] - sites[:, None])[:, None] * winds
        behind = np.maximum(offsets.real, 0)
        width = 50 + 0.1 * behind
        wake = behind / (behind + 20) * np.exp(-np.square(offsets.imag / width)) * 1500 / width**2
        speed = 1 - np.sqrt((wake * wake).sum(axis=3))
        return -3 * (speed * speed * speed).sum(axis=2) @ shares

    return within([(0, 500)] * 12, negated_power)
