"""Saved models: every route, and every released format."""

import copy
import io
import lzma
import pickle
import re
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from helpers import ESTIMATORS, SAMPLERS, all_predictions, quick, short_runs, target_for
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from saved.make_kinds import BY_EVERY_ROUTE, as_table, results
from sklearn.base import clone

from sksgld import metrics, samplers
from sksgld._storage import migrations
from sksgld._storage.formats import FORMAT
from sksgld._utils.saved import Saved
from sksgld.samplers import SGHMC

pytestmark = [short_runs, pytest.mark.filterwarnings("ignore:X lies far outside")]

SAVED = Path(__file__).parents[1] / "saved"
FIGURE = re.compile(r"-?\d[\d.]*")
RELEASED_FORMATS = [1, 2, 3, 4]
KINDS = [
    ("kinds", 1),
    ("kinds", 2),
    ("more_kinds", 2),
    ("kinds", 3),
    ("more_kinds", 3),
    ("kinds", 4),
]
# Format 1 predicts in float64. The kernels of later ones round as the processor does.
EXACT, ROUNDED = {"rtol": 1e-6, "atol": 1e-9}, {"rtol": 1e-3, "atol": 1e-4}
PUBLIC_NAMES = ["SGLDRegressor", "SGLDClassifier"] + [f"samplers.{n}" for n in samplers.__all__]


@cache
def unpacked(path):
    return lzma.decompress(path.read_bytes())


def load_saved(name, number):
    return pickle.loads(unpacked(SAVED / f"{name}_format_{number}.pickle.xz"))


shared = cache(load_saved)  # For tests that change no model.


def through_joblib(model):
    joblib.dump(model, file := io.BytesIO())
    return joblib.load(io.BytesIO(file.getvalue()))


def through_skops(model):
    trusted = [f"sksgld.{type(model).__name__}", "sksgld.samplers.SGHMC"]
    return skops.io.loads(skops.io.dumps(model), trusted=trusted)


def assert_says_the_same(report, old):
    """Each finding and figure of a release's summary is still there, in whatever words."""
    for line in old.splitlines():
        name, text = (line[2:18].strip(), line[18:]) if line.startswith("  ") else ("", line)
        if name == "training rows":
            assert FIGURE.findall(text) == [f"{value:.3f}" for value in report.fit_check.values()]
        else:
            assert text.replace("ESS ", "effective sample size ") in report.summary()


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
    # Format 1 knew its rows by another hash of their categories, so they count as other rows.
    model.set_params(warm_start=True).fit(saved["X"], saved["y"])
    assert model.n_draws_ == (10 if number == 1 else 30)


@pytest.mark.parametrize("number", RELEASED_FORMATS)
def test_saved_skorch_nets_load_whole(number):
    for net, X, y, total_var in load_saved("skorch", number):
        assert_allclose(net.predict_uq(X).total_var, total_var, rtol=1e-3)
        assert len(net.partial_fit(X, y).samples_) == 9


@pytest.mark.filterwarnings("ignore:Some predictions reach well past the last follow-up")
@pytest.mark.parametrize(
    ("name", "file", "number"),
    [(name, *where) for where in KINDS for name in shared(*where)["models"]],
)
def test_every_kind_of_old_model_loads_whole(name, file, number):
    contents = shared(file, number)
    model, saved = contents["models"][name], contents["expected"][name]
    X, y, weights = saved["data"]
    for loaded in (model, through_pickle(model)):
        found = results(loaded, X)
        assert found.keys() == saved["results"].keys()
        for key, value in found.items():
            assert_allclose(
                value, saved["results"][key], err_msg=key, **(EXACT if number == 1 else ROUNDED)
            )
        assert_says_the_same(loaded.diagnostics_, saved["summary"])
    assert repr(clone(model)) == repr(model)
    before = loaded.predict_draws(X := as_table(X))
    after = loaded.set_params(warm_start=True).fit(X, y, weights).predict_draws(X)
    # One has no chains to continue, and two were sampled with a wild row that is now left out.
    anew = name == "light" or (name in ("doubted_row", "wild_count") and number == 3)
    if anew or (number == 1 and isinstance(X, pd.DataFrame)):
        assert after.shape[:2] == (2, 10)
        return
    assert after.shape[1] == 30
    weights = loaded.to_arviz().posterior["weights"][:, :10]
    assert_array_equal(weights, saved["results"]["exported weights"])
    # All draws together decide class weights, blanks, ends and the rate of a far tail.
    # Format 2 recalled rows unasked.
    flexible = getattr(loaded, "likelihood_", None) == "flexible"
    if not (isinstance(X, pd.DataFrame) or flexible or (number == 2 and "recall" in name)):
        assert_allclose(after[:, :10], before)
    elif not (number == 2 and "recall" in name) and name != "far_tail":
        spread = np.sqrt(loaded.predict_uq(X).total_var.mean())
        assert np.median(np.abs(after[:, :10] - before)) < 0.05 * spread
    # The new draws are of the same posterior: they fit as well, and lie no further off than chance.
    old, new = np.split(loaded.diagnostics_.traces["log_likelihood"], [10], axis=1)
    shift = np.abs(after[:, 10:].mean((0, 1)) - after[:, :10].mean((0, 1))).mean()
    assert abs(new.mean() - old.mean()) < 3 * np.hypot(old.std(), new.std())
    assert shift < 1.25 * after.std((0, 1)).mean()


@pytest.mark.parametrize("route", ["joblib", "skops"])
@pytest.mark.parametrize("number", RELEASED_FORMATS)
def test_joblib_and_skops_load_the_same_old_models_as_pickle(number, route):
    path = SAVED / f"kinds_format_{number}.{route}"
    trusted = [f"sksgld.{name}" for name in PUBLIC_NAMES] + ["helpers.Projected"]
    models = joblib.load(path) if route == "joblib" else skops.io.load(path, trusted=trusted)
    assert tuple(models) == BY_EVERY_ROUTE
    for name in models:
        expected = shared("kinds", number)["models"][name]
        states = [m.__getstate__() | {"sampler": repr(m.sampler)} for m in (models[name], expected)]
        assert_equal(*states, err_msg=name)


@pytest.mark.parametrize("name", ["recall_classes", "recall_weights"])
def test_a_saved_model_that_recalls_does_so_until_its_next_fit(name):
    saved = load_saved("more_kinds", 2)
    model, (X, y, weights) = saved["models"][name], saved["expected"][name]["data"]
    assert model.score(X, y) > 0.98
    for warm in (True, False):
        assert copy.copy(model).set_params(warm_start=warm).fit(X, y, weights)._state.recall is None
    assert model.set_params(weighting="copies").fit(X, y, weights)._state.recall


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


def test_the_saved_models_hold_every_type_of_the_current_format():
    """So a change to any of their fields fails a test, until it has its migration."""
    saved = unpacked(SAVED / f"kinds_format_{FORMAT}.pickle.xz")
    own = {name: kind for name, kind in Saved._types.items() if "sksgld" in kind.__module__}
    leaves = [name for name, kind in own.items() if not kind.__subclasses__()]
    assert {name for name in leaves if name.encode() not in saved} <= {"Others"}


def test_a_saved_scorer_loads(data):
    model, scorer = quick().fit(*data), load_saved("more_kinds", 2)["scorer"]
    assert scorer(model, *data) == metrics.neg_crps_scorer(model, *data)


def test_an_argument_that_a_saved_estimator_lacks_gets_the_old_behaviour(monkeypatch):
    saved = quick(activation="relu").__getstate__()
    monkeypatch.setattr(migrations, "OLD_BEHAVIOUR", {"activation": "tanh", "thin": 3, "other": 1})
    del saved["thin"]
    model = ESTIMATORS[0].__new__(ESTIMATORS[0])
    model.__setstate__(saved)
    assert model.get_params() == quick(activation="relu", thin=3).get_params()
    assert not hasattr(model, "other")


def test_a_newer_or_damaged_format_is_refused(data):
    model = quick().fit(*data)
    saved = model.__getstate__()
    del saved["_state"]["fitted"]["model"]["terms"][0]["hidden_gain"]
    with pytest.raises(ValueError, match=r"damaged.*hidden_gain"):
        model.__setstate__(saved)
    saved["_state"]["format"] = FORMAT + 1
    with pytest.raises(ValueError, match=f"format {FORMAT + 1}.*Upgrade sksgld"):
        model.__setstate__(saved)
