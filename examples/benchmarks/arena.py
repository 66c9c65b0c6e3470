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
from tables import Results, Split, error_of, fitted, parser, read_raw

from sksgld import SGLDClassifier, SGLDRegressor

LABELLED = {
    "TABICLV2 (default)": "TabICLv2",
    "TA-TABPFN-3 (default)": "TabPFN-3",
    "REALMLP_GPU (tuned + ensemble)": "RealMLP, tuned and ensembled",
    "CAT (tuned + ensemble)": "CatBoost, tuned and ensembled",
    "CAT (default)": "CatBoost",
    "RF (default)": "random forest",
}
LABELLED_BELOW = ["TabICLv2", "sksgld"]
SEEDS = range(3)


def metrics(folder: Path) -> dict[str, str]:
    return pd.read_csv(folder / "published.csv").groupby("table")["metric"].first().to_dict()


def load(folder: Path, table: str, split: int) -> Split:
    X, y, test = read_raw(folder, table, split)
    return Split(X[~test], y[~test], X[test], y[test])


def evaluate(split: Split, metric: str, **settings: Any) -> dict[str, Any]:
    kind = SGLDRegressor if metric == "rmse" else SGLDClassifier
    try:
        model, found = fitted(kind, split.X, split.y, **settings)
    except ValueError as error:
        return {"refused": str(error)}
    return found | {
        "error": error_of(model, split, metric),
        "rows": len(split.y),
    }


def warm_up() -> None:
    with warnings.catch_warnings(action="ignore"):
        SGLDRegressor(n_steps=100).fit([[0], [1], [2], [3]], [0, 1, 2, 4])


def shares(entries: pd.DataFrame, published: pd.DataFrame) -> list[float]:
    errors = dict(list(published.groupby("table")["error"]))
    return [np.mean(errors[row.table] > row.error) for row in entries.itertuples()]


def draw(ours: pd.DataFrame, published: pd.DataFrame, picture: Path) -> None:
    summary = {"share": "mean", "seconds": "median", "table": "count"}
    others = published.rename(columns={"fit_seconds": "seconds"}).groupby("method").agg(summary)
    others = others[others["table"] == ours["table"].nunique()]
    figure, ax = plt.subplots(figsize=(8.5, 4.8), layout="constrained")
    ax.scatter(others["seconds"], 100 * others["share"], 16, "0.7", label="published entries")
    points = {name: others.loc[method] for method, name in LABELLED.items()}
    own = {"sksgld": ours.agg(summary)}
    for name, point in (points | own).items():
        place = point["seconds"], 100 * point["share"]
        style = {"s": 200, "c": "C3", "marker": "*"} if name in own else {"s": 30, "c": "C0"}
        ax.scatter(*place, **style)
        offset = 0, -16 if name in LABELLED_BELOW else 8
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
    for table, metric in metrics(folder).items():
        fit, key = partial(evaluate, load(folder, table, 0), metric), {"table": table}
        for seed in SEEDS:
            results.measure(key | {"method": "sksgld", "seed": seed}, partial(fit, seed=seed))
    frame = pd.DataFrame(results.rows)
    frame["share"] = shares(frame, published)
    for method, rows in frame.groupby("method"):
        print(f"\n{method}")
        print(rows.groupby("table")[["rows", "error", "share", "seconds", "warnings"]].mean())
        print(rows.groupby("seed")["share"].mean())
    entries = pd.concat([frame, published]).groupby(["method", "table"])["share"].mean().unstack()
    print("\nMean shares\n", entries.loc[["sksgld", *LABELLED]].mean(axis=1))
    draw(frame, published, options.out / "share-against-time.png")


if __name__ == "__main__":
    main()
