"""The mixture over draws, for any likelihood's components."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import comb

from sksgld._model.likelihoods.components import Components, Node
from sksgld._model.likelihoods.ranges import including_zero
from sksgld._model.likelihoods.support import Support
from sksgld._predict.marginal import NODES, LatticeGaps, Marginal, levels_of_ranges
from sksgld._predict.quantiles import quantile
from sksgld._utils.arrays import log_sum_exp


def _summation_rule(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return whole nodes and weights, on a new last axis, for sums over 0, 1, ..., size - 1.

    Up to as many terms as there are nodes, it is the sum itself. Beyond, the nodes are nearly
    Gauss-Legendre's, with the weights that sum every polynomial through them exactly.
    """
    orders = np.arange(len(NODES))
    distinct, places = np.unique(sizes, return_inverse=True)
    count = np.maximum(distinct, len(NODES))[:, None]
    nodes = orders + np.round((count - len(NODES)) * (1 + NODES) / 2)
    totals = comb(count, orders + 1)  # Of the binomial coefficients C(k, order) over k < count.
    shares = comb(nodes[:, None], orders[:, None]) / totals[..., None] * count[..., None]
    weights = np.linalg.solve(shares, np.ones((*nodes.shape, 1)))[..., 0] * count
    weights = np.where(distinct[:, None] > len(NODES), weights, orders < distinct[:, None])
    return nodes[places.reshape(sizes.shape)], weights[places.reshape(sizes.shape)]


class Mixture(Marginal):
    """Nothing here assumes that the components are symmetric, or continuous."""

    def __init__(self, parts: Components, outputs: np.ndarray | None = None) -> None:
        self.parts = parts
        #: (draw, row): the network's first output for this target, if they come from one.
        self.outputs = outputs
        self._lie_on(parts.support)

    def _lie_on(self, support: Support) -> None:
        self.support = support
        self.seen = None if support.seen is None else np.array([support.seen])

    @property
    def on_lattice(self) -> bool:
        """Whether every possible value has a probability of its own."""
        return bool(self.support.step)

    @property
    def heavy_tailed(self) -> bool:
        return self.parts.heavy_tailed

    def _pointwise(self, y: np.ndarray, compute: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        points = self.support.settle(y).T[..., None]
        return np.stack([compute(point) for point in points], axis=-1)

    def component_moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self.parts.moments()

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return self._pointwise(y, lambda point: self.parts.cdf(point).mean(-1).clip(0, 1))

    def sf(self, y: np.ndarray) -> np.ndarray:
        return self._pointwise(y, lambda point: self.parts.sf(point).mean(-1).clip(0, 1))

    def draw_sf(self, y: np.ndarray) -> np.ndarray:
        """Return each draw's own `sf` at the (row, 1) `y`."""
        return self.parts.sf(self.support.settle(y))

    def draw_levels(self, ranges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each draw's probability below (row, 2) ranges, and on them, exact values too."""

        def cdf(y: np.ndarray) -> np.ndarray:
            return self.parts.cdf(self.support.settle(y))

        exact = ranges[:, :1] == ranges[:, 1:]
        y = np.where(exact, ranges[:, :1], 0)
        atoms = self.is_atom(y) & exact
        mass = np.exp(np.where(atoms, self.draw_logpdf(y) if atoms.any() else 0, -np.inf))
        if exact.all():
            return cdf(y) - mass, mass
        below, within = levels_of_ranges(
            cdf, self.draw_sf, including_zero(ranges, self.support.slack)
        )
        return below - mass, np.where(exact, mass, within)

    def range_levels(self, ranges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        below, within = self.draw_levels(ranges)
        return below.mean(1, keepdims=True), within.mean(1, keepdims=True)

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        def log_mean(point: np.ndarray) -> np.ndarray:
            values = self.parts.logpdf(point)
            return log_sum_exp(values, -1) - math.log(values.shape[-1])

        return self._pointwise(y, log_mean)

    def draw_logpdf(self, y: np.ndarray) -> np.ndarray:
        """Return each draw's own `logpdf` at the (row, 1) `y`."""
        return self.parts.logpdf(self.support.settle(y))

    def draw_log_likelihoods(self, ranges: np.ndarray) -> np.ndarray:
        """Return that where (row, 2) ranges have no width, and else their log probability."""
        exact = ranges[:, :1] == ranges[:, 1:]
        densities = self.draw_logpdf(np.where(exact, ranges[:, :1], 0))
        within = 1 if exact.all() else np.where(exact, 1, self.draw_levels(ranges)[1])
        return np.where(exact, densities, np.log(within))

    def ppf(self, levels: np.ndarray, tolerance: float = 1e-12) -> np.ndarray:
        values = [quantile(self.parts, level, tolerance) for level in levels.tolist()]
        return np.stack(values, axis=-1)

    def sample(self, picks: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        return self.parts.sample((picks * self.parts.n_draws).astype(np.intp), uniforms)

    def nearest_atom(self, y: np.ndarray) -> np.ndarray:
        return self.support.nearest_atom(y)

    def is_atom(self, y: np.ndarray) -> np.ndarray:
        return np.abs(y - self.nearest_atom(y)) <= self.support.slack

    def _summands(self, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return lattice points, those after them, and weights, to sum up to the last edge."""
        step = self.support.step
        nodes, weights = _summation_rule(np.round(np.diff(edges) / step))
        weights = weights.reshape(len(edges), -1)
        points = (edges[:, :-1, None] + step * nodes).reshape(len(edges), -1)
        points = np.where(weights != 0, points, edges[:, :1])
        used = np.argsort(weights == 0, kind="stable")[:, : max(1, (weights != 0).sum(1).max())]
        points, weights = (np.take_along_axis(a, used, axis=1) for a in (points, weights))
        return self.nearest_atom(points), self.nearest_atom(points + step), weights

    def gaps(self, y: np.ndarray) -> LatticeGaps | None:
        if not self.support.step:
            return None
        edges = self.ppf(self._panel_levels)
        cuts = self.support.floor(y) + np.array([0, self.support.step])
        edges = np.sort(np.hstack([edges, np.clip(cuts, edges[:, :1], edges[:, -1:])]))
        start, end, weight = self._summands(edges)
        return LatticeGaps(start, end, self.cdf(start), weight, edges[:, [0, -1]])

    def quadrature(self) -> Iterator[Node]:
        if not self.support.step:
            yield from self.parts.quadrature()
            return
        # E g(Y) = g(first) + Σ P(Y > k) (g(next) - g(k)), which holds up where a draw is narrow.
        edges = self.ppf(self._panel_levels)
        yield Node(edges[:, :1], 1.0)
        for start, end, weight in zip(
            *(a.T[..., None] for a in self._summands(edges)), strict=True
        ):
            above = weight * self.parts.sf(start)
            yield from (Node(end, above), Node(start, -above))

    def crps(self, y: np.ndarray) -> np.ndarray:
        exact = self.parts.mixture_crps(y)
        return super().crps(y) if exact is None else exact
