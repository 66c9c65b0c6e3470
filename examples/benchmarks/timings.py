"""What `speed.py` times in a process of either version, and the processor's own limit."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
import torch
from numba.core.dispatcher import Dispatcher
from tables import fitted, load, timed

import sksgld

ROWS = 10_000
START = """
import time, sksgld
started = time.perf_counter()
sksgld.SGLDRegressor(n_steps=2).fit([[0], [1], [2]], [0, 1, 3])
print(time.perf_counter() - started)
"""
LIMIT = """
import timeit, numpy as np
a = np.ones((2000, 2000), np.float32)
print(2e-9 * len(a) ** 3 / np.median(timeit.repeat(lambda: a @ a, number=1, repeat=9)))
"""


def printed(program: str, **settings: str) -> float:
    """Run a program in a new process, with this one's version of sksgld."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS")}
    kept["PYTHONPATH"] = str(Path(sksgld.__file__).parents[1])
    command = [sys.executable, "-P", "-W", "ignore", "-c", program]
    return float(subprocess.check_output(command, env=kept | settings))


def limit(n_threads: int) -> float:
    """Return the GFLOP/s of NumPy's float32 product. torch's is far lower on AMD's processors."""
    return printed(LIMIT, OPENBLAS_NUM_THREADS=str(n_threads))


def start_seconds() -> dict[str, float]:
    """Time a tiny fit in two new processes. The first finds an empty cache."""
    with tempfile.TemporaryDirectory() as folder:
        return {name: printed(START, NUMBA_CACHE_DIR=folder) for name in ("compiling", "cached")}


@contextmanager
def torch_threads(count: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    yield
    torch.set_num_threads(before)


@contextmanager
def kernel_calls() -> Iterator[list[tuple[float, float]]]:
    """Collect when each call of a kernel starts and ends."""
    calls = []

    def watched(kernel: Dispatcher) -> Callable[..., Any]:
        def call(*args: Any) -> Any:
            started, result = time.perf_counter(), kernel(*args)
            calls.append((started, time.perf_counter()))
            return result

        return call

    with ExitStack() as stack:
        for module in [m for name, m in sys.modules.items() if name.startswith("sksgld.")]:
            for name, item in list(vars(module).items()):
                if isinstance(item, Dispatcher):
                    stack.enter_context(mock.patch.object(module, name, watched(item)))
        yield calls


def covered_seconds(calls: list[tuple[float, float]]) -> float:
    """Return for how long at least one of the calls was running."""
    starts, ends = np.sort(calls, axis=0).T
    return float((ends - np.maximum(starts, np.r_[0, ends[:-1]])).sum())


def gigaflops(model: Any) -> float:
    """Count a fit's matrix products: three a layer (two for the first), and the rotations.

    The friction's pass is not counted, and a row that a batch draws twice is counted twice.
    """
    shapes, longest = model._state.model.layout.shapes, 128
    passes = 3 * sum(m * n for m, n in shapes) - np.prod(shapes[0])
    rotations = 2 * sum(m * n * sum(side for side in (m, n) if side <= longest) for m, n in shapes)
    return 2e-9 * model.n_chains_ * model.n_steps_ * (passes * model.batch_size_ + rotations)


def task(data: Path, table: str, kind: str) -> tuple[type, np.ndarray, np.ndarray]:
    """The classifier tells which side of its median y is on."""
    X, y, *_ = load(data, table, 0)
    if kind == "classifier":
        return sksgld.SGLDClassifier, X, y > np.median(y)
    return sksgld.SGLDRegressor, X, y


def fit(
    data: Path, table: str, kind: str, n_columns: int = 0, threads: int = 0, **settings: Any
) -> dict[str, float]:
    """Time a whole fit. Columns of noise bring the table up to `n_columns`."""
    default_model(data, kind, frame=False)  # Loads the kernels.
    estimator, X, y = task(data, table, kind)
    noise = np.random.default_rng(0).normal(size=(len(X), max(0, n_columns - X.shape[1])))
    with torch_threads(threads), kernel_calls() as calls:
        model, report = fitted(estimator, np.c_[X, noise], y, **settings)
    return {
        "seconds": (seconds := report["seconds"]),
        "in kernels": covered_seconds(calls) / seconds if calls else 0,
        "GFLOP/s": gigaflops(model) / seconds,
        "n_steps": model.n_steps_,
        "batch_size": model.batch_size_,
        "width": model.hidden_layer_sizes_[0],
        "depth": len(model.hidden_layer_sizes_),
    }


@cache
def default_model(data: Path, kind: str, *, frame: bool) -> tuple[Any, Any, np.ndarray]:
    estimator, X, y = task(data, "concrete", kind)
    X = pd.DataFrame(X).add_prefix("x") if frame else X
    return fitted(estimator, X, y)[0], X, y


def prediction(data: Path, method: str, rows: str, n_draws: int = 0) -> dict[str, float]:
    """Time a default model of concrete on one row of an "array" or a "frame", or on "many"."""
    kind = "classifier" if method == "predict_proba" else "regressor"
    model, X, y = default_model(data, kind, frame=rows == "frame")
    model = model.subsample_draws(n_draws) if n_draws else model
    X, count = (np.resize(X, (ROWS, X.shape[1])), 3) if rows == "many" else (X[:1], 200)

    def crps(X: np.ndarray) -> np.ndarray:
        return model.predict_dist(X).crps(np.resize(y, len(X)))

    function = crps if method == "crps" else getattr(model, method)
    return {"seconds": float(np.median([timed(function, X)[1] for _ in range(count)]))}
