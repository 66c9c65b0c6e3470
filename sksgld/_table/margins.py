"""One column of a copula: a few of its values, each with its share of the rows.

An ordered value has two scores: its normal score, and a parabola in that. Other levels have
contrasts. Given a normal distribution of those, a value's probability is that of linear
discriminant analysis.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from sksgld._table.columns.base import ColumnEncoder, is_blank
from sksgld._utils.arrays import places_in
from sksgld._utils.forks import cached_property
from sksgld._utils.saved import Saved

_MAX_VALUES, _MAX_LEVELS = 64, 32
_EDGES = special.ndtr(np.linspace(-2.8, 2.8, _MAX_VALUES - 1))


@dataclass(frozen=True, eq=False, kw_only=True)
class Margin(Saved):
    """One column on its own."""

    column: int
    values: np.ndarray
    shares: np.ndarray
    #: The least and the greatest of all its values.
    ends: tuple[float, float]
    #: What else than NaN a blank cell may hold.
    blanks: np.ndarray
    #: Whether the values are the codes of levels, and whether they have an order.
    coded: bool
    ordered: bool
    #: Whether a blank is filled in. Among many levels it is one more, or an unknown one.
    filled: bool

    @classmethod
    def of(
        cls, encoder: ColumnEncoder, column: int, cells: np.ndarray, weights: np.ndarray
    ) -> Self:
        """Keep a few quantiles of many ordered values, or else the commonest levels."""
        known = ~is_blank(cells, blanks := encoder.blanks)
        values, places = np.unique(cells[known], return_inverse=True)
        shares = np.bincount(places, weights[known]) / weights[known].sum()
        span = (float(values[0]), float(values[-1])) if len(values) else (0.0, 0.0)
        ordered = encoder.ordered or len(values) <= 2
        filled = not encoder.embedded and (ordered or len(values) <= _MAX_LEVELS)
        if not ordered:
            kept = np.sort(np.argsort(-shares, kind="stable")[:_MAX_LEVELS])
            values, shares = values[kept], shares[kept]
        elif len(values) > _MAX_VALUES:
            ends = shares.cumsum()
            bins = np.unique(_EDGES.searchsorted(ends - shares / 2), return_inverse=True)[1]
            shares = np.bincount(bins, shares)
            values = values[ends.searchsorted(shares.cumsum() - shares / 2).clip(0, len(ends) - 1)]
        kind = {"coded": encoder.coded, "ordered": ordered, "filled": filled}
        return cls(
            column=column, ends=span, values=values, shares=shares.clip(1e-9), blanks=blanks, **kind
        )

    @property
    def width(self) -> int:
        """How many scores it has."""
        return max(0, min(len(self.values) - 1, 2 if self.ordered else _MAX_LEVELS))

    @cached_property
    def _scores(self) -> np.ndarray:
        """The (value, score) scores, uncorrelated and of unit variance, and last a row of zeros."""
        shares = self.shares / self.shares.sum()
        if self.ordered:
            edges = special.ndtri(np.r_[0, shares.cumsum()[:-1].clip(max=1), 1])
            line = np.diff(-np.exp(-(edges**2) / 2)) / shares
            shapes = line[:, None] ** np.arange(self.width + 1)
        else:
            shapes = np.c_[np.ones(len(shares)), np.eye(len(shares), self.width)]
        roots = np.sqrt(shares)[:, None]
        axes, sizes = np.linalg.qr(shapes * roots)
        return np.vstack([axes * np.sign(sizes.diagonal()) / roots, 0 * axes[0]])[:, 1:]

    def scores(self, cells: np.ndarray, blank: np.ndarray) -> np.ndarray:
        """Return the cells' (row, score) scores, with NaN for those to be filled in."""
        if self.coded and len(self.values) < _MAX_VALUES:
            found = self._scores[places_in(self.values, cells)]
        else:
            found = np.transpose(
                [np.interp(cells / 2, self.values / 2, s) for s in self._scores[:-1].T]
            )
        found[blank] = np.nan if self.filled else 0
        return found

    def probabilities(self, means: np.ndarray, covariances: np.ndarray) -> np.ndarray:
        """Return (row, value) probabilities, given the normal distribution of its first scores."""
        gaps = (scores := self._scores[:-1, : means.shape[1]]) - means[:, None]
        misfits = (gaps @ np.linalg.inv(covariances) * gaps).sum(2) - (scores**2).sum(1)
        return special.softmax(np.log(self.shares) - misfits / 2, axis=1)
