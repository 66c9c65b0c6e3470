"""Censored targets: eight published tables, and simulations whose truth is known."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot
from scipy import optimize, stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import concordance_index_censored, integrated_brier_score
from sksurv.util import Surv
from tables import Results, fitted, held_out_rows, parser, print_table, timed

from sksgld import SGLDRegressor, censored, plots

TABLES = ["veteran", "lung", "uis", "gbsg", "flchain", "support", "colrec", "nafld1"]
N_SPLITS, N_ROWS, N_NEW, N_BANDS = 5, 600, 2000, 100
PEERS: dict[str, Callable[[], Any]] = {
    "Cox": lambda: make_pipeline(StandardScaler(), CoxPHSurvivalAnalysis(alpha=1e-3)),
    "forest": lambda: RandomSurvivalForest(100, min_samples_leaf=15, n_jobs=-1, random_state=0),
}


def read(data: Path, table: str, split: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    X = pd.read_csv(data / f"survival/{table}.csv")
    y = Surv.from_arrays(X.pop("status") == 1, X.pop("time"))
    return X, y, X.index.isin(held_out_rows(data / "survival", table, split))


def published_table(data: Path, table: str, split: int, method: str) -> dict[str, float]:
    """The Brier score is integrated over the middle 80% of the test rows' times."""
    X, y, test = read(data, table, split)
    times = np.linspace(*np.quantile(y["time"][test], [0.1, 0.9]), 25, endpoint=False)
    if method == "sksgld":
        model, found = fitted(SGLDRegressor, X[~test], y[~test], split)
        dist, found["concordance"] = model.predict_dist(X[test]), model.score(X[test], y[test])
        curves = np.transpose([dist.sf(time) for time in times])
    else:
        numbers = pd.get_dummies(X, drop_first=True, dtype=float)
        model, seconds = timed(PEERS[method]().fit, numbers[~test], y[~test])
        risks = model.predict(numbers[test])
        own = concordance_index_censored(y["event"][test], y["time"][test], risks)[0]
        found = {"seconds": seconds, "concordance": own}
        curves = np.array(
            [curve(times) for curve in model.predict_survival_function(numbers[test])]
        )
    # The chance of being censored comes from all rows, so that it covers every test time.
    return found | {"Brier": integrated_brier_score(y, y[test], curves, times)}


def _risk(X: np.ndarray) -> np.ndarray:
    return 0.5 * X[:, :1] + 0.4 * np.sin(2 * X[:, 1:2])


#: Each maps rows to their true distributions, as a column.
TRUTHS: dict[str, Callable[[np.ndarray], Any]] = {
    "Weibull": lambda X: stats.weibull_min(1.5, scale=np.exp(_risk(X))),
    "log-normal": lambda X: stats.lognorm(0.8, scale=np.exp(_risk(X))),
    "crossing": lambda X: stats.weibull_min(
        np.where(X[:, 2:3] > 0, 3, 0.8), scale=np.exp(_risk(X))
    ),
    "normal": lambda X: stats.norm(1 + _risk(X), 0.8),
}


def hide(values: np.ndarray, share: float, limit: bool, rng: np.random.Generator) -> np.ndarray:
    """Hide a share of the values: under one limit, or by follow-ups that are uniform."""
    if limit:
        least = np.quantile(values, share)
        return censored(np.where(values < least, -np.inf, values), np.maximum(values, least))
    watched = rng.random(len(values))
    watched *= optimize.brentq(lambda end: np.mean(values > end * watched) - share, 1e-3, 1e3)
    return censored(np.minimum(values, watched), np.where(values > watched, np.inf, values))


def simulation(truth: str, share: float, limit: bool, seed: int) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    X, new = rng.normal(size=(N_ROWS, 5)), rng.normal(size=(N_NEW, 5))
    values, truths = (TRUTHS[truth](rows).rvs(random_state=rng)[:, 0] for rows in (X, new))
    model, found = fitted(SGLDRegressor, X, y := hide(values, share, limit, rng), seed)
    seen = values[y["lower"] == y["upper"]]
    # Past the follow-up, all that is asked is whether the interval reaches that far.
    last = np.inf if limit else y["lower"].max()
    (low, high), truths = model.predict_interval(new).T.clip(max=last), truths.clip(max=last)
    times, covered = np.linspace(*np.quantile(seen, [0.05, 0.95]), 10), []
    for rows in np.split(new[:N_BANDS], N_BANDS // 10):
        display = plots.SurvivalDisplay.from_estimator(model, rows, times=times)
        curves, true = display.curves, TRUTHS[truth](rows).sf(times).ravel()
        covered.append(np.mean((curves["lower"] <= true) & (true <= curves["upper"])))
        pyplot.close(display.figure_)
    return found | {
        "interval": np.mean((low <= truths) & (truths <= high)),
        "band": np.mean(covered),
    }


def compare_with_published(data: Path, rows: pd.DataFrame) -> None:
    others = pd.read_csv(data / "survival/published.csv")
    others = others[others["tune_measure"].str.contains("harrell_c")]
    others = others.merge(
        rows.assign(task_id=rows["table"], iteration=rows["split"] + 1)[["task_id", "iteration"]]
    )
    means = others.pivot_table("harrell_c", "learner_id", "task_id")
    means.loc["sksgld"] = rows.groupby("table")["concordance"].mean()
    summary = means.assign(mean=means.mean(axis=1), rank=means.rank(ascending=False).mean(axis=1))
    print(summary.sort_values("rank").round(3).to_string())


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--only", nargs="+", default=[*TABLES, *TRUTHS])
    arguments.add_argument("--methods", nargs="+", default=["sksgld", *PEERS])
    arguments.add_argument("--first", type=int, default=0, help="the first split, and seed")
    asked = arguments.parse_args()
    warnings.filterwarnings("ignore", ".*last follow-up")
    tables, splits = Results(asked.out, "survival"), range(asked.first, asked.first + N_SPLITS)
    for table in (name for name in TABLES if name in asked.only):
        count = len((asked.data / f"survival/{table}.test_rows.txt").read_text().splitlines())
        for split in (split for split in splits if split < count):
            for method in asked.methods:
                key = {"table": table, "split": split, "method": method}
                tables.measure(key, partial(published_table, asked.data, *key.values()))
    simulations = Results(asked.out, "censoring")
    cases = [(truth, share, False) for truth in list(TRUTHS)[:3] for share in (0.3, 0.7)]
    for case in [*cases, ("log-normal", 0.4, True), ("normal", 0.4, True)]:
        for seed in splits if case[0] in asked.only else ():
            key = dict(zip(["truth", "share", "limit", "seed"], [*case, seed], strict=True))
            simulations.measure(key, partial(simulation, *key.values()))
    if tables.rows:
        rows = pd.DataFrame(tables.rows)
        print_table(
            "Concordance, Brier score, seconds",
            rows,
            "{concordance:.3f}, {Brier:.4f}, {seconds:.1f}",
        )
        print(f"Fits that warned: {rows['warnings'].gt(0).sum()}")
        compare_with_published(asked.data, rows[rows["method"] == "sksgld"])
    if simulations.rows:
        groups = pd.DataFrame(simulations.rows).groupby(["limit", "truth", "share"])
        print(
            groups[["interval", "band", "warnings"]]
            .agg(["mean", "min", "max"])
            .round(3)
            .to_string()
        )


if __name__ == "__main__":
    main()
