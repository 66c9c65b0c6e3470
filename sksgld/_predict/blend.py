"""The network's distribution, with a share of each draw given to another one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from sksgld._model.likelihoods.components import Components, Node
from sksgld._predict.mixture import Mixture
from sksgld._utils.arrays import as_double
from sksgld._utils.forks import cached_property

_TINY = 1e-15


def _moments(own: tuple, other: tuple, share: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    (mean, variance), (other_mean, other_variance) = (map(np.asarray, p) for p in (own, other))
    gap = other_mean - mean
    return mean + share * gap, (1 - share) * (variance + share * gap**2) + share * other_variance


@dataclass(frozen=True, kw_only=True)
class _Blend(Components):
    own: Components
    other: Components
    #: (row, draw or 1)
    share: Tensor
    #: Whether the other's samples come from the highest uniform numbers, and not the lowest.
    above: bool

    @property
    def n_draws(self) -> int:
        return self.own.n_draws

    @property
    def heavy_tailed(self) -> bool:
        return self.own.heavy_tailed

    def select(self, rows: Tensor) -> Self:
        chosen = super().select(rows)
        return replace(chosen, own=self.own.select(rows), other=self.other.select(rows))

    def _mixed(self, own: Tensor, other: Tensor) -> Tensor:
        return (1 - self.share) * own + self.share * other

    def moments(self) -> tuple[Tensor, Tensor]:
        mean, variance = _moments(self.own.moments(), self.other.moments(), self.share.numpy())
        return as_double(mean), as_double(variance)

    def logpdf(self, y: Tensor) -> Tensor:
        own = self.own.logpdf(y) + (-self.share).log1p()
        return own.logaddexp(self.other.logpdf(y) + self.share.log())

    def cdf(self, y: Tensor) -> Tensor:
        return self._mixed(self.own.cdf(y), self.other.cdf(y))

    def sf(self, y: Tensor) -> Tensor:
        return self._mixed(self.own.sf(y), self.other.sf(y))

    def slope(self, y: Tensor) -> Tensor:
        return self._mixed(self.own.slope(y), self.other.slope(y))

    def bracket(self, level: float) -> tuple[Tensor, Tensor, Tensor]:
        (low, near, high), (first, _, last) = self.own.bracket(level), self.other.bracket(level)
        return low.minimum(first), near, high.maximum(last)

    def sample(self, draws: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        share = self.share.expand(-1, self.n_draws).numpy()[:, draws]
        levels = 1 - uniforms if self.above else uniforms
        taken = levels < share
        levels = np.where(taken, levels / share.clip(_TINY), (levels - share) / (1 - share))
        levels = (1 - levels if self.above else levels).clip(_TINY, 1 - _TINY)
        samples, rows = self.own.sample(draws, levels), np.flatnonzero(taken.any(1))
        other = self.other.select(torch.from_numpy(rows)).sample(draws, levels[rows] * taken[rows])
        samples[rows] = np.where(taken[rows], other, samples[rows])
        return samples

    def quadrature(self) -> Iterator[Node]:
        share = self.share.numpy()
        for part, factor in ((self.own, 1 - share), (self.other, share)):
            yield from (node._replace(weights=node.weights * factor) for node in part.quadrature())


class BlendedMixture(Mixture):
    """It lies on the `other`'s support. Moments keep the inner mixture's fast path."""

    def __init__(
        self, inner: Mixture, other: Components, share: np.ndarray, *, above: bool
    ) -> None:
        self._inner, self._other, self._share, self._above = inner, other, share, above
        self._lie_on(other.support)

    @cached_property
    def parts(self) -> Components:  # type: ignore[override]
        own, share = self._inner.parts, as_double(self._share)
        return _Blend(
            support=self.support, own=own, other=self._other, share=share, above=self._above
        )

    def component_moments(self) -> tuple[np.ndarray, np.ndarray]:
        return _moments(self._inner.component_moments(), self._other.moments(), self._share)
