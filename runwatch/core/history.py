"""Digests of a run's searches and signals, so that no decision has to read thousands of them."""

import bisect
import math
from collections import defaultdict
from collections.abc import Sequence
from operator import neg

from runwatch.common.promise import highest_tie
from runwatch.core.search import Search
from runwatch.core.signal import Action, Signal


class EarlierSearches:
    """Those before the current one, which change no more."""

    def __init__(self) -> None:
        self.leader: Search | None = None
        self.largest: Search | None = None
        """The latest of those with the most members."""
        self.first_spread = 0.0
        self._bests_so_far: list[float] = []
        self._reached_by_lineage: dict[int, float] = {}
        self._reached_in_order: list[float] = []

    def catch_up(self, searches: list[Search]) -> None:
        while len(self._bests_so_far) < len(searches) - 1:
            self._add(searches[len(self._bests_so_far)])

    def first_to_reach(self, value: float) -> int:
        """Its place among the searches; that of the current search if none of these did."""
        return bisect.bisect_left(self._bests_so_far, -value, key=neg)

    def agreeing(self, current: Search, refined: float, tolerance: float) -> int:
        """How many lineages, with the current search, tie with the best of them and `refined`."""
        own = [current.reached] if _has_a_say(current) else []
        close = highest_tie(min([refined, *own, *self._reached_in_order[:1]]), tolerance)
        before = self._reached_by_lineage.get(current.lineage)
        is_counted = before is not None and before <= close
        is_another = bool(own) and current.reached <= close and not is_counted
        return bisect.bisect_right(self._reached_in_order, close) + is_another

    def _add(self, search: Search) -> None:
        self.leader = better(self.leader, search)
        self.largest = larger(self.largest, search)
        self._bests_so_far.append(min([search.trace.best, *self._bests_so_far[-1:]]))
        if not _has_a_say(search):
            return
        self.first_spread = self.first_spread or search.trace.first_spread
        before = self._reached_by_lineage.get(search.lineage, math.inf)
        if search.reached < before:
            if before < math.inf:
                del self._reached_in_order[bisect.bisect_left(self._reached_in_order, before)]
            bisect.insort(self._reached_in_order, search.reached)
            self._reached_by_lineage[search.lineage] = search.reached


class SignalIndex:
    """A run's signals by what they ask for. Only the latest signal is ever replaced."""

    def __init__(self) -> None:
        self._groups: defaultdict[tuple[Action, bool], list[Signal]] = defaultdict(list)
        self._indexed = 0
        self._latest_group: list[Signal] = []

    def find(self, signals: list[Signal], action: Action) -> Sequence[Signal]:
        del self._latest_group[-1:]
        for signal in signals[max(self._indexed - 1, 0) :]:
            self._latest_group = self._groups[signal.action, signal.narrows]
            self._latest_group.append(signal)
        self._indexed = len(signals)
        return self._groups[action, False]


def better(earlier: Search | None, later: Search) -> Search:
    return later if earlier is None or _rank(later) < _rank(earlier) else earlier


def larger(earlier: Search | None, later: Search) -> Search:
    return later if earlier is None or later.size >= earlier.size else earlier


def _rank(search: Search) -> tuple[bool, float]:
    return not search.feasible, search.reached


def _has_a_say(search: Search) -> bool:
    return search.feasible and not search.is_flat
