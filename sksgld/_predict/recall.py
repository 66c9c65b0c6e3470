"""Where rows come in copies, a row with the X of a training row is likely to have its y too."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sksgld._model.likelihoods.components import Components
from sksgld._predict.blend import BlendedMixture
from sksgld._predict.mixture import Mixture
from sksgld._table.rows import row_hashes
from sksgld._utils.arrays import as_double
from sksgld._utils.saved import Saved


class Recalled(NamedTuple):
    """(row, k) values of y and their probabilities. The rest of 1 is left to the network."""

    values: np.ndarray
    shares: np.ndarray

    @property
    def rest(self) -> np.ndarray:
        """The network's share, as a column."""
        return 1 - self.shares.sum(1, keepdims=True)

    def logits(self, logits: Tensor) -> Tensor:
        """Return (draw, class, row) logits with the recalled classes mixed in."""
        chosen = self.values[..., None] == np.arange(logits.shape[1])
        own = as_double((self.shares[..., None] * chosen).sum(1).T)
        mixed = torch.logaddexp(logits.log_softmax(1) + as_double(self.rest.T).log(), own.log())
        return mixed.where(own.any(0), logits)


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

    values: Tensor
    shares: Tensor

    def _mean(self, values: Tensor) -> Tensor:
        return (self.shares * values).sum(1, keepdim=True)

    def moments(self) -> tuple[Tensor, Tensor]:
        mean = self._mean(self.values)
        return mean, self._mean((self.values - mean).square())

    def logpdf(self, y: Tensor) -> Tensor:
        return self._mean(self.values == y).log()

    def cdf(self, y: Tensor) -> Tensor:
        return self._mean(self.values <= y)

    def sf(self, y: Tensor) -> Tensor:
        return self._mean(self.values > y)

    def bracket(self, level: float) -> tuple[Tensor, Tensor, Tensor]:
        return self.values.amin(1), self.values[:, 0], self.values.amax(1)

    def sample(self, draws: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        picks = (uniforms[..., None] >= self.shares.numpy().cumsum(1)[:, None, :-1]).sum(2)
        return np.take_along_axis(self.values.numpy(), picks, 1)


def recalling(inner: Mixture, recalled: Recalled) -> Mixture:
    """Blend a mixture on a lattice with what is `recalled`."""
    share = recalled.shares.sum(1, keepdims=True)
    values, shares = (
        inner.nearest_atom(recalled.values),
        recalled.shares / np.where(share, share, 1),
    )
    atoms = _Atoms(support=inner.support, values=as_double(values), shares=as_double(shares))
    return BlendedMixture(inner, atoms, share, above=False)
