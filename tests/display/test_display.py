import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import differential_evolution

from runwatch import Monitor, Refine, RunwatchError, report, watch
from runwatch.display.pace import evaluations_to_stop
from runwatch.display.page import fragment
from runwatch.display.plot import draw
from tests.support import At, command, generations, monitored, rastrigin

POPULATIONS = generations(200)


def test_a_run_is_silent_by_default(capfd):
    monitored(POPULATIONS)
    assert capfd.readouterr() == ("", "")


def test_progress_in_a_file_is_plain_lines(capsys, monkeypatch):
    monkeypatch.setattr("runwatch.display.live._REDRAW_SECONDS", 0)
    monkeypatch.setattr("runwatch.display.live._LOG_SECONDS", 0)
    assert monitored(POPULATIONS, progress=True).report().notes == ()
    first, *middle, last = capsys.readouterr().err.splitlines()
    assert "20 of 4,000" in first
    assert "too early to say" in first
    assert any(
        re.search(r"80% within .* likely stop in .* budget ends in", line) for line in middle
    )
    assert "converged" in last
    assert "\x1b" not in first + last


def test_progress_in_a_terminal_redraws_and_restores_the_cursor(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monitored(POPULATIONS, progress=True)
    shown = capsys.readouterr().err
    assert "\x1b[2K" in shown
    assert shown.rindex("\x1b[?25h") > shown.rindex("\x1b[?25l")


def test_a_notebook_gets_one_display_that_updates_and_a_rich_report():
    import nbformat
    from nbclient import NotebookClient

    source = (
        "import runwatch\nmonitor = runwatch.Monitor(budget=400, progress=True)\n"
        "for step in range(100): monitor.update([k / (1 + step) for k in (1, 2, 3, 4)])\n"
        "monitor.report()"
    )
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)])
    progress, result = NotebookClient(notebook, timeout=120).execute().cells[0].outputs
    assert "400 of 400" in progress.data["text/plain"]
    assert "<img" in result.data["text/html"]


@pytest.mark.parametrize(
    "populations",
    [
        POPULATIONS,
        [(1e6 - values, None) for values, _ in POPULATIONS],
        [(values[:1] - 1, None) for values, _ in POPULATIONS],
        [(np.ones(5), None)] * 20,
        [(np.full(5, np.nan), None)] * 3,
    ],
)
def test_any_run_can_be_plotted(populations):
    from matplotlib import pyplot

    found = monitored(populations, "observe").report()
    figure = found.plot()
    figure.savefig("run.png")
    pyplot.close(figure)
    curves = [line for line in figure.axes[0].lines if line.get_drawstyle() == "steps-post"]
    assert [curve.get_ydata()[-1] for curve in curves] == (
        [] if found.best_value is None else [found.best_value]
    )


def test_the_plot_puts_every_action_where_the_run_had_got_to():
    actions = [At("retune", 300, population=12), At("restart", 900), Refine()]
    solve = watch(differential_evolution, actions, budget=2000)
    found = report(solve(rastrigin, [(-5, 5)] * 3, tol=0, rng=0))
    best, *_, strip = draw(found).axes
    names = [label.get_text() for label in strip.get_yticklabels()]
    ticks = {
        name: [segment[0, 0] for segment in row.get_segments()]
        for name, row in zip(names, strip.collections, strict=True)
    }
    assert ticks["resize"][0] >= 300
    assert ticks["restart"] == [found.searches[1].started_at]
    assert ticks["descent"][0] == found.refinements[0].began_at
    ends = {line.get_xdata()[-1] for line in best.lines if line.get_label() == "each search"}
    assert ends == {search.checkpoints_at[-1] for search in found.searches}
    assert re.search(r"Steering: 1 restart, 1 resize, \d+ descent", str(found))
    summary = found.to_dict()["refinements"]
    assert sum(each["cost"] for each in summary.values()) == sum(r.cost for r in found.refinements)


@pytest.mark.parametrize(
    ("point", "cells"),
    [
        (np.array([0.5, 2]), "<td>x[1]</td><td>2</td>"),
        ({"<rate>": 0.125, "kind": "a&b"}, "<td>&lt;rate&gt;</td><td>0.125</td>"),
        (((), {"net": {"w": np.array([3.0])}}), "<td>net.w[0]</td><td>3</td>"),
    ],
)
def test_the_page_shows_the_best_point_by_name(point, cells):
    found = replace(monitored(POPULATIONS[:3]).report(), best_x=point)
    assert cells in fragment(found, with_plot=False)


def shown_ends(populations):
    """Where the display put the stop in each generation, against where it came."""
    monitor, ends = Monitor(budget=20_000), []
    for population in populations:
        if monitor.update(*population).action == "stop":
            return np.array([end for end in ends if end < np.inf]) / monitor.run.evaluations
        run = monitor.run
        ahead = evaluations_to_stop(run.search.trace.rows, run.evaluations, run.tolerance())
        ends.append(run.evaluations + ahead)
    raise AssertionError("The run did not stop.")


@pytest.mark.parametrize("seed", range(3))
def test_the_time_to_the_stop_does_not_leap_on_a_rugged_problem(seed):
    ends = shown_ends(generations(300, rastrigin, 2, seed=seed))
    assert len(ends) > 20
    assert np.abs(np.diff(np.log(ends))).max() < np.log(1.3)


def test_the_time_to_the_stop_is_about_right_at_a_steady_pace():
    assert np.median(shown_ends(POPULATIONS)) == pytest.approx(1, abs=0.25)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_shows_its_picture_with_nothing_from_outside():
    monitored(POPULATIONS).report().to_html("page.html")
    page = Path("page.html").read_text()
    assert not re.search(r"https?:|<script|<link", page)
    probe = "<script>onload = () => document.title = document.images[0].naturalWidth</script>"
    Path("probed.html").write_text(page + probe)
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    flags += [
        "--disable-component-update",
        "--disable-sync",
        "--no-first-run",
        "--user-data-dir=profile",
    ]
    shown = subprocess.run(
        ["chromium", *flags, "--dump-dom", "probed.html"],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert "<title>880</title>" in shown.stdout
    assert "Converged" in shown.stdout


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    monkeypatch.delitem(sys.modules, "runwatch.display.plot", raising=False)
    with pytest.raises(RunwatchError, match=r'pip install "\.\[plot\]"'):
        Monitor().report().plot()


def test_the_demo_gets_scipys_answer_sooner():
    rows = re.findall(r"^\s*\D+?\s+([\d,]+)\s+(-[\d.]+)", command("demo").output, re.MULTILINE)
    plain, stopped, fast = [(int(count.replace(",", "")), float(value)) for count, value in rows]
    assert fast[0] < plain[0]
    assert max(fast[1], stopped[1]) < plain[1] + 0.01
