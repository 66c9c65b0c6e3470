"""The inputs of blank cells: their means given the row, and their values in each version of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from sksgld._table.copula import Copula, Doubts
from sksgld._table.inputs import PLAIN, Input
from sksgld._table.margins import Margin
from sksgld._utils.arrays import midpoints, trues_first

# A normal number is looked up among so many steps, which reach so far each way.
_STEPS, _REACH = 512, 4.0
_LEVELS = special.ndtr((midpoints(_STEPS) * 2 - 1) * _REACH)
# Beyond the columns' range, their link is off by a random walk and a slope of these variances.
_WALK, _SLOPE = 0.5, 0.25


class Changes(NamedTuple):
    """What each draw adds to some inputs of some rows."""

    rows: np.ndarray
    inputs: np.ndarray
    #: (draw, such pair)
    amounts: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Changes"]) -> "Changes":
        """Return them as one."""
        if len(parts) == 1:
            return parts[0]
        return cls(*(np.concatenate(arrays, -1) for arrays in zip(*parts, strict=True)))


class Filling(NamedTuple):
    """The inputs that differ between a margin's values, and the (value, such input) numbers."""

    inputs: np.ndarray
    table: np.ndarray
    #: How those inputs go on beyond the values, for each standard deviation.
    line: np.ndarray

    @classmethod
    def of(
        cls, margin: Margin, items: list[Input], inputs: np.ndarray, table: np.ndarray
    ) -> "Filling":
        """Take those `inputs` from a table of all. Only a number's own input goes on."""
        table, shares = table[: len(margin.values), inputs], margin.shares / margin.shares.sum()
        plain = [items[n].group == PLAIN and not margin.coded for n in inputs]
        return cls(inputs, table, np.sqrt(shares @ (table - shares @ table) ** 2) * plain)


@dataclass(frozen=True)
class Fills:
    """For a chunk of rows. Its `doubts` are of those with blanks, which are numbered `rows`."""

    copula: Copula
    fillings: list[Filling]
    rows: np.ndarray
    doubts: Doubts
    #: (such row, margin): the cells to fill. In a changed copy they are fewer than were doubted.
    wanted: np.ndarray

    @property
    def drawn_rows(self) -> np.ndarray:
        """The numbers of the rows whose versions differ."""
        return self.rows[self.only_drawn.wanted.any(1)]

    @property
    def only_drawn(self) -> Self:
        """Those of the blanks that hide a value."""
        return replace(self, wanted=self.wanted & self.copula.drawn)

    def _cells(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Yield each margin, the places of its cells among the `rows`, and their probabilities."""
        for margin, probabilities in self.doubts.probabilities.items():
            wanted = self.wanted[:, margin]
            if (own := probabilities[wanted[self.doubts.blank[:, margin]]]).size:
                yield margin, np.flatnonzero(wanted), own

    def _picks(self, versions: np.ndarray) -> dict[int, np.ndarray]:
        """Map (row or 1, count) versions to each drawn margin's (count, cell) numbers of values."""
        blank, roots = self.doubts.blank, self.doubts.roots.astype(np.float32)
        owners = trues_first(blank)[:, : roots.shape[1]]
        normals = self.copula.normals.T
        if len(versions) == 1:
            normals = normals[:, versions[0]][owners]
        else:
            normals = normals[owners[:, :, None], versions[:, None]]
        steps = (roots * np.float32(_STEPS / 2 / _REACH)) @ normals + np.float32(_STEPS / 2)
        places, found = blank.cumsum(1) - 1, {}
        for margin, cells, probabilities in self._cells():
            if self.copula.drawn[margin]:
                ends = _LEVELS.searchsorted(probabilities.cumsum(1))
                ends[:, -1] = _STEPS
                values = np.tile(np.arange(ends.shape[1], dtype=np.uint8), len(cells))
                table = values.repeat(np.diff(ends, prepend=0).ravel())
                own = steps[cells, places[cells, margin]].clip(0, _STEPS - 1).astype(np.intp)
                found[margin] = table.take(own.T + _STEPS * np.arange(len(cells)))
        return found

    def write(self, inputs: np.ndarray) -> None:
        """Put their means among the chunk's (row, input) inputs."""
        for margin, cells, probabilities in self._cells():
            own, table, line = self.fillings[margin]
            excess = self.doubts.excess[cells, margin, None]
            inputs[self.rows[cells, None], own] = probabilities @ table + excess * line

    def complete(self, cells: np.ndarray, versions: np.ndarray) -> None:
        """Put the values that are drawn in each row's version among the chunk's cells."""
        for margin, picks in self._picks(versions[self.rows, None]).items():
            own = self.copula.margins[margin]
            cells[self.rows[self.wanted[:, margin]], own.column] = own.values[picks[0]]

    def clear(self, factors: np.ndarray) -> None:
        """Write 0 in the places of those inputs."""
        for margin, cells, _ in self._cells():
            factors[self.rows[cells, None], self.fillings[margin].inputs] = 0

    def changes(self, versions: np.ndarray) -> Changes | None:
        """Return what the chunk's (row or 1, draw) versions add to the means."""
        if not len(self.drawn_rows):
            return None
        picks = self._picks(versions := versions if len(versions) == 1 else versions[self.rows])
        parts = []
        for margin, cells, probabilities in self._cells():
            if margin in picks:
                own, table, line = self.fillings[margin]
                values = table.astype(np.float32).take(picks[margin], 0)
                values -= (probabilities @ table).astype(np.float32)
                if line.any() and (excess := self.doubts.excess[cells, margin]).any():
                    shares = self.copula.normals[-1 - versions, margin]
                    shares = shares if len(versions) == 1 else shares[cells]
                    doubt = np.sqrt(np.abs(excess) * _WALK + excess**2 * _SLOPE)
                    values += (shares.T * doubt)[..., None] * line
                places = self.rows[cells].repeat(len(own)), np.tile(own, len(cells))
                parts.append(Changes(*places, values.reshape(len(values), -1)))
        return Changes.joined(parts)
