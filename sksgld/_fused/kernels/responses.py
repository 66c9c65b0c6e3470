"""The responses' gradients. `sksgld._responses` states the models, and has their twins in torch."""

from sksgld._fused.kernels import flexible
from sksgld._fused.kernels.codes import CATEGORICAL, FLEXIBLE, STUDENT_T
from sksgld._fused.kernels.compiling import Matrix, inner
from sksgld._fused.kernels.functions import exp
from sksgld._fused.kernels.noise import INVERSE_NOISE, Likelihood, noise_at
from sksgld._fused.kernels.vectors import LANES, load, store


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
def _location_scale(likelihood: Likelihood, chain: int, outputs: Matrix, targets: Matrix) -> None:
    n_targets = len(targets)
    varies = len(outputs) > n_targets
    for j in range(n_targets):
        for r in range(0, outputs.shape[1], LANES):
            inverse, slope = likelihood.hyper[chain, j, INVERSE_NOISE], 0
            if varies:
                inverse, slope = noise_at(likelihood, chain, j, load(outputs, n_targets + j, r))
            z = (load(outputs, j, r) - load(targets, j, r)) * inverse
            score = 5 * z / (2 + z * z) if likelihood.kind == STUDENT_T else z
            store(outputs, j, r, score * inverse)
            if varies:
                store(outputs, n_targets + j, r, slope * (1 - score * z))


@inner
def differentiate(likelihood: Likelihood, chain: int, outputs: Matrix, targets: Matrix) -> None:
    """Replace the (output, row) outputs by the gradient of minus each row's log density."""
    if likelihood.kind == CATEGORICAL:
        _categorical(outputs, targets)
    elif likelihood.kind == FLEXIBLE:
        flexible.differentiate(likelihood, chain, outputs, targets)
    else:
        _location_scale(likelihood, chain, outputs, targets)
