"""Switches off each rule of `Tuning` in turn, on the tables that may choose the defaults.

Each fit is compared with the mean of three default fits of the same split. A fit that does not read
a rule's constants is not repeated. The everyday tables are noisy, and hide most rules: before you
delete one, try it on the clean regression tables too. The script can be stopped at any time, and
goes on where it was.
"""

import math
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import arena
import everyday
import pandas as pd
import tables
from search import CLIP, measure, start_worker, tuning_tables
from tables import Results, parser

from sksgld._utils.tuning import Tuning

N_DEFAULTS = 3
SOURCES = {"everyday": everyday, "arena": arena, "regression": tables}
#: For each rule, the values under which it does nothing.
OFF: dict[str, dict[str, Any]] = {
    "steps grow": {"steps_exponent": 0},
    "steps by cost": {"usual_row_cost": 10**9},
    "steps for curves": {"curve_steps": 1},
    "further chains": {"small_table_chains": 0},
    "half batches": {"max_batch_share": 1},
    "outlier fence": {"outlier_fence": 1e9},
    "least scale": {"min_scale_share": 0},
    "linear range": {"linear_range": 1e9},
    "curves": {"max_curved": 0},
    "curves only if linked": {"max_curved": 120, "max_derived": 240},
    "smoothness learned": {"smoothness": (-1.1, 0, 0)},
    "knots for rare values": {"place_shares": (0, 0)},
    "harmonics": {"max_harmonics": 0},
    "normal scores": {"score_bend": 2},
    "scores only if bent": {"score_bend": -1},
    "softened ranks": {"rank_position_share": 0},
    "blank effect by count": {"blank_rows": (1e8, 1e9)},
    "embeddings": {"max_indicators": 255},
    "embedding width by rows": {"min_embedding_width": 3, "max_embedding_width": 3},
    "derived start off": {"derived_variance": 1},
    "curves start off": {"curve_variance": 1},
    "class gain limit": {"max_class_gain": math.inf},
    "stiff shape": {"shape_gain": 12},
    "overall effect": {"overall_effect": 0},
    "linear effect": {"linear_effect": 0},
    "threshold effect": {"threshold_effect": 0},
    "source effect": {"source_effect": 0},
    "network source effect": {"network_source_effect": 0},
    "kind effect": {"kind_effect": 0},
    "nonlinear effect": {"nonlinear_effect": 0},
    "decay effect": {"decay_effect": 0},
    "network effect": {"network_effect": 0},
    "network ceiling": {"network_ceiling": 1e6},
    "mixed noise": {"max_mixed_rows": 0},
    "mixed noise only if small": {"max_mixed_rows": 10**9},
    "narrow bounds if few rows": {"full_bound_rows": 1},
    "noise damping": {"noise_damping": 1},
    "noise floor": {"noise_prior_rows": 0.01},
    "shape damping": {"shape_damping": (1.0, 1.0, 1.0)},
    "scale bound": {"normal_scale_bound": 10},
    "log scale margin": {"log_scale_nats": 0},
    "log scale margin a row": {"log_scale_row_nats": 0},
    "knee level": {"knee_level": 0},
    "knee ratio": {"max_straight_ratio": math.inf},
    "ends weighed": {"end_nats": (-2, -1)},
    "far rows": {"far_nats": math.inf},
    "start effects": {"start_effect_std": 0},
    "step limit": {"max_step_effect": 1e9},
    "search": {"search_rate": 0},
    "picked friction": {"friction_share": math.inf},
    "late ramp": {"explained_shares": (2, 3)},
    "rotation": {"max_rotated_side": 1},
}


def compare(data: Path, rules: list[str], task: dict[str, Any]) -> list[dict[str, Any]]:
    """Return by how much each measure rises without each rule, on one split of one table."""
    folder = data if task["source"] == "regression" else data / task["source"]
    split, read = SOURCES[task["source"]].load(folder, task["table"], task["split"]), set()

    class Watched(Tuning):
        def __getattribute__(self, name: str) -> Any:
            read.add(name)
            return super().__getattribute__(name)

    run = partial(measure, split, task["metric"])
    defaults = pd.DataFrame(run(Watched(), seed) for seed in range(N_DEFAULTS))
    rows = []
    for rule, values in ((rule, OFF[rule]) for rule in rules):
        # With the first seed, a rule that does not apply gives just the same error.
        if read & set(values) and (found := run(Tuning(**values), 0))["error"] != defaults.error[0]:
            rows.append({"rule": rule} | (pd.Series(found) - defaults.mean()).to_dict())
    return [task | row for row in rows]


def tasks(data: Path, wanted: str, n_splits: int) -> Iterator[dict[str, Any]]:
    clean = [("regression", table, "rmse", range(20)) for table in tables.SMALL]
    found = [*tuning_tables(data), *clean, ("regression", "airfoil", "rmse", range(1))]
    for number in range(n_splits):
        for source, table, metric, splits in found:
            if source == wanted and number < len(splits):
                yield {"source": source, "table": table, "split": splits[number], "metric": metric}


def summarise(rows: pd.DataFrame) -> pd.DataFrame:
    """In a z score each table counts alike, however far its error moves from seed to seed."""
    columns = {}
    for name in ("error", "nll"):
        clipped = rows[name].clip(-CLIP, CLIP)
        usual = (clipped**2).groupby(rows["table"]).transform("mean") ** 0.5
        scores = (clipped / usual).groupby(rows["rule"])
        columns[f"100 x {name}"] = 100 * clipped.groupby(rows["rule"]).median()
        columns[f"z of {name}"] = scores.sum() / scores.size() ** 0.5
    times = rows.groupby("rule")["time"]
    return pd.DataFrame(columns | {"100 x time": 100 * times.median(), "fits": times.size()})


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--source", choices=SOURCES, default="everyday")
    arguments.add_argument("--splits", type=int, default=2, help="of each table")
    arguments.add_argument("--rules", nargs="+", choices=OFF, default=list(OFF))
    arguments.add_argument("--workers", type=int, default=2)
    options = arguments.parse_args()
    results = Results(options.out, f"ablation-{options.source}")
    wanted = tasks(options.data, options.source, options.splits)
    left = [task for task in wanted if not results.find(task)]
    with ProcessPoolExecutor(options.workers, get_context("spawn"), start_worker) as pool:
        for rows in pool.map(partial(compare, options.data, options.rules), left):
            for row in rows:
                results.add(row)
    print("\nThe rise without each rule, as medians over fits and as z scores")
    print(summarise(pd.DataFrame(results.rows)).round(2).to_string())


if __name__ == "__main__":
    main()
