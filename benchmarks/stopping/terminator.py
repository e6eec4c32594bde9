"""runwatch beside optuna's terminator: `python -m benchmarks.stopping.terminator`.

Each study tunes a scikit-learn model with TPE to the end of its trials. Both rules are then shown
the same trials.
"""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
import optuna
import typer
from optuna.terminator import Terminator, report_cross_validation_scores
from sklearn import datasets, linear_model, neighbors, svm, tree
from sklearn.decomposition import PCA
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.common import cached, print_table
from runwatch import report, watch

TRIALS = 200
_SEEDS = range(2)
_MOST_SAMPLES = 500
_TOLERANCES = 0.001, 0.005, 0.01
"""In accuracy."""


def _diabetes(**options: Any) -> tuple:
    features, progress = datasets.load_diabetes(**options)
    return features, progress > np.median(progress)


DATA: dict[str, Callable] = {
    "digits": datasets.load_digits,
    "cancer": datasets.load_breast_cancer,
    "wine": datasets.load_wine,
    "diabetes": _diabetes,
}
MODELS: dict[str, Callable[[optuna.Trial], Any]] = {
    "svm": lambda trial: svm.SVC(
        C=trial.suggest_float("C", 1e-3, 1e3, log=True),
        gamma=trial.suggest_float("gamma", 1e-5, 10, log=True),
        kernel=trial.suggest_categorical("kernel", ["rbf", "sigmoid"]),
    ),
    "neighbours": lambda trial: make_pipeline(
        PCA(trial.suggest_float("variance", 0.3, 0.999)),
        neighbors.KNeighborsClassifier(
            trial.suggest_int("neighbours", 1, 60, log=True),
            weights=trial.suggest_categorical("weights", ["uniform", "distance"]),
        ),
    ),
    "tree": lambda trial: tree.DecisionTreeClassifier(
        max_depth=trial.suggest_int("depth", 1, 20),
        min_samples_leaf=trial.suggest_int("leaf", 1, 50, log=True),
        max_features=trial.suggest_float("features", 0.05, 1),
        ccp_alpha=trial.suggest_float("pruning", 1e-5, 0.1, log=True),
        random_state=0,
    ),
    "linear": lambda trial: linear_model.SGDClassifier(
        loss=trial.suggest_categorical("loss", ["hinge", "log_loss", "modified_huber"]),
        alpha=trial.suggest_float("alpha", 1e-6, 1, log=True),
        l1_ratio=trial.suggest_float("l1", 0, 1),
        penalty="elasticnet",
        max_iter=10,
        random_state=0,
    ),
}


def _study(data: str, model: str, seed: int) -> dict:
    """The accuracy of each trial, and after how many the terminator would have stopped."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    features, labels = (part[:_MOST_SAMPLES] for part in DATA[data](return_X_y=True))
    features = StandardScaler().fit_transform(features)
    folds, terminator, stops = StratifiedKFold(5, shuffle=True, random_state=seed), Terminator(), []

    def objective(trial: optuna.Trial) -> float:
        scores = cross_val_score(MODELS[model](trial), features, labels, cv=folds)
        report_cross_validation_scores(trial, scores.tolist())
        return scores.mean()

    def ask_terminator(study: optuna.Study, trial: Any) -> None:
        if not stops and terminator.should_terminate(study):
            stops.append(trial.number + 1)

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed), direction="maximize")
    study.optimize(objective, TRIALS, callbacks=[ask_terminator])
    return {"values": [trial.value for trial in study.trials], "stop": min([*stops, TRIALS])}


def _watched(values: np.ndarray, atol: float) -> int:
    study = watch(optuna.create_study(direction="maximize"), atol=atol)
    study.optimize(lambda trial: values[trial.number], TRIALS)
    return report(study).evaluations


def main(jobs: int = -1) -> None:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    studies, rows = cached("terminator", _study, product(DATA, MODELS, _SEEDS), jobs), []
    best = np.maximum.accumulate([study["values"] for study in studies], axis=1)
    for atol in _TOLERANCES:
        rules = {
            "runwatch": np.array([_watched(study["values"], atol) for study in studies]),
            "terminator": np.array([study["stop"] for study in studies]),
        }
        for name, stops in rules.items():
            lost = best[:, -1] - best[np.arange(len(best)), stops - 1]
            rows.append(
                [atol, name, f"{1 - stops.mean() / TRIALS:.0%}", f"{np.mean(lost > atol):.0%}"]
            )
    header = "tolerance", "rule", "trials saved", "premature"
    print_table(f"{len(studies)} studies of {TRIALS} trials", header, rows)


if __name__ == "__main__":
    typer.run(main)
