"""The searches that have failed to beat the record, and how they change the length of a hop."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

from runwatch.common.promise import highest_tie
from runwatch.core.search import Search
from runwatch.core.state import RunState
from runwatch.model.rules import RULES


class Streak(NamedTuple):
    """A search counts as one with those that narrowed it."""

    close: float
    """The highest value that ties with the record."""
    searches_read: int
    failures: int = 0
    earlier_factor: float = 1.0
    is_hop: bool = False
    is_back: bool = False
    """These two describe the latest failure, which a narrower search may yet carry on."""

    @property
    def hop_factor(self) -> float:
        """As in basin hopping, hops lengthen when they lead back, and shorten when worse."""
        change = RULES.after_a_return if self.is_back else RULES.after_a_miss
        return self.earlier_factor * (change if self.is_hop else 1)

    def followed_by(self, search: Search) -> Streak:
        read, is_back = self.searches_read + 1, search.trace.best <= self.close
        if search.is_narrowed:
            return self._replace(searches_read=read, is_back=self.is_back or is_back)
        is_hop = search.radius < 1
        return Streak(self.close, read, self.failures + 1, self.hop_factor, is_hop, is_back)


_REMEMBERED: WeakKeyDictionary[RunState, Streak] = WeakKeyDictionary()
"""Up to each run's current search, since a streak can be thousands long."""


def since_the_record(run: RunState, tolerance: float) -> Streak:
    close, streak = highest_tie(run.leader.trace.best, tolerance), _REMEMBERED.get(run)
    if streak is None or streak.close != close:
        streak = Streak(close, run.earlier.first_to_reach(close) + 1)
    for search in run.searches[streak.searches_read :]:
        _REMEMBERED[run] = streak
        streak = streak.followed_by(search)
    return streak
