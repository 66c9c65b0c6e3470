"""Free text, tags, keys, and categories whose levels are phrases."""

import pickle
import uuid
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import all_predictions, covered, default, normals, quick, shifted, short_runs
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import Ridge

from sksgld import SGLDClassifier, average_effect, effect_curve
from sksgld._forecast import backtest
from sksgld._table.text import corpus
from sksgld._table.text.ridge import fit_ridge

pytestmark = short_runs
LATIN = "abcdefghijklmnopqrstuvwxyz"


def rng_of(stream):
    return np.random.default_rng(shifted(100 + stream))


def vocabulary(count, letters=LATIN, length=7):
    return np.array(["".join(word) for word in rng_of(0).choice(list(letters), (count, length))])


def reviews(n_rows, letters=LATIN, length=7, space=" "):
    """Return a table and its f. One word of each text has an effect, and five have none."""
    rng, words = rng_of(1), vocabulary(420, letters, length)
    picks = np.c_[rng.integers(20, size=n_rows), rng.integers(20, 420, (n_rows, 5))]
    X = pd.DataFrame({"x": rng.normal(size=n_rows)})
    X["review"] = [space.join(row) for row in words[rng.permuted(picks, axis=1)]]
    return X, X["x"].to_numpy() + np.linspace(-2, 2, 20)[picks[:, 0]]


def tag_lists(n_rows):
    rng = rng_of(2)
    has = rng.random((n_rows, 12)) < 0.25
    lists = [[f"tag {j}" for j in rng.permutation(np.flatnonzero(row))] for row in has]
    return lists, has @ rng.normal(size=12)


def keys(count):
    rng = rng_of(3)
    return [str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(count)]


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def inputs(model, X):
    return model._state.encoder.inputs(model._cells(X))


@pytest.fixture(scope="module")
def fitted():
    X, f = reviews(1600)
    y = f + normals(1600)
    return default().fit(X[:800], y[:800]), X, f, y


def test_words_predict_and_no_score_flatters(fitted):
    model, X, f, y = fitted
    means = model.predict(X)
    assert model.diagnostics_.columns == {"x": "number", "review": "free text"}
    assert "'review': free text" in str(model.diagnostics_)
    assert rms((means - f)[800:]) < 0.7  # Without the text it is 1.2.
    # The network fits its training rows somewhat better than new ones, also without the scores.
    assert rms((means - y)[:800]) > 0.8 * rms((f - y)[:800])
    assert 0.85 < covered(model, X[800:], y[800:]) < 0.95
    assert model.feature_importances_.shape == (2,)
    assert 0.35 < model.feature_importances_[1] < 0.7


@pytest.mark.parametrize(
    ("letters", "length", "space"),
    [
        ("абвгдежзиклмнопрстуф", 6, " "),
        ("कखगघचजटडतदनपबमािीुेो", 6, " "),
        ("".join(map(chr, range(0x4E00, 0x4F00))), 2, ""),
        ("กขคงจฉชซญดตถทนบปผพมยรลวสห", 5, ""),
        ("".join(map(chr, range(0x1F300, 0x1F3F0))), 2, ""),
    ],
    ids=["Cyrillic", "Devanagari", "Chinese", "Thai", "emoji"],
)
def test_any_script(letters, length, space):
    X, f = reviews(900, letters, length, space)
    y = f + 0.3 * normals(900)
    assert rms(default(n_steps=400).fit(X[:700], y[:700]).predict(X[700:]) - f[700:]) < 0.7


def test_a_strong_column_hides_no_weak_text():
    X, f = reviews(600)
    model = quick(n_steps=20).fit(X, f + 15 * X["x"])
    assert model.diagnostics_.columns["review"] == "free text"


def test_classes_are_told_apart():
    X, f = reviews(900)
    y = np.digitize(f - X["x"], [-0.7, 0.7])
    model = quick(SGLDClassifier, n_steps=400).fit(X[:700], y[:700])
    assert model.score(X[700:], y[700:]) > 0.85


def test_a_repeated_text_is_held_out_with_all_its_rows():
    """Each text has an effect that its words do not show, so new texts cannot be predicted."""
    X, _ = reviews(400)
    X = X[["review"]].iloc[np.arange(1200) // 3]
    y = normals(400).repeat(3) + normals(1200, stream=1)
    model = default().fit(X[:750], y[:750])
    assert not model._state.encoder.words
    assert covered(model, X[750:], y[750:]) > 0.83
    assert rms(model.predict(X[:750]) - y[:750]) < 0.9 * y.std()


def test_a_training_text_keeps_its_held_out_score(fitted):
    model, X, _, y = fitted
    (words,) = model._state.encoder.words
    respelled = X[:800].assign(review=" " + X["review"][:800].str.upper())
    scores = model._cells(respelled)[:, words.columns[words.loadings.shape[1] :]]
    assert_array_equal(np.unique(scores, axis=0), np.unique(words.held_out, axis=0))
    unheld = model._cells(X[:800].assign(review=X["review"][:800] + "."))[:, -1]
    assert np.corrcoef(unheld, y[:800])[0, 1] > np.corrcoef(scores[:, -1], y[:800])[0, 1] + 0.1


def test_a_backtest_learns_its_scores_from_earlier_rows_alone():
    X, f = reviews(400)
    X["day"] = pd.date_range("2020", periods=400)
    with mock.patch.object(backtest, "sample", wraps=backtest.sample) as sample:
        quick(n_steps=20).fit(X, f)
    trainings = [call.args[2] for call in sample.call_args_list]
    assert len(trainings) > 1
    assert all(len(own.encoder.words[0].keys) == len(own) < 400 for own in trainings)


def test_the_ridge_regression_is_scikit_learns():
    X, rng = sparse.random_array((200, 12), density=0.4, random_state=rng_of(4)).tocsr(), rng_of(5)
    y, weights = X @ rng.normal(size=(12, 2)) + rng.normal(size=(200, 2)), rng.uniform(1, 2, 200)
    with mock.patch("sksgld._table.text.ridge._PENALTIES", np.array([200 / (X.data**2).sum()])):
        found = fit_ridge(X, y, weights, np.eye(12)[:3])
    held, ridge = np.arange(200) % 10 == 4, Ridge(1, fit_intercept=False)
    fold = ridge.fit(X[~held].toarray(), y[~held], weights[~held]).coef_.T
    assert_allclose(found.whole[held], X[held] @ fold, atol=1e-3)
    assert_allclose(found.held_out[held], X[held][:, 3:] @ fold[3:], atol=1e-3)
    whole = ridge.fit(X.toarray(), y, weights).coef_.T
    assert_allclose(found.coefficients, np.r_[0 * whole[:3], whole[3:]], atol=1e-2)


def test_tags_are_as_good_as_a_column_for_each():
    lists, f = tag_lists(1500)
    X = pd.DataFrame({"tags": ["|".join(tags) for tags in lists]})
    model = default().fit(X[:1000], f[:1000] + 0.3 * normals(1000))
    assert model.diagnostics_.columns == {"tags": "tags"}
    assert rms(model.predict(X[1000:]) - f[1000:]) < 0.07


@pytest.mark.parametrize(
    "spell",
    [", ".join, ";".join, " / ".join, " + ".join, str, list, lambda t: "|".join(t[::-1]).upper()],
    ids=["comma", "semicolon", "slash", "plus", "printed", "list", "reversed"],
)
def test_any_separator_and_order(spell):
    lists, f = tag_lists(300)
    lists, f = [tags for tags in lists if tags], f[[bool(tags) for tags in lists]]
    plain, other = (pd.DataFrame({"tags": list(map(how, lists))}) for how in ("|".join, spell))
    model = quick(n_steps=20).fit(other, f)
    expected = inputs(quick(n_steps=20).fit(plain, f), plain)
    assert_allclose(inputs(model, other), expected, atol=1e-6)
    assert_allclose(inputs(model, plain), expected, atol=1e-6)


def test_a_new_level_is_predicted_from_its_words():
    rng, words = rng_of(6), vocabulary(20)
    first, second = rng.integers(10, size=(2, 1200))
    X = pd.DataFrame({"job": np.char.add(np.char.add(words[first], " "), words[10 + second])})
    f, new = first / 3 - second / 3, (first + second) % 5 == 0
    model = default().fit(X[~new], (f + 0.5 * normals(1200))[~new])
    assert model.diagnostics_.columns == {"job": "category, and its words"}
    assert rms((model.predict(X) - f)[new]) < 0.3 * f.std()
    plain = quick(n_steps=20, text_features=None).fit(X, f)
    assert plain.diagnostics_.columns == {"job": "category"}


@pytest.mark.parametrize("dtype", ["str", "category"])
def test_random_keys_change_nothing(dtype):
    X, f = reviews(300)
    keyed = X.copy()
    keyed.insert(0, "key", pd.Series(keys(300), dtype=dtype))
    model, plain = (quick(n_steps=40).fit(table, f) for table in (keyed, X))
    assert model.diagnostics_.columns["key"] == "unused, as a key or as text that says nothing of y"
    assert model.feature_importances_[0] == 0
    assert_array_equal(model.predict(keyed.assign(key="new")), plain.predict(X))


def test_keys_alone_give_the_mean():
    X, y = pd.DataFrame({"key": keys(200)}), 5 + normals(200)
    assert_allclose(quick().fit(X, y).predict(X), y.mean(), atol=0.2)


def test_a_saved_model_holds_no_word_and_goes_on(fitted):
    _, X, f, _ = fitted
    X, f = X.iloc[np.arange(600) // 2], f[:300].repeat(2) + 0.1 * normals(600)
    model = quick(n_steps=20).fit(X, f)
    saved = pickle.dumps(model)
    assert not any(word.encode() in saved for word in vocabulary(420))
    loaded = pickle.loads(saved)
    assert_array_equal(all_predictions(loaded, X), all_predictions(model, X))
    assert loaded.set_params(warm_start=True).fit(X, f).n_steps_ == 40


def test_containers_row_order_copies_and_chunks_make_no_difference(fitted, monkeypatch):
    model, X, f, _ = fitted
    some, expected = X[790:1600], model.predict(X[790:1600])
    assert_allclose(model.predict(pl.from_pandas(some)), expected)
    assert_allclose(
        np.r_[model.predict(some[:1]), model.predict(some[-1:])], expected[[0, -1]], 1e-5
    )
    monkeypatch.setattr("sksgld._table.columns.words._CHUNK_CHARACTERS", 1000)
    assert_array_equal(model.predict(some), expected)
    monkeypatch.setattr(corpus, "_MAX_TEXTS", 250)
    rows = rng_of(7).permutation(600) % 300
    copied = quick(n_steps=20).fit(X.iloc[rows].to_numpy(), f[rows])
    weighted = quick(n_steps=20).fit(X[:300], f[:300], np.full(300, 2))
    assert len(weighted._state.encoder.words[0].keys) == 250
    assert_allclose(copied.predict(some.to_numpy()), weighted.predict(some))


def test_odd_cells_are_predicted_and_a_blank_is_wider(fitted):
    model, X, *_ = fitted
    odd = [X["review"][0], None, " ", "...", 1984, "\ud800", "<b>新</b> " * 9000]
    rows = pd.DataFrame({"x": 0.0, "review": pd.Series(odd, dtype=object)})
    all_predictions(model, rows)
    spreads = model.predict(rows, return_std=True)[1]
    assert spreads[1] == spreads[2] > 1.15 * spreads[0]
    assert_allclose(model.predict(rows.assign(review=np.nan)), model.predict(rows)[1], 1e-5)


def test_an_effect_sets_the_whole_text(fitted):
    model, X, *_ = fitted
    texts, X = vocabulary(420)[[0, 19]].tolist(), X[:50]
    low, high = (model.predict(X.assign(review=text)).mean() for text in texts)
    assert high > low + 2
    assert_allclose(average_effect(model, X, "review", texts)["estimate"], [0, high - low], 1e-4)
    assert len(effect_curve(model, X, "review")) == 10


def test_a_cell_past_the_limit_is_refused(fitted):
    model, X, f, _ = fitted
    X = X[:50].assign(review=[*X["review"][:49], "a" * 1_000_001])
    for call in (model.predict, lambda rows: quick().fit(rows, f[:50])):
        with pytest.raises(ValueError, match=r"'review' has a cell of 1,000,001.*1,000,000"):
            call(X)


def test_named_columns_are_text_whatever_they_look_like():
    lists, f = tag_lists(300)
    X = pd.DataFrame({"x": normals(300), "codes": [",".join(t[4:] for t in own) for own in lists]})
    with pytest.raises(ValueError, match="'codes' holds numbers typed as text"):
        quick().fit(X, f)
    for marks in (["codes"], [1], [False, True]):
        assert (
            quick(n_steps=20, text_features=marks).fit(X, f).diagnostics_.columns["codes"] == "tags"
        )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"text_features": None}, "'review'.*free text.*name it in text_features"),
        ({"text_features": "review"}, "text_features must be 'auto', or a list"),
        ({"text_features": ["x", "review"]}, "'x', which holds numbers"),
        ({"text_features": ["title"]}, "no column of such a name"),
        ({"text_features": [1], "categorical_features": [1]}, "'review' is in text_features"),
        ({"time": "review"}, "no categories or text"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        quick(**settings).fit(*reviews(60))
