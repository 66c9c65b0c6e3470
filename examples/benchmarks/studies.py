"""Effects in clusters and with blanks, beside a mixed model and multiple imputation.

All intervals are of 95%. The peers are told the true form of each simulation.
"""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from scipy import special, stats
from tables import Results, fitted, parser

from sksgld import SGLDRegressor, average_effect

FIRST_SEED = 1000  # Seeds from 0 guided the design.
N_IMPUTATIONS, N_NEW_GROUPS = 50, 500


class Study(NamedTuple):
    """The columns "treated" and "y" are among the rows."""

    rows: pd.DataFrame
    truth: float
    #: Returns the peer's estimate, its standard error and its degrees of freedom.
    peer: Callable[[], tuple[float, float, float]]
    #: Whether the effect is asked for new groups.
    new: bool = False


def mixed(rows: pd.DataFrame, formula: str, dof: float, slopes: str | None = None) -> tuple:
    with warnings.catch_warnings(action="ignore"):
        model = smf.mixedlm(formula, rows, groups="group", re_formula=slopes).fit(method="powell")
    return model.params["treated"], model.bse["treated"], dof


def clusters(n_groups: int, size: int, spread: float, rng: np.random.Generator) -> Study:
    """Half of the groups are treated. One column is the group's own, and three are the row's."""
    group = np.arange(n_groups).repeat(2 + rng.poisson(size - 2, n_groups))
    rows = pd.DataFrame(rng.normal(size=(len(group), 3))).add_prefix("x")
    rows["own"], rows["group"] = rng.normal(size=n_groups)[group], [f"g{g}" for g in group]
    rows["treated"] = rng.permutation(n_groups)[group] % 2
    noise = spread * rng.normal(size=n_groups)[group] + rng.normal(size=len(group))
    rows["y"] = 0.5 * rows.treated + rows.x0 + 0.5 * rows.x1 + 0.3 * rows.own + noise
    return Study(rows, 0.5, partial(mixed, rows, "y ~ treated + own + x0 + x1 + x2", n_groups - 3))


def crossover(rng: np.random.Generator, n_groups: int = 30, spread: float = 0.6) -> Study:
    """Each person is treated on half of eight visits, and has an effect of their own."""
    group = np.arange(n_groups).repeat(8)
    rows = pd.DataFrame({"x0": rng.normal(size=len(group)), "group": [f"g{g}" for g in group]})
    rows["treated"] = rng.permuted(np.tile([0, 1], (n_groups, 4)), axis=1).ravel()
    level, slope = rng.normal(size=(2, n_groups))[:, group]
    noise = 0.7 * rng.normal(size=len(group))
    rows["y"] = level + (0.5 + spread * slope) * rows.treated + 0.5 * rows.x0 + noise
    peer = partial(mixed, rows, "y ~ treated + x0", n_groups - 1, "~treated")
    return Study(rows, 0.5, peer, new=True)


def imputed(rows: pd.DataFrame, rng: np.random.Generator) -> tuple[float, float, float]:
    """Impute x by a Bayesian regression on the treatment and y, and pool by Rubin's rules."""
    blank, found = rows.x.isna().to_numpy(), []
    given = np.c_[np.ones(len(rows)), rows.treated, rows.y]
    slopes, (misfit,), *_ = np.linalg.lstsq(given[~blank], rows.x[~blank])
    covariance = np.linalg.inv(given[~blank].T @ given[~blank])
    for variance in misfit / rng.chisquare((~blank).sum() - 3, N_IMPUTATIONS):
        drawn = rng.normal(
            given @ rng.multivariate_normal(slopes, variance * covariance), variance**0.5
        )
        model = smf.ols("y ~ treated + x", rows.assign(x=np.where(blank, drawn, rows.x))).fit()
        found.append((model.params["treated"], model.bse["treated"] ** 2))
    estimates, variances = np.transpose(found)
    total = variances.mean() + (1 + 1 / N_IMPUTATIONS) * estimates.var(ddof=1)
    return estimates.mean(), total**0.5, (~blank).sum() - 3


def blanks(share: float, rng: np.random.Generator) -> Study:
    """One strong confounder, and a treatment that does nothing."""
    x = rng.normal(size=1000)
    rows = pd.DataFrame({"x": x, "treated": 1 * (rng.random(len(x)) < special.expit(1.5 * x))})
    rows["y"] = 3 * x + rng.normal(size=len(x))
    rows["x"] = rows.x.mask(rng.random(len(x)) < share)
    return Study(rows, 0.0, partial(imputed, rows, rng))


SIMULATIONS: dict[str, Callable[[np.random.Generator], Study]] = {
    "10 clusters": partial(clusters, 10, 30, 0.4),
    "40 clusters": partial(clusters, 40, 15, 0.4),
    "repeated, treated by person": partial(clusters, 80, 4, 1.2),
    "repeated, treated by visit": crossover,
    "10% blank": partial(blanks, 0.1),
    "30% blank": partial(blanks, 0.3),
}
#: The group, the treatment, its two values, and the other columns.
TABLES = {
    "therapy": ("patient", "treatment", ["BtheB", "TAU"], "drug + length + Q('bdi.pre') + month"),
    "school_sector": ("school", "sector", ["Catholic", "Public"], "minrty + sx + ses + meanses"),
    "sleep": ("Subject", "Days", [0, 9], "1"),
}


def read(data: Path, name: str) -> Study:
    """Days of sleep are the one treatment that varies within groups. Its effect is one day's."""
    group, treatment, values, others = TABLES[name]
    names = {group: "group", treatment: "treated", "target": "y"}
    rows = pd.read_csv(data / f"effects/{name}.csv").rename(columns=names)
    if not (within := name == "sleep"):
        rows["treated"] = rows.treated.map(values.index)
    peer = partial(mixed, rows, f"y ~ treated + {others}", np.inf, "~treated" if within else None)
    return Study(rows, np.nan, peer, new=within)


def measure(study: Study, seed: int) -> dict[str, float]:
    X, y = study.rows.drop(columns="y"), study.rows["y"]
    model, about = fitted(SGLDRegressor, X, y, seed, unshrunk_features=["treated"])
    if study.new:
        X = X.sample(N_NEW_GROUPS, replace=True, random_state=0)
        X["group"] = [f"new {number}" for number in range(len(X))]
    most = study.rows.treated.max()
    effect = average_effect(model, X, "treated", [0, most], coverage=0.95).iloc[-1] / most
    estimate, error, dof = study.peer()
    reach = stats.t.ppf(0.975, dof) * error
    peer = {"peer": estimate, "peer's error": error, "peer's reach": reach, "truth": study.truth}
    return effect.to_dict() | peer | about


def summarise(rows: pd.DataFrame) -> pd.Series:
    """Bias and gap are in the peer's standard errors."""
    error, gaps = rows["peer's error"].mean(), rows.estimate - rows.peer
    found = {
        "runs": len(rows),
        "estimate": rows.estimate.mean(),
        "lower": rows.lower.mean(),
        "upper": rows.upper.mean(),
        "peer": rows.peer.mean(),
        "bias": (rows.estimate - rows.truth).mean() / error,
        "gap": gaps.mean() / error,
        "worst gap": (gaps / rows["peer's error"]).abs().max(),
        "covered": rows.truth.between(rows.lower, rows.upper).mean(),
        "peer covered": ((rows.peer - rows.truth).abs() < rows["peer's reach"]).mean(),
        "width ratio": (rows.upper - rows.lower).mean() / 2 / rows["peer's reach"].mean(),
    }
    return pd.concat([pd.Series(found), rows[["seconds", "warnings"]].mean()])


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--only", nargs="+", default=[*TABLES, *SIMULATIONS])
    arguments.add_argument("--runs", type=int, default=100)
    arguments.add_argument("--first-seed", type=int, default=FIRST_SEED)
    asked = arguments.parse_args()
    results = Results(asked.out, "studies")
    for name in asked.only:
        for seed in asked.first_seed + np.arange(5 if name in TABLES else asked.runs):
            rng, key = np.random.default_rng(seed), {"study": name, "seed": int(seed)}
            study = read(asked.data, name) if name in TABLES else SIMULATIONS[name](rng)
            results.measure(key, partial(measure, study, int(seed)))
    table = pd.DataFrame(results.rows).groupby("study", sort=False).apply(summarise)
    print(table.round(2).to_string())


if __name__ == "__main__":
    main()
