"""The predictive distributions of one target, for a chunk of rows. Arrays are (row, point)."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from sksgld._model.likelihoods.components import Node
from sksgld._model.likelihoods.ranges import including_zero

# Quantile levels that cut the line into panels, and Gauss-Legendre nodes on each.
PANEL_LEVELS = expit(np.sinh(np.linspace(-3.6, 3.6, 33)))
PANEL_TOLERANCE = 0.02  # Any cut near the quantile does as well.
NODES, NODE_WEIGHTS = np.polynomial.legendre.leggauss(8)

#: Maps (row, 1) values to (row, k) probabilities.
Tail = Callable[[np.ndarray], np.ndarray]


class LatticeGaps(NamedTuple):
    """Gaps between neighbouring points of a lattice, where the cdf stays at `level`.

    A sum over all the gaps is the sum over these, each counted `weight` times.
    """

    start: np.ndarray
    end: np.ndarray
    level: np.ndarray
    weight: np.ndarray
    #: (row, 2): the points that all of the probability lies between.
    span: np.ndarray


def levels_of_ranges(cdf: Tail, sf: Tail, ranges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return P(Y ≤ lower) and P(lower < Y ≤ upper), by the nearer tail. Ends may be infinite."""
    (below, above), (up_to, beyond) = (
        (
            np.where(np.isinf(end), end > 0, cdf(finite := np.where(np.isinf(end), 0, end))),
            np.where(np.isinf(end), end < 0, sf(finite)),
        )
        for end in np.hsplit(ranges, 2)
    )
    return below, np.where(below > 0.5, above - beyond, up_to - below).clip(np.finfo(float).tiny)


class Marginal(ABC):
    """An equally weighted mixture over draws for each row."""

    #: `Support.seen`, as a (1, 2) array in these units.
    seen: np.ndarray | None

    @property
    def _panel_levels(self) -> np.ndarray:
        return PANEL_LEVELS

    @property
    @abstractmethod
    def heavy_tailed(self) -> bool:
        """Whether the noise has tails that fall as a power."""

    @abstractmethod
    def component_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each draw's mean and variance, (row, draw)."""

    @abstractmethod
    def cdf(self, y: np.ndarray) -> np.ndarray:
        """Return P(Y ≤ y)."""

    @abstractmethod
    def logpdf(self, y: np.ndarray) -> np.ndarray:
        """Return the log density or, at an atom, the log probability."""

    @abstractmethod
    def ppf(self, levels: np.ndarray, tolerance: float = 1e-12) -> np.ndarray:
        """Return the (row, level) quantiles, to a relative `tolerance` in the nearer tail.

        A subclass that works in float32 may fall short of it.
        """

    @abstractmethod
    def sample(self, picks: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        """Turn (row, sample) uniform numbers into samples from the draws at the shares `picks`."""

    @abstractmethod
    def quadrature(self) -> Iterator[Node]:
        """Yield a rule for each draw's mean of a smooth function."""

    @abstractmethod
    def nearest_atom(self, y: np.ndarray) -> np.ndarray:
        """Return the nearest value with a probability of its own; not finite if there is none."""

    @abstractmethod
    def is_atom(self, y: np.ndarray) -> np.ndarray:
        """Tell which values have a probability of their own."""

    @abstractmethod
    def gaps(self, y: np.ndarray) -> LatticeGaps | None:
        """On a lattice, return its gaps, among them the one that holds the (row, 1) `y`."""

    def sf(self, y: np.ndarray) -> np.ndarray:
        """Return P(Y > y)."""
        return 1 - self.cdf(y)

    def range_levels(self, ranges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the probabilities up to (row, 2) ranges, and within them, as columns."""
        return levels_of_ranges(self.cdf, self.sf, including_zero(ranges))

    def mass(self, y: np.ndarray) -> np.ndarray:
        """Return P(Y = y)."""
        atoms = self.is_atom(y)
        return np.exp(np.where(atoms, self.logpdf(y), -np.inf)) if atoms.any() else 0.0 * atoms

    def component_means(self) -> np.ndarray:
        """Return the first of the `component_moments`, which may be cheaper alone."""
        return self.component_moments()[0]

    def mean(self) -> np.ndarray:
        """Return the first of the `moments`."""
        return self.component_means().mean(-1)

    def moments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the mean, the epistemic variance and the noise variance."""
        means, variances = self.component_moments()
        return means.mean(-1), means.var(-1), variances.mean(-1)

    def crps(self, y: np.ndarray) -> np.ndarray:
        """Integrate (F(x) - [x ≥ y])² over panels that end at quantiles and at y."""
        if gaps := self.gaps(y):
            below = np.clip(y, gaps.start, gaps.end) - gaps.start
            above = gaps.end - gaps.start - below
            inside = gaps.weight * (gaps.level**2 * below + (1 - gaps.level) ** 2 * above)
            outside = np.abs(y - np.clip(y, gaps.span[:, :1], gaps.span[:, 1:]))
            return inside.sum(-1, keepdims=True) + outside
        cuts = self.ppf(self._panel_levels, PANEL_TOLERANCE)
        edges = np.sort(np.hstack([np.where(np.isinf(cuts), y, cuts), y]))
        half = np.diff(edges) / 2
        used = half.any(0)  # An atom leaves many panels with no width.
        half, starts = half[:, used], edges[:, :-1][:, used]
        if not used.any():
            return np.zeros_like(y)
        points = starts[..., None] + (1 + NODES) * half[..., None]
        levels = self.cdf(points.reshape(len(y), -1)).reshape(points.shape)
        total = ((levels - (starts >= y)[..., None]) ** 2 * NODE_WEIGHTS).sum(-1)
        return (total * half).sum(-1, keepdims=True)
