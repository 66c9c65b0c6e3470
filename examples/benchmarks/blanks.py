"""Ten everyday tables with a fifth of their cells blanked at random, in training and in testing.

They are the first five of each task, by name, among those that had no part in any default.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from everyday import N_FOLDS, both_versions, load, metrics, ours, peer
from tables import Results, Split, parser

SHARE, N_TABLES = 0.2, 5


def blanked(split: Split, seed: int) -> Split:
    rng = np.random.default_rng(seed)
    X, X_test = (own.mask(rng.random(own.shape) < SHARE) for own in (split.X, split.X_test))
    return split._replace(X=X, X_test=X_test)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--released", type=Path, required=True, help="a checkout of a release")
    options = arguments.parse_args()
    folder, results = options.data / "everyday", Results(options.out, "blanks")
    tables = pd.Series(metrics(folder, "report")).sort_index(key=lambda names: names.str.lower())
    with both_versions(options.released) as versions:
        for table, metric in tables.groupby(tables).head(N_TABLES).items():
            for fold in range(N_FOLDS):
                split, key = (
                    blanked(load(folder, table, fold), fold),
                    {"table": table, "fold": fold},
                )
                results.measure(
                    key | {"method": "CatBoost"}, partial(peer, "CatBoost", split, metric)
                )
                for name, process in versions.items():
                    if not results.find(own := key | {"method": name}):
                        results.add(own | process.submit(ours, split, metric).result())
    rows = pd.DataFrame(results.rows)
    print(
        rows.pivot_table(["error", "coverage", "seconds"], "table", "method").round(4).to_string()
    )
    errors = np.log(rows.pivot_table("error", "table", "method"))
    print("\nToday's error over the others'\n", np.exp(errors.rsub(errors["now"], axis=0).mean()))


if __name__ == "__main__":
    main()
