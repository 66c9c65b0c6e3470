"""The levels' slopes: their place in f, their gradient, and their prior."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import (
    alternate,
    assert_close,
    largest_z,
    location_scale,
    make_posterior,
    model_of,
    normals,
    posteriors,
    rng_for,
)
from numpy.testing import assert_allclose

from sksgld._predict.ensemble import Ensemble
from sksgld._predict.fused.ensemble import FusedEnsemble
from sksgld._table.inputs import PLAIN, Input, Tier, derived
from sksgld._utils.blocks import total_size

LIKELIHOOD = replace(location_scale("gaussian", [1.0], ()), prior=None)
#: A treatment, and one embedding and one slope for each of three levels.
INPUTS = [
    Input(Tier.PLAIN, 0, PLAIN, unshrunk=True, selected=False),
    Input(Tier.EMBEDDED, 1, PLAIN, 3),
    Input(Tier.SLOPE, 1, derived("slopes"), 3, factor=0),
]
MODEL = model_of(LIKELIHOOD, INPUTS, (2,), "tanh", gained=True)
SIZE, SLOPES, SPREAD = total_size(MODEL.sampled_shapes), slice(MODEL.size - 4, MODEL.size), 10


def rows(count):
    return np.c_[normals(count), np.arange(count) % 3, np.arange(count) % 3]


def test_a_slope_times_the_treatment_is_added_to_f():
    X, y, position = rows(6), normals(6, stream=1), torch.tensor(normals(3, SIZE, stream=2))
    posterior = make_posterior(MODEL, X, y, position)
    before, moved = posterior._forward(position).clone(), position.clone()
    moved[:, SLOPES] += torch.tensor([0, 1, 0, 0])
    expected = position[:, SPREAD, None].numpy() * X[:, 0] * (X[:, 2] == 1)
    assert_allclose((posterior._forward(moved) - before)[:, 0], expected, atol=1e-4)
    gradient = posterior.gradient(position).clone()
    for number, step in enumerate(1e-6 * torch.eye(SIZE).double()):
        below, above = (sum(posterior.evaluate(position + d)) for d in (-step, step))
        assert_allclose(gradient[:, number], (below - above) / 2e-6, atol=1e-5)
    table = np.c_[X, np.ones(6), y, np.ones(6)].astype(np.float32)
    fused, twin = posteriors(MODEL, table, position.float())
    assert_close(fused.gradient(position.float()), twin.gradient(position), 1e-3)


@pytest.mark.parametrize("count", [1, 37])
def test_the_kernels_predict_it(count):
    draws = {"position": normals(1, 3, MODEL.size, stream=1).astype(np.float32)}
    inputs = np.c_[rows(count), np.ones(count)]
    assert_close(
        FusedEnsemble(MODEL, draws).outputs(inputs), Ensemble(MODEL, draws).outputs(inputs)
    )


@pytest.mark.thorough
@pytest.mark.parametrize(("noise", "sound"), [(1, True), (2, False)])
def test_geweke(noise, sound):
    """Alternate y with the position: the slopes and their spread keep their prior."""
    rng, position = rng_for(), torch.zeros(4000, SIZE).double()
    target = make_posterior(MODEL, rows(6) * [3, 1, 1], np.zeros(6), position, rng=rng)
    scales = target.prior_precision.rsqrt()
    start = rng.normal_(position).mul_(scales).clone()
    alternate(target, position, rng, 0.003, 60, noise)
    assert (position - start)[:, SLOPES].abs().median() > 0.3, "the slopes hardly moved"
    scores = (position / scales)[:, [SPREAD, *range(SIZE)[SLOPES]]]
    assert (max(largest_z(scores, 0), largest_z(scores**2, 1)) < 4.5) == sound
