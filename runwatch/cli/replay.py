"""`runwatch replay`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from runwatch import Reason, Report, Stop, runs
from runwatch.cli import common, logs
from runwatch.common.errors import RunFileError
from runwatch.display.page import write_page
from runwatch.display.text import printable
from runwatch.model.graph import load_model
from runwatch.runs import Columns


@logs.with_column_options
def replay(
    files: Annotated[list[Path], typer.Argument(help="Run files, tables, or other tools' logs.")],
    atol: common.Atol = None,
    rtol: common.Rtol = None,
    risk: common.Risk = 0.05,
    budget: common.Budget = None,
    model: common.ModelFolder = None,
    as_json: common.AsJson = False,
    html: Annotated[Path | None, typer.Option(metavar="OUT", help="Also write a page.")] = None,
    maximize: logs.Direction = None,
    *,
    columns: Columns,
) -> None:
    """Say where runwatch would have stopped old runs, and what that would have saved and lost."""
    stop, loaded = Stop(atol=atol, rtol=rtol, risk=risk), load_model(model)
    if html and html.exists() and any(file.exists() and html.samefile(file) for file in files):
        raise ValueError(f"--html {html} would overwrite a file that is being replayed.")
    stored = runs.read_runs(files, maximize, columns)
    if not stored:
        raise RunFileError(f"There are no runs in {', '.join(map(str, files))}.")
    named = [(run.name, runs.replay(run, stop, loaded, budget=budget)) for run in stored]
    totals = _totals([report for _, report in named]) | {
        "censored": sum(report.reason is Reason.HOST for _, report in named)
    }
    if html:
        write_page(html, "runwatch replay", named, _in_words(totals))
    if as_json:
        reports = [{"name": name, **report.to_dict()} for name, report in named]
        print(
            json.dumps(
                named[0][1].to_dict() if len(named) == 1 else {"runs": reports, "totals": totals},
                indent=1,
            )
        )
    elif len(named) == 1:
        print(named[0][1])
    else:
        header = "run", "evaluations", "best value", "stop after", "saved", "lost", ""
        common.print_table(header, (_row(name, report) for name, report in named))
        print(_in_words(totals))
        for note in dict.fromkeys(note for run in stored for note in run.notes):
            print(printable(note))


def _row(name: str, report: Report) -> list[str]:
    row = [
        name,
        f"{report.evaluations:,}",
        "none" if report.best_value is None else f"{report.best_value:.8g}",
    ]
    if report.would_stop is None:
        return [*row, "no stop", "", "", ""]
    saved, verdict = (
        f"{report.saved / report.evaluations:.0%}",
        "premature" if report.premature else "",
    )
    return [*row, f"{report.would_stop.evaluations:,}", saved, f"{report.lost:.3g}", verdict]


def _totals(reports: Sequence[Report]) -> dict[str, Any]:
    return {
        "runs": len(reports),
        "stopped": sum(report.would_stop is not None for report in reports),
        **{
            name: sum(getattr(r, name) for r in reports)
            for name in ("premature", "evaluations", "saved")
        },
    }


def _in_words(totals: dict[str, Any]) -> str:
    text = (
        "runwatch would have stopped {stopped} of {runs} runs, {premature} of them prematurely, "
        "saving {saved:,} of {evaluations:,} evaluations ({share:.0%})."
    ).format(**totals, share=totals["saved"] / max(totals["evaluations"], 1))
    if totals["censored"]:
        text += (
            f" {totals['censored']} runs had ended before their budget, so losses are lower bounds."
        )
    return text
