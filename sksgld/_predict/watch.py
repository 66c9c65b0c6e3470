"""New rows that are unlike the training rows: far cells, and whole columns that look broken."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse, special

from sksgld._table.columns.base import is_blank
from sksgld._table.columns.dates import Dates
from sksgld._table.columns.levels import BLANK, Levels, label
from sksgld._table.columns.numbers import Numbers
from sksgld._table.encoding import TableEncoder
from sksgld._table.frames import as_columns, read_table
from sksgld._table.rows import column_ranges, dense, name_rows
from sksgld._table.training_rows import TrainingRows
from sksgld._utils.arrays import chunk_size, quietly
from sksgld._utils.saved import Saved
from sksgld._utils.warn import warn

_RANGES, _MAX_COLUMNS = 3, 3
_USUAL_SCALES = 7  # The range of a normal column.
#: A column is judged on so many rows. Fewer may well be alike, as those of one customer are.
_LEAST_ROWS, _MAX_ROWS, _LEAST_VALUES = 20, 1024, 10
#: The share of rows that is a whole column, and how unlikely it must be among rows like fit's.
_WHOLE, _CHANCE = 0.95, 1e-6
#: Other units move all quartiles by this factor, or the median this share of the range beyond it.
_FACTOR, _BEYOND = 5, 0.5


def _some(n_rows: int, n_columns: int) -> slice:
    return np.s_[:: -(-n_rows // min(_MAX_ROWS, chunk_size(n_columns)))]


def _quartiles(values: np.ndarray) -> np.ndarray:
    """Return each column's three, or NaN if it has few values."""
    counts = np.count_nonzero(~np.isnan(values), axis=0)
    ranks = np.arange(1, 4)[:, None] * counts // 4
    found = np.take_along_axis(np.sort(values, axis=0), ranks, axis=0)
    return np.where(counts >= _LEAST_VALUES, found, np.nan)


def _sizes(cells: np.ndarray) -> np.ndarray:
    """A 0 is the same in any units."""
    return np.where(cells == 0, np.nan, np.abs(cells))


def _blanks(encoder: TableEncoder, cells: np.ndarray) -> np.ndarray:
    found = np.isnan(cells)
    for own in encoder.encoders:
        if own.blanks.size:
            found[:, own.columns] = is_blank(cells[:, own.columns], own.blanks)
    return found


def _is_whole(count: Any, total: Any, usual: Any) -> Any:
    return (count >= _WHOLE * total) & (special.bdtrc(count - 1, total, usual) < _CHANCE)


def _listed(found: list[str], joint: str) -> str:
    more = [f"{len(found) - _MAX_COLUMNS} more column(s)"] * (len(found) > _MAX_COLUMNS)
    return joint.join(found[:_MAX_COLUMNS] + more)


@dataclass(frozen=True, eq=False, kw_only=True)
class Watch(Saved):
    """What each raw column held in training. A NaN leaves it unwatched."""

    #: (2, column): the values past which a regressor warns of a cell.
    fences: np.ndarray | None
    #: (2, column): the least and the greatest number.
    ends: np.ndarray
    #: (3, column): the quartiles of the numbers' sizes.
    sizes: np.ndarray
    #: The shares of rows to expect with a blank, and with a new level.
    blank: np.ndarray
    new: np.ndarray

    @classmethod
    @quietly
    def of(cls, training: TrainingRows, running: Sequence[int], *, far_cells: bool) -> Self:
        """Dates and the `running` numbers are expected to move on."""
        encoder, rows = training.encoder, training.evidence.rows
        cells = encoder.raw(training.cells)
        low, high, _ = column_ranges(cells, rows)
        scales, new, used = np.full((3, len(low)), np.nan)
        used[[item.column for item in encoder.describe()]] = 1
        for own in encoder.encoders:
            if isinstance(own, Numbers) and not isinstance(own, Dates):
                scales[own.columns[own.scaler.used]] = own.scaler.scale
            elif isinstance(own, Levels):  # Good and Turing's estimate.
                counts = np.unique(cells[rows, own.columns[0]], return_counts=True)[1]
                new[own.columns] = (np.count_nonzero(counts == 1) + 1) / (len(rows) + 1)
        for slopes in encoder.slopes:  # An effect in their population is asked for by new names.
            new[slopes.columns] = np.nan
        scales[list(running)] = used[list(running)] = np.nan
        steady = np.where(np.isnan(scales), np.nan, 1)
        scales[list(encoder.ignored)] = np.nan  # An exposure may be of any length.
        # A column with a long tail will have values well beyond its last.
        room = _RANGES * (high - low) * np.maximum((high - low) / scales / _USUAL_SCALES, 1) ** 2
        some = dense(cells[rows[_some(len(rows), len(low))]])
        return cls(
            fences=np.stack([low - room, high + room]) if far_cells else None,
            ends=np.stack([low, high]) * steady,
            sizes=_quartiles(_sizes(some)) * steady,
            blank=(_blanks(encoder, some).sum(0) + 1) / (len(some) + 1) * used,
            new=new * used,
        )

    @quietly
    def _other_units(self, cells: np.ndarray, times: Any) -> Iterator[tuple[int, str]]:
        """One value in all rows, or in most where fit had many, is a what-if and no other unit."""
        sizes, (low, high) = _sizes(cells), self.ends
        quartiles, medians = _quartiles(sizes), _quartiles(cells)[1]
        ratios, largest = quartiles / self.sizes, np.maximum(-low, high)
        scaled = (ratios > _FACTOR).all(0) | (ratios < 1 / _FACTOR).all(0)
        scaled &= (quartiles[0] < quartiles[2]) | (self.sizes[0] == self.sizes[2])
        beyond = np.maximum(low - medians, medians - high) > _BEYOND * (high - low)
        scaled[times] = beyond[times] = False
        # This shows even in a rare flag, or in the year.
        beyond |= (np.fmin.reduce(sizes) > _FACTOR * largest) & ((sizes > 0).sum(0) > 1)
        least, most = np.fmin.reduce(cells), np.fmax.reduce(cells)
        for j in np.flatnonzero((least < most) & (scaled | beyond)).tolist():
            if scaled[j]:
                yield j, f"holds numbers about {float(f'{ratios[1, j]:.1g}'):g} times those of fit"
            else:
                now, before = (f"{a[j]:g} to {b[j]:g}" for a, b in ((least, most), self.ends))
                yield j, f"runs from {now}, and ran from {before} in fit"

    def _new_levels(
        self, encoder: TableEncoder, cells: np.ndarray, blank: np.ndarray, X: Any
    ) -> Iterator[tuple[int, str]]:
        """Even a few rows show another spelling, if they hold several of a short list's levels."""
        count, total = (cells < 0).sum(0), (~blank).sum(0)
        whole = _is_whole(count, total, self.new) & (len(cells) >= _LEAST_ROWS)
        for j in np.flatnonzero(whole | (count == total) & (self.new >= 0)).tolist():
            if isinstance(own := encoder.encoder_of(j), Levels):
                known = [level for level in own.levels if level != BLANK]
                values = map(label, as_columns(read_table(X, "predict"), [j])[j].distinct[0])
                new = sorted(set(values).difference(known))
                if whole[j] or (len(new) > 1 and not own.embedded):
                    text = f"holds {new[:3]} where fit had levels such as {known[-3:]}, so they"
                    yield j, f"{text} count as unknown (as they should, if they are new groups)"

    def _broken(self, encoder: TableEncoder, cells: Any, X: Any) -> dict[int, str]:
        """Say what has changed in each such column."""
        cells = dense(encoder.raw(cells[_some(*cells.shape)]))
        blank = _blanks(encoder, cells)
        found = dict(self._new_levels(encoder, cells, blank, X))
        if len(cells) >= _LEAST_ROWS:
            found |= self._other_units(cells, list(encoder.time.columns if encoder.time else ()))
            for j in np.flatnonzero(_is_whole(blank.sum(0), len(cells), self.blank)).tolist():
                now, before = blank[:, j].mean(), self.blank[j]
                found[j] = f"is blank in {now:.0%} of the rows, and was in {before:.0%} in fit"
        return found

    def _far(self, cells: Any) -> dict[int, np.ndarray]:
        """Return the rows of each column's far cells."""
        if (fences := self.fences) is None:
            return {}
        if sparse.issparse(cells):
            low, high = fences[:, (cells := cells.tocoo()).col]
            rows, columns = (a[(cells.data < low) | (cells.data > high)] for a in cells.coords)
        else:
            rows, columns = np.nonzero((cells < fences[0]) | (cells > fences[1]))
        return {j: rows[columns == j] for j in np.unique(columns).tolist()} if len(rows) else {}

    def check(self, encoder: TableEncoder, cells: Any, names: Any, X: Any) -> None:
        """Give one warning of all that is odd. Without the user's own `X`, only of far cells."""
        broken = self._broken(encoder, cells, X) if X is not None and cells.shape[0] > 1 else {}
        far = {j: rows for j, rows in self._far(encoder.raw(cells)).items() if j not in broken}
        if not (broken or far):
            return
        names, parts = range(encoder.n_columns) if names is None else names, []
        if broken:
            found = [f"column {names[j]!r} {text}" for j, text in sorted(broken.items())]
            parts.append(
                f"X may be broken: {_listed(found, '; and ')}. Check its source and its units "
                "before you trust these predictions."
            )
        if far:
            found = [f"column {names[j]!r} at {name_rows(rows)}" for j, rows in far.items()]
            parts.append(
                f"X lies far outside its range in fit, in {_listed(found, '; and in ')}. Those "
                "predictions are guesses, and may rule a total. Check the cells and their units."
            )
            if (count := cells.shape[0]) > 1:
                parts.append(
                    f"Positions are among the {count} rows given, which may be one fold's."
                )
        warn(" ".join(parts))
