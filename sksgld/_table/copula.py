"""What the rest of a row says of its blank cells: a Gaussian copula of the columns.

The scores of all its `margins` have a joint normal distribution. y has no part in it.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special, stats

from sksgld._table.columns.base import ColumnEncoder, is_blank
from sksgld._table.margins import Margin
from sksgld._table.normal import JointNormal
from sksgld._table.rows import dense
from sksgld._table.scaling import center_and_scale
from sksgld._utils.arrays import chunk_size, chunks, fill_by_chunks, quietly, trues_first
from sksgld._utils.forks import cached_property
from sksgld._utils.saved import Saved

#: How many ways of filling in a row there are. They come in opposite pairs, and any run of 2, 4,
#: 8... of them is evenly spread.
N_VERSIONS = 256
_MAX_SCORES = 256
_MIN_ROWS, _MAX_ROWS, _CELLS = 1000, 20_000, 2**17
#: The scores that a row may lack on average. Its cost goes with the cube of their number.
_MAX_MISSING = 40
_MAX_EXCESS = 8  # In standard deviations. A cell further out is likelier to be wrong.


class Doubts(NamedTuple):
    """Some rows' blank cells."""

    #: (row, margin)
    blank: np.ndarray
    #: By margin: the (blank cell, value) probabilities.
    probabilities: dict[int, np.ndarray]
    #: (row, place, place): the root of the correlations between a row's blank cells, in order.
    roots: np.ndarray
    #: (row, margin): how many standard deviations a blank lies beyond its margin's values.
    excess: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class Copula(Saved):
    """It holds the columns that have blanks, and as many of the others as there is room for."""

    margins: tuple[Margin, ...]
    joint: JointNormal
    #: (version, margin): standard normal numbers.
    normals: np.ndarray
    #: Of each margin: whether a blank hides a value that acts on y, so that each version draws one.
    #: Otherwise it gets the mean of its values' inputs, beside the input that marks it.
    drawn: np.ndarray
    #: Whether it is a blank's own parabola that counts, and not those of the known cells: both
    #: would count one link twice. Theirs predict better. Its own lets it spread more widely under
    #: one treatment than under another, which an effect needs.
    spreads: bool
    #: The monotone columns. They fill in no blank, through which they could move f either way.
    unread: tuple[int, ...]

    @classmethod
    def learn(
        cls,
        encoders: Sequence[tuple[int, ColumnEncoder]],
        cells: Any,
        rows: np.ndarray,
        weights: np.ndarray,
        unshrunk: Sequence[int],
        unread: Collection[int],
    ) -> Self | None:
        """Take columns in the order of their `encoders`. Return None if none varies."""
        encoders = encoders[:_MAX_SCORES]
        some = cls.sample(len(rows), len(encoders))
        table, weights = dense(cells[rows[some]][:, [n for n, _ in encoders]]), weights[some]
        margins = [Margin.of(e, n, table[:, j], weights) for j, (n, e) in enumerate(encoders)]
        widths = np.array([margin.width for margin in margins])
        pairs = zip(margins, table.T, strict=True)
        lacking = widths * [m.filled * is_blank(own, m.blanks).mean() for m, own in pairs]
        room = (lacking.cumsum() <= _MAX_MISSING) | (lacking == 0)
        room &= widths.cumsum() <= _MAX_SCORES
        if not (kept := np.flatnonzero((widths > 0) & room)).size:
            return None
        points = stats.qmc.Sobol(len(kept), seed=0).random(N_VERSIONS // 2)
        half = special.ndtri((np.floor(points * len(points)) + 0.5) / len(points))
        found = cls(
            margins=tuple(margins[number] for number in kept),
            joint=JointNormal(np.empty(0), np.empty((0, 0))),
            normals=np.stack([half, -half], 1).reshape(N_VERSIONS, -1).astype(np.float32),
            drawn=np.ones(len(kept), dtype=bool),
            spreads=bool(unshrunk),
            unread=tuple(unread),
        )
        whole = np.isin(found.columns, unshrunk).repeat(widths[kept])
        return replace(found, joint=JointNormal.learn(found.scores(table[:, kept]), weights, whole))

    @staticmethod
    def sample(n_rows: int, n_columns: int) -> slice:
        """Return which rows of a table to learn from."""
        return np.s_[:: -(-n_rows // np.clip(_CELLS // max(n_columns, 1), _MIN_ROWS, _MAX_ROWS))]

    @cached_property
    def columns(self) -> np.ndarray:
        """Those of the margins. Its methods take the cells of these alone."""
        return np.array([margin.column for margin in self.margins])

    @cached_property
    def _codes(self) -> tuple[np.ndarray, np.ndarray]:
        """Each margin's `blanks`, and which margin that is."""
        counts = [len(margin.blanks) for margin in self.margins]
        codes = np.concatenate([margin.blanks for margin in self.margins])
        return codes, np.arange(len(counts)).repeat(counts)

    @cached_property
    def filled(self) -> np.ndarray:
        """That of each margin."""
        return np.array([margin.filled for margin in self.margins])

    def _blank(self, cells: np.ndarray) -> np.ndarray:
        found, (codes, owners) = np.isnan(cells), self._codes
        if len(codes):
            rows, places = np.nonzero(cells[:, owners] == codes)
            found[rows, owners[places]] = True
        return found

    def blank(self, cells: np.ndarray) -> np.ndarray:
        """Tell which cells are to be filled in."""
        return self._blank(cells) & self.filled

    def blanks_in(self, table: Any, rows: np.ndarray) -> np.ndarray:
        """Tell that of some rows of a whole table of cells."""

        def piece(some: slice) -> list[np.ndarray]:
            return [self.blank(dense(table[rows[some]][:, self.columns]))]

        return fill_by_chunks(len(rows), chunk_size(len(self.columns)), piece)[0]

    def scores(self, cells: np.ndarray) -> np.ndarray:
        """Return the (row, score) scores, with NaN for those of blanks."""
        columns = zip(self.margins, cells.T, self._blank(cells).T, strict=True)
        return np.hstack([margin.scores(own, blank) for margin, own, blank in columns])

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum([0, *(margin.width for margin in self.margins)])[:-1]

    def doubts(self, cells: np.ndarray) -> Doubts:
        """Say what each row's other cells make of its blank ones."""
        blank = self.blank(cells)
        cells = np.where(np.isin(self.columns, self.unread), np.nan, cells)
        scores = self.scores(cells)
        if self.spreads:
            scores[:, self._starts[[m.ordered and m.width == 2 for m in self.margins]] + 1] = np.nan
        count, size = blank.sum(1).max(), chunk_size(np.isnan(scores).sum(1).max() ** 2)
        excess = self._excess(cells)
        parts = [
            self._doubts(scores[s], blank[s], excess[s], count) for s in chunks(len(cells), size)
        ]
        probabilities = {
            number: np.concatenate(
                [p.probabilities[number] for p in parts if number in p.probabilities]
            )
            for number in np.flatnonzero(blank.any(0)).tolist()
        }
        roots, excess = (np.concatenate(own) for own in list(zip(*parts, strict=True))[2:])
        return Doubts(blank, probabilities, roots, excess)

    @cached_property
    def _ranges(self) -> np.ndarray:
        """Half of each margin's ends and of its standard deviation. Levels have no ends."""
        found = np.array(
            [[*m.ends, center_and_scale(m.values[:, None], m.shares)[1][0]] for m in self.margins]
        )
        found[[margin.coded for margin in self.margins], :2] = -np.inf, np.inf
        return found.T / 2

    @quietly
    def _excess(self, cells: np.ndarray) -> np.ndarray:
        """Return how far known cells lie beyond their ends, which their scores do not show."""
        low, high, scale = self._ranges
        excess = np.where(self._blank(cells), 0, (cells / 2 - (cells / 2).clip(low, high)) / scale)
        return np.nan_to_num(excess).clip(-_MAX_EXCESS, _MAX_EXCESS)

    def _doubts(
        self, scores: np.ndarray, blank: np.ndarray, excess: np.ndarray, count: int
    ) -> Doubts:
        means, _, covariances = self.joint.given(scores)
        if len(far := np.flatnonzero(excess.any(1))):
            moved = scores[far]
            moved[:, self._starts] += excess[far]
            excess[far] = (self.joint.given(moved).means - means[far])[:, self._starts]
        # (row, margin): where a margin's first score is among the row's missing ones.
        firsts = (np.isnan(scores).cumsum(1) - 1).clip(0)[:, self._starts]

        def block(rows: np.ndarray, places: np.ndarray) -> np.ndarray:
            return covariances[rows[:, None, None], places[:, :, None], places[:, None]]

        found = {}
        for number in np.flatnonzero(blank.any(0)).tolist():
            margin, rows = self.margins[number], np.flatnonzero(blank[:, number])
            own = np.arange(1 if margin.ordered and not self.spreads else margin.width)
            found[number] = margin.probabilities(
                means[rows[:, None], self._starts[number] + own],
                block(rows, firsts[rows, number, None] + own),
            )
        # Only ordered values are drawn together: a level's score does not say which other it is.
        rows, owners = np.arange(len(blank)), trues_first(blank)[:, :count]
        linked = blank[rows[:, None], owners] & np.array([m.ordered for m in self.margins])[owners]
        own = block(rows, firsts[rows[:, None], owners])
        roots = np.linalg.cholesky(
            np.where(linked[:, None] & linked[..., None], own, np.eye(count))
        )
        return Doubts(blank, found, roots / np.linalg.norm(roots, axis=2, keepdims=True), excess)
