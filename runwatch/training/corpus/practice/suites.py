"""Which family belongs to which suite.

Constants are chosen on the validation suites. Nothing is ever chosen or trained on the test
suites, and no family is on both sides, not even in an altered form.
"""

from collections.abc import Callable
from itertools import cycle

import numpy as np
from numpy.random import Generator

from runwatch.training.corpus import applied
from runwatch.training.corpus.practice import (
    curves,
    design,
    dynamics,
    finance,
    geometry,
    likelihoods,
    measurements,
)
from runwatch.training.corpus.practice.awkward import (
    grainy,
    in_single_precision,
    in_six_digits,
    mirrored,
    noisy,
    penalised,
    printed,
    snapped,
    solved_to_a_millionth,
    walled,
    whole,
    widened,
)
from runwatch.training.corpus.practice.family import Family
from runwatch.training.corpus.practice.rugged import RUGGED
from runwatch.training.corpus.problem import Problem


def _sized(draw: Callable[[int, Generator], Problem], dimension: int) -> Family:
    return lambda seed: draw(dimension, np.random.default_rng(seed))


def _by_name(*families: Family) -> dict[str, Family]:
    return {family(0).family: family for family in families}


_APPLIED_VALIDATION = _by_name(
    curves.saturation,
    curves.thermistor,
    curves.exponential_sum,
    curves.rational,
    curves.growth,
    curves.sinusoids,
    curves.stretched_relaxation,
    curves.broken_line,
    curves.yield_curve,
    curves.uniform_approximation,
    measurements.gaussian_spectrum,
    measurements.impedance,
    measurements.solar_cell,
    measurements.film_thickness,
    measurements.camera_pose,
    measurements.mixture_spectra,
    likelihoods.normal_mixture,
    likelihoods.logistic_regression,
    likelihoods.photon_counts,
    dynamics.epidemic,
    dynamics.predator_prey,
    dynamics.reaction_chain,
    dynamics.pid_tuning,
    penalised(design.welded_beam),
    penalised(design.coil_spring),
    penalised(design.truss),
    design.linkage,
    geometry.hanging_chain,
    geometry.flight_path,
    geometry.charges_on_a_sphere,
    geometry.roundness,
    finance.sharpe_ratio,
)

_APPLIED_TEST = _by_name(
    curves.dose_response,
    curves.chirp,
    curves.scaling_law,
    measurements.diffraction_peaks,
    measurements.fuel_cell,
    measurements.catalytic_rate,
    measurements.infrared_reflectance,
    measurements.rubber,
    measurements.gravity_survey,
    measurements.radial_velocity,
    likelihoods.censored_lifetimes,
    likelihoods.periodic_kernel,
    dynamics.drug_compartments,
    dynamics.fermentation,
    dynamics.spiking_neuron,
    dynamics.loop_shaping,
    penalised(design.pressure_vessel),
    penalised(design.speed_reducer),
    design.coating,
    design.antenna_array,
    geometry.fastest_slide,
    geometry.morse_cluster,
    geometry.wind_farm,
    finance.risk_parity,
)

_AWKWARD_VALIDATION = {
    "noisy-growth": noisy(curves.growth, 0.05),
    "noisy-normal-mixture": noisy(likelihoods.normal_mixture, 1e-4),
    "noisy-linkage": noisy(design.linkage, 0.01),
    "stepped-sinusoids": printed(curves.sinusoids, 1),
    "stepped-yield-curve": snapped(curves.yield_curve, 300),
    "stepped-classifier": _sized(applied.classifier, 6),
    "integer-gear-train": whole(design.gear_train, [1] * 4),
    "integer-broken-line": whole(curves.broken_line, [0, 0, 1, 0, 1, 0]),
    "integer-cantilever": whole(penalised(design.stepped_cantilever), [0.1] * 5 + [1] * 5),
    "constrained-welded-beam": design.welded_beam,
    "constrained-coil-spring": design.coil_spring,
    "constrained-capped-risk": finance.capped_risk,
    "walled-welded-beam": walled(design.welded_beam, 1e4),
    "walled-coil-spring": walled(design.coil_spring, 1e2),
    "walled-truss": walled(design.truss, 1e3),
    "walled-capped-risk": walled(finance.capped_risk, 1e3),
}

_KINKED_VALIDATION = {
    f"{draw.__name__.replace('_', '-')}-{dimension}d": _sized(draw, dimension)
    for draw, dimensions in {
        applied.allocation: (6, 9, 13, 17, 24),
        applied.inventory: (8, 14, 22),
        applied.filter_design: (8, 16),
        applied.packing: (10, 18),
        applied.clustering: (10, 16),
        applied.robot_arm: (10, 20),
    }.items()
    for dimension in dimensions
}
"""Penalties, absolute values and worst cases, in more variables than the applied suite has."""

_AWKWARD_TEST = {
    "noisy-chirp": noisy(curves.chirp, 0.05),
    "noisy-expected-shortfall": noisy(finance.expected_shortfall, 0.01),
    "noisy-censored-lifetimes": noisy(likelihoods.censored_lifetimes, 1e-4),
    "stepped-antenna-array": printed(design.antenna_array, 1),
    "stepped-dose-response": printed(curves.dose_response, 0),
    "stepped-loop-shaping": snapped(dynamics.loop_shaping, 200),
    "integer-redundancy": whole(design.redundancy, [1] * 10),
    "integer-pressure-vessel": whole(penalised(design.pressure_vessel), [0.0625, 0.0625, 0, 0]),
    "integer-coating": whole(design.coating, [5] * 8),
    "constrained-pressure-vessel": design.pressure_vessel,
    "constrained-speed-reducer": design.speed_reducer,
    "constrained-heat-exchangers": design.heat_exchangers,
}


def _grainy(applied_suite: dict[str, Family]) -> dict[str, Family]:
    """Every second problem, with each kind of limited precision in turn."""
    kinds = {
        "single": in_single_precision,
        "six-digit": in_six_digits,
        "inexact": solved_to_a_millionth,
    }
    chosen = zip(list(applied_suite)[::2], cycle(kinds))
    return {f"{kind}-{name}": grainy(applied_suite[name], kinds[kind]) for name, kind in chosen}


def _loose(applied_suite: dict[str, Family]) -> dict[str, Family]:
    """The fits, with bounds that are far too generous in either of two ways."""
    fits = {module.__name__ for module in (curves, measurements, likelihoods)}
    return {
        f"{loosen.__name__}-{name}": loosen(family)
        for loosen in (widened, mirrored)
        for name, family in applied_suite.items()
        if family.__module__ in fits
    }


SUITES: dict[str, dict[str, Family]] = {
    "applied-validation": _APPLIED_VALIDATION,
    "rugged-validation": RUGGED,
    "awkward-validation": _AWKWARD_VALIDATION,
    "kinked-validation": _KINKED_VALIDATION,
    "grainy-validation": _grainy(_APPLIED_VALIDATION),
    "loose-validation": _loose(_APPLIED_VALIDATION),
    "applied-test": _APPLIED_TEST,
    "awkward-test": _AWKWARD_TEST,
    "grainy-test": _grainy(_APPLIED_TEST),
    "loose-test": _loose(_APPLIED_TEST),
}
