"""The training rows, served whole or as random minibatches."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np

from sksgld._model.likelihoods.base import Batch
from sksgld._utils.forks import cached_property
from sksgld._utils.late import Tensor, torch
from sksgld._utils.random import RandomSource


@dataclass(frozen=True)
class TrainingData:
    """Distinct rows, each its inputs (the last one 1), then its targets, then its frequency.

    `table` is that array or, where it would be too large to hold, a function from row numbers
    to those rows of it.
    """

    table: np.ndarray | Callable[[np.ndarray], np.ndarray]
    n_rows: int
    n_inputs: int
    #: (row with blanks, version): their numbers in the table. All but the first lie past `n_rows`.
    versions: np.ndarray | None = None


class Batches:
    """Minibatches for the chains of `like`, loaded into one buffer that never moves.

    Rows are drawn with replacement, so that the errors of the gradients are independent from step
    to step, as the friction that offsets them assumes. Each chain draws its own: those errors
    drive a chain, and chains that shared them would move together.
    """

    def __init__(
        self, data: TrainingData, batch_size: int, like: Tensor, rng: RandomSource
    ) -> None:
        self.n_rows, self.batch_size = data.n_rows, min(batch_size, data.n_rows)
        #: Whether every batch is all the rows. The chains then share it.
        self.whole = self.batch_size == self.n_rows
        self._like, self._rng, self._n_inputs = like, rng, data.n_inputs
        self._table = data.table if callable(data.table) else self._tensor(data.table)
        self.n_columns = len(self._gather(torch.arange(1, device=rng.device)))
        # A source of their own, so that it does not matter how many are drawn at once.
        self._row_rng = rng.sibling()
        #: (chain, row): the row of the table that stands for each, if some have versions.
        self._stand_ins = None
        if data.versions is not None:
            self._stand_ins = torch.arange(self.n_rows, device=rng.device).repeat(len(like), 1)

    def complete(self, rows: Tensor, versions: Tensor) -> None:
        """From now on, give each chain its own (chain, row) `versions` of those rows."""
        cast(Tensor, self._stand_ins)[:, rows] = versions
        if "_all_rows" in vars(self):
            self._all_rows.inputs.copy_(self._inputs(cast(Tensor, self._stand_ins)))

    def _completed(self, rows: Tensor) -> Tensor:
        """Map (batch, chain, row) numbers to those of the chains' versions."""
        if self._stand_ins is None:
            return rows
        return self._stand_ins.expand(len(rows), -1, -1).gather(2, rows)

    @cached_property
    def current(self) -> Batch:
        """The batch last loaded. Unless it is `whole`, it has the chain first."""
        if self.whole:
            return self._all_rows
        columns = self._buffer.unflatten(0, (len(self._like), -1)).mT
        inputs, targets, weights = columns.tensor_split([self._n_inputs, -1], dim=1)
        return Batch(inputs, targets, weights, self.batch_size / self.n_rows)

    def advance(self) -> None:
        """Load the next minibatch into `current`."""
        if not self.whole:
            self._gather(self._completed(self._draw_rows(1))[0], self._buffer)
            self.current.weights.mul_(self.n_rows / self.batch_size)

    def sample(self, size: int) -> Batch:
        """Return `size` random rows for all chains, or every row if there are no more."""
        if size >= self.n_rows:
            return self._all_rows
        return self._shared(self._rng.integers(self.n_rows, (size,)))

    @cached_property
    def _buffer(self) -> Tensor:
        return self._like.new_zeros(len(self._like) * self.batch_size, self.n_columns)

    @cached_property
    def _all_rows(self) -> Batch:
        return self._shared(torch.arange(self.n_rows, device=self._rng.device))

    def _draw_rows(self, n_batches: int) -> Tensor:
        """Return (batch, chain, row) row numbers."""
        return self._row_rng.integers(self.n_rows, (n_batches, len(self._like), self.batch_size))

    def _tensor(self, array: np.ndarray) -> Tensor:
        # joblib hands large arrays to workers read-only, which torch warns about.
        writable = np.require(array, requirements="W")
        return torch.from_numpy(writable).to(self._like)

    def _gather(self, rows: Tensor, out: Tensor | None = None) -> Tensor:
        """Return a (..., column, row) copy of the (..., row) rows, which lie in any `out`."""
        if callable(self._table):
            found = self._tensor(self._table(rows.flatten().cpu().numpy()))
            found = found if out is None else out.copy_(found)
        else:
            found = torch.index_select(self._table, 0, rows.flatten(), out=out)
        return found.unflatten(0, rows.shape).mT

    def at(self, rows: Tensor, versions: Tensor) -> Batch:
        """Return some rows for all chains, in their (chain, row) `versions`."""
        return self._listed(rows)._replace(inputs=self._inputs(versions))

    def _inputs(self, versions: Tensor) -> Tensor:
        return self._gather(versions)[:, : self._n_inputs].contiguous()

    def _shared(self, rows: Tensor) -> Batch:
        own = self._stand_ins
        return self._listed(rows) if own is None else self.at(rows, own[:, rows])

    def _listed(self, rows: Tensor) -> Batch:
        columns, first = self._gather(rows).contiguous(), self._n_inputs
        weights = columns[-1].mul_(self.n_rows / len(rows))
        return Batch(columns[:first], columns[first:-1], weights, len(rows) / self.n_rows)
