"""Restart against its rivals, and the stop promise under "auto": `python -m benchmarks.restart`.

runwatch and IPOP run live. A restart of the other rivals is an independent single run, so they
are replayed from those, which lets every setting be tried.
"""

from collections.abc import Callable
from functools import cache, partial
from itertools import compress, cycle, product

import numpy as np
import typer

from benchmarks import races
from benchmarks.common import Case, cached, print_table
from benchmarks.races import CASES, RACES, SETUPS, Library
from runwatch import Restart, report
from runwatch.training.corpus.problem import Problem

_TARGET_RANK = [1]
_REPLAYS = 8
_CONVERGENCE = list(product((0.1, 1, 10, 100, 1000), (10, 20, 40, 80, 160, 320)))
_LUBY_UNITS = (10, 20, 40, 80, 160, 320)
_LEADS = (0.3, 1, 3, 10, 30, 100)
_AUTO_SEEDS = 2

LastGeneration = Callable[[int, int, float], int]
"""Where a rule abandons a search, from the single run, the restart's number and the incumbent."""


def _ipop(target: float, problem: Problem, seed: int) -> None:
    import cma

    problem, rng = problem.on_unit_box(), np.random.default_rng(seed)
    options = {"bounds": [0, 1], "seed": seed + 1, "verbose": -9, "maxfevals": SETUPS["pycma"][1]}
    # Its default tolerances would polish each search far beyond what the target needs.
    options |= {"tolfun": races.slack(target), "tolfunhist": races.slack(target) / 10}
    cma.fmin2(
        None,
        lambda: rng.uniform(0.1, 0.9, problem.dimension),
        0.25,
        options,
        restarts=20,
        parallel_objective=lambda x: np.fmin(problem.evaluate(np.array(x)), np.inf).tolist(),
    )


def _live(case: Case, optimizer: str, method: str, target: float) -> dict:
    policy = Restart(near=method == "runwatch")
    solve = (
        partial(_ipop, target) if method == "ipop" else partial(races.run_host, optimizer, policy)
    )
    return races.race(case, solve, np.array([target]))


def _first(condition: np.ndarray) -> int:
    return int(condition.argmax()) if condition.any() else len(condition) - 1


def _gain_over(run: np.ndarray, count: int) -> np.ndarray:
    return np.append(np.full(count, np.inf), run[:, 1])[: len(run)] - run[:, 1]


def _on_convergence(runs: list[np.ndarray], setting: tuple[float, int]) -> LastGeneration:
    """The range of the values, or the gain over some generations, is within a tolerance."""
    multiple, patience = setting
    ends = [
        _first(
            np.minimum(run[:, 2], _gain_over(run, patience)) <= multiple * races.slack(run[:, 1])
        )
        for run in runs
    ]
    return lambda run, number, incumbent: ends[run]


@cache
def _luby(number: int) -> int:
    half = 1 << (number.bit_length() - 1)
    return half if number == 2 * half - 1 else _luby(number - half + 1)


def _by_luby(runs: list[np.ndarray], unit: int) -> LastGeneration:
    return lambda run, number, incumbent: min(unit * _luby(number + 1), len(runs[run])) - 1


def _incumbent_aware(runs: list[np.ndarray], setting: tuple[float, int, float]) -> LastGeneration:
    """Also gives up when the incumbent lies many times the median's lead and recent gain away."""
    *convergence, lead = setting
    converged = _on_convergence(runs, tuple(convergence))
    hopes = [
        np.fmax.accumulate(run[:, 1] - lead * (run[:, 3] + _gain_over(run, 16))) for run in runs
    ]
    return lambda run, number, incumbent: min(
        converged(run, 0, 0), hopes[run].searchsorted(incumbent)
    )


def _replayed(library: Library, rule: LastGeneration, budget: int) -> float:
    """The log ERT. The races use up the single runs in turn, as live ones would draw new seeds."""
    runs, reached = library.runs, library.hits(_TARGET_RANK)[:, 0]
    found = np.full((_REPLAYS, RACES, 1), np.inf)
    for replay in range(_REPLAYS):
        order = cycle(np.random.default_rng(replay).permutation(len(runs)).tolist())
        for race in range(RACES):
            spent, incumbent = 0.0, np.inf
            for number, run in enumerate(order):
                cost, best = runs[run][rule(run, number, incumbent), :2].tolist()
                if reached[run] <= cost:
                    found[replay, race] = spent + reached[run]
                spent, incumbent = spent + cost, min(incumbent, best)
                if reached[run] <= cost or spent >= budget:
                    break
    return races.log_ert(found, budget)


def rivals_of(libraries: list[Library], budget: int) -> dict[str, np.ndarray]:
    """Each rival's log ERT on each problem, at the setting that is best over these problems."""

    def tuned(make: Callable, settings: list) -> tuple[np.ndarray, tuple]:
        tried = np.array(
            [[_replayed(one, make(one.runs, s), budget) for one in libraries] for s in settings]
        )
        best = tried.sum(axis=1).argmin()
        return tried[best], settings[best]

    converged, setting = tuned(_on_convergence, _CONVERGENCE)
    return {
        "no restart": np.array(
            [races.log_ert(one.hits(_TARGET_RANK)[:RACES], budget) for one in libraries]
        ),
        "on convergence": converged,
        "Luby": tuned(_by_luby, list(_LUBY_UNITS))[0],
        "incumbent-aware": tuned(_incumbent_aware, [(*setting, lead) for lead in _LEADS])[0],
    }


def often_fails(library: Library) -> bool:
    return bool(np.isfinite(library.hits(_TARGET_RANK)).mean() < 0.5)


def _under_auto(case: Case, optimizer: str, seed: int) -> dict:
    """Against the same seed, restarted and retuned to the end of the budget."""
    auto, whole = (
        report(races.run_host(optimizer, policy, case.build(), seed))
        for policy in ("auto", ["restart", "retune"])
    )
    is_premature = auto.saved > 0 and auto.best_value - whole.best_value > auto.tolerance
    return {"outcome": [auto.saved > 0, is_premature, auto.saved / auto.budget]}


def main(jobs: int = -1) -> None:
    columns = "no restart", "on convergence", "Luby", "IPOP", "incumbent-aware", "near=False"
    rows = []
    for optimizer, (_, budget) in SETUPS.items():
        libraries = races.libraries(optimizer, jobs)
        live = {}
        for method in ("runwatch", "fresh", *["ipop"] * (optimizer == "pycma")):
            targets = (library.targets(_TARGET_RANK).item() for library in libraries)
            tasks = [(case, optimizer, method, t) for case, t in zip(CASES, targets, strict=True)]
            live[method] = np.array(
                [races.log_ert(r["hits"], budget) for r in cached("restart", _live, tasks, jobs)]
            )
        is_hard = np.array(list(map(often_fails, libraries)))
        for label, chosen in (("often fail", is_hard), ("mostly succeed", ~is_hard)):
            rivals = rivals_of(list(compress(libraries, chosen)), budget)
            rivals["near=False"] = live["fresh"][chosen]
            rivals |= {"IPOP": live["ipop"][chosen]} if "ipop" in live else {}
            ratios = (
                races.speed_up(rivals[c], live["runwatch"][chosen]) if c in rivals else ""
                for c in columns
            )
            rows.append([optimizer, label, chosen.sum(), *ratios])
    print_table(
        "The rival's ERT over runwatch's", ["optimizer", "single runs", "problems", *columns], rows
    )
    rows = []
    for optimizer in SETUPS:
        tasks = list(product(CASES, [optimizer], range(_AUTO_SEEDS)))
        shares = np.mean(
            [run["outcome"] for run in cached("auto", _under_auto, tasks, jobs)], axis=0
        )
        rows.append([optimizer, len(tasks), *(f"{share:.1%}" for share in shares)])
    print_table(
        'The promise under "auto"',
        ["optimizer", "runs", "stopped", "premature", "budget saved"],
        rows,
    )


if __name__ == "__main__":
    typer.run(main)
