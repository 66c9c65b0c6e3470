"""A few rows are read by a short cut, which must give what the full reader does."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import normals, quick, short_runs
from numpy.testing import assert_array_equal

pytestmark = short_runs

X = pd.DataFrame(
    {
        "x": normals(60),
        "town": ["Oslo", "San José", None] * 20,
        "code": pd.Categorical([1, 2, 30] * 20),
        "grade": pd.Categorical(list("ab") * 30, list("ba"), ordered=True),
        "day": pd.date_range("2024-03-01", periods=60, tz="Europe/Oslo"),
        "wait": pd.to_timedelta(np.arange(60), "h"),
        "shop": [f"shop {i % 20}" for i in range(60)],
    }
)
CHANGES = [
    {},
    {"x": [None, 1, True]},
    {"x": pd.array([1, None, 2])},
    {"x": [Decimal("0.1")] * 3},
    {"x": [1, np.inf, 2]},
    {"x": ["1.5", "2", "3"]},
    {"x": pd.to_datetime(["2024-01-01"] * 3)},
    {"town": [" oslo", "San  Jose\u0301", "new"]},
    {"town": ["", pd.NA, np.nan]},
    {"town": [["Oslo"]] * 3},
    {"code": [1.0, True, 7]},
    {"code": ["01", "30", None]},
    {"grade": [None, "a", "c"]},
    {"day": [None] * 3},
    {"day": ["2024-04-01T12:00+02:00", "2024-03-01T12:00Z", None]},
    {"day": pd.to_datetime(["2024-01-01", None, "2024-07-01"])},
    {"day": [1, 2, 3]},
    {"wait": ["P1D", None, "02:00:00"]},
    {"shop": [None, "shop 99", "shop 1"]},
]


@pytest.fixture(scope="module")
def model():
    return quick(n_steps=20).fit(X, X["x"])


def outcome(model, rows):
    try:
        return model._cells(rows)
    except (ValueError, TypeError) as error:
        return np.array(str(error))


@pytest.mark.parametrize("change", CHANGES, ids=str)
def test_the_cells_and_the_errors_are_the_full_readers(change, model, monkeypatch):
    found = outcome(model, rows := X[:3].assign(**change))
    monkeypatch.setattr("sksgld._estimators.base.few_values", lambda *_: None)
    assert_array_equal(found, outcome(model, rows))


def test_sound_rows_take_the_short_cut_from_any_frame(model, monkeypatch):
    expected, rows = model._cells(pd.concat([X] * 9))[:3], X[:3]
    monkeypatch.setattr("sksgld._estimators.base.read_table", None)
    as_polars = pl.DataFrame(rows.astype(object).where(rows.notna(), None).to_dict("list"))
    for table in (rows, as_polars):
        assert_array_equal(model._cells(table), expected)


def test_tabulated_levels_give_each_encoders_own_inputs(model):
    cells = model._cells(pd.concat([X[:3].assign(**CHANGES[n]) for n in (0, 7, 8, 10, 12, 18)]))
    encoder = model._state.encoder
    for method, constant in (("inputs", 1), ("missingness", 0)):
        parts = [getattr(own, method)(cells[:, own.columns]) for own in encoder.encoders]
        found = encoder.inputs(cells) if constant else encoder.missingness(cells, None)
        assert_array_equal(found, encoder._joined(parts, encoder._ordered[1], constant))
