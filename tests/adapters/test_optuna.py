import pickle
import time

import optuna
import pytest

from runwatch import Limit, Reason, report, watch
from runwatch.runs import read_runs

pytestmark = pytest.mark.filterwarnings("ignore")


def test_optuna_skips_failed_and_pruned_trials_in_threads_and_in_ask_tell():
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        if trial.number % 5 == 0:
            trial.report(99, 0)
            raise optuna.TrialPruned
        return x / (trial.number % 5 - 1)

    study = watch(
        optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler(0))
    )
    study.optimize(objective, 50, n_jobs=2, catch=ZeroDivisionError)
    found = report(study)
    assert (found.evaluations, found.non_finite, found.best_value) == (50, 10, study.best_value)
    study = pickle.loads(pickle.dumps(watch(optuna.create_study(), Limit(target=3))))
    while not study.runwatch.done:
        study.tell(study.ask(), 10 - len(study.trials))
    assert study.best_value == 3
    with pytest.raises(ValueError, match="contradicts"):
        watch(study, maximize=True).optimize(objective, 1)


def parabola(trial):
    return trial.suggest_float("x", -1, 1) ** 2


def new_study(**options):
    return optuna.create_study(sampler=optuna.samplers.RandomSampler(0), **options)


def test_stored_trials_are_the_history_of_the_run():
    stored = new_study(storage="sqlite:///study.db", study_name="fit")
    stored.optimize(parabola, 10)
    stored.add_trial(optuna.create_trial(value=-1.0))
    study = watch(optuna.load_study(storage="sqlite:///study.db", study_name="fit"))
    study.optimize(parabola, 5)
    stored.add_trial(optuna.create_trial(value=-2.0))
    found = report(study)
    assert (found.evaluations, found.best_value, found.signals) == (17, study.best_value, ())
    watch(study, Limit(target=-1.5)).optimize(parabola, 5)
    assert (len(study.trials), report(study).reason) == (17, Reason.LIMIT)


def test_several_calls_are_one_run_within_one_budget():
    study = watch(new_study(), Limit(evaluations=45))
    for _ in range(6):
        study.optimize(parabola, 10, n_jobs=2)
        found = report(study)
        assert (found.evaluations, found.best_x) == (len(study.trials), study.best_params)
    assert len(study.trials) == 45


def test_each_call_has_the_whole_time_limit():
    study = watch(new_study(), Limit(seconds=0.05))
    for _ in range(2):
        before = len(study.trials)
        study.optimize(lambda trial: time.sleep(0.01) or parabola(trial), 1000)
        assert before < len(study.trials) == report(study).evaluations <= before + 6


def test_the_best_trial_is_feasible_and_one_told_twice_counts_once():
    sampler = optuna.samplers.TPESampler(seed=0, constraints_func=lambda t: [0.5 - t.params["x"]])
    study = watch(optuna.create_study(sampler=sampler))
    for _ in range(12):
        trial = study.ask()
        study.tell(trial, parabola(trial))
        study.tell(trial, 0, skip_if_finished=True)
    assert report(study).evaluations == 12
    assert report(study).best_value == study.best_value >= 0.25


@pytest.mark.parametrize(
    ("sampler", "kind"),
    [("TPESampler", "sampler"), ("NSGAIISampler", "ga"), ("CmaEsSampler", "cma")],
)
def test_the_sampler_gives_the_kind_of_optimizer(sampler, kind):
    study = optuna.create_study(sampler=getattr(optuna.samplers, sampler)(seed=0))
    watch(study, record="runs.db").optimize(parabola, 3)
    assert read_runs("runs.db")[0].kind == kind
