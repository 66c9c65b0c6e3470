"""Each sampler against a known law, and each such test against the bug that it is for."""

import math

import numpy as np
import pytest
import torch
from helpers import (
    TUNING,
    Z_LIMIT,
    advance,
    largest_z,
    location_scale,
    make_model,
    make_posterior,
    rng_for,
    shifted,
)
from scipy import special

from sksgld._model.likelihoods.base import Batch
from sksgld._model.model import Model
from sksgld._model.priors import Precisions
from sksgld._model.terms.input_layer import InputPrecisions
from sksgld._model.terms.network import MLP
from sksgld._sampling.loop import LoopOptions, drive
from sksgld._sampling.plan import StepPlan
from sksgld._table.inputs import PLAIN
from sksgld.samplers import SGHMC, SGLD, Langevin, ParallelTempering, RandomWalk, _tempering
from sksgld.samplers._base import Phase
from sksgld.samplers._langevin import LangevinStepper
from sksgld.samplers._metropolis import accept
from sksgld.samplers._schedules import SCHEDULES

N_CHAINS = 8000


class Toy:
    """A target of likelihood `log_likelihood`, and a normal prior of the given precision."""

    n_rows, tuning, longest_stretch, last_gradient = 1000, TUNING, 1, None

    def __init__(self, log_likelihood, position, precision):
        self.unrotated = set()
        self.log_likelihood, self.hyper, self.shapes = log_likelihood, {}, [(1, position.shape[1])]
        self.power, self.fixed = position.new_ones(len(position), 1), {}
        self.prior_precision = self.gradient_floor = torch.full_like(position, precision)

    def next_batch(self):
        pass

    reload = next_batch

    def refresh(self, position, burn_in_done=1.0):
        return torch.zeros(len(position), dtype=torch.bool)

    def draw(self, position):
        return {"position": position}

    def gradient(self, position, move=None):
        self.evaluate(position, result := torch.empty_like(position))
        return result

    def evaluate(self, position, gradient=None):
        leaf = position.clone().requires_grad_()
        values = self.log_likelihood(leaf)
        if gradient is not None:
            (slope,) = torch.autograd.grad(values.sum(), leaf)
            gradient.copy_(self.prior_precision * position - self.power * slope)
        return values.detach(), -(self.prior_precision * position**2).sum(1) / 2


def invariance_z(sampler, step_size):
    """Start at exact draws of a correlated posterior, take ten large steps, test the moments."""
    rng, curvature = rng_for(), torch.tensor([[4.0, 3, 0], [3, 4, 1], [0, 1, 2]]).double()
    center, replicas = torch.tensor([1.0, -1, 0.5]).double(), sampler._replicas
    start = torch.zeros(N_CHAINS * replicas, 3, dtype=torch.float64)
    target = Toy(lambda x: -((x - center) @ curvature * (x - center)).sum(1) / 2, start, 0.5)
    stepper = sampler._stepper(sampler, target, start.clone(), rng, step_size)
    precision = target.power[:, :, None] * curvature + 0.5 * torch.eye(3)
    mean = torch.linalg.solve(precision, (target.power * (curvature @ center))[:, :, None])
    root, white = torch.linalg.cholesky(precision).mT, rng.normal_(start)[:, :, None]
    stepper.position.copy_((mean + torch.linalg.solve(root, white))[:, :, 0])
    if sampler.get_params().get("preconditioned") is True or "momentum" in stepper.state:
        # Any fixed metric must leave the posterior invariant.
        basis = torch.linalg.qr(rng.normal_(torch.empty(3, 3).double())).Q
        stepper.state["basis_0"].copy_(basis)
        stepper.state["scale"].copy_(torch.tensor([0.5, 1.0, 0.7]))
        stepper.state["mean_square"].copy_(torch.tensor([3.0, 0.5, 1.5]))
    if "momentum" in stepper.state:
        rng.normal_(stepper.state["momentum"])
    stepper.reload()
    advance(stepper, 10)
    end = (root @ (stepper.position[:, :, None] - mean))[::replicas, :, 0]
    assert (end - white[::replicas, :, 0]).square().mean() > 0.3, "the chains hardly moved"
    products = (end[:, :, None] * end[:, None]).flatten(1)
    return max(largest_z(end, 0), largest_z(products, np.eye(3).ravel()))


@pytest.mark.parametrize(
    ("sampler", "step_size"),
    [
        (Langevin(), 0.2),
        (Langevin(preconditioned=True), 0.3),
        (Langevin(langevin_probability=0.5), 0.2),
        (Langevin(proposal_std=0.8), 0.1),
        (RandomWalk(), 0.2),
        (SGHMC(friction=0.5), 0.15),
        (ParallelTempering(n_temperatures=3, max_temperature=10), 0.2),
        (ParallelTempering("random_walk", n_temperatures=3, max_temperature=10), 0.2),
    ],
    ids=repr,
)
def test_large_steps_leave_the_posterior_invariant(sampler, step_size):
    assert invariance_z(sampler, step_size) < Z_LIMIT


def test_invariance_fails_with_no_hastings_term(monkeypatch):
    monkeypatch.setattr(LangevinStepper, "log_proposal_ratio", lambda self: 0.0)
    assert invariance_z(Langevin(), 0.2) > Z_LIMIT


def test_invariance_fails_with_a_stale_reverse_gradient(monkeypatch):
    whiten = LangevinStepper._whiten
    monkeypatch.setattr(LangevinStepper, "_whiten", lambda self, _: whiten(self, self.gradient))
    assert invariance_z(Langevin(), 0.2) > Z_LIMIT


def test_invariance_fails_with_half_the_momentum_noise(monkeypatch):
    monkeypatch.setattr("sksgld.samplers._sghmc.CheapNoise", halved_noise)
    assert invariance_z(SGHMC(friction=0.5), 0.15) > Z_LIMIT


def test_invariance_fails_with_a_flipped_swap_sign(monkeypatch):
    ratio = _tempering.log_swap_ratio
    monkeypatch.setattr(_tempering, "log_swap_ratio", lambda *args: -ratio(*args))
    assert invariance_z(ParallelTempering(n_temperatures=3, max_temperature=10), 0.2) > Z_LIMIT


def halved_noise(like, rng):
    return lambda out: rng.normal_(out).mul_(math.sqrt(0.5))


def sgld_bias_z(preconditioned):
    precision, step_size = 4.0, 0.25
    position = torch.zeros(N_CHAINS, 2, dtype=torch.float64)
    sampler, target = (
        SGLD(preconditioned=preconditioned),
        Toy(lambda x: 0 * x.sum(1), position, 4.0),
    )
    stepper = sampler._stepper(sampler, target, position, rng_for(), step_size)
    scale = 0.5 if preconditioned else 1.0
    stepper.state["scale"].fill_(scale)
    advance(stepper, 40)
    variance = 1 / (precision * (1 - step_size * scale**2 * precision / 2))
    return largest_z(position**2, variance)


@pytest.mark.parametrize("preconditioned", [False, True])
def test_sgld_has_its_known_bias(preconditioned):
    assert sgld_bias_z(preconditioned) < Z_LIMIT


def test_the_bias_test_fails_with_half_the_noise(monkeypatch):
    monkeypatch.setattr("sksgld.samplers._sgld.CheapNoise", halved_noise)
    assert sgld_bias_z(True) > Z_LIMIT


def test_plain_sgld_is_exactly_the_textbook_update():
    position, sampler = torch.ones(2, 3, dtype=torch.float64), SGLD(preconditioned=False)
    target = Toy(lambda x: -(x**4).sum(1), position, 2.0)
    stepper = sampler._stepper(sampler, target, position, rng := rng_for(), 0.02)
    stepper.prepare(Phase(0, 0, multiplier=0.5))
    twin = torch.Generator().set_state(rng.generator.get_state())
    stepper.step()
    noise = torch.empty_like(position).normal_(generator=twin)
    torch.testing.assert_close(position, 1 - 0.01 * 6 + math.sqrt(0.02) * noise)


def test_a_nan_ratio_is_a_rejection():
    ratios = torch.tensor([math.nan, -math.inf, 0.0, math.inf])
    assert accept(ratios, rng_for()).tolist() == [False, False, True, True]


class GewekeNetwork(MLP):
    def precisions(self):
        return [
            InputPrecisions("input_precision", 0, slice(-1), (1,), 3, 1.0, groups=[PLAIN] * 2),
            Precisions("layer_precision", 1, slice(-1), (1, 2), 3, 1.0),
        ]


def geweke_z(sampler, step_size, family, shape_error=0.0):
    """Alternate y | parameters with parameters | y on a tiny MLP: the prior must be kept."""
    rng, numpy_rng, n = rng_for(), np.random.default_rng(shifted(0)), 4000
    likelihood = location_scale(family, [1.0], (2.0,), prior=(3.0 + shape_error, [2.0]))
    (network,), noise = make_model(likelihood, (2,), "tanh", n_inputs=2).terms, likelihood.family
    X, position = numpy_rng.normal(size=(4, 2)), torch.zeros(n, 12, dtype=torch.float64)
    model = Model(2, (GewekeNetwork(**vars(network)),), likelihood)
    target = make_posterior(model, X, np.zeros(4), position, rng=rng)
    rates = numpy_rng.exponential(3, (n, 1, 1))
    target.hyper["input_precision"][:] = torch.tensor(numpy_rng.gamma(3, size=(n, 1, 2)) / rates)
    target.hyper["layer_precision"][:] = torch.tensor(numpy_rng.gamma(3, 1 / 3, (n, 1, 1)))
    target.hyper["inverse_noise"][:] = torch.tensor(numpy_rng.gamma(3, 1 / 2, (n, 1, 1))).sqrt()
    target.reload()
    start = rng.normal_(position).div_(target.prior_precision.sqrt()).clone()
    stepper = sampler._stepper(sampler, target, position, rng, step_size)
    inputs, _, weights, _ = target._batches.current

    def predictive():
        return likelihood.parameters(model.outputs(position, inputs), target._all_hyper)

    for _ in range(15):
        mean, inverse = predictive()
        y = mean + torch.tensor(noise.ppf(numpy_rng.random(mean.shape))) / inverse
        target._batches.current = target._batches._all_rows = Batch(inputs, y, weights)
        stepper.reload()
        advance(stepper, 4)
        target.refresh(position)
    assert (position - start).square().median() > 0.05, "the chains hardly moved"
    mean, inverse = predictive()
    hyper, digamma = target.hyper, special.digamma(3)
    return max(
        largest_z(position**2 * target.prior_precision, 1),
        largest_z(2 * hyper["inverse_noise"].log(), digamma - math.log(2)),
        largest_z(hyper["layer_precision"].log(), digamma - math.log(3)),
        largest_z(hyper["input_precision"].log(), digamma - math.log(3) + np.euler_gamma),
        largest_z((noise.cdf((y - mean) * inverse) - 0.5) ** 2, 1 / 12),
    )


@pytest.mark.parametrize("family", ["gaussian", "student_t"])
@pytest.mark.parametrize(("sampler", "step_size"), [(Langevin(), 0.05), (RandomWalk(), 0.02)])
def test_geweke(sampler, step_size, family):
    assert geweke_z(sampler, step_size, family) < Z_LIMIT


def test_geweke_fails_with_no_jacobian():
    # Dropping the Jacobian of log τ² multiplies the density by 1 / τ²: the shape is off by one.
    assert geweke_z(Langevin(), 0.05, "gaussian", shape_error=1.0) > Z_LIMIT


def share_in_minor_mode(sampler):
    def log_likelihood(x):
        modes = [math.log(w) - (x[:, 0] - m) ** 2 / (2 * 0.3**2) for w, m in [(0.3, -6), (0.7, 6)]]
        return torch.logaddexp(*modes)

    position = torch.full((32 * sampler._replicas, 1), -6.0, dtype=torch.float64)
    stepper = sampler._stepper(
        sampler, Toy(log_likelihood, position, 0.01), position, rng_for(), None
    )
    run = drive(sampler, stepper, LoopOptions(StepPlan(2000, 1000, 2), SCHEDULES["constant"]))
    return (run.draws["position"] < 0).mean(), run


@pytest.mark.parametrize("sampler", [Langevin(), RandomWalk()], ids=repr)
def test_tempering_finds_the_weights_of_separated_modes(sampler):
    assert share_in_minor_mode(sampler)[0] > 0.9
    share, run = share_in_minor_mode(ParallelTempering(sampler, n_temperatures=6))
    assert share == pytest.approx(0.3, abs=0.05)
    assert run.draws["position"].shape == (32, 500, 1)
    assert np.ptp(run.rates["swap_rate"].mean(0)) < 0.05, "the ladder was not tuned"


def test_schedules():
    values = {name: np.array([f(t, 400) for t in range(400)]) for name, f in SCHEDULES.items()}
    assert all(v[0] == 1 and v.min() > 0 for v in values.values())
    assert (values["constant"] == 1).all()
    assert (np.diff(values["polynomial"]) < 0).all()
    assert values["cosine"][200] == pytest.approx(0.505)
    np.testing.assert_allclose(values["cyclical"], np.tile(values["cosine"][::4], 4))
