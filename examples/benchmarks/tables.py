"""The benchmark tables and their splits, and results that survive an interruption."""

import argparse
import json
import threading
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import psutil
from sklearn import datasets
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import KFold, StratifiedKFold

SMALL = ["concrete", "energy", "yacht", "wine"]
LARGE = ["kin8nm", "power", "protein"]
LINEAR = ["diabetes", "noise"]
CLASSIFICATION = ["breast_cancer", "digits", "ionosphere", "sonar", "glass", "phoneme"]


class Split(NamedTuple):
    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray


def read(path: Path) -> tuple[np.ndarray, np.ndarray]:
    frame = pd.read_csv(path)
    return frame.drop(columns="target").to_numpy(float), frame["target"].to_numpy()


def held_out_rows(folder: Path, table: str, split: int) -> np.ndarray:
    lines = (folder / f"{table}.test_rows.txt").read_text().splitlines()
    return np.array(lines[split].replace(",", " ").split(), dtype=int)


def read_raw(
    folder: Path, table: str, split: int = 0
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Return X as it is saved, y, and which rows are the split's test rows."""
    X = pd.read_csv(folder / f"{table}.csv")
    return X, X.pop("target").to_numpy(), X.index.isin(held_out_rows(folder, table, split))


def load(data: Path, table: str, split: int) -> Split:
    """Return one split of a table, in raw units."""
    if table in CLASSIFICATION:
        bundled = getattr(datasets, f"load_{table}", None)
        X, y = bundled(return_X_y=True) if bundled else read(data / f"classification/{table}.csv")
        y = np.unique(y, return_inverse=True)[1]
        test = list(StratifiedKFold(5, shuffle=True, random_state=0).split(X, y))[split][1]
    elif table in LINEAR:
        X, y = datasets.load_diabetes(return_X_y=True)
        y = np.random.default_rng(0).normal(size=len(y)) if table == "noise" else y
        test = list(KFold(5, shuffle=True, random_state=0).split(X))[split][1]
    else:
        X, y = read(data / f"regression/{table}.csv")
        y, test = y.astype(float), held_out_rows(data / "regression", table, split)
    train = np.setdiff1d(np.arange(len(y)), test)
    return Split(X[train], y[train], X[test], y[test])


def parser(description: str | None) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description)
    result.add_argument("--data", type=Path, required=True, help="the folder of tables")
    result.add_argument("--out", type=Path, default=Path("benchmark-results"))
    return result


class Results:
    """One line of JSON for each measurement. What is already there is not measured again."""

    def __init__(self, folder: Path, name: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / f"{name}.jsonl"
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        self.rows = [json.loads(line) for line in lines]

    def find(self, key: dict[str, Any]) -> dict[str, Any] | None:
        return next((row for row in self.rows if key.items() <= row.items()), None)

    def add(self, row: dict[str, Any]) -> dict[str, Any]:
        self.rows.append(row)
        with self.path.open("a") as file:
            print(json.dumps(row), file=file)
        print(row, flush=True)
        return row

    def measure(self, key: dict[str, Any], compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        return self.find(key) or self.add(key | compute())


def timed(function: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    """Return the function's result, and the seconds that it took."""
    started = time.perf_counter()
    return function(*args), time.perf_counter() - started


def watched(function: Callable[..., Any], *args: Any) -> tuple[Any, dict[str, float]]:
    """Return the result, the seconds taken, and the most that resident memory rose by."""
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.02):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    result, seconds = timed(function, *args)
    done.set()
    return result, {"seconds": seconds, "extra_mb": (max(sizes) - sizes[0]) / 1e6}


def fitted(kind: type, X: Any, y: Any, seed: int = 0, **settings: Any) -> tuple[Any, dict]:
    """Return a fitted estimator, with the seconds and the warnings of its fit."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model, seconds = timed(kind(random_state=seed, **settings).fit, X, y)
    return model, {"seconds": seconds, "warnings": len(caught)}


def error_of(model: Any, split: Split, metric: str) -> float:
    """Return the test rows' "rmse", "1-auc", or else their log loss."""
    if metric == "rmse":
        return root_mean_squared_error(split.y_test, model.predict(split.X_test))
    probabilities = model.predict_proba(split.X_test)
    if metric == "1-auc":
        return 1 - roc_auc_score(split.y_test, probabilities[:, 1])
    return log_loss(split.y_test, probabilities, labels=model.classes_)


def print_table(title: str, rows: pd.DataFrame, cell: str) -> None:
    """Print the means over splits as Markdown, each cell by the format string `cell`."""
    if rows.empty:
        return
    means = rows.groupby(["method", "table"]).mean(numeric_only=True)
    cells = means.apply(lambda row: cell.format(**row), axis=1).unstack(fill_value="")
    cells = cells.loc[rows["method"].unique(), rows["table"].unique()]
    print(f"\n{title}\n\n| | " + " | ".join(cells.columns) + " |")
    print("| --- " * (len(cells.columns) + 1) + "|")
    for name, row in cells.iterrows():
        print(f"| {name} | " + " | ".join(row) + " |")
