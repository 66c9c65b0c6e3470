"""What monotonic_cst costs on real tables, beside HistGradientBoosting with the same constraints.

Errors are RMSE or log loss over three folds, of which a large table has only the first. The
"report" tables and their constraints were listed before any fit, and had no part in the design.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import KFold
from tables import Results, Split, error_of, fitted, parser, timed

from sksgld import SGLDClassifier, SGLDRegressor, predict_dist
from sksgld.metrics import pit_values

#: A minus marks a column that y falls with.
TUNE = {
    "arena/concrete": "cement -water age",
    "regression/power": "-x0 -x1",
    "regression/yacht": "x5",
    "everyday/Computers": "speed hd ram screen -trend",
    "everyday/SaratogaHouses": "lotSize landValue livingArea bathrooms",
    "everyday/wage2": "IQ educ exper tenure",
    "everyday/Credit": "-Income Limit Rating",
    "everyday/Default": "balance",
    "everyday/loanapp": "-obrat -loanprc -pubrec chist",
    "everyday/biopsy": "V1 V2 V3 V4 V5 V6 V7 V8 V9",
    "arena/houses": "median_income",
}
REPORT = {
    "arena/credit_g": "-duration_months -installment_rate_percent age_years",
    "arena/miami_housing": "LND_SQFOOT TOT_LVG_AREA SPEC_FEAT_VAL",
    "arena/diamonds": "carat",
    "arena/wine_quality": "alcohol -volatile_acidity",
    "everyday/CPS1985": "education",
    "everyday/car_prices": "-Mileage Cylinder",
    "everyday/GrinnellHouses": "Baths SquareFeet LotSize",
    "everyday/k401ksubs": "inc incsq age agesq",
}
_LARGE = 5000


def splits(path: Path) -> list[Split]:
    X = pd.read_csv(path)
    y = X.pop("target").to_numpy()
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    folds = list(KFold(3, shuffle=True, random_state=0).split(X))[: 1 if len(y) > _LARGE else 3]
    return [Split(X.iloc[a], y[a], X.iloc[b], y[b]) for a, b in folds]


def measure(method: str, split: Split, columns: str, seed: int) -> dict[str, Any]:
    asked = {name.lstrip("-"): -1 if name[0] == "-" else 1 for name in columns.split()}
    regression = len(np.unique(split.y)) > 2
    if method == "boosting":
        kind = HistGradientBoostingRegressor if regression else HistGradientBoostingClassifier
        model = kind(monotonic_cst=asked, random_state=seed)
        found = {"seconds": timed(model.fit, split.X, split.y)[1]}
    else:
        kind, own = SGLDRegressor if regression else SGLDClassifier, method == "monotone"
        model, found = fitted(kind, split.X, split.y, seed, monotonic_cst=asked if own else None)
        if regression:
            dist = predict_dist(model, split.X_test)
            found["coverage"] = np.mean(np.abs(pit_values(split.y_test, dist) - 0.5) <= 0.45)
            found["CRPS"] = np.mean(dist.crps(split.y_test))
    return found | {"error": error_of(model, split, "rmse" if regression else "log loss")}


def main() -> None:
    arguments, tables = parser(__doc__), TUNE | REPORT
    arguments.add_argument("--only", nargs="+", default=list(tables), help="some of the tables")
    arguments.add_argument("--seeds", type=int, default=2)
    options = arguments.parse_args()
    results = Results(options.out, "monotone")
    for name in options.only:
        for fold, split in enumerate(splits(options.data / f"{name}.csv")):
            for seed in range(options.seeds):
                for method in ("free", "monotone", "boosting"):
                    results.measure(
                        {"table": name, "fold": fold, "seed": seed, "method": method},
                        lambda m=method, s=split, n=name, r=seed: measure(m, s, tables[n], r),
                    )
    rows = pd.DataFrame(results.rows).drop(columns=["fold", "seed"])
    means = rows.groupby(["table", "method"], sort=False).mean().unstack()
    print(means.to_string(float_format="{:.4g}".format))
    print((means["error"]["monotone"] / means["error"].T).T.round(3).to_string())


if __name__ == "__main__":
    main()
