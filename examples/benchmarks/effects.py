"""Treatment effects where the truth is known: simulations, IHDP and ACIC 2016."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats
from tables import Results, fitted, parser, timed

from sksgld import SGLDClassifier, SGLDRegressor, average_effect

N_ROWS, N_COLUMNS = 600, 15
FIRST_SEED = 1000  # Seeds from 0 chose the constants of the propensity.
N_RUNS, MORE_RUNS = 20, {"confounded classes": 60, "trial, numbers": 60, "trial, classes": 60}
SETTINGS = {"unshrunk": {"unshrunk_features": ["treated"]}, "plain": {}}
#: The columns, the score by which they act, the treatment, y, and the true average effect.
Study = tuple[pd.DataFrame, np.ndarray, np.ndarray, np.ndarray, float]


def columns(rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    """Return them, and a score that ten of them make up."""
    X = pd.DataFrame(rng.normal(size=(N_ROWS, N_COLUMNS))).add_prefix("x")
    return X, X.iloc[:, :10].sum(axis=1).to_numpy() / 10**0.5


def coin(logits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.random(N_ROWS) < special.expit(logits)


def confounded_classes(rng: np.random.Generator) -> Study:
    X, z = columns(rng)
    return X, z, coin(1.5 * z, rng), coin(0.8 * z - 1, rng), 0.0


def trial_classes(rng: np.random.Generator) -> Study:
    (X, z), treated = columns(rng), coin(np.zeros(N_ROWS), rng)
    effect = np.mean(special.expit(0.8 * z - 0.5) - special.expit(0.8 * z - 1))
    return X, z, treated, coin(0.8 * z - 1 + 0.5 * treated, rng), effect


def trial_numbers(rng: np.random.Generator) -> Study:
    (X, z), treated = columns(rng), coin(np.zeros(N_ROWS), rng)
    return X, z, treated, 0.8 * z + 0.25 * treated + rng.normal(size=N_ROWS), 0.25


def confounded_by(score: Callable, rng: np.random.Generator) -> Study:
    X, z = columns(rng)
    z = score(X, z, rng)
    treated = coin(1.5 * z, rng)
    return X, z, treated, 0.5 * z + 0.25 * treated + rng.normal(size=N_ROWS), 0.25


def dose(rng: np.random.Generator) -> Study:
    """The effect is that of one more unit."""
    X, z = columns(rng)
    given = 0.7 * z + 0.5 * rng.normal(size=N_ROWS)
    return X, z, given, 0.5 * z + 0.25 * given + rng.normal(size=N_ROWS), 0.25


def sites(X: pd.DataFrame, _: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    site = rng.integers(40, size=N_ROWS)
    X["site"] = pd.Categorical(site)
    return rng.normal(size=40)[site]


SIMULATIONS: dict[str, Callable[[np.random.Generator], Study]] = {
    "confounded classes": confounded_classes,
    "trial, classes": trial_classes,
    "trial, numbers": trial_numbers,
    "a line": partial(confounded_by, lambda X, z, rng: z),
    "a dose": dose,
    "curves": partial(confounded_by, lambda X, *_: (X.iloc[:, :4].abs() - 0.8).sum(axis=1) / 1.2),
    "sites": partial(confounded_by, sites),
    "products": partial(confounded_by, lambda X, *_: (X.x0 * X.x1 + X.x2 * X.x3) / 2**0.5),
}


def regression(X: pd.DataFrame, treated: np.ndarray, y: np.ndarray) -> dict[str, float]:
    """Return least squares' estimate and the width of its 95% interval. X has the true score."""
    design = np.column_stack([treated, np.ones(len(y)), pd.get_dummies(X, dtype=float)])
    inverse = np.linalg.pinv(design, rtol=1e-10)
    slopes, n_free = inverse @ y, len(y) - round(np.trace(inverse @ design))
    error = np.sqrt(np.sum((y - design @ slopes) ** 2) / n_free * (inverse[0] @ inverse[0]))
    return {"regression": slopes[0], "regression's width": 2 * stats.t.ppf(0.975, n_free) * error}


def effect_of(model: object, X: pd.DataFrame, truth: float, coverage: float) -> dict[str, float]:
    estimate, lower, upper = average_effect(model, X, "treated", [0, 1], coverage=coverage).iloc[-1]
    found = {"truth": truth, "estimate": estimate, "error": estimate - truth}
    return found | {"covered": float(lower <= truth <= upper), "width": upper - lower}


def simulate(name: str, seed: int, settings: dict) -> dict[str, float]:
    X, z, treated, y, truth = SIMULATIONS[name](np.random.default_rng(seed))
    kind, table = SGLDClassifier if y.dtype == bool else SGLDRegressor, X.assign(treated=treated)
    model, about = fitted(kind, table, y, seed, **settings)
    return (
        effect_of(model, table, truth, 0.95)
        | regression(X.assign(z=z), np.asarray(treated), y)
        | about
    )


def replicate(data: Path, name: str, number: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Return the columns, y, and each row's true effect."""
    ihdp = name == "IHDP"
    rows = pd.read_csv(data / "effects" / ("ihdp.csv" if ihdp else "acic2016_outcomes.csv"))
    rows = rows[rows["replicate"] == number + 1]
    X = rows if ihdp else pd.read_csv(data / "effects/acic2016_x.csv").iloc[rows["row"]]
    X = X.filter(regex="^x").assign(treated=rows["treatment" if ihdp else "z"].to_numpy())
    return X, rows["target"].to_numpy(), (rows["mu1"] - rows["mu0"]).to_numpy()


def trees(kind: str, X: pd.DataFrame, y: np.ndarray, new: np.ndarray, seed: int) -> np.ndarray:
    """Return (row, draw) effects from stochtree's BART or causal forest."""
    import stochtree

    table, treated = pd.get_dummies(X).to_numpy(float), X["treated"].to_numpy(float)
    others = pd.get_dummies(X.drop(columns="treated")).to_numpy(float)
    settings = {"general_params": {"random_seed": seed}}
    if kind == "long BART":
        settings |= {"num_gfr": 0, "num_burnin": 250, "num_mcmc": 250}
    if kind == "BCF":
        (model := stochtree.BCFModel()).sample(others[~new], treated[~new], y[~new], **settings)
        return model.predict(others, treated, terms="cate")
    (model := stochtree.BARTModel()).sample(table[~new], y[~new], **settings)
    both = (pd.get_dummies(X.assign(treated=value)).to_numpy(float) for value in (0, 1))
    without, given = (model.predict(own, terms="y_hat") for own in both)
    return given - without


def network(settings: dict, X: pd.DataFrame, y: np.ndarray, new: np.ndarray, seed: int) -> Any:
    model, _ = fitted(SGLDRegressor, X[~new], y[~new], seed, **settings)
    without, given = (model.predict_draws(X.assign(treated=value)) for value in (0, 1))
    return (given - without).reshape(-1, len(X)).T


def individual(data: Path, name: str, number: int, method: str) -> dict[str, float]:
    """Fit nine tenths of the rows. Errors are root mean squares, and intervals are of 90%."""
    X, y, truth = replicate(data, name, number)
    new = np.random.default_rng(number).permutation(len(y)) < len(y) // 10
    task = partial(network, SETTINGS[method]) if method in SETTINGS else partial(trees, method)
    draws, seconds = timed(task, X, y, new, number)
    errors, (low, high) = draws.mean(1) - truth, np.quantile(draws, [0.05, 0.95], axis=1)
    lower, upper = np.quantile(draws[~new].mean(0), [0.05, 0.95])
    return {
        "in": np.mean(errors[~new] ** 2) ** 0.5,
        "out": np.mean(errors[new] ** 2) ** 0.5,
        "rows covered": np.mean((low <= truth) & (truth <= high)),
        "truth": truth[~new].mean(),
        "error": errors[~new].mean(),
        "covered": float(lower <= truth[~new].mean() <= upper),
        "width": upper - lower,
        "seconds": seconds,
    }


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--only", nargs="+", default=[*SIMULATIONS, "IHDP", "ACIC"])
    arguments.add_argument("--methods", nargs="+", default=[*SETTINGS, "BART", "long BART", "BCF"])
    asked = arguments.parse_args()
    results = Results(asked.out, "effects")
    for name in asked.only:
        for method in asked.methods:
            key = {"task": name, "method": method}
            if name not in SIMULATIONS:
                for seed in range(10):
                    task = partial(individual, asked.data, name, seed, method)
                    results.measure(key | {"seed": seed}, task)
            elif method in SETTINGS:
                count = MORE_RUNS.get(name, N_RUNS) if SETTINGS[method] else N_RUNS
                for seed in range(FIRST_SEED, FIRST_SEED + count):
                    task = partial(simulate, name, seed, SETTINGS[method])
                    results.measure(key | {"seed": seed}, task)
    rows = pd.DataFrame(results.rows).drop(columns="seed")
    # That regression is unbiased and shares most of the noise, so this shows a bias sooner.
    rows["gap"] = rows["estimate"] - rows["regression"] if "regression" in rows else np.nan
    groups = rows.groupby(["task", "method"], sort=False)
    table = (
        groups.mean()
        .join(groups[["error", "gap"]].sem().add_suffix(" ±"))
        .assign(runs=groups.size())
    )
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
