"""Finds which way each constant of `Tuning` should move, over the tables that may choose them.

One table's error scatters by more than most constants change it, and a trial of one setting on all
tables takes minutes. So each split of each table tries a setting of its own, with every constant a
step up or down at random, and then the opposite setting, with the same seed. A regression of the
pairs' differences on their directions gives the slopes of all constants at once.

Move the constants whose slope is clear, leave the others, and search again with a new `--out`.
A search can be stopped at any time, and goes on where it was.
"""

import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import arena
import everyday
import numpy as np
import pandas as pd
import torch
from tables import Results, Split, error_of, fitted, parser

from sksgld import SGLDClassifier, SGLDRegressor
from sksgld._utils.tuning import Tuning

#: A step multiplies or divides a constant by this.
FACTORS = {
    "width": 1.25,
    "large_table_rows": 2,
    "base_steps": 1.4,
    "min_steps": 1.4,
    "base_batch_size": 1.6,
    "max_batch_share": 1.4,
    "max_derived": 1.6,
    "max_curved": 1.5,
    "curve_variance": 3,
    "score_bend": 2,
    "rank_position_share": 2,
    "min_scale_share": 1.7,
    "linear_range": 1.8,
    "max_indicators": 2,
    "derived_variance": 3,
    "hidden_gain": 1.6,
    "output_gain": 2.5,
    "class_gain": 2.5,
    "shape_gain": 3,
    "overall_effect": 1.4,
    "linear_effect": 1.6,
    "threshold_effect": 1.5,
    "source_effect": 1.5,
    "network_source_effect": 1.7,
    "kind_effect": 1.5,
    "nonlinear_effect": 1.6,
    "network_effect": 1.6,
    "noise_damping": 1.7,
    "step_size": 1.5,
    "search_rate": 1.8,
    "max_rotated_side": 1.6,
}
#: A step adds or subtracts this.
INCREMENTS = {"depth": 1, "start_effect_std": 0.3}
NAMES = [*FACTORS, *INCREMENTS]
CLIP = 0.15  # Of a difference in log error, so that one wild row does not choose a default.


def stepped(directions: dict[str, int]) -> Tuning:
    values = {}
    for name, sign in directions.items():
        now = getattr(Tuning(), name)
        value = now * FACTORS[name] ** sign if name in FACTORS else now + sign * INCREMENTS[name]
        values[name] = round(value) if Tuning.__annotations__[name] is int else value
    return replace(Tuning(), **values)


def measure(split: Split, metric: str, tuning: Tuning, seed: int) -> dict[str, float]:
    """Return the logarithms of the error and of the fit's time, and the test rows' NLL."""
    kind = SGLDRegressor if metric == "rmse" else SGLDClassifier
    kind._tuning = tuning
    model, found = fitted(kind, split.X, split.y, seed)
    with warnings.catch_warnings(action="ignore"):
        error = error_of(model, split, metric)
        if metric == "rmse":
            nll = -np.mean(model.predict_dist(split.X_test).logpdf(split.y_test).clip(-20))
        else:
            nll = error_of(model, split, "log loss")
    return {"error": np.log(error), "nll": nll, "time": np.log(found["seconds"])}


def compare(data: Path, metric: str, task: dict[str, Any], names: list[str]) -> dict[str, Any]:
    """Return a random direction, and how much higher each measure is there than opposite."""
    source = arena if task["source"] == "arena" else everyday
    split = source.load(data / task["source"], task["table"], task["split"])
    rng = np.random.default_rng([seed := task["seed"], task["split"], *task["table"].encode()])
    signs = dict(zip(names, rng.choice([-1, 1], len(names)).tolist(), strict=True))
    opposite = {name: -sign for name, sign in signs.items()}
    up, down = (measure(split, metric, stepped(way), seed) for way in (signs, opposite))
    return task | signs | {"metric": metric} | {name: up[name] - down[name] for name in up}


def tuning_tables(data: Path) -> Iterator[tuple[str, str, str, range]]:
    """Yield each table's source, name, metric and splits. The others are kept for reports."""
    for table, metric in arena.metrics(data / "arena").items():
        n_splits = len((data / f"arena/{table}.test_rows.txt").read_text().splitlines())
        yield "arena", table, metric, range(1, n_splits)
    for table, metric in everyday.metrics(data / "everyday", "tune").items():
        yield "everyday", table, metric, range(everyday.N_FOLDS)


def start_worker() -> None:
    torch.set_num_threads(1)
    arena.warm_up()


def slopes(pairs: pd.DataFrame, differences: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return what each constant's two steps do to a measure, and the standard error of that."""
    inverse = np.linalg.pinv(signs := pairs.filter(NAMES).to_numpy(float))
    found = inverse @ differences
    spread = np.std(differences - signs @ found, ddof=len(found))
    return found, spread * np.linalg.norm(inverse, axis=1)


def summarise(pairs: pd.DataFrame) -> pd.DataFrame:
    """In a z score each table counts alike, whether its error moves by tenths or by tens of %."""
    columns = {}
    for name in ("error", "nll"):
        clipped = pairs[name].clip(-CLIP, CLIP)
        usual = (clipped**2).groupby(pairs["table"]).transform("mean") ** 0.5
        columns[f"100 x {name}"] = 100 * slopes(pairs, clipped)[0]
        columns[f"z of {name}"] = np.divide(*slopes(pairs, clipped / usual))
    columns["100 x time"] = 100 * slopes(pairs, pairs["time"])[0]
    return pd.DataFrame(columns, pairs.filter(NAMES).columns)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, nargs="*", default=range(15), help="one a pass")
    arguments.add_argument("--constants", nargs="+", choices=NAMES, default=NAMES)
    arguments.add_argument("--workers", type=int, default=2)
    options = arguments.parse_args()
    results = Results(options.out, "search")
    pool, jobs = ProcessPoolExecutor(options.workers, get_context("spawn"), start_worker), []
    for seed in options.seeds:
        for source, table, metric, splits in tuning_tables(options.data):
            split = splits[seed % len(splits)]
            if not results.find(
                task := {"source": source, "table": table, "split": split, "seed": seed}
            ):
                jobs.append(pool.submit(compare, options.data, metric, task, options.constants))
    try:
        for job in as_completed(jobs):
            results.add(job.result())
    finally:
        pool.shutdown(cancel_futures=True)
    pairs = pd.DataFrame(results.rows)
    for name, part in [("all", pairs), *pairs.groupby("source")]:
        print(f"\nFrom a step down to a step up, over {len(part)} pairs: {name}")
        print(summarise(part).round(2).to_string())


if __name__ == "__main__":
    main()
