"""The headline: the defaults on the tables that `unseen.py` chooses, against two tuned peers.

Errors are RMSE or log loss, as means over three folds. The peers are those of `everyday.py`. These
tables must never choose a default. Once they have, a new headline needs new ones.
"""

from functools import partial

import numpy as np
import pandas as pd
from everyday import PEERS, folds, ours, peer
from tables import Results, fitted, parser
from unseen import chosen

from sksgld import SGLDRegressor


def keys_of(X: pd.DataFrame) -> list[str]:
    """Return the numeric IDs, which sksgld leaves out and the peers use."""
    model = fitted(SGLDRegressor, X, np.arange(len(X)), n_steps=2, time=None)[0]
    read = model.diagnostics_.columns
    return [name for name in X.select_dtypes("number") if read[name].startswith("unused")]


def summarise(rows: pd.DataFrame) -> None:
    errors = rows.pivot_table("error", ["metric", "table"], "method")
    ratios = errors.rdiv(errors["sksgld"], axis=0).drop(columns="sksgld")
    ratios["the better peer"] = ratios[["linear", "CatBoost"]].max(axis=1)
    own = rows[rows["method"] == "sksgld"]
    means = own.groupby(["metric", "table"])[["rows", "coverage", "warnings", "seconds"]].mean()
    print(errors.join([ratios["the better peer"], means]).round(4).to_string())
    for name, part in [("all", ratios), *ratios.groupby("metric")]:
        found = {"wins": (part < 1).sum(), "geometric mean": np.exp(np.log(part).mean())}
        found |= {"median": part.median(), "best": part.min(), "worst": part.max()}
        print(f"\nThe error over a peer's: {name}, {len(part)} tables\n{pd.DataFrame(found)}")
    print(f"\nCoverage\n{means['coverage'].describe()}")
    print(f"\nSeconds\n{rows.groupby('method')['seconds'].describe()}")
    print(f"\n{np.count_nonzero(own['warnings'])} of {len(own)} fits warned.")


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--peers", action="store_true", help="run only the peers, for now")
    options = arguments.parse_args()
    results, aside = Results(options.out, "headline"), Results(options.out, "headline-without-ids")
    methods = {name: partial(peer, name) for name in PEERS}
    methods |= {} if options.peers else {"sksgld": ours}
    for name, X, y, regression in chosen(options.data):
        metric = "rmse" if regression else "log loss"
        values = y.to_numpy() if regression else np.unique(y, return_inverse=True)[1]
        keys = keys_of(X)
        for fold, split in enumerate(folds(X, values, regression)):
            key = {"table": name, "metric": metric, "rows": len(X), "fold": fold}
            for method, run in methods.items():
                results.measure(key | {"method": method}, partial(run, split, metric))
            plain = split._replace(
                X=split.X.drop(columns=keys), X_test=split.X_test.drop(columns=keys)
            )
            for method in ("linear", "CatBoost") if keys else ():
                aside.measure(key | {"method": method}, partial(peer, method, plain, metric))
    if not options.peers:
        summarise(rows := pd.DataFrame(results.rows))
        own = rows[rows["method"] == "sksgld"].groupby("table")["error"].mean()
        best = pd.DataFrame(aside.rows).pivot_table("error", "table", "method").min(axis=1)
        print(f"\nOver the better peer's, once that has no IDs either\n{(own / best).dropna()}")


if __name__ == "__main__":
    main()
