"""Stop quality and forecast calibration on the test families: `python -m benchmarks.stopping`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer

from benchmarks.common import geometric_mean, print_table, resampled_weights, with_interval
from benchmarks.recorded import OPTIMIZERS, Recorded, load_recorded
from benchmarks.rivals import Rules
from runwatch import Stop
from runwatch.encodings.checkpoint import Column
from runwatch.model.graph import Model, load_model
from runwatch.runs import replay
from runwatch.training.decisions import STANDARD_TOLERANCES, Tolerance, waste_at
from runwatch.training.episodes import Episode
from runwatch.training.scoring import HORIZONS, Cases, ForecastScores, StopOutcomes, stop_outcomes

RISKS = (0.01, 0.05, 0.2)
DEFAULT_RISK = RISKS.index(0.05)
RIVALS = ("patience", "spread", "combination")
SETTINGS = [(offsets, tolerance) for offsets in (True, False) for tolerance in STANDARD_TOLERANCES]


def offset_of(run: Recorded, offsets: bool) -> float:
    return -100.0 * run.case.function if run.case.suite == "cec2014" and not offsets else 0.0


def episodes(runs: Sequence[Recorded], offsets: bool, view: str = "population") -> list[Episode]:
    return [run.views[view].shifted(offset_of(run, offsets)) for run in runs]


def outcomes(
    model: Model, runs: Sequence[Recorded], view: str = "population", open_ended: bool = False
) -> StopOutcomes:
    """[runs, SETTINGS, RISKS]."""
    halves = [
        stop_outcomes(model, episodes(runs, offsets, view), STANDARD_TOLERANCES, RISKS, open_ended)
        for offsets in (True, False)
    ]
    found = np.concatenate(halves, axis=2).astype(float)
    for number, run in enumerate(runs):
        if run.populations and view == "population" and not open_ended:
            replayed = [[_replayed(model, run, *s, risk) for risk in RISKS] for s in SETTINGS]
            found[:, number] = np.moveaxis(replayed, 2, 0)
    return StopOutcomes(*found)


def _replayed(
    model: Model, run: Recorded, offsets: bool, tolerance: Tolerance, risk: float
) -> tuple:
    """The same three outcomes, through a monitor that is told of the host's restarts."""
    stored, offset = run.populations, offset_of(run, offsets)
    shifted = replace(
        stored,
        generations=lambda: (g._replace(values=g.values + offset) for g in stored.generations()),
    )
    found = replay(shifted, Stop(atol=tolerance.atol, rtol=tolerance.rtol, risk=risk), model)
    [episode] = episodes([run], offsets)
    waste = waste_at(episode, tolerance, found.evaluations - found.saved)
    return found.would_stop is not None, found.premature, waste


def rules_tried_on(runs: Sequence[Recorded]) -> list[Rules]:
    def table(run: Recorded, offsets: bool) -> np.ndarray:
        return run.generations + np.array([0, offset_of(run, offsets), 0, 0, 0])

    return [
        Rules.tried_on(
            [*zip(episodes(runs, offsets), (table(run, offsets) for run in runs), strict=True)],
            tolerance,
        )
        for offsets, tolerance in SETTINGS
    ]


def rival_waste(
    rules: Sequence[Rules], own: StopOutcomes, chosen: np.ndarray
) -> dict[str, np.ndarray]:
    """[chosen runs, SETTINGS] for each rival, tuned on those runs to runwatch's premature count."""
    counts = own.premature[chosen, :, DEFAULT_RISK].sum(axis=0)
    tuned = [rule.only(chosen).tuned(int(count)) for rule, count in zip(rules, counts, strict=True)]
    return {name: np.column_stack([setting[name] for setting in tuned]) for name in RIVALS}


def ratio(rival: np.ndarray, own: np.ndarray, problems: np.ndarray) -> str:
    """The geometric mean over settings. The rival keeps its settings in each resample."""
    weights = resampled_weights(problems)
    return with_interval(geometric_mean(weights @ rival / (weights @ own), axis=1))


def percent(values: np.ndarray) -> str:
    return f"{np.mean(values):.1%}"


def report_promise(model: Model, runs: Sequence[Recorded], own: StopOutcomes) -> None:
    weights = resampled_weights([run.views["best"].family for run in runs])
    is_applied = np.array([run.case.suite == "cec2011" for run in runs])

    def row(index: int) -> Iterator[str]:
        stopped, premature, waste = (column[..., index] for column in own)
        yield str(RISKS[index])
        yield with_interval(weights @ premature.mean(axis=1) / weights.sum(axis=1), ".1%")
        yield percent(premature[is_applied])
        yield from (percent(premature[stopped > 0]), percent(stopped), percent(waste))

    header = "risk", "premature", "on CEC2011", "among stopped runs", "stopped", "waste"
    print_table(f"The promise, over {len(runs)} runs", header, map(row, range(len(RISKS))))
    views = {
        name: outcomes(model, runs, name) for name in ("values", "best", "stream", "stream best")
    }
    rows = [
        [
            name,
            *(percent(o.premature[..., i]) for i in range(3)),
            percent(o.waste[..., DEFAULT_RISK]),
        ]
        for name, o in views.items()
    ]
    stopped, premature, _ = outcomes(model, runs, open_ended=True)
    rows.append(
        [
            "no budget, among stopped runs",
            *(percent(premature[..., i][stopped[..., i] > 0]) for i in range(3)),
            "",
        ]
    )
    print_table(
        "Poorer input", ["input", *(f"premature at {r}" for r in RISKS), "waste at 0.05"], rows
    )


def report_waste(runs: Sequence[Recorded], own: StopOutcomes, rules: Sequence[Rules]) -> None:
    problems = np.array([run.views["best"].family for run in runs])
    optimizers = np.array([run.optimizer for run in runs])
    waste, premature = own.waste[..., DEFAULT_RISK], own.premature[..., DEFAULT_RISK]
    everything = np.ones(len(runs), bool)
    pooled = rival_waste(rules, own, everything)
    rows = [
        [
            f"{tolerance.name}, {'with' if offsets else 'no'} offsets",
            percent(premature[:, i]),
            percent(waste[:, i]),
        ]
        + [percent(pooled[name][:, i]) for name in RIVALS]
        for i, (offsets, tolerance) in enumerate(SETTINGS)
    ]
    print_table("Waste at risk 0.05", ["tolerance", "premature", "runwatch", *RIVALS], rows)
    separately = {name: np.empty_like(waste) for name in RIVALS}
    for optimizer in OPTIMIZERS:
        for name, found in rival_waste(rules, own, optimizers == optimizer).items():
            separately[name][optimizers == optimizer] = found
    applied = np.char.startswith(problems, "cec2011")
    comparisons = {
        "both suites": (pooled, everything),
        "CEC2011 alone": (rival_waste(rules, own, applied), applied),
        "both suites, rival tuned for each optimizer": (separately, everything),
    }
    rows = [
        [label, *(ratio(found[name], waste[chosen], problems[chosen]) for name in RIVALS)]
        for label, (found, chosen) in comparisons.items()
    ]
    print_table("The rival's waste over runwatch's", ["runs", *RIVALS], rows)
    rows = []
    for optimizer in OPTIMIZERS:
        chosen = optimizers == optimizer
        by_tolerance = premature[chosen].reshape(-1, 2, 3).mean(axis=(0, 1))
        ruled = _default_rule(
            [run for run in runs if run.optimizer == optimizer and run.default_stop >= 0]
        )
        rows.append(
            [
                optimizer,
                chosen.sum(),
                *map(percent, by_tolerance),
                percent(waste[chosen]),
                percent(pooled["combination"][chosen]),
                *ruled,
            ]
        )
    header = [
        "optimizer",
        "runs",
        *(t.name for t in STANDARD_TOLERANCES),
        "waste",
        "combination's waste",
    ]
    print_table(
        "Premature stops at risk 0.05",
        [*header, "host's rule: premature", "host's rule: waste"],
        rows,
    )


def _default_rule(runs: Sequence[Recorded]) -> tuple[str, str]:
    """With CEC2014's offsets, on which scipy's rule depends, and the three tolerances."""
    premature, waste = [], []
    for run in runs:
        episode = run.views["population"]
        best = episode.best_at(run.default_stop)
        for tolerance in STANDARD_TOLERANCES:
            allowed = tolerance.at(best, episode.rows[-1, Column.FIRST_SPREAD])
            premature.append(best - episode.curve[-1, 1] > allowed)
            waste.append(waste_at(episode, tolerance, min(run.default_stop, episode.evaluations)))
    return percent(np.array(premature)), percent(np.array(waste))


def report_forecasts(model: Model, runs: Sequence[Recorded]) -> None:
    rng, rows = np.random.default_rng(0), []
    for name, generations in HORIZONS.items():
        scores = ForecastScores.of(
            model, Cases.draw(episodes(runs, True), generations, model.manifest.window, rng), rng
        )
        rows.append([name, f"{scores.within_80:.1%}", *(f"{loss:.4f}" for loss in scores[1:4])])
    print_table(
        "Forecasts",
        ["horizon", "PIT within [0.1, 0.9]", "pinball loss", "recent rate", "no gain"],
        rows,
    )


def main(model: Path | None = None, jobs: int = -1) -> None:
    runs, loaded = load_recorded(jobs), load_model(model)
    own = outcomes(loaded, runs)
    report_promise(loaded, runs, own)
    report_forecasts(loaded, runs)
    report_waste(runs, own, rules_tried_on(runs))


if __name__ == "__main__":
    typer.run(main)
