"""Claim counts over unequal periods (beMTPL97), against a GLM and LightGBM with an offset."""

from functools import partial
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import mean_poisson_deviance
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer, StandardScaler
from tables import Results, Split, fitted, parser, timed

from sksgld import SGLDRegressor, predict_total


def null(split: Split, _: int) -> np.ndarray:
    return split.y.sum() / split.X["exposure"].sum() * split.X_test["exposure"]


def glm(numbers: Any, split: Split, _: int) -> np.ndarray:
    """A rate weighted by its exposure has the likelihood of a count with an offset."""
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")), remainder=OneHotEncoder()
    )
    model = make_pipeline(columns, PoissonRegressor(alpha=1e-5, solver="newton-cholesky"))
    years = split.X["exposure"]
    model.fit(
        split.X.drop(columns="exposure"), split.y / years, poissonregressor__sample_weight=years
    )
    return model.predict(split.X_test.drop(columns="exposure")) * split.X_test["exposure"]


def boosted(split: Split, seed: int) -> np.ndarray:
    """The best of three sizes of tree, each stopped early on a fifth of the training rows."""
    rate, X = split.y.sum() / split.X["exposure"].sum(), split.X.drop(columns="exposure")
    held = np.random.default_rng(seed).random(len(X)) < 0.2
    offsets = np.log(rate * split.X["exposure"])
    train, check = (
        lightgbm.Dataset(X[r], split.y[r], init_score=offsets[r]) for r in (~held, held)
    )
    common = {"objective": "poisson", "learning_rate": 0.03, "verbose": -1, "seed": seed}
    tried = []
    for leaves in (4, 8, 31):
        settings = common | {"num_leaves": leaves, "min_data_in_leaf": 200, "feature_fraction": 0.7}
        stop = lightgbm.early_stopping(100, verbose=False)
        model = lightgbm.train(settings, train, 5000, [check], callbacks=[stop])
        tried.append((model.best_score["valid_0"]["poisson"], model.best_iteration, settings))
    _, rounds, settings = min(tried, key=lambda found: found[0])
    model = lightgbm.train(settings, lightgbm.Dataset(X, split.y, init_score=offsets), rounds)
    return model.predict(split.X_test.drop(columns="exposure")) * rate * split.X_test["exposure"]


PEERS = {
    "one rate": null,
    "GLM": partial(glm, StandardScaler()),
    "GLM with splines": partial(glm, SplineTransformer(6, knots="quantile")),
    "LightGBM": boosted,
}


def peer(name: str, split: Split, seed: int) -> dict[str, float]:
    means, seconds = timed(PEERS[name], split, seed)
    return {"deviance": 100 * mean_poisson_deviance(split.y_test, means), "seconds": seconds}


def ours(split: Split, seed: int) -> dict[str, float]:
    model, found = fitted(SGLDRegressor, split.X, split.y, seed, exposure="exposure")
    X, y = split.X_test, pd.Series(split.y_test, split.X_test.index)
    found["deviance"] = 100 * mean_poisson_deviance(y, model.predict(X))
    found["training total"] = model.predict(split.X).sum() / split.y.sum()
    one_day = model.predict(X.assign(exposure=1 / 365)) / model.predict(X.assign(exposure=1))
    found["a day in 365ths"] = 365 * one_day.mean()
    for name, by in {
        "age": X["ageph"],
        "bonus-malus": X["bm"],
        "region": (X["lat"] // 0.25 * 100 + X["long"] // 0.5),
        "exposure": np.ceil(X["exposure"] * 12),
    }.items():
        totals, truth = predict_total(model, X, by=by), y.groupby(by).sum()
        large = totals["estimate"] >= 10  # Few claims have few values, so an interval holds more.
        found[f"{name}: groups"] = int(large.sum())
        found[f"{name}: covered"] = truth.between(totals["lower"], totals["upper"])[large].mean()
    return found


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    asked = arguments.parse_args()
    results, X = Results(asked.out, "claims"), pd.read_csv(asked.data / "effects/bemtpl97.csv")
    y = X.pop("target").to_numpy()
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    for seed in asked.seeds:
        test = np.random.default_rng(seed).permutation(len(y)) < len(y) // 10
        split = Split(X[~test], y[~test], X[test], y[test])
        results.measure({"method": "sksgld", "seed": seed}, partial(ours, split, seed))
        for name in PEERS:
            results.measure({"method": name, "seed": seed}, partial(peer, name, split, seed))
    rows = pd.DataFrame(results.rows)
    print(rows.pivot(index="method", columns="seed", values="deviance").round(3).to_string())
    print(rows.groupby("method").mean().T.round(3).to_string())


if __name__ == "__main__":
    main()
