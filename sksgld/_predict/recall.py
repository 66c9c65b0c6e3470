"""Where rows come in copies, a row with the X of a training row is likely to have its y too."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from sksgld._model.likelihoods.components import Components
from sksgld._predict.blend import BlendedMixture
from sksgld._predict.mixture import Mixture
from sksgld._table.rows import row_hashes
from sksgld._utils.arrays import quietly
from sksgld._utils.saved import Saved


class Recalled(NamedTuple):
    """(row, k) values of y and their probabilities. The rest of 1 is left to the network."""

    values: np.ndarray
    shares: np.ndarray

    @property
    def rest(self) -> np.ndarray:
        """The network's share, as a column."""
        return 1 - self.shares.sum(1, keepdims=True)

    @quietly
    def logits(self, logits: np.ndarray) -> np.ndarray:
        """Return (draw, class, row) logits with the recalled classes mixed in."""
        chosen = self.values[..., None] == np.arange(logits.shape[1])
        own = (self.shares[..., None] * chosen).sum(1).T
        mixed = np.logaddexp(log_softmax(logits, 1) + np.log(self.rest.T), np.log(own))
        return np.where(own.any(0), mixed, logits)


@dataclass(frozen=True, eq=False)
class Recall(Saved):
    """A Dirichlet process for each X, around the network's own distribution p(y).

    After n rows with that X, of which n(y) had y, and at the concentration c:
    P(y) = (n(y) + c p(y)) / (n + c).
    """

    #: Of each distinct training row, in order of the first: a hash of its X, its y, its copies.
    keys: np.ndarray
    values: np.ndarray
    counts: np.ndarray
    concentration: float

    def look_up(self, cells: np.ndarray) -> Recalled:
        """Return what is recalled for a chunk of rows."""
        keys = row_hashes(cells, np.arange(len(cells)))
        start, end = (self.keys.searchsorted(keys, side)[:, None] for side in ("left", "right"))
        places = start + np.arange(max(1, (end - start).max()))
        counts = self.counts.take(places, mode="clip") * (places < end)
        shares = counts / (counts.sum(1, keepdims=True) + self.concentration)
        return Recalled(self.values.take(places, mode="clip"), shares)


@dataclass(frozen=True, kw_only=True)
class _Atoms(Components):
    """(row, k) `values` on a lattice, with their probabilities. All draws share them."""

    values: np.ndarray
    shares: np.ndarray

    def _mean(self, values: np.ndarray) -> np.ndarray:
        return (self.shares * values).sum(1, keepdims=True)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        mean = self._mean(self.values)
        return mean, self._mean((self.values - mean) ** 2)

    @quietly
    def logpdf(self, y: np.ndarray) -> np.ndarray:
        return np.log(self._mean(self.values == y))

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return self._mean(self.values <= y)

    def sf(self, y: np.ndarray) -> np.ndarray:
        return self._mean(self.values > y)

    def bracket(self, level: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.values.min(1), self.values[:, 0], self.values.max(1)

    def sample(self, draws: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        picks = (uniforms[..., None] >= self.shares.cumsum(1)[:, None, :-1]).sum(2)
        return np.take_along_axis(self.values, picks, 1)


def recalling(inner: Mixture, recalled: Recalled) -> Mixture:
    """Blend a mixture on a lattice with what is `recalled`."""
    share = recalled.shares.sum(1, keepdims=True)
    values = inner.nearest_atom(recalled.values)
    shares = recalled.shares / np.where(share, share, 1)
    atoms = _Atoms(support=inner.support, values=values, shares=shares)
    return BlendedMixture(inner, atoms, share, above=False)
