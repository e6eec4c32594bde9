"""A picture of a run."""

from typing import Any

import numpy as np

from runwatch.common.errors import needs_extra
from runwatch.common.types import Array
from runwatch.core.report import ReportData
from runwatch.core.search import Search
from runwatch.core.signal import Action
from runwatch.encodings.checkpoint import Column

with needs_extra("plot"):
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

_LAYOUT: dict[str, Any] = {"figsize": (8, 6.5), "layout": "constrained"}
_INK, _FORECAST, _MUTED = "#1f2933", "#2b7bba", "#7b8794"
_SIGNAL_COLOURS = {
    Action.STOP: "#c0392b",
    Action.RESTART: "#2e8b57",
    Action.RETUNE: "#d68910",
    Action.REFINE: "#8e6bbf",
}


def plot_in_pyplot(report: ReportData) -> Figure:
    from matplotlib import pyplot

    return draw(report, pyplot.figure(**_LAYOUT))


def draw(report: ReportData, figure: Figure | None = None) -> Figure:
    figure = figure or Figure(**_LAYOUT)
    best, gain, spread = figure.subplots(3, sharex=True, height_ratios=[3, 4, 2])
    searches = [search for search in report.searches if search.feasible and len(search.trace)]
    for search in searches:
        _draw_forecasts(gain, search)
    _draw_best(best, report, searches)
    _scale_gains(gain, report, searches)
    _draw_diversity(spread, searches)
    for axes in (best, gain, spread):
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.2)
        for signal in report.signals:
            name = (
                f"{signal.action}{'' if signal.taken else ' (not taken)'}" if axes is best else None
            )
            style = "-" if signal.taken else "--"
            colour = _SIGNAL_COLOURS[signal.action]
            axes.axvline(signal.evaluations, color=colour, ls=style, lw=1, label=name)
    handles = [handle for axes in (gain, best) for handle in axes.get_legend_handles_labels()[0]]
    if entries := {handle.get_label(): handle for handle in handles}:
        figure.legend(
            entries.values(),
            entries,
            loc="outside upper center",
            ncols=5,
            frameon=False,
            fontsize="small",
        )
    spread.set(xlabel="evaluations", xlim=(0, 1.02 * max(report.evaluations, 1)))
    spread.xaxis.set_major_formatter(EngFormatter(sep=""))
    return figure


def _evaluations(search: Search, rows: Array) -> Array:
    return search.started_at + rows[:, Column.EVALUATIONS]


def _draw_best(axes: Any, report: ReportData, searches: list[Search]) -> None:
    axes.set_ylabel("best value")
    sign, curves = -1 if report.maximize else 1, []
    for search in searches:
        rows = search.trace.rows_until_now()
        curves.append(sign * rows[:, Column.BEST])
        axes.plot(_evaluations(search, rows), curves[-1], color=_INK, drawstyle="steps-post")
    if not curves:
        return
    values = np.concatenate(curves)
    sizes = np.abs(values[values != 0])
    # Values that span many decades, as after a penalty, would flatten a linear axis.
    if len(sizes) and sizes.max() / 30 > sizes.min():
        if values.min() > 0:
            axes.set_yscale("log")
        else:
            axes.set_yscale("symlog", linthresh=max(sizes.min(), sizes.max() * 1e-30))
            axes.yaxis.get_major_locator().set_params(numticks=6)


def _draw_forecasts(axes: Any, search: Search) -> None:
    rows = search.trace.rows
    spent = _evaluations(search, rows)
    to_the_end = search.trace.evaluations - rows[:, Column.EVALUATIONS]
    forecasts = search.forecasts_at(np.arange(len(rows)), to_the_end)
    if any(forecast.known for forecast in forecasts):
        low, middle, high = np.array(
            [[f.quantile(q) if f.known else np.nan for f in forecasts] for q in (0.1, 0.5, 0.9)]
        )
        axes.fill_between(
            spent, low, high, color=_FORECAST, alpha=0.25, lw=0, label="forecast, 80%"
        )
        axes.plot(spent, middle, color=_FORECAST, lw=1, label="forecast, median")
    axes.plot(spent, rows[:, Column.BEST] - search.trace.best, color=_INK, label="what came true")


def _scale_gains(axes: Any, report: ReportData, searches: list[Search]) -> None:
    axes.set_ylabel("gain still to come")
    largest = max((s.trace.rows[0, Column.BEST] - s.trace.best for s in searches), default=0) or 1.0
    floor = max(report.tolerance or 0, largest * 1e-20) / 10
    axes.set_yscale("symlog", linthresh=floor)
    axes.yaxis.get_major_locator().set_params(numticks=7)
    axes.set_ylim(-floor / 2, 10 * max(largest, 10 * floor))
    if report.tolerance:
        axes.axhline(report.tolerance, color=_MUTED, ls=":", label="tolerance")


def _draw_diversity(axes: Any, searches: list[Search]) -> None:
    has_positions = any(search.view == "population" for search in searches)
    axes.set_ylabel("spread of\npositions" if has_positions else "spread of\nvalues")
    for search in searches:
        rows = search.trace.rows_until_now()
        of_values = rows[:, Column.MEDIAN] - rows[:, Column.LOWEST]
        spread = rows[:, Column.WIDTH] if has_positions else of_values
        if (spread > 0).any():
            axes.semilogy(
                _evaluations(search, rows), np.where(spread > 0, spread, np.nan), color=_MUTED
            )
    if not axes.lines:
        axes.set_yticks([])
        axes.text(0.5, 0.5, "no population", color=_MUTED, ha="center", transform=axes.transAxes)
