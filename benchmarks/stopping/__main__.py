"""Print the tables. Recorded runs are kept, so a rerun resumes."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import typer

from benchmarks.common import geometric_mean, pick, print_table, resampled_weights, with_interval
from benchmarks.stopping.hosts import HELD_OUT
from benchmarks.stopping.outcomes import DEFAULT_RISK, RISKS, episodes, outcomes, rules_tried_on
from benchmarks.stopping.recorded import LOGS, OPTIMIZERS, Recorded, load_recorded
from benchmarks.stopping.rivals import Rules
from runwatch.model.graph import Model, load_model
from runwatch.training.decisions import STANDARD_TOLERANCES
from runwatch.training.scoring import HORIZONS, Cases, ForecastScores, StopOutcomes

RIVALS = ("patience", "spread", "combination")
_OWN_ROWS = "pymoo", "mealpy"
"""Their optimizers have little in common, so each is a family by itself."""


def percent(values: np.ndarray) -> str:
    return f"{np.mean(values):.1%}"


def _lengths(runs: Sequence[Recorded]) -> dict[str, np.ndarray]:
    is_short = np.array([run.is_short for run in runs])
    return {"long": ~is_short, "short": is_short}


def _problems(runs: Sequence[Recorded]) -> np.ndarray:
    return np.array([run.views["seen"].family for run in runs])


def promise(model: Model, runs: Sequence[Recorded], own: StopOutcomes) -> None:
    def row(chosen: np.ndarray, index: int) -> Iterator[str]:
        weights = resampled_weights(_problems(runs)[chosen])
        stopped, premature, waste = (column[chosen, :, index] for column in own)
        yield with_interval(weights @ premature.mean(axis=1) / weights.sum(axis=1), ".1%")
        yield from (percent(premature[stopped > 0]), percent(stopped), percent(waste))

    rows = [
        [name, chosen.sum(), risk, *row(chosen, index)]
        for name, chosen in _lengths(runs).items()
        for index, risk in enumerate(RISKS)
    ]
    header = "budget", "runs", "risk", "premature", "among stopped runs", "stopped", "waste"
    print_table("The promise", header, rows)


def families(model: Model, runs: Sequence[Recorded], own: StopOutcomes) -> None:
    names = [
        r.optimizer if r.optimizer.startswith(_OWN_ROWS) else r.optimizer.split("-")[0]
        for r in runs
    ]
    _print_groups("By host family", runs, own, np.array(names))


def optimizers(model: Model, runs: Sequence[Recorded], own: StopOutcomes) -> None:
    names = [run.optimizer + "*" * (run.optimizer in HELD_OUT) for run in runs]
    _print_groups("By optimizer (* held out of training)", runs, own, np.array(names))


def _print_groups(
    title: str, runs: Sequence[Recorded], own: StopOutcomes, names: np.ndarray
) -> None:
    rows = []
    for name in dict.fromkeys(names):
        for length, has_it in _lengths(runs).items():
            if (chosen := has_it & (names == name)).any():
                _, premature, waste = (column[chosen, :, DEFAULT_RISK] for column in own)
                by_tolerance = premature.reshape(-1, len(STANDARD_TOLERANCES)).T
                rows.append([name, length, chosen.sum(), *map(percent, (*by_tolerance, waste))])
    header = "optimizer", "budget", "runs", *(t.name for t in STANDARD_TOLERANCES), "waste"
    print_table(f"{title}: premature stops at risk 0.05", header, rows)


def inputs(model: Model, runs: Sequence[Recorded], own: StopOutcomes) -> None:
    """Constraints are left out, since a log of values does not show them."""
    runs = [r for r in runs if r.case.suite != "g" and "constrained" not in str(r.case.function)]
    rows = []
    for view in ("unknown kind", "values", *LOGS, "best, kind stated"):
        _, premature, waste = outcomes(model, [r for r in runs if len(r.views[view].rows)], view)
        rows.append([view, *map(percent, (*premature.T, waste[..., DEFAULT_RISK]))])
    stopped, premature, _ = outcomes(model, runs, open_ended=True)
    among = (percent(p[s > 0]) for p, s in zip(premature.T, stopped.T, strict=True))
    rows.append(["no budget, among stopped runs", *among, ""])
    header = "input", *(f"premature at {risk}" for risk in RISKS), "waste at 0.05"
    print_table("Poorer input", header, rows)


def rivals(model: Model, runs: Sequence[Recorded], own: StopOutcomes) -> None:
    rules, problems, rows = rules_tried_on(runs), _problems(runs), []
    names, waste = np.array([run.optimizer for run in runs]), own.waste[..., DEFAULT_RISK]
    for length, chosen in _lengths(runs).items():
        separately = np.zeros((len(RIVALS), *waste.shape))
        for name in np.unique(names[chosen]):
            separately[:, chosen & (names == name)] = _rival_waste(
                rules, own, chosen & (names == name)
            )
        tunings = {
            "once": _rival_waste(rules, own, chosen),
            "for each optimizer": separately[:, chosen],
        }
        weights = resampled_weights(problems[chosen])  # A rival keeps its settings in each.
        for tuned, found in tunings.items():
            ratios = (geometric_mean(weights @ r / (weights @ waste[chosen]), 1) for r in found)
            rows.append([length, tuned, *map(with_interval, ratios)])
    print_table("The rival's waste over runwatch's", ["budget", "tuned", *RIVALS], rows)


def _rival_waste(rules: Sequence[Rules], own: StopOutcomes, chosen: np.ndarray) -> np.ndarray:
    """[RIVALS, chosen runs, SETTINGS], each tuned on those runs to runwatch's premature count."""
    counts = own.premature[chosen, :, DEFAULT_RISK].sum(axis=0)
    tuned = [rule.only(chosen).tuned(int(count)) for rule, count in zip(rules, counts, strict=True)]
    return np.array([np.column_stack([setting[name] for setting in tuned]) for name in RIVALS])


def forecasts(model: Model, runs: Sequence[Recorded], own: StopOutcomes) -> None:
    rng, rows = np.random.default_rng(0), []
    for name, generations in HORIZONS.items():
        drawn = Cases.draw(episodes(runs, True), generations, model.manifest.window, rng)
        scores = ForecastScores.of(model, drawn, rng)
        rows.append([name, f"{scores.within_80:.1%}", *(f"{loss:.3f}" for loss in scores[1:4])])
    header = "horizon", "within the 80% interval", "pinball loss", "recent rate", "no gain"
    print_table("Forecasts", header, rows)


TABLES = {
    each.__name__: each for each in (promise, families, optimizers, inputs, rivals, forecasts)
}


def main(
    tables: str = "all",
    hosts: str = "all",
    validation: bool = False,
    model: Path | None = None,
    jobs: int = -1,
) -> None:
    """Tables and hosts are names with commas between them. Choose models with --validation."""
    runs = load_recorded(pick(hosts, OPTIMIZERS), "validation" if validation else "test", jobs)
    loaded = load_model(model)
    own = outcomes(loaded, runs)
    for table in pick(tables, TABLES):
        TABLES[table](loaded, runs, own)


if __name__ == "__main__":
    typer.run(main)
