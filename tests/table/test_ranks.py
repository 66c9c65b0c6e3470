"""Curves and normal scores: which columns get them, and what that is worth."""

import numpy as np
import pandas as pd
import pytest
from helpers import TUNING, shifted, short_runs
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from sksgld import SGLDClassifier, SGLDRegressor
from sksgld._table.columns.ranks import rank_column
from sksgld._table.inputs import CURVES, SCORES

pytestmark = short_runs


def encoder_of(X, y, kind=SGLDRegressor):
    with pytest.warns(match="short"):
        return kind(n_steps=2, n_chains=1).fit(X, y)._state.encoder


def scored(encoder):
    return [item.column for item in encoder.describe() if item.group == SCORES]


def curved(encoder):
    return {item.column for item in encoder.describe() if item.group == CURVES}


def test_every_number_that_can_bend_gets_curves_with_knots_in_its_tails():
    z = np.random.default_rng(shifted(0)).normal(size=1000)
    X = pd.DataFrame({"normal": z, "even": np.arange(1000), "flag": z > 2, "wide": np.exp(3 * z)})
    X["time"] = pd.Timestamp("2020") + pd.to_timedelta(np.exp(z), "D")
    encoder = encoder_of(X, z)
    assert curved(encoder) == {0, 1, 3}
    assert not scored(encoder)
    own = [n for n, i in enumerate(encoder.describe()) if i.group == CURVES and i.column == 3]
    places = encoder.inputs(X.assign(time=0).to_numpy(float))[:, own]
    assert_array_equal(*places.T)
    assert np.corrcoef(places[:, 0], z)[0, 1] > 0.98


def test_only_heavy_tailed_columns_get_normal_scores_in_place_of_curves():
    z = np.random.default_rng(shifted(0)).normal(size=(1000, 50))
    encoder = encoder_of(X := np.c_[z[:, 1:], np.exp(3 * z[:, 0])], np.arange(1000) % 2)
    assert {*scored(encoder), *(curved(encoder) & {49})} == {49}
    place = max(n for n, item in enumerate(encoder.describe()) if item.column == 49)
    assert np.corrcoef(encoder.inputs(X)[:, place], z[:, 0])[0, 1] > 0.98


def test_many_dates_do_not_take_the_room_of_curves():
    rng = np.random.default_rng(shifted(0))
    hours = pd.DataFrame(rng.integers(30_000, size=(1000, 6))).add_prefix("time ")
    X = hours.apply(pd.to_datetime, unit="h").assign(amount=rng.lognormal(0, 3, 1000))
    encoder = encoder_of(X, np.log(X["amount"]))
    assert curved(encoder) == {6}


def test_the_scores_of_a_column_that_is_nearly_always_zero_are_no_outliers():
    x = np.r_[np.zeros(1990), np.geomspace(1, 1e6, 10)]
    scores = rank_column(0, x, np.ones((2000, 1)), TUNING).scores
    assert np.abs(scores(np.array([[-1e9], [1e6], [1e30]]))).max() < 8


def test_in_a_wide_table_curves_go_to_the_columns_that_y_goes_with():
    rng = np.random.default_rng(shifted(0))
    X = rng.random((400, 300))
    y = X[:, 7] + 4 * (X[:, 250] - 0.5) ** 2 + 0.1 * rng.normal(size=400)
    found = curved(encoder_of(X, y))
    assert {7, 250} <= found
    assert len(found) < 6
    assert len(curved(encoder_of(X, rng.normal(size=400)))) < 4


def test_the_order_of_the_labels_does_not_decide_which_columns_get_curves():
    rng = np.random.default_rng(shifted(0))
    X = rng.random((600, 100))
    y = np.where(np.abs(X[:, 7] - 0.5) < 0.17, 1, 2 * rng.integers(2, size=600))
    middle, first = (curved(encoder_of(X, c, SGLDClassifier)) for c in (y, (y + 2) % 3))
    assert 7 in middle
    assert middle == first


def test_derived_inputs_keep_within_their_room_and_a_linked_column_is_not_left_out():
    z = np.random.default_rng(shifted(0)).normal(size=(200, 600))
    z[:, :-1] *= 3  # The last column's tail is the lightest.
    encoder = encoder_of(np.exp(1.5 * z), z[:, -1])
    assert len(scored(encoder)) == 2 * TUNING.max_derived
    assert 599 in curved(encoder)
    linked = encoder_of(z + 3 * z[:, :1], z[:, 0])
    assert len(curved(linked)) == TUNING.max_curved
    assert 0 in curved(linked)


def test_sparse_columns_in_several_chunks_get_the_same_inputs(monkeypatch):
    z = np.random.default_rng(shifted(0)).normal(size=(200, 30))
    X = np.exp(2 * z) * (z > -0.5) * np.arange(30)
    whole = encoder_of(X, z[:, 1])
    monkeypatch.setattr("sksgld._utils.arrays.CHUNK_CELLS", 1000)
    parts = encoder_of(sparse.csr_array(X), z[:, 1])
    assert curved(parts) == set(range(1, 30))
    assert_allclose(parts.inputs(X), whole.inputs(X), atol=1e-9)


@pytest.mark.filterwarnings("ignore:X lies far outside")
def test_a_wide_table_of_heavy_tails_is_learned_about_as_well_as_its_logarithm():
    rng = np.random.default_rng(shifted(0))
    z = rng.normal(size=(1000, 150))
    y = z[:, :10].sum(1) + rng.normal(size=1000)
    X = np.exp(3 * z)
    model = SGLDRegressor(random_state=shifted(0)).fit(X[:500], y[:500])
    assert model.score(X[500:], y[500:]) > 0.8  # The truth scores 0.91.
