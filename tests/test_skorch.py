"""`sksgld.skorch`."""

import pickle

import numpy as np
import pytest
import torch
from helpers import NOISE, PRIOR_SCALE, assert_recovers, linear_problem
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skorch.callbacks import EpochScoring, LRScheduler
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
    torch.manual_seed(0)
    return tuple(a.astype(np.float32) for a in data)


def regressor(**options):
    defaults = {"lr": 2e-4, "max_epochs": 30, "batch_size": 20, "thin": 2, "verbose": 0}
    return SGLDNetRegressor(Net, **defaults | options)


@pytest.mark.slow
@pytest.mark.parametrize("n_rows", [100, 1600])
def test_bayesian_linear_regression(n_rows):
    X, y, X_test, *exact = linear_problem(n_rows)
    torch.manual_seed(0)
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


def test_divergence_is_an_error(data):
    with pytest.raises(ValueError, match="too large"):
        regressor(lr=100, noise=0.1).fit(*data)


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
