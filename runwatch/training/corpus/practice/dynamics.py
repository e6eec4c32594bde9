"""Differential equations: calibrating their rates, and tuning a controller."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from runwatch.common.types import Array
from runwatch.training.corpus.practice.family import columns, family, vary, within
from runwatch.training.corpus.practice.fitting import fit, root_mean_square
from runwatch.training.corpus.problem import Problem

type Number = Any
"""A float, or an array with one for each point."""
type System = tuple[Callable[..., Sequence[Number]], Sequence[Number]]
"""The rates of change as a function of the state, and the first state."""

_FEWEST_FOR_ARRAYS = 12


def solution(
    system: Callable[..., System], step: float, steps: int, seen: Sequence[int]
) -> Callable[..., Array]:
    """A model that maps parameters to the `seen` states after each step of the midpoint rule.

    Systems use no powers and never divide by zero, so they run on plain floats too. For a few
    points that is many times faster than arrays are.
    """

    def path(*parameters: Number) -> list[Number]:
        rates, state = system(*parameters)
        half, indices, outputs = step / 2, range(len(state)), []
        for _ in range(steps):
            slope = rates(*state)
            slope = rates(*[state[i] + half * slope[i] for i in indices])
            state = [state[i] + step * slope[i] for i in indices]
            outputs += state
        return [value for index in seen for value in outputs[index :: len(state)]]

    def model(*parameters: Array) -> Array:
        points = np.concatenate(parameters, axis=1)
        if len(points) < _FEWEST_FOR_ARRAYS:
            return np.array([path(*point) for point in points.tolist()])
        return np.array(path(*points.T)).T

    return model


@family
def epidemic(rng: Generator) -> Problem:
    """SEIR in a town of 50,000, of which only the infectious are counted."""

    def system(contact: Number, onset: Number, recovery: Number, seeded: Number) -> System:
        def rates(susceptible: Number, exposed: Number, ill: Number) -> Sequence[Number]:
            caught, fallen_ill = contact * susceptible * ill, onset * exposed
            return -caught, caught - fallen_ill, fallen_ill - recovery * ill

        return rates, (5e4, seeded, seeded)

    parameters = [(0, 1.6e-5, 4e-5), (0.02, 0.3, 0.6), (0.02, 0.15, 0.6), (1, 40, 1000)]
    return fit(solution(system, 2.0, 28, [2]), parameters, rng, noise=0.05)


@family
def predator_prey(rng: Generator) -> Problem:
    def system(birth: Number, hunt: Number, death: Number, feed: Number, *start: Number) -> System:
        def rates(hares: Number, lynxes: Number) -> Sequence[Number]:
            return hares * (birth - hunt * lynxes), lynxes * (feed * hares - death)

        return rates, start

    rates = [(0, 0.55, 2), (0, 0.028, 0.1), (0, 0.8, 2), (0, 0.024, 0.1)]
    return fit(solution(system, 0.5, 32, [0, 1]), [*rates, (1, 33, 80), (1, 7, 80)], rng, 0.12)


@family
def reaction_chain(rng: Generator) -> Problem:
    """A <-> B, 2B -> C and losses from both ends, with exact data: the residual can reach zero."""

    def system(forth: Number, back: Number, pair: Number, loss: Number, decay: Number) -> System:
        def rates(a: Number, b: Number, c: Number) -> Sequence[Number]:
            net, paired = forth * a - back * b, pair * b * b
            return -net - loss * a, net - 2 * paired, paired - decay * c

        return rates, (100.0, 0.0, 0.0)

    rates = [(0, 6e-3, 0.03), (0, 1.5e-3, 0.03), (0, 4e-5, 5e-4), (0, 4e-4, 0.02), (0, 8e-4, 0.03)]
    return fit(solution(system, 30.0, 24, [1, 2]), rates, rng, noise=0)


@family
def drug_compartments(rng: Generator) -> Problem:
    """An oral dose that spreads into tissue and is cleared by an enzyme that saturates."""

    def system(uptake: Number, out: Number, back: Number, most: Number, half: Number) -> System:
        def rates(gut: Number, blood: Number, tissue: Number) -> Sequence[Number]:
            absorbed, stored = uptake * gut, out * blood - back * tissue
            return -absorbed, absorbed - stored - most * blood / (half + abs(blood)), stored

        return rates, (500.0, 0.0, 0.0)

    rates = [(0.05, 1.1, 3), (0, 0.45, 2), (0, 0.15, 2), (0, 50, 300), (20, 130, 2000)]
    return fit(solution(system, 0.5, 26, [1]), rates, rng, noise=0.04, relative=True)


@family
def fermentation(rng: Generator) -> Problem:
    """Monod's growth of cells on sugar, with death."""

    def system(most: Number, half: Number, need: Number, death: Number, seeded: Number) -> System:
        def rates(cells: Number, sugar: Number) -> Sequence[Number]:
            grown = most * cells * sugar / (half + abs(sugar))
            return grown - death * cells, -need * grown

        return rates, (seeded, 40.0)

    parameters = [(0, 0.4, 1.5), (1, 14, 200), (0.5, 2.2, 10), (0, 0.02, 0.5), (0.01, 0.3, 3)]
    return fit(solution(system, 0.8, 30, [0, 1]), parameters, rng, 0.03, root_mean_square)


@family
def spiking_neuron(rng: Generator) -> Problem:
    """FitzHugh and Nagumo's oscillator, whose spikes can be matched out of step."""

    def system(bias: Number, leak: Number, speed: Number, first: Number) -> System:
        def rates(volts: Number, recovery: Number) -> Sequence[Number]:
            excitation = volts - volts * volts * volts / 3 + recovery
            return speed * excitation, (bias - volts - leak * recovery) / speed

        return rates, (first, 0.5)

    parameters = [(-1, 0.2, 1), (-1, 0.2, 1.5), (0.3, 1.5, 2.5), (-2, -1, 2)]
    return fit(solution(system, 0.4, 40, [0]), parameters, rng, noise=0.15)


@family
def pid_tuning(rng: Generator) -> Problem:
    """Time-weighted absolute error after a step, for three lags behind a saturating valve."""
    slow, fast, step, steps = vary(3, rng), vary(1, rng), 0.5, 24

    def system(proportional: Number, integral: Number, derivative: Number) -> System:
        def rates(valve: Number, flow: Number, level: Number, owed: Number) -> Sequence[Number]:
            rise = (flow - level) / slow
            asked = proportional * (1 - level) + integral * owed - derivative * rise
            return asked / (1 + abs(asked) / 5) - valve, (valve - flow) / fast, rise, 1 - level

        return rates, (0.0 * proportional,) * 4

    level, times = solution(system, step, steps, [2]), step * np.arange(1, steps + 1)
    return within([(0, 50), (0, 20), (0, 50)], lambda x: np.abs(level(*columns(x)) - 1) @ times)


@family
def loop_shaping(rng: Generator) -> Problem:
    """A lead-lag controller for a resonant motor: the peak of the weighted sensitivities."""
    s = 1j * np.geomspace(0.03, 300, 48)
    mode = vary(25, rng)
    plant = 4 / (s * (1 + s / vary(2, rng)) * (1 + 0.3 * s / mode + (s / mode) ** 2))
    tracking, robustness = np.abs((s / 1.6 + 3) / (s + 0.03)), np.abs((s + 15) / (0.1 * s + 30))

    def peak(gain: Array, zero: Array, pole: Array, second_zero: Array, last: Array) -> Array:
        loop = gain * plant * (1 + s / zero) * (1 + s / second_zero)
        loop /= (1 + s / pole) * (1 + s / last)
        return (np.hypot(tracking, robustness * np.abs(loop)) / np.abs(1 + loop)).max(axis=1)

    bounds = [(0.01, 10), (0.05, 50), (0.05, 200), (0.5, 200), (1, 500)]
    return within(bounds, lambda points: peak(*columns(points)))
