"""Ordered categories, and numbers with open ends."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import all_predictions, assumed, default, normals, shifted, short_runs
from numpy.testing import assert_allclose, assert_array_equal

GRADES = list("qwertyuiop")


def graded(ranks):
    return pd.DataFrame({"grade": pd.Categorical.from_codes(ranks, GRADES, ordered=True)})


def test_a_grade_that_fit_did_not_see_has_its_rank():
    ranks = np.random.default_rng(shifted(1)).choice([0, 2, 3, 4, 5, 6, 7, 8], 500)
    model = default(n_steps=2000).fit(graded(ranks), 2 * ranks + 0.5 * normals(500))
    assert_allclose(model.predict(graded([1, 9])), [2, 18], atol=1.2)
    assert_array_equal(model.predict(pd.DataFrame({"grade": ["w"]})), model.predict(graded([1])))
    blank, new = model.predict_uq(pd.DataFrame({"grade": [None, "z"]})).epistemic_var ** 0.5
    assert_allclose([blank, new], 2 * ranks.std(), rtol=0.25)


def test_grades_need_not_follow_their_order():
    ranks = np.arange(400) % 10
    model = default().fit(graded(ranks), 3 * (ranks % 2) + 0.3 * normals(400))
    assert_allclose(model.predict(graded(range(10))), [0, 3] * 5, atol=0.3)


@short_runs
@pytest.mark.parametrize("settings", [{}, {"hidden_layer_sizes": ()}, {"standardize": False}])
def test_an_enum_of_polars_is_ordered_too(fit, settings):
    X = graded(np.arange(80) % 9 - 1)
    enum = pl.DataFrame({"grade": [None, *GRADES[:8]] * 9}, {"grade": pl.Enum(GRADES)})[:80]
    assert_array_equal(*(all_predictions(fit(table, **settings), X) for table in (X, enum)))


@short_runs
def test_open_ends_lie_just_beyond_their_numbers(fit):
    years = np.arange(80) % 22
    text = pd.DataFrame({"years": [{0: "<1", 21: "> 20"}.get(n, str(n)) for n in years]})
    numbers = pd.DataFrame({"years": years})
    model = fit(text)
    assert "'years' holds numbers, and an open end is 1 beyond" in assumed(model)
    for X in (text, numbers):
        assert_array_equal(all_predictions(model, X), all_predictions(fit(numbers), numbers))
    with pytest.raises(ValueError, match=r"'years' held numbers and open ends.*'never'"):
        model.predict(pd.DataFrame({"years": ["never"]}))
