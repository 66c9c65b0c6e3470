"""Single days, clocks and outlying dates."""

import numpy as np
import pandas as pd
import pytest
from helpers import all_predictions, assumed, default, normals, quick, short_runs
from numpy.testing import assert_allclose, assert_array_equal
from test_dates import ZONED, as_table, saved


@pytest.mark.thorough
@pytest.mark.parametrize("month", [None, 7], ids=["each 1st", "a holiday"])
def test_a_day_that_stands_out_is_found_from_the_date_alone(month):
    days = pd.date_range("2021", periods=1461)
    special = (days.day == 1) & (days.month == (month or days.month))
    usual = 100 + 10 * (days.day_of_week >= 5) + 8 * np.sin(np.arange(1461) / 58)
    y = usual + 60 * special + 4 * normals(1461)
    model = default(n_steps=2000).fit(as_table(days[:1095]), y[:1095])
    found, special = (model.predict(as_table(days)) - usual)[1095:], special[1095:]
    assert found[special].mean() - found[~special].mean() == pytest.approx(60, abs=12)
    assert found[~special].std() < 2.5
    assert "position" not in assumed(model)


def with_peak(times, peak, usual, noise, n_rows, likelihood="auto"):
    """Return a model of the first rows, and the later ones at the peak and off it."""
    y = np.where(peak, usual[1], usual[0]) + noise * normals(len(times))
    model = default(n_steps="auto", likelihood=likelihood)
    later, peak = as_table(times[n_rows:]), peak[n_rows:]
    model.fit(as_table(times[:n_rows]), y[:n_rows].round() if "_b" in likelihood else y[:n_rows])
    assert "position" not in assumed(model)
    return model, later[peak], later[~peak]


@pytest.mark.filterwarnings("ignore:The model does not fit y")
@pytest.mark.parametrize("likelihood", ["auto", "gaussian", "student_t", "negative_binomial"])
def test_a_rare_day_that_has_come_round_once(likelihood):
    days = pd.date_range("2021", periods=1095)
    model, on, off = with_peak(days, days.day_of_year == 45, (40, 400), 4, 730, likelihood)
    assert model.predict(on) == pytest.approx(400, abs=20)
    assert np.abs(model.predict(off) - 40).mean() < 1


def test_one_hour_of_the_day():
    hours = pd.date_range("2021", periods=2240, freq="h")
    model, on, _ = with_peak(hours, hours.hour == 9, (10, 30), 1, 2000)
    assert_allclose(model.predict_interval(on).mean(0), [28.36, 31.64], atol=0.6)


@pytest.mark.parametrize("step", ["MS", "7D"])
def test_a_narrow_season(step):
    times = pd.date_range("2015", "2021-12-31", freq=step)
    peak = times.month == 12 if step == "MS" else (times.day_of_year - 1) // 7 == 50
    model, on, off = with_peak(times, peak, (100, 180), 3, np.sum(times.year < 2021))
    assert model.predict(on) == pytest.approx(180, abs=8)
    assert np.abs(model.predict(off) - 100).mean() < 3


def test_a_months_last_day_in_a_leap_year():
    days = pd.date_range("2021", "2024-03-15")
    model, on, off = with_peak(days, days.is_month_end, (100, 160), 5, 1095)
    assert_allclose(model.predict(on), 160, atol=6)
    assert np.abs(model.predict(off) - 100).max() < 6


@pytest.mark.filterwarnings("ignore:y at position 0 lies far beyond")
@pytest.mark.parametrize("wild", [8, 100])
def test_one_wild_date_is_no_holiday(wild):
    days = pd.date_range("2021", periods=1096)
    model = default().fit(as_table(days[:-1]), np.r_[wild, normals(1094)])
    assert abs(model.predict(as_table(days[-1:]))) < 2


@short_runs
def test_an_outlying_date_counts_as_a_blank():
    days, y = pd.Series(pd.date_range("2021", periods=300)), np.arange(300) / 100 + normals(300)
    outlying, blank = (
        as_table(days.mask(days.index == 5, odd)) for odd in (pd.Timestamp(0), pd.NaT)
    )
    model, twin = quick(n_steps=600).fit(outlying, y), quick(n_steps=600).fit(blank, y)
    assert "'when' has dates far from its others (1970-01-01)" in assumed(model)
    assert_array_equal(model.predict(outlying), model.predict(blank))
    later = as_table(days + pd.Timedelta(60, "D"))
    assert_array_equal(*(m._state.encoder.inputs(m._cells(later)).round(9) for m in (model, twin)))


@pytest.mark.parametrize("form", [lambda times: times, saved], ids=["zone", "offsets"])
def test_cycles_follow_the_local_clock(form):
    times = pd.Series(pd.date_range("2024-02-20", periods=24 * 24, freq="h", tz="America/New_York"))
    truth = 10 + 20 * times.dt.hour.between(9, 16).to_numpy()
    before = (times < "2024-03-10").to_numpy()  # The clocks went forward that day.
    model = default().fit(as_table(form(times[before])), (truth + normals(576))[before])
    assert np.abs(model.predict(as_table(form(times[~before]))) - truth[~before]).mean() < 1


@short_runs
def test_times_of_another_zone_are_converted_or_refused(data):
    plain, tokyo = ZONED.dt.tz_localize(None), ZONED.dt.tz_convert("Asia/Tokyo")
    model = quick(n_steps=20).fit(as_table(ZONED), data[1])
    for same in (tokyo, saved(tokyo), ZONED.dt.tz_convert("UTC")):
        assert_allclose(
            all_predictions(model, as_table(same)), all_predictions(model, as_table(ZONED))
        )
    for first, later, message in [
        (ZONED, plain, "with a zone in fit, but now holds times without"),
        (plain, ZONED, "without a zone in fit, but now holds times with"),
        (saved(ZONED), tokyo, "of one zone in fit, but now holds times of another"),
    ]:
        with pytest.raises(ValueError, match=f"'when' held times {message}"):
            quick(n_steps=20).fit(as_table(first), data[1]).predict(as_table(later))
