"""Engineering design. Constraints are given as excesses over their limits, in shares of them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from runwatch.common.types import Array
from runwatch.training.corpus.practice.family import columns, family, vary, within
from runwatch.training.corpus.practice.fitting import squares
from runwatch.training.corpus.problem import Problem


def _design(
    bounds: Sequence[tuple[float, float]],
    cost: Callable[..., Array],
    usage: Callable[..., Sequence[Array]],
    penalty: float,
) -> Problem:
    """Both functions take one argument a variable. `usage` gives ratios that may not exceed 1."""

    def apply(function: Callable, points: Array) -> Array:
        # Arithmetic on numpy's scalars is much faster than on arrays of one number.
        if len(points) == 1:
            return np.array(function(*points[0]))[None]
        return np.array(function(*points.T)).T

    problem = within(bounds, lambda points: apply(cost, points))
    return replace(problem, constraints=lambda points: apply(usage, points) - 1, penalty=penalty)


@family
def welded_beam(rng: Generator) -> Problem:
    load, span = vary(6000, rng), vary(14, rng)

    def cost(weld: Array, seam: Array, depth: Array, width: Array) -> Array:
        return 1.105 * weld**2 * seam + 0.0481 * depth * width * (span + seam)

    def usage(weld: Array, seam: Array, depth: Array, width: Array) -> list[Array]:
        throat, reach = 2**0.5 * weld * seam, (weld + depth) ** 2 / 4
        radius = (seam**2 / 4 + reach) ** 0.5
        direct = load / throat
        twist = load * (span + seam / 2) * radius / (2 * throat * (seam**2 / 12 + reach))
        shear = (direct**2 + direct * twist * seam / radius + twist**2) ** 0.5
        bending = 6 * load * span / (width * depth**2)
        sag = 4 * load * span**3 / (3e7 * width * depth**3)
        buckling = 2e7 * depth * width**3 / span**2 * (1 - 0.395 * depth / span)
        return [shear / 13_600, bending / 30_000, sag / 0.25, load / buckling, weld / width]

    return _design([(0.1, 2), (0.1, 10), (0.1, 10), (0.1, 2)], cost, usage, penalty=100)


@family
def coil_spring(rng: Generator) -> Problem:
    stiffness, strength = vary(71_785, rng), vary(12_566, rng)

    def usage(wire: Array, coil: Array, turns: Array) -> list[Array]:
        curvature = coil * (4 * coil - wire) / (strength * wire**3 * (coil - wire))
        return [
            stiffness * wire**4 / (coil**3 * turns),
            curvature + 1 / (5108 * wire**2),
            coil**2 * turns / (140.45 * wire),
            (wire + coil) / 1.5,
        ]

    def weight(wire: Array, coil: Array, turns: Array) -> Array:
        return (turns + 2) * coil * wire**2

    return _design([(0.05, 0.2), (0.25, 1.3), (2, 15)], weight, usage, penalty=10)


@family
def pressure_vessel(rng: Generator) -> Problem:
    volume, pressure = vary(1.3e6, rng), vary(0.0193, rng)

    def cost(shell: Array, head: Array, radius: Array, length: Array) -> Array:
        steel = 0.622 * shell * radius * length + 1.778 * head * radius**2
        return steel + shell**2 * (3.166 * length + 19.84 * radius)

    def usage(shell: Array, head: Array, radius: Array, length: Array) -> list[Array]:
        held = np.pi * radius**2 * (length + 4 * radius / 3)
        return [pressure * radius / shell, 0.494 * pressure * radius / head, volume / held]

    return _design([(0.0625, 6.25)] * 2 + [(10, 200)] * 2, cost, usage, penalty=1e6)


@family
def speed_reducer(rng: Generator) -> Problem:
    torque = 745 * rng.uniform(0.9, 1.1)

    def weight(face: Array, module: Array, teeth: Array, *shafts: Array) -> Array:
        first, second, thin, thick = shafts
        gears = 0.7854 * face * module**2 * (3.333 * teeth**2 + 14.93 * teeth - 43.09)
        hubs = 7.478 * (thin**3 + thick**3) - 1.508 * face * (thin**2 + thick**2)
        return gears + hubs + 0.7854 * (first * thin**2 + second * thick**2)

    def usage(face: Array, module: Array, teeth: Array, *shafts: Array) -> list[Array]:
        first, second, thin, thick = shafts
        pitch = module * teeth
        return [
            27 / (face * module * pitch),
            397.5 / (face * pitch**2),
            1.93 * first**3 / (pitch * thin**4),
            1.93 * second**3 / (pitch * thick**4),
            ((torque * first / pitch) ** 2 + 1.69e7) ** 0.5 / (110 * thin**3),
            ((torque * second / pitch) ** 2 + 1.575e8) ** 0.5 / (85 * thick**3),
            5 * module / face,
            (1.5 * thin + 1.9) / first,
            (1.1 * thick + 1.9) / second,
        ]

    gears = [(2.6, 4.2), (0.7, 0.8), (17, 28)]
    return _design([*gears, (7.3, 8.3), (7.3, 8.3), (2.9, 3.9), (5, 5.8)], weight, usage, 1e5)


@family
def stepped_cantilever(rng: Generator) -> Problem:
    """The widths and heights of five segments, for the least volume."""
    load, segment = vary(5e4, rng), 100.0
    arms = segment * np.arange(5, 0, -1)
    compliance = load * (arms**3 - (arms - segment) ** 3) * 4 / 2e7

    def excess(points: Array) -> Array:
        width, height = points[:, :5], points[:, 5:]
        section = width * height * height
        sag = (compliance / (section * height)).sum(axis=1, keepdims=True)
        stress = 6 * load * arms / section
        return np.concatenate([stress / 14_000, height / (20 * width), sag / 2.7], axis=1) - 1

    bounds = [(1, 5)] * 5 + [(30, 65)] * 5
    problem = within(bounds, lambda x: segment * (x[:, :5] * x[:, 5:]).sum(axis=1))
    return replace(problem, constraints=excess, penalty=1e6)


@family
def truss(rng: Generator) -> Problem:
    """The sections of ten bars in two bays, under limits on stress and deflection."""
    joints = 360 * np.array([2 + 1j, 2, 1 + 1j, 1, 1j, 0])  # The last two are on the wall.
    start, end = np.array([[4, 2, 5, 3, 2, 0, 4, 5, 2, 3], [2, 0, 3, 1, 3, 1, 3, 2, 1, 0]])
    spans = joints[end] - joints[start]
    lengths = np.abs(spans)
    pulls = (np.eye(6)[end] - np.eye(6)[start])[:, :4] * (spans / lengths)[:, None]
    stretch = np.hstack([pulls.real, pulls.imag])
    stress = 1e4 * stretch.T / lengths
    loads = np.zeros((1, 8, 1))
    loads[0, [5, 7], 0] = -vary(100, rng), -vary(100, rng)
    usage = np.hstack([stress / 25, np.eye(8)[:, 4:] / 2])

    def excess(areas: Array) -> Array:
        moves = np.linalg.solve((stress * areas[:, None]) @ stretch, loads)[..., 0]
        return np.abs(moves @ usage) - 1

    problem = within([(0.1, 35)] * 10, lambda areas: 0.1 * areas @ lengths)
    return replace(problem, constraints=excess, penalty=1e5)


@family
def heat_exchangers(rng: Generator) -> Problem:
    """The areas of three exchangers in a row, and the temperatures between them."""
    outlet = rng.uniform(480, 520)

    def usage(first: Array, second: Array, third: Array, warm: Array, hot: Array) -> list[Array]:
        return [
            (warm + 833 * (warm - 100) / first) / 300,
            (hot + 1250 * (hot - warm) / second) / 400,
            (outlet + 2500 * (outlet - hot) / third) / 600,
        ]

    def area(first: Array, second: Array, third: Array, *_: Array) -> Array:
        return first + second + third

    return _design([(100, 2e4)] * 3 + [(100, 300), (100, 400)], area, usage, penalty=1e6)


@family
def gear_train(rng: Generator) -> Problem:
    """The teeth of four gears, for a ratio as near to the wanted one as can be."""
    wanted = 1 / vary(6.931, rng)
    return within([(12, 60)] * 4, lambda x: (x[:, 0] * x[:, 1] / (x[:, 2] * x[:, 3]) - wanted) ** 2)


@family
def redundancy(rng: Generator) -> Problem:
    """How many units to put side by side at each of ten stages: failures against cost."""
    failure, price = rng.uniform(0.05, 0.35, 10), rng.uniform(1, 9, 10)
    return within(
        [(1, 8)] * 10, lambda units: 2000 * (1 - (1 - failure**units).prod(axis=1)) + units @ price
    )


@family
def coating(rng: Generator) -> Problem:
    """The thicknesses of eight alternating layers, for the least mean reflectance of glass."""
    wavenumbers = 2 * np.pi / np.linspace(420, vary(760, rng), 12)
    indices = np.array([1.52, *[vary(2.2, rng), 1.38] * 4, 1.0])
    faces = (indices[1:] - indices[:-1]) / (indices[1:] + indices[:-1])
    round_trip = -2j * indices[1:-1, None, None] * wavenumbers

    def reflectance(points: Array) -> Array:
        echo = faces[0]
        for face, delay in zip(faces[1:], np.exp(round_trip * columns(points)), strict=True):
            echo = echo * delay
            echo = (face + echo) / (1 + face * echo)
        return 100 * squares(np.abs(np.asarray(echo))) / len(wavenumbers)

    return within([(0, 200)] * 8, reflectance)


@family
def antenna_array(rng: Generator) -> Problem:
    """The gaps in a symmetric line of sixteen elements, for the lowest side lobe in decibels."""
    directions = 2 * np.pi * np.linspace(vary(0.14, rng), 1, 48)

    def side_lobe(gaps: Array) -> Array:
        places = gaps.cumsum(axis=1) - gaps[:, :1] / 2
        pattern = np.cos(places[:, :, None] * directions).sum(axis=1)
        return 20 * np.log10(np.abs(pattern).max(axis=1) / 8)

    return within([(0.25, 1)] * 8, side_lobe)


@family
def linkage(rng: Generator) -> Problem:
    """Four bars whose rocker should follow a given law. Many cannot be put together at all."""
    progress = np.linspace(0, 1, 16)
    turned, wanted = 2 * progress, vary(1.0, rng) * progress ** vary(1.5, rng)

    def error(crank: Array, coupler: Array, rocker: Array, start: Array, rest: Array) -> Array:
        diagonal = 100 - crank * np.exp(1j * (start + turned))
        reach = np.abs(diagonal)
        opening = np.arccos((rocker**2 + reach**2 - coupler**2) / (2 * rocker * reach))
        return squares(np.pi + np.angle(diagonal) - opening - rest - wanted)

    bounds = [(10, 90), (20, 300), (20, 300), (-np.pi, np.pi), (0, np.pi)]
    return within(bounds, lambda points: error(*columns(points)))
