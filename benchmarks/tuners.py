"""The tuners against random search, and KBEM on Air Passengers: `python -m benchmarks.tuners`.

The second part needs `pip install pmdarima`, which ships that series (Box and Jenkins, 1976).
"""

from itertools import product

import numpy as np
import torch
import typer
from scipy import stats

from benchmarks.common import cached, print_table
from benchmarks.forecasters import corpora
from runwatch.training.examples import Corpus
from runwatch.training.forecasters.kbem import KbemRegressor
from runwatch.training.forecasters.lssvm import Lssvm
from runwatch.training.forecasters.transformer import Transformer
from runwatch.training.loop import Setup
from runwatch.training.summary_model import build_forecaster
from runwatch.training.tuners import TUNERS, tune

_LAGS, _TESTED = 12, 43
_SPLITS = 5


def _tune_lssvm(tuner: str, seed: int) -> dict:
    """Each seed has a support set of its own, which all tuners share."""
    torch.set_num_threads(1)
    data = Lssvm().support_set(corpora()[0], 0.1, Setup(seed))

    def errors_of(candidates: list[dict]) -> list[float]:
        return [Lssvm(**settings).cross_validated(*data) for settings in candidates]

    return {"error": tune(tuner, Lssvm.search_space, errors_of, 36, seed, stop=None)[1].best_value}


def _tune_transformer(tuner: str, seed: int) -> dict:
    torch.set_num_threads(1)
    corpus = Corpus(corpora()[0].shards[seed::6])

    def errors_of(candidates: list[dict]) -> list[float]:
        built = (build_forecaster("transformer", settings, seed) for settings in candidates)
        return [forecaster.validation_error(corpus, 0.25, Setup(seed)) for forecaster in built]

    return {
        "error": tune(tuner, Transformer.search_space, errors_of, 16, seed, stop=None)[1].best_value
    }


def _compare(title: str, work: object, tuners: list[str], seeds: int, jobs: int) -> None:
    found = cached(work.__name__.strip("_"), work, product(tuners, range(seeds)), jobs)
    errors = np.reshape([each["error"] for each in found], (len(tuners), seeds))
    ranks, chance = stats.rankdata(errors, axis=0).mean(axis=1), errors[tuners.index("random")]
    rows = [
        [
            name,
            f"{own.mean():.4f}",
            f"{rank:.1f}",
            "" if name == "random" else f"{(own < chance).sum()} of {seeds}",
        ]
        for name, own, rank in zip(tuners, errors, ranks, strict=True)
    ]
    print_table(title, ["tuner", "mean best error", "mean rank", "beats random search"], rows)


def _air_passengers(shuffled: bool, logarithms: bool, seed: int) -> dict:
    """One month ahead from the last twelve. The series' first year serves only as lags."""
    from pmdarima.datasets import load_airpassengers

    rng, series = np.random.default_rng(seed), load_airpassengers()
    months = np.lib.stride_tricks.sliding_window_view(series, _LAGS + 1)
    months = rng.permutation(months) if shuffled else months
    last, actual = months[-_TESTED:, -2], months[-_TESTED:, -1]
    table = torch.tensor(
        np.log(months / months[:, -2:-1]) * 10 if logarithms else months / 100
    ).float()
    fitted = KbemRegressor(table[:-_TESTED, :-1], table[:-_TESTED, -1:], rng)
    output = fitted(table[-_TESTED:, :-1])[:, 0].numpy()
    predicted = last * np.exp(output / 10) if logarithms else 100 * output
    return {
        "MAPE": np.mean(np.abs(predicted - actual) / actual),
        "directional accuracy": np.mean((predicted - last) * (actual - last) > 0),
        "Euclidean distance": np.linalg.norm(predicted - actual),
    }


def main(jobs: int = -1) -> None:
    corpora(jobs)
    _compare("LSSVM, 36 trials, 3-fold RMSE", _tune_lssvm, list(TUNERS), 20, jobs)
    _compare("Transformer, 16 trials, held-out MAE", _tune_transformer, ["sma", "random"], 4, jobs)
    rows = []
    for shuffled, logarithms in product((True, False), (False, True)):
        found = cached(
            "air-passengers",
            _air_passengers,
            [(shuffled, logarithms, s) for s in range(_SPLITS)],
            jobs,
        )
        means = np.mean([list(each.values()) for each in found], axis=0)
        labels = (
            "shuffled" if shuffled else "chronological",
            "log ratios" if logarithms else "levels",
        )
        rows.append([*labels, *map(format, means, (".2%", ".0%", ".0f"), strict=True)])
    print_table(
        f"KBEM on Air Passengers, mean of {_SPLITS} seeds", ["split", "series", *found[0]], rows
    )


if __name__ == "__main__":
    typer.run(main)
