"""A column that breaks after fit is named, and ordinary rows are left in peace."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import default, normals, quick, shifted, short_runs, target_for
from scipy import sparse
from sklearn.inspection import partial_dependence

from sksgld import SGLDClassifier, effect_curve, explain, predict_total
from sksgld._predict.watch import Watch

pytestmark = short_runs


def table(n_rows, stream):
    rng, z = np.random.default_rng(shifted(stream)), normals(4, n_rows, stream=stream + 1)
    return pd.DataFrame(
        {
            "income": np.exp(10 + z[0]),
            "change": z[1],
            "debt": np.exp(2 * z[2]) * (rng.random(n_rows) < 0.3),
            "flag": 1 * (np.arange(n_rows) % 90 == 0),
            "heat": 15 + 5 * z[3],
            "seldom": np.where(rng.random(n_rows) < 0.04, z[0], np.nan),
            "job": rng.choice(["Fixed", "Freelance", "Other"], n_rows),
            "town": [f"t{i}" for i in rng.integers(40, size=n_rows)],
            "day": pd.date_range(f"{2000 + 10 * stream}-01-01", periods=n_rows),
        }
    )


@pytest.fixture
def model(kind):
    X = table(400, 0)
    return quick(kind, n_steps=20).fit(X, target_for(kind, X["change"] + normals(400, stream=7)))


def warning_of(call, *args):
    with pytest.warns(UserWarning, match="X may be broken") as caught:
        call(*args)
    assert len(caught) == 1
    assert caught[0].filename == __file__
    return str(caught[0].message)


def test_each_break_is_named_in_one_warning(model):
    new, model = table(500, 2), pickle.loads(pickle.dumps(model))
    breaks = [
        *((name, new[name] * 100, "times those of fit") for name in ("income", "change", "debt")),
        ("income", new["income"] / 1000, "about 0.00"),
        ("heat", new["heat"] + 40, "runs from"),
        ("flag", new["flag"] * 100, "runs from 0 to 100, and ran from 0 to 1"),
        *((name, None, "is blank in 100% of the rows") for name in ("heat", "job", "town")),
        ("job", "", "is blank"),
        ("job", new["job"].str[:2], r"holds ['Fi', 'Fr', 'Ot'] where fit had"),
        ("town", "x" + new["town"], "count as unknown"),
    ]
    for name, values, text in breaks:
        message = warning_of(model.predict, new.assign(**{name: values}))
        assert text in message
        assert [column for column in new if repr(column) in message] == [name]
    message = warning_of(model.predict_uq, new.assign(heat=None, income=new["income"] * 100))
    assert "'heat'" in message
    assert "'income'" in message


def test_ordinary_rows_later_times_and_what_ifs_are_quiet(model):
    """Any warning would fail this."""
    new = table(500, 2)
    for rows in (new, new[:25], new[new["job"] == "Other"], new.assign(seldom=np.nan)[:100]):
        assert len(model.predict(rows)) == len(rows)
    assert len(model.predict(new[:5].assign(heat=None, job="new"))) == 5
    assert len(model.predict(new.assign(change=new["change"].where(new.index < 50, 0.01)))) == 500
    assert len(effect_curve(model, new, "income", values=[1e3, 2e5])) == 2
    partial_dependence(model, new[:60], ["income"], grid_resolution=3)


def test_years_may_run_on_but_not_change_their_units():
    X = np.c_[2000 + np.arange(200) // 40, normals(200)]
    model = quick(SGLDClassifier).fit(X, X[:, 1] > 0)
    assert len(model.predict(np.add(X, [5, 0]))) == 200
    assert "column 0 runs from 200000 to 200400" in warning_of(model.predict, X * [100, 1])


def test_row_numbers_may_run_on():
    X = np.c_[np.arange(400), normals(400)]
    model = default().fit(X, X[:, 1] + normals(400, stream=1))
    assert "column 1" in (
        message := warning_of(model.predict, (X + np.array([10_000, 0])) * [1, 100])
    )
    assert "column 0" not in message


def test_a_question_warns_once(model):
    new = table(30, 2).assign(heat=None)
    for question in (predict_total, explain, lambda *own: effect_curve(*own, "income")):
        assert "'heat'" in warning_of(question, model, new)


def test_a_single_row_is_not_examined(model, monkeypatch):
    monkeypatch.delattr(Watch, "_broken")
    assert len(model.predict(table(1, 2))) == 1


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_a_matrix_has_its_columns_numbered(data, container):
    X, y = data[0].clip(0), data[1]
    model = quick(n_steps=20).fit(container(X), y)
    assert "column 1 holds" in warning_of(model.predict, container(X * [1, 100, 1]))
