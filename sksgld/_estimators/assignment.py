"""How an unshrunk column got its values: within clusters, by clusters, or from another column."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

from sksgld._table.columns.base import is_blank
from sksgld._table.columns.categories import Categories
from sksgld._table.columns.dates import Dates
from sksgld._table.columns.levels import Levels
from sksgld._table.columns.slopes import Slopes
from sksgld._table.columns.texts import Text
from sksgld._table.columns.timeline import Timeline
from sksgld._table.encoding import TableEncoder
from sksgld._table.rows import dense, row_hashes
from sksgld._table.training_rows import TrainingRows
from sksgld._utils.arrays import chunk_size, chunks

_MAX_ROWS = 20_000
#: With fewer, hardly anything is left to tell how much clusters, or their slopes, differ.
_LEAST_CLUSTERS = 6
#: Rows of one cluster differ in the treatment at most this often, relative to any two rows.
_MAX_DEPARTURES = 0.1
_MAX_SLOPES = 8  # Each costs as much as a column.
_NATS = 12  # Against a column fixing the treatment by chance.


class Clusters(NamedTuple):
    """The categories and times whose levels each have one treatment."""

    #: By such a column: the unshrunk columns that it fixes.
    treatments: dict[int, tuple[int, ...]]
    #: Each training row's level in the coarsest of them. Without any, each row is its own.
    codes: np.ndarray

    def assumptions(self, names: list[Any]) -> list[str]:
        """Say what was made of them."""
        return [
            f"the treatment was given to whole clusters, the levels of column {names[column]!r}"
            for column in self.treatments
        ]


def _values(training: TrainingRows, numbers: np.ndarray, columns: Any) -> np.ndarray:
    """Return those cells, with NaN for any blank."""
    cells = dense(training.cells[training.evidence.rows[numbers]][:, columns])
    places = list(columns)
    for own in training.encoder.encoders:
        if own.blanks.size and own.columns[0] in places:
            column = cells[:, places.index(own.columns[0])]
            column[is_blank(column, own.blanks)] = np.nan
    return cells


def _neighbours(cells: np.ndarray, treatment: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort the rows by each column. Return which neighbours tie, and the treatment's steps."""
    order = np.argsort(cells, axis=0, kind="stable")
    cells = np.take_along_axis(cells, order, axis=0)
    return cells[1:] == cells[:-1], np.diff(treatment[order], axis=0)


def _shared(tied: np.ndarray, steps: np.ndarray, treatment: np.ndarray) -> np.ndarray:
    """Tell in which columns the rows of one value have one treatment, beyond chance."""
    alike = np.square(np.bincount(treatment) / len(treatment)).sum()
    few = (tied & (steps != 0)).sum(0) <= _MAX_DEPARTURES * (1 - alike) * tied.sum(0)
    return few & (-np.log(alike) * tied.sum(0) > _NATS)


def _enough(levels: np.ndarray, treatment: np.ndarray) -> bool:
    """Tell whether there are enough levels to compare. A side of one would be that level's name."""
    first = np.unique(levels, return_index=True)[1]
    return len(first) >= _LEAST_CLUSTERS and np.bincount(treatment[first]).max() < len(first) - 1


def _fixing(cells: np.ndarray, treatment: np.ndarray, *, linear: bool) -> np.ndarray:
    """Tell which columns give the treatment away: by their values, their order or their blanks.

    A `linear` model can tell a step from the column that it lies in, as at a cut-off.
    """
    tied, steps = _neighbours(np.nan_to_num(cells, nan=np.inf), treatment)
    counts = np.bincount(treatment)
    exact = ~(tied & (steps != 0)).any(0)
    renamed = (len(treatment) - tied.sum(0) == len(counts)) & tied.any(0)
    orders = gammaln(len(treatment) + 1) - gammaln(counts + 1).sum()
    ordered = ((steps >= 0).all(0) | (steps <= 0).all(0)) & (orders > _NATS and not linear)
    repeated = _shared(tied, steps, treatment) & (3 * tied.sum(0) > len(treatment))
    blanks = np.isnan(cells) == (treatment == 0)[:, None]
    marked = (blanks.all(0) | ~blanks.any(0)) & (len(counts) == 2)
    return exact & (renamed | ordered | repeated) | marked


def find_clusters(training: TrainingRows, names: list[Any], *, linear: bool) -> Clusters:
    """Return any clusters, and refuse a column that fixes the treatment in another way."""
    encoder, everyone = training.encoder, np.arange(len(training))
    others = np.setdiff1d(np.arange(encoder.n_columns), encoder.ignored)
    kinds = [
        e
        for e in (*encoder.encoders, encoder.time)
        if isinstance(e, Levels | Text | Dates | Timeline)
    ]
    grouping = np.setdiff1d([e.columns[0] for e in kinds], encoder.unshrunk).astype(np.intp)
    found: dict[int, np.ndarray] = {}
    fixed: dict[int, tuple[int, ...]] = {}
    for column in encoder.unshrunk:
        numbers = np.random.default_rng(0).permutation(everyone)[:_MAX_ROWS]
        values = _values(training, numbers, [column])[:, 0]
        numbers = numbers[known := ~np.isnan(values)]
        distinct, treatment = np.unique(values[known], return_inverse=True)
        if len(distinct) < 2:
            continue
        cells = _values(training, numbers, grouping)
        shared = np.flatnonzero(_shared(*_neighbours(cells, treatment), treatment))
        own = [int(grouping[j]) for j in shared if _enough(cells[:, j], treatment)]
        for group in own:
            cells = _values(training, everyone, [group])[:, 0]
            found[group] = np.unique(cells, return_inverse=True)[1]
            fixed[group] = (*fixed.get(group, ()), column)
        # One row speaks for each cluster, or else for each distinct row of X.
        units = row_hashes(training.cells, training.evidence.rows[numbers])
        units = min((found[group] for group in own), key=np.max)[numbers] if own else units
        first = np.sort(np.unique(units, return_index=True)[1])
        # Times that are clusters stay, since those before a change have no counterparts after it.
        left = np.setdiff1d(others, [column, *(n for n in own if encoder.encoder_of(n).coded)])
        for part in chunks(len(left), 16 * chunk_size(len(first))):
            fixing = _fixing(
                _values(training, numbers[first], left[part]), treatment[first], linear=linear
            )
            if fixing.any():
                raise ValueError(_refusal(names[left[part][fixing.argmax()]], names[column]))
    return Clusters(fixed, min(found.values(), key=np.max, default=everyone))


def with_slopes(encoder: TableEncoder, clusters: Clusters) -> TableEncoder:
    """Let the effects differ between levels: first of the categories that have the most."""
    treatments = [item.column for item in encoder.describe() if item.unshrunk]
    # Of two indicators, one says it all.
    factors = [
        n for n, c in enumerate(treatments) if treatments.count(c) != 2 or c in treatments[:n]
    ]
    factors = [n for n in factors if treatments[n] not in encoder.monotone]
    kinds = [
        e
        for e in encoder.encoders
        if isinstance(e, Categories) and e.columns[0] not in encoder.unshrunk
    ]
    found, room = [], _MAX_SLOPES
    for category in sorted(kinds, key=lambda e: -np.count_nonzero(e.shares)):
        whole = clusters.treatments.get(int(category.columns[0]), ())
        own = tuple(n for n in factors if treatments[n] not in whole)
        if np.count_nonzero(category.shares) >= _LEAST_CLUSTERS and 0 < len(own) <= room:
            found.append(Slopes.of(category, own))
            room -= len(own)
    return replace(encoder, slopes=tuple(found))


def _refusal(name: Any, treatment: Any) -> str:
    return (
        f"Column {name!r} fixes the unshrunk column {treatment!r}, so these rows cannot tell their "
        f"effects apart. If {name!r} follows from {treatment!r} or only lists the rows, drop it. "
        "If whole clusters were treated, give the column that names them as text or in "
        f"categorical_features; that takes {_LEAST_CLUSTERS} clusters, and two on each side. If "
        f"{name!r} decided {treatment!r}, no row has a counterpart to be compared with."
    )
