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
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from saved.make_kinds import as_table, results
from sklearn.base import clone

from sksgld import metrics, samplers
from sksgld._storage import formats
from sksgld._storage.formats import FORMAT
from sksgld.samplers import SGHMC

SAVED = Path(__file__).parent / "saved"
RELEASED_FORMATS = [1, 2, 3]
BY_EVERY_ROUTE = [("kinds", 1), ("kinds", 2), ("more_kinds", 2), ("kinds", 3)]
KINDS = [*BY_EVERY_ROUTE, ("more_kinds", 3)]
# Format 1 predicts in float64. The kernels of later ones round as the processor does.
EXACT, ROUNDED = {"rtol": 1e-6, "atol": 1e-9}, {"rtol": 1e-3, "atol": 1e-4}
PUBLIC_NAMES = ["SGLDRegressor", "SGLDClassifier"] + [f"samplers.{n}" for n in samplers.__all__]


def load_saved(name, number):
    return pickle.loads((SAVED / f"{name}_format_{number}.pickle").read_bytes())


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


@pytest.mark.parametrize("number", RELEASED_FORMATS)
@pytest.mark.parametrize("name", ["regressor", "classifier"])
def test_every_format_loads_whole(name, number):
    saved = load_saved(name, number)
    model = saved["model"]
    uq = model.predict_uq(saved["X_test"])
    expected = saved["mean"], saved["total_var"]
    assert_allclose((uq.mean, uq.total_var), expected, rtol=1e-9 if number == 1 else 1e-3)
    assert_allclose(model.feature_importances_, saved["importances"])
    assert "2 chains of 10" in model.diagnostics_.summary()
    assert model.set_params(warm_start=True).fit(saved["X"], saved["y"]).n_draws_ == 30


@pytest.mark.parametrize("number", RELEASED_FORMATS)
def test_saved_skorch_nets_load_whole(number):
    for net, X, y, total_var in load_saved("skorch", number):
        assert_allclose(net.predict_uq(X).total_var, total_var, rtol=1e-3)
        assert len(net.partial_fit(X, y).samples_) == 9


@pytest.mark.filterwarnings("ignore:Some predictions reach well past the last follow-up")
@pytest.mark.parametrize(
    ("name", "file", "number"),
    [(name, *where) for where in KINDS for name in load_saved(*where)["models"]],
)
def test_every_kind_of_old_model_loads_whole(name, file, number):
    contents = load_saved(file, number)
    model, saved = contents["models"][name], contents["expected"][name]
    X, y, weights = saved["data"]
    for loaded in (model, through_pickle(model)):
        found = results(loaded, X)
        assert found.keys() == saved["results"].keys()
        for key, value in found.items():
            assert_allclose(
                value, saved["results"][key], err_msg=key, **(EXACT if number == 1 else ROUNDED)
            )
        assert loaded.diagnostics_.summary() == saved["summary"]
    assert repr(clone(model)) == repr(model)
    before = loaded.predict_draws(as_table(X))
    after = (
        loaded.set_params(warm_start=True).fit(as_table(X), y, weights).predict_draws(as_table(X))
    )
    # One has no chains to continue, and two were sampled with a wild row that is now left out.
    if name in ("light", "doubted_row", "wild_count"):
        assert after.shape[:2] == (2, 10)
        return
    assert after.shape[1] == 30
    weights = loaded.to_arviz().posterior["weights"][:, :10]
    assert_array_equal(weights, saved["results"]["exported weights"])
    # All draws together decide class weights from format 2 on, and blanks and ends from format 3.
    blanks_or_ends = isinstance(X, dict) or getattr(loaded, "likelihood_", None) == "flexible"
    if not {1: False, 2: name == "frame_classes", 3: blanks_or_ends}[number]:
        assert_allclose(after[:, :10], before)
    shift = np.abs(after[:, 10:].mean((0, 1)) - before.mean((0, 1))).mean()
    assert shift < 1.5 * np.sqrt(loaded.predict_uq(as_table(X)).total_var.mean())


@pytest.mark.thorough
@pytest.mark.parametrize("route", ["joblib", "skops"])
@pytest.mark.parametrize(("file", "number"), BY_EVERY_ROUTE)
def test_joblib_and_skops_load_the_same_old_models_as_pickle(file, number, route):
    path = SAVED / f"{file}_format_{number}.{route}"
    trusted = [f"sksgld.{name}" for name in PUBLIC_NAMES] + ["helpers.Projected"]
    models = joblib.load(path) if route == "joblib" else skops.io.load(path, trusted=trusted)
    for name, expected in load_saved(file, number)["models"].items():
        states = [m.__getstate__() | {"sampler": repr(m.sampler)} for m in (models[name], expected)]
        assert_equal(*states, err_msg=name)


@pytest.mark.parametrize("name", ["recall_classes", "recall_weights"])
def test_a_saved_model_that_recalls_goes_on_recalling_until_it_is_fitted_anew(name):
    saved = load_saved("more_kinds", 2)
    model, (X, y, weights) = saved["models"][name], saved["expected"][name]["data"]
    assert model.set_params(warm_start=True).fit(X, y, weights).score(X, y) > 0.98
    rows = np.r_[10:60, 10:40]
    assert model.fit(X[rows], y[rows]).score(X[rows], y[rows]) > 0.98
    assert copy.deepcopy(model).fit(X[5:55], y[5:55])._state.recall is None
    assert model.set_params(warm_start=False).fit(X, y, weights)._state.recall is None


def test_a_saved_model_keeps_its_old_readings():
    saved = load_saved("kinds", 2)
    model, (X, y, _) = (
        saved["models"]["dates_and_levels"],
        saved["expected"]["dates_and_levels"]["data"],
    )
    X = as_table(X)
    zoned = pd.to_datetime(X["day"], utc=True).dt.tz_convert("Asia/Tokyo")
    assert_array_equal(model.predict(X.assign(day=zoned)), model.predict(X))
    assert (model.bounds, model.bounds_, model.diagnostics_.assumptions) == ("auto", (0, None), ())
    model.set_params(warm_start=True).fit(X, np.r_[1e4, y[1:] - 1])  # Other rows are read anew.
    assert "position 0" in model.diagnostics_.problems[0]
    assert model.bounds_[0] != 0


def test_a_saved_scorer_loads(data):
    model, scorer = quick().fit(*data), load_saved("more_kinds", 2)["scorer"]
    assert scorer(model, *data) == metrics.neg_crps_scorer(model, *data)


def test_an_argument_that_a_saved_estimator_lacks_gets_the_old_behaviour(monkeypatch):
    saved = quick(activation="relu").__getstate__()
    monkeypatch.setattr(formats, "OLD_BEHAVIOUR", {"activation": "tanh", "thin": 3, "other": 1})
    del saved["thin"]
    model = ESTIMATORS[0].__new__(ESTIMATORS[0])
    model.__setstate__(saved)
    assert model.get_params() == quick(activation="relu", thin=3).get_params()
    assert not hasattr(model, "other")


def test_a_newer_or_damaged_format_is_refused(data):
    model = quick().fit(*data)
    saved = model.__getstate__()
    del saved["_state"]["fitted"]["model"]["prior"]["hidden_gain"]
    with pytest.raises(ValueError, match=r"damaged.*hidden_gain"):
        model.__setstate__(saved)
    saved["_state"]["format"] = FORMAT + 1
    with pytest.raises(ValueError, match=f"format {FORMAT + 1}.*Upgrade sksgld"):
        model.__setstate__(saved)
