"""Counts, costs and ratings: the defaults against two methods that assume no shape.

The peers give quantiles alone, so every method's CRPS is twice its mean pinball loss over the same
levels. Each fit has one thread.
"""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, parallel_config
from sklearn.model_selection import train_test_split
from tables import Results, held_out_rows, parser, print_table, timed

from sksgld import SGLDRegressor, metrics

TABLES = {
    "doctor_visits": "shapes",
    "auto_claims_paid": "shapes",
    "car_claim_cost": "shapes",
    "bike_sharing": "shapes",
    "wine_quality": "arena",
}
LEVELS = (np.arange(50) + 0.5) / 50


def load(data: Path, table: str, split: int) -> list[Any]:
    """Return X, y, X_test and y_test, raw."""
    X = pd.read_csv(data / TABLES[table] / f"{table}.csv")
    y = X.pop("target").to_numpy(float)
    test = held_out_rows(data / TABLES[table], table, split)
    train = np.setdiff1d(np.arange(len(y)), test)
    return [X.iloc[train], y[train], X.iloc[test], y[test]]


def with_days(X: pd.DataFrame) -> pd.DataFrame:
    """The peers take no date, so they get a number of days."""
    return X.assign(dteday=(pd.to_datetime(X["dteday"]) - pd.Timestamp("2011-01-01")).dt.days)


def crps(y: np.ndarray, quantiles: np.ndarray) -> float:
    errors = y[:, None] - np.sort(quantiles, axis=1)
    return 2 * np.maximum(LEVELS * errors, (LEVELS - 1) * errors).mean()


def scores(X, X_test, y_test, quantiles: np.ndarray) -> dict[str, float]:
    """A test row that copies a training row rewards memorising, so score the others apart too."""
    seen, asked = (pd.util.hash_pandas_object(rows, index=False) for rows in (X, X_test))
    new = ~asked.isin(seen).to_numpy()
    return {
        "crps": crps(y_test, quantiles),
        "crps_new": crps(y_test[new], quantiles[new]),
        "new": new.mean(),
    }


def forest(X, y, X_test, y_test) -> dict[str, float]:
    """The leaf size is the one of three with the best CRPS on a fifth of the training rows."""
    from quantile_forest import RandomForestQuantileRegressor

    def quantiles(leaf, X, y, X_test):
        model = RandomForestQuantileRegressor(
            min_samples_leaf=leaf, max_samples_leaf=None, max_features=0.5, random_state=0
        )
        return model.fit(X, y).predict(X_test, quantiles=LEVELS.tolist())

    both = pd.get_dummies(pd.concat([X, X_test])).to_numpy(float)
    train, test = both[: len(y)], both[len(y) :]
    X_fit, X_check, y_fit, y_check = train_test_split(train, y, test_size=0.2, random_state=0)
    leaf = min((1, 10, 100), key=lambda n: crps(y_check, quantiles(n, X_fit, y_fit, X_check)))
    return scores(X, X_test, y_test, quantiles(leaf, train, y, test)) | {"leaf": leaf}


def catboost(X, y, X_test, y_test) -> dict[str, float]:
    """It stops early on a fifth of the training rows."""
    from catboost import CatBoostRegressor

    model = CatBoostRegressor(
        loss_function=f"MultiQuantile:alpha={','.join(map(str, LEVELS))}",
        iterations=2000,
        learning_rate=0.1,
        cat_features=X.select_dtypes(exclude="number").columns.tolist(),
        thread_count=1,
        verbose=0,
        allow_writing_files=False,
    )
    X_fit, X_check, y_fit, y_check = train_test_split(X, y, test_size=0.2, random_state=0)
    model.fit(X_fit, y_fit, eval_set=(X_check, y_check), early_stopping_rounds=50)
    return scores(X, X_test, y_test, model.predict(X_test)) | {"trees": model.tree_count_}


def ours(X, y, X_test, y_test, likelihood: str = "auto") -> dict[str, float]:
    model = SGLDRegressor(likelihood=likelihood, random_state=0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        seconds = timed(model.fit, X, y)[1]
    dist = model.predict_dist(X_test)
    off_center = np.abs(metrics.pit_values(y_test, dist) - 0.5)
    return scores(X, X_test, y_test, dist.ppf(LEVELS)) | {
        "mean_ratio": model.predict(X).mean() / y.mean(),
        "coverage_50": np.mean(off_center <= 0.25),
        "coverage_90": np.mean(off_center <= 0.45),
        "warnings": len(caught),
        "fit_seconds": seconds,
    }


METHODS = {
    "sksgld": ours,
    "sksgld, Gaussian": lambda *split: ours(*split, likelihood="gaussian"),
    "quantile forest": forest,
    "CatBoost": catboost,
}


def evaluate(data: Path, key: dict[str, Any]) -> dict[str, Any]:
    X, y, X_test, y_test = load(data, key["table"], key["split"])
    if "dteday" in X and not key["method"].startswith("sksgld"):
        X, X_test = map(with_days, (X, X_test))
    scores, seconds = timed(METHODS[key["method"]], X, y, X_test, y_test)
    return key | scores | {"seconds": seconds}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--methods", nargs="*", default=METHODS, help="run only these")
    arguments.add_argument("--jobs", type=int, default=2, help="fits at a time")
    options = arguments.parse_args()
    results = Results(options.out, "shapes")
    keys = [{"method": m, "table": table, "split": 0} for m in METHODS for table in TABLES]
    with parallel_config("loky", inner_max_num_threads=1):
        for row in Parallel(options.jobs, batch_size=1, return_as="generator_unordered")(
            delayed(evaluate)(options.data, key)
            for key in keys
            if key["method"] in options.methods and results.find(key) is None
        ):
            results.add(row)
    frame = pd.DataFrame([row for key in keys if (row := results.find(key))])
    print_table("CRPS", frame, "{crps:.5g}")
    print_table("CRPS of the test rows with a new X", frame, "{crps_new:.5g} ({new:.0%})")
    print_table(
        "Mean prediction / mean y, 50% and 90% coverage, warnings, seconds",
        frame[frame["method"].str.startswith("sksgld")],
        "{mean_ratio:.3f}; {coverage_50:.1%}, {coverage_90:.1%}; {warnings:.0f}; {fit_seconds:.0f}",
    )


if __name__ == "__main__":
    main()
