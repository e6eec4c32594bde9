"""Nonlinear regression with empirical curves."""

import numpy as np
from numpy.random import Generator

from runwatch.common.types import Array
from runwatch.training.corpus.practice.family import columns, family, within
from runwatch.training.corpus.practice.fitting import absolute, fit, worst
from runwatch.training.corpus.problem import Problem


@family
def saturation(rng: Generator) -> Problem:
    """Oxygen demand over days. Most of the box is a plateau on which the rate has no effect."""
    days = np.array([1.0, 2, 3, 5, 7, 10, 14, 20])

    def model(ceiling: Array, rate: Array) -> Array:
        return ceiling * (1 - np.exp(-rate * days))

    return fit(model, [(0, 240, 1e4), (0, 0.4, 50)], rng, noise=0.08)


@family
def thermistor(rng: Generator) -> Problem:
    """Three parameters that trade against each other along a thin, curved valley."""
    celsius = np.linspace(40, 130, 19)

    def model(scale: Array, energy: Array, shift: Array) -> Array:
        return scale * np.exp(energy / (celsius + shift))

    return fit(model, [(0, 0.02, 10), (100, 4200, 2e4), (100, 290, 1000)], rng, noise=0.003)


@family
def exponential_sum(rng: Generator) -> Problem:
    times = np.linspace(0, 2, 30)

    def model(a: Array, p: Array, b: Array, q: Array, c: Array, r: Array) -> Array:
        return a * np.exp(-p * times) + b * np.exp(-q * times) + c * np.exp(-r * times)

    terms = [(0.4, 0.7), (1.1, 3.5), (1.8, 12)]
    parameters = [each for size, rate in terms for each in ((0, size, 10), (0, rate, 50))]
    return fit(model, parameters, rng, noise=1e-3)


@family
def rational(rng: Generator) -> Problem:
    """A cubic over a cubic, whose poles wander through the data."""
    x = np.linspace(-3, 2, 36)

    def model(a: Array, b: Array, c: Array, d: Array, p: Array, q: Array, r: Array) -> Array:
        return (a + x * (b + x * (c + x * d))) / (1 + x * (p + x * (q + x * r)))

    above = [(0, 1200, 5000), (0, 1300, 5000), (0, 500, 2000), (0, 70, 500)]
    return fit(model, [*above, (0, 0.6, 3), (0, 0.45, 2), (0, 0.03, 0.5)], rng)


@family
def growth(rng: Generator) -> Problem:
    """Richards' sigmoid."""
    weeks = np.arange(1.0, 21)

    def model(size: Array, delay: Array, rate: Array, shape: Array) -> Array:
        return size / (1 + np.exp(delay - rate * weeks)) ** (1 / shape)

    return fit(model, [(0, 700, 5000), (-20, 6, 40), (0, 0.7, 10), (0.05, 1.4, 10)], rng, 0.04)


@family
def dose_response(rng: Generator) -> Problem:
    """Two Hill curves, with potencies in nanomolar that lie decades apart."""
    doses = np.geomspace(0.1, 1e5, 28)

    def model(floor: Array, *phases: Array) -> Array:
        first, second = (
            height / (1 + (potency / doses) ** slope)
            for height, potency, slope in (phases[:3], phases[3:])
        )
        return floor + first + second

    sensitive = [(0, 35, 200), (0.01, 12, 1e4), (0.2, 1.3, 6)]
    resistant = [(0, 60, 200), (1, 3000, 1e5), (0.2, 1.8, 6)]
    return fit(model, [(-50, 4, 50), *sensitive, *resistant], rng, noise=0.04)


@family
def sinusoids(rng: Generator) -> Problem:
    """Two tones of unknown frequency, sampled unevenly."""
    turns = 2 * np.pi * np.sort(rng.uniform(0, 4, 48))

    def model(level: Array, a: Array, f: Array, p: Array, b: Array, g: Array, q: Array) -> Array:
        return level + a * np.sin(f * turns + p) + b * np.sin(g * turns + q)

    tones = [(0, 3, 10), (0.05, 0.9, 5), (-4, 1, 4), (0, 1.4, 10), (0.05, 2.7, 5), (-4, -1, 4)]
    return fit(model, [(-100, 20, 100), *tones], rng, noise=0.15)


@family
def chirp(rng: Generator) -> Problem:
    """A fading echo whose pitch rises."""
    seconds = np.linspace(0, 0.05, 64)

    def model(size: Array, fading: Array, pitch: Array, sweep: Array, phase: Array) -> Array:
        cycles = (pitch + 0.5 * sweep * seconds) * seconds
        return size * np.exp(-fading * seconds) * np.cos(2 * np.pi * cycles + phase)

    parameters = [(0, 0.03, 1), (0, 25, 500), (10, 110, 400), (0, 2500, 8000), (-4, 0.7, 4)]
    return fit(model, parameters, rng, noise=0.1)


@family
def scaling_law(rng: Generator) -> Problem:
    """A network's loss against its size and its data, under a smoothed Huber loss."""
    sizes, tokens = rng.uniform(16, 23, 30), rng.uniform(20, 27, 30)  # Natural logarithms.

    def model(floor: Array, a: Array, alpha: Array, b: Array, beta: Array) -> Array:
        return np.log(floor + a * np.exp(-alpha * sizes) + b * np.exp(-beta * tokens))

    def huber(residuals: Array) -> Array:
        return (np.hypot(residuals, 3e-3) - 3e-3).sum(axis=1)

    parameters = [(0, 1.7, 5), (0, 450, 1e4), (0, 0.34, 1), (0, 1500, 1e5), (0, 0.35, 1)]
    return fit(model, parameters, rng, loss=huber, outliers=0.07)


@family
def stretched_relaxation(rng: Generator) -> Problem:
    """Data with gross errors, under a Cauchy loss."""
    seconds = np.geomspace(1e-5, 1, 36)

    def model(size: Array, lifetime: Array, stretch: Array, baseline: Array) -> Array:
        return size * np.exp(-((seconds / lifetime) ** stretch)) + baseline

    parameters = [(0, 80, 1000), (1e-6, 4e-3, 1), (0.1, 0.6, 2), (-100, 6, 100)]
    return fit(model, parameters, rng, loss=lambda r: np.log1p(r * r).sum(axis=1), outliers=0.15)


@family
def broken_line(rng: Generator) -> Problem:
    """A trend with two changes of slope, by least absolute deviations."""
    years = np.arange(40.0)

    def model(level: Array, slope: Array, at: Array, by: Array, then: Array, more: Array) -> Array:
        bends = by * np.maximum(years - at, 0) + more * np.maximum(years - then, 0)
        return level + slope * years + bends

    bends = [(0, 12, 39), (-50, -9, 50), (0, 27, 39), (-50, 12, 50)]
    return fit(model, [(0, 300, 1000), (-50, 5, 50), *bends], rng, noise=0.1, loss=absolute)


@family
def yield_curve(rng: Generator) -> Problem:
    """Svensson's model of interest rates against maturity."""
    years = np.array([0.08, 0.25, 0.5, 1, 2, 3, 4, 5, 7, 10, 12, 15, 20, 25, 30])

    def model(level: Array, slope: Array, a: Array, b: Array, early: Array, late: Array) -> Array:
        near, far = np.exp(-years / early), np.exp(-years / late)
        short = (1 - near) * early / years
        return level + slope * short + a * (short - near) + b * ((1 - far) * late / years - far)

    weights = [(0, 0.04, 0.15), (-0.15, -0.02, 0.3), (-0.3, -0.04, 0.3), (-0.3, 0.06, 0.3)]
    return fit(model, [*weights, (0.05, 1.5, 30), (0.05, 9, 30)], rng)


@family
def uniform_approximation(rng: Generator) -> Problem:
    """The quadratic over a quadratic with the least worst error from a given function."""
    x = np.linspace(0, 2, 33)
    wanted = np.log1p(rng.uniform(3, 6) * x) * np.exp(-rng.uniform(0.8, 1.2) * x * x)

    def error(a: Array, b: Array, c: Array, p: Array, q: Array) -> Array:
        return worst((a + x * (b + x * c)) / (1 + x * (p + x * q)) - wanted)

    return within([(-10, 10)] * 5, lambda points: error(*columns(points)))
