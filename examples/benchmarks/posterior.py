"""Whether averages, slopes and totals are as uncertain as they should be, on simulated truths."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats
from tables import Results, fitted

from sksgld import SGLDClassifier, SGLDRegressor

SEEDS, SIZES, N_NEW = range(100, 105), (300, 3000, 30_000, 300_000), 3000
N_DATA_SETS, N_SUMMED = 100, 2000


class Truth(NamedTuple):
    """Given s = x0 + sin(2 x1): how y is drawn, and its mean and variance."""

    draw: Callable[[np.ndarray, np.random.Generator], np.ndarray]
    mean: Callable[[np.ndarray], np.ndarray]
    variance: Callable[[np.ndarray], np.ndarray]


def rate(s: np.ndarray) -> np.ndarray:
    return np.exp(0.5 + 0.4 * s)


def excess(s: np.ndarray) -> np.ndarray:
    """The mean of max(0, z + N), where z = s / 2 - 1."""
    z = s / 2 - 1
    return z * stats.norm.cdf(z) + stats.norm.pdf(z)


TRUTHS = {
    "smooth": Truth(lambda s, rng: rng.normal(s), lambda s: s, np.ones_like),
    "counts": Truth(lambda s, rng: rng.poisson(rate(s)), rate, rate),
    "mostly zeros": Truth(
        lambda s, rng: rng.normal(s / 2 - 1).clip(0),
        excess,
        lambda s: (s / 2 - 1 - excess(s)) * excess(s) + stats.norm.cdf(s / 2 - 1),
    ),
    "two classes": Truth(
        lambda s, rng: rng.random(len(s)) < special.expit(s),
        special.expit,
        lambda s: special.expit(s) * special.expit(-s),
    ),
}


def simulate(kind: str, n_rows: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    X = rng.normal(size=(n_rows, 3))
    signal = X[:, 0] + np.sin(2 * X[:, 1])
    return X, TRUTHS[kind].draw(signal, rng), signal


def fit(kind: str, n_rows: int, seed: int, settings: dict) -> tuple[Any, dict, np.random.Generator]:
    rng = np.random.default_rng([seed, n_rows])
    estimator = SGLDClassifier if kind == "two classes" else SGLDRegressor
    return *fitted(estimator, *simulate(kind, n_rows, rng)[:2], seed, **settings), rng


def mean_draws(model: Any, X: np.ndarray) -> np.ndarray:
    draws = model.predict_draws(X)
    return (draws[..., 1] if draws.ndim == 4 else draws).reshape(-1, len(X))


def widths(kind: str, n_rows: int, seed: int, settings: dict) -> dict[str, float]:
    """The right sd of the mean of a(x) m(x) is √(E[a² var(y | x)] / n), if m may be any curve."""
    model, report, rng = fit(kind, n_rows, seed, settings)
    X, _, signal = simulate(kind, N_NEW, rng)
    draws, truth, x = mean_draws(model, X), TRUTHS[kind], X[:, 0] - X[:, 0].mean()
    contrasts = {"average": np.ones(N_NEW), "subgroup": X[:, 1] > 0, "slope": x}
    ratios = {
        name: (draws @ a / N_NEW).std() / np.sqrt(np.mean(a**2 * truth.variance(signal)) / n_rows)
        for name, a in contrasts.items()
    }
    gaps = np.abs(draws.mean(0) - truth.mean(signal))
    band = np.mean(gaps < stats.norm.ppf(0.95) * draws.std(0))
    return ratios | {"RMSE": np.sqrt(np.mean(gaps**2)), "band": band} | report


def total(kind: str, n_rows: int, seed: int, settings: dict) -> dict[str, float]:
    model, _, rng = fit(kind, n_rows, seed, settings)
    X, y, _ = simulate(kind, N_SUMMED, rng)
    if kind == "two classes":
        chances = mean_draws(model, X).repeat(2, axis=0)
        totals = (rng.random(chances.shape) < chances).sum(1)
    else:
        totals = model.sample_y(X, 400).sum(0)
    low, high = np.quantile(totals, [0.05, 0.95], method="hazen")
    return {"covered": float(low <= y.sum() <= high), "width": float(high - low)}


def sums(kind: str, n_rows: int, seed: int, settings: dict) -> dict[str, float]:
    """Sample a table in parts, and the total of new levels, and the sum of two targets."""
    model, _, rng = fit(kind, n_rows, seed, settings)
    parts = np.split(simulate(kind, 10_000, rng)[0], 50)
    in_parts = sum(model.sample_y(part, 400).sum(0) for part in parts)
    found = {"parts": in_parts.std() / np.sqrt(10_000 + 10_000**2 / n_rows)}

    X, y, _ = simulate(kind, n_rows, rng)
    levels, effects = np.arange(n_rows) % 100, rng.normal(size=100)
    frame = pd.DataFrame(X).add_prefix("x").assign(level=[f"old {n}" for n in levels])
    model = fitted(SGLDRegressor, frame, y + stats.zscore(effects)[levels], seed, **settings)[0]
    totals = model.sample_y(frame[:200].assign(level=[f"new {n}" for n in range(200)]), 400).sum(0)
    # Each row's noise, each level's effect, and the error in the mean of the known levels.
    found["new levels"] = totals.std() / np.sqrt(200 + 200 + 200**2 / 100)

    X, _, signal = simulate(kind, 2 * n_rows, rng)
    Y = np.c_[signal, X[:, 2]] + rng.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], len(X))
    model = fitted(SGLDRegressor, X[:n_rows], Y[:n_rows], seed, **settings)[0]
    samples, total = model.sample_y(X[n_rows:], 400), Y[n_rows:].sum(1)
    low, high = np.quantile(samples.sum(2), [0.05, 0.95], axis=1, method="hazen")
    noise = (samples - samples.mean(1, keepdims=True)).reshape(-1, 2)
    covered = np.mean((low < total) & (total < high))
    return found | {"correlation": np.corrcoef(noise.T)[0, 1], "sums covered": covered}


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("parts", nargs="*", default=["widths", "sums", "totals"])
    arguments.add_argument("--backend", default="auto")
    arguments.add_argument("--largest", type=int, default=max(SIZES))
    arguments.add_argument("--out", type=Path, default=Path("benchmark-results"))
    options = arguments.parse_args()
    parts = {
        "widths": (widths, TRUTHS, SIZES, SEEDS),
        "sums": (sums, ["smooth"], [3000], SEEDS),
        "totals": (total, TRUTHS, [500], range(100, 100 + N_DATA_SETS)),
    }
    fit("smooth", 20, 0, {})  # Compile before anything is timed.
    for part in options.parts:
        results = Results(options.out, f"posterior-{part}-{options.backend}")
        measure, kinds, sizes, seeds = parts[part]
        for n_rows in (size for size in sizes if size <= options.largest):
            for kind in kinds:
                for seed in seeds:
                    task = partial(measure, kind, n_rows, seed, {"backend": options.backend})
                    results.measure({"kind": kind, "rows": n_rows, "seed": seed}, task)
        means = pd.DataFrame(results.rows).drop(columns="seed").groupby(["kind", "rows"]).mean()
        print(means.round(3).to_string())


if __name__ == "__main__":
    main()
