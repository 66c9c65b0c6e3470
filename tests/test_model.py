"""Gradients against autograd and densities against SciPy, in float64."""

import numpy as np
import pytest
import torch
from helpers import make_posterior, rng_for
from numpy.testing import assert_allclose
from scipy import special, stats

from sksgld._blocks import split_blocks
from sksgld._model.activations import ACTIVATIONS
from sksgld._model.likelihoods import NOISE_FAMILIES
from sksgld._model.spec import build_model, describe_model
from sksgld._random import CheapNoise

REFERENCE = {
    "relu": torch.relu,
    "tanh": torch.tanh,
    "logistic": torch.sigmoid,
    "silu": torch.nn.functional.silu,
}
SCIPY = {"gaussian": stats.norm(), "student_t": stats.t(4, scale=0.5**0.5)}
LIKELIHOODS = [{"family": "categorical", "n_classes": 3}] + [
    {"family": family, "variance": variance, "prior": (1.0, variance), "bounds": bounds}
    for family in NOISE_FAMILIES
    for variance, bounds in [([0.3], ()), ([0.3, 2.0], (3.0, 0.0))]
]


def setup(likelihood, activation="tanh", layers=(5, 1, 4), batch_size=None, n_rows=12):
    rng = np.random.default_rng(0)
    spec = describe_model(likelihood, np.array([0, 0, 1]), layers, activation, "auto", None, 0)
    model = build_model(spec)
    if likelihood["family"] == "categorical":
        targets = np.eye(3)[rng.integers(3, size=n_rows)]
    else:
        targets = rng.normal(size=(n_rows, len(likelihood["variance"])))
    X, weights = rng.normal(size=(n_rows, 3)), rng.uniform(0.5, 2, n_rows)
    position = torch.tensor(rng.normal(size=(3, sum(m * n for m, n in model.network.shapes))))
    posterior = make_posterior(model, X, targets, position, weights, batch_size)
    return model, posterior, position, *map(torch.tensor, (X, targets, weights))


@pytest.mark.parametrize("layers", [(), (5, 1, 4)])
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_energy_and_gradient_match_autograd(likelihood, activation, layers):
    model, posterior, position, X, targets, weights = setup(likelihood, activation, layers)
    posterior.refresh(position)
    posterior.power[:, 0] = torch.tensor([1.0, 0.5, 0.1])
    leaf = position.clone().requires_grad_()
    values = X.T
    for number, layer in enumerate(split_blocks(leaf, model.network.shapes)):
        values = REFERENCE[activation](values) if number else values
        values = layer[:, :, :-1] @ values + layer[:, :, -1:]
    log_likelihood = model.likelihood.log_density(values, targets.T, posterior.hyper) @ weights
    log_prior = -(posterior.prior_precision * leaf**2).sum(1) / 2

    def gradient(power):
        energy = -(power * log_likelihood + log_prior).sum()
        return torch.autograd.grad(energy, leaf, retain_graph=True)[0]

    tempered = torch.empty_like(position)
    torch.testing.assert_close(posterior.evaluate(position, tempered), (log_likelihood, log_prior))
    torch.testing.assert_close(tempered, gradient(posterior.power[:, 0]))
    torch.testing.assert_close(posterior.gradient(position), gradient(1))
    inputs = torch.vstack([X.T, torch.ones(len(X))])
    torch.testing.assert_close(model.network.outputs(position, inputs), values)


@pytest.mark.parametrize("name", NOISE_FAMILIES)
def test_noise_families_match_scipy(name):
    family, reference = NOISE_FAMILIES[name], SCIPY[name]
    z = torch.tensor([-30, -3, -0.5, 0, 0.2, 4, 20], dtype=torch.float64)
    assert reference.std() == pytest.approx(1)
    assert_allclose(family.log_density(z), reference.logpdf(z))
    assert_allclose(family.cdf(z), reference.cdf(z))
    assert_allclose(family.ppf(np.array([1e-9, 0.3, 0.99])), reference.ppf([1e-9, 0.3, 0.99]))


@pytest.mark.parametrize("spec", LIKELIHOODS)
def test_likelihoods_match_scipy(spec):
    model, posterior, _, _, targets, _ = setup(spec)
    outputs = rng_for().normal_(torch.empty(3, model.likelihood.n_outputs, 12).double())
    if spec["family"] == "categorical":
        expected = special.log_softmax(outputs.numpy(), axis=1)[:, targets.argmax(1), range(12)]
    else:
        mean, raw = outputs.split(targets.shape[1], dim=1) if spec["bounds"] else (outputs, 0)
        bounds = np.resize(spec["bounds"] or 0, 3)[:, None, None]
        variance = np.array(spec["variance"])[:, None] * np.exp(
            bounds * np.tanh(0.1 * np.asarray(raw))
        )
        z = (targets.T - mean).numpy() / variance**0.5
        expected = (SCIPY[spec["family"]].logpdf(z) - np.log(variance) / 2).sum(1)
    assert_allclose(model.likelihood.log_density(outputs, targets.T, posterior.hyper), expected)


def mean_minibatch_gradient(batch_size, n_rows, n_batches):
    _, posterior, position, *_ = setup(LIKELIHOODS[1], batch_size=batch_size, n_rows=n_rows)
    total = torch.zeros_like(position)
    for _ in range(n_batches):
        posterior.next_batch()
        total += posterior.gradient(position)
    return total / n_batches


def test_minibatch_gradients_of_an_epoch_average_to_the_full_one():
    torch.testing.assert_close(
        mean_minibatch_gradient(4, 12, 3), mean_minibatch_gradient(12, 12, 1)
    )


def test_a_left_over_row_weighs_as_much_as_any():
    _, posterior, _, X, _, weights = setup(LIKELIHOODS[1], batch_size=8, n_rows=17)
    totals = torch.zeros(17, dtype=torch.float64)
    for _ in range(4000):
        posterior.next_batch()
        batch = posterior._batches.current
        totals += (X[:, :1] == batch.inputs[0]).double() @ batch.weights
    assert_allclose(totals / 4000, weights, rtol=0.03)


def test_cheap_noise_has_the_first_three_moments_of_a_normal():
    noise = torch.empty(1000, 1001, dtype=torch.float64)
    CheapNoise(noise, rng_for())(noise)
    assert_allclose([noise.mean(), noise.var(), (noise**3).mean()], [0, 1, 0], atol=0.006)
    assert noise.min() == pytest.approx(-noise.max())
