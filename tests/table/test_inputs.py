"""Tables as people bring them, for both estimators and every prediction method."""

import io
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from helpers import all_predictions, quick, shifted, short_runs, target_for, threads, whole_columns
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.exceptions import DataConversionWarning

from sksgld import SGLDClassifier, SGLDRegressor, average_effect, cross_val_predict_uq, metrics

pytestmark = short_runs


def typical_moments(fit, X):
    """Take medians over fits, since one draw of huge noise can rule a fit's variance."""
    fits = (fit(X, n_steps=1500, n_chains=8, thin=10, random_state=shifted(n)) for n in range(3))
    return np.median([(uq.mean, uq.total_var) for uq in (m.predict_uq(X) for m in fits)], axis=0)


def assert_same_within_monte_carlo_error(first, second):
    """For (mean, variance) pairs from chains that rounding has sent different ways."""
    assert np.mean(np.abs(first[0] - second[0]) / np.sqrt(first[1])) < 0.25
    assert np.mean(np.sqrt(second[1])) == pytest.approx(np.mean(np.sqrt(first[1])), rel=0.15)


@pytest.mark.parametrize("factor", [1e6, 1e-12, 1e250])
def test_feature_units(fit, data, factor):
    X = data[0]
    assert_allclose(all_predictions(fit(X * factor), X * factor), all_predictions(fit(X), X))


@pytest.mark.thorough
def test_a_feature_offset(fit, data):
    near, far = (typical_moments(fit, X) for X in (data[0], data[0] + 1e9))
    assert_same_within_monte_carlo_error(near, far)


@pytest.mark.thorough
def test_target_units(data):
    def moments(y):
        return typical_moments(lambda X, **settings: quick(**settings).fit(X, y), data[0])

    plain = moments(data[1])
    for factor, shift, dtype in [(1e3, 0, "f8"), (1, 1e9, "f8"), (10, 8e4, "f4")]:
        mean, variance = moments((data[1] * factor + shift).astype(dtype))
        assert_same_within_monte_carlo_error(plain, ((mean - shift) / factor, variance / factor**2))


def test_a_constant_column_that_changes_at_predict(fit, data):
    X = np.column_stack([data[0], np.full(80, 0.1)])
    model = fit(X)
    assert_array_equal(all_predictions(model, X * [1, 1, 1, 2]), all_predictions(model, X))


def test_no_column_varies(fit):
    assert np.ptp(fit(np.ones((80, 2))).predict_uq([[1, 1], [5, 0]]).mean, axis=0).max() < 1e-12


@pytest.mark.parametrize("value", [0.0, 0.1, 3e7])
def test_a_constant_target(data, value):
    mean, std = quick().fit(data[0], np.full(80, value)).predict(data[0], True)
    assert_allclose(mean, value, rtol=1e-6, atol=1e-6)
    assert ((std > 0) & (std < 1e-5 * max(value, 1))).all()


def test_one_row_is_refused(kind):
    with pytest.raises(ValueError, match=r"1 sample|one class"):
        quick(kind).fit([[1.0]], [1])


def test_a_batch_larger_than_the_data(fit, data):
    assert fit(data[0], batch_size=256).batch_size_ == 80


@pytest.mark.parametrize("where", ["target", "feature"])
def test_outliers(data, where):
    X, y = (a.copy() for a in data)
    (y if where == "target" else X[:, 1])[0] = 1e4 if where == "target" else 1e6
    all_predictions(quick().fit(X, y), X)
    clean, dirty = (
        quick(likelihood="student_t", n_steps=1500).fit(*pair).predict(X[1:], True)
        for pair in (data, (X, y))
    )
    assert np.abs(dirty[0] - clean[0]).mean() < 0.1
    assert np.median(dirty[1]) < 1.6 * np.median(clean[1])


@pytest.mark.filterwarnings("ignore:X lies far outside")
def test_far_rows(fit, kind, data):
    model, far = fit(data[0]), np.array([[1e3, 1e3, -1e3], [0, 1e3, 0], [1e300, 0, 0]])
    all_predictions(model, far)
    if kind is SGLDRegressor:
        assert (
            model.predict_uq(far).total_var.min() > 20 * model.predict_uq(data[0]).total_var.mean()
        )


def mixed_columns(X):
    def holes(values):
        return [None if i % 9 == 0 else value for i, value in enumerate(values.tolist())]

    return {
        "text": holes(np.where(X[:, 1] > 0, "high", "low")),
        "category": holes(np.array(["a", "b", "c"])[np.arange(80) % 3]),
        "flag": holes(X[:, 0] > 0),
        "count": holes((3 * X[:, 1]).astype(int)),
        "number": holes(X[:, 0]),
        "empty": [None] * 80,
    }


@whole_columns
def test_frames_fit_as_they_are(fit, kind, data):
    columns = mixed_columns(data[0])
    plain = pd.DataFrame(columns)
    model = fit(plain)
    assert model.score(plain, target_for(kind, data[1])) > 0.65
    assert model.feature_importances_.shape == (6,)
    for other in (
        plain.convert_dtypes().astype({"category": "category"}),
        pl.DataFrame(columns).cast({"category": pl.Categorical}),
        plain.to_numpy(),
        plain.to_numpy().tolist(),
        pd.read_csv(io.StringIO(plain.to_csv(index=False))),
    ):
        assert_allclose(
            all_predictions(fit(other), other), all_predictions(model, plain), atol=5e-3
        )
    unseen = all_predictions(model, plain.assign(text="new", empty="text"), joint=False)
    assert_array_equal(unseen, all_predictions(model, plain.assign(text="newer"), joint=False))
    with pytest.raises(ValueError, match="'empty' contains infinity"):
        model.predict(plain.assign(empty=np.inf))
    assert_allclose(all_predictions(model, plain[:1]), all_predictions(model, plain)[:1])


@whole_columns  # A fold of the running numbers lies beyond the other.
@pytest.mark.parametrize("dtype", [pl.Int128, pl.UInt128])
def test_128_bit_integers_are_integers(kind, dtype):
    def results(dtype):
        X, y = (
            pl.DataFrame({"a": np.arange(80)}).cast(dtype),
            pl.Series(np.arange(80) % 3, dtype=dtype),
        )
        model = quick(kind, n_steps=20).fit(X, y, sample_weight=X["a"])
        found = [all_predictions(model, X), cross_val_predict_uq(model, X, y, cv=2).mean]
        found += [
            scorer(model, X, y) for scorer in (metrics.neg_nll_scorer, metrics.neg_ece_scorer)
        ]
        found += [model.score(X, y, X["a"])]
        if kind is SGLDRegressor:
            found += [metrics.neg_interval_score_scorer(model, X, y)]
            found += [model.fit(X, pl.DataFrame({"y": y, "z": np.arange(80) / 7})).predict(X)]
        return np.concatenate([np.ravel(part) for part in found])

    assert_array_equal(results(dtype), results(pl.Int64))
    with pytest.raises(ValueError, match="y contains NaN"):
        quick(kind).fit([[0], [1], [2]], pl.Series([0, 1, None], dtype=dtype))


def test_a_number_first_missing_at_predict_may_be_any_of_its_column(fit, data):
    model, X = (
        fit(data[0], n_steps=600),
        np.column_stack([np.zeros((80, 1)), data[0][:, 1:] * [1, 0]]),
    )
    filled = model.predict_uq(X)
    rows = np.array([[0, blank, 0] for blank in (np.nan, None, pd.NA)], dtype=object)
    uq, expected = model.predict_uq(rows), all_predictions(model, rows[:1], joint=False)
    assert_allclose(uq.mean[0], filled.mean.mean(0), atol=0.1)
    spread = filled.mean.var(0) + filled.epistemic_var.mean(0)
    assert_allclose(uq.epistemic_var[0], spread, rtol=0.3)
    assert_allclose(all_predictions(model, rows, joint=False), expected[[0, 0, 0]], atol=1e-10)


def test_missingness_can_carry_the_signal(kind, data):
    X, y = data[0].copy(), np.arange(80) % 2
    X[y == 1, 0] = np.nan
    assert quick(kind).fit(X, y).score(X, y) > 0.95


@pytest.mark.parametrize("wrap", [np.array, pd.DataFrame, sparse.csr_array])
def test_infinity_is_refused(fit, data, wrap):
    X = data[0].copy()
    X[3, 1] = np.inf
    with pytest.raises(ValueError, match="infinity"):
        fit(wrap(X))
    with pytest.raises(ValueError, match="infinity"):
        fit(data[0]).predict(wrap(X))


@pytest.mark.parametrize(
    "y",
    [
        [0, 1, np.nan],
        [0, 1, np.inf],
        ["a", "b", None],
        ["a", "b", np.nan],
        np.ma.array([0, 1, 1], mask=[0, 0, 1]),
        pd.array([0, 1, None]),
        pd.Series([0, 1, None], dtype="Int64"),
        pl.Series([0, 1, None]),
    ],
)
def test_a_missing_target_is_refused(kind, y):
    with pytest.raises(ValueError, match=r"y contains (NaN|inf)"):
        quick(kind).fit([[0], [1], [2]], y)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["01/02/2024", "03/02/2024"] * 40, "dates"),
        ([str(i) for i in range(79)] + ["\u22125"], "numbers typed as text, such as '\u22125'"),
        ([f"{i % 25} kg" for i in range(80)], "numbers typed as text"),
        (["1,5", "2,25"] * 40, "numbers typed as text"),
        ([" 3", "4"] * 40, "numbers typed as text"),
        ([str(i % 10) for i in range(79)] + ["?"], r"numbers typed as text.*'\?'"),
        ([f"USD {i}.50" for i in range(80)], "numbers or dates typed as text"),
        ([f"R$ {i}" for i in range(80)], "numbers or dates typed as text"),
        ([f"{i} years and over" for i in range(80)], "numbers or dates typed as text"),
        (pd.date_range("2020", periods=80).strftime("%a %b %d 10:00:00 %Y"), "dates"),
    ],
)
def test_an_ambiguous_column_is_named(fit, values, message):
    with pytest.raises(ValueError, match=f"'odd'.*{message}"):
        fit(pd.DataFrame({"x": np.arange(80.0), "odd": values}))


def test_the_rows_of_a_missing_target_are_named():
    with pytest.raises(ValueError, match=r"NaN.* 2 row\(s\), at positions 1, 3\. Drop"):
        quick().fit(np.eye(4), pd.DataFrame({"a": [0, np.nan, 2, 3], "b": [0, 1, 2, np.nan]}))


def test_a_target_of_dates_is_refused(data):
    with pytest.raises(ValueError, match="y holds dates"):
        quick().fit(data[0], pd.Series(pd.date_range("2020", periods=80)))


def test_masked_cells_are_missing(fit, data):
    masked = np.ma.masked_greater(data[0], 1)
    model = fit(masked.filled(np.nan))
    assert_array_equal(all_predictions(fit(masked), masked), all_predictions(model, masked))


def test_repeated_column_names_are_refused(fit, data):
    with pytest.raises(ValueError, match="unique column names"):
        fit(pd.DataFrame(data[0], columns=["a", "b", "a"]))


def test_codes_are_accepted_as_a_category(fit, data):
    codes = pd.DataFrame({"code": pd.Categorical(np.where(data[1] > 0, 10, 20))})
    model = fit(codes)
    assert_array_equal(all_predictions(model, codes.astype(float)), all_predictions(model, codes))


def test_columns_must_be_those_of_fit(fit, data):
    X = pd.DataFrame(data[0], columns=["a", "b", "c"])
    model = fit(X)
    for wrong in (X[["b", "a", "c"]], X.rename(columns={"a": "z"}), X[["a", "b"]]):
        with pytest.raises(ValueError, match="feature names"):
            model.predict_uq(wrong)
    with pytest.raises(ValueError, match=r"'b' held numbers.*such as '\u22125'"):
        model.predict(X.assign(b=["3"] * 79 + ["\u22125"]))


def test_swapped_columns_of_a_polars_frame_are_refused(fit, data):
    X = pl.DataFrame(data[0], schema=["a", "b", "c"], orient="row")
    model = fit(X)
    assert model.feature_names_in_.tolist() == X.columns
    with pytest.raises(ValueError, match="feature names"):
        model.predict(X.select("b", "a", "c"))


def test_layouts(fit, data, tmp_path):
    X = np.round(data[0] * 2)
    np.save(tmp_path / "X.npy", X)
    expected = all_predictions(fit(X), X)
    for other in (
        X.tolist(),
        X.astype(np.int8),
        X.astype(np.float32),
        np.asfortranarray(X),
        X[::-1, ::-1].copy()[::-1, ::-1],
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        sparse.csr_matrix(X),
        sparse.coo_array(X),
    ):
        assert_allclose(all_predictions(fit(other), other), expected, atol=1e-9)
    assert_array_equal(X, np.round(data[0] * 2))


@pytest.mark.thorough
def test_wide_sparse_input_is_not_densified(kind):
    X = sparse.random_array((30_000, 1000), density=1e-3, format="csr", random_state=shifted(0))
    model = quick(kind, hidden_layer_sizes=(2,), n_steps=20, batch_size=64)
    tracemalloc.start()
    model.fit(X, np.arange(30_000) % 2).predict(X[:5000])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30_000 * 1000 * 4 / 2


def test_rows_made_on_demand_give_the_same_fit(fit, data, monkeypatch):
    X = np.where(np.abs(data[0]) > 2, np.nan, np.round(data[0]))
    expected = all_predictions(fit(X, batch_size=16), X)
    monkeypatch.setattr("sksgld._sampling.training._MAX_DENSIFIED_CELLS", 0)
    assert_allclose(all_predictions(fit(sparse.csr_array(X), batch_size=16), X), expected)


def test_shapes(kind, data):
    X, y = data[0], target_for(kind, data[1])
    model = quick(kind).fit(X, y)
    assert model.predict(X[:1]).shape == (1,)
    alone = np.vstack([all_predictions(model, X[[i]]) for i in range(3)])
    assert_allclose(alone, all_predictions(model, X)[:3], atol=1e-10)
    if kind is SGLDClassifier:
        with pytest.warns(DataConversionWarning):
            column = quick(kind).fit(X, y[:, None])
    else:
        column = quick(kind).fit(X, y[:, None])
    assert_array_equal(column.predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("labels", "dtype"),
    [
        (["no", "yes"], "str"),
        (["no", "yes"], "category"),
        ([False, True], "boolean"),
        ([-1, 7], "Int64"),
    ],
)
def test_labels_come_back_as_given(data, labels, dtype):
    y = pd.Series([labels[int(value > 0)] for value in data[1]], dtype=dtype)
    model = quick(SGLDClassifier).fit(data[0], y)
    assert [(type(c), c) for c in model.classes_.tolist()] == [(type(c), c) for c in labels]
    assert np.mean(model.predict(data[0]) == y.to_numpy()) > 0.85


def test_rare_classes():
    X = np.random.default_rng(shifted(0)).normal(size=(600, 2))
    y = np.r_[np.zeros(593), np.ones(6), 2]
    shares = quick(SGLDClassifier, n_steps=1000).fit(X, y).predict_proba(X).mean(0)
    assert_allclose(shares, [0.985, 0.01, 0.002], atol=0.008)


def test_a_refit_equals_a_fresh_fit(fit, kind, data):
    refitted = quick(kind).fit(pd.DataFrame({"a": [1, 2, 3, 4]}), [5, 6, 6, 7])
    refitted.fit(data[0], target_for(kind, data[1]))
    assert not hasattr(refitted, "feature_names_in_")
    assert_array_equal(all_predictions(refitted, data[0]), all_predictions(fit(data[0]), data[0]))


def test_prediction_memory_does_not_grow_with_rows_times_draws(fit, data):
    model = fit(data[0], thin=1)

    def peak(n_rows):
        X = np.resize(data[0], (n_rows, 3))
        tracemalloc.start()
        with threads(1):  # Each thread holds a chunk of its own.
            model.predict_uq(X)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert 0 < peak(50_000) - peak(10_000) < 40_000 * 200 * 8 / 8


def test_one_category_however_its_text_was_saved(fit):
    X = pd.DataFrame({"city": ["San José", "Oslo"] * 40})
    typed = ["San\u00a0José", "San Jose\u0301", " San  José", "\uff33an José", "San José"]
    predictions = all_predictions(fit(X), pd.DataFrame({"city": typed}))
    assert_allclose(predictions, predictions[[-1] * 5])


def test_a_file_read_wrongly_is_named(data):
    with pytest.raises(ValueError, match="X has no columns"):
        quick().fit(pd.DataFrame(index=range(80)), data[1])
    with pytest.raises(ValueError, match=r"y must hold numbers.*'tall'"):
        quick().fit(data[0], pd.Series(["tall", "short"] * 40))


def test_a_small_table_skips_checks_but_no_result_or_error_changes(data, monkeypatch):
    X = pd.DataFrame(data[0], columns=list("abc"))
    model, whole = quick().fit(X, data[1]), X[:3].round()
    tables = [
        *(whole.astype(kind) for kind in ("float32", "int8", "Int64", "category", object)),
        whole.assign(a=[True, False, True]),
        whole.assign(a=pd.array([1, None, 2])),
        whole.assign(a=[np.nan, 1, 2]),
    ]
    for table, message in ((whole[["b", "a", "c"]], "order"), (whole.assign(b=np.inf), "'b'")):
        with pytest.raises(ValueError, match=message):
            model.predict(table)
    found = [model.predict(table) for table in tables]
    monkeypatch.setattr("sksgld._estimators.base.few_values", lambda *_: None)
    assert_array_equal(found, [model.predict(table) for table in tables])


@pytest.mark.parametrize("dispatch", [False, True])
def test_tensors_are_taken_as_arrays(kind, dispatch, data, monkeypatch):
    pytest.importorskip("scipy", "1.14" if dispatch else None)
    arrays = data[0], target_for(kind, data[1]), np.linspace(1, 2, 80)
    expected = quick(kind).fit(*arrays)
    X, y, weights = map(torch.tensor, arrays)
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    with config_context(array_api_dispatch=dispatch):
        model = quick(kind).fit(X.requires_grad_(), y, weights)
        found, score = all_predictions(model, X), model.score(X, y, weights)
        effect = average_effect(model, X, 0)
    assert_array_equal(found, all_predictions(expected, arrays[0]))
    assert score == expected.score(*arrays)
    assert effect.equals(average_effect(expected, arrays[0], 0))


def test_requests_that_are_no_table_get_advice():
    X = pd.DataFrame({"plan": ["a", "b"] * 10, "age": range(20)})
    model, request = quick(n_steps=20).fit(X, X["age"] % 3), {"plan": "a", "age": 3}
    for given in (request, [request]):
        with pytest.raises(TypeError, match=r"pandas\.DataFrame"):
            model.predict(given)
    with pytest.raises(TypeError, match="Column 'plan' must hold numbers, text or dates"):
        model.predict(pd.DataFrame([request | {"plan": {"name": "a"}}]))
