"""What a predictive distribution gets its rows from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from sklearn.base import TransformerMixin

from sksgld._model.likelihoods.gaussian import Gaussian
from sksgld._model.likelihoods.location_scale import ShiftedNoise
from sksgld._predict.marginal import Marginal
from sksgld._predict.mixture import Mixture
from sksgld._predict.transformed import transformed
from sksgld._table.rows import row_hashes, told_apart


class Source(Protocol):
    """Makes the distributions of chosen rows when asked, so that none has to be stored."""

    @property
    def chunk_rows(self) -> int:
        """How many rows to ask for at a time."""

    @property
    def threaded(self) -> bool:
        """Whether to ask for several chunks at once."""

    @property
    def keys(self) -> np.ndarray:
        """A different hash for each row, of what it holds."""

    @property
    def correlation(self) -> np.ndarray | None:
        """That of the normal scores of the targets' noises, unless they are independent."""

    @property
    def follow_up(self) -> float:
        """The value of y past which no training row was watched, or infinity."""

    def narrowed(self, picks: np.ndarray) -> tuple["Source", np.ndarray]:
        """Return one that may have only the draws at the shares `picks`, and their shares in it."""

    def chunk(self, rows: np.ndarray, *, joint: bool = False) -> Sequence[Marginal]:
        """Return each target's distributions for the rows numbered `rows`.

        If `joint`, each draw is right for all rows together, and not only for each alone.
        """


@dataclass(frozen=True)
class Normals:
    """Normal components given outright, (target, row, draw)."""

    loc: np.ndarray
    scale: np.ndarray
    chunk_rows: int = 1024
    threaded: bool = False
    correlation: None = None
    follow_up: float = np.inf

    @property
    def keys(self) -> np.ndarray:
        cells = np.hstack([*self.loc, *self.scale])
        return told_apart(row_hashes(cells, np.arange(len(cells))))

    def narrowed(self, picks: np.ndarray) -> tuple[Source, np.ndarray]:
        return self, picks

    def chunk(self, rows: np.ndarray, *, joint: bool = False) -> Sequence[Marginal]:
        pairs = zip(self.loc[:, rows], self.scale[:, rows], strict=True)
        return [Mixture(ShiftedNoise(family=Gaussian.family, loc=m, scale=s)) for m, s in pairs]


@dataclass(frozen=True)
class TransformedSource:
    inner: Source
    transformer: TransformerMixin
    threaded: bool = False  # The user's transformer need not be safe in threads.
    follow_up: float = np.inf  # No transformer takes a y with open ends.

    @property
    def chunk_rows(self) -> int:
        return self.inner.chunk_rows

    @property
    def keys(self) -> np.ndarray:
        return self.inner.keys

    @property
    def correlation(self) -> np.ndarray | None:
        return self.inner.correlation

    def narrowed(self, picks: np.ndarray) -> tuple[Source, np.ndarray]:
        inner, picks = self.inner.narrowed(picks)
        return replace(self, inner=inner), picks

    def chunk(self, rows: np.ndarray, *, joint: bool = False) -> Sequence[Marginal]:
        return transformed(self.inner.chunk(rows, joint=joint), self.transformer)
