"""The parts of `speed.py` that compare the fused back end with torch's, and with version 0.1."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from tables import SMALL, Results, load, timed

from sksgld import SGLDClassifier, SGLDRegressor

ROUNDS, ROWS = 5, 10_000
START = """
import time, sksgld
started = time.perf_counter()
sksgld.SGLDRegressor(n_steps=2).fit([[0], [1], [2]], [0, 1, 3])
print(time.perf_counter() - started)
"""


def start_seconds() -> dict[str, float]:
    """Time a tiny fit in new processes. The first finds an empty cache."""
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-W", "ignore", "-c", START]
        settings = os.environ | {"NUMBA_CACHE_DIR": cache}
        times = [float(subprocess.check_output(command, env=settings)) for _ in range(4)]
    return {"compiling": times[0], "cached": np.median(times[1:])}


def median_seconds(function: Callable[..., Any], *args: Any, count: int = 3) -> float:
    return float(np.median([timed(function, *args)[1] for _ in range(count)]))


def spread(values: pd.Series) -> str:
    return "{:.2f} ({:.2f} to {:.2f})".format(*values.quantile([0.5, 0, 1]))


def gigaflops(model: Any) -> float:
    """Count a fit's matrix products: three a layer (two for the first), and the rotations."""
    shapes = model._state.model.layout.shapes
    passes = 3 * sum(m * n for m, n in shapes) - np.prod(shapes[0])
    rotations = 2 * sum(m * n * (m + n) for m, n in shapes)
    return 2e-9 * model.n_chains_ * model.n_steps_ * (passes * model.batch_size_ + rotations)


def fit_round(kind: type, X: np.ndarray, y: np.ndarray) -> dict[str, float]:
    row, large = {}, torch.randn(2000, 2000)
    for backend in ("torch", "fused"):
        model, row[backend] = timed(kind(backend=backend, random_state=0).fit, X, y)
    peak = 2e-9 * len(large) ** 3 / median_seconds(torch.mm, large, large)
    return row | {"rate": gigaflops(model) / row["fused"], "peak": peak}


def fits(data: Path, results: Results) -> None:
    """Time whole default fits. The classifier tells which side of its median y is on."""
    SGLDRegressor().fit(*load(data, "yacht", 0)[:2])
    print("| fit | torch | fused | ratio | GFLOP/s | share of a large product's |")
    for table in ("concrete", "kin8nm"):
        X, y, *_ = load(data, table, 0)
        for kind, target in ((SGLDRegressor, y), (SGLDClassifier, y > np.median(y))):
            key, compute = (
                {"backends": f"{table}, {kind.__name__}"},
                partial(fit_round, kind, X, target),
            )
            rows = pd.DataFrame(results.measure(key | {"round": n}, compute) for n in range(ROUNDS))
            cells = rows[["torch", "fused", "rate"]].median()
            print(
                f"| {key['backends']} | {cells['torch']:.2f} | {cells['fused']:.2f} | "
                f"{spread(rows['torch'] / rows['fused'])} | {cells['rate']:.0f} | "
                f"{(rows['rate'] / rows['peak']).median():.0%} |"
            )


def concrete(data: Path) -> tuple[pd.DataFrame, np.ndarray]:
    X, y, *_ = load(data, "concrete", 0)
    return pd.DataFrame(X).add_prefix("x"), y


def default_models(X: pd.DataFrame, y: np.ndarray) -> dict[str, list[Any]]:
    """Fit each estimator to the array and to the frame."""
    kinds = {"regressor": (SGLDRegressor, y), "classifier": (SGLDClassifier, y > np.median(y))}
    return {
        name: [kind(random_state=0).fit(table, target) for table in (X.to_numpy(), X)]
        for name, (kind, target) in kinds.items()
    }


def prediction_seconds(models: list[Any], X: pd.DataFrame, y: np.ndarray) -> dict[str, float]:
    model, rows, y = models[0], np.resize(X, (ROWS, X.shape[1])), np.resize(y, ROWS)
    times = {
        "predict_uq": median_seconds(model.predict_uq, rows),
        "array row": median_seconds(model.predict_uq, rows[:1], count=100),
        "frame row": median_seconds(models[1].predict_uq, X[:1], count=100),
    }
    if not hasattr(model, "subsample_draws"):
        return times | {"predict": median_seconds(model.predict, rows)}
    times["32 draws"] = median_seconds(model.subsample_draws(32).predict_uq, rows, count=9)
    if isinstance(model, SGLDRegressor):
        times["interval"] = timed(model.predict_interval, rows)[1]
        times["crps"] = timed(model.predict_dist(rows).crps, y)[1]
    return times


def released_round(data: Path, file: Path) -> None:
    """Runs under version 0.1, and leaves its models in the `file`."""
    X, y = concrete(data)
    if not file.exists():
        file.write_bytes(pickle.dumps(default_models(X, y)))
    models = pickle.loads(file.read_bytes())
    print(json.dumps({name: prediction_seconds(pair, X, y) for name, pair in models.items()}))


def predictions(data: Path, released: Path, results: Results) -> None:
    """Time version 0.1's default models there and here, and today's, which have as many draws."""
    (X, y), file = concrete(data), results.path.with_name("released.pickle")
    own, settings = default_models(X, y), os.environ | {"PYTHONPATH": str(released.resolve())}

    def one_round() -> dict[str, Any]:
        command = [sys.executable, __file__, data, file]
        then, now = json.loads(subprocess.check_output(command, env=settings)), {}
        for name, pair in pickle.loads(file.read_bytes()).items():
            pair = [model.set_params(backend="auto") for model in pair]
            now[f"{name}, same draws"] = prediction_seconds(pair, X, y)
            now[f"{name}, default"] = prediction_seconds(own[name], X, y)
        return {"then": then, "now": now}

    rounds = [results.measure({"predictions": 0, "round": n}, one_round) for n in range(ROUNDS)]
    for name in rounds[0]["now"]:
        then = pd.DataFrame(row["then"][name.split(",")[0]] for row in rounds)
        now = pd.DataFrame(row["now"][name] for row in rounds)
        print(f"{name}: milliseconds then and now, and the ratio")
        for task in now:
            old = now["predict_uq"] if task == "32 draws" else then.get(task, then["predict"])
            ratio = now[task] / old if task in ("interval", "crps") else old / now[task]
            cells = " | ".join(f"{1e3 * times.median():.4g}" for times in (old, now[task]))
            print(f"| {task} | {cells} | {spread(ratio)} |")


def cost_of_fewer_draws(data: Path) -> dict[str, list[float]]:
    """Return the test NLL and the megabytes saved, over five splits: with all draws, and 32."""
    found = {}
    for table in SMALL:
        rows = []
        for split in range(5):
            X, y, X_test, y_test = load(data, table, split)
            whole = SGLDRegressor(random_state=0).fit(X, y)
            models = whole, whole.subsample_draws(32)
            nlls = [-model.predict_dist(X_test).logpdf(y_test).mean() for model in models]
            rows.append(nlls + [len(pickle.dumps(model)) / 1e6 for model in models])
        found[table] = np.mean(rows, axis=0).tolist()
    return found


if __name__ == "__main__":
    released_round(*map(Path, sys.argv[1:]))
