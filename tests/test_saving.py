"""Saved models: every route, and every released format."""

import copy
import io
import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from helpers import ESTIMATORS, SAMPLERS, all_predictions, quick, target_for
from numpy.testing import assert_allclose, assert_array_equal

from sksgld._estimators.fitting import FORMAT
from sksgld.samplers import SGHMC


def load_saved(name, number):
    path = Path(__file__).parent / f"saved/{name}_format_{number}.pickle"
    return pickle.loads(path.read_bytes())


def through_joblib(model):
    joblib.dump(model, file := io.BytesIO())
    return joblib.load(io.BytesIO(file.getvalue()))


def through_skops(model):
    trusted = [f"sksgld.{type(model).__name__}", "sksgld.samplers.SGHMC"]
    return skops.io.loads(skops.io.dumps(model), trusted=trusted)


def through_pickle(model):
    return pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize("route", [through_pickle, through_joblib, through_skops, copy.deepcopy])
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_round_trip(kind, route, data):
    X = pd.DataFrame({"a": data[0][:, 0], "b": np.where(data[0][:, 1] > 0, "up", None)})
    y = target_for(kind, data[1])
    model = quick(kind, sampler=SGHMC(), warm_start=True).fit(X, y)
    loaded = route(model)
    assert_array_equal(all_predictions(loaded, X), all_predictions(model, X))
    assert loaded.diagnostics_.summary() == model.diagnostics_.summary()
    assert_array_equal(loaded.fit(X, y).predict_draws(X), model.fit(X, y).predict_draws(X))


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_pickle_names_no_private_class(kind, sampler, data):
    named = set()

    class Spy(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(module)
            return super().find_class(module, name)

    Spy(
        io.BytesIO(
            pickle.dumps(quick(kind, sampler=sampler).fit(data[0], target_for(kind, data[1])))
        )
    ).load()
    assert {module for module in named if not module.startswith("numpy")} == {"sksgld"}


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
@pytest.mark.parametrize("name", ["regressor", "classifier"])
def test_every_format_loads_whole(name, number):
    saved = load_saved(name, number)
    model = saved["model"]
    uq = model.predict_uq(saved["X_test"])
    assert_allclose((uq.mean, uq.total_var), (saved["mean"], saved["total_var"]), rtol=1e-9)
    assert_allclose(model.feature_importances_, saved["importances"])
    assert "2 chains of 10" in model.diagnostics_.summary()
    assert model.set_params(warm_start=True).fit(saved["X"], saved["y"]).n_draws_ == 30


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_saved_skorch_nets_load_whole(number):
    for net, X, y, total_var in load_saved("skorch", number):
        assert_allclose(net.predict_uq(X).total_var, total_var, rtol=1e-3)
        assert len(net.partial_fit(X, y).samples_) == 9


def test_a_newer_format_is_refused(data):
    model = quick().fit(*data)
    model._state["format"] = FORMAT + 1
    with pytest.raises(ValueError, match=f"format {FORMAT + 1}.*Upgrade sksgld"):
        through_pickle(model)
