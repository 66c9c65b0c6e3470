"""The time of default fits and predictions on the TabArena tables, against the last release.

The two versions take turns. Run nothing else meanwhile.
"""

import warnings
from pathlib import Path

import arena
import numpy as np
import pandas as pd
from everyday import both_versions
from tables import Results, Split, fitted, parser, timed

from sksgld import SGLDClassifier, SGLDRegressor

ROUNDS, LARGE, SIDE = 2, 5000, 3000


def product_rate() -> float:
    """Return the GFLOP/s of a large float32 product, in the faster of NumPy and torch."""
    import torch

    matrix = np.random.default_rng(0).random((SIDE, SIDE), np.float32)
    pairs = [(np.matmul, matrix), (torch.matmul, torch.from_numpy(matrix))] * 3
    return 2 * SIDE**3 / min(timed(multiply, a, a)[1] for multiply, a in pairs) / 1e9


def operations(model: SGLDRegressor | SGLDClassifier, n_rows: int) -> float:
    """Count those of the layers' products, for the distinct rows of each batch.

    A weight is used forwards, for its own gradient, and for the friction's share of the rows. All
    but the first layer's are also used backwards.
    """
    first, *later = (rows * columns for rows, columns in model._state.model.layers)
    passes = 2 + model._tuning.friction_share
    distinct = n_rows * -np.expm1(-model.batch_size_ / n_rows)
    row = 2 * (passes * first + (passes + 1) * sum(later))
    return row * distinct * model.n_steps_ * model.n_chains_


def measure(split: Split, metric: str, backend: str, *, count: bool) -> dict[str, float]:
    kind = SGLDRegressor if metric == "rmse" else SGLDClassifier
    model, found = fitted(kind, split.X, split.y, backend=backend)
    with warnings.catch_warnings(action="ignore"):
        many, one = (
            min(timed(model.predict, rows)[1] for _ in range(rounds))
            for rows, rounds in ((split.X_test[:2000], 3), (split.X_test[:1], 30))
        )
    found = {"fit": found["seconds"], "predict": many, "one row": one, "rows": len(split.y)}
    if count:
        found["GFLOP/s"] = operations(model, model._state.n_rows) / found["fit"] / 1e9
    return found


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--released", type=Path, required=True, help="a checkout of a release")
    arguments.add_argument("--backend", default="auto")
    arguments.add_argument("--only", nargs="+", help="some of the tables")
    options = arguments.parse_args()
    folder, results = options.data / "arena", Results(options.out, f"fit_times_{options.backend}")
    with both_versions(options.released) as versions:
        for process in versions.values():
            process.submit(arena.warm_up).result()
        for table, metric in arena.metrics(folder).items():
            if options.only and table not in options.only:
                continue
            split = arena.load(folder, table, 1)
            for number in range(ROUNDS):
                for name, process in versions.items():
                    if not results.find(key := {"table": table, "round": number, "version": name}):
                        own = process.submit(
                            measure, split, metric, options.backend, count=name == "now"
                        )
                        results.add(key | own.result())
    best = pd.DataFrame(results.rows).groupby(["version", "table"])
    now, then = best.min().loc["now"], best.min().loc["then"]
    ratios = (now / then)[["fit", "predict", "one row"]]
    shares = best["GFLOP/s"].max().loc["now"] / (rate := product_rate())
    print(f"\nTimes over the release's, and shares of {rate:.0f} GFLOP/s")
    print(ratios.assign(share=shares, seconds=now["fit"], rows=now["rows"]).round(2).to_string())
    print(np.exp(np.log(ratios).groupby(now["rows"].ge(LARGE).rename("large")).mean()))


if __name__ == "__main__":
    main()
