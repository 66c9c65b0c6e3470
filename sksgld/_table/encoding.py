"""A whole table's way to the network's inputs, through the encoders of its columns."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, Self, cast

import numpy as np
from scipy import sparse
from sklearn.utils import assert_all_finite

from sksgld._table.columns import KINDS
from sksgld._table.columns.base import ColumnEncoder
from sksgld._table.columns.dates import Dates
from sksgld._table.columns.durations import Durations
from sksgld._table.columns.exposure import Exposure
from sksgld._table.columns.levels import Levels
from sksgld._table.columns.numbers import Numbers
from sksgld._table.columns.slopes import Slopes
from sksgld._table.columns.tabulated import Tabulated
from sksgld._table.columns.texts import Text
from sksgld._table.columns.timeline import Timeline
from sksgld._table.columns.words import Words
from sksgld._table.copula import Copula
from sksgld._table.few_rows import RowReader
from sksgld._table.fills import Changes, Filling, Fills
from sksgld._table.frames import Column, as_columns, is_numeric_matrix
from sksgld._table.inputs import PLAIN, SCORES, Input, Tier, factors_of
from sksgld._table.rows import dense, scramble
from sksgld._utils.forks import cached_property
from sksgld._utils.saved import Saved


class Unknowns(NamedTuple):
    """Which unknown cells are the same unknown, for predictions that are joint over rows."""

    #: (row, input). Inputs with the same key have the same imputation; with 0, their draw's.
    keys: np.ndarray
    #: Of each input: its `ColumnEncoder.common_share`.
    common_shares: np.ndarray


@dataclass(frozen=True, eq=False)
class TableEncoder(Saved):
    """Each raw column belongs to one of `encoders`, and has a cell. Those of `words` follow."""

    encoders: tuple[ColumnEncoder, ...]
    #: The raw columns that give no input.
    ignored: tuple[int, ...] = ()
    exposure: Exposure | None = None
    #: The raw columns of `unshrunk_features`.
    unshrunk: tuple[int, ...] = ()
    time: Timeline | None = None
    copula: Copula | None = None
    slopes: tuple[Slopes, ...] = ()
    words: tuple[Words, ...] = ()
    #: The direction of each raw column that `monotonic_cst` constrains.
    monotone: dict[int, int] = field(default_factory=dict)

    @classmethod
    def of_numbers(cls, matrix: Any) -> tuple[Self, Any]:
        """Return the encoder of a numeric matrix, and its cells."""
        count = matrix.shape[1]
        found = cls((Numbers(columns=np.arange(count), empty=np.zeros(count, dtype=bool)),))
        return found, found.read(matrix)

    @classmethod
    def of(cls, columns: Sequence[Column]) -> tuple[Self, Any]:
        """Find the kinds of the columns, and return their cells too."""
        left, encoders = dict(enumerate(columns)), []
        for kind in KINDS:
            for encoder in kind.claim(left):
                encoders.append(encoder)
                for number in encoder.columns:
                    del left[number]
        found = cls(tuple(encoders))
        return found, found._read_columns(columns, fitting=True)

    @cached_property
    def n_columns(self) -> int:
        """The raw columns."""
        return sum(len(encoder.columns) for encoder in self.encoders)

    @property
    def n_cells(self) -> int:
        """Those of a row."""
        return self.n_columns + sum(len(words.columns) for words in self.words)

    @property
    def texts(self) -> list[Text]:
        """The encoders of free text, tags and keys."""
        return [encoder for encoder in self.encoders if isinstance(encoder, Text)]

    def raw(self, cells: Any) -> Any:
        """Return those of the raw columns alone."""
        return cells if cells.shape[1] == self.n_columns else cells[:, : self.n_columns]

    def cells_of(self, column: int) -> list[int]:
        """Return the numbers of the cells that a raw column gives."""
        return [column, *(n for own in self.words if own.source == column for n in own.columns)]

    def encoder_of(self, column: int) -> ColumnEncoder:
        """Return the encoder that a raw column belongs to."""
        return next(encoder for encoder in self.encoders if column in encoder.columns)

    def exposures(self, cells: Any, *, fitting: bool = False) -> np.ndarray | None:
        """Return each row's exposure, if there is such a column."""
        return self.exposure.values(cells, fitting=fitting) if self.exposure else None

    def separates(self, columns: Collection[int]) -> bool:
        """Tell whether these columns give only inputs, to which no other column adds."""
        shared = [own.columns[0] for own in (self.exposure, *self.slopes) if own]
        return {*shared, *self.unshrunk * bool(self.slopes)}.isdisjoint(columns)

    @property
    def all_numbers(self) -> bool:
        """Whether a matrix of numbers is its own cells."""
        return all(type(encoder) is Numbers for encoder in self.encoders)

    def read(self, table: Any, *, fitting: bool = False) -> Any:
        """Return the cells: a numeric array or CSR matrix with the columns of the table."""
        if self.all_numbers and is_numeric_matrix(table):
            assert_all_finite(table, allow_nan=True)
            if sparse.issparse(table):
                table = sparse.csr_array(table, dtype=np.float64, copy=True)
                table.sum_duplicates()
            return table
        if isinstance(table, np.ndarray) and is_numeric_matrix(table) and not table.any():
            # MAPIE tries a model on a row of zeros. No date or duration is 0, so those are missing.
            times = [e.columns[0] for e in self.encoders if isinstance(e, Durations)]
            table = np.where(np.isin(np.arange(table.shape[1]), times), np.nan, table)
        marked = {int(e.columns[0]) for e in self.encoders if isinstance(e, Levels | Text)}
        return self._read_columns(as_columns(table, marked), fitting=fitting)

    @cached_property
    def row_reader(self) -> RowReader:
        """A faster `read` for a few rows."""
        return RowReader(self.encoders, self.words)

    def _read_columns(self, columns: Sequence[Column], *, fitting: bool) -> np.ndarray:
        cells = np.empty((len(columns[0].values), self.n_cells))
        for encoder in self.encoders:
            numbers = encoder.columns.tolist()
            values = encoder.read([columns[number] for number in numbers], fitting=fitting)
            for number, column in zip(numbers, values, strict=True):
                cells[:, number] = column
        for words in self.words:
            cells[:, words.columns] = words.cells_of(columns[words.source])
        return cells

    def own_cells(
        self, encoder: ColumnEncoder | Tabulated, cells: Any, rows: np.ndarray | None = None
    ) -> Any:
        """Return those of one encoder's columns."""
        if len(encoder.columns) == cells.shape[1] and not isinstance(encoder, Tabulated):
            return cells if rows is None else cells[rows]
        return cells[:, encoder.columns] if rows is None else cells[np.ix_(rows, encoder.columns)]

    @property
    def parts(self) -> list[Any]:
        """Its fields, without any of a subclass."""
        return [getattr(self, item.name) for item in fields(TableEncoder)]

    @property
    def plain(self) -> "TableEncoder":
        """The encoder without any inputs that are made from several columns."""
        return TableEncoder(*self.parts)

    @property
    def without_shocks(self) -> Self:
        """The encoder for which every time is a new one."""
        return replace(self, time=self.time and replace(self.time, times=np.full(1, np.inf)))

    def times(self, cells: Any) -> np.ndarray:
        """Return each row's time, or NaN for a blank."""
        (column,) = cast(Timeline, self.time).columns
        times, own = dense(cells[:, [column]])[:, 0], self.encoder_of(column)
        return own.known(times) if isinstance(own, Dates) else times

    @property
    def _givers(self) -> tuple[ColumnEncoder, ...]:
        own = filter(None, (self.exposure, self.time))
        return (*self.encoders, *own, *self.slopes, *self.words)

    @cached_property
    def _ordered(self) -> tuple[list[Input], np.ndarray]:
        inputs, wanted = [], []
        for encoder in self._givers:
            for item in encoder.describe():
                unshrunk = item.tier == Tier.PLAIN and item.column in self.unshrunk
                direction = self.monotone.get(item.column, 0) * (item.tier != Tier.MISSING)
                inputs.append(
                    item._replace(unshrunk=unshrunk, selected=not unshrunk, direction=direction)
                )
                used = item.column not in self.ignored or encoder is self.exposure
                # A constrained column keeps only the inputs that rise with it.
                wanted.append(used and (not direction or item.group in (PLAIN, SCORES)))
        order = sorted(np.flatnonzero(wanted), key=lambda i: (inputs[i].tier, inputs[i].column))
        return [inputs[i] for i in order] or [Input(Tier.PLAIN, 0, PLAIN)], np.array(order, np.intp)

    @cached_property
    def _factors(self) -> list[int]:
        return factors_of(self._ordered[0])

    def describe(self) -> list[Input]:
        """Say what each input is. With no column that varies there is one, always 0."""
        return self._ordered[0]

    @cached_property
    def _batched(self) -> tuple[list[ColumnEncoder | Tabulated], np.ndarray]:
        """The fewest steps that give all inputs, and the order of what they give."""
        levels = [giver for giver in self._givers if isinstance(giver, Levels)]
        steps: list[Any] = [giver for giver in self._givers if not isinstance(giver, Levels)]
        counts = [len(giver.describe()) for giver in self._givers]
        tabulated = np.repeat([isinstance(giver, Levels) for giver in self._givers], counts)
        places = np.argsort(np.argsort(tabulated, kind="stable"))
        return [*steps, Tabulated(levels)] if levels else steps, places[self._ordered[1]]

    def _joined(self, parts: list[np.ndarray], order: np.ndarray, constant: float) -> np.ndarray:
        """Put (..., input) numbers in order, and the `constant` after them.

        In memory each input's numbers lie side by side, as the kernels want them.
        """
        # With no column that varies, the one input is 0.
        joined = np.zeros((len(self._ordered[0]) + 1, *parts[0].T.shape[1:]))
        values = np.concatenate([part.T for part in parts]) if len(parts) > 1 else parts[0].T
        joined[: len(order)], joined[-1] = values[order], constant
        return joined.T

    @cached_property
    def _fillings(self) -> list[Filling]:
        """Those of the copula's margins. An input that marks a blank is the same for all values."""
        margins, items = cast(Copula, self.copula).margins, self._ordered[0]
        cells = np.full((max(len(margin.values) for margin in margins), self.n_cells), np.nan)
        for margin in margins:
            cells[:, margin.column] = np.resize(margin.values, len(cells))
        table = TableEncoder.inputs(self, cells)[:, :-1]
        varies = (table != table[0]).any(0) & [not item.n_levels for item in items]
        sources = np.where(varies, [item.column for item in items], -1)
        return [Filling.of(m, items, np.flatnonzero(sources == m.column), table) for m in margins]

    def fills(self, cells: np.ndarray, original: np.ndarray | None = None) -> Fills | None:
        """Return what fills in the blanks of a chunk of rows, if there are any.

        Changed copies are filled in as their `original` rows are.
        """
        if not (copula := self.copula):
            return None
        wanted = copula.blank(own := cells[:, copula.columns])
        if not len(rows := np.flatnonzero(wanted.any(1))):
            return None
        if original is not None:
            own = np.where(wanted, np.nan, original[:, copula.columns])
        return Fills(copula, self._fillings, rows, copula.doubts(own[rows]), wanted[rows])

    def inputs(self, cells: Any, fills: Fills | None = None) -> np.ndarray:
        """Return the float64 inputs of a chunk of rows, and after them the constant 1.

        Without `fills`, a blank has those of its column's mean.
        """
        cells, (steps, order) = dense(cells), self._batched
        found = self._joined([step.inputs(self.own_cells(step, cells)) for step in steps], order, 1)
        if fills:
            fills.write(found)
        return found

    def changes(
        self, inputs: np.ndarray, fills: Fills, draws: np.ndarray, versions: np.ndarray
    ) -> Changes | None:
        """Return what the numbered `draws` add to those inputs, by (row or 1, draw) `versions`."""
        return fills.changes(versions)

    def missingness(
        self, cells: np.ndarray, inputs: np.ndarray, fills: Fills | None = None
    ) -> np.ndarray | None:
        """Return the factors on the `imputations` for the inputs that are still unknown, if any."""
        steps, order = self._batched
        parts = [step.missingness(self.own_cells(step, cells)) for step in steps]
        if not any(part.any() for part in parts):
            return None
        factors = self._joined(parts, order, 0)
        if fills:
            fills.clear(factors)
        if self.slopes:
            factors[:, :-1] *= inputs[:, self._factors]
        return factors if factors.any() else None

    def imputes(self, cells: np.ndarray, columns: np.ndarray) -> bool:
        """Tell whether any of these cells is unknown in the columns of a mask."""
        if (own := self.copula) and own.blank(cells[:, own.columns])[:, columns[own.columns]].any():
            return True
        return any(
            e.missingness(self.own_cells(e, cells))[
                :, columns[[i.column for i in e.describe()]]
            ].any()
            for e in self._givers
            if columns[e.columns].any()
        )

    def unknowns(
        self, cells: np.ndarray, missingness: np.ndarray, row_keys: np.ndarray | None
    ) -> Unknowns:
        """Give each new level or time a key and, if there are `row_keys`, each missing cell."""
        cells = self.raw(cells)
        keys, shares = np.zeros(cells.shape, dtype=np.uint64), np.zeros(self.n_columns)
        for encoder in self.encoders:
            shares[own := encoder.columns] = encoder.common_share
            if isinstance(encoder, Levels | Text):
                keys[:, own] = cells[:, own].view(np.uint64) + 1
        if self.time:
            own = self.time.columns
            keys[:, own] = (cells[:, own] + 0.0).view(np.uint64) + 1
            shares[own] = self.time.category.common_share if self.time.category else 0
        np.copyto(keys, 0 if row_keys is None else row_keys[:, None], where=np.isnan(cells))
        keys *= scramble(np.arange(1, self.n_columns + 1, dtype=np.uint64)) | 1
        columns = [*(item.column for item in self.describe()), 0]  # The constant is never unknown.
        return Unknowns(keys[:, columns] * (missingness != 0), shares[columns])

    def imputations(
        self, cells: Any, shape: tuple[int, ...], rng: np.random.Generator
    ) -> np.ndarray:
        """Return what each (chain, draw) takes unknown inputs to be, given some training cells."""
        parts = [e.imputations(self.own_cells(e, cells), shape, rng) for e in self._givers]
        return self._joined(parts, self._ordered[1], 0).copy()
