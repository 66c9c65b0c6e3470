"""What a draw of the flexible response predicts."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor

from sksgld._arrays import as_double
from sksgld._responses.components import Components, Node
from sksgld._responses.normal_cells import (
    LOG_ROOT_TAU,
    Cell,
    clipped_moments,
    density,
    rounded_moments,
    upper_tail,
)

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(32)
_REACH, _OUTER = 7.5, 6  # Of the quadrature, in standard deviations.
_MAX_ITERATIONS, _LAST_STEP = 100, 1e-3  # A step of Newton's squares the error.


def _lower_quantiles(levels: Tensor, share: Tensor, loc: Tensor, scale: Tensor) -> Tensor:
    """Return a quantile of each of the (k, mixture) mixtures, by bracketed Newton steps."""
    ends = loc + scale * torch.special.ndtri(levels)
    low, high, x = ends.amin(0), ends.amax(0), (ends * share).sum(0)
    result, active = x.clone(), torch.arange(len(x), device=x.device)
    for _ in range(_MAX_ITERATIONS):
        z = (loc - x).div_(scale)
        reached = upper_tail(z).mul_(share).sum(0)
        excess, slope = (reached / levels).log_(), density(z).mul_(share).div_(scale).sum(0)
        low, high = x.where(excess < 0, low), x.where(excess > 0, high)
        newton, going = x - excess * reached / slope, excess.abs() > _LAST_STEP
        inside = (newton > low) & (newton < high)
        result[active] = x = newton.where(inside, ((low + high) / 2).where(going, x))
        if not len(kept := (going & (x > low) & (x < high)).nonzero()[:, 0]):
            break
        active, x, low, high, levels, share, loc, scale = (
            a.index_select(-1, kept) for a in (active, x, low, high, levels, share, loc, scale)
        )
    return result


@dataclass(frozen=True, kw_only=True)
class NormalMixture(Components):
    """Mixed normals, moved to the nearest value of the support. Fields are (row, draw, k)."""

    share: Tensor
    loc: Tensor
    scale: Tensor

    def _scores(self, x: Tensor) -> Tensor:
        return (x[..., None] - self.loc).div_(self.scale)

    def _mixed(self, values: Tensor) -> Tensor:
        return values.mul_(self.share).sum(-1)

    def moments(self) -> tuple[Tensor, Tensor]:
        support, step, origin = self.support, self.support.step, self.support.origin
        if step:
            low, high = np.round((np.array([support.low, support.high]) - origin) / step).tolist()
            mean, variance = rounded_moments(
                (self.loc - origin) / step, self.scale / step, low, high
            )
            mean, variance = mean * step + origin, variance * step**2
        else:
            mean, variance = clipped_moments(self.loc, self.scale, support.low, support.high)
        overall = self._mixed(mean.clone()).clamp_(support.low, support.high)
        return overall, self._mixed(variance + (mean - overall[..., None]).square())

    def cdf(self, y: Tensor) -> Tensor:
        return self._mixed(upper_tail(self._scores(self.support.edge(y)).neg_()))

    def sf(self, y: Tensor) -> Tensor:
        return self._mixed(upper_tail(self._scores(self.support.edge(y))))

    def slope(self, y: Tensor) -> Tensor:
        return self._mixed(density(self._scores(y)).div_(self.scale))

    def logpdf(self, y: Tensor) -> Tensor:
        support, z = self.support, self._scores(y)
        values = z.square() / -2 - self.scale.log() - LOG_ROOT_TAU
        if (atoms := support.nearest_atom(y) == y).any():
            below, above = (
                torch.where(y == end, y.new_tensor(math.inf), support.step / 2)[..., None]
                for end in (support.low, support.high)
            )
            cell = Cell.around(z, below / self.scale, above / self.scale)
            values = cell.log_probability().where(atoms[..., None], values)
        values = (values + self.share.log()).logsumexp(-1)
        return self._never_impossible(values, y)

    def bracket(self, level: float) -> tuple[Tensor, Tensor, Tensor]:
        ends = self.loc + self.scale * float(ndtri(level))
        return ends.amin((1, 2)), (ends * self.share).sum(-1).mean(1), ends.amax((1, 2))

    def sample(self, draws: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        """The upper half is mirrored, so that its quantiles keep their digits."""
        signs = as_double(np.where(uniforms > 0.5, -1, 1))
        levels = as_double(np.minimum(uniforms, 1 - uniforms)).flatten()
        share, loc, scale = (
            a.index_select(1, torch.from_numpy(draws)).flatten(0, 1).T.contiguous()
            for a in (self.share, self.loc, self.scale)
        )
        values = _lower_quantiles(levels, share, loc.mul_(signs.flatten()), scale)
        return self.support.nearest(values.view_as(signs).mul_(signs)).numpy()

    def quadrature(self) -> Iterator[Node]:
        """The piles, and Gauss-Legendre for what each normal has between them."""
        low, high = self.support.low, self.support.high
        for share, loc, scale in zip(
            *(a.unbind(-1) for a in (self.share, self.loc, self.scale)), strict=True
        ):
            first, last = (low - loc) / scale, (high - loc) / scale
            for end, z in ((low, -first), (high, last)):
                if math.isfinite(end):
                    yield Node(np.full((1, 1), end), (share * upper_tail(z)).numpy())
            first, last = first.clamp(-_REACH, _REACH), last.clamp(-_REACH, _REACH)
            half = (last - first) / 2
            for node, weight in zip(_NODES.tolist(), _WEIGHTS.tolist(), strict=True):
                z = first + (1 + node) * half
                points, weights = (loc + scale * z).clamp(low, high), weight * half * density(z)
                yield Node(points.numpy(), (share * weights).numpy(), z.abs().numpy() > _OUTER)
