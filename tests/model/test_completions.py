"""A chain holds each version of a row as often as that version explains the row's y."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import TUNING, assert_close, location_scale, make_model, normals, rng_for
from numpy.testing import assert_allclose
from scipy import special

from sksgld._model.batches import TrainingData
from sksgld._model.completions import COMPLETION
from sksgld._model.posterior import Posterior
from sksgld._sampling.fused import FusedPosterior
from sksgld._utils.threads import Team

LIKELIHOOD = replace(location_scale("gaussian", [1.0], ()), prior=None)
MODEL = make_model(LIKELIHOOD, (), "tanh", n_inputs=1, scale=1.0)
#: Five rows of x, the constant, y and a weight. Rows 1 and 3 have two more versions each.
TABLE = np.c_[
    [0.3, -1, 2, 0, 1, 0.5, 2, 1, -2], np.ones(9), [1, 1, 2, -1, 0, 1, 1, -1, -1], np.ones(9)
].astype(np.float32)
VERSIONS = np.array([[1, 5, 6], [3, 7, 8]])


def posterior(backend, position, batch_size, table=TABLE, versions=VERSIONS):
    own = MODEL, TrainingData(table, 5, 2, versions), batch_size, position
    own += torch.arange(len(position)), rng_for(), TUNING
    return FusedPosterior(*own, team=Team()) if backend == "fused" else Posterior(*own)


@pytest.mark.parametrize("batch_size", [1, 5])
@pytest.mark.parametrize("power", [1, 0.3])
def test_the_versions_follow_their_likelihood(backend, batch_size, power):
    position = torch.tensor([1.0, 0]).repeat(2000, 1)  # f(x) = x
    target = posterior(backend, position, batch_size)
    target.power.fill_(power)
    for _ in range(20):
        target.refresh(position)
    shares = (target.hyper[COMPLETION].numpy()[..., None] == np.arange(3)).mean(0)
    misses = TABLE[VERSIONS, 0] - TABLE[VERSIONS, 2]
    assert_allclose(shares, special.softmax(-power * misses**2 / 2, axis=1), atol=0.05)


def test_each_chain_is_fitted_to_its_own_versions(backend):
    position = torch.tensor(normals(3, 2), dtype=torch.float32)
    target = posterior(backend, position, 5)
    target.gradient(position)
    target.hyper[COMPLETION].copy_(torch.tensor([[0, 2], [1, 1], [2, 0]]))
    target.reload()
    found = target.gradient(position)
    for chain, rows in enumerate([[0, 1, 2, 8, 4], [0, 5, 2, 7, 4], [0, 6, 2, 3, 4]]):
        complete = posterior("torch", position, 5, TABLE[rows], None)
        assert_close(found[chain], complete.gradient(position)[chain])
