"""Categories: many levels, new levels, respelled levels, and codes."""

import io
import pickle
from decimal import Decimal
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from helpers import (
    KEEPS_ITS_CHAINS,
    SAMPLERS,
    Projected,
    all_predictions,
    quick,
    shifted,
    short_runs,
    target_for,
    whole_columns,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from sksgld import SGLDClassifier, SGLDRegressor
from sksgld._sampling.defaults import choose_plan

pytestmark = short_runs

NOISE = 0.5


def grouped(effects, n_rows, rng, prefix="town"):
    towns, x = rng.integers(len(effects), size=n_rows), rng.normal(size=n_rows)
    X = pd.DataFrame({"x": x, "town": [f"{prefix} {town}" for town in towns]})
    return X, x + effects[towns] + rng.normal(0, NOISE, n_rows)


def towns(n_levels, n_rows, seed=0):
    """Return the training rows, other rows of those towns, and rows of new towns."""
    rng = np.random.default_rng(shifted(seed))
    effects = rng.normal(size=n_levels)
    effects = (effects - effects.mean()) / effects.std()
    new = grouped(rng.normal(size=5000), 2000, rng, "new")
    return grouped(effects, n_rows, rng), grouped(effects, 2000, rng), new


def coverage(model, X, y):
    low, high = model.predict_interval(X).T
    return np.mean((low <= y) & (y <= high))


@pytest.mark.filterwarnings("ignore:.*count as unknown")
@pytest.mark.parametrize("n_levels", [16, 300])
def test_intervals_cover_known_and_new_levels(n_levels):
    train, known, new = towns(n_levels, 1500)
    model = quick(n_steps=1000, n_chains=4, thin=10, likelihood="gaussian").fit(*train)
    assert 0.85 < coverage(model, *known) < 0.95
    assert 0.85 < coverage(model, *new) < 0.96
    stds = [model.predict(X, return_std=True)[1].mean() for X, _ in (known, new)]
    assert stds[0] < 0.7
    assert stds[1] == pytest.approx(np.hypot(1, NOISE), rel=0.2)


def test_rare_levels_shrink_as_in_a_random_effects_model():
    rng = np.random.default_rng(shifted(0))
    effects = rng.normal(0, NOISE, 1000)
    X, y = grouped(effects, 3000, rng)
    model = quick(hidden_layer_sizes=(), n_steps=4000, n_chains=4, thin=40)
    rows = (y - X["x"]).groupby(X["town"]).agg(["mean", "size"])
    uq = model.fit(X, y).predict_uq(pd.DataFrame({"x": 0.0, "town": rows.index}))
    for size in (1, 4):
        these = (rows["size"] == size).to_numpy()
        slope = np.polyfit(rows["mean"][these], uq.mean[these], 1)[0]
        assert slope == pytest.approx(size / (size + 1), abs=0.08)
        assert uq.epistemic_var[these].mean() == pytest.approx(NOISE**2 / (size + 1), rel=0.25)


@pytest.mark.parametrize("n_levels", [6, 40])
@whole_columns
def test_a_classifier_knows_less_of_a_new_level(n_levels):
    (X, y), (known, _), _ = towns(n_levels, 1000)
    model = quick(SGLDClassifier, n_steps=600).fit(X, y > 0)
    old, new = (model.predict_uq(rows[:300]) for rows in (known, known.assign(town="new")))
    assert new.mutual_information.mean() > 2 * old.mutual_information.mean()


@pytest.mark.parametrize("n_levels", [4, 30])
def test_an_unknown_level_is_the_same_alone_together_and_again(kind, n_levels):
    (X, y), *_ = towns(n_levels, 200)
    model = quick(kind).fit(X, target_for(kind, y))
    rows = pd.DataFrame({"x": 0.5, "town": ["town 1", "new", "newer", None]})
    together = all_predictions(model, rows)
    alone = np.vstack([all_predictions(model, rows[i : i + 1]) for i in range(4)])
    assert_allclose(alone, together, atol=1e-10)
    each = all_predictions(model, rows, joint=False)
    same = [1, 1, 1] if n_levels > 16 else [1, 1]  # Among few levels, a blank is a known one.
    assert_allclose(each[1 : 1 + len(same)], each[same], atol=1e-10)
    assert_array_equal(all_predictions(pickle.loads(pickle.dumps(model)), rows), together)


@pytest.mark.parametrize("n_levels", [3, 20])
def test_a_blank_that_fit_saw_is_a_level(n_levels):
    (X, y), *_ = towns(n_levels, 400)
    blank = np.arange(400) < 80
    model = quick(n_steps=600).fit(
        X.assign(town=X["town"].mask(blank)), np.where(blank, X["x"] + 4, y)
    )
    uq = model.predict_uq(pd.DataFrame({"x": 0.0, "town": [None, " ", "new"]}))
    assert_allclose(uq.mean[:2], 4, atol=0.3)
    assert uq.epistemic_var[2] > 5 * uq.epistemic_var[0]


@pytest.mark.parametrize(
    "settings",
    [{"sampler": name, "hidden_layer_sizes": (3,)} | KEEPS_ITS_CHAINS for name in SAMPLERS]
    + [
        {"module": Projected},
        {"hidden_layer_sizes": (), "prior_scale": 1.0},
        {"standardize": False},
    ],
    ids=str,
)
def test_every_model_and_sampler_takes_many_levels_and_goes_on(settings):
    (X, y), (known, _), _ = towns(300, 900)
    model = quick(n_steps=60, warm_start=True, **settings).fit(X, y)
    assert model._state.model.terms[-1].columns[0] == (2, X["town"].nunique())
    rows = known[:3].assign(town=[*X["town"][:2], "new"])
    all_predictions(model, rows)
    before = model.predict_draws(rows[:2])
    assert_allclose(model.fit(X, y).predict_draws(rows[:2])[:, :6], before)
    moved = X.assign(town=X["town"].mask(y > 2, "elsewhere"))
    all_predictions(model.fit(moved, y), rows)
    assert "elsewhere" in model._state.encoder.encoders[0].levels


def test_a_level_only_in_rows_of_no_weight_is_new():
    (X, y), *_ = towns(20, 200)
    model = quick().fit(X, y, X["town"] != "town 3")
    found = all_predictions(model, pd.DataFrame({"x": 0.0, "town": ["town 3", "new"]}), joint=False)
    assert_allclose(found[0], found[1], atol=1e-10)


def test_the_weights_grow_no_faster_than_the_levels():
    X = pd.DataFrame({"user": np.arange(200_000) // 2})
    model = quick(categorical_features=["user"], n_steps=2, thin=1, n_chains=1)
    size = model.fit(X, np.arange(200_000) % 3 / 7)._state.model.size
    assert 100_000 < size < 3 * 100_000


def test_many_levels_get_fewer_and_larger_batches():
    X, y = np.arange(8000)[:, None] % 2000, np.random.default_rng(shifted(0)).normal(size=8000)
    model = quick(categorical_features=[0], n_steps=2, thin=1).fit(X, y)
    assert model.batch_size_ == 2000
    rows = mock.MagicMock(encoder=model._state.encoder, **{"__len__.return_value": 8000})
    plans = [
        choose_plan(SGLDRegressor(batch_size=size)._settings(), model._state.model, rows, 4, None)
        for size in ("auto", 512)
    ]
    assert [plan.n_steps for plan in plans] == [3300, 3800]


def test_too_many_levels_are_refused(monkeypatch):
    monkeypatch.setattr("sksgld._table.columns.categories.MAX_LEVELS", 50)
    X = pd.DataFrame({name: [f"{name}{i % 30}" for i in range(90)] for name in "ab"})
    with pytest.raises(ValueError, match=r"'b' has 30 levels.*60 in the table; the limit is 50"):
        quick().fit(X, np.arange(90.0))


def test_an_id_of_numbers_is_refused_even_as_a_category():
    with pytest.raises(ValueError, match=r"'id' has 300 distinct.*if it is an ID, drop it"):
        quick().fit(pd.DataFrame({"id": pd.Categorical(range(300))}), np.arange(300.0))


def test_every_way_to_mark_codes(fit, data):
    codes = 2**60 + np.arange(80) % 20  # As floats, these would all be equal.
    X = pd.DataFrame({"x": data[0][:, 0], "code": codes})
    expected = all_predictions(fit(X.astype({"code": "category"})), X)
    assert (
        len(
            np.unique(
                all_predictions(fit(X, categorical_features=[1]), X.assign(x=0))[:, 0].round(9)
            )
        )
        == 20
    )
    for table, marks in [
        (X, ["code"]),
        (X, pd.Index(["code"])),
        (X, np.array([False, True])),
        (pl.DataFrame(X.to_dict("list")), (1,)),
        (X.astype(object).to_numpy(), [1]),
    ]:
        assert_array_equal(all_predictions(fit(table, categorical_features=marks), table), expected)


def test_long_decimal_codes_stay_apart(data):
    def predictions(fitted_on, asked):
        model = quick(categorical_features=[0], n_steps=20)
        return model.fit(pd.DataFrame({"code": fitted_on}), data[1]).predict(asked)

    codes = [10**19 + i % 4 for i in range(80)]
    plain, decimals = (pd.DataFrame({"code": list(map(f, codes))}) for f in (int, Decimal))
    expected = predictions(plain["code"], plain)
    assert len(np.unique(expected)) == 4
    assert_array_equal(predictions(decimals["code"], decimals), expected)
    assert_array_equal(predictions(decimals["code"], plain), expected)
    fractions = decimals.map(lambda code: code.scaleb(-19))
    assert_array_equal(predictions(fractions["code"], fractions), expected)


def test_a_list_overrules_the_dtype_of_numbers_but_not_of_text(fit):
    X = pd.DataFrame({"size": np.arange(80) % 5, "zip": ["01", "02"] * 40})
    expected = all_predictions(fit(X, categorical_features=["zip"]), X)
    for marks in (None, []):
        model = fit(X.astype("category"), categorical_features=marks)
        assert_array_equal(all_predictions(model, X), expected)


@pytest.mark.parametrize(
    ("wrap", "marks", "message"),
    [
        (np.array, "a", "must be 'from_dtype', or a list"),
        (np.array, [0, "a"], "must be 'from_dtype', or a list"),
        (np.array, [0.5], "must be 'from_dtype', or a list"),
        (np.array, [3], "from 0 to 2"),
        (np.array, [-1], "from 0 to 2"),
        (np.array, [True], "mask of 1 columns, but X has 3"),
        (np.array, ["a"], "no column names"),
        (lambda X: pd.DataFrame(X, columns=list("abc")), ["a", "z"], r"names \['z'\]"),
        (sparse.csr_array, [0], "sparse"),
    ],
)
def test_bad_marks_are_refused(data, wrap, marks, message):
    with pytest.raises(ValueError, match=f"categorical_features.*{message}"):
        quick(categorical_features=marks).fit(wrap(data[0]), data[1])


@pytest.mark.parametrize(
    ("levels", "typed"),
    [
        (["01", "02", "A1", "B2"], "01"),
        (["Yes", "No"], "yes"),
        (["1.0", "2.0", "?"], "1.0"),
        (["TRUE", "FALSE", "unsure"], "TRUE"),
        ([1, 2, "many"], "1.0"),
    ],
)
def test_a_respelled_level_is_matched_in_a_one_row_file(data, levels, typed):
    X = pd.DataFrame({"kind": (levels * 80)[:80]})
    model, row = quick().fit(X, data[1]), pd.read_csv(io.StringIO(f"kind\n{typed}"))
    assert_array_equal(model.predict_draws(row), model.predict_draws(X[:1]))


def test_levels_that_differ_only_in_spelling_are_named(data):
    X = pd.DataFrame({"kind": ["Yes", "yes", "no", "maybe"] * 20})
    with pytest.warns(UserWarning, match=r"'kind'.*differ only by case.*\['Yes', 'yes'\]"):
        model = quick().fit(X, data[1])
    assert np.ptp(model.predict(X[:2])) > 0
    with pytest.raises(ValueError, match=r"'kind' holds 'YES', which could be any"):
        model.predict(pd.DataFrame({"kind": ["YES"]}))


def test_a_short_list_of_levels_that_is_wholly_replaced_warns(data):
    model = quick().fit(pd.DataFrame({"sex": ["F", "M"] * 40}), data[1])
    with pytest.warns(UserWarning, match="'sex'.*female.*count as unknown"):
        model.predict(pd.DataFrame({"sex": ["female", "male"]}))


def test_sklearns_output_setting_makes_no_difference():
    (X, y), *_ = towns(5, 80)
    with sklearn.config_context(transform_output="pandas"):
        found = all_predictions(quick().fit(X, y), X)
    assert_array_equal(found, all_predictions(quick().fit(X, y), X))
