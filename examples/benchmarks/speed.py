"""The time and the memory of fits and predictions. Run nothing else meanwhile.

Contenders take turns, round after round, so that a noisy machine slows them alike.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from quality import regression_scores
from sklearn.datasets import make_friedman1
from sklearn.preprocessing import scale
from step_rates import race
from tables import Results, load, parser, timed, watched

from sksgld import SGLDRegressor

START = """
import time, sksgld
started = time.perf_counter()
sksgld.SGLDRegressor(n_steps=2).fit([[0], [1], [2]], [0, 1, 3])
print(time.perf_counter() - started)
"""


def in_rounds(results: Results, title: str, one_round: Callable[[], dict[str, float]]) -> None:
    """Print the median and the range of each figure, over three rounds."""
    rounds = [results.measure({"part": title, "round": n}, one_round) for n in range(3)]
    print(f"\n{title}")
    for name, values in pd.DataFrame(rounds).drop(columns=["part", "round"]).items():
        print("| {} | {:.5g} ({:.5g} to {:.5g}) |".format(name, *values.quantile([0.5, 0, 1])))


def start_seconds() -> dict[str, float]:
    """Time a tiny fit in two new processes. The first finds an empty cache."""
    command = [sys.executable, "-W", "ignore", "-c", START]
    with tempfile.TemporaryDirectory() as folder:
        run = partial(
            subprocess.check_output, command, env=os.environ | {"NUMBA_CACHE_DIR": folder}
        )
        return {name: float(run()) for name in ("compiling", "cached")}


def slower_fits(X: np.ndarray, y: np.ndarray) -> dict[str, float]:
    """Return the time on one thread, and on torch, as multiples of a default fit's."""

    def seconds(**settings: Any) -> float:
        return timed(SGLDRegressor(random_state=0, **settings).fit, X, y)[1]

    usual, on_torch, threads = seconds(), seconds(backend="torch"), torch.get_num_threads()
    torch.set_num_threads(1)
    alone = seconds()
    torch.set_num_threads(threads)
    return {"one thread": alone / usual, "torch": on_torch / usual}


def predictions(model: SGLDRegressor, X: np.ndarray, y: np.ndarray) -> dict[str, float]:
    """Return milliseconds, the test NLL and the megabytes saved."""
    found, many = {}, np.resize(X, (10_000, X.shape[1]))
    for method in (model.predict, model.predict_interval):
        for rows, count in ((X[:1], 200), (many, 3)):
            seconds = np.median([timed(method, rows)[1] for _ in range(count)])
            found[f"{method.__name__}, {len(rows)} rows"] = 1000 * seconds
    nll = -model.predict_dist(X).logpdf(y).mean()
    return found | {"NLL": nll, "saved_mb": len(pickle.dumps(model)) / 1e6}


def million_rows() -> dict[str, Any]:
    X, y = make_friedman1(1_000_000, 50, noise=1.0, random_state=0)
    model, fit = watched(SGLDRegressor(random_state=0).fit, X, y)
    predict = watched(model.predict_uq, X)[1]
    X_test, y_test = make_friedman1(10_000, 50, noise=1.0, random_state=1)
    scores = regression_scores(y_test, model.predict_dist(X_test))
    return {"fit": fit, "predict_uq": predict, "saved_mb": len(pickle.dumps(model)) / 1e6} | scores


def main() -> None:
    options = parser(__doc__).parse_args()
    data, results = options.data, Results(options.out, "speed")
    X, y, X_test, y_test = load(data, "concrete", 0)
    whole = SGLDRegressor(random_state=0).fit(X, y)
    results.measure({"task": "a million rows"}, million_rows)
    for name, model in {"all draws": whole, "32 draws": whole.subsample_draws(32)}.items():
        in_rounds(results, name, partial(predictions, model, X_test, y_test))
    in_rounds(results, "seconds of a first fit", start_seconds)
    X, y, *_ = load(data, "kin8nm", 0)
    in_rounds(results, "multiples of the time for kin8nm", partial(slower_fits, X, y))
    in_rounds(results, "chain-steps a second", race(scale(X), scale(y)))
    print(*(row for row in results.rows if "round" not in row), sep="\n")


if __name__ == "__main__":
    main()
