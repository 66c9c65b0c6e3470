"""Treatment effects where the truth is known: simulations, IHDP and ACIC 2016."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats
from tables import Results, fitted, parser

from sksgld import SGLDClassifier, SGLDRegressor, average_effect

N_ROWS, N_COLUMNS = 600, 15
FIRST_SEED = 1000  # Seeds from 0 chose the constants of the propensity.
N_RUNS, MORE_RUNS = 20, {"confounded classes": 200, "trial, numbers": 60, "trial, classes": 60}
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


def individual(data: Path, name: str, number: int, settings: dict) -> dict[str, float]:
    """Fit nine tenths of the rows. The errors of individual effects are root mean squares."""
    X, y, truth = replicate(data, name, number)
    new = np.random.default_rng(number).permutation(len(y)) < len(y) // 10
    model, about = fitted(SGLDRegressor, X[~new], y[~new], number, **settings)
    errors = model.predict(X.assign(treated=1)) - model.predict(X.assign(treated=0)) - truth
    found = {"in": np.mean(errors[~new] ** 2) ** 0.5, "out": np.mean(errors[new] ** 2) ** 0.5}
    return found | effect_of(model, X[~new], truth[~new].mean(), 0.9) | about


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--only", nargs="+", default=[*SIMULATIONS, "IHDP", "ACIC"])
    arguments.add_argument("--methods", nargs="+", default=["unshrunk", "plain"])
    asked = arguments.parse_args()
    results = Results(asked.out, "effects")
    for name in asked.only:
        task = simulate if name in SIMULATIONS else partial(individual, asked.data)
        for method in asked.methods:
            settings = {"unshrunk_features": ["treated"]} if method == "unshrunk" else {}
            count = MORE_RUNS.get(name, N_RUNS) if settings else N_RUNS
            for seed in range(FIRST_SEED, FIRST_SEED + count) if name in SIMULATIONS else range(10):
                key = {"task": name, "method": method, "seed": seed}
                results.measure(key, partial(task, name, seed, settings))
    rows = pd.DataFrame(results.rows).drop(columns="seed")
    # That regression is unbiased and shares most of the noise, so this shows a bias sooner.
    rows["gap"] = rows["estimate"] - rows.get("regression", np.nan)
    groups = rows.groupby(["task", "method"], sort=False)
    table = (
        groups.mean().join(groups[["error", "gap"]].sem(), rsuffix=" ±").assign(runs=groups.size())
    )
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
