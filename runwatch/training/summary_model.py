"""From a corpus to a calibrated model over the summary encoding."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from runwatch.common.errors import unknown
from runwatch.common.files import replacing
from runwatch.encodings.summary import CONTEXT_SIZE
from runwatch.model.graph import Model, shipped
from runwatch.model.manifest import Manifest
from runwatch.training.calibration import calibrate
from runwatch.training.config import Config
from runwatch.training.examples import LEVELS, Corpus
from runwatch.training.export import SummaryNetwork, to_onnx
from runwatch.training.forecasters import forecaster_class
from runwatch.training.forecasters.base import Forecaster, sample_examples
from runwatch.training.loop import Setup
from runwatch.training.stop_head import KINDS, StopHead, fit_stop_head
from runwatch.training.tuners import tune
from runwatch.training.workers import Workers

WEIGHTS_NAME = "weights.npz"

_TRIAL_EFFORT = 0.15
_TRIAL_SHARDS = 20
_FINE_TUNING_PACE = 0.3


def build_forecaster(name: str, settings: dict, seed: int) -> Forecaster:
    kind = forecaster_class(name)
    if strangers := settings.keys() - {"window", *kind.search_space}:
        raise unknown(f"{name} setting", strangers.pop(), kind.search_space)
    torch.manual_seed(seed)
    return kind(**settings)


def choose_settings(config: Config, corpus: Corpus, setup: Setup, workers: Workers) -> dict:
    """The configured settings, and a tuner's choice for the rest."""
    kind = forecaster_class(config.forecaster)
    fixed = config.settings | ({"window": config.window} if config.window else {})
    space = {name: span for name, span in kind.search_space.items() if name not in fixed}
    if not (space and (tuner := config.tuner or kind.default_tuner)):
        return fixed
    shards = [shard.read_bytes() for shard in corpus.thinned(_TRIAL_SHARDS).shards]
    effort = min(config.effort, 1 if kind.default_tuner else _TRIAL_EFFORT)

    def errors_of(candidates: list[dict]) -> list[float]:
        trials = [(config.forecaster, fixed | c, shards, effort, setup.quiet()) for c in candidates]
        return list(Workers(workers.jobs, workers.scheduler).map(_trial, trials, "Tuning"))

    return (
        fixed
        | tune(tuner, space, errors_of, config.trials, config.seed, progress=setup.progress)[0]
    )


def _trial(name: str, settings: dict, shards: list[bytes], effort: float, setup: Setup) -> float:
    """The shards travel with the trial, since a cluster's workers may share no disk."""
    return build_forecaster(name, settings, setup.seed).validation_error(
        Corpus(shards), effort, setup
    )


def start_network(
    name: str, settings: dict, setup: Setup, fine_tune: bool
) -> tuple[SummaryNetwork, Setup]:
    """A new network, or the shipped one with a gentler pace to go on training it at."""
    forecaster = build_forecaster(name, settings, setup.seed)
    network = SummaryNetwork(forecaster, StopHead(forecaster.state_size))
    if not fine_tune:
        return network, setup
    with np.load(shipped("forecaster") / WEIGHTS_NAME) as stored:
        network.load_state_dict({key: torch.tensor(stored[key]) for key in stored})
    return network, replace(setup, pace=_FINE_TUNING_PACE)


def fit_network(
    name: str, settings: dict, corpus: Corpus, effort: float, setup: Setup, fine_tune: bool = False
) -> SummaryNetwork:
    network, setup = start_network(name, settings, setup, fine_tune)
    network.forecaster.fit(corpus, effort, setup)
    fit_stop_head(network.head, network.forecaster.eval(), corpus, effort, setup)
    return network


def export(network: SummaryNetwork, name: str, corpus: Corpus, recipe: dict) -> Model:
    """The model without a calibration."""
    steps, examples = network.forecaster.window, sample_examples(corpus, 200, 0)
    rng = np.random.default_rng(0)
    inputs = {
        "window": examples.windows(np.arange(examples.size), steps),
        "reach": rng.uniform(-2, 1, examples.size).astype(np.float32),
        "context": rng.normal(size=(examples.size, CONTEXT_SIZE)).astype(np.float32),
        "kind": (rng.random((examples.size, len(KINDS))) < 0.2).astype(np.float32),
    }
    manifest = Manifest(
        forecaster=name,
        encoding="summary",
        window=steps,
        levels=tuple(LEVELS),
        kinds=KINDS,
        recipe=recipe,
    )
    return Model(manifest, to_onnx(network, inputs, network.outputs))


def calibrated(model: Model, held_out: Corpus, seed: int, workers: Workers) -> Model:
    calibration = calibrate(model, held_out, seed, workers)
    return Model(model.manifest.model_copy(update={"calibration": calibration}), model.graph)


def save_weights(network: SummaryNetwork, folder: Path) -> None:
    arrays: dict = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
    with replacing(folder / WEIGHTS_NAME) as scratch:
        np.savez(scratch, **arrays)
