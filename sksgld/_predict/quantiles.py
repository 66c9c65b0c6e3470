"""Quantiles of a mixture over draws, by Newton's method inside a bracket.

Each row stops by its own test, so its result does not depend on the other rows.
"""

import math

import torch
from torch import Tensor

from sksgld._model.likelihoods.components import Components

_MAX_ITERATIONS, _MAX_NEWTON_ITERATIONS = 200, 20


def _excess(parts: Components, x: Tensor, level: float) -> Tensor:
    """Return F(x) - level, from the tail that keeps its digits."""
    if level <= 0.5:
        return parts.cdf(x[:, None]).mean(1) - level
    return (1 - level) - parts.sf(x[:, None]).mean(1)


def _bracket(parts: Components, level: float) -> list[Tensor]:
    """Return `Components.bracket` within the support, closed where the quantile is on a pile."""
    support = parts.support
    ends = [support.nearest(x) for x in parts.bracket(level)]
    for pile in [] if support.step else support.piles:
        at, below = (torch.full_like(ends[0], x) for x in (pile, math.nextafter(pile, -math.inf)))
        reached = torch.ones_like(at, dtype=torch.bool)
        if pile < support.high:
            reached &= _excess(parts, at, level) >= 0
        if pile > support.low:
            reached &= _excess(parts, below, level) <= 0
        ends = [x.masked_fill(reached, pile) for x in ends]
    return ends


def quantile(parts: Components, level: float, tolerance: float) -> Tensor:
    """Return each row's least x with F(x) ≥ `level`."""
    support, step = parts.support, parts.support.step
    low, x, high = _bracket(parts, level if 0 < level < 1 else 0.5)
    if level in (0, 1):
        return torch.full_like(x, support.high if level else support.low)
    result, active, going = high.clone(), torch.arange(len(x), device=x.device), low < high
    for iteration in range(_MAX_ITERATIONS):
        if not going.any():
            break
        if not going.all():
            active, x, low, high = (values[going] for values in (active, x, low, high))
            parts = parts.select(going)
        if step:  # `high` is known to be high enough, so only lower points are worth a test.
            x = support.nearest(x.clamp(low, high - step))
        excess = _excess(parts, x, level)
        low, high = (x + step).where(excess < 0, low), x.where(excess >= 0, high)
        newton = x - excess / parts.slope(x[:, None]).mean(1)
        trusted = (newton >= low - step) & (newton <= high) & (iteration < _MAX_NEWTON_ITERATIONS)
        following = newton.where(trusted, (low + high) / 2)
        if step:
            result[active], going = high, high - low > step / 2
        else:
            result[active] = x
            going = (excess.abs() > tolerance * min(level, 1 - level)) & (following != x)
        x = following
    return result
