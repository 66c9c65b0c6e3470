"""A blank is filled in from the rest of its row, and the doubt about it reaches the intervals."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import (
    all_predictions,
    default,
    normals,
    quick,
    shifted,
    short_runs,
    target_for,
    whole_columns,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

from sksgld import SGLDRegressor, average_effect
from sksgld._table.normal import JointNormal


def chance(share, *shape, stream=9):
    return normals(*shape, stream=stream) < special.ndtri(share)


def drawn(model):
    copula = model._state.encoder.copula
    return copula.drawn[np.argsort(copula.columns)].tolist()


def test_the_conditional_is_the_textbook_one():
    root, mean, scores = normals(5, 5), normals(5, stream=1), normals(3, 5, stream=2)
    covariance, blank = root @ root.T + np.eye(5), np.tri(3, 5, dtype=bool)[:, ::-1]
    found = JointNormal(mean, np.linalg.inv(covariance)).given(np.where(blank, np.nan, scores))
    for row, own, means, _, covariances in zip(scores, blank, *found, strict=True):
        slopes = covariance[own][:, ~own] @ np.linalg.inv(covariance[~own][:, ~own])
        assert_allclose(means[own], mean[own] + slopes @ (row - mean)[~own])
        expected = covariance[own][:, own] - slopes @ covariance[~own][:, own]
        assert_allclose(covariances[: own.sum(), : own.sum()], expected, atol=1e-12)


def test_chance_correlations_go_and_a_near_copy_stays():
    scores = normals(300, 40)
    scores[:, 1] = scores[:, 0] + 0.2 * scores[:, 1]
    scores[chance(0.2, 300, 40)] = np.nan
    joint = JointNormal.learn(scores, np.ones(300), np.zeros(40, dtype=bool))
    variances = 1 / joint.precision.diagonal()  # Given all other scores.
    assert variances[1] < 0.15
    assert variances[2:].mean() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("share", [0, 0.3])
@whole_columns
def test_a_number_is_known_as_far_as_its_row_tells(share):
    other, own, noise = normals(3, 2500)
    X = np.c_[0.8 * other + 0.6 * own, other]
    y, new = 3 * X[:, 0] + 0.5 * noise, X[1500:] * [np.nan, 1]
    X[chance(share, 2500), 0] = np.nan
    model = default().fit(X[:1500], y[:1500])
    mean, std = model.predict(new, return_std=True)
    assert np.std(mean - 2.4 * other[1500:]) < 0.4
    assert std.mean() == pytest.approx(np.hypot(1.8, 0.5), rel=0.12)
    # The noise is that of complete rows, in which the blanks' doubt has no part.
    assert model.predict([[0, 0]], return_std=True)[1] == pytest.approx(0.5, rel=0.25)


def test_a_blank_follows_its_row_beyond_the_training_range():
    x, gap, noise = normals(3, 600)
    model = default().fit(np.c_[x + 0.2 * gap, x], x + 0.2 * gap + 0.1 * noise)
    mean, std = model.predict([[np.nan, 0], [np.nan, 6]], return_std=True)
    assert mean[1] == pytest.approx(6, abs=1.2)
    assert std[1] > 3 * std[0]


def test_blanks_of_one_row_are_drawn_together():
    x, gap, other, noise = normals(4, 1500)
    X = np.c_[x, x + 0.3 * gap, other]
    model = default().fit(X, X[:, 1] - X[:, 0] + 0.1 * noise)
    assert model.predict([[np.nan, np.nan, 0]], return_std=True)[1] < 0.6  # Apart they give 1.4.


def test_a_level_and_a_number_tell_of_each_other():
    codes, (spread, noise) = np.arange(900) % 3, normals(2, 900)
    X = pd.DataFrame(
        {"kind": np.array(list("abc"))[codes], "size": np.choose(codes, [0, 8, 4]) + spread}
    )
    model = default().fit(X, 5 * codes + 0.3 * X["size"] + 0.3 * noise)
    rows = pd.DataFrame({"kind": [None] * 3 + list("abc"), "size": [0, 8, 4] + [None] * 3})
    assert_allclose(model.predict(rows), [0, 7.4, 11.2] * 2, atol=1.5)


@pytest.mark.parametrize("shift", [0, 2])
def test_a_blank_that_hides_no_value_has_an_effect_of_its_own(shift):
    (x, other, noise), blank = normals(3, 900), chance(0.4, 900)
    X = np.c_[np.where(blank, np.nan, x), other]
    model = default().fit(X, np.where(blank, shift, 3 * x) + other + 0.5 * noise)
    mean, std = model.predict([[np.nan, 0]], return_std=True)
    assert drawn(model) == [False, True]
    assert (mean, std) == (pytest.approx(shift, abs=0.25), pytest.approx(0.5, rel=0.3))


@short_runs
def test_blanks_that_another_column_explains_hide_values():
    x, other, noise = normals(3, 900)
    X = np.c_[np.where(chance(0.5, 900) & (other > 0), np.nan, x), other]
    assert drawn(quick(n_steps=10).fit(X, x + 3 * other + noise)) == [True, True]


@short_runs
def test_many_blanks_are_learned_unless_an_effect_is_wanted(monkeypatch):
    X = normals(3000, 2)
    y = X.sum(1) + normals(3000, stream=1)
    X[:900, 1] = np.nan
    study = quick(n_steps=10, unshrunk_features=[0])
    assert drawn(quick(n_steps=10).fit(X, y)) == [True, False]
    assert drawn(study.fit(X, y)) == [True, True]
    monkeypatch.setattr("sksgld._table.blanks.MAX_INPUTS", 10_000)
    assert drawn(study.fit(X, y)) == [True, False]


@short_runs
@pytest.mark.parametrize("settings", [{}, {"backend": "torch"}, {"unshrunk_features": ["x"]}])
def test_a_row_is_the_same_alone_together_and_saved(kind, settings, data):
    X = pd.DataFrame(data[0], columns=list("xyz")).assign(
        kind=list("abcd") * 20,
        day=pd.date_range("2024", periods=80),
        site=[f"s{i % 19}" for i in range(80)],
    )
    X = X.mask(chance(0.25, *X.shape))
    model = quick(kind, warm_start=True, **settings).fit(X, target_for(kind, data[1]))
    together = all_predictions(model, X[:8])
    alone = np.vstack([all_predictions(model, X[n : n + 1]) for n in range(8)])
    assert_allclose(alone, together, rtol=1e-4, atol=1e-5)
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(all_predictions(loaded, X[:8]), together)
    assert loaded.fit(X, target_for(kind, data[1])).n_draws_ == 60
    other = "fused" if "backend" in settings else "torch"
    assert_allclose(all_predictions(model.set_params(backend=other), X[:8]), together, atol=2e-3)


@short_runs
def test_sparse_tables_are_filled_in_as_dense_ones(data):
    X = np.where(chance(0.2, 80, 3), np.nan, data[0].clip(0))
    dense, thin = (quick().fit(own, data[1]).predict(own) for own in (X, sparse.csr_array(X)))
    assert_array_equal(dense, thin)


def confounded(seed):
    """Return X, y, and the estimate and standard error of the complete rows. The truth is 0."""
    rng = np.random.default_rng(shifted(seed))
    x = rng.normal(size=1000)
    X = np.c_[rng.random(1000) < special.expit(1.5 * x), x]
    y, known = 3 * x + rng.normal(size=1000), rng.random(1000) > 0.3
    inverse = np.linalg.pinv(np.c_[X, np.ones(1000)][known])[0]
    X[~known, 1] = np.nan
    return X, y, inverse @ y[known], np.linalg.norm(inverse)


@pytest.mark.thorough
@pytest.mark.parametrize(
    "settings",
    [{}, {"backend": "torch"}]
    + [{"hidden_layer_sizes": (), "sampler": name} for name in ("sgld", "langevin")],
    ids=str,
)
def test_blanks_in_a_confounder_invent_no_effect(settings):
    gaps, widths = [], []  # In standard errors. Without the row's help, a gap would be about 7.
    for seed in range(3):
        X, y, expected, error = confounded(seed)
        model = SGLDRegressor(unshrunk_features=[0], random_state=shifted(0), **settings).fit(X, y)
        estimate, lower, upper = average_effect(model, X, 0).iloc[-1]
        gaps.append((estimate - expected) / error)
        widths.append((upper - lower) / (2 * 1.645 * error))
    assert abs(np.mean(gaps)) < 0.8
    assert np.mean(widths) == pytest.approx(1, abs=0.3)
