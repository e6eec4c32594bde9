"""Reports as HTML that needs nothing outside itself."""

import base64
import io
from collections.abc import Sequence
from html import escape
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path

from runwatch.common.files import replacing
from runwatch.common.types import PathLike
from runwatch.core.advice import Advice
from runwatch.display.tables import Table, parameters
from runwatch.display.text import parts, printable

MOST_PLOTS = 50
"""On a page of more runs than this, the rest get their summaries alone."""
_MOST_OPEN_PARAMETERS = 12

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1f2933; background: #fff;
       max-width: 52rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }
h2 { border-top: 1px solid #d9dee3; margin-top: 2rem; padding-top: 1rem; font-size: 1.15rem; }
table { border-collapse: collapse; margin: 0.5rem 0; font-variant-numeric: tabular-nums; }
th, td { padding: 0.1rem 0.8rem; text-align: right; border-bottom: 1px solid #d9dee3; }
th { font-weight: 600; }
"""


def fragment(report: Advice, with_plot: bool = True) -> str:
    headline, *rest = parts(report)
    blocks = [f"<p><strong>{_as_html(headline)}</strong></p>"]
    for are_tables, group in groupby(rest, lambda part: isinstance(part, Table)):
        html = map(_as_html, group)
        blocks.extend(html if are_tables else [f"<p>{'<br>'.join(html)}</p>"])
    if best := parameters(report):
        is_open = " open" if len(best.rows) <= _MOST_OPEN_PARAMETERS else ""
        blocks.append(f"<details{is_open}><summary>Best point</summary>{_as_html(best)}</details>")
    if with_plot and find_spec("matplotlib"):
        blocks.append(_picture(report))
    if report.signals:
        items = "".join(f"<li>{escape(str(signal))}</li>" for signal in report.signals)
        blocks.append(f"<details><summary>Signals</summary><ol>{items}</ol></details>")
    return "\n".join(blocks)


def write_page(
    path: PathLike,
    title: str,
    reports: Sequence[tuple[str, Advice]],
    lead: str = "",
    table: Table | None = None,
) -> None:
    sections = (
        f"<h2>{escape(name)}</h2>\n{fragment(report, number < MOST_PLOTS)}"
        for number, (name, report) in enumerate(reports)
    )
    if not find_spec("matplotlib"):
        lead += " Install runwatch's plot extra to get pictures."
    lines = [
        '<!doctype html><html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head>",
        f"<body><h1>{escape(title)}</h1><p>{escape(lead)}</p>",
        _as_html(table or ""),
        *sections,
        "</body></html>\n",
    ]
    with replacing(Path(path)) as scratch:
        scratch.write_text("\n".join(lines), encoding="utf-8", errors="backslashreplace")


def _as_html(part: str | Table) -> str:
    if isinstance(part, str):
        return escape(printable(part))
    header = "".join(f"<th>{_as_html(cell)}</th>" for cell in part.header)
    rows = ("".join(f"<td>{_as_html(cell)}</td>" for cell in row) for row in part.rows)
    return f"<table>{''.join(f'<tr>{cells}</tr>' for cells in (header, *rows))}</table>"


def _picture(report: Advice) -> str:
    from runwatch.display.plot import draw

    image = io.BytesIO()
    draw(report).savefig(image, format="png", dpi=110)
    source = f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
    description = "Best value, forecast gain, diversity and actions against evaluations"
    return f'<img src="{source}" alt="{description}" style="max-width: 100%">'
