"""Accuracy and calibration of the defaults and of their peers, on the standard splits.

Each fit has one thread. Slow pairs of method and table run on split 0 alone.
"""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import peers
from joblib import Parallel, delayed, parallel_config
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss, root_mean_squared_error
from tables import CLASSIFICATION, LARGE, LINEAR, SMALL, Results, load, parser, print_table

from sksgld import metrics


def regression_scores(y: np.ndarray, prediction: Any) -> dict[str, float]:
    mean = prediction[0] if isinstance(prediction, tuple) else prediction.mean()
    return {
        "rmse": root_mean_squared_error(y, mean),
        "nll": metrics.negative_log_likelihood(y, prediction),
        "coverage": np.mean(np.abs(metrics.pit_values(y, prediction) - 0.5) <= 0.45),
    }


def evaluate(data: Path, key: dict[str, Any]) -> tuple[dict, dict]:
    X, y, X_test, y_test = load(data, key["table"], key["split"])
    classifying = key["table"] in CLASSIFICATION
    method = (peers.CLASSIFIERS if classifying else peers.REGRESSORS)[key["method"]]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            predict = method(X, y)
        except (ValueError, np.linalg.LinAlgError) as error:
            return key, {"error": repr(error)}
    run = {"warned": any(issubclass(item.category, ConvergenceWarning) for item in caught)}
    if key["method"] == "sksgld":
        run["rhat"] = np.median(predict.__self__.diagnostics_.prediction_rhat)
    if not classifying:
        return key, regression_scores(y_test, predict(X_test)) | run
    proba, labels = predict(X_test), np.unique(y)
    return key, {"nll": log_loss(y_test, proba, labels=labels)} | run


def jobs() -> list[dict[str, Any]]:
    others = [name for name in peers.REGRESSORS if name not in ("sksgld", "BayesianRidge")]
    groups = [
        (["sksgld"], SMALL + LINEAR + CLASSIFICATION, range(5)),
        (["sksgld"], LARGE, [0]),
        (["sksgld"], SMALL, range(5, 20)),
        (["BayesianRidge"], LINEAR, range(5)),
        (others, SMALL, range(5)),
        ([name for name in others if name != "Gaussian process"], LARGE, [0]),
        (["CatBoost", "MLP ensemble"], CLASSIFICATION, range(5)),
        (["NGBoost"], [table for table in CLASSIFICATION if table != "digits"], range(5)),
    ]
    return [
        {"method": method, "table": table, "split": split}
        for methods, tables, splits in groups
        for table in tables
        for split in splits
        for method in methods
    ]


def report(frame: pd.DataFrame) -> None:
    if "error" in frame:
        print("Failed fits:", frame.dropna(subset="error")[["method", "table", "split", "error"]])
        frame = frame[frame["error"].isna()]
    ours, first = frame["method"] == "sksgld", frame["split"] == 0
    chosen, table = frame["split"] < 5, frame["table"]
    pair = "{rmse:.3g} / {nll:.2f}"
    full = pair + " / {coverage:.1%}"
    print_table(
        "Defaults, splits 0 to 4 (0 alone if large)",
        frame[ours & chosen & table.isin(SMALL + LARGE)],
        full,
    )
    print_table("Defaults, splits 5 to 19", frame[ours & ~chosen], full)
    print_table("Small tables", frame[chosen & table.isin(SMALL)], pair)
    print_table("Large tables, split 0", frame[first & table.isin(LARGE)], pair)
    print_table("Nearly linear", frame[table.isin(LINEAR)], "{nll:.3f}")
    print_table("Log loss", frame[table.isin(CLASSIFICATION)], "{nll:.3f}")
    mine = frame[ours].groupby("table", sort=False)
    worst = mine[["rmse", "nll"]].max().join([mine["warned"].sum(), mine["rhat"].median()])
    print("\nWorst split, fits that warned, and median R-hat\n", worst)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--methods", nargs="*", help="run only these")
    arguments.add_argument("--jobs", type=int, default=2, help="fits at a time")
    options = arguments.parse_args()
    results = Results(options.out, "quality")
    wanted = [key for key in jobs() if options.methods is None or key["method"] in options.methods]
    with parallel_config("loky", inner_max_num_threads=1):
        finished = Parallel(options.jobs, batch_size=1, return_as="generator_unordered")(
            delayed(evaluate)(options.data, key) for key in wanted if results.find(key) is None
        )
        for key, scores in finished:
            results.add(key | scores)
    report(pd.DataFrame([row for key in jobs() if (row := results.find(key))]))


if __name__ == "__main__":
    main()
