"""A row with a weight is so many rows."""

import numpy as np
import pandas as pd
import pytest
from helpers import normals, quick, shifted, short_runs, target_for, whole_columns
from matplotlib import pyplot
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from sksgld import SGLDClassifier, average_effect, effect_curve, plots, predict_total

pytestmark = short_runs


@pytest.fixture
def table(data):
    X = pd.DataFrame(
        {"x": data[0][:, 0], "age": (10 * data[0][:, 1]).astype(int), "arm": list("abcd") * 20}
    )
    counts = np.random.default_rng(shifted(0)).integers(5, size=80) * (X["arm"] != "d")
    return X, data[1], counts.to_numpy(), X.loc[X.index.repeat(counts)]


def test_whole_weights_are_repeated_rows(kind, table):
    X, y, counts, repeated = table
    model = quick(kind).fit(X, target_for(kind, y))
    for ask, given in [
        (predict_total, {}),
        (predict_total, {"by": ["arm", "age"]}),
        (average_effect, {"feature": "x", "by": "arm"}),
        (average_effect, {"feature": "arm"}),
        (effect_curve, {"feature": "age"}),
    ]:
        found, expected = (
            ask(model, X, sample_weight=counts, **given),
            ask(model, repeated, **given),
        )
        assert_frame_equal(found, expected, atol=1e-6)


def test_the_display_counts_them(table):
    X, y, counts, repeated = table
    model, show = quick().fit(X, y), plots.EffectDisplay.from_estimator
    both = show(model, X, ["x", "arm"], sample_weight=counts), show(model, repeated, ["x", "arm"])
    (curve, levels), (same_curve, same_levels) = (display.ax_ for display in both)
    assert_allclose(curve.lines[0].get_data(), same_curve.lines[0].get_data())
    assert_allclose(curve.collections[1].get_segments(), same_curve.collections[1].get_segments())
    assert list(map(repr, levels.get_xticklabels())) == list(
        map(repr, same_levels.get_xticklabels())
    )
    pyplot.close("all")


@pytest.mark.parametrize("weight", [0.25, 9, 1e4, 1e12])
def test_the_noise_of_a_total_grows_with_the_root_of_its_weight(weight):
    X = normals(500, 1)
    model = quick(hidden_layer_sizes=(), noise=2.0, n_steps=1000).fit(X, 2 * normals(500, stream=1))
    means = weight * model.predict_draws(X[:3]).sum(2).ravel()
    estimate, lower, upper = predict_total(model, X[:3], sample_weight=[weight] * 3).iloc[0]
    assert estimate == pytest.approx(means.mean(), rel=1e-4, abs=1e-5 * weight)
    assert upper - lower == pytest.approx(3.29 * np.sqrt(means.var() + 12 * weight), rel=0.15)


@pytest.mark.parametrize("weights", [np.full(3000, 20), np.r_[3000, np.ones(2999, int)]])
@whole_columns
def test_each_row_that_a_weight_counts_has_its_own_blank(weights):
    X = normals(3000, 2)
    model = quick(hidden_layer_sizes=()).fit(X, 3 * X[:, 0] + normals(3000, stream=1))
    X[:, 0] = np.nan
    found = predict_total(model, X, sample_weight=weights).to_numpy()
    expected = predict_total(model, X.repeat(weights, 0)).to_numpy()
    assert np.ptp(found) == pytest.approx(np.ptp(expected), rel=0.35)
    assert found[0, 0] == pytest.approx(expected[0, 0], abs=0.5 * np.ptp(expected))


def test_a_table_of_counts():
    X = pd.DataFrame({"page": ["home"] * 4 + ["offer"] * 4, "new": [False, False, True, True] * 2})
    bought, visits = ["no", "yes"] * 4, [9000, 1000, 8800, 1200, 400, 100, 425, 75]
    model = SGLDClassifier(unshrunk_features=["new"], random_state=shifted(0)).fit(
        X, bought, sample_weight=visits
    )
    effect = average_effect(model, X, "new", sample_weight=visits)
    assert effect["estimate"][True] == pytest.approx(0.0167, abs=0.003)
    assert effect.columns.name == "probability of yes"
    total = predict_total(model, X, sample_weight=visits).loc["yes"]
    assert total["lower"] < 2375 < total["upper"]
    # Its own noise, and as much doubt about the rates.
    assert total["upper"] - total["lower"] == pytest.approx(3.29 * np.sqrt(2 * 2100), rel=0.3)


@pytest.mark.parametrize("weights", [[1, 2], -np.ones(80), np.zeros(80), np.full(80, np.nan)])
def test_bad_weights_are_refused(weights, data):
    model = quick(n_steps=10).fit(*data)
    for ask, own in ((predict_total, ()), (average_effect, (0,)), (effect_curve, (0,))):
        with pytest.raises(ValueError, match="sample_weight"):
            ask(model, data[0], *own, sample_weight=weights)
