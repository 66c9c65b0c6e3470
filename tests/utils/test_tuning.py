"""A search can vary every constant of `Tuning`, and none reaches the posterior of a saved model."""

import pickle
from dataclasses import asdict, fields, replace

import numpy as np
import pandas as pd
import pytest
from helpers import TUNING, Projected, quick, shifted, short_runs, with_workers
from numpy.testing import assert_array_equal

from sksgld import SGLDClassifier, SGLDRegressor
from sksgld._estimators.base import BaseSGLD
from sksgld._utils.tuning import Tuning

pytestmark = short_runs


def table(n_rows):
    rng = np.random.default_rng(shifted(0))
    X = pd.DataFrame({"x": rng.normal(size=n_rows), "day": pd.date_range("2020", periods=n_rows)})
    return X.assign(shop=[f"shop {i % 20}" for i in range(n_rows)]), rng.poisson(3, n_rows)


def test_fits_read_every_constant(monkeypatch):
    read = set()

    class Watched(Tuning):
        def __getattribute__(self, name):
            read.add(name)
            return super().__getattribute__(name)

    few_steps = {"base_steps": 200, "min_steps": 100, "max_steps": 200, "large_table_rows": 2000}
    monkeypatch.setattr(BaseSGLD, "_tuning", Watched(**few_steps))
    SGLDRegressor(burn_in=0.9).fit(*table(2100))
    X, y = table(1000)
    SGLDRegressor(n_steps=2).fit(X.assign(x=X["x"].mask(X.index < 9)), y.clip(0, 4))
    SGLDRegressor(n_steps=300).fit(X, np.exp(3 * X["x"]))
    SGLDClassifier(sampler="sgld").fit(X, np.arange(1000) % 9)
    for settings in (
        {"exposure": "years"},
        {"unshrunk_features": ["x"]},
        {"sampler": "random_walk"},
        {"module": Projected},
        {"hidden_layer_sizes": ()},
        {"standardize": False},
    ):
        SGLDRegressor(n_steps=2, **settings).fit(X[:50].assign(day=0, years=1), y[:50])
    assert sorted({item.name for item in fields(Tuning)} - read) == []


@with_workers
def test_a_subclass_varies_it_in_workers_too(data):
    class Narrow(SGLDRegressor):
        _tuning = Tuning(width=5, depth=2, n_chains=1, small_table_chains=2, step_size=1e-4)

    model = Narrow(n_steps=100, burn_in=0, n_jobs=2).fit(*data)
    assert (model.hidden_layer_sizes_, model.n_chains_) == ((5, 5), 2)
    assert model.step_size_ == pytest.approx(1e-4)


@pytest.mark.parametrize("likelihood", ["flexible", "negative_binomial"])
def test_new_values_do_not_reach_a_saved_model(likelihood, monkeypatch):
    """They may change how its chains go on, but not what those sample."""

    def draws(model):
        return model.set_params(warm_start=True).fit(X, y).predict_draws(X)

    (X, y), names = table(80), list(asdict(TUNING))
    saved = pickle.dumps(quick(likelihood=likelihood).fit(X, y))
    expected, fresh = draws(pickle.loads(saved)), draws(quick(likelihood=likelihood))
    of_the_model = names[names.index("outlier_fence") : names.index("step_size")]
    doubled = {
        name: tuple(2 * part for part in value) if isinstance(value, tuple) else 2 * value
        for name, value in asdict(TUNING).items()
        if name in of_the_model
    }
    monkeypatch.setattr(BaseSGLD, "_tuning", replace(TUNING, **doubled))
    assert_array_equal(draws(pickle.loads(saved)), expected)
    assert not np.allclose(draws(quick(likelihood=likelihood)), fresh)
