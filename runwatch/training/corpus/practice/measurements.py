"""Physical models fitted to what an instrument measured."""

import numpy as np
from numpy.random import Generator

from runwatch.common.types import Array
from runwatch.training.corpus.practice.family import family
from runwatch.training.corpus.practice.fitting import (
    estimate,
    fit,
    hidden,
    root_mean_square,
)
from runwatch.training.corpus.problem import Problem

_GAS_CONSTANT = 8.314


@family
def gaussian_spectrum(rng: Generator) -> Problem:
    """Three lines, two of which overlap, on a falling background."""
    channels = np.linspace(0, 250, 60)

    def model(background: Array, fall: Array, *lines: Array) -> Array:
        height, centre, width = np.array(lines).reshape(3, 3, -1, 1).swapaxes(0, 1)
        peaks = height * np.exp(-np.square((channels - centre) / width))
        return background * np.exp(-fall * channels) + peaks.sum(axis=0)

    lines = [(100, 70, 14), (70, 140, 18), (45, 175, 12)]
    ranges = [each for h, c, w in lines for each in ((0, h, 500), (0, c, 250), (1, w, 80))]
    return fit(model, [(0, 95, 500), (0, 0.01, 0.2), *ranges], rng, noise=0.06)


@family
def diffraction_peaks(rng: Generator) -> Problem:
    """Two pseudo-Voigt reflections that share their shape."""
    degrees = np.linspace(42, 46, 64)

    def model(background: Array, mixing: Array, *lines: Array) -> Array:
        height, centre, width = np.array(lines).reshape(2, 3, -1, 1).swapaxes(0, 1)
        offset = np.square((degrees - centre) / width)
        shape = mixing / (1 + offset) + (1 - mixing) * np.exp2(-offset)
        return background + (height * shape).sum(axis=0)

    strong = [(0, 9000, 1e5), (42, 43.4, 46), (0.01, 0.16, 2)]
    weak = [(0, 1800, 1e5), (42, 44.5, 46), (0.01, 0.25, 2)]
    return fit(model, [(0, 300, 5000), (0, 0.4, 1), *strong, *weak], rng)


@family
def impedance(rng: Generator) -> Problem:
    """A resistor in series with a coating's arc and an electrode's depressed arc."""
    s = 2j * np.pi * np.geomspace(0.05, 1e5, 22)
    log_s = np.log(s)

    def model(series: Array, r: Array, c: Array, transfer: Array, q: Array, n: Array) -> Array:
        z = series + r / (1 + r * c * s) + transfer / (1 + transfer * q * np.exp(n * log_s))
        return np.concatenate([z.real, z.imag], axis=1)

    coating = [(1, 180, 1e4), (1e-9, 8e-7, 1e-4)]
    electrode = [(1, 2200, 1e5), (1e-7, 9e-5, 1e-2), (0.4, 0.82, 1)]
    return fit(model, [(0, 15, 1000), *coating, *electrode], rng, noise=0.01, relative=True)


@family
def solar_cell(rng: Generator) -> Problem:
    """The single-diode equation, which is implicit, at measured volts and amperes."""
    parameters = [(0, 0.76, 2), (0, 3e-7, 1e-5), (1, 1.48, 2), (0, 0.036, 0.5), (1, 55, 500)]
    light, dark, ideality, series, shunt = hidden(parameters, rng)
    thermal = 0.0264

    def current(junction: Array, light: Array, dark: Array, ideality: Array, shunt: Array) -> Array:
        return light - dark * np.expm1(junction / (ideality * thermal)) - junction / shunt

    open_circuit = ideality * thermal * np.log(light / dark)
    junction = 1.01 * open_circuit * np.sqrt(np.linspace(0, 1, 26))
    clean = current(junction, light, dark, ideality, shunt)
    volts, amperes = junction - series * clean, clean + 1e-3 * rng.normal(size=len(clean))

    def error(light: Array, dark: Array, ideality: Array, series: Array, shunt: Array) -> Array:
        predicted = current(volts + series * amperes, light, dark, ideality, shunt)
        return root_mean_square(predicted - amperes)

    return estimate(error, parameters)


@family
def fuel_cell(rng: Generator) -> Problem:
    """A polarisation curve: activation, ohmic and transport losses."""
    load = np.linspace(5, 1200, 25)  # Milliamperes a square centimetre.

    def model(rest: Array, tafel: Array, ohmic: Array, transport: Array, onset: Array) -> Array:
        return rest - tafel * np.log(load) - ohmic * load - transport * np.exp(onset * load)

    losses = [(0, 0.03, 0.2), (0, 2e-4, 1e-2), (0, 3e-4, 0.05), (0, 5e-3, 0.02)]
    return fit(model, [(0.5, 1.05, 1.5), *losses], rng, noise=0.01)


@family
def catalytic_rate(rng: Generator) -> Problem:
    """Arrhenius kinetics on a surface that the reactants cover."""
    kelvin, a, b = rng.uniform(480, 620, 30), rng.uniform(0.1, 5, 30), rng.uniform(0.1, 5, 30)
    coldness = 1 / (_GAS_CONSTANT * kelvin)

    def model(factor: Array, energy: Array, first: Array, heat: Array, second: Array) -> Array:
        cover = 1 + first * np.exp(heat * coldness) * a + second * b
        return factor * np.exp(-energy * coldness) * a * b / (cover * cover)

    adsorption = [(0, 0.01, 1), (0, 2e4, 6e4), (0, 0.6, 20)]
    return fit(model, [(1e3, 4e6, 1e8), (2e4, 6.5e4, 1.5e5), *adsorption], rng, 0.03, relative=True)


@family
def infrared_reflectance(rng: Generator) -> Problem:
    """A crystal with two Lorentz oscillators."""
    k = np.linspace(200, 1000, 48)  # Wavenumbers.

    def model(background: Array, *modes: Array) -> Array:
        strength, centre, damping = np.array(modes).reshape(2, 3, -1, 1).swapaxes(0, 1)
        response = strength * centre**2 / (centre**2 - k * (k + 1j * damping))
        index = np.sqrt(background + response.sum(axis=0))
        return np.abs((index - 1) / (index + 1)) ** 2

    modes = [(0, 2.5, 20), (200, 390, 1000), (1, 18, 200), (0, 0.6, 20), (200, 680, 1000)]
    return fit(model, [(1, 3.2, 15), *modes, (1, 30, 200)], rng)


@family
def film_thickness(rng: Generator) -> Problem:
    """Interference fringes of a film on silicon: every wrong fringe order is a local optimum."""
    nanometres = np.linspace(420, 900, 48)

    def model(thickness: Array, base: Array, dispersion: Array, gain: Array) -> Array:
        index = base + dispersion / nanometres**2
        top, bottom = (1 - index) / (1 + index), (index - 3.9) / (index + 3.9)
        beat = 2 * top * bottom * np.cos(4 * np.pi * index * thickness / nanometres)
        return gain * (top**2 + bottom**2 + beat) / (1 + (top * bottom) ** 2 + beat)

    parameters = [(10, 1100, 5000), (1.2, 1.55, 2.6), (0, 6000, 5e4), (0.5, 0.97, 1.5)]
    return fit(model, parameters, rng, noise=0.04)


@family
def rubber(rng: Generator) -> Problem:
    """Ogden's law with three terms, in tension along one axis and along two."""
    stretch = np.tile(np.linspace(1.1, 5, 14), 2)
    log_stretch, thinning = np.log(stretch), np.repeat([0.5, 2.0], 14)

    def model(*terms: Array) -> Array:
        modulus, power = np.array(terms).reshape(3, 2, -1, 1).swapaxes(0, 1)
        exponent = power * log_stretch
        return (modulus * (np.exp(exponent) - np.exp(-thinning * exponent))).sum(axis=0) / stretch

    terms = [(0, 0.6, 5), (0, 1.3, 4), (0, 0.002, 0.5), (2, 5, 9), (-1, -0.01, 0), (-5, -2, 0)]
    return fit(model, terms, rng, relative=True)


@family
def gravity_survey(rng: Generator) -> Problem:
    """Three buried masses, from the anomaly along a line."""
    metres = np.linspace(0, 2000, 40)

    def model(*bodies: Array) -> Array:
        mass, place, depth = np.array(bodies).reshape(3, 3, -1, 1).swapaxes(0, 1)
        squared = np.square(metres - place) + depth * depth
        return (6.674e-6 * mass * depth / (squared * np.sqrt(squared))).sum(axis=0)

    bodies = [(3e9, 500, 130), (-2e9, 1050, 180), (1.2e10, 1450, 300)]
    ranges = [p for m, x, z in bodies for p in ((-1e10, m, 5e10), (0, x, 2000), (20, z, 1000))]
    return fit(model, ranges, rng)


@family
def radial_velocity(rng: Generator) -> Problem:
    """A star's wobble, to first order in its planet's eccentricity."""
    days = 2 * np.pi * np.sort(rng.uniform(0, 300, 36))

    def model(drift: Array, size: Array, period: Array, phase: Array, e: Array, w: Array) -> Array:
        anomaly = days / period + phase
        return drift + size * (np.cos(anomaly + w) + e * np.cos(2 * anomaly + w))

    orbit = [(0, 45, 300), (8, 37, 400), (0, 2.5, 2 * np.pi), (0, 0.2, 0.4), (0, 4, 2 * np.pi)]
    return fit(model, [(-500, 120, 500), *orbit], rng, noise=0.12)


@family
def camera_pose(rng: Generator) -> Problem:
    """A camera's angles, place and focal length from exact pixels: the residual can reach zero."""
    east, north, up = rng.uniform(-400, 400, (3, 10))

    def turn(a: Array, b: Array, angle: Array) -> tuple[Array, Array]:
        turned = (a + 1j * b) * np.exp(1j * angle)
        return turned.real, turned.imag

    def model(yaw: Array, pitch: Array, roll: Array, *camera: Array) -> Array:
        right, down, ahead, focal = camera
        x, y = turn(east, north, yaw)
        y, z = turn(y, up, pitch)
        z, x = turn(z, x, roll)
        zoom = focal / (z + ahead)
        return np.concatenate([zoom * (x + right), zoom * (y + down)], axis=1)

    angles = [(-np.pi, 0.8, np.pi), (-1.5, -0.4, 1.5), (-np.pi, 0.3, np.pi)]
    place = [(-2000, 150, 2000), (-2000, -90, 2000), (800, 2200, 1e4)]
    return fit(model, [*angles, *place, (200, 1400, 5000)], rng, noise=0)


@family
def mixture_spectra(rng: Generator) -> Problem:
    """Split the spectra of six mixtures into two non-negative components and their amounts."""

    def model(*entries: Array) -> Array:
        table = np.concatenate(entries, axis=1)
        amounts, spectra = table[:, :12].reshape(-1, 6, 2), table[:, 12:].reshape(-1, 2, 6)
        return (amounts @ spectra).reshape(len(table), -1)

    amounts = [(0, typical, 1) for typical in rng.uniform(0.05, 0.95, 12)]
    spectra = [(0, typical, 500) for typical in rng.uniform(5, 200, 12)]
    return fit(model, amounts + spectra, rng)
