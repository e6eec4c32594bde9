"""Logs as the real libraries write them, and tables as people save them."""

import json
from pathlib import Path

import numpy as np
import pytest

from runwatch.runs import read_runs, replay
from tests.support import Logged, command, generations, monitored, sphere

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


def test_columns_can_be_named_and_values_maximised():
    text = CLEAN.replace("generation,fitness,x1,x2", "t,yield,a,b")
    options = "--generation-column", "t", "--position-column", "a", "--position-column", "b"
    assert replayed(text, "--value-column", "Yield", *options) == replayed(CLEAN)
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
        ("loss\n", "line 1: there are no rows"),
        ("gen,f\n1,2\n\n2,oops\n", "line 4: 'oops' in column 'f'"),
        ("gen,f\n1,2\n2\n", "line 3: 1 fields"),
        ("gen,f\n1,2,5\n", "line 2: 3 fields"),
        ("gen,f\n1,2\n2,1\n1,3\n", "line 4: the generation column goes back"),
        ("gen\tf\n1\t1,234\n2\t1,100\n", "line 2: the comma in '1,234'"),
        ("gen;f\n1;1.234\n2;1,1\n", "line 3: the comma in '1,1'"),
        ("run,f\na,2\na,1\nTotal,3\n", "line 4: 'Total' is a summary"),
        ("f\nnan\nNA\n", "no finite value"),
        ('{"#loss": 1}\n', "line 1: not an entry"),
        ("evaluations raw_y\n1 2\n2\n", "line 3: expected 2"),
    ],
)
def test_a_broken_file_gets_its_line_and_cause(content, message):
    Path("log.csv").write_text(content)
    result = command("replay", "log.csv")
    assert result.exit_code == 1
    assert "log.csv" in result.stderr
    assert message in result.stderr


def test_optunas_trials():
    import optuna

    def objective(trial):
        x = trial.suggest_float("x", -5, 5)
        if trial.number % 4 == 0:
            trial.report(99, 0)
            raise optuna.TrialPruned
        return -sphere([x])

    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler(0))
    study.optimize(objective, 40)
    study.ask()
    found = replayed(study.trials_dataframe().to_csv(), "--maximize")
    assert (found["best_value"], found["evaluations"]) == (study.best_value, 30)


def test_nevergrads_logger_with_two_runs():
    import nevergrad as ng

    objectives = Logged(), Logged(lambda x: np.nan if x[0] > 1 else sphere(x))
    for objective, budget in zip(objectives, (70, 45), strict=True):
        optimizer = ng.optimizers.DE(2, budget)
        optimizer.register_callback("tell", ng.callbacks.ParametersLogger("log.json"))
        optimizer.minimize(objective)
    found = [replay(run) for run in read_runs("log.json")]
    assert [(f.evaluations, f.best_value) for f in found] == [
        (len(o.values), np.nanmin(o.values)) for o in objectives
    ]


def test_pycmas_folder():
    import cma

    strategy = cma.CMAEvolutionStrategy([3] * 4, 1, {"seed": 1, "verb_disp": 0}).optimize(sphere)
    [found] = map(replay, read_runs("outcmaes"))
    assert found.evaluations == strategy.countevals
    assert found.best_value == pytest.approx(strategy.result.fbest, rel=1e-14)


def test_iohprofiler_whose_last_row_is_not_the_best():
    import ioh

    problem, logger, bests = ioh.get_problem(1, 1, 2), ioh.logger.Analyzer(folder_name="ioh"), []
    problem.attach_logger(logger)
    for _ in range(2):
        generations(300, problem, dimension=2, size=10)
        problem([5, 5])
        bests.append(problem.state.current_best.y - problem.optimum.y)
        problem.reset()
    logger.close()
    found = [replay(run) for run in read_runs("ioh")]
    assert [f.evaluations for f in found] == [3011, 3011]
    assert [f.best_value for f in found] == pytest.approx(bests, abs=1e-9)
    # The log holds only improvements, and the stop falls into the long gap after the last.
    assert all(500 < f.would_stop.evaluations < 3000 for f in found)
