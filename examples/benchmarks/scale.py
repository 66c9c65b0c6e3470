"""Time and memory from ten thousand rows to a million, on synthetic data with 50 features."""

import pickle
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from quality import regression_scores
from sklearn.datasets import make_friedman1
from tables import Results, load, parser, timed

from sksgld import SGLDRegressor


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


def million_rows(X: np.ndarray, y: np.ndarray) -> dict[str, Any]:
    model, fit = watched(SGLDRegressor(random_state=0).fit, X, y)
    predict = watched(model.predict_uq, X)[1]
    X_test, y_test = make_friedman1(10_000, 50, noise=1.0, random_state=1)
    scores = regression_scores(y_test, model.predict_dist(X_test))
    return {"fit": fit, "predict_uq": predict, "saved_mb": len(pickle.dumps(model)) / 1e6} | scores


def step_cost(X: np.ndarray, y: np.ndarray) -> dict[str, float]:
    """Read the clock from inside the loop, through the schedule, which every step calls."""

    def milliseconds(n_rows: int) -> float:
        clock = []
        model = SGLDRegressor(n_steps=2000, batch_size=512, random_state=0)
        model.set_params(schedule=lambda *_: clock.append(time.perf_counter()) or 1.0)
        model.fit(X[:n_rows], y[:n_rows])
        return 1000 * np.diff(clock).mean()

    sizes = [10_000, len(X)]
    times = np.median([[milliseconds(n_rows) for n_rows in sizes] for _ in range(3)], axis=0)
    return {f"ms at {n_rows} rows": value for n_rows, value in zip(sizes, times, strict=True)}


def time_limit(data: Path, max_time: float) -> dict[str, float]:
    X, y, X_test, y_test = load(data, "protein", 0)
    model, seconds = timed(SGLDRegressor(max_time=max_time, random_state=0).fit, X, y)
    return {"seconds": seconds} | regression_scores(y_test, model.predict_dist(X_test))


def main() -> None:
    options = parser(__doc__).parse_args()
    results = Results(options.out, "scale")
    X, y = make_friedman1(1_000_000, 50, noise=1.0, random_state=0)
    results.measure({"task": "a million rows"}, partial(million_rows, X, y))
    results.measure({"task": "step cost"}, partial(step_cost, X, y))
    for limit in (2, 10):
        results.measure({"max_time": limit}, partial(time_limit, options.data, limit))
    print(*results.rows, sep="\n")


if __name__ == "__main__":
    main()
