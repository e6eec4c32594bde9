"""A picture of a run."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from runwatch.common.errors import needs_extra
from runwatch.common.types import Array
from runwatch.core.report import ReportData
from runwatch.core.search import Search
from runwatch.core.signal import Action, Signal
from runwatch.encodings.checkpoint import Column

with needs_extra("plot"):
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

_LAYOUT: dict[str, Any] = {"figsize": (8, 7), "layout": "constrained"}
_INK, _FORECAST, _MUTED, _FAINT = "#1f2933", "#2b7bba", "#7b8794", "#aab3bd"
_COLOURS = {
    "stop": "#c0392b",
    "restart": "#2e8b57",
    "retune": "#d68910",
    "resize": "#8d6e63",
    "descent": "#8e6bbf",
    "cma": "#d6589f",
    "scan": "#17a2a2",
}
_MOST_SEARCHES = 200
"""Of more than this, the longest are drawn: the rest would be under a few pixels wide."""


def plot_in_pyplot(report: ReportData) -> Figure:
    from matplotlib import pyplot

    return draw(report, pyplot.figure(**_LAYOUT))


def draw(report: ReportData, figure: Figure | None = None) -> Figure:
    figure, actions = figure or Figure(**_LAYOUT), _actions(report)
    heights = [3, 4, 2, *([0.1 + 0.3 * len(actions)] if actions else [])]
    best, gain, spread, *_ = panels = figure.subplots(
        len(heights), sharex=True, height_ratios=heights
    )
    searches = [search for search in report.searches if search.feasible and len(search.trace)]
    searches = sorted(searches, key=lambda search: -search.trace.evaluations)[:_MOST_SEARCHES]
    _draw_best(best, report, searches)
    _draw_gains(gain, report, searches)
    _draw_diversity(spread, searches)
    if actions:
        _draw_actions(panels[-1], actions)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.2)
        for stop in (signal for signal in report.signals if signal.action is Action.STOP):
            style = "-" if stop.taken else "--"
            axes.axvline(stop.evaluations, color=_COLOURS["stop"], ls=style, lw=1)
    handles = [handle for axes in (best, gain) for handle in axes.get_legend_handles_labels()[0]]
    if entries := {handle.get_label(): handle for handle in handles}:
        figure.legend(
            entries.values(),
            entries,
            loc="outside upper center",
            ncols=4,
            frameon=False,
            fontsize="small",
        )
    limits = np.array([-0.01, 1.02]) * max(report.evaluations, 1)
    panels[-1].set(xlabel="evaluations", xlim=limits)
    panels[-1].xaxis.set_major_formatter(EngFormatter(sep=""))
    return figure


def _is_one_search(report: ReportData) -> bool:
    return not (report.restarts or report.refinements)


def _overall_best(report: ReportData) -> Array:
    """The evaluations and the minimised values, from the first generation to the end."""
    spent, lowest = np.array([*report.records, (report.evaluations, report.records[-1][1])]).T
    first = max(spent.searchsorted(report.searches[0].checkpoints_at[:1], "right").sum() - 1, 0)
    return np.array([spent[first:], lowest[first:]])


def _draw_best(axes: Any, report: ReportData, searches: list[Search]) -> None:
    axes.set_ylabel("best value")
    if not report.records:
        return
    sign, (spent, lowest) = -1 if report.maximize else 1, _overall_best(report)
    for search in () if _is_one_search(report) else searches:
        own = sign * search.trace.rows[:, Column.BEST]
        axes.plot(search.checkpoints_at, own, color=_FAINT, lw=1, label="each search")
    for method, (at, values) in _refinement_ends(report).items():
        colour = _COLOURS.get(method, _MUTED)
        axes.plot(at, sign * values, ".", color=colour, ms=5, zorder=3, label=f"{method}: result")
    name = "what came true" if _is_one_search(report) else "whole run"
    axes.plot(spent, sign * lowest, color=_INK, drawstyle="steps-post", label=name)
    values = np.concatenate([line.get_ydata() for line in axes.lines])
    sizes = np.abs(values[values != 0])
    # Values that span many decades, as after a penalty, would flatten a linear axis.
    if len(sizes) and sizes.max() / 30 > sizes.min():
        if values.min() > 0:
            axes.set_yscale("log")
        else:
            axes.set_yscale("symlog", linthresh=max(sizes.min(), sizes.max() * 1e-30))
            axes.yaxis.get_major_locator().set_params(numticks=6)


def _refinement_ends(report: ReportData) -> dict[str, Array]:
    """Evaluations and values by method. One that was paused ended after it last went on."""
    ends = {}
    for method in dict.fromkeys(each.method for each in report.refinements):
        own = [each for each in report.refinements if each.method == method]
        went_on = np.array([0, *(s.evaluations for s in report.signals if s.method == method)])
        last = went_on[went_on.searchsorted([*(each.began_at for each in own[1:]), np.inf]) - 1]
        at = np.maximum([each.began_at + each.cost for each in own], last)
        values = np.array([each.value for each in own])
        ends[method] = np.array([at.clip(max=report.evaluations), values])[:, values < np.inf]
    return ends


def _draw_gains(axes: Any, report: ReportData, searches: list[Search]) -> None:
    axes.set_ylabel("gain still to come")
    for search in searches:
        _draw_forecasts(axes, search, _INK if _is_one_search(report) else _MUTED)
    largest = max((s.trace.rows[0, Column.BEST] - s.trace.best for s in searches), default=0)
    if report.records and not _is_one_search(report):
        spent, lowest = _overall_best(report)
        axes.plot(spent, lowest - lowest[-1], color=_INK, drawstyle="steps-post")
        largest = max(largest, lowest[0] - lowest[-1])
    floor = max(report.tolerance or 0, (largest or 1.0) * 1e-20) / 10
    axes.set_yscale("symlog", linthresh=floor)
    axes.yaxis.get_major_locator().set_params(numticks=7)
    axes.set_ylim(-floor / 2, 10 * max(largest or 1.0, 10 * floor))
    if report.tolerance:
        axes.axhline(report.tolerance, color=_MUTED, ls=":", label="tolerance")


def _draw_forecasts(axes: Any, search: Search, colour: str) -> None:
    rows, spent = search.trace.rows, search.checkpoints_at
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
    came_true = rows[:, Column.BEST] - search.trace.best
    axes.plot(spent, came_true, color=colour, lw=1.5 if colour == _INK else 1)


def _draw_diversity(axes: Any, searches: list[Search]) -> None:
    has_positions = any(search.view == "population" for search in searches)
    axes.set_ylabel("spread of\npositions" if has_positions else "spread of\nvalues")
    for search in searches:
        rows = search.trace.rows
        of_values = rows[:, Column.MEDIAN] - rows[:, Column.LOWEST]
        spread = rows[:, Column.WIDTH] if has_positions else of_values
        if (spread > 0).any():
            shown = np.where(spread > 0, spread, np.nan)
            axes.semilogy(search.checkpoints_at, shown, color=_MUTED)
    if not axes.lines:
        axes.set_yticks([])
        axes.text(0.5, 0.5, "no population", color=_MUTED, ha="center", transform=axes.transAxes)


def _actions(report: ReportData) -> dict[tuple[str, bool], list[int]]:
    """The evaluations at each signal, by its kind and whether it was taken."""
    found = defaultdict(list)
    for signal in report.signals:
        for kind in _kinds(signal):
            found[kind, signal.taken].append(signal.evaluations)
    return found


def _kinds(signal: Signal) -> Iterator[str]:
    if signal.action is Action.REFINE:
        yield signal.method or "descent"
    elif signal.action is Action.RETUNE and signal.population is not None:
        yield from ("retune", "resize") if signal.settings else ("resize",)
    else:
        yield signal.action


def _draw_actions(axes: Any, actions: dict[tuple[str, bool], list[int]]) -> None:
    """A row of ticks for each kind, since hundreds of lines would hide the curves."""
    for row, ((kind, _), spent) in enumerate(actions.items()):
        axes.vlines(spent, row - 0.35, row + 0.35, _COLOURS.get(kind, _MUTED), lw=1, clip_on=False)
    names = [kind if taken else f"{kind} (not taken)" for kind, taken in actions]
    axes.set_yticks(range(len(names)), names, fontsize="small")
    axes.set_ylim(len(names) - 0.5, -0.5)
