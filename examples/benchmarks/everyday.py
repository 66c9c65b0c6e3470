"""The defaults on small everyday tables, against the last release and two tuned peers.

Errors are RMSE or log loss, as means over three folds. The tables whose role is "report" had no
part in choosing the defaults.
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from tables import Results, Split, error_of, fitted, parser, timed

N_FOLDS, N_BAGS, PATIENCE = 3, 8, 100


def metrics(folder: Path, role: str) -> dict[str, str]:
    index = pd.read_csv(folder / "index.csv", index_col="table")
    tasks = index.loc[index["role"] == role, "task"]
    return tasks.map({"regression": "rmse", "classification": "log loss"}).to_dict()


def folds(X: pd.DataFrame, y: np.ndarray, regression: bool) -> list[Split]:
    splitter = (KFold if regression else StratifiedKFold)(N_FOLDS, shuffle=True, random_state=0)
    return [Split(X.iloc[a], y[a], X.iloc[b], y[b]) for a, b in splitter.split(X, y)]


def load(folder: Path, table: str, fold: int) -> Split:
    X = pd.read_csv(folder / f"{table}.csv")
    y = X.pop("target").to_numpy()
    task = pd.read_csv(folder / "index.csv", index_col="table").loc[table, "task"]
    return folds(X, y, task == "regression")[fold]


def linear(regression: bool) -> Any:
    """Ridge or logistic regression, with its penalty chosen by cross-validation."""
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    strengths = np.logspace(-4, 4, 17)
    logistic = GridSearchCV(
        LogisticRegression(max_iter=2000), {"C": strengths}, scoring="neg_log_loss"
    )
    return make_pipeline(columns, RidgeCV(strengths) if regression else logistic)


class BaggedCatBoost:
    """The mean of several models, each stopped early on the fold that it did not see."""

    def __init__(self, regression: bool) -> None:
        self.regression = regression

    def _pool(self, X: pd.DataFrame, y: np.ndarray | None = None) -> Any:
        from catboost import Pool

        return Pool(X.astype(dict.fromkeys(self.text, str)).fillna(self.blanks), y, self.text)

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> "BaggedCatBoost":
        from catboost import CatBoostClassifier, CatBoostRegressor

        self.text = list(X.select_dtypes(exclude="number"))
        self.blanks = dict.fromkeys(self.text, "")
        self.classes_, codes = np.unique(y, return_inverse=True)
        kind, bags, y = (
            (CatBoostRegressor, KFold, y)
            if self.regression
            else (CatBoostClassifier, StratifiedKFold, codes)
        )
        self.models = [
            kind(verbose=0, allow_writing_files=False, early_stopping_rounds=PATIENCE).fit(
                self._pool(X.iloc[train], y[train]), eval_set=self._pool(X.iloc[held], y[held])
            )
            for train, held in bags(N_BAGS, shuffle=True, random_state=0).split(X, y)
        ]
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return np.mean([model.predict(self._pool(X)) for model in self.models], axis=0)

    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        return np.mean([model.predict_proba(self._pool(X)) for model in self.models], axis=0)


PEERS: dict[str, Callable[[bool], Any]] = {
    "linear": linear,
    "CatBoost": BaggedCatBoost,
    "constant": lambda regression: DummyRegressor() if regression else DummyClassifier(),
}


def peer(name: str, split: Split, metric: str) -> dict[str, float]:
    with warnings.catch_warnings(action="ignore"):
        model, seconds = timed(PEERS[name](metric == "rmse").fit, split.X, split.y)
        return {"error": error_of(model, split, metric), "seconds": seconds}


def ours(split: Split, metric: str) -> dict[str, float]:
    from sksgld import SGLDClassifier, SGLDRegressor  # Whichever version this process has.
    from sksgld.metrics import pit_values

    kind = SGLDRegressor if metric == "rmse" else SGLDClassifier
    model, found = fitted(kind, split.X, split.y)
    with warnings.catch_warnings(action="ignore"):
        if metric == "rmse":  # PIT values, so that the whole-number ends of a count add nothing.
            levels = pit_values(split.y_test, model.predict_dist(split.X_test))
            found["coverage"] = np.mean(np.abs(levels - 0.5) <= 0.45)
        return found | {"error": error_of(model, split, metric)}


@contextmanager
def both_versions(released: Path) -> Iterator[dict[str, Executor]]:
    """Start a process that imports sksgld from the folder `released`, and one with today's."""
    if not (released / "sksgld").is_dir():
        sys.exit(f"{released} holds no package sksgld.")
    spawn = get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as then, ProcessPoolExecutor(1, spawn) as now:
        sys.path.insert(0, str(released.resolve()))  # A process inherits it with its first task.
        then.submit(int).result()
        del sys.path[0]
        yield {"then": then, "now": now}


def summarise(rows: pd.DataFrame) -> None:
    errors = rows.pivot_table("error", "table", "method")
    seconds = rows.pivot_table("seconds", "table", "method", "median")
    ratios = pd.DataFrame(
        {
            "to the release": errors["now"] / errors["then"],
            "to the better peer": errors["now"] / errors[["linear", "CatBoost"]].min(axis=1),
            "time to the release": seconds["now"] / seconds["then"],
        }
    )
    own = rows[rows["method"] == "now"].groupby("table").mean(numeric_only=True)
    own = own.filter(["coverage", "warnings", "seconds"])  # Classes have no coverage.
    print(errors.join([ratios, own]).round(4).to_string())
    print("\nGeometric means\n", np.exp(np.log(ratios).mean()), "\n\nGreatest\n", ratios.max())
    print(f"\nBoth peers are beaten on {np.mean(ratios['to the better peer'] < 1):.0%} of tables.")


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--released", type=Path, required=True, help="a checkout of a release")
    arguments.add_argument("--role", choices=["report", "tune"], default="report")
    arguments.add_argument("--only", nargs="+", help="run only these of that role")
    options = arguments.parse_args()
    folder, results = options.data / "everyday", Results(options.out, f"everyday-{options.role}")
    tables = metrics(folder, options.role)
    with both_versions(options.released) as versions:
        for table in options.only or tables:
            metric = tables[table]
            for fold in range(N_FOLDS):
                split, key = load(folder, table, fold), {"table": table, "fold": fold}
                for name in PEERS:
                    results.measure(key | {"method": name}, partial(peer, name, split, metric))
                for name, process in versions.items():
                    if not results.find(own := key | {"method": name}):
                        results.add(own | process.submit(ours, split, metric).result())
    summarise(pd.DataFrame(results.rows))


if __name__ == "__main__":
    main()
