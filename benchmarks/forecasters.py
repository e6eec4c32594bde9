"""Every forecaster on the same runs and splits: `python -m benchmarks.forecasters`."""

import time
from functools import partial

import numpy as np
import torch
import typer

from benchmarks.common import CACHE, cached, print_table
from benchmarks.overhead import fastest
from runwatch.encodings.checkpoint import view_of
from runwatch.model.graph import Model
from runwatch.training import summary_model
from runwatch.training.corpus.build import build_corpus
from runwatch.training.decisions import STANDARD_TOLERANCES
from runwatch.training.examples import Corpus
from runwatch.training.forecasters import FORECASTERS
from runwatch.training.forecasters.base import as_target, sample_examples
from runwatch.training.loop import Setup
from runwatch.training.scoring import Cases, ForecastScores, stop_outcomes
from runwatch.training.workers import Workers

_RUNS = {"de": 400, "adaptive de": 100, "pso": 400, "ga": 100, "cma": 300}
_EXAMPLES = 8000


def corpora(jobs: int = 1) -> tuple[Corpus, Corpus, Corpus]:
    """For training; then, from the held-out families, for calibrating and for measuring."""
    built = build_corpus(CACHE / "forecaster-corpus", _RUNS, 0, Workers(jobs, progress=True))
    held_out = built["held-out"].shards
    return built["train"], Corpus(held_out[0::2]), Corpus(held_out[1::2])


def _measure(name: str) -> dict:
    torch.set_num_threads(1)
    learned, calibrating, tested = corpora()
    started = time.process_time()
    network = summary_model.fit_network(name, {}, learned, 1.0, Setup())
    seconds = time.process_time() - started
    raw = summary_model.export(network, name, learned, {})
    model = summary_model.calibrated(raw, calibrating, 0, Workers(1))
    episodes, rng = (
        [e for e in tested if view_of(e.rows[-1]) == "population"],
        np.random.default_rng(0),
    )
    cases = Cases.draw(episodes, 40, model.manifest.window, rng).first(3000, rng)
    scores = ForecastScores.of(raw, cases, rng)  # Calibration would even out the intervals.
    _, premature, waste = stop_outcomes(model, episodes, STANDARD_TOLERANCES, [0.05])
    examples = sample_examples(tested, _EXAMPLES, 0)
    error = float(network.forecaster.errors(examples).abs().nanmean())
    figures = [error, scores.pinball, scores.within_80, premature.mean(), waste.mean()]
    found = {"figures": [*figures, _latency(model, cases), seconds], "runs": len(episodes)}
    if name == "ensemble":
        ensemble, outcomes = network.forecaster, as_target(torch.from_numpy(examples.level))
        with torch.no_grad():
            opinions = ensemble.opinions(
                torch.from_numpy(examples.windows(np.arange(examples.size), ensemble.window))
            )
        mixes = torch.vstack([torch.eye(4), torch.full((4,), 0.25), ensemble.weights[0]])
        found["mixes"] = [
            *(opinions @ mixes.T - outcomes[..., None]).abs().nanmean(dim=(0, 1)).tolist(),
            error,
        ]
    return found


def _latency(model: Model, cases: Cases) -> float:
    ask = partial(model.exceedance, cases.windows[:1], cases.reach[:1])
    return 1e6 * fastest(ask, repeats=200)[0]


def main(jobs: int = -1) -> None:
    corpora(jobs)
    found = dict(
        zip(
            FORECASTERS,
            cached("forecasters", _measure, [(n,) for n in FORECASTERS], jobs),
            strict=True,
        )
    )
    forms = ".3f", ".4f", ".1%", ".1%", ".1%", ".0f", ".0f"
    rows = [
        [name, *map(format, each["figures"], forms, strict=True)] for name, each in found.items()
    ]
    header = "forecaster", "error", "pinball at 40", "PIT within [0.1, 0.9]", "premature", "waste"
    print_table(
        f"On {found['lstm']['runs']} held-out runs", [*header, "latency (us)", "training (s)"], rows
    )
    labels = (*FORECASTERS[:4], "equal weights", "fixed Pareto weights", "dynamic weights")
    print_table(
        "Inside the ensemble", labels, [[f"{error:.3f}" for error in found["ensemble"]["mixes"]]]
    )


if __name__ == "__main__":
    typer.run(main)
