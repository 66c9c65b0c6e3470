"""Shapley values: exact where they can be, adding up always, and with honest intervals."""

from itertools import permutations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import assert_close, default, normals, quick, shifted, short_runs
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, OneHotEncoder

from sksgld import SGLDClassifier, explain, predict_uq
from sksgld._questions import explanations, walks


def estimates(model, X, **settings):
    return explain(model, X, **settings)["estimate"].to_numpy().reshape(X.shape)


def exact(function, row, background):
    """Walk from each background row, in every order."""
    shares, orders = np.zeros(len(row)), list(permutations(range(len(row))))
    for order in orders:
        steps = np.arange(len(row) + 1)[:, None] > np.argsort(order)
        mixed = np.where(steps[:, None], row, background).reshape(-1, len(row))
        shares[list(order)] += np.diff(function(mixed).reshape(len(steps), -1).mean(1))
    return shares / len(orders)


def assert_adds_up(model, X, **settings):
    found, mean = explain(model, X, **settings), predict_uq(model, X).mean
    base, estimate = found.attrs["base"], found["estimate"].to_numpy()
    base = np.array(list(base.values())) if isinstance(base, dict) else base
    totals = estimate.reshape(*X.shape, -1).sum(1) + base
    assert_close(totals, mean.reshape(X.shape[0], -1)[:, -totals.shape[1] :])
    assert np.isfinite(found.to_numpy()).all()
    assert (found["lower"] <= found["upper"]).all()
    return found


def raw_table(n_rows=150):
    rng, z = np.random.default_rng(shifted(0)), normals(3, n_rows, stream=1)
    words = rng.choice([f"word{chr(97 + i)}" for i in range(12)], (n_rows, 5))
    X = pd.DataFrame(
        {
            "size": np.where(rng.random(n_rows) < 0.2, np.nan, z[0]),
            "job": rng.choice(["a", "b", None], n_rows),
            "town": [f"t{i}" for i in rng.integers(25, size=n_rows)],
            "day": pd.date_range("2021-01-01", periods=n_rows),
            "note": [" ".join(own) for own in words],
            "same": 1.0,
        },
        index=pd.Index([f"case {i}" for i in range(n_rows)]),
    )
    return X, z[0] + (X["job"] == "a").to_numpy() + 3 * (words == "worda").any(1) + z[1] / 3


@pytest.fixture(scope="module")
def tangled():
    X = normals(600, 4)
    y = X[:, 0] * X[:, 1] * np.tanh(X[:, 2]) + X[:, 0] + X[:, 3] ** 2 + normals(600, stream=1) / 5
    return default(likelihood="gaussian").fit(X, y).subsample_draws(16), X


@short_runs
@pytest.mark.parametrize("n_background", [1, 30, 500])
def test_it_matches_all_orders_and_all_of_the_background(tangled, n_background):
    model, X = tangled
    rows, background = X[-6:], X[:n_background]
    expected = np.array([exact(model.predict, row, background) for row in rows])
    error = estimates(model, rows, background=background) - expected
    assert np.linalg.norm(error) < 0.05 * np.linalg.norm(expected)


@short_runs
def test_a_linear_models_shares_and_intervals_are_those_of_its_slopes(data):
    X, y = data
    model = quick(hidden_layer_sizes=(), likelihood="gaussian", prior_scale=1.0).fit(X, y)
    slopes = np.diff(model.predict_draws(np.tril(np.ones((4, 3)), -1))).reshape(-1, 3)
    shares = slopes[:, None] * (X - X.mean(0))
    ends = np.quantile(shares, [0.25, 0.75], axis=0, method="hazen")
    expected = np.stack([shares.mean(0), *ends], -1).reshape(-1, 3)
    assert_allclose(explain(model, X, coverage=0.5), expected, atol=1e-4)


@short_runs
@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
def test_every_kind_of_column(container):
    X, y = raw_table()
    model = quick(text_features=["note"]).fit(container(X), y)
    found = assert_adds_up(model, container(X[:20]), background=container(X))["estimate"]
    assert found.index.names == ["row", "column"]
    assert found.index[7] == ("case 1" if container is pd.DataFrame else 1, "job")
    assert (found.xs("same", level="column") == 0).all()
    has_word = X["note"][:20].str.contains("worda")
    assert np.corrcoef(found.xs("note", level="column"), has_word)[0, 1] > 0.8
    later = X[:3].assign(town="new", day=pd.Timestamp("2021-08-01"), job=[None, "c", "a"])
    assert_adds_up(model, container(later), background=container(X))


@short_runs
@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
def test_a_pipeline_that_changes_nothing_changes_no_share(container):
    X, y = raw_table()
    X["job"] = X["job"].astype("category")
    model = quick(text_features=["note"]).fit(container(X), y)
    piped = make_pipeline(FunctionTransformer(lambda table: table[:]), model)
    rows = {"X": container(X[:3]), "background": container(X)}
    assert_close(explain(piped, **rows), explain(model, **rows))


@short_runs
def test_through_a_search_and_a_pipeline_the_raw_columns_get_the_shares():
    X, y = raw_table()
    X = X.fillna({"size": 0, "job": "c"}).assign(other=normals(150, stream=3))
    columns = make_column_transformer((OneHotEncoder(), ["job"]), (PCA(), ["size", "other"]))
    inner = TransformedTargetRegressor(
        quick(likelihood="gaussian"), func=np.log, inverse_func=np.exp
    )
    grid = {"transformedtargetregressor__regressor__n_steps": [200]}
    search = GridSearchCV(make_pipeline(columns, inner), grid, cv=2).fit(X, np.exp(y / 4))
    found = assert_adds_up(search, X[:4], background=X[:40])["estimate"].unstack()
    assert_allclose(found[["town", "day", "note", "same"]], 0, atol=1e-9)
    assert found[["size", "job"]].abs().mean().min() > 0.01


@short_runs
@pytest.mark.parametrize("piped", [False, True])
def test_sparse_rows_get_the_shares_of_dense_ones(data, piped):
    X, y = data[0].clip(0), data[1]
    model = (make_pipeline(MaxAbsScaler(), quick()) if piped else quick()).fit(
        sparse.csr_array(X), y
    )
    assert_close(explain(model, sparse.csr_array(X[:9])), explain(model, X[:9]))


@short_runs
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_classes(data, class_weight):
    X, y = data
    model = quick(SGLDClassifier, class_weight=class_weight).fit(X, np.where(y > 1, "yes", "no"))
    found = assert_adds_up(model, X[:5], background=X)
    assert found.columns.name == "probability of yes"
    assert found.attrs["base"] == pytest.approx(model.predict_proba(X)[:, 1].mean())
    found = assert_adds_up(model.fit(X, np.array(list("abc"))[np.digitize(y, [0, 1])]), X[:5])
    assert list(found.attrs["base"]) == found.index.unique("class").tolist() == list("abc")
    assert_allclose(found["estimate"].groupby(["row", "column"]).sum(), 0, atol=1e-6)


@short_runs
def test_several_targets_and_an_exposure(data):
    X, y = data
    assert assert_adds_up(quick().fit(X, np.c_[y, X[:, 2]]), X[:5]).index.nlevels == 3
    X = np.c_[X, np.linspace(0.5, 3, 80)]
    model = quick(likelihood="poisson", exposure=3).fit(X, np.floor(X[:, 3] * np.exp(y)))
    found = assert_adds_up(model, X[[0, -1]], background=X)["estimate"]
    assert found[0, 3] < 0 < found[1, 3]


@short_runs
def test_a_rows_shares_depend_on_no_other_row_of_x(tangled, monkeypatch):
    model, X = tangled
    whole = estimates(model, X[:5], background=X)
    assert_array_equal(estimates(model, X[3:4], background=X), whole[3:4])
    monkeypatch.setattr(explanations, "_BLOCK_ROWS", 2)
    monkeypatch.setattr(walks, "_STEP_CELLS", 1000)
    assert_close(estimates(model, X[:5], background=X), whole)


@short_runs
def test_a_large_background_is_sampled_but_gives_the_base(tangled):
    background = normals(5000, 4, stream=4)
    found = assert_adds_up(tangled[0], background[:3], background=background)
    assert found.attrs["base"] == pytest.approx(tangled[0].predict(background).mean())


@pytest.mark.thorough
def test_the_intervals_cover_true_shares():
    def parts(X):
        return np.c_[np.sin(2 * X[:, 0]), X[:, 1] ** 2 / 2, np.tanh(X[:, 2]), X[:, 3] / 3]

    hits = []
    for stream in range(0, 16, 2):
        X = normals(420, 4, stream=stream)
        y = parts(X).sum(1) + normals(420, stream=stream + 1) / 2
        found = explain(default().fit(X[20:], y[20:]), X[:20], background=X[20:])
        truth = (parts(X[:20]) - parts(X[20:]).mean(0)).ravel()
        hits.append((found["lower"] <= truth) & (truth <= found["upper"]))
    assert 0.85 < np.mean(hits) < 0.99


@short_runs
def test_the_intervals_include_the_error_of_sampling(tangled):
    """With all draws alike, nothing else gives them a width."""
    model, X = tangled[0].subsample_draws(16), tangled[1]
    for array in model._fitted.draws.values():
        array[:] = array[:1, :1]
    rows, background = X[-20:], X[:300]
    found = explain(model, rows, background=background)
    expected = np.ravel([exact(model.predict, row, background) for row in rows])
    error = np.linalg.norm(found["estimate"] - expected)
    assert 1 < np.linalg.norm(found["upper"] - found["lower"]) / error < 10


@short_runs
def test_only_long_work_shows_progress(tangled, capsys, monkeypatch):
    monkeypatch.setattr(explanations, "_QUIET_SECONDS", 1e3)
    explain(tangled[0], tangled[1][:2])
    assert not capsys.readouterr().err
    monkeypatch.setattr(explanations, "_QUIET_SECONDS", 0)
    explain(tangled[0], tangled[1][:2])
    assert "Explaining" in capsys.readouterr().err


@short_runs
def test_mistakes_are_named(data):
    X, y = pd.DataFrame(data[0], columns=list("abc")), data[1]
    model = quick().fit(X, y)
    with pytest.warns(UserWarning, match="Pass background"):
        assert_allclose(explain(model, X[:1]), 0)
    with pytest.raises(ValueError, match="same columns"):
        explain(model, X, background=X[["a", "b"]])
    with pytest.raises(ValueError, match="coverage"):
        explain(model, X, coverage=90)
    with pytest.raises(TypeError, match="Ridge has none"):
        explain(Ridge().fit(X, y), X)
