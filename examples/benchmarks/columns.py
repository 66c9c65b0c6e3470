"""Many levels, new levels and dates: the defaults on raw frames."""

import pickle
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import root_mean_squared_error
from tables import Results, fitted, parser, read_raw, watched

from sksgld import SGLDClassifier, SGLDRegressor, metrics

# Levels, training rows, and the standard deviations of the levels' effects and of the noise.
GROUPS = [(10, 1000, 1, 0.5), (60, 1200, 1, 0.5), (300, 1500, 1, 0.5), (200, 4000, 2, 0.3)]


def intervals(model: SGLDRegressor, X: pd.DataFrame, y: np.ndarray, name: str) -> dict[str, float]:
    """Coverage is read from randomised PIT values, so that whole-number ends do not add to it."""
    dist = model.predict_dist(X)
    return {
        f"{name} coverage": np.mean(np.abs(metrics.pit_values(y, dist) - 0.5) <= 0.45),
        f"{name} width": np.diff(dist.interval(0.9)).mean(),
    }


def forecast(data: Path) -> dict[str, float]:
    X, y, _ = read_raw(data / "shapes", "bike_sharing")
    future, months = (X["dteday"] >= "2012-10").to_numpy(), X["dteday"].str[:7].to_numpy()
    model, found = fitted(SGLDRegressor, X[~future], y[~future])
    for month in np.unique(months[future]):
        found |= intervals(model, X[months == month], y[months == month], month)
    rmse = root_mean_squared_error(y[future], model.predict(X[future])) / y[~future].std()
    return found | intervals(model, X[future], y[future], "all") | {"rmse": rmse}


def diamonds(data: Path, clarity: str) -> dict[str, float]:
    """The last figures give the held-out stones the next clarity, for a width to compare with."""
    X, y, test = read_raw(data / "arena", "diamonds")
    new = (X["clarity"] == clarity).to_numpy()
    model, found = fitted(SGLDRegressor, X[~test & ~new], y[~test & ~new])
    found |= intervals(model, X[test & ~new], y[test & ~new], "known")
    X, y = X[test & new], y[test & new]
    return (
        found
        | intervals(model, X, y, "new")
        | intervals(model, X.assign(clarity="SI2"), y, "as SI2")
    )


def grouped_rows(
    effects: np.ndarray, n_rows: int, noise: float, rng: np.random.Generator, prefix: str = "town"
) -> tuple[pd.DataFrame, np.ndarray]:
    towns, X = rng.integers(len(effects), size=n_rows), pd.DataFrame(rng.normal(size=(n_rows, 2)))
    y = np.sin(2 * X[0]) + X[1] / 2 + effects[towns] + rng.normal(0, noise, n_rows)
    X[2] = prefix + pd.Series(towns).astype(str)
    X[3] = "kind" + pd.Series(rng.integers(50, size=n_rows)).astype(str)
    return X, y.to_numpy()


def groups(n_levels: int, n_rows: int, spread: float, noise: float) -> dict[str, float]:
    """Means over five seeds. The last column is a useless category of 50 levels."""

    def once(seed: int) -> dict[str, float]:
        rng = np.random.default_rng(seed)
        effects, others = rng.normal(0, spread, n_levels), rng.normal(0, spread, 5000)
        X, y = grouped_rows(effects, n_rows, noise, rng)
        model, found = fitted(SGLDRegressor, X, y, seed)
        known = grouped_rows(effects, 2000, noise, rng)
        new = grouped_rows(others, 2000, noise, rng, "new")
        found |= intervals(model, *known, "known") | intervals(model, *new, "new")
        classifier = fitted(SGLDClassifier, X, y > 0, seed)[0]
        for name, rows in (("known", known[0]), ("new", new[0])):
            found[f"{name} information"] = classifier.predict_uq(rows).mutual_information.mean()
        return found | {"useless importance": model.feature_importances_[3]}

    with warnings.catch_warnings(action="ignore"):  # That all of ten levels were replaced.
        runs = pd.DataFrame(map(once, range(5)))
    return runs.mean().to_dict() | {"new coverages": runs["new coverage"].tolist()}


def many_levels(n_levels: int, n_rows: int) -> dict[str, float]:
    rng = np.random.default_rng(0)
    effects = rng.normal(size=n_levels)
    (X, y), (X_test, y_test) = (grouped_rows(effects, n, 0.5, rng) for n in (n_rows, 10_000))
    (model, found), memory = watched(fitted, SGLDRegressor, X, y)
    found |= memory | intervals(model, X_test, y_test, "known")
    found |= {"rmse": root_mean_squared_error(y_test, model.predict(X_test))}
    found |= intervals(model, *grouped_rows(rng.normal(size=5000), 10_000, 0.5, rng, "new"), "new")
    return found | {"steps": model.n_steps_, "saved_mb": len(pickle.dumps(model)) / 1e6}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--only", default="", help="run the tasks whose names contain this")
    options = arguments.parse_args()
    data, results = options.data, Results(options.out, "columns")
    tasks = {
        "forecast": partial(forecast, data),
        **{f"diamonds, {name}": partial(diamonds, data, name) for name in ("SI1", "I1")},
        **{f"groups {sizes}": partial(groups, *sizes) for sizes in GROUPS},
        "100,000 levels": partial(many_levels, 100_000, 1_000_000),
    }
    for name, task in tasks.items():
        if options.only in name:
            results.measure({"task": name}, task)


if __name__ == "__main__":
    main()
