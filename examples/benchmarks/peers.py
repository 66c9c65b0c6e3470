"""The methods of the quality benchmark. Each fits and returns its predict function.

A regression prediction is a distribution or a (mean, std) pair, and a classification one holds
probabilities. Every peer but the trees is given standardised data.
"""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.linear_model import BayesianRidge
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler
from torch import nn

from sksgld import SGLDClassifier, SGLDRegressor

Predict = Callable[[np.ndarray], Any]
Method = Callable[[np.ndarray, np.ndarray], Predict]

SGLD_STEPS, BATCH, PATIENCE = 5000, 128, 50


def standardized(method: Method) -> Method:
    def fit(X, y):
        scaler, center, scale = StandardScaler().fit(X), y.mean(), y.std()
        predict = method(scaler.transform(X), (y - center) / scale)

        def in_units(X):
            mean, std = predict(scaler.transform(X))
            return np.asarray(mean) * scale + center, np.asarray(std) * scale

        return in_units

    return fit


def _hold_out(X, y) -> tuple[tuple, tuple]:
    """Return the rows that a booster trains on, and a tenth that it stops early on."""
    classes = y if y.dtype.kind == "i" else None
    X, X_held, y, y_held = train_test_split(X, y, test_size=0.1, stratify=classes, random_state=0)
    return (X, y), (X_held, y_held)


def _ngboost(kind, X, y, **options) -> tuple[Any, int]:
    """Return the model, and the number of trees to predict with."""
    train, held = _hold_out(X, y)
    model = kind(verbose=False, random_state=0, **options)
    model.fit(*train, *held, early_stopping_rounds=PATIENCE)
    return model, model.best_val_loss_itr + 1


def ngboost(X, y):
    from ngboost import NGBRegressor

    model, n_trees = _ngboost(NGBRegressor, X, y)
    return lambda X: tuple(model.pred_dist(X, max_iter=n_trees).params.values())


def ngboost_classifier(X, y):
    from ngboost import NGBClassifier, distns

    model, n_trees = _ngboost(NGBClassifier, X, y, Dist=distns.k_categorical(y.max() + 1))
    return partial(model.predict_proba, max_iter=n_trees)


def _catboost(kind, X, y, **options) -> Any:
    train, held = _hold_out(X, y)
    model = kind(
        verbose=0, allow_writing_files=False, thread_count=torch.get_num_threads(), **options
    )
    return model.fit(*train, eval_set=held, early_stopping_rounds=PATIENCE)


def catboost(X, y):
    from catboost import CatBoostRegressor

    model = _catboost(CatBoostRegressor, X, y, loss_function="RMSEWithUncertainty")
    return lambda X: (model.predict(X)[:, 0], np.sqrt(model.predict(X)[:, 1]))


def catboost_classifier(X, y):
    from catboost import CatBoostClassifier

    return _catboost(CatBoostClassifier, X, y).predict_proba


def gaussian_process(X, y):
    """Matérn 5/2 with a length for each feature, by maximum marginal likelihood."""
    kernel = ConstantKernel() * Matern(np.full(X.shape[1], 2.0), nu=2.5) + WhiteKernel(0.1)
    model = GaussianProcessRegressor(kernel).fit(X, y)
    return lambda X: model.predict(X, return_std=True)


def bayesian_ridge(X, y):
    model = BayesianRidge().fit(X, y)
    return lambda X: model.predict(X, return_std=True)


def _tensor(array: np.ndarray) -> torch.Tensor:
    return torch.tensor(array, dtype=torch.float32 if array.dtype.kind == "f" else torch.long)


def _train(X, y, n_outputs, loss, seed) -> tuple[nn.Module, float]:
    """Train a 50 x 50 ReLU network by Adam, and return it at its best loss on a held-out tenth."""
    torch.manual_seed(seed)
    X, y, order = _tensor(X), _tensor(y), torch.randperm(len(y))
    held, train = order[: len(y) // 10], order[len(y) // 10 :]
    layers = [m for pair in pairwise([X.shape[1], 50, 50]) for m in (nn.Linear(*pair), nn.ReLU())]
    net, best = nn.Sequential(*layers, nn.Linear(50, n_outputs)), (None, np.inf)
    optimizer = torch.optim.Adam(net.parameters(), 3e-3, fused=True)
    for step in range(max(2000, len(y) // 4)):
        rows = train[torch.randint(len(train), (BATCH,))]
        optimizer.zero_grad()
        loss(net(X[rows]), y[rows]).backward()
        optimizer.step()
        if step % 25 == 0 and (value := loss(net(X[held]), y[held]).item()) < best[1]:
            best = deepcopy(net).requires_grad_(False), value
    return best


def mlp_ensemble(X, y):
    """Five networks with a mean and a variance output (Lakshminarayanan et al. 2017)."""

    def moments(outputs):
        return outputs[..., 0], nn.functional.softplus(outputs[..., 1]) + 1e-6

    def loss(outputs, y):
        mean, variance = moments(outputs)
        return nn.functional.gaussian_nll_loss(mean, y, variance)

    nets = [_train(X, y, 2, loss, seed)[0] for seed in range(5)]

    def predict(X):
        mean, variance = moments(torch.stack([net(_tensor(X)) for net in nets]))
        return mean.mean(0), (mean.var(0, correction=0) + variance.mean(0)).sqrt()

    return predict


def mlp_ensemble_classifier(X, y):
    scaler = StandardScaler().fit(X)
    loss = nn.functional.cross_entropy
    nets = [_train(scaler.transform(X), y, y.max() + 1, loss, seed)[0] for seed in range(5)]
    return lambda X: np.mean([n(_tensor(scaler.transform(X))).double().softmax(1) for n in nets], 0)


def _sgld_start(X, y) -> tuple[nn.Module, float, float]:
    """Neither library infers noise or tunes a step, so both get them from a network's training."""
    net, variance = _train(X, y, 1, lambda outputs, y: (outputs[:, 0] - y).square().mean(), 0)
    return net, variance, 0.01 * variance / len(y)


def deepuq(X, y):
    """Its SGLD, with the loss scaled up to the whole data set, which it leaves undone."""
    from deepuq.methods import collect_posterior_samples, predict_with_samples

    net, variance, step_size = _sgld_start(X, y)
    rows = torch.randint(len(y), (SGLD_STEPS, BATCH))
    batches = list(zip(_tensor(X)[rows], _tensor(y)[rows], strict=True))

    def loss(outputs, targets):
        return len(y) * (outputs[:, 0] - targets).square().mean() / (2 * variance)

    net.requires_grad_(True)
    samples = collect_posterior_samples(net, batches, SGLD_STEPS, step_size, 1.0, 0.5, loss)[::25]

    def predict(X):
        mean, spread = predict_with_samples(net, samples, _tensor(X), apply_softmax=False)
        return mean[:, 0].detach(), (spread[:, 0].detach() + variance).sqrt()

    return predict


def blackjax_sgld(X, y):
    import blackjax
    import jax
    import jax.numpy as jnp

    net, variance, step_size = _sgld_start(X, y)
    inputs, targets = jnp.asarray(X), jnp.asarray(y)

    def forward(weights, x):
        for number in range(0, len(weights), 2):
            x = (jax.nn.relu(x) if number else x) @ weights[number].T + weights[number + 1]
        return x[:, 0]

    def log_posterior(weights, rows):
        error = jnp.mean((forward(weights, inputs[rows]) - targets[rows]) ** 2)
        return -0.5 * (len(y) * error / variance + sum(jnp.sum(w**2) for w in weights))

    def advance(weights, key):
        first, second = jax.random.split(key)
        rows = jax.random.randint(first, (BATCH,), 0, len(y))
        weights = blackjax.sgld(jax.grad(log_posterior)).step(second, weights, rows, step_size)
        return weights, weights

    start = [jnp.asarray(weight.numpy()) for weight in net.parameters()]
    chain = jax.lax.scan(advance, start, jax.random.split(jax.random.key(0), SGLD_STEPS))[1]
    draws = jax.block_until_ready([weight[SGLD_STEPS // 2 :: 25] for weight in chain])

    def predict(X):
        means = np.asarray(jax.vmap(forward, in_axes=(0, None))(draws, X))
        return means.mean(0), np.sqrt(means.var(0) + variance)

    return predict


REGRESSORS: dict[str, Method] = {
    "sksgld": lambda X, y: SGLDRegressor(random_state=0).fit(X, y).predict_dist,
    "NGBoost": ngboost,
    "CatBoost": catboost,
    "Gaussian process": standardized(gaussian_process),
    "MLP ensemble": standardized(mlp_ensemble),
    "deepuq": standardized(deepuq),
    "blackjax": standardized(blackjax_sgld),
    "BayesianRidge": bayesian_ridge,
}
CLASSIFIERS: dict[str, Method] = {
    "sksgld": lambda X, y: SGLDClassifier(random_state=0).fit(X, y).predict_proba,
    "NGBoost": ngboost_classifier,
    "CatBoost": catboost_classifier,
    "MLP ensemble": mlp_ensemble_classifier,
}
