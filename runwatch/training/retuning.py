"""Train the models behind `Retune`: `python -m runwatch.training.retuning trained`.

One state of a run is continued under several settings. A setting's cost is the logarithm of the
evaluations that it needs to reach the values at which those forks end.
"""

import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import typer
from numpy.random import Generator
from torch import Tensor, nn

from runwatch.common.files import replacing
from runwatch.common.promise import tolerance_for
from runwatch.common.types import Array, Settings
from runwatch.encodings.trace import Trace
from runwatch.encodings.tuning import ADAPTIVE, FAMILIES, Family, state_of
from runwatch.model.manifest import Stored
from runwatch.policies._retune import FIRST_CHECKPOINT
from runwatch.steering.commands import Configure
from runwatch.training.corpus import variants
from runwatch.training.corpus.families import Split, draw_problem
from runwatch.training.corpus.stepper_driver import StepperDriver
from runwatch.training.corpus.steppers import Stepper
from runwatch.training.export import to_onnx
from runwatch.training.loop import Setup, descend
from runwatch.training.workers import Workers

STATES: dict[Split, int] = {"train": 3000, "held-out": 400}

_STATES_PER_SHARD = 50
_ALTERNATIVES = 6
_FAILURE = 3
"""A fork that never reaches a target is charged this many times its length."""
_MEMBERS = 8


def _start(family: Family, split: Split, rng: Generator) -> Stepper:
    while (problem := draw_problem(split, rng)).dimension > 30 or problem.noisy:
        pass
    stepper = variants.STEPPERS[family.name](problem, rng)
    size = min(len(stepper.values), round(variants.log_uniform(30, 150, rng)))
    settings = stepper.settings | {"cooling": 0}
    if family.name == "de" and rng.random() < 0.7:
        settings["control"] = "fixed"
    if rng.random() < 0.45:  # The states that earlier retunes lead to.
        settings |= variants.pick(_alternatives(family, settings, rng)[:2], rng)
    return type(stepper)(problem, size, rng, **settings)


def _alternatives(family: Family, current: Settings, rng: Generator) -> list[Settings]:
    """A random few. Adaptive control is always the first, where it would be a change."""
    shuffled = list(rng.permutation(np.array(family.candidates(current))))
    first = [ADAPTIVE] if current.get("control") == "fixed" else []
    return [*first, *(other for other in shuffled if other != ADAPTIVE)][:_ALTERNATIVES]


def _retuned(stepper: Stepper, settings: Settings) -> Stepper:
    StepperDriver(stepper).run.executor.carry_out(Configure(settings))
    return stepper


def _best_values(stepper: Stepper, generations: int) -> Array:
    curve = np.empty(generations)
    for generation in range(generations):
        stepper.step()
        curve[generation:] = lowest = stepper.values.min()
        if generation % 16 == 0 and stepper.values.max() - lowest <= 1e-9 * abs(lowest) + 1e-17:
            break
    return curve


def _forked_state(family: Family, split: Split, rng: Generator) -> tuple[Array, Array] | None:
    """The model's inputs for one state, and the cost of each. None if nothing more can happen."""
    stepper, trace = _start(family, split, rng), Trace()
    for _ in range(round(variants.log_uniform(FIRST_CHECKPOINT, 150, rng))):
        stepper.step()
        trace.add(stepper.values, stepper.positions, len(stepper.values))
    tolerance = tolerance_for(trace.best, trace.first_spread, None, None)
    if not trace.first_spread or np.median(stepper.values) - trace.best <= tolerance:
        return None
    generations = round(variants.log_uniform(200, 900, rng))
    names = [*family.needs, "control"]
    # Most hosts cannot change their strategy, and do not name it.
    names += ["strategy"] if "control" in stepper.settings or rng.random() < 0.25 else []
    shown = {name: stepper.settings[name] for name in names if name in stepper.settings}
    tried = _alternatives(family, shown, rng)
    curves = np.array(
        [_best_values(_retuned(stepper.fork(rng), new), generations) for new in (shown, *tried)]
    )
    # The better half of the outcomes: a setting that only gets to a poor one sooner is no gain.
    ends = np.sort(curves[:, -1])[: len(curves) // 2 + 1]
    targets = ends + np.maximum(
        tolerance_for(ends, trace.first_spread, None, None), 1e-10 * trace.first_spread
    )
    needed = np.array([(-curve).searchsorted(-targets) for curve in curves])
    costs = np.log(
        trace.generations + np.where(needed < generations, needed, _FAILURE * generations)
    )
    remaining = generations * len(stepper.values)
    state = state_of(trace.rows_until_now(), stepper.values, stepper.positions, remaining)
    return family.choices(state, shown, tried), costs.mean(axis=1)


def _build_shard(path: Path, family: Family, split: Split, number: int) -> None:
    rng = np.random.default_rng([FAMILIES.index(family), split == "train", number])
    found: list[tuple[Array, Array]] = []
    with warnings.catch_warnings(action="ignore"):
        while len(found) < _STATES_PER_SHARD:
            found += filter(None, [_forked_state(family, split, rng)])
    choices, costs = map(np.array, zip(*found, strict=True))
    with replacing(path) as scratch:
        np.savez(scratch, choices=choices, costs=costs)


def forks(family: Family, split: Split, cache: Path, workers: Workers) -> tuple[Tensor, Tensor]:
    """[states, choices, inputs] and [states, choices]; the first choice keeps the settings."""
    paths = [
        cache / f"{family.name}-{split}-{n}.npz" for n in range(STATES[split] // _STATES_PER_SHARD)
    ]
    missing = [
        (path, family, split, number) for number, path in enumerate(paths) if not path.exists()
    ]
    list(workers.map(_build_shard, missing, f"Forking {family.name} runs"))
    choices, costs = (
        np.concatenate([np.load(p)[name] for p in paths]) for name in ("choices", "costs")
    )
    return torch.tensor(choices), torch.tensor(costs).float()


class CostModel(nn.Module):
    """The mean of a few small networks, since the costs are noisy."""

    def __init__(self, inputs: int, width: int = 32) -> None:
        super().__init__()
        self.hidden = nn.Linear(inputs, _MEMBERS * width)
        self.out = nn.Parameter(0.05 * torch.randn(_MEMBERS, width))

    def members(self, choices: Tensor) -> Tensor:
        return (self.hidden(choices).tanh().unflatten(-1, tuple(self.out.shape)) * self.out).sum(
            dim=-1
        )

    def forward(self, choices: Tensor) -> tuple[Tensor]:
        return (self.members(choices).mean(dim=-1),)


def fit(choices: Tensor, costs: Tensor, epochs: int = 60, weight_decay: float = 1.0) -> CostModel:
    torch.manual_seed(0)
    model = CostModel(choices.shape[2])

    def losses(rng: Generator) -> Iterator[tuple[float, Tensor]]:
        batches = np.array_split(rng.permutation(len(costs)), max(1, len(costs) // 64))
        for number, batch in enumerate(map(torch.from_numpy, batches)):
            # Only the differences between the choices of one state matter.
            errors = model.members(choices[batch]) - costs[batch, :, None]
            yield number / len(batches), errors.var(dim=1).mean()

    descend("cost model", model, losses, epochs, 5e-3, Setup(), weight_decay)
    return model


@torch.no_grad()
def speed_up(model: CostModel, choices: Tensor, costs: Tensor) -> float:
    """The geometric mean over states, of the model's choice against keeping the settings."""
    chosen = costs.gather(1, model(choices)[0].argmin(dim=1, keepdim=True))[:, 0]
    return float((costs[:, 0] - chosen).mean().exp())


def main(out: Path, cache: Path = Path(".cache/forks"), jobs: int = -1) -> None:
    for family in FAMILIES:
        learned, held_out = (
            forks(family, split, cache, Workers(jobs, progress=True)) for split in STATES
        )
        model = fit(*learned)
        graph = to_onnx(model, {"choices": held_out[0].flatten(0, 1).numpy()}, ("cost",))
        recipe = {"states": STATES, "held_out_speed_up": round(speed_up(model, *held_out), 2)}
        Stored(recipe=recipe).write(out / f"retune-{family.name}", graph)
        print(family.name, recipe)


if __name__ == "__main__":
    typer.run(main)
