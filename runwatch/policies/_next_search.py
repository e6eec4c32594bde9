"""Where the search after a restart begins, and with how many members."""

from dataclasses import replace

import numpy as np

from runwatch.core.history import larger
from runwatch.core.search import Search
from runwatch.core.signal import Action, Signal
from runwatch.core.state import RunState
from runwatch.encodings.checkpoint import Column
from runwatch.encodings.trace import SMALLEST_POPULATION
from runwatch.encodings.tuning import ADAPTIVE
from runwatch.model.rules import RULES
from runwatch.policies._streak import since_the_record

_WIDER_FOR_SAMPLES = 5 / 3
"""CMA-ES and its like close in faster than survivors do, so their hops are longer."""
_NARROWEST = 1e-8
_MOST_GROWTH = 16
_WIDENING = 3.0
_TURNS_OF_A_ROUND = 6


def adaptive_size(run: RunState, growths: int = 0) -> int:
    assert run.space is not None
    first = RULES.size + RULES.size_per_variable * run.space.dimension
    return run.in_full_rounds(int(first * min(RULES.growth**growths, _MOST_GROWTH)))


def steered(signal: Signal, run: RunState, near: bool, grow: bool) -> Signal:
    """Under adaptive control, hops and fresh searches take turns. Now and then the host has one.

    The user may know better: a host can have operators that were made for the problem.
    """
    if signal.narrows:
        return replace(signal, settings=ADAPTIVE, population=adaptive_size(run))
    turn = 1 + len(run.signals_to(Action.RESTART))
    signal = replace(signal, population=adaptive_size(run, min(turn, 20) if grow else 0))
    if turn % _TURNS_OF_A_ROUND == 0:
        return signal
    if run.space and run.space.is_open:  # The user's start may have been too narrow.
        signal = replace(signal, radius=_WIDENING ** (1 + turn // 2 % 3))
    if near and turn % 2 and (best := run.record_position) is not None:
        signal = replace(signal, centre=tuple(best.tolist()), radius=RULES.hop_radius)
    return replace(signal, settings=ADAPTIVE)


def is_wide(search: Search) -> bool:
    """Whether a narrower search would still have distinct members."""
    return search.best_position is not None and _narrowed_radius(search) > _NARROWEST


def narrowed(signal: Signal, run: RunState) -> Signal:
    """Go on around the current search's best point, in a small part of where it is scattered."""
    signal = replace(signal, narrows=True, population=run.searches[0].size)
    return _around(signal, run.search, _narrowed_radius(run.search))


def placed(signal: Signal, run: RunState, tolerance: float) -> Signal:
    """Hop from the best point, but start from nothing now and then while that fails."""
    streak, has_survivors = since_the_record(run, tolerance), run.searches[0].keeps_its_best
    is_time_for_fresh = (streak.failures + 1) % (3 if has_survivors else 2) == 0
    radius = RULES.first_hop * (1 if has_survivors else _WIDER_FOR_SAMPLES) * streak.hop_factor
    if is_time_for_fresh or not _NARROWEST < radius < 1 or run.leader.best_position is None:
        return signal
    return _around(signal, run.leader, radius)


def sized(signal: Signal, run: RunState, tolerance: float) -> Signal:
    """CMA-ES and its like always gain from growing. Others grow for as long as that has paid."""
    first, leader = run.searches[0], run.leader
    if run.search.size < SMALLEST_POPULATION:
        return signal
    largest = larger(run.earlier.largest, run.search)
    can_grow = largest.size < _MOST_GROWTH * first.size and run.can_afford(4 * largest.length)
    if not first.keeps_its_best:
        return replace(signal, population=largest.size * (2 if can_grow else 1))
    has_paid = leader.size >= largest.size and run.agreeing_searches(tolerance) == 1
    grows = can_grow and has_paid and signal.centre is None
    return replace(signal, population=2 * largest.size if grows else leader.size)


def _narrowed_radius(search: Search) -> float:
    return RULES.narrowing * search.radius * search.trace.rows.item(-1, Column.WIDTH)


def _around(signal: Signal, search: Search, radius: float) -> Signal:
    return replace(signal, centre=tuple(np.array(search.best_position).tolist()), radius=radius)
