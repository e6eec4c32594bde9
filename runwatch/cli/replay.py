"""`runwatch replay`."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from runwatch import Reason, Report, Stop, runs
from runwatch.cli import common, logs
from runwatch.common.errors import RunFileError, checked_kind
from runwatch.display.page import write_page
from runwatch.display.tables import Table, tolerance_in_words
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
    kind: logs.OptimizerKind = None,
    maximize: logs.Direction = None,
    *,
    columns: Columns,
) -> None:
    """Say where runwatch would have stopped old runs, and what that would have saved and lost."""
    stop, loaded = Stop(atol=atol, rtol=rtol, risk=risk), load_model(model)
    stated = checked_kind(kind)
    if html and html.exists() and any(file.exists() and html.samefile(file) for file in files):
        raise ValueError(f"--html {html} would overwrite a file that is being replayed.")
    stored = runs.read_runs(files, maximize, columns)
    if not stored:
        raise RunFileError(f"There are no runs in {', '.join(map(str, files))}.")
    named = [
        (run.name, runs.replay(run, stop, loaded, budget=budget, kind=stated)) for run in stored
    ]
    totals = _totals([report for _, report in named]) | {
        "censored": sum(report.reason is Reason.HOST for _, report in named),
        "tolerances": _by_tolerance([report for _, report in named]) if len(named) > 1 else [],
    }
    others = _as_table(totals)
    if html:
        write_page(html, "runwatch replay", named, _in_words(totals), others)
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
        print(_in_words(totals), *(others.lines() if others else ()), sep="\n")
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


def _by_tolerance(reports: Sequence[Report]) -> list[dict[str, Any]]:
    """Totals need the same tolerances in every run, so those of most runs are tried in the rest."""
    tried = [tuple((each.atol, each.rtol) for each in report.tolerances) for report in reports]
    usual = next(iter(Counter(filter(None, tried)).most_common(1)), ((), 0))[0]
    by_run = (
        report.tolerances if own == usual else [report.what_if(atol=a, rtol=r) for a, r in usual]
        for report, own in zip(reports, tried, strict=True)
    )
    return [
        {
            "atol": outcomes[0].atol,
            "rtol": outcomes[0].rtol,
            "stopped": sum(each.stopped_at is not None for each in outcomes),
            "premature": sum(each.premature for each in outcomes),
            "saved": sum(each.saved for each in outcomes),
            "largest_loss": max(each.lost for each in outcomes),
        }
        for outcomes in zip(*by_run, strict=True)
    ]


def _as_table(totals: dict[str, Any]) -> Table | None:
    rows = [
        (
            tolerance_in_words(each["atol"], each["rtol"]),
            str(each["stopped"]),
            str(each["premature"]),
            f"{each['saved'] / totals['evaluations']:.0%}",
            f"{each['largest_loss']:.2g}",
        )
        for each in totals["tolerances"]
    ]
    header = "tolerance", "stopped", "premature", "saved", "largest loss"
    return Table(header, rows) if rows else None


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
