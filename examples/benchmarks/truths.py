"""The defaults where the truth is known: noise, a sparse line, a logistic model, and bands."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats
from sklearn.linear_model import LassoCV, LogisticRegression
from tables import Results

from sksgld import SGLDClassifier, SGLDRegressor

FUNCTIONS = {
    "Friedman": lambda x: (
        10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
    ),
    "wave": lambda x: 2 * np.sin(6 * x[0]) + 4 * x[1] * x[2],
    "line": lambda x: 3 * x[0] + 2 * x[1] - x[2],
    "step": lambda x: 2 * (x[0] > 0.5) + 3 * np.abs(x[1] - 0.4),
}
SEEDS, N_LOGISTIC_TRUTHS = range(10, 15), 6


def noise(rng: np.random.Generator) -> dict[str, float]:
    model = SGLDRegressor(random_state=0).fit(rng.normal(size=(300, 100)), rng.normal(size=300))
    uq = model.predict_uq(rng.normal(size=(1000, 100)))
    return {"epistemic": uq.epistemic_var.mean(), "noise": uq.aleatoric_var.mean()}


def sparse(rng: np.random.Generator) -> dict[str, float]:
    X = rng.normal(size=(1100, 1000))
    y = X[:, :5].sum(1) + rng.normal(size=len(X))
    models = {"R2": SGLDRegressor(random_state=0), "lasso's R2": LassoCV(max_iter=5000)}
    return {name: m.fit(X[:100], y[:100]).score(X[100:], y[100:]) for name, m in models.items()}


def logistic(
    n_rows: int, n_columns: int, slope_std: float, rng: np.random.Generator
) -> dict[str, float]:
    """Return by how much the log loss is above the truth's, as a mean over several truths."""
    excess = []
    for _ in range(N_LOGISTIC_TRUTHS):
        X = rng.normal(size=(n_rows + 5000, n_columns))
        p = special.expit(X @ rng.normal(0, slope_std, n_columns))
        y, truth = rng.random(n_rows) < p[:n_rows], np.c_[1 - p, p][n_rows:]
        models = SGLDClassifier(random_state=0), LogisticRegression()
        fits = [model.fit(X[:n_rows], y).predict_proba(X[n_rows:]) for model in models]
        excess.append([special.rel_entr(truth, fit).sum(1).mean() for fit in fits])
    return dict(zip(["excess", "logistic regression's"], np.mean(excess, axis=0), strict=True))


def band(
    function: Callable, n_rows: int, n_useless: int, rng: np.random.Generator
) -> dict[str, float]:
    X = rng.random((n_rows + 1000, 5 + n_useless))
    seen, truth = np.split(function(X.T), [n_rows])
    model = SGLDRegressor(random_state=0).fit(X[:n_rows], seen + rng.normal(size=n_rows))
    uq = model.predict_uq(X[n_rows:])
    gaps, reach = np.abs(uq.mean - truth), stats.norm.ppf(0.95) * np.sqrt(uq.epistemic_var)
    return {"coverage": np.mean(gaps < reach), "RMSE": np.sqrt(np.mean(gaps**2))}


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--out", type=Path, default=Path("benchmark-results"))
    results = Results(arguments.parse_args().out, "truths")
    tasks = {
        "noise": noise,
        "sparse": sparse,
        "logistic, 130 rows, weak": partial(logistic, 130, 6, 0.4),
        "logistic, 130 rows": partial(logistic, 130, 6, 1),
        "logistic, 300 rows": partial(logistic, 300, 5, 1),
    } | {
        f"{name}, {n_rows} rows, {count} useless": partial(band, function, n_rows, count)
        for n_rows, count in [(500, 0), (500, 100), (10_000, 0)]
        for name, function in FUNCTIONS.items()
    }
    for name, task in tasks.items():
        for seed in SEEDS:
            results.measure(
                {"task": name, "seed": seed}, partial(task, np.random.default_rng(seed))
            )
    figures = pd.DataFrame(results.rows).melt(["task", "seed"]).dropna()
    groups = figures.groupby(["task", "variable"], sort=False)["value"]
    print(groups.agg(["mean", "min", "max"]).round(3).to_string())


if __name__ == "__main__":
    main()
