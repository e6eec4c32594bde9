"""The league: watched optimizers against the ones that a user could switch to.

To try a solver of your own, without caching:

    from benchmarks.league import trial

    def solve(problem, budget, seed): ...   # Calls problem(point) or problem.evaluate(points).

    print(trial("applied-validation", solve, seeds=range(3)))
"""

from benchmarks.league.entrants import Entrant
from benchmarks.league.scoring import Score
from benchmarks.league.standings import rival_scores, trial
from benchmarks.league.suites import SUITES

__all__ = ["SUITES", "Entrant", "Score", "rival_scores", "trial"]
