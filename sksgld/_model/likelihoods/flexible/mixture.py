"""What a draw of the flexible likelihood predicts."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor

from sksgld._model.likelihoods.components import Components, Node
from sksgld._model.likelihoods.flexible.moments import warped_moments
from sksgld._model.likelihoods.flexible.warp import WarpedSupport
from sksgld._model.likelihoods.normal_cells import LOG_ROOT_TAU, Cell, density, upper_tail
from sksgld._model.likelihoods.support import SIGNS
from sksgld._utils.arrays import as_double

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


def ends_by_draw(support: WarpedSupport, stops: np.ndarray | None, n_draws: int) -> np.ndarray:
    """Return (draw, 2) ends. A draw may be one that `stops` at the uncertain piles."""
    ends = np.array([support.low, support.high])
    return np.broadcast_to(
        ends if stops is None else np.where(stops, support.nearest_ends, ends), (n_draws, 2)
    )


@dataclass(frozen=True, kw_only=True)
class NormalMixture(Components):
    """Mixed normals, unwarped and moved to the nearest value of the support.

    Fields are (row, draw, k).
    """

    support: WarpedSupport = field(default_factory=WarpedSupport)
    share: Tensor
    loc: Tensor
    scale: Tensor
    #: (draw, 2): which draws have the support's uncertain piles.
    stops: np.ndarray | None = None

    @property
    def _ends(self) -> np.ndarray:
        return ends_by_draw(self.support, self.stops, self.n_draws)

    def _scores(self, u: Tensor) -> Tensor:
        return (u[..., None] - self.loc).div_(self.scale)

    def _mixed(self, values: Tensor) -> Tensor:
        return values.mul_(self.share).sum(-1)

    def _edge(self, y: Tensor) -> Tensor:
        edge = self.support.edge(y)
        if not self.support.has_uncertain_ends:
            return edge
        low, high = as_double(self._ends.T)
        return torch.where(y < low, -math.inf, torch.where(y >= high, math.inf, edge))

    def moments(self) -> tuple[Tensor, Tensor]:
        mean, variance, ends = torch.empty_like(self.loc), torch.empty_like(self.loc), self._ends
        for low, high in set(map(tuple, ends.tolist())):
            own = (
                np.s_[:, (ends == (low, high)).all(1)]
                if self.support.has_uncertain_ends
                else np.s_[:]
            )
            mean[own], variance[own] = warped_moments(
                self.loc[own], self.scale[own], self.support, (low, high)
            )
        overall = self._mixed(mean.clone()).clamp_(self.support.low, self.support.high)
        return overall, self._mixed(variance + (mean - overall[..., None]).square())

    def cdf(self, y: Tensor) -> Tensor:
        return self._mixed(upper_tail(self._scores(self._edge(y)).neg_()))

    def sf(self, y: Tensor) -> Tensor:
        return self._mixed(upper_tail(self._scores(self._edge(y))))

    def log_beyond(self, u: Tensor, sign: int) -> Tensor:
        """Return the log probability of lying past a number of the warped scale, ends aside."""
        return (torch.special.log_ndtr(-sign * self._scores(u)) + self.share.log()).logsumexp(-1)

    def slope(self, y: Tensor) -> Tensor:
        warp = self.support.warp
        return self._mixed(density(self._scores(warp.forward(y))).div_(self.scale)) * warp.slope(y)

    def logpdf(self, y: Tensor) -> Tensor:
        support, warp, ends = self.support, self.support.warp, as_double(self._ends.T)
        z = self._scores(u := warp.forward(y))
        values = (
            z.square() / -2 - self.scale.log() + (warp.slope(y).log() - LOG_ROOT_TAU)[..., None]
        )
        if (atoms := support.nearest_atom(y) == y).any():
            below, above = (
                torch.where(
                    y == end, math.inf, (warp.forward(y + sign * support.step / 2) - u).abs()
                )
                for sign, end in zip(SIGNS, ends, strict=True)
            )
            cell = Cell.around(z, below[..., None] / self.scale, above[..., None] / self.scale)
            values = cell.log_probability().where(atoms[..., None], values)
        values = (values + self.share.log()).logsumexp(-1)
        if self.support.has_uncertain_ends:
            values.masked_fill_((y < ends[0]) | (y > ends[1]), -math.inf)
        return self._never_impossible(values, y)

    def bracket(self, level: float) -> tuple[Tensor, Tensor, Tensor]:
        ends = self.loc + self.scale * float(ndtri(level))
        found = ends.amin((1, 2)), (ends * self.share).sum(-1).mean(1), ends.amax((1, 2))
        (low, near, high), (first, last) = (
            map(self.support.warp.inverse, found),
            self.support.uncertain,
        )
        return low.clamp_max(last), near, high.clamp_min(first)

    def sample(self, draws: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        """The upper half is mirrored, so that its quantiles keep their digits."""
        signs = as_double(np.where(uniforms > 0.5, -1, 1))
        levels = as_double(np.minimum(uniforms, 1 - uniforms)).flatten()
        share, loc, scale = (
            a.index_select(1, torch.from_numpy(draws)).flatten(0, 1).T.contiguous()
            for a in (self.share, self.loc, self.scale)
        )
        values = _lower_quantiles(levels, share, loc.mul_(signs.flatten()), scale)
        values = self.support.warp.inverse(values.view_as(signs).mul_(signs))
        return self.support.nearest(values).numpy().clip(*self._ends[draws].T)

    def quadrature(self) -> Iterator[Node]:
        """The piles, and Gauss-Legendre for what each normal has between them."""
        warp, (low, high) = self.support.warp, as_double(self._ends.T)
        start, stop = (end.where(end.isinf(), warp.forward(end)) for end in (low, high))
        for share, loc, scale in zip(
            *(a.unbind(-1) for a in (self.share, self.loc, self.scale)), strict=True
        ):
            first, last = (start - loc) / scale, (stop - loc) / scale
            for end, z, pile in zip(
                (low, high), (-first, last), self.support.uncertain, strict=True
            ):
                if z.isfinite().any():
                    points = end.where(end.isfinite(), pile)[None]
                    yield Node(points.numpy(), (share * upper_tail(z)).numpy())
            first, last = first.clamp(-_REACH, _REACH), last.clamp(-_REACH, _REACH)
            half = (last - first) / 2
            for node, weight in zip(_NODES.tolist(), _WEIGHTS.tolist(), strict=True):
                z = first + (1 + node) * half
                points = warp.inverse(loc + scale * z).clamp(low, high)
                weights = weight * half * density(z)
                yield Node(points.numpy(), (share * weights).numpy(), z.abs().numpy() > _OUTER)
