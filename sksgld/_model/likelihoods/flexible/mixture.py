"""What a draw of the flexible likelihood predicts."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy.special import log_ndtr, ndtri

from sksgld._model.likelihoods.components import Components, Node
from sksgld._model.likelihoods.flexible.moments import warped_moments
from sksgld._model.likelihoods.flexible.warp import WarpedSupport
from sksgld._model.likelihoods.normal_cells import LOG_ROOT_TAU, Cell, density, upper_tail
from sksgld._model.likelihoods.support import SIGNS
from sksgld._utils.arrays import log_sum_exp, quietly

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(32)
_REACH, _OUTER = 7.5, 6  # Of the quadrature, in standard deviations.
_MAX_ITERATIONS, _LAST_STEP = 100, 1e-3  # A step of Newton's squares the error.


@quietly
def _lower_quantiles(
    levels: np.ndarray, share: np.ndarray, loc: np.ndarray, scale: np.ndarray
) -> np.ndarray:
    """Return a quantile of each of the (k, mixture) mixtures, by bracketed Newton steps."""
    ends = loc + scale * ndtri(levels)
    low, high, x = ends.min(0), ends.max(0), (ends * share).sum(0)
    result, active = x.copy(), np.arange(len(x))
    for _ in range(_MAX_ITERATIONS):
        z = (loc - x) / scale
        reached = (upper_tail(z) * share).sum(0)
        excess, slope = np.log(reached / levels), (density(z) * share / scale).sum(0)
        low, high = np.where(excess < 0, x, low), np.where(excess > 0, x, high)
        newton, going = x - excess * reached / slope, np.abs(excess) > _LAST_STEP
        inside = (newton > low) & (newton < high)
        result[active] = x = np.where(inside, newton, np.where(going, (low + high) / 2, x))
        if not len(kept := np.flatnonzero(going & (x > low) & (x < high))):
            break
        active, x, low, high, levels, share, loc, scale = (
            a.take(kept, -1) for a in (active, x, low, high, levels, share, loc, scale)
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

    _shared = ("stops",)

    support: WarpedSupport = field(default_factory=WarpedSupport)
    share: np.ndarray
    loc: np.ndarray
    scale: np.ndarray
    #: (draw, 2): which draws have the support's uncertain piles.
    stops: np.ndarray | None = None

    @property
    def _ends(self) -> np.ndarray:
        return ends_by_draw(self.support, self.stops, self.n_draws)

    @quietly
    def _scores(self, u: np.ndarray) -> np.ndarray:
        return (u[..., None] - self.loc) / self.scale

    def _mixed(self, values: np.ndarray) -> np.ndarray:
        return (values * self.share).sum(-1)

    def _edge(self, y: np.ndarray) -> np.ndarray:
        edge = self.support.edge(y)
        if not self.support.has_uncertain_ends:
            return edge
        low, high = self._ends.T
        return np.where(y < low, -math.inf, np.where(y >= high, math.inf, edge))

    @quietly
    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        mean, variance, ends = np.empty_like(self.loc), np.empty_like(self.loc), self._ends
        for low, high in set(map(tuple, ends.tolist())):
            own = (
                np.s_[:, (ends == (low, high)).all(1)]
                if self.support.has_uncertain_ends
                else np.s_[:]
            )
            mean[own], variance[own] = warped_moments(
                self.loc[own], self.scale[own], self.support, (low, high)
            )
        overall = self._mixed(mean).clip(self.support.low, self.support.high)
        return overall, self._mixed(variance + (mean - overall[..., None]) ** 2)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return self._mixed(upper_tail(-self._scores(self._edge(y))))

    def sf(self, y: np.ndarray) -> np.ndarray:
        return self._mixed(upper_tail(self._scores(self._edge(y))))

    @quietly
    def log_beyond(self, u: np.ndarray, sign: int) -> np.ndarray:
        """Return the log probability of lying past a number of the warped scale, ends aside."""
        return log_sum_exp(log_ndtr(-sign * self._scores(u)) + np.log(self.share), -1)

    @quietly
    def slope(self, y: np.ndarray) -> np.ndarray:
        warp = self.support.warp
        return self._mixed(density(self._scores(warp.forward(y))) / self.scale) * warp.slope(y)

    @quietly
    def logpdf(self, y: np.ndarray) -> np.ndarray:
        support, warp, ends = self.support, self.support.warp, self._ends.T
        z = self._scores(u := warp.forward(y))
        values = z * z / -2 - np.log(self.scale) + (np.log(warp.slope(y)) - LOG_ROOT_TAU)[..., None]
        if (atoms := support.nearest_atom(y) == y).any():
            below, above = (
                np.where(y == end, math.inf, np.abs(warp.forward(y + sign * support.step / 2) - u))
                for sign, end in zip(SIGNS, ends, strict=True)
            )
            cell = Cell.around(z, below[..., None] / self.scale, above[..., None] / self.scale)
            values = np.where(atoms[..., None], cell.log_probability(), values)
        values = log_sum_exp(values + np.log(self.share), -1)
        if self.support.has_uncertain_ends:
            values[(y < ends[0]) | (y > ends[1])] = -math.inf
        return self._never_impossible(values, y)

    def bracket(self, level: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        ends = self.loc + self.scale * float(ndtri(level))
        found = ends.min((1, 2)), (ends * self.share).sum(-1).mean(1), ends.max((1, 2))
        (low, near, high) = map(self.support.warp.inverse, found)
        (first, last) = self.support.uncertain
        return low.clip(max=last), near, high.clip(first)

    def sample(self, draws: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        """The upper half is mirrored, so that its quantiles keep their digits."""
        signs = np.where(uniforms > 0.5, -1, 1)
        levels = (np.minimum(uniforms, 1 - uniforms)).flatten()
        share, loc, scale = (
            a.transpose(2, 0, 1).take(draws, 2).reshape(a.shape[2], -1)
            for a in (self.share, self.loc, self.scale)
        )
        values = _lower_quantiles(levels, share, loc * signs.ravel(), scale)
        values = self.support.warp.inverse(values.reshape(signs.shape) * signs)
        return self.support.nearest(values).clip(*self._ends[draws].T)

    def quadrature(self) -> Iterator[Node]:
        """The piles, and Gauss-Legendre for what each normal has between them."""
        warp, (low, high) = self.support.warp, self._ends.T
        start, stop = (np.where(np.isinf(end), end, warp.forward(end)) for end in (low, high))
        for share, loc, scale in zip(
            *(a.transpose(2, 0, 1) for a in (self.share, self.loc, self.scale)), strict=True
        ):
            first, last = (start - loc) / scale, (stop - loc) / scale
            for end, z, pile in zip(
                (low, high), (-first, last), self.support.uncertain, strict=True
            ):
                if np.isfinite(z).any():
                    points = np.where(np.isfinite(end), end, pile)[None]
                    yield Node(points, (share * upper_tail(z)))
            first, last = first.clip(-_REACH, _REACH), last.clip(-_REACH, _REACH)
            half = (last - first) / 2
            for node, weight in zip(_NODES.tolist(), _WEIGHTS.tolist(), strict=True):
                z = first + (1 + node) * half
                points = warp.inverse(loc + scale * z).clip(low, high)
                weights = weight * half * density(z)
                yield Node(points, (share * weights), np.abs(z) > _OUTER)
