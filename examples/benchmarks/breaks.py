"""How often the warning of a broken column fires: on ordinary rows, on later ones, and on breaks.

Each column of up to 500 test rows is broken in turn. A break that changes no cell does not count.
The warning does not depend on the draws, so the fits are cut short.
"""

import warnings
from collections.abc import Iterator
from typing import Any

import everyday
import pandas as pd
import series
from tables import Results, fitted, parser

from sksgld import SGLDClassifier, SGLDRegressor


def alarm(model: Any, X: pd.DataFrame) -> str:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.predict(X)
    return "".join(str(own.message) for own in caught if "may be broken" in str(own.message))


def breaks(column: pd.Series, kind: str) -> Iterator[tuple[str, Any]]:
    if column.notna().any():
        yield "blank", column.mask(column.notna())
    if kind == "number" and column.dtype.kind in "if" and column.abs().sum() > 0:
        yield "times 100", column * 100
    if "category" in kind and column.dtype.kind == "O" and column.notna().any():
        yield "new levels", column.map("x{}".format, na_action="ignore")


def measure(kind: type, X: pd.DataFrame, y: Any, new: pd.DataFrame, broken: bool) -> dict[str, Any]:
    model = fitted(kind, X, y, n_steps=20, n_chains=1)[0]
    found = []
    for name, read in model.diagnostics_.columns.items() if broken else ():
        for how, values in breaks(new[name][:500], read):
            rows = new[:500].copy()
            rows[name] = values
            found.append((how, name, f"column {name!r}" in alarm(model, rows)))
    return {"alarm": alarm(model, new), "breaks": found}


def main() -> None:
    options = parser(__doc__).parse_args()
    results, folder = Results(options.out, "breaks"), options.data / "everyday"
    for table, metric in (
        everyday.metrics(folder, "tune") | everyday.metrics(folder, "report")
    ).items():
        kind = SGLDRegressor if metric == "rmse" else SGLDClassifier
        for fold in range(everyday.N_FOLDS):
            own = kind, *everyday.load(folder, table, fold)[:3], fold == 0
            key = {"rows": "everyday", "table": table, "fold": fold}
            results.measure(key, lambda own=own: measure(*own))
    for table in [*series.names(options.data, "given"), *series.LINES]:
        X, y, time, _, later = series.load(options.data, table)
        own = SGLDRegressor, X[~later], y[~later], X[later], False
        key = {"rows": "later", "table": table, "time": time}
        results.measure(key, lambda own=own: measure(*own))
    rows = pd.DataFrame(results.rows)
    for row in rows[rows["alarm"] != ""].itertuples():
        print(row.table, row.alarm)
    print(rows.groupby("rows")["alarm"].agg(["size", lambda own: (own != "").sum()]))
    found = pd.DataFrame(rows["breaks"].sum(), columns=["break", "column", "found"])
    print(found.groupby("break")["found"].agg(["size", "sum"]))


if __name__ == "__main__":
    main()
