"""`train`: from runs, or from nothing, to a model folder."""

import json
import shutil
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from runwatch.common.errors import ModelError
from runwatch.common.types import PathLike
from runwatch.encodings.checkpoint import view_of
from runwatch.model.graph import Model, load_model
from runwatch.model.manifest import MANIFEST_NAME, Manifest
from runwatch.runs import Columns, Run, read_runs
from runwatch.runs._read import Paths
from runwatch.training import summary_model
from runwatch.training._evaluate import Evaluation, evaluate_episodes, evaluate_fixed_horizon
from runwatch.training.config import Config
from runwatch.training.corpus.build import build_corpus
from runwatch.training.examples import Corpus
from runwatch.training.export import to_onnx
from runwatch.training.loop import Setup
from runwatch.training.own_runs import corpora_of
from runwatch.training.paper import data, fitting, network
from runwatch.training.workers import Workers

_WORK_FOLDER = ".training"
_PAPER_WINDOW, _PAPER_HORIZON = 10, 40
_EVALUATED_SHARDS = 50


@dataclass(frozen=True)
class Training:
    """What `train` returns. Print it for a summary."""

    folder: Path
    """Where the model is. Pass it as `model=`."""
    evaluation: Evaluation
    """Its scores on runs that it was not trained on. Its stops were calibrated on these."""
    shipped: Evaluation | None
    """The shipped model on the same runs, where the two can be compared."""
    notes: tuple[str, ...]
    """Warnings, such as that there were too few runs to back a risk."""

    @property
    def beats_shipped(self) -> bool | None:
        """Whether the pinball loss is lower, on average over the horizons."""
        if self.shipped is None or not self.evaluation.forecasts:
            return None
        return _total(self.evaluation, "forecasts", "pinball") < _total(
            self.shipped, "forecasts", "pinball"
        )

    def __str__(self) -> str:
        lines = [f"Saved the model in {self.folder}. On held-out runs:", str(self.evaluation), ""]
        if self.shipped and self.beats_shipped is not None:
            both = self.evaluation, self.shipped
            verdict = "beats" if self.beats_shipped else "does not beat"
            losses = " against ".join(f"{_total(e, 'forecasts', 'pinball'):.4f}" for e in both)
            lines.append(
                f"In forecasts it {verdict} the shipped model: a pinball loss of {losses}."
            )
            if self.evaluation.stops:
                waste, early = (
                    " against ".join(f"{_total(e, 'stops', name):.1%}" for e in both)
                    for name in ("waste", "premature")
                )
                lines.append(f"Its stops waste {waste}, and {early} of them are premature.")
        return "\n".join([*lines, *self.notes])


def _total(evaluation: Evaluation, part: str, measure: str) -> float:
    return float(
        np.mean([getattr(scores, measure) for scores in getattr(evaluation, part).values()])
    )


def train(
    runs: Paths = (),
    *,
    out: PathLike,
    config: PathLike | None = None,
    quick: bool = False,
    device: str = "cpu",
    maximize: bool | None = None,
    columns: Columns | None = None,
    cache: PathLike | None = None,
    jobs: int = -1,
    scheduler: str | None = None,
    progress: bool = False,
    **options: Any,
) -> Training:
    """Train, calibrate and export a model. Called again after an interruption, it resumes.

    Args:
        runs: Run files or logs. With none, a corpus is collected.
        out: The folder for the model.
        config: A TOML file with the fields of `Config` in runwatch/training/config.py.
        quick: A rough model within a minute.
        device: The torch device for the networks, such as "cuda".
        maximize, columns: As for `read_runs`.
        cache: A folder that keeps the collected corpus for later trainings.
        jobs, scheduler, progress: As for `collect`.
        options: Fields of `Config`, such as `forecaster` or `seed`. They override the file.
    """
    folder = Path(out).expanduser()
    chosen = Config.assemble(Path(config) if config else None, quick, options)
    _check_destination(folder)
    _check_device(device)
    stored = read_runs(runs, maximize, columns)
    identity = [
        chosen.model_dump(),
        [(r.name, r.evaluations, r.best_value, r.censored) for r in stored],
    ]
    work = folder / _WORK_FOLDER / _fingerprint(identity)
    setup, workers = Setup(chosen.seed, device, work, progress), Workers(jobs, scheduler, progress)
    if chosen.encoding != "summary":
        result = _train_paper_model(stored, chosen, setup, folder)
    elif runs:
        corpora = corpora_of(stored, work, chosen.seed)
        result = _train_summary_model(
            *corpora, chosen, setup, workers, folder, own_runs=len(stored)
        )
    else:
        shards = Path(cache or work) / f"corpus-{version('runwatch')}-{chosen.seed}"
        built = build_corpus(shards, chosen.corpus, chosen.seed, workers)
        result = _train_summary_model(
            built["train"], built["held-out"], chosen, setup, workers, folder
        )
    shutil.rmtree(work.parent, ignore_errors=True)
    return result


def _fingerprint(data: object) -> str:
    return f"{zlib.crc32(json.dumps(data).encode()):08x}"


def _check_destination(folder: Path) -> None:
    manifest = folder / MANIFEST_NAME
    if folder.is_file() or (manifest.exists() and b'"sha256"' not in manifest.read_bytes()):
        raise ModelError(
            f"{folder} holds something other than a runwatch model. Choose another folder."
        )


def _check_device(device: str) -> None:
    try:
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError) as error:
        raise ValueError(f"torch cannot use the device {device!r}: {error}") from error


def _train_summary_model(
    learned: Corpus,
    held_out: Corpus,
    config: Config,
    setup: Setup,
    workers: Workers,
    folder: Path,
    own_runs: int = 0,
) -> Training:
    settings = summary_model.choose_settings(config, learned, setup, workers)
    is_shipped_kind = config.forecaster == "lstm" and "width" not in settings
    fine_tune = bool(own_runs) and config.fine_tune and is_shipped_kind
    trained = summary_model.fit_network(
        config.forecaster, settings, learned, config.effort, setup, fine_tune
    )
    unused = {
        "epochs",
        "windows_per_epoch",
        "loss",
        "horizon",
        "corpus" if own_runs else "fine_tune",
    }
    recipe = config.model_dump(exclude=unused) | {"settings": settings}
    recipe |= {"fine_tune": fine_tune, "runs": own_runs} if own_runs else {}
    model = summary_model.export(trained, config.forecaster, learned, recipe)
    model = summary_model.calibrated(model, held_out, config.seed, workers)
    if not own_runs and config.forecaster == "lstm":
        summary_model.save_weights(trained, folder)
    shipped = load_model() if own_runs else None  # Loaded first: `folder` may be its own.
    model.manifest.write(folder, model.graph)
    episodes = list(held_out.thinned(_EVALUATED_SHARDS))
    episodes = [e for e in episodes if view_of(e.rows[-1]) != "best"] or episodes
    notes = list(_calibration_notes(model, sum(episode.censored for episode in episodes)))
    if config.horizon:
        notes.append("The horizon was not used: a summary model forecasts every horizon.")
    evaluation = evaluate_episodes(model, episodes)
    rival = evaluate_episodes(shipped, episodes) if shipped else None
    return Training(folder, evaluation, rival, tuple(notes))


def _calibration_notes(model: Model, censored: int) -> Iterator[str]:
    calibration = model.manifest.calibration
    assert calibration is not None
    tables = calibration.budgeted.values()
    backed = [
        risk for i, risk in enumerate(calibration.risks) if any(t[i] is not None for t in tables)
    ]
    if not backed or backed[0] > 0.05:
        smallest = f"The smallest risk that they back is {backed[0]:g}. " if backed else ""
        yield (
            f"Too few runs: {calibration.runs} complete held-out runs cannot back a risk of 0.05. "
            f"{smallest}Below that the model forecasts, but lets runs go on. About 120 runs that "
            "spent their whole budget are enough."
        )
    if censored:
        yield (
            f"{censored} held-out runs ended before their budget. They say nothing about what was "
            "left to gain, so stops were neither learned nor calibrated on such runs."
        )


def _train_paper_model(runs: Sequence[Run], config: Config, setup: Setup, folder: Path) -> Training:
    if not runs:
        raise ValueError(
            f"The {config.encoding} encoding fits one population shape, so it needs runs. "
            "Make some with `runwatch collect`."
        )
    window, horizon = config.window or _PAPER_WINDOW, config.horizon or _PAPER_HORIZON
    splits = data.split_runs(len(runs), np.random.default_rng(config.seed))
    encoded, shape = data.encode_runs(runs, config.encoding)
    columns = data.valid_columns(encoded) if config.encoding == "iela" else None
    learned, checked = (
        data.Windows.of([encoded[i] for i in part], window, horizon, columns) for part in splits[:2]
    )
    members = shape[0] if config.encoding == "ff" else None
    task = fitting.Task(learned, checked, members, config.loss)
    [(fitted, _)] = fitting.fit_networks([task], config, setup)
    exported = network.WithResiduals(
        fitted, checked.targets - fitting.predict(fitted, checked, setup)
    )
    examples = {"window": checked.inputs(np.linspace(0, len(checked.ends) - 1, 64).astype(int))}
    recipe = config.model_dump(include={"epochs", "windows_per_epoch", "loss", "seed"})
    manifest = Manifest(
        forecaster="lstm",
        encoding=config.encoding,
        window=window,
        horizon=horizon,
        shape=shape,
        columns=columns,
        levels=tuple(network.LEVELS),
        recipe=recipe | {"runs": len(runs), "mean_target": float(learned.targets.mean())},
    )
    model = Model(manifest, to_onnx(exported, examples, exported.outputs))
    evaluation = evaluate_fixed_horizon(model, [runs[index] for index in splits[2]])
    manifest.write(folder, model.graph)
    return Training(folder, evaluation, None, ())
