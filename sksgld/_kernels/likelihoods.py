"""The likelihoods' gradients. `_model.likelihoods` has their twins in torch."""

import math

from sksgld._kernels import flexible
from sksgld._kernels.cells import normal_cell, t_cell
from sksgld._kernels.compiling import Matrix, inner
from sksgld._kernels.constants import (
    CATEGORICAL,
    FLEXIBLE,
    MAX_LOG_MEAN,
    NEGATIVE_BINOMIAL,
    POISSON,
    STUDENT_T,
)
from sksgld._kernels.functions import exp, sigmoid
from sksgld._kernels.noise import INVERSE_NOISE, LOG_CENTER, LOG_SIZE, Density, noise_at
from sksgld._kernels.vectors import LANES, load, store


@inner
def _categorical(outputs: Matrix, targets: Matrix) -> None:
    for r in range(0, outputs.shape[1], LANES):
        greatest, total = load(outputs, 0, r), 0
        for k in range(1, len(outputs)):
            greatest = max(greatest, load(outputs, k, r))
        for k in range(len(outputs)):
            store(outputs, k, r, exp(load(outputs, k, r) - greatest))
            total += load(outputs, k, r)
        for k in range(len(outputs)):
            store(outputs, k, r, load(outputs, k, r) / total - load(targets, k, r))


@inner
def _location_scale(likelihood: Density, chain: int, outputs: Matrix, targets: Matrix) -> None:
    n_targets = likelihood.hyper.shape[1]
    varies = len(outputs) > n_targets
    for j in range(n_targets):
        for r in range(0, outputs.shape[1], LANES):
            inverse, slope = likelihood.hyper[chain, j, INVERSE_NOISE], 0
            if varies:
                inverse, slope = noise_at(likelihood, chain, j, load(outputs, n_targets + j, r))
            z = (load(targets, j, r) - load(outputs, j, r)) * inverse
            score = 5 * z / (2 + z * z) if likelihood.kind == STUDENT_T else z
            widening = score * z - 1
            if len(targets) > n_targets:
                below = load(targets, n_targets + j, r) * inverse
                above = load(targets, 2 * n_targets + j, r) * inverse
                if likelihood.kind == STUDENT_T:
                    score, widening = t_cell(z, below, above)
                else:
                    _, _, score, widening = normal_cell(z, below, above)
            store(outputs, j, r, -score * inverse)
            if varies:
                store(outputs, n_targets + j, r, -slope * widening)


@inner
def _counts(likelihood: Density, chain: int, outputs: Matrix, targets: Matrix) -> None:
    for j in range(len(outputs)):
        center = likelihood.hyper[chain, j, LOG_CENTER]
        log_size = likelihood.hyper[chain, j, LOG_SIZE]
        size = math.exp(log_size)
        for r in range(0, outputs.shape[1], LANES):
            y, log_mean = load(targets, j, r), load(outputs, j, r) + load(targets, len(outputs), r)
            if likelihood.kind == POISSON:
                store(outputs, j, r, exp(min(log_mean + center, MAX_LOG_MEAN)) - y)
            else:
                logit = log_mean + (center - log_size)
                store(outputs, j, r, sigmoid(logit) * size - sigmoid(-logit) * y)


@inner
def differentiate(likelihood: Density, chain: int, outputs: Matrix, targets: Matrix) -> None:
    """Replace the (output, row) outputs by the gradient of minus each row's log density."""
    if likelihood.kind == CATEGORICAL:
        _categorical(outputs, targets)
    elif likelihood.kind == FLEXIBLE:
        flexible.differentiate(likelihood, chain, outputs, targets)
    elif likelihood.kind in (NEGATIVE_BINOMIAL, POISSON):
        _counts(likelihood, chain, outputs, targets)
    else:
        _location_scale(likelihood, chain, outputs, targets)
