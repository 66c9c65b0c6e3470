"""The curves of numeric columns: their values, their gradient, their prior, and what they learn."""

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
    shifted,
    short_runs,
)
from numpy.testing import assert_allclose, assert_array_equal

from sksgld import SGLDRegressor
from sksgld._model.terms.curves import Curves
from sksgld._predict.ensemble import Ensemble
from sksgld._predict.fused.ensemble import FusedEnsemble
from sksgld._table.fills import Changes
from sksgld._table.inputs import CURVES, PLAIN, Input, Tier
from sksgld._utils.blocks import total_size

LIKELIHOOD = replace(location_scale("gaussian", [1.0], ()), prior=None)
#: A number, the curves of two, and an embedding of three levels.
INPUTS = [
    Input(Tier.PLAIN, 0, PLAIN),
    *(Input(Tier.CURVE, column, CURVES) for column in (0, 0, 1, 1)),
    Input(Tier.EMBEDDED, 2, PLAIN, 3),
]
MODEL = model_of(LIKELIHOOD, INPUTS, (2,), "tanh", gained=True)
(TERM, START), SIZE = MODEL.find(Curves), total_size(MODEL.sampled_shapes)
OWN = slice(START, START + total_size(TERM.shapes))


def rows(count):
    """Places lie on both ends, beyond them, on knots and between; one column has few values."""
    rng = np.random.default_rng(shifted(0))
    places = np.r_[0, 1, -0.2, 1.3, 7 / 31, 8 / 31, rng.random(count)][:count]
    few = rng.choice([0.1, 0.13, 0.9], count)
    return np.c_[normals(count), places, places, few, few, np.arange(count) % 3]


def test_a_curve_runs_straight_between_the_values_of_its_table():
    weights, X = normals(3, *TERM.shapes[0], stream=1), rows(40)
    tables = TERM.tables(weights).reshape(3, 2, -1, 2)
    found = TERM.evaluate([weights], X.T)
    for draw, column, curve in np.ndindex(3, 2, 2):
        table = tables[draw, column, :, curve]
        expected = np.interp(X[:, 1 + 2 * column], np.linspace(0, 1, len(table)), table)
        assert_allclose(found[draw, 2 * column + curve], expected, atol=1e-12)


def test_the_gradient_is_that_of_the_energy():
    X, y, position = rows(12), normals(12, stream=1), torch.tensor(normals(3, SIZE, stream=2))
    posterior = make_posterior(MODEL, X, y, position)
    gradient = posterior.gradient(position).clone()
    for number, step in enumerate(1e-6 * torch.eye(SIZE).double()):
        below, above = (sum(posterior.evaluate(position + d)) for d in (-step, step))
        assert_allclose(gradient[:, number], (below - above) / 2e-6, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("count", [1, 12, 273, 600])
def test_the_kernels_have_that_gradient(count):
    table = np.c_[rows(count), np.ones(count), normals(count, stream=1), np.ones(count)]
    position = torch.tensor(normals(3, SIZE, stream=2) / 2, dtype=torch.float32)
    fused, twin = posteriors(MODEL, table.astype(np.float32), position)
    for _ in range(2):  # Nothing of one pass is left over for the next.
        found, expected = fused.gradient(position), twin.gradient(position.double())
        assert_close(found, expected, 1e-3)
        assert_close(found[:, OWN], expected[:, OWN], 1e-3)


def ensembles():
    draws = {
        "position": normals(1, 21, MODEL.size, stream=1).astype(np.float32),
        "imputation": np.repeat(normals(1, 21, 4, stream=2) / 3, [1, 2, 2, 2], 2).astype("f4"),
    }
    return FusedEnsemble(MODEL, draws), Ensemble(MODEL, draws), draws["imputation"][0]


@pytest.mark.parametrize("blank", [False, True])
def test_the_kernels_predict_a_row_alone_as_among_others(blank):
    (fused, twin, _), inputs = ensembles(), np.c_[rows(37), np.ones(37)]
    missingness = np.outer(np.arange(37) % 2 * blank, [1.0, 1, 1, 0, 0, 0, 0])
    together = fused.outputs(inputs, missingness)
    assert_close(together, twin.outputs(inputs, missingness), 1e-3)
    for row in range(8):
        alone = fused.outputs(inputs[[row]], missingness[[row]])
        assert_array_equal(alone, together[..., [row]])


def test_a_blank_is_given_its_place_before_the_curves_are_read():
    (*both, imputed), inputs = ensembles(), np.c_[rows(8), np.ones(8)][7:]
    missingness = np.array([[0.0, 1, 1, 0, 0, 0, 0]])
    changes = Changes(np.zeros(2, int), np.array([1, 2]), imputed[:, 1:3])
    for ensemble in both:
        filled = ensemble.outputs(inputs + missingness * imputed)[:, 0].diagonal()
        assert_close(ensemble.outputs(inputs, missingness).ravel(), filled, 1e-3)
        assert_close(ensemble.outputs(inputs, None, None, changes).ravel(), filled, 1e-3)


@pytest.mark.thorough
@pytest.mark.parametrize(("noise", "sound"), [(1, True), (3, False)])
def test_geweke(noise, sound):
    """Alternate y with the position: the amplitudes and the powers keep their prior."""
    rng, position = rng_for(), torch.zeros(2000, SIZE).double()
    target = make_posterior(MODEL, rows(8), np.zeros(8), position, rng=rng)
    start = rng.normal_(position).mul_(target.prior_precision.rsqrt()).clone()
    alternate(target, position, rng, 0.003, 60, noise)
    assert (position - start)[:, OWN].abs().median() > 0.3, "the curves hardly moved"
    scores = position[:, OWN].reshape(2000, 2, -1)[..., [0, 1, 2, 3, 20, -2, -1]].flatten(1)
    assert (max(largest_z(scores, 0), largest_z(scores**2, 1)) < 4.5) == sound


@short_runs
def test_each_column_gets_the_smoothness_that_it_needs():
    """One column makes eight waves, and the other half of one."""
    rng = np.random.default_rng(shifted(0))
    X = rng.random((3000, 2))
    truth = np.sin(16 * np.pi * X[:, 0]) + 2 * np.sin(np.pi * X[:, 1])
    y = truth + 0.5 * rng.normal(size=3000)
    model = SGLDRegressor(random_state=shifted(0)).fit(X[:1500], y[:1500])
    assert np.std(model.predict(X[1500:]) - truth[1500:]) < 0.2
    state = model._state
    term, start = state.model.find(Curves)
    weights = state.draws["position"][..., start:].reshape(-1, *term.shapes[0])
    rough, smooth = term.decays(weights)[0].mean((0, 2))
    assert rough < smooth - 0.1
