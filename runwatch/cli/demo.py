"""`runwatch demo`."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from runwatch import report, watch
from runwatch.cli.common import print_table
from runwatch.common.types import Array

_CHANNELS = np.linspace(0, 10, 120)
_TRUTH = np.array([20, 90, 4.2, 0.5, 45, 5.6, 0.8])
_BOUNDS = [(1, 100), *[(0, 200), (0, 10), (0.1, 3)] * 2]
_NEGLIGIBLE = 0.01
"""A change of the log likelihood that no statistical test would notice."""


def _spectrum(parameters: Array) -> Array:
    """Expected counts: a background, and two peaks with a height, a centre and a width each."""
    height, centre, width = parameters[1:].reshape(2, 3).T[..., None]
    return parameters[0] + (height * np.exp(-0.5 * ((_CHANNELS - centre) / width) ** 2)).sum(axis=0)


def demo(
    seed: int = 0,
    html: Annotated[Path | None, typer.Option(metavar="OUT", help="Also write a page.")] = None,
) -> None:
    """Fit a spectrum with scipy's differential evolution: as it comes, and watched in two ways."""
    from scipy.optimize import differential_evolution

    counts = np.random.default_rng(seed).poisson(_spectrum(_TRUTH))

    def negative_log_likelihood(parameters: Array) -> float:
        expected = _spectrum(parameters)
        return float(expected.sum() - counts @ np.log(expected))

    print("Fitting two overlapping peaks to Poisson counts by differential evolution.")
    solvers = {
        "plain scipy": differential_evolution,
        'policy="stop"': watch(differential_evolution, "stop", atol=_NEGLIGIBLE),
        'policy="fast"': watch(differential_evolution, "fast", atol=_NEGLIGIBLE),
    }
    results = {
        name: solve(negative_log_likelihood, _BOUNDS, rng=seed) for name, solve in solvers.items()
    }
    lowest = min(result.fun for result in results.values())
    rows = (
        [name, f"{r.nfev:,}", f"{r.fun:.5f}", f"{r.fun - lowest:.2g}"]
        for name, r in results.items()
    )
    print_table(["run", "evaluations", "-log likelihood", "above the best"], rows)
    print(watched := report(results['policy="fast"']))
    if html:
        watched.to_html(html)
