"""The time of every call on a fitted model, beside an earlier release and CatBoost.

Each contender has a process of its own, and they take turns. Run nothing else meanwhile. With
`--baseline`, a checkout of that release fits the models, so that both answer from the same draws.
"""

import os
import pickle
import subprocess
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tables import Results, parser, timed

TABLES = ["arena/diamonds", "everyday/k401ksubs", "everyday/GrinnellHouses", "everyday/smoking"]
MAX_TRAINING_ROWS, ROUNDS, ENOUGH_SECONDS = 3000, 3, 0.1
SHARED = {
    "predict": "model.predict(X)",
    "predict_uq": "model.predict_uq(X).total_var",
    "predict_draws": "model.predict_draws(X)[0, :2]",
    "predict_total": "sksgld.predict_total(model, X)",
    "average_effect": "sksgld.average_effect(model, X, feature, values[[4, -5]])",
    "effect_curve": "sksgld.effect_curve(model, X, feature, values)",
}
CALLS = {
    True: SHARED | {"predict_proba": "model.predict_proba(X)"},
    False: SHARED
    | {
        "predict_interval": "model.predict_interval(X)",
        "cdf": "model.predict_dist(X).cdf(y)",
        "logpdf": "model.predict_dist(X).logpdf(y)",
        "crps": "model.predict_dist(X).crps(y)",
        "sample_y, 1": "model.sample_y(X)",
        "sample_y, 500": "model.sample_y(X, 500)[:, :2]",
    },
}
FIRST_ANSWER = """
import pickle, sys
model, X = pickle.load(open(sys.argv[1], "rb"))
model.predict(X)
print([line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line][0])
"""


@cache
def read(path: Path) -> tuple[pd.DataFrame, np.ndarray, bool]:
    """Return X, y, and whether y holds classes."""
    X = pd.read_csv(path)
    X = X.sample(min(len(X), MAX_TRAINING_ROWS), random_state=0)
    y = X.pop("target").to_numpy()
    return X, y, y.dtype.kind not in "if" or len(np.unique(y)) == 2


def without_blank_text(X: pd.DataFrame) -> pd.DataFrame:
    return X.fillna(dict.fromkeys(X.select_dtypes(exclude=["number", "bool"]), ""))


def fit(path: Path, saved: Path, *, peer: bool) -> None:
    X, y, classes = read(path)
    if peer:
        import catboost

        kind = catboost.CatBoostClassifier if classes else catboost.CatBoostRegressor
        text = list(X.select_dtypes(exclude=["number", "bool"]))
        model = kind(cat_features=text, verbose=0, allow_writing_files=False)
        X = without_blank_text(X)
    else:
        import sksgld

        model = (sksgld.SGLDClassifier if classes else sksgld.SGLDRegressor)(random_state=0)
    saved.write_bytes(pickle.dumps((model.fit(X, y), X[:1])))


def names_for(path: Path, saved: Path, container: str, n_rows: int) -> dict[str, Any]:
    import polars

    import sksgld

    (X, y, _), (model, _) = read(path), pickle.loads(saved.read_bytes())
    feature = X.columns.get_loc(X.select_dtypes("number").nunique().idxmax())
    values = X.iloc[:, feature].quantile(np.linspace(0.02, 0.98, 25)).to_numpy()
    rows = np.random.default_rng(0).integers(len(X), size=n_rows)
    X = (X if hasattr(model, "predict_uq") else without_blank_text(X)).iloc[rows]
    if container == "polars":
        X = polars.DataFrame(X.astype(object).where(X.notna(), None).to_dict("list"))
    if container == "array":
        X = X.to_numpy()
        vars(model).pop("feature_names_in_", None)
    found = {"model": model, "X": X, "y": y[rows], "feature": feature, "values": values}
    return found | {"sksgld": sksgld}


def measure(code: str, *arguments: Any) -> tuple[float, np.ndarray]:
    """Return the median seconds of a call, and its result."""
    warnings.simplefilter("ignore")
    names, call, times = names_for(*arguments), compile(code, "call", "eval"), []
    names["model"].predict(names["X"][:1])  # It loads the kernels.
    while sum(times) < ENOUGH_SECONDS:
        result, seconds = timed(eval, call, names)
        times.append(seconds)
    return float(np.median(times)), np.asarray(result)


def first_answer(saved: Path, checkout: Path) -> tuple[float, float]:
    """Return a new process's seconds and its greatest memory in MB, on Linux."""
    started, command = time.perf_counter(), [sys.executable, "-c", FIRST_ANSWER, saved.resolve()]
    env = os.environ | {"PYTHONPATH": str(checkout)}
    kilobytes = subprocess.check_output(command, cwd=checkout, env=env)
    return time.perf_counter() - started, int(kilobytes) / 1000


def use(checkout: Path) -> None:
    sys.path.insert(0, str(checkout))


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--baseline", type=Path, help="a checkout of an earlier release")
    options.add_argument("--tables", nargs="+", default=TABLES)
    options.add_argument("--rows", nargs="+", type=int, default=[1, 100, 2000, 100_000])
    options.add_argument("--containers", nargs="+", default=["pandas", "array", "polars"])
    options.add_argument("--calls", nargs="+", help="by default, all and the first answer")
    args, here = options.parse_args(), Path(__file__).resolve().parents[2]
    checkouts = {"sksgld": here, "baseline": args.baseline, "catboost": here}
    pools = {
        name: ProcessPoolExecutor(1, get_context("spawn"), use, (checkout,))
        for name, checkout in checkouts.items()
        if checkout
    }
    results = Results(args.out, "serving")
    for table in args.tables:
        path = args.data / f"{table}.csv"
        saved = {n: args.out / f"{path.stem}{'-peer' * (n == 'catboost')}.pickle" for n in pools}
        for name in ("baseline" if args.baseline else "sksgld", "catboost"):
            if not saved[name].exists():
                pools[name].submit(fit, path, saved[name], peer=name == "catboost").result()
        calls = CALLS[read(path)[2]]
        for call, n_rows, container in product(calls, args.rows, args.containers):
            key = {"table": table, "call": call, "rows": n_rows, "container": container}
            # On so many rows, only the cheapest call can show a difference between containers.
            repeats = n_rows > 2000 and container != args.containers[0] and call != "predict"
            if repeats or results.find(key) or call not in (args.calls or calls):
                continue
            peer = call in ("predict", "predict_proba") and container == "pandas"
            times, answers = {name: [] for name in pools if peer or name != "catboost"}, {}
            for _, name in product(range(ROUNDS), times):
                if sum(times[name]) < 2:
                    job = measure, calls[call], path, saved[name], container, n_rows
                    seconds, answers[name] = pools[name].submit(*job).result()
                    times[name].append(seconds)
            row = {name: 1000 * np.median(own) for name, own in times.items()}
            if args.baseline and answers["sksgld"].dtype == float:
                gaps = np.abs(answers["sksgld"] - answers["baseline"])
                row["difference"] = gaps.max() / max(np.abs(answers["baseline"]).max(), 1e-300)
            results.add(key | row)
        keys = [
            {"table": table, "call": f"first answer, {unit}", "rows": 1} for unit in ("s", "MB")
        ]
        if not (results.find(keys[0]) or args.calls):
            rounds = [[first_answer(saved[n], checkouts[n]) for n in pools] for _ in range(5)]
            for key, figures in zip(keys, np.median(rounds, 0).T, strict=True):
                results.add(key | {"container": "pandas"} | dict(zip(pools, figures, strict=True)))
    frame = pd.DataFrame(results.rows).set_index(["call", "rows", "container", "table"])
    if args.baseline:
        frame["times as fast"] = frame["baseline"] / frame["sksgld"]
    print("\nMilliseconds, unless a call says otherwise; the difference is a share of the result")
    print(frame.sort_index().to_string(float_format="{:.3g}".format, na_rep=""))


if __name__ == "__main__":
    main()
