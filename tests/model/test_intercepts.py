"""The levels' intercepts: their place in f, their heavy-tailed prior, and where they start."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import (
    assert_close,
    default,
    largest_z,
    location_scale,
    make_posterior,
    model_of,
    normals,
    posteriors,
    rng_for,
)
from numpy.testing import assert_allclose
from scipy import stats

from sksgld._model.likelihoods.base import Batch
from sksgld._model.terms.intercepts import _far_levels
from sksgld._table.inputs import PLAIN, Input, Tier, derived
from sksgld._utils.blocks import total_size
from sksgld.samplers import Langevin
from sksgld.samplers._base import Phase

SCALE = 0.3
LIKELIHOOD = replace(location_scale("gaussian", [1.0], ()), prior=None)
X = np.c_[normals(6), np.arange(6) % 3, np.arange(6) % 3]


def model_with_intercepts():
    """Its inputs are a number, and one embedding and one intercept for each of three levels."""
    inputs = [
        Input(Tier.PLAIN, 0, PLAIN),
        Input(Tier.EMBEDDED, 1, PLAIN, 3),
        Input(Tier.INTERCEPT, 1, derived("intercepts"), 3, target=0),
    ]
    model = model_of(LIKELIHOOD, inputs, (2,), "tanh", gained=True)
    *others, levels = model.terms
    model = replace(model, terms=(*others, replace(levels, intercept_scale=SCALE)))
    return model, slice(model.size - 4, model.size)


def test_an_intercept_is_added_to_f_and_to_nothing_else():
    model, own = model_with_intercepts()
    position, y = torch.tensor(normals(3, total_size(model.sampled_shapes))), normals(6, stream=1)
    posterior = make_posterior(model, X, y, position)
    before, moved = posterior._forward(position).clone(), position.clone()
    moved[:, own] += torch.tensor([0, 100, 0, 0])
    assert_allclose(posterior._forward(moved) - before, np.tile([0, 100, 0], (3, 1, 2)), atol=1e-5)
    gradient = posterior.gradient(position).clone()
    for number, step in enumerate(1e-6 * torch.eye(total_size(model.sampled_shapes)).double()):
        below, above = (sum(posterior.evaluate(position + d)) for d in (-step, step))
        assert_allclose(gradient[:, number], (below - above) / 2e-6, atol=1e-5)
    table = np.c_[X, np.ones(6), y, np.ones(6)].astype(np.float32)
    fused, twin = posteriors(model, table, position.float())
    assert_close(fused.gradient(position.float()), twin.gradient(position), 1e-3)


@pytest.mark.thorough
@pytest.mark.parametrize(("scale", "sound"), [(SCALE, True), (1.3 * SCALE, False)])
def test_geweke(scale, sound):
    """Alternate y with the position and its precisions: Cauchy's prior of that scale is kept."""
    (model, own), rng, n = model_with_intercepts(), rng_for(), 4000
    position, exact = (
        torch.zeros(n, total_size(model.sampled_shapes)).double(),
        stats.cauchy(scale=scale),
    )
    target = make_posterior(model, X, np.zeros(6), position, rng=rng)
    precision = target.hyper["intercept_precision"]
    precision.copy_(rng.gamma(0.5, torch.full_like(precision, scale**2 / 2)))
    target.reload()
    start = rng.normal_(position).div_(target.prior_precision.sqrt()).clone()
    stepper = Langevin._stepper(Langevin(), target, position, rng, 0.005)
    inputs, _, weights, _ = target._batches.current
    for _ in range(40):
        outputs = target._forward(position).clone()
        target._batches.current = Batch(inputs, outputs + rng.normal_(outputs.clone()), weights)
        target.refresh(position)
        stepper.reload()
        for _ in range(4):
            stepper.advance([Phase(1, 2.0)])
    assert (position - start)[:, own].abs().median() > SCALE / 2, "the intercepts hardly moved"
    levels = exact.cdf(position[:, own])
    assert (max(largest_z(levels, 1 / 2), largest_z((levels - 0.5) ** 2, 1 / 12)) < 4.5) == sound


def test_each_target_has_its_own_levels_that_stand_out():
    shops = np.arange(900) % 300
    table = pd.DataFrame({"shop": [f"shop {n}" for n in shops]})
    truth = 40 + np.c_[60 * (shops == 5), -30 * (shops == 9)]
    model = default().fit(table, truth + 3 * normals(900, 2))
    assert_allclose(model.predict(table), truth, atol=8)
    assert "intercept_precision" not in model._state.draws


def test_intercepts_do_not_heat_the_embeddings_of_a_few_levels():
    table = pd.DataFrame({"shop": [f"shop {n % 20}" for n in range(600)]})
    fitted = default(n_steps=2000).fit(table, normals(600))._state
    levels = fitted.model.terms[-1]
    numbers = fitted.draws["position"][..., -levels.size :][..., : levels.intercepts.start]
    assert numbers.std() == pytest.approx(1, abs=0.12)


def test_no_level_stands_out_because_y_has_two_values():
    errors = pd.Series(np.sign(normals(1200)) + 0.01 * normals(1200, stream=1))
    assert _far_levels(errors, np.arange(1200) % 20).empty
