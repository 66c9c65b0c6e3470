"""Each kernel against its twin in torch, on odd shapes.

`test_backends.py` runs this file again for a generic processor, with bounds checks.
"""

import os
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch
from helpers import (
    EVERY_ROW,
    TUNING,
    assert_close,
    censor,
    gain_model,
    largest_z,
    learned,
    location_scale,
    make_model,
    normals,
    observed,
    posteriors,
    rng_for,
    shifted,
    with_levels,
)
from numpy.testing import assert_allclose, assert_array_equal, assert_array_max_ulp

from sksgld._kernels.draws import evaluate
from sksgld._kernels.random import draw_rows
from sksgld._model.fused import floats, layers_of
from sksgld._model.likelihoods.categorical import Categorical
from sksgld._model.likelihoods.flexible.ties import with_warp
from sksgld._predict.ensemble import Ensemble, Outputs
from sksgld._predict.fused.ensemble import _KNOWN, FusedEnsemble
from sksgld._sampling.fused import stepper_type
from sksgld._utils.blocks import total_size
from sksgld.samplers import SGHMC, SGLD
from sksgld.samplers._base import Phase

NORMAL = np.random.default_rng(shifted(0)).normal(size=(600, 2))
TARGETS = {
    "line": NORMAL[:, :1],
    "positive": np.exp(NORMAL[:, :1]),
    "far from zero": 1e6 + NORMAL[:, :1],
    "zeros": np.maximum(NORMAL[:, :1] - 1, 0),
    "caps": NORMAL[:, :1].clip(-1, 1),
    "binary": 1.0 * (NORMAL[:, :1] > 0),
    "half stars": np.round(2 * NORMAL[:, :1].clip(-1, 1)) / 2,
    "counts": np.floor(np.exp(1 + NORMAL[:, :1])),
    "cents": np.round(30 * NORMAL[:, :1], 2),
    "rounded and exact": np.c_[np.round(30 * NORMAL[:, 0]), NORMAL[:, 1]],
}
#: The unit of the warp, for those on a log scale.
UNITS = {"amounts": 0.1, "costs": 1.0, "wide counts": 2.0, "gains and losses": 1.0}
TARGETS |= {
    "amounts": np.exp(2 * NORMAL[:, :1]),
    "costs": np.exp(NORMAL[:, :1]) * (NORMAL[:, 1:] > 0),
    "wide counts": np.floor(np.exp(1 + 1.5 * NORMAL[:, :1])),
    "gains and losses": np.sinh(2 * NORMAL[:, :1]),
}


def flexible(name):
    def choose_scale(support, _, rows, target, *__):
        return with_warp(support, rows.values[:, target], UNITS.get(name, np.inf))

    with mock.patch("sksgld._model.likelihoods.flexible.reading.choose_scale", choose_scale):
        return learned("flexible", TARGETS[name], pilot=True)


COUNTS = np.floor(np.exp(NORMAL))
LIKELIHOODS = {name: (flexible(name), y) for name, y in TARGETS.items()} | {
    "constant noise": (location_scale("gaussian", [1], ()), NORMAL[:, :1]),
    "gaussian": (location_scale("gaussian", [1, 2], (3, 0)), NORMAL),
    "student_t": (location_scale("student_t", [1], (3, 1)), NORMAL[:, :1]),
    "negative_binomial": (learned("negative_binomial", COUNTS), COUNTS),
    "poisson": (learned("poisson", COUNTS), COUNTS),
    "censored": (learned("flexible", censor(NORMAL)), censor(NORMAL)),
    "censored gaussian": (location_scale("gaussian", [1], ()), censor(NORMAL)),
    "censored student_t": (location_scale("student_t", [1], (3, 1)), censor(NORMAL)),
    "2 classes": (Categorical.of(2, TUNING), 1.0 * (NORMAL[:, :1] > 0)),
    "19 classes": (Categorical.of(19, TUNING), np.arange(600.0)[:, None] % 19),
}
SHAPES = [((), 1), ((1,), 7), ((5, 2), 17), ((17, 33), 100), ((50, 3, 25), 273), ((130, 9), 600)]


def problem(name, hidden=(9, 5), n_rows=37, activation="silu", embedded=False, gains=False):
    likelihood, y = LIKELIHOODS[name]
    model = (gain_model if gains else make_model)(likelihood, hidden, activation)
    rng = np.random.default_rng(shifted(1))
    inputs = np.c_[rng.normal(size=(n_rows, 3)), np.ones(n_rows)]
    if embedded:
        model = with_levels(model, (2, 5))
        inputs[:, 1:3] = rng.integers(6, size=(n_rows, 1))
    position = rng.normal(size=(3, total_size(model.sampled_shapes))) / np.sqrt(
        max(hidden, default=1)
    )
    targets = likelihood.encode(observed(y, exposure=np.linspace(0.1, 2, len(y))[::-1]))
    table = np.c_[inputs, targets[:n_rows], rng.uniform(0.5, 2, n_rows)]
    return model, table.astype(np.float32), torch.tensor(position, dtype=torch.float32)


@pytest.mark.parametrize(("hidden", "n_rows"), SHAPES)
@pytest.mark.parametrize("activation", ["silu", "relu", "tanh", "logistic"])
@pytest.mark.parametrize("embedded", [False, True])
def test_the_networks_gradient(hidden, n_rows, activation, embedded):
    model, table, position = problem("gaussian", hidden, n_rows, activation, embedded)
    fused, twin = posteriors(model, table, position)
    assert_close(fused.gradient(position), twin.gradient(position.double()))
    if embedded:
        assert_close(
            fused._squared_input_gradients(len(model.terms) - 1),
            twin._squared_input_gradients(len(model.terms) - 1),
        )


@pytest.mark.parametrize(("hidden", "n_rows"), SHAPES[1:])
@pytest.mark.parametrize("embedded", [False, True])
def test_the_gradient_and_a_refresh_under_gains(hidden, n_rows, embedded):
    model, table, position = problem("gaussian", hidden, n_rows, embedded=embedded, gains=True)
    n_effects = len(model.gains.spreading)
    position[:, -n_effects:] *= np.sqrt(max(hidden))
    fused, twin = posteriors(model, table, position, dtype=torch.float32)
    found, expected = fused.gradient(position), twin.gradient(position)
    assert_close(found, expected, 1e-3)
    assert_close(found[:, -n_effects:], expected[:, -n_effects:], 1e-3)
    fused.refresh(position), twin.refresh(position)
    assert_close(fused.hyper["inverse_noise"], twin.hyper["inverse_noise"], 2e-3)


@pytest.mark.parametrize("name", LIKELIHOODS)
@pytest.mark.parametrize("inverse_noise", [0.05, 1, 4])
def test_the_likelihoods_gradients_on_minibatches(name, inverse_noise):
    model, table, position = problem(name, n_rows=90)
    fused, twin = posteriors(model, table, position, batch_size=29)
    for target in (fused, twin):
        target.hyper.get("inverse_noise", torch.ones(1)).fill_(inverse_noise)
        target.hyper.get("log_size", torch.ones(1)).fill_(np.log(inverse_noise))
        target.hyper.get("shape_freedom", torch.ones(3))[0] = 0.3
        target.next_batch()
    assert_close(fused.gradient(position), twin.gradient(position.double()), 1e-3)


@pytest.mark.parametrize("name", LIKELIHOODS)
@pytest.mark.parametrize("extras", [False, True])
def test_the_friction_on_minibatches(name, extras):
    """The chains' moves differ in size, so that the limits bind for few rows and for most."""
    model, table, position = problem(name, n_rows=90, embedded=extras, gains=extras)
    fused, twin = posteriors(model, table, position, batch_size=29)
    move = rng_for(2).normal_(torch.empty_like(position)) * torch.tensor([[0.003], [0.03], [0.3]])
    fused.next_batch(), twin.next_batch()
    plain = twin.gradient(position.double()).clone()
    expected = twin.gradient(position.double(), move.double()) - plain
    assert_close(fused.gradient(position, move) - plain, expected, 1e-2)


@pytest.mark.parametrize("name", ["line", "zeros", "2 classes"])
def test_the_friction_on_picked_rows_has_the_mean_of_that_on_all(name):
    model, table, position = problem(name, n_rows=600)
    move = 0.01 * rng_for(2).normal_(torch.empty_like(position))
    picked, every = (
        posteriors(model, table, position, 300, tuning=t)[0] for t in (TUNING, EVERY_ROW)
    )
    powers = []
    for _ in range(300):
        picked.next_batch(), every.next_batch()
        plain = every.gradient(position).clone()
        powers.append(
            [((t.gradient(position, move) - plain) * move).sum(1) for t in (picked, every)]
        )
    found, expected = np.array(powers).transpose(1, 0, 2)
    assert (np.abs(found - expected) > 1e-3 * expected).mean() > 0.5, "every row was picked"
    assert_allclose(found.mean(0), expected.mean(0), rtol=0.03)


@pytest.mark.parametrize("batch_size", [300, 599, 2500])
def test_a_batch_in_parts_with_repeated_rows(batch_size):
    model, table, position = problem("line", n_rows=600, embedded=True, gains=True)
    table = np.tile(table, (1 + batch_size // 600, 1))
    fused, twin = posteriors(model, table, position, batch_size)
    move = 0.01 * rng_for(2).normal_(torch.empty_like(position))
    fused.next_batch(), twin.next_batch()
    assert_close(
        fused.gradient(position, move), twin.gradient(position.double(), move.double()), 1e-3
    )
    assert_close(
        fused._squared_input_gradients(len(model.terms) - 1),
        twin._squared_input_gradients(len(model.terms) - 1),
        1e-3,
    )


def test_rows_are_drawn_evenly_and_independently():
    keys = np.random.default_rng(shifted(0)).integers(2**64, size=2, dtype=np.uint64)
    rows, later = np.empty((2, 5000, 2, 3), dtype=np.int64)
    draw_rows(keys, 0, 7, rows), draw_rows(keys, 1, 7, later)
    assert_array_equal(rows[1:], later[:-1])
    assert largest_z(rows.reshape(-1, 1) == np.arange(7), 1 / 7) < 5
    scores = (rows.reshape(-1, 12) - 3) / 2  # Over batches, chains and neighbouring rows.
    first, second = np.triu_indices(12, 1)
    assert largest_z(scores[:, first] * scores[:, second], 0) < 5


@pytest.mark.parametrize("name", LIKELIHOODS)
@pytest.mark.parametrize("batch_size", [None, 29])
def test_a_refresh(name, batch_size):
    """With the same random numbers, the steps for the noise and the prior come out the same."""
    model, table, position = problem(name, n_rows=90)
    fused, twin = posteriors(model, table, position, batch_size, torch.float32)
    for burn_in_done in (0.1, 0.5, 1, 1, 1):
        fused.next_batch(), twin.next_batch()
        assert_array_equal(*(target.refresh(position, burn_in_done) for target in (fused, twin)))
    for key, expected in twin.hyper.items():
        assert_close(fused.hyper[key], expected, 2e-3)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("activation", ["silu", "relu", "tanh", "logistic"])
@pytest.mark.parametrize("name", ["line", "counts", "gaussian", "2 classes"])
def test_a_lost_chain_is_seen_and_harms_no_other(name, activation, value):
    model, table, position = problem(name, activation=activation)
    fused, _ = posteriors(model, table, position)
    before = fused.gradient(position).clone()
    position[1, 0] = value
    assert not fused.gradient(position)[1].isfinite().all()
    assert_array_equal(fused.gradient(position)[::2], before[::2])


@pytest.mark.parametrize(("hidden", "n_rows"), SHAPES)
@pytest.mark.parametrize("sampler", [SGHMC(), SGLD(), SGLD(preconditioned=False)], ids=repr)
@pytest.mark.parametrize("step_size", [None, 1e-5])
def test_a_stretch_of_steps(hidden, n_rows, sampler, step_size):
    """From any metric and with the same noise, every part of the state comes out the same."""
    model, table, position = problem("constant noise", hidden, n_rows, embedded=len(hidden) == 2)
    targets = posteriors(model, table, position, -(-n_rows // 2), torch.float32)
    fused, twin = (
        kind(sampler, target, position.clone(), rng_for(), step_size)
        for kind, target in zip((stepper_type(sampler), sampler._stepper), targets, strict=True)
    )
    rng = rng_for(2)
    for key, tensor in twin.state.items():
        if key.startswith("basis"):
            tensor.copy_(torch.linalg.qr(rng.normal_(tensor)).Q)
        elif key in ("momentum", "mean_square", "scale") or key.startswith("covariance"):
            rng.uniform_(tensor).add_(0.1)
        fused.state[key].copy_(tensor)
    phases = [Phase(step, step / 100, 1 / (1 + step % 3), 100) for step in range(76, 92)]
    noise = rng.normal_(torch.empty(len(phases), *position.shape))
    fused._given_noise, left = lambda _: noise.numpy(), iter(noise)
    twin._fill = lambda _: next(left)
    for stepper in (fused, twin):
        getattr(stepper, "_search_rate", torch.ones(1)).fill_(0.02)
        stepper.reload()
    assert fused.stretch(76, 16) == 16
    fused.advance(phases)
    for phase in phases:
        twin.advance([phase])
    assert_close(fused.position - position, twin.position - position, 1e-2)
    for key in twin.state.keys() - {"scale"}:
        assert_close(fused.state[key], twin.state[key], 1e-2)


@pytest.mark.parametrize("burn_in_steps", [1000, 10])
def test_steps_across_changes_of_bases(burn_in_steps):
    tuning = replace(EVERY_ROW, rebase_interval=7)
    model, table, position = problem("constant noise", (5, 4), 40, gains=True)
    targets = posteriors(model, table, position, 20, torch.float32, tuning)
    fused, twin = (
        kind(SGHMC(), target, position.clone(), rng_for(), 1e-4)
        for kind, target in zip((stepper_type(SGHMC()), SGHMC._stepper), targets, strict=True)
    )
    rng = rng_for(2)
    for key, tensor in twin.state.items():
        if key.startswith("covariance"):  # Eigenvalues far apart, and far above what is added.
            axes = torch.linalg.qr(rng.normal_(tensor)).Q
            tensor.copy_(1e9 * axes * torch.arange(1, len(axes[0]) + 1) @ axes.mT)
        elif key in ("momentum", "mean_square"):
            rng.uniform_(tensor).add_(0.1)
        fused.state[key].copy_(tensor)
    fused._given_noise = lambda count: np.zeros((count, *position.shape), dtype=np.float32)
    twin._fill = torch.zeros_like
    phases = [Phase(step, step / burn_in_steps, 1.0, burn_in_steps) for step in range(101, 119)]
    for phase in phases:
        twin.advance([phase])
    while phases:
        count = fused.stretch(phases[0].step, len(phases))
        fused.advance(phases[:count])
        del phases[:count]
    assert (twin.state["basis_0"].abs() - torch.eye(6)).abs().max() > 0.5, "no basis changed"
    assert_close(fused.position - position, twin.position - position, 1e-2)
    for key in twin.state.keys() - {"scale"}:
        assert_close(fused.state[key], twin.state[key], 1e-2)


@pytest.mark.parametrize("spectrum", ["falling", "rank one", "graded", "zero", "lost"])
def test_the_bases_stay_orthonormal_and_find_the_greatest_eigenvector(spectrum, backend):
    model, table, position = problem("constant noise", (70, 5), 4)
    tuning = replace(TUNING, rebase_interval=1)
    fused, twin = posteriors(model, table, position, dtype=torch.float32, tuning=tuning)
    kind, target = (stepper_type(SGHMC()), fused) if backend == "fused" else (SGHMC._stepper, twin)
    stepper = kind(SGHMC(), target, position, rng_for(), 1e-9)
    factor = rng_for(2).normal_(torch.empty(3, 70, 70))
    factor *= {
        "falling": 0.5 ** torch.arange(70),
        "rank one": torch.arange(70) == 0,
        "graded": torch.logspace(6, -12, 70)[:, None],
        "zero": 0,
        "lost": np.nan,
    }[spectrum]
    covariance, basis = factor @ factor.mT, stepper.state["basis_0"]
    stepper.state["covariance_0"].copy_(covariance)
    for step in range(102, 152, 5):  # No gradient is observed at these.
        stepper.advance([Phase(step, 2)])
        assert_allclose(basis.mT @ basis, torch.eye(70).expand_as(basis), atol=1e-5)
    if spectrum not in ("zero", "lost"):
        found = (basis.mT @ covariance @ basis).diagonal(dim1=1, dim2=2).amax(1)
        assert_allclose(found, torch.linalg.eigvalsh(covariance.double())[:, -1], rtol=0.1)


def test_the_noise_is_white_and_does_not_depend_on_the_stretches():
    model, table, position = problem("constant noise", (100, 100), 1)
    table[:, -1] = 0

    def moves(lengths):
        target, _ = posteriors(model, table, position)
        target.prior_precision.zero_()
        stepper, found = stepper_type(SGLD())(SGLD(), target, 0 * position, rng_for(), 0.5), []
        for steps in np.split(np.arange(101, 105), np.cumsum(lengths)[:-1]):
            stepper.advance([Phase(step, 2) for step in steps.tolist()])
            found.append(stepper.position.numpy().copy())
        return np.array(found)

    assert_array_equal(moves([3, 1])[-1], moves([1] * 4)[-1])
    noise = np.diff(moves([1] * 4), axis=0, prepend=0).reshape(12, -1)
    noise = np.r_[noise[:, 1:], noise[:, :-1]].T  # Over steps, chains and neighbouring weights.
    products = (noise[:, :, None] * noise[:, None]).reshape(len(noise), -1)
    assert max(largest_z(noise, 0), largest_z(products, np.eye(24).ravel())) < 5.5


def mixtures(ensemble, inputs):
    return ensemble.mixtures(ensemble.evaluate(inputs))


def ensembles(name, *args, noise=1.0, **settings):
    model, table, position = problem(name, *args, **settings)
    target, _ = posteriors(model, table, position)
    target.hyper.get("inverse_noise", torch.ones(1)).div_(noise)
    draws = {"position": position, "imputation": torch.ones(3, 4).cumsum(0)} | target._all_hyper
    draws = {key: tensor[None].numpy() for key, tensor in draws.items()}
    return FusedEnsemble(model, draws), Ensemble(model, draws), table[:, :4].astype(np.float64)


@pytest.mark.parametrize(("hidden", "n_rows"), SHAPES)
@pytest.mark.parametrize("embedded", [False, True])
def test_the_outputs(hidden, n_rows, embedded):
    fused, twin, inputs = ensembles("19 classes", hidden, n_rows, embedded=embedded)
    missingness = np.random.default_rng(shifted(0)).integers(2, size=inputs.shape) * [1.0, 1, 1, 0]
    for unknown in (None, missingness):
        assert_close(fused.outputs(inputs, unknown), twin.outputs(inputs, unknown))
    for few in (np.s_[-1:], np.s_[:3]):
        assert_array_equal(
            fused.outputs(inputs[few], missingness[few]),
            fused.outputs(inputs, missingness)[..., few],
        )


@pytest.mark.parametrize("size", [1e20, 1e60])
@pytest.mark.parametrize("n_rows", [1, 37])
def test_outputs_beyond_float32_come_from_numpy(size, n_rows):
    fused, twin, inputs = ensembles("line", n_rows=n_rows)
    assert_array_equal(fused.outputs(size * inputs), twin.outputs(size * inputs))


@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.parametrize("noise", [1e-3, 0.03, 0.2, 1, 5])
def test_the_moments_and_the_crps(name, noise):
    fused, twin, inputs = ensembles(name, n_rows=19, noise=noise)
    pairs = zip(mixtures(fused, inputs), mixtures(twin, inputs), strict=True)
    for (found, expected), y, unit in zip(
        pairs, TARGETS[name].T, LIKELIHOODS[name][0].scale, strict=True
    ):
        means, variances = zip(found.component_moments(), expected.component_moments(), strict=True)
        rounding = 3e-6 * (name in UNITS)  # On a log scale, a mean may be thousands of units.
        assert_allclose(*means, rtol=rounding, atol=unit * 2e-4)
        assert_allclose(*variances, rtol=5e-3, atol=(unit * noise) ** 2 * 1e-5)
        for values in (y[:19, None], np.full((19, 1), -1e3 * unit)):
            assert_allclose(found.crps(values), expected.crps(values), rtol=1e-3, atol=unit * 2e-4)
    alone = mixtures(fused, inputs[-1:])[-1].component_moments()
    assert_array_equal(alone, np.array(found.component_moments())[:, -1:])


@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.parametrize("noise", [1e-3, 0.2, 5])
def test_the_quantiles(name, noise):
    """Each lies between the exact quantiles of two levels close by, but for float32's f."""
    fused, twin, inputs = ensembles(name, n_rows=19, noise=noise)
    levels = np.array([0, 1e-12, 1e-8, 0.05, 0.5, 0.9, 1 - 1e-6, 1])
    margins = 1e-4 * np.minimum(levels, 1 - levels)
    pairs = zip(mixtures(fused, inputs), mixtures(twin, inputs), strict=True)
    for (found, expected), unit in zip(pairs, LIKELIHOODS[name][0].scale, strict=True):
        quantiles, low, high = (
            found.ppf(levels),
            *(expected.ppf(levels + s * margins) for s in (-1, 1)),
        )
        assert_allclose(
            quantiles, quantiles.clip(low, high), rtol=1e-4 * (name in UNITS), atol=1e-4 * unit
        )
    # On some processors, the last bit of sinh depends on a number's place in its array.
    alone = mixtures(fused, inputs[-1:])[-1].ppf(levels[3:5])
    assert_array_max_ulp(alone, quantiles[-1:, 3:5], 4)


def test_the_quantiles_of_draws_that_lie_apart():
    """Newton's steps alone can cycle between them."""
    fused, twin, inputs = ensembles("line", n_rows=16)
    shape = *fused.evaluate(inputs).stored.shape[:2], 2**16
    stored = normals(*shape) * 3
    stored[:, 0] *= np.geomspace(1, 100, shape[2])
    outputs, levels = Outputs(stored.astype(np.float32), shape[2]), np.array([0.07, 0.4, 0.6, 0.95])
    found, expected = (own.mixtures(outputs)[0].ppf(levels) for own in (fused, twin))
    assert (np.abs(found - expected).max(1) / np.ptp(expected, axis=1)).max() < 0.01


@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.parametrize("noise", [0.03, 0.2, 5])
def test_samples_and_the_probabilities_at_them(name, noise):
    fused, twin, inputs = ensembles(name, n_rows=19, noise=noise)
    rng = np.random.default_rng(shifted(0))
    picks, levels = (
        rng.random(40),
        np.c_[rng.random((19, 38)), np.tile([1e-12, 1 - 1e-12], (19, 1))],
    )
    pairs = zip(mixtures(fused, inputs), mixtures(twin, inputs), strict=True)
    for (found, expected), unit in zip(pairs, LIKELIHOODS[name][0].scale, strict=True):
        y = expected.sample(picks, levels)
        # On a lattice, rounding may move a sample to the next point.
        middle = np.median(y)
        near = np.isclose(found.sample(picks, levels) - middle, y - middle, 1e-4, 1e-4 * unit)
        assert near.mean() >= (0.99 if expected.on_lattice else 1)
        y = np.c_[y, y[:, :1] + 0.3, np.tile([-1e4, 1e4], (19, 1)) * unit]
        for method in ("cdf", "sf"):
            assert_allclose(getattr(found, method)(y), getattr(expected, method)(y), rtol=1e-2)
        assert_allclose(found.logpdf(y), expected.logpdf(y), rtol=1e-3, atol=3e-3)
        assert_array_equal(found.component_means(), found.component_moments()[0])


@pytest.mark.parametrize("n_rows", [3, 37])
def test_shifted_sums_give_the_outputs_of_changed_inputs(n_rows):
    *both, inputs = ensembles("19 classes", n_rows=n_rows, embedded=True)
    inputs[:, 0] = 1e8
    changed = np.where([True, False, False, False], 2, inputs)
    for ensemble in both:
        shifts = ensemble.shifts(np.array([inputs[0], changed[0]]))
        _, found = ensemble.shifted(shifts, inputs, None, None, None)
        assert_close(found.exact(), both[1].outputs(changed))


@pytest.mark.parametrize("hidden", [(), (9, 5)])
@pytest.mark.parametrize("name", ["counts", "rounded and exact", "gaussian", "19 classes"])
def test_the_summary_of_a_first_layer(name, hidden):
    fused, twin, _ = ensembles(name, hidden)
    likelihood, y = LIKELIHOODS[name]
    sums = rng_for().normal_(torch.empty(21, fused.model.shapes[0][0])).numpy()
    arguments = slice(1, 2), sums, likelihood.encode(observed(y))[:21]
    assert_close(fused.summary_of_sums(*arguments), twin.summary_of_sums(*arguments))


@pytest.mark.skipif(not os.environ.get("NUMBA_BOUNDSCHECK"), reason="needs bounds checks")
@pytest.mark.parametrize(
    ("n_weights", "n_outputs", "n_columns"), [(5, 2, 16), (6, 3, 16), (6, 2, 15)]
)
def test_the_bounds_checks_are_on(n_weights, n_outputs, n_columns):
    model = make_model(Categorical.of(2, TUNING), (), "relu", n_inputs=2)
    layers, inputs = layers_of(model, 3, 16), floats(3, 16)
    evaluate(layers, floats(1, 6), inputs, _KNOWN, floats(1, 2, 16))
    with pytest.raises(IndexError):
        evaluate(layers, floats(1, n_weights), inputs, _KNOWN, floats(1, n_outputs, n_columns))


def test_a_likelihood_that_the_kernels_do_not_know_is_refused(monkeypatch):
    model, table, position = problem("gaussian")
    monkeypatch.setattr(type(model.likelihood), "kernel", 99)
    with pytest.raises(ValueError, match="no likelihood of the number 99"):
        posteriors(model, table, position)
