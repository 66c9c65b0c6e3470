"""No draw breaks a constraint, wherever a row lies."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import SAMPLERS, Projected, default, normals, quick, shifted, short_runs
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import is_classifier

from sksgld import SGLDClassifier, SGLDRegressor, censored

GRADES = pd.CategoricalDtype(["low", "middle", "high", "top"], ordered=True)
ASKED = {"debt": 1, "income": -1, "grade": 1, "owner": -1, "wait": 1}
FAR = np.geomspace(1e-3, 1e9, 25)
LINE = np.sort(np.r_[-FAR, FAR, np.linspace(-4, 6, 40)])
PATHS = {
    "debt": LINE,
    "income": LINE,
    "grade": pd.Categorical(GRADES.categories, dtype=GRADES),
    "owner": [False, True],
    "wait": pd.to_timedelta(np.geomspace(0.01, 1e4, 20), unit="D"),
}


def table(n_rows=400, stream=0):
    """Every kind of column, with blanks. y waves in each constrained one, or goes the wrong way."""
    rng, z = np.random.default_rng(shifted(stream)), normals(6, n_rows, stream=stream + 1)
    X = pd.DataFrame(
        {
            "debt": np.exp(z[0]),
            "income": z[1] + z[0],
            "grade": pd.Categorical.from_codes(rng.integers(4, size=n_rows), dtype=GRADES),
            "owner": z[2] > 0,
            "wait": pd.to_timedelta(np.exp(z[3]), unit="D"),
            "age": z[4] + z[0] + z[1],
            "town": [f"town {i}" for i in rng.integers(30, size=n_rows)],
            "job": rng.choice(["a", "b", "c"], n_rows),
        }
    )
    f = np.sin(3 * z[0]) + X["income"] * X["age"] + X["grade"].cat.codes % 2 + X["owner"] - z[3]
    y = (f + np.exp(z[1]) * z[5] / 2).to_numpy()
    for name in ("debt", "age", "job"):
        X.loc[rng.random(n_rows) < 0.1, name] = None
    return X, y


def new_rows():
    rows = table(12, stream=5)[0]
    rows.loc[:2, "age"], rows.loc[2:4, "income"] = [np.nan, 1e4, -1e6], [np.nan, 1e5, -1e3]
    rows.loc[5:6, ["town", "job"]] = "new"
    return rows


def figures(model, X):
    """Return (row, figure) means, quantiles and each draw's own mean.

    No whole number of draws lies below a quantile, which could else be anywhere between two.
    """
    draws = model.predict_draws(X)
    assert not np.isnan(draws).any()
    if is_classifier(model):
        return np.c_[model.predict_proba(X)[:, 1], draws[..., 1].reshape(-1, len(X)).T]
    ends = model.predict_interval(X, 0.87)
    parts = model.predict(X), ends, np.moveaxis(draws, 2, 0)
    return np.hstack([part.reshape(len(X), -1) for part in parts])


def assert_monotone(model, rows, asked=ASKED):
    for name, direction in asked.items():
        path = PATHS[name]
        X = rows.loc[rows.index.repeat(len(path))].reset_index(drop=True)
        X[name] = pd.concat([pd.Series(path)] * len(rows), ignore_index=True)
        found = figures(model, X).reshape(len(rows), len(path), -1)
        rounding = 1e-4 * (1 + np.abs(found[:, 1:]))
        # The kernels find a quantile in float32, as a distance from the first draw.
        rounding[..., 1:3] += 1e-6 * np.abs(found[:, 1:]).max(2, keepdims=True)
        assert not (direction * np.diff(found, axis=1) < -rounding).any(), name


TARGETS = {
    "plain": lambda y: y,
    "costs": lambda y: np.exp(y / 2) * (y > 0),
    "ratings": lambda y: y.clip(-2, 2).round(),
    "counts": lambda y: np.floor(np.exp(y.clip(-4, 6) / 2)),
    "two": lambda y: np.c_[y, -y + normals(len(y), stream=9)],
    "censored": lambda y: censored(np.minimum(y, 2), np.where(y > 2, np.inf, y)),
    "classes": lambda y: y > 1,
}
odd_rows = pytest.mark.filterwarnings(
    "ignore:X lies far", "ignore:X may be broken", "ignore:Some predictions"
)


@short_runs
@odd_rows
@pytest.mark.parametrize(
    ("target", "settings"),
    [(name, {}) for name in TARGETS]
    + [("plain", {"activation": name}) for name in ("relu", "tanh", "logistic")]
    + [("plain", {"likelihood": name}) for name in ("gaussian", "student_t")]
    + [("counts", {"likelihood": name}) for name in ("poisson", "negative_binomial")]
    + [("plain", {"sampler": name, "n_steps": 40}) for name in SAMPLERS if name != "sghmc"]
    + [
        ("plain", {"backend": "torch", "n_steps": 60}),
        ("classes", {"backend": "torch", "n_steps": 60}),
        ("plain", {"hidden_layer_sizes": ()}),
        ("plain", {"prior_scale": 1.0}),
        ("plain", {"prior_scale": "per_unit"}),
    ],
    ids=str,
)
def test_no_draw_breaks_a_constraint(target, settings):
    X, y = table()
    kind = SGLDClassifier if target == "classes" else SGLDRegressor
    settings = {"hidden_layer_sizes": (8, 5), "thin": 10} | settings
    model = quick(kind, monotonic_cst=ASKED, **settings).fit(X, TARGETS[target](y))
    assert_monotone(model, new_rows())


@short_runs
@odd_rows
def test_a_free_model_does_break_them():
    model = quick().fit(*table())
    for name, direction in ASKED.items():
        with pytest.raises(AssertionError, match=name):
            assert_monotone(model, new_rows(), {name: direction})


@short_runs
@odd_rows
def test_they_hold_in_forecasts_and_after_saving_and_a_warm_start():
    X, y = table(600)
    X["day"] = pd.date_range("2020-01-01", periods=100).repeat(6)
    model = quick(monotonic_cst=ASKED, warm_start=True).fit(X, y + np.arange(600) / 100)
    assert model.diagnostics_.backtest
    model = pickle.loads(pickle.dumps(model)).fit(X, y + np.arange(600) / 100)
    assert_monotone(model.subsample_draws(8), new_rows().assign(day=pd.Timestamp("2020-05-01")))


@short_runs
@odd_rows
def test_class_weights_keep_the_probability_monotone():
    X, y = table()
    model = quick(SGLDClassifier, monotonic_cst=ASKED, class_weight="balanced").fit(X, y > 2)
    rows = new_rows().loc[np.arange(12).repeat(len(LINE))].assign(debt=np.tile(LINE, 12))
    assert np.diff(model.predict_proba(rows)[:, 1].reshape(12, -1)).min() > -1e-5


@pytest.mark.parametrize(
    "truth",
    [
        lambda a, b: 2 * np.tanh(3 * a) + np.sin(2 * b),
        lambda a, b: np.minimum(a, 0) * 2 + b,
        lambda a, b: a * (1 + np.tanh(2 * b)),
    ],
    ids=["a step", "concave", "a slope that varies"],
)
def test_a_monotone_truth_is_learned(truth):
    X, new = normals(2, 1000, 2)
    model = default(monotonic_cst=[1, 0]).fit(X, truth(*X.T) + 0.3 * normals(1000, stream=1))
    assert np.std(model.predict(new) - truth(*new.T)) < 0.15


@short_runs
def test_every_way_to_name_the_columns_gives_one_model(data):
    X, y = pd.DataFrame(data[0], columns=list("abc")), data[1]
    forms = [1, 0, -1], np.array([1.0, 0, -1]), {0: 1, 2: -1}, pd.Series({"c": -1, "b": 0, "a": 1})
    expected = quick(monotonic_cst={"a": 1, "c": -1}).fit(X, y).predict(X)
    for form in forms:
        assert_array_equal(quick(monotonic_cst=form).fit(X, y).predict(X), expected)
    free = quick().fit(X, y).predict(X)
    assert_array_equal(quick(monotonic_cst=[0, 0, 0]).fit(X, y).predict(X), free)


@short_runs
def test_a_sparse_table(data):
    X = sparse.csr_array(data[0].clip(0))
    model = quick(monotonic_cst={1: -1}).fit(X, data[1])
    rows = np.c_[np.ones(20), np.linspace(0, 4, 20), np.zeros(20)]
    assert np.diff(model.predict_draws(sparse.csr_array(rows))).max() < 1e-5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"monotonic_cst": {"job": 1}}, "'job', which holds text or a category with no order"),
        ({"monotonic_cst": {"age": 1}, "categorical_features": ["age"]}, "no order"),
        ({"monotonic_cst": {"day": 1}}, "'day', which holds dates"),
        ({"monotonic_cst": {"income": 1}, "time": "income"}, "is the time"),
        ({"monotonic_cst": {"years": 1}, "exposure": "years", "likelihood": "poisson"}, "exposure"),
        ({"monotonic_cst": {"debt": 1}, "unshrunk_features": ["owner"]}, "propensity"),
        ({"monotonic_cst": {"debts": 1}}, "debts"),
        ({"monotonic_cst": {"debt": 1, 0: 1}}, "both its name and number"),
        ({"monotonic_cst": {"debt": 2}}, r"1 \(rising\)"),
        ({"monotonic_cst": "debt"}, r"1 \(rising\)"),
        ({"monotonic_cst": [1, 0]}, "2 entries, but X has 10 columns"),
        ({"monotonic_cst": ASKED, "module": Projected}, "module"),
        ({"monotonic_cst": ASKED, "weighting": "copies"}, "copies"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*categorical_features")
def test_refusals(settings, message):
    X, y = table(60)
    X = X.assign(day=pd.date_range("2020-01-01", periods=60), years=np.linspace(1, 2, 60))
    with pytest.raises(ValueError, match=message):
        quick(**settings).fit(X, TARGETS["counts"](y))


def test_three_classes_are_refused(data):
    with pytest.raises(ValueError, match="needs two classes, but y has 3"):
        quick(SGLDClassifier, monotonic_cst=[1, 0, 0]).fit(data[0], np.arange(80) % 3)
