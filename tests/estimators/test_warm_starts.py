"""On other rows, a warm start samples the posterior of a fresh fit."""

import numpy as np
import pandas as pd
import pytest
from helpers import all_predictions, default, normals, quick, short_runs, target_for
from numpy.testing import assert_array_equal

from sksgld import SGLDClassifier

pytestmark = short_runs


def test_a_new_level_is_learned():
    shops = np.r_[np.arange(900) % 30, [30] * 100]
    X = pd.DataFrame({"shop": [f"shop {n}" for n in shops], "x": normals(1000)})
    y = np.r_[0.5 * normals(30, stream=1), 2][shops] + 0.5 * normals(1000, stream=2)
    model = default(warm_start=True).fit(X[:900], y[:900]).fit(X, y)
    assert model.predict(X[900:]).mean() == pytest.approx(2, abs=0.2)


@pytest.mark.parametrize("change", ["level", "dates", "varying", "text", "blanks"])
def test_with_new_inputs_it_is_a_fresh_fit(change, kind, data):
    X = pd.DataFrame({"x": data[0][:, 0], "flat": 1.0, "kind": ["a", "b"] * 40, "empty": np.nan})
    X, y = X.assign(day=pd.date_range("2020", periods=80)), target_for(kind, data[1])
    later = X.assign(
        **{
            "level": {"kind": list("abcd") * 20},
            "dates": {"day": pd.date_range("2020", periods=80, freq="11D")},
            "varying": {"flat": data[1]},
            "text": {"empty": ["u", "v"] * 40},
            "blanks": {"x": X["x"].mask(data[1] > 0)},
        }[change]
    )
    warm, fresh = quick(kind, warm_start=True).fit(X, y).fit(later, y), quick(kind).fit(later, y)
    assert_array_equal(all_predictions(warm, later), all_predictions(fresh, later))


def test_at_the_usual_length_it_is_a_fresh_fit_with_the_same_inputs_too():
    """Another column matters now, and y has other units."""
    X, noise = normals(200, 4), 0.3 * normals(200, stream=1)
    y = 1000 + 50 * (np.sin(2 * X[:, 3]) + noise)
    warm = default(warm_start=True, n_steps=100).fit(X[:150], 3 * X[:150, 0] + noise[:150])
    found, expected = (m.set_params(n_steps="auto").fit(X, y) for m in (warm, default()))
    assert_array_equal(found.predict(X), expected.predict(X))


def test_a_short_run_gains_from_the_old_weights():
    X = normals(500, 2)
    y = np.sin(3 * X[:, 0]) * X[:, 1] + 0.1 * normals(500, stream=1)
    warm = default(warm_start=True).fit(X[:400], y[:400]).set_params(n_steps=40)
    assert warm.fit(X, y).score(X, y) > default(n_steps=40).fit(X, y).score(X, y) + 0.1


def test_a_new_class_joins_the_old_ones(data):
    X, labels = data[0], np.array(["low", "mid", "top"])[np.digitize(data[1], [-0.5, 0.7])]
    model = quick(SGLDClassifier, warm_start=True).fit(X[labels != "mid"], labels[labels != "mid"])
    assert model.fit(X, labels).classes_.tolist() == ["low", "mid", "top"]
    assert "mid" in model.predict(X)


def test_the_new_rows_alone_are_refused(kind, data):
    X, y = data[0], target_for(kind, data[1])
    model = quick(kind, warm_start=True).fit(X[:70], y[:70])
    before = all_predictions(model, X)
    with pytest.raises(ValueError, match=r"got 10 row.*last fit had 70.*Pass all rows"):
        model.fit(X[70:], y[70:])
    assert_array_equal(all_predictions(model, X), before)
    assert model.fit(X[40:], y[40:]).n_draws_ == 20  # A window may move on.


def test_rows_that_repeat_count_towards_that():
    X = np.sign(normals(2000, 2))
    y = X[:, 0] + normals(2000, stream=1) > 0
    model = quick(SGLDClassifier, warm_start=True).fit(X, y)
    with pytest.raises(ValueError, match="last fit had 2000"):
        model.fit(X[:20], y[:20])
    table, counts = np.unique(np.c_[X, y], axis=0, return_counts=True)
    assert model.fit(table[:, :2], table[:, 2] > 0, counts).score(X, y) > 0.75
