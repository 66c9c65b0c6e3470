"""The defaults on 23 raw tables of TabArena, ranked among its published entries.

Each fit has all cores. A table's share is the fraction of its entries with a higher error, and a
table that is refused has a share of 0.
"""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from tables import Results, fitted, parser, read_raw

from sksgld import SGLDClassifier, SGLDRegressor

# These tables had no part in choosing the defaults.
NEW = [
    "anneal",
    "coil2000",
    "ecommerce_shipping",
    "food_delivery",
    "hazelnut",
    "hr_analytics",
    "miami_housing",
    "naticusdroid",
    "protein",
    "seismic_bumps",
    "vehicle_coupon",
]
# Many of these tables' test rows repeat a training row.
WITH_COPIES = ["marketing_campaign", "maternal_health", "wine_quality"]
LABELLED = {
    "TABICLV2 (default)": "TabICLv2",
    "TA-TABPFN-3 (default)": "TabPFN-3",
    "REALMLP_GPU (tuned + ensemble)": "RealMLP, tuned and ensembled",
    "CAT (tuned + ensemble)": "CatBoost, tuned and ensembled",
    "CAT (default)": "CatBoost",
    "RF (default)": "random forest",
}


def evaluate(folder: Path, table: str, metric: str, split: int, **settings: Any) -> dict[str, Any]:
    X, y, test = read_raw(folder, table, split)
    kind = SGLDRegressor if metric == "rmse" else SGLDClassifier
    try:
        model, found = fitted(kind, X[~test], y[~test], **settings)
    except ValueError as error:
        return {"refused": str(error)}
    if metric == "rmse":
        error = root_mean_squared_error(y[test], model.predict(X[test]))
    elif metric == "1-auc":
        error = 1 - roc_auc_score(y[test], model.predict_proba(X[test])[:, 1])
    else:
        error = log_loss(y[test], model.predict_proba(X[test]))
    return found | {"error": error, "rows": int(sum(~test))}


def warm_up() -> None:
    with warnings.catch_warnings(action="ignore"):
        SGLDRegressor(n_steps=100).fit([[0], [1], [2], [3]], [0, 1, 2, 4])


def shares(entries: pd.DataFrame, published: pd.DataFrame) -> list[float]:
    errors = dict(list(published.groupby("table")["error"]))
    return [np.mean(errors[row.table] > row.error) for row in entries.itertuples()]


def draw(ours: pd.DataFrame, published: pd.DataFrame, picture: Path) -> None:
    summary = {"share": "mean", "seconds": "median", "table": "count"}
    others = published.rename(columns={"fit_seconds": "seconds"}).groupby("method").agg(summary)
    others = others[others["table"] == len(ours)]
    figure, ax = plt.subplots(figsize=(8.5, 4.8), layout="constrained")
    ax.scatter(others["seconds"], 100 * others["share"], 16, "0.7", label="published entries")
    points = {name: others.loc[method] for method, name in LABELLED.items()}
    for name, point in (points | {"sksgld": ours.agg(summary)}).items():
        place = point["seconds"], 100 * point["share"]
        style = {"s": 200, "c": "C3", "marker": "*"} if name == "sksgld" else {"s": 30, "c": "C0"}
        ax.scatter(*place, **style)
        offset = 0, -14 if name == "TabICLv2" else 8  # It lies beside TabPFN-3.
        ax.annotate(name, place, offset, textcoords="offset points", ha="center", fontsize=9)
    ax.set(xscale="log", ylim=(0, 100), ylabel="Mean share of entries beaten (%)")
    ax.set_xlabel("Median fit time (s): sksgld on 2 cores, the others on TabArena's hardware")
    ax.legend(loc="lower right")
    figure.savefig(picture, dpi=100)


def main() -> None:
    options = parser(__doc__).parse_args()
    folder, results = options.data / "arena", Results(options.out, "arena")
    published = pd.read_csv(folder / "published.csv")
    published["share"] = shares(published, published)
    warm_up()
    for table, metric in published.groupby("table")["metric"].first().items():
        task = folder, table, metric, 0
        methods = {"sksgld": partial(evaluate, *task)}
        if table in WITH_COPIES:
            methods["copies"] = partial(evaluate, *task, weighting="copies")
        for method, compute in methods.items():
            results.measure({"method": method, "table": table}, compute)
    frame = pd.DataFrame(results.rows)
    frame["share"] = shares(frame, published)
    for method, rows in frame.groupby("method"):
        print(f"\n{method}")
        print(rows[["table", "rows", "error", "share", "seconds", "warnings"]].to_string())
    entries = pd.concat([frame, published]).groupby(["method", "table"])["share"].mean().unstack()
    entries = entries.loc[["sksgld", *LABELLED]]
    groups = {"all": entries, "new": entries[NEW], "the others": entries.drop(columns=NEW)}
    print(
        "\nMean shares\n", pd.DataFrame({name: part.mean(axis=1) for name, part in groups.items()})
    )
    draw(frame[frame["method"] == "sksgld"], published, options.out / "share-against-time.png")


if __name__ == "__main__":
    main()
