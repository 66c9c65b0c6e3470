"""Ends, scales, far values, blanks and calendars: the defaults where they must guess."""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.compose import TransformedTargetRegressor
from sklearn.metrics import mean_poisson_deviance, root_mean_squared_error
from tables import Results, fitted, parser

import sksgld
from sksgld import SGLDRegressor

SEEDS = range(5)
COUNTY_COLUMNS = ["density", "popul", "perc1019", "perc2029", "percblack", "percmale"]
COUNTY_COLUMNS += ["rpcincmaint", "rpcpersinc", "rpcunemins", "year"]
Figures = dict[str, float]


def fit(X, y, seed: int, **settings) -> SGLDRegressor:
    return fitted(SGLDRegressor, X, y, seed, **settings)[0]


def coverage(model: SGLDRegressor, X, y) -> float:
    low, high = model.predict_interval(X).T
    return float(np.mean((low <= y) & (y <= high)))


def against_logarithm(X, y, n_rows: int, seed: int) -> Figures:
    model = fit(X[:n_rows], y[:n_rows], seed)
    logged = TransformedTargetRegressor(
        SGLDRegressor(random_state=seed), func=np.log, inverse_func=np.exp
    )
    logged.fit(X[:n_rows], y[:n_rows])
    ours, theirs = (sksgld.predict_dist(m, X[n_rows:]) for m in (model, logged))
    return {
        "CRPS ratio": ours.crps(y[n_rows:]).mean() / theirs.crps(y[n_rows:]).mean(),
        "mean ratio": model.predict(X[:n_rows]).mean() / y[:n_rows].mean(),
        "P(0)": ours.cdf(0).mean(),
    }


def ends(seed: int) -> Figures:
    t, noise = np.arange(316.0)[:, None], 0.3 * np.random.default_rng(seed).normal(size=316)
    rising, falling = (
        fit(t, np.round(10 + t[:, 0] / 40 + noise), seed),
        fit(t, 10 - t[:, 0] / 40 + noise, seed),
    )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        falling.predict([[480]])
    found = {"at 399": rising.predict([[399]])[0], "covered": coverage(rising, [[399]], 20)}
    return found | {"floor warned": len(caught)}


def log_normal(sd: float, seed: int) -> Figures:
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(3000, 3))
    return against_logarithm(X, np.exp(3 + X[:, 0] + sd * rng.normal(size=3000)), 1000, seed)


def costs(sd: float, odds: float, seed: int) -> Figures:
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(4000, 3))
    chance, size = expit(np.log(odds) + 0.7 * X[:, 1]), np.exp(5 + 0.5 * X[:, 0])
    y = (rng.random(4000) < chance) * size * rng.lognormal(0, sd, 4000)
    mean = fit(X, y, seed).predict(X).mean()
    return {
        "mean ratio": mean / y.mean(),
        "to the truth": mean / np.mean(chance * size) / np.exp(sd**2 / 2),
    }


def typing_error(seed: int) -> Figures:
    rng, found = np.random.default_rng(seed), {}
    X = rng.normal(size=(1500, 3))
    y = 50 + 8 * X[:, 0] + 4 * np.sin(2 * X[:, 1]) + 1.5 * rng.normal(size=1500)
    for factor in (1, 2, 3, 5, 10, 100):
        model = fit(X[:500], y[:500] * np.where(np.arange(500) == 7, factor, 1), seed)
        found[f"R², times {factor}"] = model.score(X[500:], y[500:])
    return found | {"named": any("position 7 " in a for a in model.diagnostics_.assumptions)}


def blanks(n_levels: int, seed: int) -> Figures:
    rng, found = np.random.default_rng(seed), {}
    x, other, noise = rng.normal(size=(3, 1600))
    X = pd.DataFrame({"x": x, "other": other})
    if n_levels:
        levels = rng.integers(n_levels, size=1600)
        x, X["x"] = rng.normal(size=n_levels)[levels], [f"level {n}" for n in levels]
    y = 3 * x + other + 0.3 * noise
    for count in (0, 1, 10, 30, 100):
        holed = X.assign(x=X["x"].mask((X.index < count) | (X.index >= 600)))
        found[f"{count} blank"] = coverage(fit(holed[:600], y[:600], seed), holed[600:], y[600:])
    return found


def outlying_date(seed: int) -> Figures:
    days, t = pd.Series(pd.date_range("2021", periods=720)), np.arange(720)
    y = t / 100 + 2 * (days.dt.day_of_week >= 5) + np.random.default_rng(seed).normal(size=720)
    outlying = days.mask(t == 5, pd.Timestamp(0))
    tables = {"clean": days.to_frame("day"), "with 1970": outlying.to_frame("day")}
    return {k: coverage(fit(X[:600], y[:600], seed), X[600:], y[600:]) for k, X in tables.items()}


def calendar(seed: int) -> Figures:
    days, rng, found = pd.date_range("2021", periods=1461), np.random.default_rng(seed), {}
    X, usual = days.to_frame(name="day"), 100 + 10 * (days.day_of_week >= 5)
    for name, on in {
        "each 1st": days.day == 1,
        "holiday": days.strftime("%m-%d") == "07-04",
    }.items():
        y = usual + 60 * on + 5 * rng.normal(size=1461)
        excess = (fit(X[:1095], y[:1095], seed).predict(X) - usual)[1095:]
        found[name] = excess[on[1095:]].mean() - excess[~on[1095:]].mean()
    return found


def zones(seed: int) -> Figures:
    times = pd.date_range("2024-01-20", periods=24 * 70, freq="h", tz="America/New_York")
    X, before = times.to_frame(name="time"), times < "2024-03-10"
    y = (
        10
        + 20 * ((times.hour >= 9) & (times.hour < 17))
        + np.random.default_rng(seed).normal(size=len(X))
    )
    return {
        "RMSE": root_mean_squared_error(
            y[~before], fit(X[before], y[before], seed).predict(X[~before])
        )
    }


def grades(seed: int) -> Figures:
    rng = np.random.default_rng(seed)
    ranks = np.r_[1, 9, rng.choice([0, 2, 3, 4, 5, 6, 7, 8], 500)]
    X = pd.DataFrame({"grade": pd.Categorical.from_codes(ranks, list("qwertyuiop"), ordered=True)})
    means = fit(X[2:], 2 * ranks[2:] + 0.5 * rng.normal(size=500), seed).predict(X[:2])
    return {"for 2": means[0], "for 18": means[1]}


def texas(data: Path, seed: int) -> Figures:
    table = pd.read_csv(data / "guesses/txhousing.csv").dropna(subset="sales")
    table = table.sample(frac=1, random_state=seed)
    return against_logarithm(
        table[["city", "year", "month"]], table["sales"].to_numpy(), 6000, seed
    )


def murders(data: Path, seed: int) -> Figures:
    table, found = (
        pd.read_csv(data / "guesses/countymurders.csv").sample(6000, random_state=seed),
        {},
    )
    X, y = table[COUNTY_COLUMNS], table["murders"]
    for likelihood in ("auto", "negative_binomial"):
        means = fit(X[:3000], y[:3000], seed, likelihood=likelihood).predict(X[3000:])
        found[likelihood] = mean_poisson_deviance(y[3000:], means)
    return found


def births(data: Path, name: str, seed: int) -> Figures:
    from catboost import CatBoostRegressor

    table, found = pd.read_csv(data / f"guesses/{name}.csv"), {}
    days, y = pd.to_datetime(table["date"]).dt, table["births"]
    parts = np.c_[days.year, days.month, days.day, days.day_of_week]
    tests = {
        "a fifth": np.random.default_rng(seed).random(len(y)) < 0.2,
        "last year": days.year == days.year.max(),
    }
    for split, test in tests.items():
        trees = CatBoostRegressor(random_seed=seed, verbose=0, allow_writing_files=False)
        ours = fit(table[["date"]][~test], y[~test], seed).predict(table[["date"]][test])
        theirs = trees.fit(parts[~test], y[~test]).predict(parts[test])
        found[split] = root_mean_squared_error(y[test], ours)
        found[f"{split}, CatBoost"] = root_mean_squared_error(y[test], theirs)
    return found


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--only", default="", help="run the tasks whose names contain this")
    options = arguments.parse_args()
    data, results = options.data, Results(options.out, "guesses")
    simulated = {
        **{
            task.__name__: task
            for task in (ends, typing_error, outlying_date, calendar, zones, grades)
        },
        **{f"log sd {sd}": partial(log_normal, sd) for sd in (1, 2)},
        **{f"costs {case}": partial(costs, *case) for case in [(1, 1.5), (1.5, 0.4), (2, 0.1)]},
        **{f"blanks, {count} levels": partial(blanks, count) for count in (0, 8, 30)},
    }
    real = {
        **{f"real {task.__name__}": partial(task, data) for task in (texas, murders)},
        **{f"real {name}": partial(births, data, name) for name in ("Births", "BirthsSSA")},
    }
    for name, task in (simulated | real).items():
        if options.only in name:
            seeds = SEEDS if name in simulated else SEEDS[:3]
            rows = [results.measure({"task": name, "seed": s}, partial(task, s)) for s in seeds]
            figures = pd.DataFrame(rows).drop(columns=["task", "seed"]).astype(float)
            print(f"\n{name}\n{figures.agg(['mean', 'min', 'max']).round(3).to_string()}\n")


if __name__ == "__main__":
    main()
