"""Dates, datetimes and durations, in every form."""

import datetime
import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import all_predictions, quick, shifted, short_runs
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = short_runs

DAYS = pd.Series(pd.date_range("2021-01-01", periods=80, freq="9D")).mask(np.arange(80) == 7)
TIMES = DAYS + pd.to_timedelta(np.arange(80) * 7_777_250 % 86_400_000, "ms")
ZONED = TIMES.dt.tz_localize("UTC").dt.tz_convert("America/New_York")
SPANS = TIMES - TIMES[40]


def objects(values):
    return [None if pd.isna(value) else value for value in values]


def saved(values):
    return pd.read_csv(io.StringIO(pd.DataFrame({"a": values, "b": 0}).to_csv()))["a"]


def forms_of_days():
    yield from (DAYS.dt.as_unit("s"), DAYS.dt.date, DAYS.dt.to_period("D"), saved(DAYS))
    yield from (DAYS.to_numpy("M8[D]"), pl.Series(objects(DAYS.dt.date)))
    yield from map(DAYS.dt.strftime, [" %Y-%m-%dT00:00Z", "%G-W%V-%u", "%Y%m%dT0000"])
    yield from map(DAYS.dt.strftime, ["%Y/%m/%d", "%d %b %Y", "%B %d, %Y", "%d%b%Y", "%Y-%b-%d"])
    yield DAYS.dt.strftime("%a, %d %b %Y 00:00:00 GMT")
    yield DAYS.map(lambda day: f"{day.year}.{day.month}.{day.day} 12:00 AM", na_action="ignore")


def forms_of_times():
    yield from (TIMES.dt.as_unit("ms"), TIMES.dt.tz_localize("UTC"), TIMES.to_numpy("M8[us]"))
    yield TIMES.map(pd.Timestamp.isoformat, na_action="ignore")
    yield pl.Series(TIMES.to_numpy("M8[ns]"))


def forms_of_zoned_times():
    yield from (ZONED.astype(object), saved(ZONED))
    in_polars = pl.Series(TIMES.to_numpy("M8[ns]")).dt.replace_time_zone("UTC")
    yield in_polars.dt.convert_time_zone("America/New_York")


def forms_of_spans():
    yield from (SPANS.dt.as_unit("ms"), SPANS.astype(object), saved(SPANS))
    yield from (SPANS.to_numpy("m8[us]"), pl.Series(SPANS.to_numpy("m8[ms]")))
    yield SPANS.map(pd.Timedelta.isoformat, na_action="ignore")
    for write in (pd.Timedelta.isoformat, lambda span: f"PT{span.total_seconds():.2f}S"):
        yield SPANS.map(lambda s, f=write: "-" * (s.days < 0) + f(abs(s)), na_action="ignore")


def as_table(values):
    if isinstance(values, np.ndarray):
        return values[:, None]
    return (pl if isinstance(values, pl.Series) else pd).DataFrame({"when": values})


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    ("clean", "forms"),
    [
        (DAYS, forms_of_days),
        (TIMES, forms_of_times),
        (ZONED, forms_of_zoned_times),
        (SPANS, forms_of_spans),
    ],
)
def test_every_form_gives_the_same_result(data, clean, forms):
    def fit(values):
        return quick(n_steps=30).fit(as_table(values), data[1])

    model = fit(clean)
    expected = model.predict_draws(as_table(clean))
    assert expected.std(2).min() > 0
    for values in forms():
        assert_array_equal(model.predict_draws(as_table(values)), expected, err_msg=repr(values))
        assert_array_equal(fit(values).predict_draws(as_table(clean)), expected)


@pytest.mark.parametrize(
    ("form", "hours"), [("PT{}H", 1), ("PT{}M", 1 / 60), ("P{}D", 24), ("-PT{}H", -1)]
)
@pytest.mark.parametrize("point", ".,")
def test_any_unit_of_a_duration_may_have_a_fraction(data, form, hours, point):
    amounts = np.arange(80) % 25 + 0.5
    text = as_table([form.format(amount).replace(".", point) for amount in amounts])
    spans = as_table(pd.to_timedelta(np.round(amounts * hours * 3600), "s"))
    found, expected = (quick(n_steps=20).fit(X, data[1]).predict(X) for X in (text, spans))
    assert_array_equal(found, expected)


def test_times_of_day_are_durations_since_midnight(data):
    times = [datetime.time(i % 24, i % 60) for i in range(80)]
    model = quick(n_steps=30).fit(as_table(times), data[1])
    for values in (pl.Series(times), saved(times), pd.to_timedelta(list(map(str, times)))):
        assert_array_equal(model.predict(as_table(values)), model.predict(as_table(times)))


@pytest.mark.parametrize(
    ("step", "signal"),
    [
        ("1h", lambda t: np.abs(t.hour - 12) / 6),
        ("1D", lambda t: 2.0 * (t.day_of_week >= 5)),
        ("3D", lambda t: np.sin(2 * np.pi * t.day_of_year / 365)),
    ],
    ids=["hour", "weekend", "season"],
)
def test_a_cycle_and_a_trend_carry_on(step, signal):
    times = pd.date_range("2020", periods=520, freq=step)
    truth = np.asarray(signal(times)) + np.arange(520) / 400
    y = truth + np.random.default_rng(shifted(0)).normal(0, 0.2, 520)
    model = quick(n_steps=1000, n_chains=4, likelihood="gaussian").fit(
        as_table(times[:480]), y[:480]
    )
    uq = model.predict_uq(as_table(times[480:]))
    errors = uq.mean - truth[480:]
    assert errors.std() < 0.2
    # Over four years the trend can take up a part of the season, which leaves its level less sure.
    assert abs(errors.mean()) < min(0.2 + 2 * np.sqrt(uq.epistemic_var.mean()), 0.65)


def test_a_date_that_is_not_the_time_wanders_as_it_did():
    days = pd.date_range("2020", periods=300)
    y = np.sin(np.arange(300) / 25) + np.random.default_rng(shifted(0)).normal(0, 0.1, 300)
    model = quick(n_steps=800, n_chains=4, time=None).fit(as_table(days), y)
    ahead = days[-1] + pd.to_timedelta([-35, 7, 70, 3500], "D")
    stds = np.sqrt(model.predict_uq(as_table(ahead)).epistemic_var)
    assert (np.diff(stds) > 0).all()
    assert stds[0] < 0.1 < 0.4 < stds[2]
    model._state.draws["imputation"].fill(0)
    model._state._served.clear()
    assert model.predict_uq(as_table(ahead[2:3])).epistemic_var < (stds[2] / 2) ** 2


@pytest.mark.parametrize("values", [DAYS, SPANS])
def test_a_time_first_missing_at_predict_widens(values):
    X = as_table(values.dropna())
    model = quick(n_steps=600).fit(
        X, np.arange(79) + np.random.default_rng(shifted(0)).normal(size=79)
    )
    for blank in (np.nan, None, pd.NaT):
        uq = model.predict_uq(as_table([blank]))
        assert_allclose([uq.mean[0], np.sqrt(uq.epistemic_var[0])], [39, 23], rtol=0.2)


def test_odd_columns_of_dates(fit, data):
    far = np.array(
        ["1066-10-14", "9999-12-31", *DAYS[2:].to_numpy("M8[D]").astype(str)], dtype="M8[s]"
    )
    X = pd.DataFrame({"x": data[0][:, 0], "same": DAYS[0], "none": pd.NaT, "far": far})
    for settings in ({}, {"hidden_layer_sizes": ()}):
        model = fit(X, **settings)
        expected = all_predictions(model, X, joint=False)
        for same in (X.assign(far=far.astype(str)), X.assign(same=DAYS[1], none=DAYS)):
            assert_array_equal(all_predictions(model, same, joint=False), expected)


def test_dates_are_not_used_unscaled(data):
    with pytest.raises(ValueError, match=r"standardize=False.*dates or durations"):
        quick(standardize=False).fit(as_table(DAYS), data[1])


@pytest.mark.parametrize(
    "odd",
    [
        "01/02/2024",
        "1.2.2024",
        "2024Q1",
        "9:30",
        "2. März 2024",
        "11 Aug 24",
        "2024/13/01",
        "2 March 2024 10:00 EST",
        "2024年1月2日",
    ],
)
def test_another_spelling_is_named(data, odd):
    for values in ([odd] * 80, [*DAYS[:79].dt.strftime("%Y-%m-%d"), odd]):
        with pytest.raises(ValueError, match=f"'when' holds dates, but '{odd}'.*ISO 8601"):
            quick().fit(as_table(values), data[1])


@pytest.mark.parametrize(
    ("first", "later", "message"),
    [
        (DAYS, [45292], "holds dates, but '45292"),
        (DAYS, ["2024-02-30"], "holds dates, but '2024-02-30'"),
        (DAYS, ["today"], "holds dates, but 'today'"),
        (DAYS, SPANS, "holds dates, but"),
        (SPANS, [3], "holds durations, but '3"),
        (SPANS, ["P1M"], "holds durations, but 'P1M'"),
        (SPANS, DAYS, "holds durations, but '2021"),
        (pd.Series(range(80)), DAYS, "held numbers in fit.*'2021"),
    ],
)
def test_another_kind_at_predict_is_refused(data, first, later, message):
    model = quick(n_steps=20).fit(as_table(first), data[1])
    with pytest.raises(ValueError, match=f"'when' {message}"):
        model.predict(as_table(later))


def test_dates_can_be_levels(data):
    X = as_table(np.resize(DAYS[:4], 80).tolist()).astype("M8[ns]")
    model = quick(categorical_features=["when"], n_steps=20).fit(X, data[1])
    for values in (saved(X["when"]), X["when"].dt.strftime("%Y-%m-%dT01:00+01")):
        assert_array_equal(model.predict(as_table(values)), model.predict(X))
    assert np.ptp(model.predict(as_table([DAYS[5]])) - model.predict(as_table([DAYS[60]]))) == 0


@pytest.mark.parametrize("terms", [["30 days", "60 days"], ["P1D", "P1W"]])
def test_a_few_terms_in_days_stay_labels(data, terms):
    model = quick(n_steps=20).fit(as_table(terms * 40), data[1])
    all_predictions(model, as_table(["on delivery"]))


def test_an_odd_cell_among_durations_is_named(data):
    with pytest.raises(ValueError, match="'when' holds durations, but 'unknown'"):
        quick().fit(as_table([*saved(SPANS)[:79], "unknown"]), data[1])
