"""Signed weights: their gradient on both back ends, and a sampler that is reflected at 0."""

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

from sksgld._predict.ensemble import Ensemble
from sksgld._predict.fused.ensemble import FusedEnsemble
from sksgld._table.inputs import PLAIN, Input, Tier
from sksgld._utils.blocks import total_size

INPUTS = [Input(Tier.PLAIN, j, PLAIN, direction=sign) for j, sign in enumerate((1, 0, -1))]


def signed(hidden, activation="silu", bounds=(), **settings):
    return model_of(
        location_scale("gaussian", [1.0], bounds), INPUTS, hidden, activation, **settings
    )


def problem(model, n_rows=37):
    table = np.c_[normals(n_rows, 3), np.ones(n_rows), normals(n_rows, stream=1), np.ones(n_rows)]
    position = normals(3, total_size(model.sampled_shapes), stream=2) * 0.7
    return table.astype(np.float32), torch.tensor(position, dtype=torch.float32)


@pytest.mark.parametrize("gained", [False, True])
def test_the_gradient_is_that_of_the_energy(gained):
    model = signed((5, 4), bounds=(3, 0), gained=gained)
    table, position = problem(model)
    target, position = posteriors(model, table, position)[1], position.double()
    move, unused = 1e-7 * rng_for(1).normal_(position.clone()), position.clone()
    above, below = (sum(target.evaluate(position + own, unused)).clone() for own in (move, -move))
    assert_close((target.gradient(position) * move).sum(1), (below - above) / 2)


@pytest.mark.parametrize(("hidden", "gained"), [((), False), ((1,), True), ((17, 9), True)])
def test_the_kernels_match_torch(hidden, gained):
    model = signed(hidden, gained=gained)
    table, position = problem(model)
    fused, twin = posteriors(model, table, position)
    assert_close(fused.gradient(position), twin.gradient(position.double()), 1e-3)
    draws = {"position": normals(1, 3, model.size).astype(np.float32)}
    found, expected = (
        kind(model, draws).outputs(table[:, :4]) for kind in (FusedEnsemble, Ensemble)
    )
    assert_close(found, expected, 1e-3)


@pytest.mark.parametrize(("noise", "sound"), [(1, True), (4, False)])
def test_geweke(noise, sound):
    """Alternate y with the position: the prior is kept, unless y is drawn wrongly."""
    model, rng = signed((2,), scale=1.0), rng_for()
    position = torch.zeros(4000, model.size).double()
    target = make_posterior(model, normals(4, 3), np.zeros(4), position, rng=rng)
    start = rng.normal_(position).mul_(target.prior_precision.rsqrt()).clone()
    alternate(target, position, rng, 0.02, 25, noise)
    assert (position * start < 0)[:, model.signs.places].double().mean() > 0.15, "none crossed 0"
    standard = position * target.prior_precision.sqrt()
    assert (max(largest_z(standard, 0), largest_z(standard**2, 1)) < 5) == sound
