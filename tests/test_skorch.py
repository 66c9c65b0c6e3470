"""`sksgld.skorch`."""

import pickle
from functools import partial

import numpy as np
import pytest
import torch
from helpers import NOISE, PRIOR_SCALE, assert_recovers, linear_problem, shifted
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skorch.callbacks import EpochScoring, LRScheduler
from skorch.dataset import Dataset
from skorch.exceptions import SkorchTrainingImpossibleError
from skorch.helper import predefined_split
from torch import nn

import sksgld
from sksgld.metrics import neg_ece_scorer, neg_nll_scorer
from sksgld.skorch import SGLDNetClassifier, SGLDNetRegressor


class Net(nn.Sequential):
    def __init__(self, width=4, n_outputs=1):
        super().__init__(nn.Linear(3, width), nn.Tanh(), nn.Dropout(), nn.Linear(width, n_outputs))


class Chunks(torch.utils.data.IterableDataset):
    """Ready-made batches, which spare the tests skorch's row-by-row loading."""

    def __init__(self, X, y, repeats):
        self.batches = [
            *zip(torch.tensor(X).chunk(2), torch.tensor(y).chunk(2), strict=True)
        ] * repeats

    def __iter__(self):
        return iter(self.batches)


@pytest.fixture
def data(data):
    torch.manual_seed(shifted(0))
    return tuple(a.astype(np.float32) for a in data)


def regressor(**options):
    defaults = {"lr": 2e-4, "max_epochs": 30, "batch_size": 20, "thin": 2, "verbose": 0}
    return SGLDNetRegressor(Net, **defaults | options)


def classifier(**options):
    defaults = {"lr": 1e-3, "max_epochs": 4, "batch_size": 20, "thin": 2, "verbose": 0}
    return SGLDNetClassifier(Net, **defaults | {"module__n_outputs": 2} | options)


@pytest.mark.slow
@pytest.mark.parametrize("n_rows", [100, 1600])
def test_bayesian_linear_regression(n_rows):
    X, y, X_test, *exact = linear_problem(n_rows)
    torch.manual_seed(shifted(0))
    net = SGLDNetRegressor(
        nn.Linear(3, 1).double(),
        noise=NOISE,
        prior_scale=PRIOR_SCALE,
        n_data=n_rows,
        lr=0.12 * NOISE**2 / n_rows,
        max_epochs=10,
        burn_in=1,
        thin=10,
        max_draws=3000,
        iterator_train__batch_size=None,
        verbose=0,
    )
    uq = net.fit(Chunks(X, y, 1200), None).predict_uq(X_test)
    assert_recovers(uq.mean, uq.epistemic_var, *exact)


def test_inferred_noise_and_the_wrappers(data):
    X, y = data
    model = make_pipeline(StandardScaler(), regressor(max_epochs=200, max_draws=50)).fit(X, y)
    uq, dist = sksgld.predict_uq(model, X), sksgld.predict_dist(model, X)
    assert 25 <= len(model[-1].samples_) <= 50
    assert model[-1]._sampling_["n_data"] == 80
    assert_allclose((model.predict(X)[:, 0], dist.std() ** 2), (uq.mean, uq.total_var))
    assert 0.15 < np.sqrt(uq.aleatoric_var[0]) < 0.35
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


def test_a_search_over_the_module(data):
    search = GridSearchCV(regressor(), {"module__width": [2, 6]}, scoring=neg_nll_scorer, cv=2)
    net = search.fit(*data).best_estimator_
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    net.set_params(module__width=3)
    with pytest.raises(ValueError, match="no draw"):
        net.predict(data[0])


def test_partial_fit_adds_draws(data):
    net = regressor(max_epochs=1, burn_in=2, n_data=80)
    counts = [len(net.partial_fit(data[0][:40], data[1][:40]).samples_) for _ in range(4)]
    assert counts == [0, 0, 1, 2]
    assert len(net.set_params(burn_in=0).fit(*data).samples_) == 2


def test_the_classifier_with_callbacks(data):
    X, y = data[0], (data[1] > 0).astype(np.int64)
    callbacks = [
        EpochScoring(neg_ece_scorer, on_train=True, use_caching=False, name="ece"),
        LRScheduler("StepLR", step_size=20),
    ]
    net = SGLDNetClassifier(
        Net, module__n_outputs=2, lr=5e-3, max_epochs=30, batch_size=20, thin=2, verbose=0
    )
    uq = net.set_params(callbacks=callbacks).fit(X, y).predict_uq(X)
    assert net.score(X, y) > 0.85
    assert_allclose(uq.probs, net.predict_proba(X))
    assert uq.probs_var.min() > 0
    assert len(net.history[:, "ece"]) == 30
    assert net.optimizer_.param_groups[0]["lr"] == pytest.approx(5e-4)
    out_of_fold = sksgld.cross_val_predict_uq(net.set_params(callbacks=None), X, y, cv=2)
    assert np.mean(out_of_fold.probs.argmax(1) == y) > 0.8


@pytest.mark.parametrize(("lr", "batch_size"), [(100, 20), (1e18, 80)])
def test_divergence_is_an_error(lr, batch_size, data):
    """At the larger step, an epoch's squared errors are infinite before any is NaN."""
    with pytest.raises(ValueError, match="too large"):
        regressor(lr=lr, batch_size=batch_size, noise=0.1).fit(*data)


def test_a_failed_fit_does_not_predict_from_its_last_weights(data):
    def fail(*args):
        raise RuntimeError

    net = regressor(callbacks=[EpochScoring(fail, on_train=True)])
    with pytest.raises(RuntimeError):
        net.fit(*data)
    with pytest.raises(ValueError, match="no draw"):
        net.predict(data[0])


def test_parameter_groups_keep_the_prior(data):
    groups = [("0.*", {"lr": 1e-5}), ("3.bias", {"weight_decay": 0.0})]
    net = regressor(max_epochs=2, prior_scale=0.5, optimizer__param_groups=groups).fit(*data)
    assert [group["weight_decay"] for group in net.optimizer_.param_groups] == [4, 0, 4]
    net.set_params(prior_scale=2).partial_fit(*data)
    assert [group["weight_decay"] for group in net.optimizer_.param_groups] == [0.25, 0, 0.25]


def test_loaded_weights_discard_the_draws(data, tmp_path):
    net = regressor(max_epochs=2).fit(*data)
    net.save_params(f_params=tmp_path / "weights.pt")
    net.load_params(f_params=tmp_path / "weights.pt")
    assert net.samples_ == []


def test_what_would_sample_another_posterior_is_reported(data):
    with pytest.raises(ValueError, match="reduction must be 'mean'"):
        regressor(criterion__reduction="sum").fit(*data)
    with pytest.raises(TypeError, match="Adam"):
        regressor(optimizer=torch.optim.Adam).fit(*data)
    net = regressor(max_epochs=2).partial_fit(data[0][:40], data[1][:40])
    with pytest.warns(UserWarning, match="Set n_data"):
        net.partial_fit(data[0][40:], data[1][40:])


def test_each_output_is_a_class(data):
    net = SGLDNetClassifier(Net, module__n_outputs=3, max_epochs=2, verbose=0)
    assert net.fit(data[0], 2 * (data[1] > 0)).classes_.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("make", "scoring"),
    [(classifier, "accuracy"), (classifier, neg_nll_scorer), (regressor, "r2")],
)
def test_cached_training_scores_pair_each_row_with_its_target(make, scoring, data):
    X, y = data[0], (data[1] > 0).astype(np.int64) if make is classifier else data[1]
    callbacks = [
        (name, EpochScoring(scoring, on_train=True, use_caching=name == "cached", name=name))
        for name in ("cached", "fresh")
    ]
    # With no step, the weights during an epoch are those of every draw.
    history = make(lr=0, max_epochs=4, callbacks=callbacks).fit(X, y).history
    assert_allclose(history[:, "cached"], history[:, "fresh"], atol=1e-5)


def test_a_cached_scorer_may_predict_twice_and_on_other_rows(data):
    def scoring(net, X, y):
        assert len(net.predict(data[0][:7])) == 7
        assert_allclose(net.predict_dist(X).std() ** 2, net.predict_uq(X).total_var)
        return np.mean((net.predict(X)[:, 0] - y) ** 2)

    net = regressor(max_epochs=4, noise=1, callbacks=[EpochScoring(scoring, on_train=True)])
    history = net.fit(*data).history
    assert_allclose(history[:, "scoring"], 2 * np.array(history[:, "train_loss"]), rtol=1e-5)


def test_validation_scores_are_those_of_the_average_over_draws(data):
    X, y = data[0], (data[1] > 0).astype(np.int64)
    net = classifier(
        train_split=predefined_split(Dataset(X[60:], y[60:])),
        callbacks=[EpochScoring(neg_nll_scorer, name="nll")],
    ).fit(X[:60], y[:60])
    assert net.history[-1, "nll"] == pytest.approx(neg_nll_scorer(net, X[60:], y[60:]))


@pytest.mark.parametrize(
    ("make", "X_type", "y_type"),
    [
        (regressor, np.float64, np.float64),
        (regressor, np.float16, np.float32),
        (classifier, np.float64, np.int64),
        (classifier, np.float32, np.float64),
        (classifier, np.float32, np.int32),
        (classifier, np.float32, bool),
    ],
)
def test_data_of_any_precision_gives_the_same_fit(make, X_type, y_type, data):
    def predictions(X, y):
        torch.manual_seed(shifted(0))
        net = make(max_epochs=2, train_split=predefined_split(Dataset(X, y))).fit(X, y)
        return np.c_[net.predict_uq(X).mean, net.forward(X)]

    X, y = data[0].astype(np.float16), data[1] > 0
    expected = predictions(X.astype(np.float32), y.astype(np.int64))
    assert_array_equal(predictions(X.astype(X_type), y.astype(y_type)), expected)


@pytest.mark.parametrize("make", [regressor, classifier])
@pytest.mark.parametrize("dtype", [np.int64, np.uint8, bool])
def test_integers_and_booleans_are_numbers_to_a_module_that_needs_numbers(make, dtype, data):
    def predictions(X):
        torch.manual_seed(shifted(0))
        net = make(max_epochs=2).fit(X, data[1] > 0)
        return np.c_[net.predict_uq(X).mean, net.forward(X)]

    X = np.abs(data[0]).round().astype(dtype)
    assert_array_equal(predictions(X), predictions(X.astype(np.float32)))
    with pytest.raises(RuntimeError, match=r"shapes|dtype"):
        predictions(X[:, :2])


class Named(nn.Module):
    def __init__(self):
        super().__init__()
        self.line, self.offsets = nn.Linear(3, 1), nn.Embedding(2, 1)

    def forward(self, numbers, group):
        return self.line(numbers) + self.offsets(group)


def test_named_inputs_are_converted_and_indices_are_not(data):
    X = {"numbers": data[0], "group": np.arange(80) % 2}
    doubles = X | {"numbers": data[0].astype(float)}
    net = SGLDNetRegressor(Named, max_epochs=2, verbose=0).fit(doubles, data[1])
    assert_array_equal(net.predict(doubles), net.predict(X))


def test_fractions_are_not_classes(data):
    with pytest.raises(ValueError, match="whole numbers"):
        classifier().fit(data[0], (data[1] > 0) / 2)


def test_the_columns_are_labelled_by_the_classes(data):
    X, y = data[0], (data[1] > 0).astype(np.int64)
    uq = classifier(classes=["no", "yes"]).fit(X, y).predict_uq(X)
    assert uq.metadata["classes"] == ["no", "yes"]
    assert "probs_yes" in uq.to_frame()
    net = classifier(module__n_outputs=1, criterion=nn.BCEWithLogitsLoss)
    uq = net.fit(X, y[:, None].astype(np.float32)).predict_uq(X)
    assert uq.metadata["classes"] == net.classes_.tolist() == [0, 1]


@pytest.mark.parametrize("make", [regressor, classifier])
def test_a_trimmed_net_predicts_as_before_and_cannot_train(make, data):
    X, y = data[0], (data[1] > 0).astype(np.int64)
    net = make(max_epochs=2).fit(X, y)
    expected = net.predict_uq(X).mean
    net.trim_for_prediction()
    net.trim_for_prediction()
    assert_array_equal(pickle.loads(pickle.dumps(net)).predict_uq(X).mean, expected)
    for train in (net.fit, net.partial_fit):
        with pytest.raises(SkorchTrainingImpossibleError, match="trimmed"):
            train(X, y)


def test_a_16_bit_module_is_refused(data):
    with pytest.raises(TypeError, match="float32"):
        SGLDNetRegressor(Net().bfloat16(), verbose=0).fit(*data)


class OneHot(nn.Linear):
    def forward(self, x):
        return super().forward(nn.functional.one_hot(x - 20240101, 2).to(self.weight))


def test_a_single_input_of_indices_stays_as_it_is():
    """Nothing in the module shows that it takes indices, and float32 would not hold these."""
    X, y = 20240101 + np.arange(80) % 2, np.arange(80) % 2 * 3.0
    net = SGLDNetRegressor(OneHot(2, 1), lr=1e-3, noise=0.5, max_epochs=100, thin=1, verbose=0)
    assert_allclose(net.fit(X, y).predict(X[:2]).ravel(), [0, 3], atol=0.4)


def test_the_same_rows_are_known_whatever_the_default_pickle_protocol(data, monkeypatch):
    """Python 3.14 raised it, which changes `joblib.hash` of an array."""
    net = regressor(max_epochs=2).fit(*data)
    monkeypatch.setattr(pickle, "dumps", partial(pickle.dumps, protocol=2))
    assert len(net.partial_fit(*data).history) == 4
    with pytest.warns(UserWarning, match="other rows"):
        net.partial_fit(data[0], data[1] + 1)
