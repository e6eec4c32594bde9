"""What the model is told about the optimizer."""

import json
from pathlib import Path

import pytest

from runwatch import Monitor
from tests.support import command, generations

FADING = [5 + 4.0 ** -min(n, 14) for n in range(100)]


def evident_kind(monitor):
    return monitor.report().searches[0].trace.evident_kind


@pytest.mark.parametrize(("cost", "kind"), [(20, "generational"), (1, None)])
def test_only_a_best_value_for_each_generation_shows_generations(cost, kind):
    monitor = Monitor("observe")
    for best in FADING:
        monitor.update(best, evaluations=cost)
    assert evident_kind(monitor) == kind


def test_a_batch_of_values_could_come_from_any_optimizer():
    monitor = Monitor("observe")
    for values, _ in generations(10):
        monitor.update(values)
    assert evident_kind(monitor) is None


@pytest.mark.parametrize(("kind", "latest"), [(None, 170), ("de", 100)])
def test_the_best_values_of_a_converged_run_are_stopped(kind, latest):
    monitor = Monitor(budget=4000, kind=kind)
    for values, _ in generations(latest):
        monitor.update(values.min(), evaluations=20)
    assert monitor.report().reason == "converged"


def test_a_stated_kind_lets_a_log_stop_sooner_through_every_way_in():
    best = [float(values.min()) for values, _ in generations(300, dimension=5)]
    rows = (f"{n},{20 * n},{value!r}\n" for n, value in enumerate(best, 1))
    Path("job.csv").write_text("gen,evals,best\n" + "".join(rows))
    stops = {}
    for kind in (None, "de"):
        monitor = Monitor(budget=6000, kind=kind, rtol=1e-3)
        signals = (monitor.update(value, evaluations=20) for value in best)
        stops[kind] = next(signal.evaluations for signal in signals if signal.reason)
        options = "job.csv", "--rtol", 1e-3, "--budget", 6000, *(("--kind", kind) if kind else ())
        replayed = json.loads(command("replay", *options, "--json").stdout)
        assert replayed["would_stop"]["evaluations"] == stops[kind]
        assert (
            f"after {stops[kind]:,} evaluations" in command("follow", *options, "--idle", 0).stdout
        )
    assert stops["de"] < stops[None]


def test_a_misspelt_kind_is_refused():
    with pytest.raises(ValueError, match="Did you mean 'swarm'"):
        Monitor(kind="swarms")
    assert "Choose from: de, ga" in command("follow", "job.log", "--kind", "pso").stderr
