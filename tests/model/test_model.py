"""Gradients against autograd and densities against SciPy, in float64."""

import numpy as np
import pytest
import torch
from helpers import (
    TUNING,
    Projected,
    largest_z,
    location_scale,
    make_model,
    make_posterior,
    rng_for,
    shifted,
    with_levels,
)
from numpy.testing import assert_allclose
from scipy import special, stats

from sksgld._model.likelihoods import NUMERIC_LIKELIHOODS
from sksgld._model.likelihoods.categorical import Categorical
from sksgld._model.terms.activations import ACTIVATIONS
from sksgld._predict.ensemble import Ensemble
from sksgld._utils.blocks import split_blocks, total_size
from sksgld._utils.random import CheapNoise

REFERENCE = {
    "relu": torch.relu,
    "tanh": torch.tanh,
    "logistic": torch.sigmoid,
    "silu": torch.nn.functional.silu,
    "rising silu": lambda z: torch.nn.functional.silu(z.clamp_min(-1.278464542761074)),
}
SCIPY = {"gaussian": stats.norm(), "student_t": stats.t(4, scale=0.5**0.5)}
LIKELIHOODS = [Categorical.of(3, TUNING)] + [
    location_scale(family, variance, bounds)
    for family in SCIPY
    for variance, bounds in [([0.3], ()), ([0.3, 2.0], (3.0, 0.0))]
]


def setup(likelihood, activation="tanh", layers=(5, 1, 4), batch_size=None, n_rows=12):
    rng, model = np.random.default_rng(shifted(0)), make_model(likelihood, layers, activation)
    if isinstance(likelihood, Categorical):
        targets = np.eye(3)[rng.integers(3, size=n_rows)]
    else:
        targets = rng.normal(size=(n_rows, likelihood.n_targets))
    X, weights = rng.normal(size=(n_rows, 3)), rng.uniform(0.5, 2, n_rows)
    position = torch.tensor(rng.normal(size=(3, total_size(model.layers))))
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
    for number, layer in enumerate(split_blocks(leaf, model.layers)):
        values = REFERENCE[activation](values) if number else values
        values = layer[:, :, :-1] @ values + layer[:, :, -1:]
    log_likelihood = model.likelihood.log_density(values, targets.T, posterior._all_hyper) @ weights
    log_prior = -(posterior.prior_precision * leaf**2).sum(1) / 2

    def gradient(power):
        energy = -(power * log_likelihood + log_prior).sum()
        return torch.autograd.grad(energy, leaf, retain_graph=True)[0]

    tempered = torch.empty_like(position)
    torch.testing.assert_close(posterior.evaluate(position, tempered), (log_likelihood, log_prior))
    torch.testing.assert_close(tempered, gradient(posterior.power[:, 0]))
    torch.testing.assert_close(posterior.gradient(position), gradient(1))
    inputs = torch.vstack([X.T, torch.ones(len(X))])
    torch.testing.assert_close(model.outputs(position, inputs), values)


@pytest.mark.parametrize("name", SCIPY)
def test_noise_families_match_scipy(name):
    family, reference = NUMERIC_LIKELIHOODS[name].family, SCIPY[name]
    z = torch.tensor([-30, -3, -0.5, 0, 0.2, 4, 20], dtype=torch.float64)
    assert reference.std() == pytest.approx(1)
    assert_allclose(family.log_density(z), reference.logpdf(z))
    assert_allclose(family.cdf(z), reference.cdf(z))
    assert_allclose(family.ppf(np.array([1e-9, 0.3, 0.99])), reference.ppf([1e-9, 0.3, 0.99]))


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
def test_likelihoods_match_scipy(likelihood):
    model, posterior, _, _, targets, _ = setup(likelihood)
    outputs = rng_for().normal_(torch.empty(3, model.likelihood.n_outputs, 12).double())
    if isinstance(likelihood, Categorical):
        expected = special.log_softmax(outputs.numpy(), axis=1)[:, targets.argmax(1), range(12)]
    else:
        mean, raw = outputs.split(targets.shape[1], dim=1) if likelihood.bounds else (outputs, 0)
        bounds = np.resize(likelihood.bounds or 0, 3)[:, None, None]
        variance = np.array(likelihood.variance)[:, None] * np.exp(
            bounds * np.tanh(0.1 * np.asarray(raw))
        )
        z = (targets.T - mean).numpy() / variance**0.5
        expected = (SCIPY[likelihood.name].logpdf(z) - np.log(variance) / 2).sum(1)
    assert_allclose(
        model.likelihood.log_density(outputs, targets.T, posterior._all_hyper), expected
    )


def minibatch_gradients(likelihood, batch_size, count):
    """Return (batch, chain, parameter) gradients on 12 rows of unequal weights."""
    _, posterior, position, *_ = setup(likelihood, layers=(3,), batch_size=batch_size)
    found = []
    for _ in range(count):
        posterior.next_batch()
        found.append(posterior.gradient(position).clone())
    return torch.stack(found)


def test_minibatch_errors_have_mean_zero_and_no_link_between_steps_or_chains():
    errors = minibatch_gradients(LIKELIHOODS[1], 6, 3000) - minibatch_gradients(
        LIKELIHOODS[1], 12, 1
    )
    biases = errors[..., -1]
    assert largest_z(errors, 0) < 5
    assert largest_z(biases[1:] * biases[:-1], 0) < 5
    assert largest_z(biases * biases.roll(1, 1), 0) < 5


@pytest.mark.parametrize("likelihood", LIKELIHOODS[:3])
def test_the_friction_is_half_the_second_moment_of_the_rows_gradients(likelihood):
    _, posterior, position, *_ = setup(likelihood, batch_size=5)
    move = 1e-7 * rng_for().normal_(torch.empty_like(position))
    posterior.next_batch()
    friction = posterior.gradient(position, move).clone() - posterior.gradient(position)
    weights, expected = posterior._batches.current.weights, 0
    for only in weights * torch.eye(5)[:, None, None]:
        weights.copy_(only)
        row = posterior.gradient(position) - posterior.prior_precision * position
        expected += row * (row * move).sum(1, keepdim=True) / 2
    assert_allclose(friction, expected, rtol=1e-3, atol=1e-4 * expected.abs().max())


def test_a_full_batch_has_no_error_and_gets_no_friction():
    _, posterior, position, *_ = setup(LIKELIHOODS[1])
    assert torch.equal(posterior.gradient(position, position).clone(), posterior.gradient(position))


def test_cheap_noise_has_the_first_three_moments_of_a_normal():
    noise = torch.empty(1000, 1001, dtype=torch.float64)
    CheapNoise(noise, rng_for())(noise)
    assert_allclose([noise.mean(), noise.var(), (noise**3).mean()], [0, 1, 0], atol=0.006)
    assert noise.min() == pytest.approx(-noise.max())


@pytest.mark.parametrize("module", [None, Projected])
def test_the_gradient_reaches_each_chains_own_embeddings(module):
    rng, likelihood = np.random.default_rng(shifted(0)), LIKELIHOODS[0]
    plain = make_model(likelihood, () if module else (5, 4), "silu", 6, scale=3.0, module=module)
    model = with_levels(plain, (2, 4), (3, 7))
    codes, x = np.column_stack([rng.integers(n, size=12) for n in (4, 7)]), rng.normal(size=(12, 1))
    targets, X = np.eye(3)[rng.integers(3, size=12)], np.hstack([x, codes.repeat([2, 3], axis=1)])
    position = torch.tensor(rng.normal(size=(3, model.size)))
    leaf = position.clone().requires_grad_()
    weights, first, second = leaf.split([plain.size, 2 * 5, 3 * 8], dim=1)
    looked_up = first.view(3, 2, 5)[..., codes[:, 0]], second.view(3, 3, 8)[..., codes[:, 1]]
    inputs = torch.cat([torch.tensor(x.T).expand(3, 1, 12), *looked_up, torch.ones(3, 1, 12)], 1)
    if not module:
        values = inputs[:, :-1]
        for number, layer in enumerate(split_blocks(weights, plain.shapes)):
            values = REFERENCE["silu"](values) if number else values
            values = layer[:, :, :-1] @ values + layer[:, :, -1:]
    else:
        values = plain.outputs(weights, inputs)
    energy = ((weights / 3) ** 2).sum() / 2 + (first**2).sum() / 2 + (second**2).sum() / 2
    energy = energy - likelihood.log_density(values, torch.tensor(targets.T), {}).sum()
    gradient = make_posterior(model, X, targets, position).gradient(position)
    torch.testing.assert_close(gradient, torch.autograd.grad(energy, leaf)[0])
    ensemble = Ensemble(model, {"position": position[None].numpy()})
    np.testing.assert_allclose(ensemble.outputs(np.c_[X, np.ones(12)]), values.detach())


def test_the_floor_of_a_rare_level_is_its_expected_squared_gradient_and_its_wait():
    rng, likelihood = np.random.default_rng(shifted(0)), location_scale("gaussian", [1.0], ())
    model = with_levels(make_model(likelihood, (), "silu", 2, scale=1.0), (2, 500))
    X, y = (np.arange(1000) // 2)[:, None].repeat(2, axis=1), rng.choice([-1.0, 1.0], 1000)
    position = torch.zeros(1, model.size, dtype=torch.float64)
    position[0, :2] = torch.tensor([1.0, 3.0])
    posterior, squares = make_posterior(model, X, y, position, batch_size=10), 0
    for _ in range(100):
        posterior.next_batch()
        squares += posterior.gradient(position)[0, 3:].view(2, 501)[:, :500].square().mean(1) / 100
    posterior.refresh(position)
    floor = posterior.gradient_floor[0, 3:].view(2, 501)
    assert_allclose(floor[:, :500], (1 + squares[:, None] + 49).expand(2, 500), rtol=0.05)
    assert_allclose(floor[:, 500], 1)
