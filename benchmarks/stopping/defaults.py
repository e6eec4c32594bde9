"""A host's own stop rule against "stop": `python -m benchmarks.stopping.defaults`.

Each is one call with all of the host's defaults, so scipy polishes its result. The third call has
the host's rule off, and shows what was left to gain.
"""

from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import typer

from benchmarks.common import cached, geometric_mean, pick, print_table
from benchmarks.league.entrants import HOSTS
from benchmarks.league.runs import Counted
from benchmarks.stopping.problems import Case, cases
from runwatch import report, watch
from runwatch.training.corpus.hosts import Tap

_WITH_A_RULE = "scipy-de", "pymoo-de", "pymoo-pso", "pycma"
_MOST_VARIABLES = 12
_LOOSE = 1e-3


def _calls(host: str, case: Case, offsets: bool) -> dict:
    problem, shift, watched = case.build(), 0 if offsets else case.offset, []

    def call(attach: partial | None) -> tuple[int, float]:
        seen = []

        def evaluate(points: np.ndarray) -> np.ndarray:
            seen.append(problem.evaluate(points) - shift)
            return seen[-1]

        def noted(optimizer: object) -> object:
            watched.append(attach(optimizer) if attach else optimizer)
            return watched[-1]

        HOSTS[host](replace(Counted(**vars(problem)), evaluate=evaluate), 0, 1, noted)
        values = np.concatenate(seen)
        return len(values), np.nanmin(values)

    whole, own, loose, default = (
        call(attach)
        for attach in (
            partial(watch, policy=Tap()),
            None,
            partial(watch, rtol=_LOOSE),
            partial(watch),
        )
    )
    tolerance = report(watched[-1]).tolerance
    return {"whole": whole, "own": own, "loose": loose, "default": default, "tolerance": tolerance}


def main(hosts: str = "scipy-de", jobs: int = -1) -> None:
    applied = [c for c in cases("applied-test") if c.build().dimension <= _MOST_VARIABLES]
    suites = {
        "applied": (applied, True),
        "CEC2014": (cases("cec2014", 10), True),
        "CEC2014 without offsets": (cases("cec2014", 10), False),
    }
    rows = []
    for host, (suite, (chosen, offsets)) in product(pick(hosts, _WITH_A_RULE), suites.items()):
        runs = cached("defaults", _calls, [(host, case, offsets) for case in chosen], jobs)
        found = {name: np.array([run[name] for run in runs]).T for name in runs[0]}
        (budget, best), row = found["whole"], [host, suite, len(runs)]
        for name in ("own", "default", "loose"):
            spent, reached = found[name]
            tolerances = {"default": found["tolerance"], "loose": _LOOSE * np.abs(reached)}
            row.append(f"{geometric_mean(spent / budget):.1%}")
            row += [
                f"{np.mean(reached - best > t):.0%}"
                for n, t in tolerances.items()
                if name in ("own", n)
            ]
        rows.append(row)
    own = "own rule: spent", "premature", f"at rtol={_LOOSE:g}"
    watched = '"stop": spent', "premature", f"rtol={_LOOSE:g}: spent", "premature"
    print_table("One default call", ["host", "suite", "problems", *own, *watched], rows)


if __name__ == "__main__":
    typer.run(main)
