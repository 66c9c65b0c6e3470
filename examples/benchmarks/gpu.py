"""Default fits on a GPU, with graphs and with eager steps, against two CPU cores.

It first checks the GPU's posterior against the CPU's, and fails if they differ. Every fit has two
threads for its work on the CPU. It needs no data, and takes under eight minutes.
"""

import argparse
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.datasets import make_friedman1
from sklearn.model_selection import train_test_split
from tables import Split, error_of, fitted
from threadpoolctl import threadpool_limits

from sksgld import SGLDClassifier, SGLDRegressor

SIZES, TEST_ROWS, COLUMNS, SEEDS = (1000, 10_000, 100_000, 1_000_000), 20_000, 20, (0, 1, 2)
# The most that the devices' means may differ by, in posterior standard deviations, and the range
# for the ratio of those.
MAX_SHIFT, RATIOS = 0.75, (0.75, 1.33)


class Clock:
    """A constant schedule that notes when it is asked, and so how long the steps take."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def __call__(self, step: int, n_steps: int) -> float:
        self.times.append(time.perf_counter())
        return 1.0


def friedman(n_rows: int) -> Split:
    """The test rows have no noise, so their error is that of the function."""
    X, y = make_friedman1(n_rows, COLUMNS, noise=1.0, random_state=n_rows)
    return Split(X, y, *make_friedman1(TEST_ROWS, COLUMNS, random_state=0))


def real(path: Path) -> Split:
    """Hold out a fifth of the rows, and keep at most 100,000 of the others."""
    X = pd.read_csv(path)
    y = X.pop("target")
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
    return Split(X[:100_000], y[:100_000], X_test, y_test)


def check_posterior(n_rows: int) -> bool:
    """Compare the GPU with the CPU, and for scale the CPU with itself."""
    split, rows = friedman(n_rows), {}
    cases = {"CPU": ("cpu", 0), "CPU, another seed": ("cpu", 1), "GPU": ("cuda", 2)}
    for name, (device, seed) in cases.items():
        model, _ = fitted(SGLDRegressor, split.X, split.y, seed, device=device)
        uq = model.predict_uq(split.X_test)
        std = np.sqrt(uq.epistemic_var)
        if name == "CPU":
            first_mean, first_std = uq.mean, std
        rows[name] = {
            "shift": np.sqrt(np.mean(((uq.mean - first_mean) / first_std) ** 2)),
            "ratio": np.median(std / first_std),
            "truth in 90% band": np.mean(np.abs(uq.mean - split.y_test) < 1.645 * std),
        }
    print(f"\nThe posterior on {n_rows:,} rows\n{pd.DataFrame(rows).T.round(3)}", flush=True)
    return rows["GPU"]["shift"] < MAX_SHIFT and RATIOS[0] < rows["GPU"]["ratio"] < RATIOS[1]


def measure(split: Split, way: str, seed: int) -> dict[str, float]:
    labels = split.y.dtype.kind != "f" and len(np.unique(split.y)) == 2
    kind, clock = SGLDClassifier if labels else SGLDRegressor, Clock()
    kind._tuning = replace(kind._tuning, cuda_graphs=way != "eager")
    device = "cpu" if way == "CPU" else "cuda"
    model, found = fitted(kind, split.X, split.y, seed, device=device, schedule=clock)
    return found | {
        "sampling": clock.times[-1] - clock.times[0],
        "error": error_of(model, split, "log loss" if labels else "rmse"),
        "chains": model.n_chains_,
        "batch": model.batch_size_,
        "steps": model.n_steps_,
    }


def compare(name: str, split: Split) -> None:
    """Eager steps give the graphs' draws, and so take one seed. So does a very large table."""
    seeds = SEEDS if len(split.y) <= 100_000 else SEEDS[:1]
    runs = [(way, seed) for seed in seeds for way in ("CPU", "graphs")] + [("eager", SEEDS[0])]
    rows = pd.DataFrame([measure(split, *run) for run in runs], [way for way, _ in runs])
    found = rows.groupby(level=0, sort=False).median()
    print(f"\n{name}: {len(split.y):,} rows, medians of {len(seeds)} seeds\n{found.round(5)}")
    fit, steps = (found[column] / found[column]["graphs"] for column in ("seconds", "sampling"))
    print(f"A fit is {fit['CPU']:.1f} times as fast as the CPU's.", end=" ")
    print(f"Graphs are {steps['eager']:.1f} times as fast as eager steps.", flush=True)


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("tables", nargs="*", type=Path, help="CSV files with a column 'target'")
    paths = arguments.parse_args().tables
    if not torch.cuda.is_available():
        sys.exit("torch can use no GPU.")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    torch.set_num_threads(2)
    threadpool_limits(2)
    first = friedman(SIZES[0])
    for device in ("cpu", "cuda", "cuda"):
        _, found = fitted(SGLDRegressor, first.X, first.y, device=device)
        print(f"A fit of {SIZES[0]:,} rows on {device}, with any loading: {found['seconds']:.1f} s")
    if not all([check_posterior(SIZES[0]), check_posterior(100_000)]):
        sys.exit("The GPU's posterior differs from the CPU's.")
    for n_rows in SIZES:
        compare("Friedman's function", friedman(n_rows))
    for path in paths:
        compare(path.stem, real(path))


if __name__ == "__main__":
    main()
