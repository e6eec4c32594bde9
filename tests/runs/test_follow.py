"""`runwatch follow` exits with 0 on a stop, and on nothing else."""

import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from typer.testing import CliRunner

from runwatch import Monitor, Stop
from runwatch.cli import app
from runwatch.model.graph import load_model
from runwatch.runs import Columns, read_runs, replay
from runwatch.runs._follow import Follower
from runwatch.runs._sources import GrowingFile
from runwatch.runs.logs.reader import LogReader
from tests.support import ROOT, command, generations

HEADER = "gen,evals,best\n"
BEST = [float(values.min()) for values, _ in generations(200)]
ROWS = [f"{n},{20 * n},{best!r}\n" for n, best in enumerate(BEST, 1)]
YOUNG, CONVERGED = HEADER + "".join(ROWS[:20]), HEADER + "".join(ROWS)
RISING = HEADER + "".join(f"{n},{20 * n},{-best}\n" for n, best in enumerate(BEST, 1))
LOG = Path("job.log")


def followed(text, *options):
    LOG.write_text(text)
    result = command("follow", LOG, "--idle", 0, "--json", "--kind", "de", *options)
    return result.exit_code, [json.loads(line) for line in result.stdout.splitlines()]


def append(text):
    with LOG.open("a") as file:
        file.write(text)


@pytest.fixture
def statuses(monkeypatch):
    """Each `next` is one poll of the log."""
    monkeypatch.setattr("runwatch.runs._sources.POLL_SECONDS", 0)
    follower = Follower(LogReader(str(LOG), Columns()), Stop(), load_model(None), budget=4000)
    with closing(GrowingFile(LOG)) as source:
        yield follower.follow(source)


@pytest.mark.parametrize(
    ("text", "options", "code", "verdict"),
    [
        (CONVERGED, (), 0, "stop"),
        (YOUNG, (), 3, "ended"),
        ("", (), 3, "ended"),
        (YOUNG, ("--budget", 400), 4, "budget"),
        (HEADER + "".join(f"{n},{20 * n},7\n" for n in range(1, 200)), (), 3, "ended"),
        (CONVERGED + "201,4020,0.5\n", (), 3, "ended"),
        (CONVERGED + YOUNG, (), 3, "ended"),
        (CONVERGED + HEADER, (), 3, "ended"),
        (YOUNG + CONVERGED, (), 0, "stop"),
        (RISING, ("--maximize",), 0, "stop"),
    ],
    ids=lambda part: str(part)[-12:],
)
def test_verdicts_and_their_codes(text, options, code, verdict):
    found, lines = followed(text, *options)
    assert (found, lines[-1]["verdict"]) == (code, verdict)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (RISING, "--maximize or --minimize"),
        (CONVERGED + "201,4020,oops\n", "line 202"),
        ("run,f\na,1\nb,2\n", "several runs"),
        ("Compiling\n", "--pattern"),
    ],
    ids=["rising", "damaged", "side by side", "unknown"],
)
def test_errors_exit_with_1(text, message):
    LOG.write_text(text)
    result = command("follow", LOG, "--idle", 0)
    assert result.exit_code == 1
    assert message in result.stderr


def test_a_log_of_an_unknown_optimizer_is_stopped_too_and_asks_for_its_kind():
    LOG.write_text(CONVERGED)
    result = command("follow", LOG, "--idle", 0, "--budget", 4100)
    assert (result.exit_code, "--kind" in result.stdout) == (0, True)
    assert "--kind" not in command("follow", LOG, "--idle", 0, "--kind", "de").stdout


def test_json_lines_hold_the_forecast_and_words_name_the_columns():
    _, [status] = followed(YOUNG, "--budget", 1000)
    gain = status["forecast"]
    assert (status["evaluations"], status["best_value"], gain["evaluations"]) == (
        400,
        BEST[19],
        600,
    )
    live = Monitor(budget=1000)
    for best in BEST[:20]:
        live.update([best], evaluations=20)
    assert gain["median"] == live.forecast().quantile(0.5) > 0
    assert "Columns used: value 'best'" in command("follow", LOG, "--idle", 0).stdout


def test_a_growing_log_is_stopped_where_its_replay_is(statuses):
    assert "waiting" in next(statuses).message
    append(HEADER)
    for row in ROWS:
        append(row[:-17])
        assert (next(statuses).best_value or 1) in (1, *BEST)
        append(row[-17:])
        if (status := next(statuses)).verdict != "continue":
            break
    LOG.write_text(CONVERGED)
    stop = replay(*read_runs(LOG)).would_stop
    assert (status.verdict, status.evaluations) == ("stop", stop.evaluations)


def test_a_rotated_log_goes_on_and_a_rewritten_one_starts_again(statuses):
    append(YOUNG)
    assert next(statuses).generations == 20
    append(ROWS[20])
    LOG.rename("job.log.1")
    append("".join(ROWS[21:25]))
    assert next(statuses).generations == 25
    LOG.write_text("".join(ROWS[25:28]) + ROWS[28][:-5])
    assert next(statuses).generations == 28
    LOG.write_text(ROWS[28][-5:] + ROWS[29])
    assert (next(statuses).evaluations, next(statuses).best_value) == (600, BEST[29])
    LOG.write_text(HEADER + "".join(f"{n},{10 * n},{100 - n}\n" for n in range(1, 91)))
    assert (next(statuses).evaluations, next(statuses).best_value) == (900, 10)


def test_a_population_that_spends_the_budget_ends_the_following():
    LOG.write_text("gen,f\n" + "".join(f"{n // 5},{100 - n}\n" for n in range(50)))
    assert command("follow", LOG, "--budget", 50).exit_code == 4


@pytest.mark.parametrize(
    ("text", "options", "code"),
    [
        (CONVERGED, ["--kind", "de"], 0),
        (YOUNG + "\x1b[1mdone", [], 3),
        (YOUNG, ["--risk", "7"], 1),
        (YOUNG, ["--pattern", "("], 1),
        (YOUNG, ["--no-such-option"], 2),
    ],
    ids=["stop", "end", "risk", "pattern", "option"],
)
def test_a_pipe_passes_through(text, options, code):
    result = CliRunner().invoke(app, ["follow", "-", *options], input=text)
    assert (result.exit_code, result.stdout) == (code, text)


def test_only_a_stop_closes_a_real_pipe():
    def piped():
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        arguments = sys.executable, "-m", "runwatch", "follow", "-", "--kind", "de"
        return subprocess.Popen(arguments, cwd=ROOT, text=True, **pipes)

    with piped() as stopped, piped() as failed:
        print(CONVERGED, file=stopped.stdin, flush=True)
        print(YOUNG + "21,420,oops", file=failed.stdin, flush=True)
        assert stopped.wait(60) == 0
        assert any("line 22" in line for line in failed.stderr)
        output, _ = failed.communicate("the job goes on\n" * 20_000, 60)
        assert (failed.returncode, output.count("goes on")) == (1, 20_000)
