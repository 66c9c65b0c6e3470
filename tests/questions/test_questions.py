"""Totals and effects are what loops over the draws would give, for any kind of table."""

import tracemalloc
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import quick, shifted, short_runs, target_for, whole_columns
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse, stats
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import BayesianRidge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import sksgld
from sksgld import SGLDClassifier, SGLDRegressor, average_effect, effect_curve, predict_total
from sksgld._predict.predictors import Predictor
from sksgld._questions import totals
from sksgld._questions.groups import Groups
from sksgld._questions.outcomes import outcomes_of

pytestmark = short_runs


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(shifted(0))
    X = pd.DataFrame(
        {
            "x": rng.normal(size=120),
            "arm": rng.choice(["control", "drug"], 120),
            "size": pd.Categorical(rng.choice(list("SML"), 120), list("SML"), ordered=True),
            "day": pd.date_range("2024-01-01", periods=120),
            "age": rng.integers(20, 70, 120),
        },
        index=rng.permutation(120),
    )
    return X, (X["x"] + (X["arm"] == "drug") + 0.3 * rng.normal(size=120)).to_numpy()


@pytest.fixture(scope="module")
def model(table):
    return quick().fit(*table)


def summary(draws):
    return [draws.mean(), *np.quantile(draws, [0.05, 0.95], method="hazen")]


def test_effects_are_those_of_the_draws(kind, table):
    X, y = table
    model, before = quick(kind).fit(X, target_for(kind, y)), X.copy()
    control, drug = (model.predict_draws(X.assign(arm=arm)) for arm in ("control", "drug"))
    control, drug = (a[..., 1] if kind is SGLDClassifier else a for a in (control, drug))
    effect = average_effect(model, X, "arm")
    assert effect.index.tolist() == ["control", "drug"]
    assert effect.columns.tolist() == ["estimate", "lower", "upper"]
    assert_allclose(effect, [[0, 0, 0], summary((drug - control).mean(2))], atol=1e-6)
    assert_allclose(effect_curve(model, X, 1).loc["drug"], summary(drug.mean(2)), atol=1e-6)
    by_size = average_effect(model, X, "arm", ["drug", "control"], by="size")
    assert by_size.index.unique("size").tolist() == list("SML")
    expected = summary((control - drug)[:, :, X["size"] == "L"].mean(2))
    assert_allclose(by_size.loc["L", "control"], expected, atol=1e-6)
    assert_frame_equal(X, before)


def test_default_values(model, table):
    X, _ = table
    assert_allclose(average_effect(model, X, "x").index, X["x"].quantile([0.25, 0.5, 0.75]))
    assert average_effect(model, X, "size").index.tolist() == list("SML")
    assert average_effect(model, X, "age").index.isin(X["age"]).all()
    assert average_effect(model, X, "day").index.tolist() == X["day"].iloc[[30, 60, 89]].tolist()
    assert len(effect_curve(model, X, "x")) == 25
    mostly_zero = X.assign(x=(X["x"] - X["x"].quantile(0.8)).clip(0))
    assert average_effect(model, mostly_zero, "x").index.to_series().gt(0).tolist() == [0, 1, 1, 1]
    codes = quick(categorical_features=["age"]).fit(*table)
    assert len(effect_curve(codes, X[:30], "age")) == X["age"][:30].nunique()


@pytest.mark.parametrize("feature", ["x", "arm", "size", "day"])
def test_tables_as_they_are_saved(model, table, feature):
    X = table[0]
    expected = average_effect(model, X, feature, by="arm")
    typed = X.assign(day=X["day"].astype(str), arm=X["arm"] + np.where(X["x"] > 0, " ", ""))
    polars = pl.DataFrame(X.to_dict("list"), schema_overrides={"size": pl.Enum(list("SML"))})
    for other in (typed, polars):
        assert_allclose(average_effect(model, other, feature, by="arm"), expected, atol=1e-6)


def test_arrays_lists_and_sparse_matrices(data):
    X, y = data[0].round().astype(int), data[1]
    model = quick().fit(X, y)
    expected = model.predict(np.c_[X[:, :2], np.full(80, 0.5)]).mean()
    for other in (X, X.tolist(), sparse.csr_array(X)):
        assert_allclose(effect_curve(model, other, 2, [0.5])["estimate"], expected, atol=1e-6)
        assert len(predict_total(model, other, by=0)) == len(np.unique(X[:, 0]))


def test_through_wrappers(table):
    X, y = table[0][["x", "arm"]], np.exp(table[1])
    columns = make_column_transformer((OneHotEncoder(), ["arm"]), (StandardScaler(), ["x"]))
    logged = TransformedTargetRegressor(quick(), func=np.log, inverse_func=np.exp)
    search = GridSearchCV(make_pipeline(columns, logged), {}, cv=2).fit(X, y)
    means = [sksgld.predict_uq(search, X.assign(x=x)).mean.mean() for x in (0, 1)]
    effect = average_effect(search, X, "x", [0, 1]).loc[1, "estimate"]
    assert effect == pytest.approx(means[1] - means[0], rel=1e-4)
    total, dist = predict_total(search, X).iloc[0], sksgld.predict_dist(search, X)
    assert total["estimate"] == pytest.approx(dist.mean().sum(), rel=1e-4)
    samples = dist.sample(4000, shifted(0)).sum(0)
    assert_allclose(total[1:], np.quantile(samples, [0.05, 0.95]), atol=0.35 * samples.std())


def test_totals_hold_the_noise(model, table):
    X = table[0]
    labels = np.where(X["age"] > 60, None, X["arm"])
    found, samples = predict_total(model, X, by=labels), model.sample_y(X, 8000, shifted(0))
    assert found["estimate"].sum() == pytest.approx(model.predict(X).sum(), abs=1e-4)
    assert found.index[:2].tolist() == ["control", "drug"]
    blank = samples[X["age"] > 60].sum(0)
    assert_allclose(found.iloc[2, 1:], np.quantile(blank, [0.05, 0.95]), atol=0.25 * blank.std())
    assert_allclose(predict_total(model, X[::-1], by=labels[::-1]), found, atol=1e-4)
    for by in (["arm", "size"], X.columns[1:3], ["arm", X["size"]]):
        assert predict_total(model, X, by=by).index.names == ["arm", "size"]


TOTALS = {
    "claims": lambda rng: (SGLDRegressor, rng.lognormal(size=3000) * (rng.random(3000) < 0.1)),
    "counts": lambda rng: (SGLDRegressor, rng.poisson(0.3, 3000)),
    "rare events": lambda rng: (SGLDClassifier, rng.random(3000) < 0.01),
}


@pytest.mark.parametrize("name", TOTALS)
def test_a_total_keeps_its_skew_whether_or_not_it_is_sampled(name, monkeypatch):
    rng = np.random.default_rng(shifted(0))
    X, (kind, y) = rng.normal(size=(3000, 2)), TOTALS[name](rng)
    model, by = quick(kind, n_steps=600).fit(X, y), np.digitize(np.arange(3000), [5, 45, 445])
    sampled, spy = totals._sampled, mock.Mock(wraps=totals._sampled)
    monkeypatch.setattr(totals, "_sampled", spy)
    found = predict_total(model, X, by=by).to_numpy()
    assert 5 <= len(spy.call_args.args[1]) <= 445  # The small groups, and not the largest.
    monkeypatch.setattr(totals, "_MIN_SAMPLES", 8000)
    monkeypatch.setattr(totals, "_MAX_SAMPLES", 8000)
    expected = sampled(outcomes_of(model, X), np.arange(3000), Groups.of(by, X), 0.9).reshape(-1, 3)
    whole = y.dtype.kind != "f"
    assert (np.abs(found - expected) <= 0.15 * np.ptp(expected, 1, keepdims=True) + whole).all()
    assert found.min() >= 0
    assert not whole or not (found[:, 1:] % 1).any()


@pytest.mark.parametrize("settings", [{}, {"backend": "torch"}, {"unshrunk_features": ["arm"]}])
def test_values_that_share_the_first_layer_get_what_they_would_alone(settings, table, monkeypatch):
    X = table[0].assign(shop=[f"shop {i % 20}" for i in range(120)])
    model, X = quick(**settings).fit(X, table[1]), X.assign(age=X["age"].mask(X["x"] > 1))
    asked = [("x", None), ("arm", None), ("shop", ["shop 1", "shop 2"])]
    asked += [("day", pd.to_datetime(["2024-02-01", "2024-03-01", "2025-01-01"]))]
    found = [average_effect(model, X, *arguments, by="size") for arguments in asked]
    monkeypatch.setattr(Predictor, "is_shifted_in", lambda *_: False)
    for frame, arguments in zip(found, asked, strict=True):
        assert_frame_equal(frame, average_effect(model, X, *arguments, by="size"), atol=1e-5)


def test_a_wild_cell_in_one_row_leaves_the_effect_on_the_others_alone(data):
    model, X = quick(hidden_layer_sizes=()).fit(*data), data[0].copy()
    X[0, 1] = 1e8
    with pytest.warns(UserWarning, match="far outside"):
        found = average_effect(model, X, 0, [0, 1], by=np.arange(80) > 0)
    assert_allclose(found.loc[True], average_effect(model, X[1:], 0, [0, 1]), atol=1e-5)


def test_counts_of_classes_ignore_class_weight(table):
    X, y = table[0], np.array(["a", "b", "c"])[np.digitize(table[1], [0, 1])]
    plain, weighted = (quick(SGLDClassifier, class_weight=w).fit(X, y) for w in (None, {"a": 9}))
    found = predict_total(weighted, X, coverage=0.8)
    assert found.index.tolist() == ["a", "b", "c"]
    assert_allclose(found["estimate"], plain.predict_proba(X).sum(0), rtol=1e-6)
    chances = plain.predict_draws(X)[..., 1].reshape(-1, len(X))
    counts = stats.bernoulli.rvs(np.tile(chances, (200, 1)), random_state=shifted(0)).sum(1)
    assert_allclose(found.iloc[1, 1:], np.quantile(counts, [0.1, 0.9]), atol=1)
    effects = average_effect(weighted, X, "arm").loc["drug", "estimate"]
    assert effects.index.tolist() == ["a", "b", "c"]
    assert effects.sum() == pytest.approx(0, abs=1e-9)


def test_several_targets(data):
    X, y = data[0], np.c_[data[1], -10 * data[1]]
    model = quick().fit(X, y)
    assert_allclose(predict_total(model, X)["estimate"], model.predict(X).sum(0), atol=1e-3)
    assert average_effect(model, X, 1, by=X[:, 0] > 0).index.names == [None, "x1", "target"]


@whole_columns
def test_blanks_cancel_in_an_effect_and_average_out_in_a_curve(table):
    X, y = table
    model = quick(hidden_layer_sizes=()).fit(X, y)
    holed = pd.concat([X] * 5).assign(x=np.nan)
    assert_allclose(average_effect(model, holed, "arm"), average_effect(model, X, "arm"), atol=1e-4)
    curve = effect_curve(model, holed, "arm")
    assert (curve["upper"] - curve["lower"]).max() < 1  # One imputation for all would give 3.


def test_groups_that_span_chunks(model, table, monkeypatch):
    X, labels = table[0], np.arange(120) ** 2 // 2000
    expected = predict_total(model, X, by=labels), average_effect(model, X, "arm", by=labels)
    monkeypatch.setattr("sksgld._questions.outcomes.chunk_size", lambda _: 2)
    assert_allclose(predict_total(model, X, by=labels), expected[0], atol=1e-5)
    assert_allclose(average_effect(model, X, "arm", by=labels), expected[1], atol=1e-5)


@pytest.mark.thorough
def test_memory_does_not_grow_with_rows_times_draws(data):
    model = quick(likelihood="gaussian", thin=1).fit(*data)
    X = np.random.default_rng(shifted(0)).normal(size=(100_000, 3))
    tracemalloc.start()
    predict_total(model, X, by=np.arange(len(X)) // 2)
    average_effect(model, X, 0, [0, 1], by=np.arange(len(X)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(X) * 200 * 8 / 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"feature": "armm"}, "feature names.*armm"),
        ({"feature": 9}, "from 0 to 4"),
        ({"feature": ["arm"]}, "name or number"),
        ({"values": "drug"}, "must be a list"),
        ({"values": ["drug"]}, "two values"),
        ({"values": ["control", "durg"]}, "'durg'.*neither.*'drug'"),
        ({"feature": "x", "values": [0, np.inf]}, "infinity"),
        ({"by": "town"}, "by names.*town"),
        ({"by": [1, 2]}, "each of the 120 rows"),
        ({"by": pd.Series(range(120))}, "in another order"),
        ({"coverage": 90}, "coverage"),
    ],
)
def test_bad_questions(model, table, arguments, message):
    with pytest.raises(ValueError, match=message):
        average_effect(model, table[0], **{"feature": "arm"} | arguments)


def test_the_effect_on_the_treated_needs_its_values(model, table):
    treated = table[0].query("arm == 'drug'")
    with pytest.raises(ValueError, match="values="):
        average_effect(model, treated, "arm")
    expected = average_effect(model, table[0], "arm", by="arm").xs("drug", level="observed arm")
    assert_allclose(average_effect(model, treated, "arm", ["control", "drug"]), expected, atol=1e-6)


def test_what_the_model_never_saw_gets_a_warning(table):
    X, y = table
    seen = (X["arm"] == "drug") & (X["size"] != "M")
    model = quick().fit(X[seen], y[seen])
    with pytest.warns(UserWarning, match="No training row had 'M'"):
        average_effect(model, X, "size")
    with pytest.warns(UserWarning, match="makes no use of column 'age'"):
        average_effect(quick().fit(X.assign(age=30), y), X, "age")
    coded = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["arm"]))
    with pytest.warns(UserWarning, match="'durg'.*spelling"):
        average_effect(make_pipeline(coded, quick()).fit(X, y), X, "arm", ["drug", "durg"])


def test_a_number_that_is_also_a_label_is_refused(data):
    X = pd.DataFrame(data[0], columns=[1, 2, 3])
    with pytest.raises(ValueError, match="also the label"):
        effect_curve(quick().fit(X, data[1]), X, 1)
    with pytest.raises(ValueError, match="also the label"):
        quick(unshrunk_features=[1]).fit(X, data[1])


def test_other_estimators_are_refused(data):
    with pytest.raises(TypeError, match="BayesianRidge has none"):
        predict_total(BayesianRidge().fit(*data), data[0])
    with pytest.raises(NotFittedError):
        effect_curve(quick(), data[0], 0)


def test_an_arrow_table_keeps_its_names(table):
    X = table[0][["x", "arm", "age"]].reset_index(drop=True)
    model, arrow = quick().fit(X, table[1]), pa.table(X.to_dict("list"))
    assert_frame_equal(*(predict_total(model, own, by="arm") for own in (X, arrow)))
    assert_frame_equal(*(average_effect(model, own, "x", by="arm") for own in (X, arrow)))
