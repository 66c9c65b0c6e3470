"""Default fits beside those of an earlier release, in turns: seconds, and test NLL.

Run nothing else meanwhile.
"""

from concurrent.futures import Executor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from tables import CLASSIFICATION, LARGE, SMALL, Results, both_versions, fitted, load, parser

import sksgld


def evaluate(data: Path, table: str, split: int) -> dict[str, float]:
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
    with both_versions(options.released) as workers:
        compare = partial(in_turns, workers, options.data)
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
