"""Which column is the time, what a date stands for, and columns that only number the rows."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import assumed, default, normals, quick, shifted, short_runs, whole_columns
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from sksgld import SGLDRegressor, effect_curve, predict_total

N = 60
DAYS = pd.date_range("2020", periods=N)
YEARS = 1977 + np.arange(N) % 20


@short_runs
@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"day": DAYS}, "day"),
        ({"day": DAYS.strftime("%Y-%m-%d")}, "day"),
        ({"year": YEARS}, "year"),
        ({"year": np.where(np.arange(N) == 3, np.nan, YEARS)}, "year"),
        ({"born": DAYS - pd.Timedelta(9000, "D"), "sold": DAYS, "built": YEARS}, "sold"),
        ({"born": DAYS - pd.Timedelta(20_000, "D"), "year": YEARS}, "year"),
        (
            {"day": DAYS, "closed": (DAYS + pd.Timedelta(9, "D")).where(np.arange(N) % 2 == 0)},
            "day",
        ),
        ({"day": DAYS, "fiscal year": 2020 + (np.arange(N) > 9)}, "day"),
        ({"price": YEARS + 0.5, "area": 50 * YEARS - 97_000, "year": 2020}, None),
        ({"year": pd.Categorical(YEARS)}, None),
    ],
)
def test_the_time_is_found(fit, data, columns, expected):
    X = pd.DataFrame({"x": normals(N), **columns}).iloc[np.arange(80) % N].assign(z=data[0][:, 1])
    model = fit(X, n_steps=20)
    assert model.time_ == expected
    assert bool(model.diagnostics_.backtest) == (expected is not None)


@short_runs
def test_the_time_can_be_named_or_switched_off():
    X, y = (
        pd.DataFrame({"day": DAYS, "week": np.arange(N) / 7, "shop": ["a", "b"] * 30}),
        normals(N),
    )
    for time, expected in [("week", "week"), (1, "week"), (None, None)]:
        assert quick(time=time, n_steps=20).fit(X, y).time_ == expected
    numbers = np.c_[normals(N, stream=1), YEARS]
    assert quick(n_steps=20).fit(numbers, y).time_ == 1
    twins = [quick(time=0).fit(form(numbers), y) for form in (np.array, sparse.csr_array)]
    assert_allclose(twins[0].predict(numbers + 5), twins[1].predict(sparse.csr_array(numbers + 5)))
    for time, words in [
        ("shop", "must hold dates"),
        ("x", "no column"),
        (7, "0 to 2"),
        (1.5, "name"),
    ]:
        with pytest.raises(ValueError, match=words):
            quick(time=time).fit(X, y)


@pytest.mark.parametrize(
    ("period", "first", "last"),
    [("month", "MS", "ME"), ("quarter", "QS", "QE"), ("week", "W-MON", "W-SUN")],
)
@short_runs
def test_a_period_is_the_same_whichever_day_stamps_it(period, first, last):
    starts, ends = (
        pd.DataFrame({"at": pd.date_range("2018", periods=N, freq=f)}) for f in (first, last)
    )
    y = 10 * (np.arange(N) % 12 == 11) + normals(N)
    for X in (starts, ends):
        model = quick().fit(X[:48], y[:48])
        assert f"'at' holds {period}s" in assumed(model)
        assert_array_equal(model.predict(starts), model.predict(ends))


@short_runs
def test_a_yearly_date_that_moves_is_no_period():
    easter = pd.date_range("1960", periods=N, freq="YS") + pd.to_timedelta(
        80 + np.arange(N) * 11 % 30, "D"
    )
    assert "holds" not in assumed(quick(n_steps=20).fit(easter.to_frame(), normals(N)))


@pytest.mark.parametrize("step", [1, 1000])
def test_a_running_id_does_no_harm_in_later_rows(step):
    X = pd.DataFrame({"n": step * np.arange(4000), "x": normals(4000)})
    model = default(n_steps="auto").fit(X[:500], X["x"][:500] + normals(500, stream=1))
    assert "'n' only numbers the rows" in assumed(model)
    assert np.sqrt(np.mean((model.predict(later := X[500:]) - later["x"]) ** 2)) < 0.15
    assert np.diff(model.predict_interval(later)).mean() == pytest.approx(3.3, abs=0.3)
    assert later["n"].notna().all()


@short_runs
@pytest.mark.parametrize("name", ["Unnamed: 0", "rownames", "id", "order_id", "PassengerId"])
def test_saved_row_labels_are_no_input_though_the_file_is_sorted(name):
    y = np.sort(normals(100))
    X = pd.DataFrame({name: np.arange(100), "x": y + normals(100, stream=1)})
    model = quick().fit(X, y)
    assert model.diagnostics_.columns[name].startswith("unused")
    assert_array_equal(model.predict(X), quick().fit(X[["x"]], y).predict(X[["x"]]))
    assert_array_equal(model.predict(X.assign(**{name: None})), model.predict(X))


@short_runs
@pytest.mark.parametrize(
    ("name", "values", "settings"),
    [
        ("paid", np.arange(100), {}),
        ("index", np.arange(100) / 3, {}),
        ("id", np.arange(100) // 5, {}),
        ("id", np.arange(100), {"time": "id"}),
        ("id", np.arange(100), {"monotonic_cst": {"id": 1}}),
        ("id", np.arange(100), {"text_features": None}),
    ],
)
def test_other_numbers_are_no_keys(name, values, settings):
    X = pd.DataFrame({name: values, "x": normals(100)})
    model = quick(n_steps=20, **settings).fit(X, normals(100, stream=1))
    assert model.diagnostics_.columns[name] == "number"


@short_runs
def test_dates_that_were_saved_as_numbers_are_dates():
    days = pd.Series(pd.date_range("2024", periods=100)).where(np.arange(100) != 7)
    X = pd.DataFrame({"day": days, "x": normals(100)})
    saved = pd.read_csv(io.StringIO(X.to_csv(index=False, date_format="%Y%m%d"))).assign(x=X["x"])
    assert saved["day"].dtype == float
    clean, model = (quick().fit(own[:80], normals(80, stream=1)) for own in (X, saved))
    assert model.time_ == "day"
    assert_array_equal(model.predict_interval(saved), clean.predict_interval(X))
    assert_array_equal(model.predict(saved[-1:].astype({"day": int})), clean.predict(X[-1:]))
    assert_allclose(effect_curve(model, saved, "day"), effect_curve(clean, X, "day"))
    amounts = saved.assign(day=saved["day"] + 50)
    assert quick(n_steps=20).fit(amounts, normals(100)).diagnostics_.columns["day"] == "number"


def test_a_row_number_with_opposite_trends_goes_on():
    X = pd.DataFrame({"t": np.arange(400), "sign": [1, -1] * 200})
    model = default().fit(X[:300], (X["t"] * X["sign"] / 50 + 0.3 * normals(400))[:300])
    assert_allclose(model.predict(X[300:302]), [6, -6], atol=0.6)


def test_a_row_number_with_a_trend_goes_on():
    X = pd.DataFrame({"t": np.arange(300), "x": normals(300)})
    model = default().fit(X[:200], (X["t"] / 50 + 5 * X["x"] + 0.3 * normals(300, stream=1))[:200])
    assert "numbers the rows" not in assumed(model)
    assert model.predict(X[-1:].assign(x=0)) == pytest.approx(6, abs=1)


@pytest.fixture(scope="module")
def shops():
    rng = np.random.default_rng(shifted(0))
    X = pd.DataFrame({"day": DAYS[rng.permutation(N)], "city": ["New  York ", "Rome"] * 30})
    with pytest.warns(match="n_steps"):
        return X, quick(SGLDRegressor, n_steps=20).fit(X, 5 + normals(N))


def test_labels_of_groups_come_back_as_given(shops):
    X, model = shops
    assert predict_total(model, X, by="city").index.tolist() == ["New  York ", "Rome"]
    mixed = X.assign(city=X["city"].mask(X.index == 2, "New York"))
    assert predict_total(model, mixed, by="city").index.tolist() == ["New  York ", "Rome"]


@pytest.mark.parametrize("freq", ["MS", "ME", "W", "10D"])
def test_totals_by_a_grouper(shops, freq):
    (X, model), by = shops, pd.Grouper(key="day", freq=freq)
    expected = X.assign(y=model.predict(X)).groupby(by)["y"].sum()
    text = pd.read_csv(io.StringIO(X.to_csv(index=False)))
    for table in (X, text, pl.DataFrame(text.to_dict("list"))):
        found = predict_total(model, table, by=by)["estimate"]
        assert found.index.tolist() == expected.index.tolist()
        assert_allclose(found, expected, rtol=1e-3)
    by_index = predict_total(model, X.set_index(X["day"]), by=pd.Grouper(freq=freq))
    assert_allclose(by_index["estimate"], expected, rtol=1e-3)
    both = predict_total(model, X, by=[by, "city"])
    assert both.index.tolist() == X.groupby([by, "city"]).size().index.tolist()


@whole_columns
def test_a_grouper_needs_dates(shops):
    X, model = shops
    with pytest.raises(ValueError, match="needs dates, but 'city'"):
        predict_total(model, X, by=pd.Grouper(key="city", freq="MS"))
    by = pd.Grouper(key="day", freq="MS")
    assert len(predict_total(model, X.astype({"day": "category"}), by=by)) == 2
    assert len(predict_total(model, X.assign(day=pd.NaT), by=by)) == 1
    for odd, words in [({}, "the index of X has none"), ({"level": "days"}, "the level 'days'")]:
        with pytest.raises(ValueError, match=words):
            predict_total(model, X, by=pd.Grouper(freq="MS", **odd))
    blank = X.assign(day=X["day"].mask(X.index == 0))
    assert predict_total(model, blank, by=pd.Grouper(key="day", freq="MS")).index.isna().sum() == 1
