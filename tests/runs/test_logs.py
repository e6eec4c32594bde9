"""Tables and lines of text, as people save them."""

import json
from pathlib import Path

import pytest

from runwatch import RunFileError
from runwatch.runs import Columns, read_runs, replay
from tests.support import command, generations, monitored, sphere

pytestmark = pytest.mark.filterwarnings("ignore")
POPULATIONS = generations(200, dimension=2, size=8)
CLEAN = "generation,fitness,x1,x2\n" + "".join(
    f"{number},{value!r},{x[0]!r},{x[1]!r}\n"
    for number, (values, positions) in enumerate(POPULATIONS)
    for value, x in zip(values.tolist(), positions.tolist(), strict=True)
)


def replayed(content, *options, name="log.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    result = command("replay", name, "--json", *options)
    assert result.exit_code == 0, result.output
    return {key: value for key, value in json.loads(result.stdout).items() if key != "seconds"}


def test_a_table_replays_as_the_run_would_have_gone():
    found, live = replayed(CLEAN), monitored(POPULATIONS).report()
    assert found["would_stop"]["evaluations"] == live.evaluations == 1600 - found["saved"] < 1600
    assert found["lost"] == live.best_value - found["best_value"]
    assert sphere(found["best_x"]) == found["best_value"]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "\t").replace(".", ",").encode("utf-16"),
        lambda text: text.replace(",", ", ").replace("\n", "\r\n"),
        lambda text: text.replace(",", "   "),
        lambda text: text.upper().encode("utf-8-sig"),
        lambda text: ("Loss of run 3, März\nfitness\n\n" + text).encode("cp1252"),
        lambda text: text.replace("\n", "\n\n,,,\n", 40) + "\n \n",
        lambda text: '"' + text.replace(",", '","').replace(".", ",").replace("\n", '"\n"')[:-1],
    ],
)
def test_saved_differently_it_gives_the_same(saved):
    assert replayed(saved(CLEAN)) == replayed(CLEAN)


def test_small_numbers_without_an_exponent_keep_their_digits():
    text = "generation,fitness\n0,0.5\n1,0.00000000000000001234\n"
    assert replayed(text)["best_value"] == 1.234e-17


def test_columns_can_be_named_and_values_maximised():
    text = CLEAN.replace("generation,fitness,x1,x2", "t,yield,a,b")
    options = "--generation-column", "t", "--position-column", "a", "--position-column", "b"
    found = replayed(text, "--value-column", "Yield", *options)
    assert found.pop("notes") == ["Columns used: value 'yield', generation 't', positions 'a' 'b'."]
    assert found.items() <= replayed(CLEAN).items()
    negated = "".join(line.replace(",", ",-", 1) for line in CLEAN.splitlines(True)).replace(
        "-fit", "fit"
    )
    assert replayed(negated, "--maximize")["saved"] == replayed(CLEAN)["saved"]
    Path("rising.csv").write_text(negated)
    assert "--maximize or --minimize" in command("replay", "rising.csv").output


def test_several_runs_are_totalled_and_their_names_stay_text():
    header, *rows = CLEAN.splitlines()
    names = "[bold]<script>alert(1)</script>", "plain\x1b[2J"
    text = f"run,{header}\n" + "".join(f"{name},{row}\n" for row in rows for name in names)
    totals = replayed(text, "--html", "page.html")["totals"]
    assert (totals["stopped"], totals["saved"]) == (2, 2 * replayed(CLEAN, name="one.csv")["saved"])
    page, terminal = Path("page.html").read_text(), command("replay", "log.csv").output
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    assert names[0] in terminal
    assert "\x1b" not in terminal


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n1,2\n", "--value-column"),
        ("title\nloss,fitness\n1,2\n", "line 2: 'loss' and 'fitness' could each be"),
        ("loss\n", "there are no rows"),
        ("gen,f\n1,2\n\n2,oops\n", "line 4: 'oops' in column 'f'"),
        ("gen,f\n1,2\n2\n", "line 3: 1 fields"),
        ("gen,f\n1,2,5\n", "line 2: 3 fields"),
        ("gen,f\n1,2\n2,1\n1,3\n", "line 4: the generation column goes back"),
        ("gen\tf\n1\t1,234\n2\t1,100\n", "line 2: the comma in '1,234'"),
        ("gen;f\n1;1.234\n2;1,1\n", "line 3: the comma in '1,1'"),
        ("run,f\na,2\na,1\nTotal,3\n", "line 4: 'Total' is a summary"),
        ("f\nnan\nNA\n", "no finite value"),
        ('{"#loss": 1}\n', "--pattern"),
        ("evaluations raw_y\n1 2\n2\n", "line 3: 1 fields"),
        ("iteration,x,y,rmse\n1,2,3,4\n", "line 1: which of x, y, rmse holds"),
        ("generation,F,CR,rmse\n1,2,3,4\n", "line 1: which of f, cr, rmse holds"),
        ("1 20 4.5\n2 40 3.5\n", "line 1: which of the columns 1, 2, 3"),
        ("loss\n3\n2\nloss\n5\n", "line 5: the header was repeated"),
        ("gen,f,t\n1,3,1\nf,gen,t\n2,2,1\n", "line 3: the columns change"),
        ('gen,f,note\n1,3,"a\n2,2,b\n', "line 2: a quotation mark"),
        ("f\n3\n1,234.5\n", "line 3: '1,234.5' in column 'f'"),
        ("gen,f\n1,3\n,2\n", "line 3: the generation column has no count"),
        ("gen,best\n" + "".join(f"{n},{min(n, 4)}\n" for n in range(900)), "--maximize or"),
    ],
    ids=lambda text: text[:20],
)
def test_a_broken_file_gets_its_line_and_cause(content, message):
    Path("log.csv").write_text(content)
    result = command("replay", "log.csv")
    assert result.exit_code == 1
    assert "log.csv" in result.stderr
    assert message in result.stderr


BEST = [2 + 8 / min(generation, 8) for generation in range(1, 13)]


def lines(template, header="", values=BEST):
    """`n` counts the rows from 1, `spent` counts 30 for each, and `f` is the value."""
    rows = (template.format(n=n, spent=30 * n, f=f) + "\n" for n, f in enumerate(values, 1))
    return header + "".join(rows)


def outcome(content, *options):
    found = replayed(content, *options)
    return found["best_value"], found["evaluations"], found["generations"]


_MATLAB = "\n        Best   Mean   Stall\n{}   f(x)   f(x)   Generations\n"
_ROW = "{n:5} {spent:9} {f:12.4g}  99 0"


@pytest.mark.parametrize(
    ("content", "value", "evaluations"),
    [
        (lines("{n},0.5,0.9,{f}", "generation,F,CR,best_fitness\n"), "best_fitness", 12),
        (lines("{n},0.1,0.2,{f}", "iteration,x,y,result\n"), "result", 12),
        (lines("{n},50,{f}", "gen,evals,best\n"), "best", 600),
        (lines("{n:4} {spent:6} {f:.6E}", " gen nfev best\n").replace("E", "D"), "best", 360),
        (lines("{n}\t30\t[{f}]", "4711\ngen\tnevals\tmin\n"), "min", 360),
        (lines("{n},{f},\N{MINUS SIGN}1,7", "gen,f,x0,\n"), "f", 12),
        (lines("{n} {spent} {f}", "# gen nfev best\n"), "best", 360),
        (lines("| {n} | {f} |", "| gen | loss |\n|---|---|\n"), "loss", 12),
        (lines("[info] gen={n} evals={spent} best={f}", "F=0.5 gen=100\n"), "best", 360),
        (lines("Generation {n}: mean fitness: 9, best fitness: {f}"), "best_fitness", 12),
        (lines("\x1b[32miter {n} loss {f}\x1b[0m"), "loss", 12),
        (lines('{{"loss": {f}, "nfev": {spent}, "epoch": {n}, "x": [1]}}'), "loss", 360),
        (lines('{n},{f}\nSaved to "a, b\ngen,f', "Minimising the loss\ngen,f\n"), "f", 12),
        (lines('{n},"one\n2,1,",{f}', "gen,note,f\n"), "f", 12),
        (
            lines(
                _ROW + _MATLAB.format("Iteration  f-count"), _MATLAB.format("Iteration  f-count")
            ),
            "best_f(x)",
            360,
        ),
        (
            lines(_ROW, _MATLAB.format("Generation  Func-count")) + "Ended: 3 reasons.",
            "best_f(x)",
            360,
        ),
    ],
    ids=lambda part: str(part).strip()[:24],
)
def test_it_finds_the_columns_and_names_them(content, value, evaluations):
    assert outcome(content) == (3, evaluations, 12)
    assert f"Columns used: value {value!r}" in command("replay", "log.csv").stdout


def test_matlabs_constraint_column_counts():
    header = "Generation  Func-count  f(x)  Constraint  Generations\n"
    assert outcome(header + "1 100 1.5 0.2 0\n2 200 4 0 0\n3 300 3 0 0\n") == (3, 300, 3)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (lines("{n} {spent} {f}"), "--value-column 3 --evaluations-column 2"),
        (lines("{spent},{f},1", "nfev,loss,loss\n"), "--value-column 2"),
        (lines("{spent},{f},{f}", "nfev,step,f\n"), "--generation-column none"),
        (lines("{spent},{n},{f}", "nfev,seed,f\n"), "--run-column none"),
        (lines("calls={spent} chi2={f}"), "--value-column chi2"),
        (lines("<{spent}|{f}>\n7"), r"--pattern <(?P<evaluations>\d+)\|(?P<value>.+)>"),
    ],
    ids=lambda part: part[:20],
)
def test_the_advice_of_an_error_can_be_followed(content, options):
    assert outcome(content, *options.split()) == (3, 360, 12)


@pytest.mark.parametrize(
    ("pattern", "message"),
    [("(", "no regular expression"), ("best", "needs a group"), ("z(.)", "no line matches")],
)
def test_a_wrong_pattern_is_named(pattern, message):
    Path("log.txt").write_text(lines("best {f}"))
    assert message in command("replay", "log.txt", "--pattern", pattern).stderr


@pytest.mark.parametrize(
    ("content", "best", "is_cut"),
    [
        ("gen,f\n1,52.5\n2,47.2\n3,4", 47.2, True),
        ("gen,f\n1,52.5\n2,47.2\n3,", 47.2, True),
        ("gen,f\n1,52.5\n2,47.2\n3", 47.2, True),
        ("gen,f\n1,525\n2,472\n3,47", 472, True),
        ("gen,f\n1,5.25e+12\n2,4.72e+12\n3,4.71e+1", 4.72e12, True),
        ("gen=1 f=52.5\ngen=2 f=47.2\ngen=3 f=3", 47.2, True),
        ("gen,f\n1,52.5\n2,47.2\n3,4.1", 4.1, False),
        ("gen,f\n1,12\n2,10\n3,9", 9, False),
        ("gen,f\n1,0.5\n2,0.001\n3,1e-05", 1e-5, False),
        ("gen,f\n1,52.5\n2,47.2\n3,nan", 47.2, False),
    ],
)
def test_a_last_line_without_its_end(content, best, is_cut):
    found = replayed(content)
    assert (found["best_value"], "cut short" in found["notes"][-1]) == (best, is_cut)


def test_positions_go_by_their_names_and_the_best_is_feasible():
    found = replayed("f,x10,x1,x0,violation\n1,1,1,1,0.5\n2,30,20,10,-1\n3,1,1,1,0\n")
    assert (found["best_value"], found["best_x"]) == (2, [10, 20, 30])


def test_a_row_for_each_iteration_is_a_generation_and_can_be_stopped():
    values = [5 + 4.0 ** -min(n, 14) for n in range(60)]
    Path("log.csv").write_text(
        lines("{n},{f},a", "iteration,fitness,run\n", values) + lines("{n},{f},b")
    )
    long, short = (replay(run, kind="de") for run in read_runs("log.csv"))
    assert (long.generations, short.generations) == (60, 12)
    assert 10 < long.would_stop.generation < 60
    assert not long.premature
    assert not any("Every value" in note for note in short.notes)


def test_a_count_that_starts_again_below_a_header_begins_a_run():
    header = "Fit {}\ncall\terror\tdepth\n"
    first = lines("{n}\t{f}\t0.1", header.format(1))
    second = lines("{n}\t{f}\t0.1", header.format(2), [4, 3, 2])
    runs = replayed(first + "\n" + second)["runs"]
    assert [(run["best_value"], run["evaluations"]) for run in runs] == [(3, 12), (2, 3)]
    assert "value 'error', evaluations 'call'" in command("replay", "log.csv").stdout


def test_an_unfinished_log_is_not_out_of_budget():
    assert replayed(CLEAN)["reason"] == "budget"
    found, live = replayed(CLEAN, "--budget", 9000), monitored(POPULATIONS, budget=9000).report()
    assert (found["reason"], found["budget"]) == ("host", 9000)
    assert found["would_stop"]["evaluations"] == live.evaluations
    assert "more than the budget of 100" in command("replay", "log.csv", "--budget", 100).stderr


def test_evaluate_reads_the_same_and_names_the_columns():
    Path("log.txt").write_text(lines("{spent}: {f}", values=[min(y) for y, _ in POPULATIONS]))
    pattern = r"(?P<evaluations>\d+): (?P<value>.+)"
    result = command("evaluate", "shipped", "log.txt", "--pattern", pattern, "--json")
    assert json.loads(result.stdout)["runs"] == 1
    assert "Columns used: value 'value', evaluations 'evaluations'" in result.stderr
    assert read_runs("log.txt", columns=Columns(pattern=pattern))[0].evaluations == 6000


def test_a_lone_column_needs_no_header():
    assert outcome(lines("{f}")) == (3, 12, 2)


def test_an_error_that_names_an_option_says_what_it_is_in_python():
    Path("log.csv").write_text("a,b\n1,2\n3,4\n")
    with pytest.raises(RunFileError, match="--value-column") as caught:
        read_runs("log.csv")
    assert "Columns(" in caught.value.__notes__[0]
