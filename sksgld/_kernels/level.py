"""The twins of `Flexible.resample` and `misfit`, which run between stretches of steps."""

import math
from typing import NamedTuple

import numpy as np

from sksgld._kernels.compiling import Floats, Matrix, PackedMatrix, Stack, entry, inner
from sksgld._kernels.flexible import read_rows
from sksgld._kernels.noise import INVERSE_NOISE, Density
from sksgld._kernels.vectors import LANES, store


class Refresh(NamedTuple):
    """A `Batch` and the settings for a refresh on it."""

    #: (column, row), in whole vectors.
    targets: PackedMatrix
    weights: Floats
    share: float
    #: The prior on τ². A target whose rate is negative keeps its τ.
    degrees: float
    rates: Floats
    max_squared_score: float
    #: (2, chain, target)
    uniforms: Stack
    #: (2, chain): the results, a total `misfit` and `null_misfit`.
    misfits: PackedMatrix


@inner
def _assess(
    likelihood: Density, own: Refresh, outputs: Matrix, chain: int, j: int, log_noise: float
) -> tuple[float, float, float]:
    """Return the log density of log τ, and the centre and the width of a proposal from there."""
    likelihood.hyper[chain, j, INVERSE_NOISE] = math.exp(-log_noise)
    ratio, terms = own.rates[j] * math.exp(-2 * log_noise), likelihood.normals
    density, score, curvature = -2 * own.degrees * log_noise - ratio, 2 * (ratio - own.degrees), 1.0
    targets = own.targets[:, :]  # As a `Matrix`, for which `read_rows` is compiled already.
    for first in range(0, len(own.weights), LANES):
        power, factor, _, slope = read_rows(likelihood, chain, outputs, targets, j, first)[1]
        store(terms, 0, 0, power)
        store(terms, 0, LANES, factor)
        store(terms, 0, 2 * LANES, slope)
        for r in range(min(LANES, len(own.weights) - first)):
            weight, rise = own.weights[first + r], terms[0, 2 * LANES + r]
            density += weight * (terms[0, r] + np.log(terms[0, LANES + r]))
            score += weight * rise
            curvature += weight * min(rise * rise, own.max_squared_score)
    return density, log_noise + min(max(score / curvature, -1), 1), 1 / math.sqrt(curvature)


@inner
def _log_proposal(value: float, center: float, width: float) -> float:
    return -math.log(width + (value - center) * (value - center) / width)


@entry
def refresh_flexible(likelihood: Density, own: Refresh, outputs: Matrix, chain: int) -> None:
    """Move a chain's `Density.hyper`, given its (output, row) outputs."""
    hyper, targets, misfit, null_misfit = likelihood.hyper[chain], own.targets, 0.0, 0.0
    for j in range(len(hyper)):
        for r in range(len(own.weights)):
            gap = outputs[j, r] - targets[j, r]
            reach = targets[(1 + (gap > 0)) * len(hyper) + j, r] if len(targets) > len(hyper) else 0
            misfit += own.weights[r] * max(abs(gap) - reach, 0)
            null_misfit += own.weights[r] * abs(targets[j, r])
        if own.rates[j] < 0:
            continue
        start = -math.log(np.float64(hyper[j, INVERSE_NOISE]))
        before, center, width = _assess(likelihood, own, outputs, chain, j, start)
        proposal = center + width * math.tan(math.pi * (own.uniforms[0, chain, j] - 0.5))
        after, back, back_width = _assess(likelihood, own, outputs, chain, j, proposal)
        ratio = _log_proposal(start, back, back_width) - _log_proposal(proposal, center, width)
        if math.log(own.uniforms[1, chain, j]) < after - before + ratio:
            start += own.share * (proposal - start)
        hyper[j, INVERSE_NOISE] = math.exp(-start)
    own.misfits[0, chain], own.misfits[1, chain] = misfit / len(hyper), null_misfit / len(hyper)
