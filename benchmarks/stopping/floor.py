"""How much waste no rule could avoid: `python -m benchmarks.stopping.floor`.

Each of a run's states is continued under many seeds. That gives the true chance that stopping
there is premature, which an oracle that knew the problem and the optimizer could use. It still
could not know the luck to come, so its waste is an estimate of the floor.
"""

import numpy as np
import typer

from benchmarks.common import cached, print_table
from runwatch.common.promise import tolerance_for
from runwatch.encodings.summary import Summary
from runwatch.model.graph import load_model
from runwatch.training.calibration import THRESHOLDS
from runwatch.training.corpus import variants
from runwatch.training.corpus.families import draw_problem
from runwatch.training.corpus.runs import OPTIMIZERS
from runwatch.training.corpus.steppers import Stepper
from runwatch.training.decisions import STANDARD_TOLERANCES, Decisions
from runwatch.training.episodes import Episode, EpisodeBuilder
from runwatch.training.scoring import stop_scores

_RUNS = 300
_GENERATIONS = 300
_FORKS = 24
_RATE = 0.05
_TOLERANCE = STANDARD_TOLERANCES[0]


def _gains(fork: Stepper, generations: int, goal: float) -> bool:
    for generation in range(generations):
        fork.step()
        if fork.values.min() < goal:
            return True
        if generation % 8 == 0 and not fork.can_escape and np.ptp(fork.values) <= 1e-13 * abs(goal):
            break
    return False


def _optimizer(number: int) -> str:
    return ("de", "pso", "cma", "ga", "de", "pso")[number % 6]


def _forked_run(number: int) -> dict:
    rng = np.random.default_rng(number)
    while (problem := draw_problem("held-out", rng)).dimension > 12:
        pass
    kind = _optimizer(number)
    while len((stepper := variants.STEPPERS[kind](problem, rng)).values) > 50:
        pass
    builder, states = EpisodeBuilder(), []
    for generation in range(_GENERATIONS):
        builder.add(stepper.values, stepper.positions, len(stepper.values))
        if len(builder.trace) > len(states):
            states.append((stepper.fork(rng.spawn(1)[0]), generation, builder.trace.best))
        stepper.step()
    episode, chances = builder.finish(problem.family, kind), np.ones(len(states))
    for at in Decisions.of(episode, Summary(episode.rows), _TOLERANCE).at if states else ():
        state, generation, best = states[at]
        goal = best - tolerance_for(best, builder.trace.first_spread, None, None)
        gains = []
        while len(gains) < _FORKS and sum(gains) < 4:  # Four settle that it is too soon.
            gains.append(_gains(state.fork(rng), _GENERATIONS - 1 - generation, goal))
        chances[at] = np.mean(gains)
        if not chances[at]:  # The oracle has stopped by now at any threshold.
            break
    return {
        "rows": episode.rows,
        "curve": episode.curve,
        "spent": episode.evaluations,
        "chances": chances,
    }


def main(jobs: int = -1) -> None:
    model, outcomes = load_model(), {"runwatch": [], "oracle": []}
    runs = cached("floor", _forked_run, [(number,) for number in range(_RUNS)], jobs)
    for number, run in enumerate(runs):
        kind = OPTIMIZERS[_optimizer(number)].kind
        if len(run["rows"]):
            episode = Episode(run["rows"], run["curve"], int(run["spent"]), "", "")
            decisions = Decisions.of(episode, summary := Summary(episode.rows), _TOLERANCE)
            scores = {
                "runwatch": stop_scores(model, summary, [decisions], kind)[0],
                "oracle": -np.log(run["chances"][decisions.at] + 1e-7),
            }
            for name, own in scores.items():
                outcomes[name].append(decisions.outcomes(decisions.first_stops(own, THRESHOLDS)))
    rows = []
    for name, found in outcomes.items():
        premature, waste = np.mean(found, axis=0)
        chosen = np.argmax(premature <= _RATE)
        rows.append([name, len(found), f"{premature[chosen]:.1%}", f"{waste[chosen]:.1%}"])
    print_table(
        "At the threshold that keeps to 5% in hindsight",
        ["rule", "runs", "premature", "waste"],
        rows,
    )


if __name__ == "__main__":
    typer.run(main)
