"""Forecasts of real series and panels: rows, totals by period, and totals by group.

Run it once for each method. `released` is sksgld from the checkout on PYTHONPATH. The peers need
the packages statsmodels, lightgbm and mapie.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import series
from series import Series
from tables import Results, parser, timed

import sksgld

TAIL, PATHS, MAX_SEASON, MAX_PAST = 0.05, 1000, 24, 1000
VIEWS = ("rows", "periods", "groups")
#: The later rows' means, and for each view its (total, 2) intervals.
Forecast = tuple[np.ndarray, list[np.ndarray]]


def labels(table: Series) -> list[np.ndarray]:
    return [np.arange(table.later.sum()), table.periods, table.groups]


def sums(values: np.ndarray, by: np.ndarray) -> np.ndarray:
    return pd.DataFrame(values).groupby(by, dropna=False).sum().to_numpy()


def of_paths(table: Series, mean: np.ndarray, paths: np.ndarray) -> Forecast:
    return mean, [np.quantile(sums(paths, by), [TAIL, 1 - TAIL], axis=1).T for by in labels(table)]


def ours(table: Series, seed: int) -> Forecast:
    X, y, _, _, later = table
    model, X = sksgld.SGLDRegressor(random_state=seed).fit(X[~later], y[~later]), X[later]
    totals = [sksgld.predict_total(model, X, by=by).to_numpy()[:, 1:] for by in labels(table)[1:]]
    return model.predict(X), [model.predict_interval(X), *totals]


def by_series(forecast: Callable[..., Any], table: Series, seed: int) -> Forecast:
    """Forecast each group's mean at each time. Its rows scatter around that as they did."""
    X, y, time, group, later = table
    rng, times = np.random.default_rng(seed), np.unique(X[time])
    days = np.median(np.diff(times)) / np.timedelta64(1, "D") if times.dtype.kind == "M" else 365
    season = round((1 if days < 1 else 7 if days < 7 else 365) / days)
    frame = pd.DataFrame({"y": y, "step": times.searchsorted(X[time]), "later": later})
    # A panel with one row for each time and each combination of its text columns.
    text = X.columns[[X[name].dtype.kind == "O" for name in X]].tolist()
    keys = [group] * bool(group) if X.duplicated([time, *text]).any() else text
    mean, paths = np.full(len(y), y[~later].mean()), rng.choice(y[~later], (len(y), PATHS))
    for _, rows in frame.groupby([X[name] for name in keys] or 0 * y, dropna=False):
        past, future = rows[~rows["later"]], rows[rows["later"]]
        means = past.groupby("step")["y"].mean()
        if len(future) and len(means):
            values = means.reindex(range(means.index[0], means.index[-1] + 1)).interpolate()
            ahead, values = future["step"].to_numpy() - means.index[-1], values[-MAX_PAST:]
            own = season if 1 < season <= min(MAX_SEASON, len(values) / 3) else 0
            center, sampled = forecast(values.to_numpy(), own, ahead.max(), rng)
            scatter = rng.choice(past["y"] - means[past["step"]].to_numpy(), (len(future), PATHS))
            mean[future.index], paths[future.index] = (
                center[ahead - 1],
                sampled[ahead - 1] + scatter,
            )
    return of_paths(table, mean[later], paths[later])


def last_value(values: np.ndarray, season: int, steps: int, rng: Any) -> Any:
    scale = np.sqrt(np.mean(np.diff(values) ** 2)) if len(values) > 1 else 0
    return np.full(steps, values[-1]), values[-1] + rng.normal(0, scale, (steps, PATHS)).cumsum(0)


def best_of(models: Callable[..., list], values: np.ndarray, season: int, *more: Any) -> Any:
    """Simulate from the model with the least AICc."""
    (steps, rng), unit = more, values.std()
    if len(values) < 5 or not unit:
        return last_value(values, season, *more)
    best = min(models(pd.Series(values / unit), season), key=lambda fit: fit.aicc)
    steps = int(steps)
    paths = np.asarray(best.simulate(steps, anchor="end", repetitions=PATHS, rng=rng))
    return unit * np.asarray(best.forecast(steps)), unit * paths.reshape(steps, PATHS)


def ets(values: pd.Series, season: int) -> list:
    from statsmodels.tsa.exponential_smoothing.ets import ETSModel

    kinds = ["add", "mul"] if values.min() > 0 else ["add"]
    trends = [(None, False), ("add", False), ("add", True)][: 1 if len(values) < 8 else 3]
    return [
        ETSModel(values, kind, *trend, kind if own else None, own or None).fit(disp=False)
        for kind in kinds
        for trend in trends
        for own in {0, season}
    ]


def arima(values: pd.Series, season: int) -> list:
    """The strength of the season and a KPSS test choose the differences (Hyndman & Khandakar)."""
    from statsmodels.tsa.api import SARIMAX, STL, kpss

    yearly, left = (0, 0, 0, 0), values
    if season:
        parts = STL(values, season).fit()
        strong = parts.resid.var() < 0.36 * (parts.resid + parts.seasonal).var()
        yearly = (0, 1, 1, season) if strong else (1, 0, 0, season)
        left = values.diff(season).dropna() if strong else values
    d = int(kpss(left, nlags=int(3 * len(left) ** 0.5 / 13))[1] < 0.05)
    orders = [(0, 0), (1, 0), (0, 1), (1, 1), (2, 1)][: 3 if len(values) < 20 else 5]
    trends = [["c"], ["n", "c"], ["n"]][d + yearly[1]]
    return [
        SARIMAX(values, order=(p, d, q), seasonal_order=yearly, trend=trend).fit(disp=False)
        for p, q in orders
        for trend in trends
    ]


def lightgbm(table: Series, seed: int) -> Forecast:
    """MAPIE calibrates on the last fifth of the past. A total takes such errors independently."""
    from lightgbm import LGBMRegressor
    from mapie.regression import SplitConformalRegressor

    X, y, time, _, later = table
    if X[time].dtype.kind == "M":
        parts = {name: getattr(X[time].dt, name) for name in ("hour", "dayofweek", "dayofyear")}
        X = X.assign(**parts, **{time: X[time].astype("int64")})
    X = X.astype({name: "category" for name in X if X[name].dtype.kind == "O"})
    early = (X[time] <= X[time][~later].quantile(0.8, "lower")).to_numpy()
    early = early if (~early & ~later).sum() > 10 else early & (early.cumsum() < early.sum() - 10)
    held, least = ~early & ~later, int(np.clip(early.sum() / 20, 2, 20))
    fit = partial(LGBMRegressor, min_child_samples=least, random_state=seed, verbose=-1)
    first, mean = fit().fit(X[early], y[early]), fit().fit(X[~later], y[~later]).predict(X[later])
    conformal = SplitConformalRegressor(first, 1 - 2 * TAIL).conformalize(X[held], y[held])
    center, ends = conformal.predict_interval(X[later])
    errors = y[held] - first.predict(X[held])
    errors = np.random.default_rng(seed).choice(np.r_[errors, -errors], (len(mean), PATHS))
    totals = of_paths(table, mean, mean[:, None] + errors)[1][1:]
    return mean, [ends[..., 0] + (mean - center)[:, None], *totals]


METHODS = {
    "sksgld": ours,
    "released": ours,
    "last value": partial(by_series, last_value),
    "ETS": partial(by_series, partial(best_of, ets)),
    "ARIMA": partial(by_series, partial(best_of, arima)),
    "LightGBM": lightgbm,
}


def scores(method: str, table: Series, seed: int) -> dict[str, float]:
    (mean, intervals), seconds = timed(METHODS[method], table, seed)
    y = table.y[table.later]
    found = {"seconds": seconds, "rmse": np.sqrt(np.mean((y - mean) ** 2))}
    for view, by, (lower, upper) in zip(
        VIEWS, labels(table), map(np.transpose, intervals), strict=True
    ):
        true = sums(y, by)[:, 0]
        missed = np.maximum(lower - true, true - upper).clip(0)
        found |= {
            view: np.mean(upper - lower + missed / TAIL),
            f"{view} covered": np.mean(missed == 0),
        }
    return found


def report(rows: pd.DataFrame) -> None:
    """Print mean coverages, and geometric means of the scores over those of sksgld."""
    means = rows.groupby(["method", "table"]).mean(numeric_only=True)
    ratios = np.log(means[["rmse", *VIEWS]]).sub(np.log(means.loc["sksgld", ["rmse", *VIEWS]]))
    covered = means.filter(like="covered").groupby("method").mean()
    print(np.exp(ratios.groupby("method").mean()).join(covered).round(3).to_string())
    print(np.exp(ratios["rmse"]).unstack("method").round(2).to_string())


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--methods", nargs="+", choices=METHODS, default=["sksgld"])
    options.add_argument("--roles", nargs="+", default=["given", "report"])
    options.add_argument("--seeds", type=int, default=3, help="of sksgld; the peers get one")
    options.add_argument("--gap", action="store_true", help="hold out the middle fifth; no peers")
    args = options.parse_args()
    results = Results(args.out, "gaps" if args.gap else "forecasts")
    warnings.simplefilter("ignore")
    for role in args.roles:
        for name in series.names(args.data, role):
            table = series.load(args.data, name, 2 if args.gap else 4)
            for method in args.methods:
                for seed in range(args.seeds if METHODS[method] is ours else 1):
                    key = {"role": role, "table": name, "method": method, "seed": seed}
                    results.measure(key, partial(scores, method, table, seed))
    for role, rows in pd.DataFrame(results.rows).groupby("role"):
        if role in args.roles and "sksgld" in set(rows["method"]):
            print(f"\n{role}")
            report(rows)


if __name__ == "__main__":
    main()
