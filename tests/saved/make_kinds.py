"""Saves one small model of each kind in the current format, with its results.

Run it once for each new format, from `tests/`: `python -m saved.make_kinds NUMBER`.
Files of a released format are never written again: run with that release's package, a second call
saves the kinds that they lack as `more_kinds`.
"""

import lzma
import pickle
import sys
from decimal import Decimal
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import skops.io
from helpers import Projected, all_predictions

from sksgld import SGLDClassifier, SGLDRegressor, censored
from sksgld.metrics import neg_crps_scorer
from sksgld.samplers import SGLD, ParallelTempering, RandomWalk

SMALL = {"hidden_layer_sizes": (3, 2), "n_steps": 300, "thin": 15, "n_chains": 2, "random_state": 0}
#: The kinds that joblib and skops save too. They hold a module, a sampler, text and plain arrays.
BY_EVERY_ROUTE = "module", "tempering", "frame"
GRADES = ["poor", "fair", "good", "best"]


def cases():
    """Yield a name, an unfitted model, X (a frame as a dictionary), y and the weights."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 2))
    y = X[:, 0] + np.sin(2 * X[:, 1]) + rng.normal(0, 0.3, 60)
    labels = np.array(["low", "middle", "high"])[np.digitize(y, [-0.5, 0.5])]
    frame = {
        "town": [None if i % 11 == 0 else "abc"[i % 3] for i in range(60)],
        "size": [None if i % 7 == 0 else value for i, value in enumerate(X[:, 0].tolist())],
        "empty": [None] * 60,
        "flag": (X[:, 1] > 0).tolist(),
        "same": ["only"] * 60,
        "flat": [0.1] * 60,
    }
    rich = frame | {
        "shop": [f"shop {i % 20}" for i in range(60)],
        "day": [str(np.datetime64("2024-01-01") + 9 * i) for i in range(60)],
        "wait": [f"PT{1 + i % 25}H" for i in range(60)],
    }
    codes = frame | {
        "account": [Decimal(10**19 + 1 + 10**15 * (i % 5)) for i in range(60)],
        "shift": ["PT1.5H", "PT2.5H", "PT0.5H"] * 20,
    }
    copies, ratings = np.r_[:60, :30], rng.integers(1, 6, 60)
    clocked = frame | {
        "grade": [GRADES[i % 3] for i in range(60)],
        "day": [f"{np.datetime64('2021-01-01') + 19 * i}T{i % 24:02}:00+02:00" for i in range(60)],
    }
    exposed, counts = frame | {"years": rng.uniform(0.1, 1, 60).tolist()}, np.round(np.exp(y))
    running = censored(np.exp(y).clip(max=2), np.where(np.exp(y) > 2, np.inf, np.exp(y)))
    limited = censored(np.where(y < -0.5, -np.inf, y), y.clip(-0.5))
    days, hours = (np.datetime64("2021-01-01", unit) + np.arange(800) for unit in "Dh")
    paydays, noise = days == days.astype("M8[M]"), rng.normal(size=800)
    daily = {"day": ["1970-01-01", *map(str, days[1:])]}
    hourly = {"hour": [f"{hour}:00" for hour in hours[:120]]}
    monthly = frame | {"month": [f"{np.datetime64('2019-01') + i}-01" for i in range(60)]}
    panel = frame | {"year": [1990 + i // 4 for i in range(60)], "state": list("wxyz") * 15}
    trial = rich | {"treated": [i % 20 < 10 for i in range(60)]}
    titles = frame | {
        "job": [f"{'senior ' * (i % 2)}clerk, grade {i % 9}" for i in range(60)],
        "age": [["<1", "2", "5", "8", "13", ">20"][i % 6] for i in range(60)],
        "income": np.exp(3 * X[:, 1]).tolist(),
    }
    words = np.array(["fine, and on time", "late and broken"])[(y > 0).astype(int)]
    texts = frame | {
        "review": [f"{text}: order {'abcdefg'[i % 7]}{i}" for i, text in enumerate(words)],
        "tags": [
            f"{'new|' * (i % 2)}{'sale' if y[i] > 0 else 'gift'}|t{i % 3}|t{i % 5}"
            for i in range(60)
        ],
        "key": [f"{hash((i, 7)) % 16**8:08x}" for i in range(60)],
        "years": [str(i % 10 or "<1") for i in range(60)],
        "Unnamed: 0": list(range(60)),
    }
    # The first rows, which `results` predicts, have no weight: they lie in a gap, or after all.
    times = np.r_[30:34, 70:74, np.r_[:20, 44:70].repeat(3)]
    dates = np.datetime_as_string(np.datetime64("2024-01-01") + times)
    stores = {
        "day": [int(day.replace("-", "")) for day in dates],
        "store": (list("abc") * 49)[:146],
    }
    walk, unseen = noise[:74].cumsum()[times] + noise[100:246], 1.0 * (np.arange(146) > 7)
    visits = frame | {"person": [f"p{i // 6}" for i in range(60)], "dose": list(range(6)) * 10}
    costs = np.r_[5 + y[:-3], 200, 500, 900]
    tempering = ParallelTempering(RandomWalk(), n_temperatures=2)
    for name, settings, inputs, targets, weights in [
        ("student_t", {"likelihood": "student_t"}, X, y, None),
        ("targets", {"noise": "heteroscedastic"}, X, np.column_stack([y, 50 - 9 * X[:, 1]]), None),
        ("per_unit", {"prior_scale": "per_unit", "noise_prior": (2, 0.1)}, X, y, None),
        ("module", {"module": Projected}, X, y, None),
        ("langevin", {"sampler": "langevin", "noise": 0.3}, X, y, None),
        ("tempering", {"sampler": tempering}, X, labels, None),
        ("frame", {}, frame, y, None),
        ("frame_classes", {"class_weight": "balanced"}, frame, labels, None),
        ("counts", {"batch_size": 16}, X, counts, 1 + np.arange(60) % 3),
        ("dates_and_levels", {}, rich, np.maximum(y, 0), None),
        ("negative_binomial", {"likelihood": "negative_binomial"}, X, counts, None),
        ("recall", {"hidden_layer_sizes": (2,)}, X[copies], ratings[copies], None),
        ("survey", {"backend": "torch"}, X, y, rng.uniform(500, 1500, 60)),
        (
            "linear",
            {"hidden_layer_sizes": (), "prior_scale": 2.0, "standardize": False, "sampler": SGLD()},
            frame,
            y,
            None,
        ),
        ("recall_classes", {}, X[copies], rng.permutation(labels)[copies], None),
        ("recall_weights", {}, X, ratings, 1 + np.arange(60) % 2),
        ("relative", {"weighting": "relative"}, X[copies], ratings[copies], None),
        ("flexible_targets", {}, X, np.column_stack([y.clip(-1, 1), ratings]), None),
        ("sgld", {"sampler": "sgld", "batch_size": 16}, X, y, None),
        ("learned_linear", {"hidden_layer_sizes": ()}, frame, y, None),
        ("levels_classes", {"categorical_features": ["town", "flag"]}, rich, labels, None),
        ("module_classes", {"module": Projected}, X, labels, None),
        ("long_codes", {"categorical_features": ["account"]}, codes, y, None),
        ("light", {}, X, y, None),
        ("survival", {}, frame, running, None),
        ("detection_limit", {"likelihood": "student_t"}, X, limited, None),
        ("exposure", {"exposure": "years"}, exposed, counts, None),
        ("poisson", {"likelihood": "poisson"}, X, counts, None),
        ("unshrunk", {"unshrunk_features": ["flag", "size"]}, frame, y, None),
        ("unshrunk_classes", {"unshrunk_features": [0]}, X, labels, None),
        ("bounds", {"bounds": (-1, None)}, X, y.clip(-1), None),
        ("log_scale", {}, X, np.exp(3 * y) * (y > -1), None),
        ("outlier", {}, X, np.r_[y[:-1], 1e4], None),
        ("grades_and_clock", {}, clocked, y, None),
        ("paydays", {}, daily, 20 * paydays + noise, None),
        ("paydays_classes", {}, daily, np.where(4 * paydays + noise > 1.5, "busy", "calm"), None),
        ("hours", {"likelihood": "gaussian"}, hourly, noise[:120], None),
        ("months", {}, monthly, y, None),
        ("panel", {}, panel, y + np.arange(60) / 20, None),
        ("clusters", {"unshrunk_features": ["treated"]}, trial, y, None),
        ("phrases", {}, titles, y, None),
        ("doubted_row", {}, X, np.r_[y[:-1], 300], None),
        ("long_tail", {}, X, np.exp(2 * noise[:60]), None),
        ("ties_at_the_ends", {}, X, y.clip(*np.sort(y)[[2, -4]]), None),
        ("wild_count", {"exposure": "years"}, exposed, np.r_[counts[:-1], 999], None),
        ("poisson_exposure", {"exposure": "years", "likelihood": "poisson"}, exposed, counts, None),
        ("texts", {}, texts, y, None),
        ("texts_classes", {}, texts, labels, None),
        ("drift", {}, stores, walk, unseen),
        ("drift_classes", {}, stores, np.where(walk > np.median(walk), "up", "down"), unseen),
        ("monotone", {"monotonic_cst": {"size": 1}}, frame, y, None),
        ("monotone_classes", {"monotonic_cst": [1, -1]}, X, np.where(y > 0, "up", "down"), None),
        ("slopes", {"unshrunk_features": ["dose"]}, visits, y, None),
        ("far_tail", {}, X, costs, None),
        ("row_numbers", {}, np.c_[np.arange(60), X], y, None),
    ]:
        kind = SGLDClassifier if targets.dtype.kind == "U" else SGLDRegressor
        if name.startswith("recall"):
            settings = settings | {"weighting": "copies"}
        yield name, kind(**SMALL | settings), inputs, targets, weights


def as_table(X):
    if not isinstance(X, dict):
        return X
    grades = {"grade": pd.Categorical(X["grade"], GRADES, ordered=True)} if "grade" in X else {}
    return pd.DataFrame(X | grades)


def results(model, X):
    """Return all that a loaded model must reproduce."""
    rows = as_table(X)[:8]
    if isinstance(X, dict) and "town" in X:
        rows = rows.assign(town=["new", *rows["town"][1:]], size=[*rows["size"][:7], 1e3])
    found = {"predictions": all_predictions(model, rows)}
    for name in ("feature_importances_", "n_active_units_", "acceptance_rate_", "step_size_"):
        if getattr(model, name, None) is not None:
            found[name] = getattr(model, name)
    for name, values in model.to_arviz().posterior.items():
        found[f"exported {name}"] = values.to_numpy()
    return found | {"ess": model.diagnostics_.prediction_ess}


if __name__ == "__main__":
    models, expected, saved = {}, {}, {}
    stem = Path(__file__).with_name(f"kinds_format_{int(sys.argv[1])}.pickle.xz")
    if stem.exists():
        saved = pickle.loads(lzma.decompress(stem.read_bytes()))["models"]
        stem = stem.with_name(f"more_{stem.name}")
    for name, model, X, y, weights in (case for case in cases() if case[0] not in saved):
        model.fit(as_table(X), y, weights)
        models[name] = model = model.subsample_draws(7) if name == "light" else model
        assert bool(model._state.recall) == name.startswith("recall")
        expected[name] = {"data": (X, y, weights), "results": results(model, X)}
        expected[name]["summary"] = model.diagnostics_.summary()
    with lzma.open(stem, "xb") as file:
        contents = {"models": models, "expected": expected, "scorer": neg_crps_scorer}
        pickle.dump(contents, file, protocol=4)
    if not saved:
        few, stem = {name: models[name] for name in BY_EVERY_ROUTE}, stem.with_suffix("")
        joblib.dump(few, stem.with_suffix(".joblib"), compress=9, protocol=4)
        skops.io.dump(few, stem.with_suffix(".skops"), compression=8)
