"""Where rows come in copies, a row with the X of a training row is likely to have its y too."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from sksgld._arrays import as_double
from sksgld._forks import cached_property
from sksgld._input.rows import row_hashes
from sksgld._prediction.mixture import Mixture
from sksgld._responses.components import Components
from sksgld._saved import Saved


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
class _WithAtoms(Components):
    """Components on a lattice, and (row, k) `values` on it that take `shares` of every draw."""

    parts: Components
    values: Tensor
    shares: Tensor

    @property
    def n_draws(self) -> int:
        return self.parts.n_draws

    def select(self, rows: Tensor) -> Self:
        return replace(super().select(rows), parts=self.parts.select(rows))

    @property
    def _recalled(self) -> Recalled:
        return Recalled(self.values.numpy(), self.shares.numpy())

    def _mixed(self, own: Tensor, recalled: Tensor) -> Tensor:
        rest = as_double(self._recalled.rest)
        return rest * own + (self.shares * recalled).sum(1, keepdim=True)

    def moments(self) -> tuple[Tensor, Tensor]:
        means, variances = self.parts.moments()
        mixed = _moments(means.numpy(), variances.numpy(), self._recalled)
        return as_double(mixed[0]), as_double(mixed[1])

    def logpdf(self, y: Tensor) -> Tensor:
        own = self.parts.logpdf(y) + as_double(self._recalled.rest).log()
        return own.logaddexp((self.shares * (self.values == y)).sum(1, keepdim=True).log())

    def cdf(self, y: Tensor) -> Tensor:
        return self._mixed(self.parts.cdf(y), self.values <= y)

    def sf(self, y: Tensor) -> Tensor:
        return self._mixed(self.parts.sf(y), self.values > y)

    def bracket(self, level: float) -> tuple[Tensor, Tensor, Tensor]:
        low, near, high = self.parts.bracket(level)
        values = self.values.where(self.shares > 0, near[:, None])
        return low.minimum(values.amin(1)), near, high.maximum(values.amax(1))

    def sample(self, draws: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        edges = self.shares.numpy().cumsum(1)
        picks = (uniforms[..., None] >= edges[:, None]).sum(2)
        fresh, taken = picks == edges.shape[1], edges[:, -1:]
        own = self.parts.sample(draws, np.where(fresh, (uniforms - taken) / (1 - taken), 0.5))
        return np.where(fresh, own, np.take_along_axis(self.values.numpy(), picks * ~fresh, 1))


def _moments(
    means: np.ndarray, variances: np.ndarray, recalled: Recalled
) -> tuple[np.ndarray, np.ndarray]:
    values, shares, rest = *recalled, recalled.rest
    mixed = rest * means + (shares * values).sum(1, keepdims=True)
    gaps = (shares[:, None] * (values[:, None] - mixed[..., None]) ** 2).sum(2)
    return mixed, rest * (variances + (means - mixed) ** 2) + gaps


class RecallingMixture(Mixture):
    """A mixture on a lattice, with what is `recalled`. Moments keep the inner one's fast path."""

    def __init__(self, inner: Mixture, recalled: Recalled) -> None:
        values = inner.nearest_atom(recalled.values)
        self._inner, self._recalled = inner, recalled._replace(values=values)
        self._lie_on(inner._support)

    @cached_property
    def parts(self) -> Components:  # type: ignore[override]
        values, shares = map(as_double, self._recalled)
        inner = self._inner.parts
        return _WithAtoms(support=inner.support, parts=inner, values=values, shares=shares)

    def component_moments(self) -> tuple[np.ndarray, np.ndarray]:
        return _moments(*self._inner.component_moments(), self._recalled)
