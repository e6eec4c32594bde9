import pickle

import pytest

from runwatch import Limit, report, watch

pytestmark = pytest.mark.filterwarnings("ignore")


def test_optuna_skips_failed_and_pruned_trials_in_threads_and_in_ask_tell():
    import optuna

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
