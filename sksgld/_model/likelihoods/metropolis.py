"""A Metropolis step for one number of each chain and target, where no Gibbs step is to be had."""

import math
from collections.abc import Callable

from sksgld._model.likelihoods.base import Batch
from sksgld._utils.late import Tensor, torch
from sksgld._utils.random import RandomSource

#: Maps (chain, target, 1) values to log densities and to their derivatives.
Density = Callable[[Tensor], tuple[Tensor, Tensor]]

MAX_SQUARED_SCORE = 16  # One outlier must not shrink every proposal.


def metropolis_step(
    start: Tensor, rows: Density, prior: Density, batch: Batch, power: Tensor, rng: RandomSource
) -> Tensor:
    """Propose around a Newton step, with Cauchy tails so that a distant start is left as well.

    On all rows this is exact. On a share of them only that share of the move is made, or the value
    would scatter as widely as an estimate from those rows does. Beside a pile, so would the mean.
    """
    weights = (batch.weights * power[:, :, None]).double()

    def total(values: Tensor) -> Tensor:
        return (values * weights).sum(2, keepdim=True)

    def assess(value: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        (densities, scores), (log_prior, prior_score) = rows(value), prior(value)
        curvature = total(scores.square().clamp_max(MAX_SQUARED_SCORE)) + 1
        newton = ((total(scores) + prior_score) / curvature).clamp(-1, 1)
        return total(densities) + log_prior, value + newton, curvature.rsqrt()

    def log_proposal(value: Tensor, center: Tensor, width: Tensor) -> Tensor:
        return -((value - center) / width).square().log1p() - width.log()

    uniforms = rng.uniform_(start.new_empty(2, *start.shape))
    before, center, width = assess(start)
    proposal = (center + width * torch.tan(math.pi * (uniforms[0] - 0.5))).to(start)
    after, *back = assess(proposal)
    ratio = after - before + log_proposal(start, *back) - log_proposal(proposal, center, width)
    moved = proposal.where(uniforms[1].log() < ratio, start)  # NaN is a rejection.
    return start.lerp(moved, batch.share)
