"""The tables that the league prints."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.common import print_table, with_interval
from benchmarks.league.entrants import POOLED_HOST, Entrant
from benchmarks.league.rivals import BARE_HOST
from benchmarks.league.runs import BEST, EVALUATIONS, ROUNDS, WORKERS
from benchmarks.league.scoring import Score, ratio
from benchmarks.league.standings import best_rival, entrant_score, rival_scores, standards
from runwatch.common.promise import tolerance_for

_HARMFUL = 2
_WORST_SHOWN = 8


@dataclass(frozen=True)
class Selection:
    suites: Sequence[str]
    hosts: Sequence[str]
    seeds: Sequence[int]
    policy: str
    fast_policy: str
    jobs: int

    def score(
        self, suite: str, entrant: Entrant, once: bool = False, unit: int = EVALUATIONS
    ) -> Score:
        return entrant_score(suite, entrant, self.seeds, self.jobs, once, unit)


def rivals(chosen: Selection) -> None:
    for suite in chosen.suites:
        _print_standings(suite, [], chosen.jobs)


def league(chosen: Selection) -> None:
    for suite in chosen.suites:
        entrants = [chosen.score(suite, Entrant(host, chosen.policy)) for host in chosen.hosts]
        _print_standings(suite, entrants, chosen.jobs)


def _print_standings(suite: str, entrants: list[Score], jobs: int) -> None:
    scores = rival_scores(suite, jobs=jobs)
    best = scores[best_rival(suite, jobs)]
    rows = [
        [
            score.label,
            with_interval(ratio(score.log_expected), ",.0f"),
            with_interval(score.speed_up(best)),
            f"{score.solved.mean():.0%}",
            f"{score.solved[..., -1].mean():.0%}",
        ]
        for score in sorted([*entrants, *scores.values()], key=lambda score: score.expected)
    ]
    header = ["solver", "expected evaluations", f"speed over {best.label}", "solved", "hardest"]
    print_table(f"{suite}: {len(best.problems)} problems", header, rows)


def fast(chosen: Selection) -> None:
    """One call each, from the same seed. The league's budget cuts off either."""
    rows = []
    for suite in chosen.suites:
        default, watched = (
            np.array([[run.first_call for run in runs] for runs in score.runs])
            for score in (
                chosen.score(suite, Entrant(BARE_HOST), once=True),
                chosen.score(suite, Entrant(BARE_HOST, chosen.fast_policy), once=True),
            )
        )
        share = np.log(watched[..., EVALUATIONS] / default[..., EVALUATIONS]).mean(axis=1)
        spread = np.array([[each.distance] for each in standards(suite, chosen.jobs).values()])
        tolerance = tolerance_for(default[..., BEST], spread, None, None)
        loss = watched[..., BEST] - default[..., BEST]
        worse, better = (loss > tolerance).mean(), (loss < -tolerance).mean()
        rows.append([suite, with_interval(ratio(share)), f"{worse:.1%}", f"{better:.1%}"])
    header = ["suite", "share of the evaluations", "ends worse", "ends better"]
    print_table(f'"{chosen.fast_policy}" against the default call of scipy', header, rows)


def harm(chosen: Selection) -> None:
    for host in chosen.hosts:
        slowdowns = {}
        for suite in chosen.suites:
            bare, watched = (chosen.score(suite, Entrant(host, p)) for p in (None, chosen.policy))
            factors = np.exp(watched.log_expected - bare.log_expected)
            slowdowns |= {(suite, name): f for name, f in zip(bare.problems, factors, strict=True)}
        harmed = sum(factor > _HARMFUL for factor in slowdowns.values())
        worst = sorted(slowdowns, key=slowdowns.__getitem__, reverse=True)
        print_table(
            f'{host} is over {_HARMFUL} times slower under "{chosen.policy}" on {harmed} of '
            f"{len(slowdowns)} problems ({harmed / len(slowdowns):.1%})",
            ["suite", "problem", "evaluations over the bare host's"],
            [[*key, f"{slowdowns[key]:.2f}"] for key in worst[: max(harmed, _WORST_SHOWN)]],
        )


def rounds(chosen: Selection) -> None:
    rows = []
    for suite in chosen.suites:
        bare, watched = (
            chosen.score(suite, Entrant(POOLED_HOST, policy), unit=ROUNDS)
            for policy in (None, chosen.policy)
        )
        share = with_interval(1 / watched.speed_up(bare))
        rows.append([suite, f"{bare.expected:,.0f}", f"{watched.expected:,.0f}", share])
    header = ["suite", "bare", chosen.policy, "ratio"]
    print_table(f"Expected rounds of scipy with {WORKERS} workers", header, rows)


TABLES: dict[str, Callable[[Selection], None]] = {
    table.__name__: table for table in (rivals, league, fast, harm, rounds)
}
