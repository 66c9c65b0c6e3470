"""Default fits beside those of an earlier release, in turns: seconds, and test NLL.

Run nothing else meanwhile.
"""

import sys
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from tables import CLASSIFICATION, LARGE, SMALL, Results, fitted, load, parser


def import_from(folder: Path) -> None:
    sys.path.insert(0, str(folder.resolve()))


def evaluate(data: Path, table: str, split: int) -> dict[str, float]:
    import sksgld  # Only now has the process chosen its version.

    X, y, X_test, y_test = load(data, table, split)
    if table in CLASSIFICATION:
        model, report = fitted(sksgld.SGLDClassifier, X, y)
        log_densities = model.predict_log_proba(X_test)[np.arange(len(y_test)), y_test]
    else:
        model, report = fitted(sksgld.SGLDRegressor, X, y)
        log_densities = model.predict_dist(X_test).logpdf(y_test)
    return report | {"NLL": -float(log_densities.mean())}


def in_turns(workers: dict[str, Executor], data: Path, table: str, split: int) -> dict[str, float]:
    return {
        f"{figure} {version}": value
        for version, worker in workers.items()
        for figure, value in worker.submit(evaluate, data, table, split).result().items()
    }


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--released", type=Path, required=True, help="holds that package")
    options = arguments.parse_args()
    results = Results(options.out, "release")
    pool = partial(ProcessPoolExecutor, 1, get_context("spawn"))
    with pool(import_from, (options.released,)) as then, pool() as now:
        compare = partial(in_turns, {"then": then, "now": now}, options.data)
        for table in ("yacht", "glass"):  # Compile before anything is timed.
            compare(table, 0)
        for table in SMALL + CLASSIFICATION + LARGE:
            for split in range(3 if table in LARGE else 5):
                results.measure({"table": table, "split": split}, partial(compare, table, split))
    rows = pd.DataFrame(results.rows).drop(columns="split")
    rows["time ratio"] = rows["seconds now"] / rows["seconds then"]
    print(rows.groupby("table", sort=False).mean().round(3).to_string())


if __name__ == "__main__":
    main()
