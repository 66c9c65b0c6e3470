"""The network's distribution, with a share of each draw given to another one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sksgld._model.likelihoods.components import Components, Node
from sksgld._predict.mixture import Mixture
from sksgld._utils.arrays import quietly
from sksgld._utils.forks import cached_property

_TINY = 1e-15


def _moments(own: tuple, other: tuple, share: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    (mean, variance), (other_mean, other_variance) = own, other
    gap = other_mean - mean
    return mean + share * gap, (1 - share) * (variance + share * gap**2) + share * other_variance


@dataclass(frozen=True, kw_only=True)
class _Blend(Components):
    own: Components
    other: Components
    #: (row, draw or 1)
    share: np.ndarray

    @property
    def n_draws(self) -> int:
        return self.own.n_draws

    @property
    def heavy_tailed(self) -> bool:
        return self.own.heavy_tailed

    def select(self, rows: np.ndarray) -> Self:
        chosen = super().select(rows)
        return replace(chosen, own=self.own.select(rows), other=self.other.select(rows))

    def _mixed(self, own: np.ndarray, other: np.ndarray) -> np.ndarray:
        return (1 - self.share) * own + self.share * other

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return _moments(self.own.moments(), self.other.moments(), self.share)

    @quietly
    def logpdf(self, y: np.ndarray) -> np.ndarray:
        own = self.own.logpdf(y) + np.log1p(-self.share)
        return np.logaddexp(own, self.other.logpdf(y) + np.log(self.share))

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return self._mixed(self.own.cdf(y), self.other.cdf(y))

    def sf(self, y: np.ndarray) -> np.ndarray:
        return self._mixed(self.own.sf(y), self.other.sf(y))

    def slope(self, y: np.ndarray) -> np.ndarray:
        return self._mixed(self.own.slope(y), self.other.slope(y))

    def bracket(self, level: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        (low, near, high), (first, _, last) = self.own.bracket(level), self.other.bracket(level)
        return np.minimum(low, first), near, np.maximum(high, last)

    def sample(self, draws: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        raise NotImplementedError  # `BlendedMixture` does that.

    def quadrature(self) -> Iterator[Node]:
        share = self.share
        for part, factor in ((self.own, 1 - share), (self.other, share)):
            yield from (node._replace(weights=node.weights * factor) for node in part.quadrature())


class BlendedMixture(Mixture):
    """It lies on the `other`'s support. Moments and samples keep the inner mixture's fast paths.

    If `above`, the other's samples come from the highest uniform numbers, and not the lowest.
    """

    def __init__(
        self, inner: Mixture, other: Components, share: np.ndarray, *, above: bool
    ) -> None:
        self._inner, self._other, self._share, self._above = inner, other, share, above
        self._lie_on(other.support)

    @cached_property
    def parts(self) -> Components:  # type: ignore[override]
        own, share = self._inner.parts, self._share
        return _Blend(support=self.support, own=own, other=self._other, share=share)

    def component_moments(self) -> tuple[np.ndarray, np.ndarray]:
        return _moments(self._inner.component_moments(), self._other.moments(), self._share)

    def component_means(self) -> np.ndarray:
        means = self._inner.component_means()
        return means + self._share * (self._other.moments()[0] - means)

    def sample(self, picks: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        draws = (picks * self._share.shape[1]).astype(np.intp)
        share, levels = self._share[:, draws], 1 - uniforms if self._above else uniforms
        taken = levels < share
        levels = np.where(taken, levels / share.clip(_TINY), (levels - share) / (1 - share))
        levels = (1 - levels if self._above else levels).clip(_TINY, 1 - _TINY)
        samples, (rows, columns) = self._inner.sample(picks, levels), np.nonzero(taken)
        other = self._other.select(rows).sample(draws[:1], levels[rows, columns, None])
        samples[rows, columns] = other[:, 0]
        return samples
