"""Learn the stop decision itself, on whole runs.

A low chance of further gain is not yet a reason to stop: waiting may settle the doubt cheaply,
and many small chances add up over a run. So the score starts from a classifier of "stopping now
is safe", and a correction is trained to minimise the expected waste of a whole run plus a price
on premature stops. The price in each group of runs rises until that group keeps to its risk.
"""

import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from runwatch.common.types import STATED_KINDS, Array, Kind
from runwatch.encodings.checkpoint import Column, view_of
from runwatch.encodings.summary import CONTEXT_SIZE, FEATURES, Summary, window_rows
from runwatch.training.decisions import Decisions, draw_tolerance
from runwatch.training.episodes import Episode
from runwatch.training.examples import Corpus
from runwatch.training.forecasters.base import Forecaster
from runwatch.training.loop import Setup, descend

KINDS: tuple[Kind, ...] = (*STATED_KINDS, "generational")

_RATES = (0.006, 0.03, 0.13)
"""The premature rates that it is trained for; calibration then finds each risk's threshold."""
_GROUPS = 4096
_SHARES_OF_KIND = 0.55, 0.35, 0.1
"""How often the kind of optimizer is stated, left to be evident, and hidden."""
_DRAWS_PER_EPISODE = 4
_RUNS_PER_BATCH = 256
_PRICE_STEP = 0.03
_EPOCHS = 6


class StopHead(nn.Module):
    def __init__(self, state_size: int, width: int = 160) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(state_size + len(FEATURES) + CONTEXT_SIZE + len(KINDS) + 2, width),
            nn.ReLU(),
            nn.Dropout(0.2),
            nn.Linear(width, width // 2),
            nn.ReLU(),
            nn.Linear(width // 2, 2),
        )
        self.thresholds = nn.Parameter(torch.tensor([5.0, 3.5, 2.0]))
        self.log_prices = nn.Buffer(torch.tensor([[2.5], [1.0], [-0.5]]).repeat(1, _GROUPS))

    def forward(self, evidence: Tensor) -> Tensor:
        """[batch, 2]: the logit of "safe to stop", and the correction."""
        return self.layers(evidence)


def in_decades(squashed: Tensor) -> Tensor:
    """Undoes the asinh of the summary encoding. The exporter has no sinh."""
    grown = squashed.exp()
    return grown - 1 / grown


def evidence(
    forecaster: Forecaster, state: Tensor, latest: Tensor, context: Tensor, reach: Tensor
) -> Tensor:
    """The head's input, with the forecast chance of gaining more than the tolerance.

    `context` is that of the encoding, followed by the kind of optimizer. `reach` is that of the
    rest of the budget, and so says what share of it is spent.
    """
    level = -in_decades(context[:, :1])  # The context opens with the scale over the tolerance.
    chance = forecaster.exceedance(state, reach, level)
    return torch.cat([state, latest, context, reach.unsqueeze(1), (chance + 1e-4).log() / 3], dim=1)


class _Runs(NamedTuple):
    """Many runs' decisions, end to end."""

    evidence: Tensor
    premature: Tensor
    waste: Tensor
    bounds: Array
    waste_if_never: Tensor
    groups: Tensor
    """[runs, 2]: where the prices of each run's optimizer and of its terms stand."""


def fit_stop_head(
    head: StopHead, forecaster: Forecaster, corpus: Corpus, effort: float, setup: Setup
) -> None:
    def losses(rng: Generator) -> Iterator[tuple[float, Tensor]]:
        for portion, episodes in corpus.shuffled(rng):
            # A run that was cut short is no evidence that nothing more was to gain.
            if runs := _draw_runs([e for e in episodes if not e.censored], forecaster, rng):
                for done, batch in portion.batches(len(runs.groups), _RUNS_PER_BATCH, rng):
                    yield done, _expected_cost(head, runs, batch, setup)

    descend("stop decision", head, losses, max(1, round(_EPOCHS * effort)), 3e-3, setup, 0.2)


@torch.no_grad()
def _draw_runs(episodes: Sequence[Episode], forecaster: Forecaster, rng: Generator) -> _Runs | None:
    """Each episode under several tolerances and budgets."""
    features, windows, drawn, kinds, groups, first_row = [], [], [], [], [], 0
    for episode in episodes:
        summary = Summary(episode.rows)
        for _ in range(_DRAWS_PER_EPISODE):
            run = _with_some_budget(episode, rng)
            tolerance = draw_tolerance(run, rng)
            if len((decisions := Decisions.of(run, summary, tolerance)).at):
                kind = (run.known_kind, run.evident_kind, None)[rng.choice(3, p=_SHARES_OF_KIND)]
                drawn.append(decisions)
                windows.append(first_row + window_rows(decisions.at, forecaster.window))
                kinds.append([kind == each for each in KINDS])
                source = f"{run.optimizer} {kind} {view_of(run.rows[-1]) == 'best'}"
                terms = f"{tolerance.name} {run.is_short}"
                groups.append([zlib.crc32(name.encode()) % _GROUPS for name in (source, terms)])
        features.append(summary.features(np.arange(len(episode.rows))))
        first_row += len(episode.rows)
    if not drawn:
        return None

    def joined(name: str) -> Tensor:
        return torch.from_numpy(np.concatenate([getattr(one, name) for one in drawn])).float()

    table, rows = np.concatenate(features), np.concatenate(windows)
    _, first_use, shared = np.unique(rows[:, -1], return_index=True, return_inverse=True)
    states = forecaster.states(lambda part: table[rows[first_use[part]]], len(first_use))
    inputs = (torch.from_numpy(a).split(8192) for a in (shared, table[rows[:, -1]]))
    lengths = [len(one.at) for one in drawn]
    context = torch.hstack([joined("context"), torch.from_numpy(np.repeat(kinds, lengths, axis=0))])
    parts = zip(*inputs, context.split(8192), joined("reach").split(8192), strict=True)
    return _Runs(
        torch.cat([evidence(forecaster, states[which], *rest) for which, *rest in parts]),
        joined("premature"),
        joined("waste"),
        np.cumsum([0, *lengths]),
        torch.tensor([one.waste_if_never for one in drawn]).float(),
        torch.tensor(groups),
    )


def _with_some_budget(episode: Episode, rng: Generator) -> Episode:
    """Under a smaller budget, an optimizer on a schedule would have taken other steps."""
    if episode.kind == "scheduled" or rng.random() >= 0.25:
        return episode
    last = rng.integers(len(episode.rows) // 2, len(episode.rows))
    return episode.cut(int(episode.rows[last, Column.EVALUATIONS]))


def _expected_cost(head: StopHead, runs: _Runs, batch: Array, setup: Setup) -> Tensor:
    starts, lengths = runs.bounds[batch], np.diff(runs.bounds)[batch]
    is_real = np.arange(lengths.max()) < lengths[:, None]
    entries = torch.from_numpy((starts[:, None] + np.arange(lengths.max()))[is_real])
    inputs, premature, waste = (column[entries].to(setup.device) for column in runs[:3])
    never, groups = (column[batch].to(setup.device) for column in runs[4:])
    mask = setup.tensor(is_real)

    def by_run(values: Tensor, fill: float = 0.0) -> Tensor:
        return values.new_full(mask.shape, fill).masked_scatter(mask, values)

    safe, correction = head(inputs).unbind(dim=1)
    # The run stops at each checkpoint with a chance that rises steeply around the threshold.
    excess = 2 * (by_run(safe.detach() + correction, -1e3) - head.thresholds[:, None, None])
    goes_on = functional.logsigmoid(-excess).cumsum(dim=2)
    stops_here = (goes_on + excess).exp()
    rate = (stops_here * by_run(premature)).sum(dim=2)
    wasted = (stops_here * by_run(waste)).sum(dim=2) + goes_on[..., -1].exp() * never
    prices = head.log_prices[:, groups].mean(dim=2).exp()
    _adjust_prices(head, rate.detach(), groups)
    misjudged = functional.binary_cross_entropy_with_logits(safe, 1 - premature)
    cost = (wasted + prices * rate).mean(dim=1) @ wasted.new_tensor([0.25, 1.0, 0.5])
    return cost + misjudged


@torch.no_grad()
def _adjust_prices(head: StopHead, rate: Tensor, groups: Tensor) -> None:
    overrun = rate / rate.new_tensor(_RATES)[:, None] - 1
    by_group = torch.zeros_like(head.log_prices)
    by_group.index_add_(1, groups.flatten(), overrun.repeat_interleave(groups.shape[1], dim=1))
    steps = _PRICE_STEP * (overrun.mean(dim=1, keepdim=True) + 8 * by_group / len(groups))
    head.log_prices.add_(steps.clamp(-0.1, 0.1)).clamp_(-2.5, 5)
