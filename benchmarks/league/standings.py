"""Play whole suites, in parallel, and score them against the rivals."""

import ast
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from itertools import product
from pathlib import Path

from joblib import Parallel, delayed

from benchmarks.common import CACHE, CACHE_ROOT, cached, digest
from benchmarks.league.entrants import Entrant
from benchmarks.league.rivals import BARE_HOST, RIVALS
from benchmarks.league.runs import EVALUATIONS, Run, Solver, play
from benchmarks.league.scoring import Score, Standard
from benchmarks.league.suites import SUITES, Fixture, fixtures

RIVAL_SEEDS = range(3)
"""Fixed, because the rivals' runs set the targets."""


def _folder_for(*modules: str) -> Path:
    """A cache that lasts until these modules' code, or the rivals' libraries, change."""
    sources = (Path(__file__).with_name(f"{module}.py").read_text() for module in modules)
    parts = *(ast.dump(ast.parse(text)) for text in sources), version("scipy"), version("minionpy")
    return CACHE_ROOT / f"league-{digest(part.encode() for part in parts)}"


_RIVALS_CACHE = _folder_for("runs", "rivals")
_BARE_HOSTS_CACHE = _folder_for("runs", "rivals", "entrants")


def trial(
    suite: str,
    solve: Solver,
    seeds: Iterable[int] = RIVAL_SEEDS,
    problems: Sequence[str] | None = None,
    jobs: int = -1,
    once: bool = False,
) -> Score:
    """Score any solver, on all of a suite or on some `problems`. Nothing is cached.

    With `once`, each run is a single call that is left to end by itself.
    """
    names, standard = list(problems or SUITES[suite]), standards(suite, jobs)
    played = Parallel(jobs, batch_size=1)(
        delayed(_play)(Fixture(suite, name), solve, seed, _goal(standard[name], once), once)
        for name, seed in product(names, seeds)
    )
    score = Score.of(getattr(solve, "__name__", str(solve)), _by_problem(names, played), standard)
    return replace(score, rival=rival_scores(suite, names, jobs)[best_rival(suite, jobs)])


def entrant_score(
    suite: str,
    entrant: Entrant,
    seeds: Sequence[int],
    jobs: int = -1,
    once: bool = False,
    unit: int = EVALUATIONS,
) -> Score:
    standard = standards(suite, jobs)
    if entrant == Entrant(BARE_HOST) and seeds == RIVAL_SEEDS and not once:
        return Score.of(str(entrant), rival_runs(suite, jobs)[BARE_HOST], standard, unit)
    tasks = [
        (fixture, entrant, seed, _goal(standard[fixture.name], once), once)
        for fixture, seed in product(fixtures(suite), seeds)
    ]
    played = cached(suite, _play, tasks, jobs, CACHE if entrant.policy else _BARE_HOSTS_CACHE)
    return Score.of(str(entrant), _by_problem(list(standard), played), standard, unit)


def rival_scores(
    suite: str, problems: Sequence[str] | None = None, jobs: int = -1
) -> dict[str, Score]:
    names, standard = problems or list(SUITES[suite]), standards(suite, jobs)
    return {
        rival: Score.of(rival, {name: runs[name] for name in names}, standard)
        for rival, runs in rival_runs(suite, jobs).items()
    }


def best_rival(suite: str, jobs: int = -1) -> str:
    return min(rival_scores(suite, jobs=jobs).values(), key=lambda score: score.expected).label


def standards(suite: str, jobs: int = -1) -> dict[str, Standard]:
    rivals = rival_runs(suite, jobs).values()
    return {
        name: Standard.set_by([run for runs in rivals for run in runs[name]])
        for name in SUITES[suite]
    }


@cache
def rival_runs(suite: str, jobs: int) -> dict[str, dict[str, list[Run]]]:
    """By rival and then by problem."""
    tasks = product(RIVALS, fixtures(suite), RIVAL_SEEDS)
    played = cached(suite, _play_rival, tasks, jobs, _RIVALS_CACHE)
    return {
        rival: _by_problem(list(SUITES[suite]), share)
        for rival, share in zip(RIVALS, _split(played, len(RIVALS)), strict=True)
    }


def _goal(standard: Standard, once: bool) -> float:
    """What happens after the hardest target changes no score, so the run may end there."""
    return -math.inf if once else float(standard.targets[-1])


def _play(fixture: Fixture, solve: Solver, seed: int, target: float, once: bool) -> dict:
    return play(solve, fixture.build(), seed, target, once)._asdict()


def _play_rival(rival: str, fixture: Fixture, seed: int) -> dict:
    return play(RIVALS[rival], fixture.build(), seed)._asdict()


def _by_problem(names: list[str], played: list[dict]) -> dict[str, list[Run]]:
    return dict(zip(names, _split([Run(**run) for run in played], len(names)), strict=True))


def _split(items: list, parts: int) -> list[list]:
    size = len(items) // parts
    return [items[start : start + size] for start in range(0, len(items), size)]
