"""The training rows, served whole or as shuffled minibatches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sksgld._forks import cached_property
from sksgld._random import RandomSource
from sksgld._responses.base import Batch

_FEW_LEFT_OUT = 0.01
_GATHERED_CELLS = 2**16  # Small batches are fetched many at a time, which saves operations.


@dataclass(frozen=True)
class TrainingData:
    """Distinct rows, each its inputs (the last one 1), then its targets, then its frequency.

    `table` is that array or, where it would be too large to hold, a function from row numbers
    to those rows of it.
    """

    table: np.ndarray | Callable[[np.ndarray], np.ndarray]
    n_rows: int
    n_inputs: int


class Batches:
    """Minibatches by random reshuffling, loaded into one buffer that never moves.

    Within an epoch the errors of the minibatch gradients cancel, so they heat a chain far less
    than independent batches would. While one order is kept, the errors are periodic, and drive
    nothing slower than an epoch. Rows left over by the last full batch sit that order out; every
    row is equally likely to.
    """

    def __init__(
        self,
        data: TrainingData,
        batch_size: int,
        like: Tensor,
        rng: RandomSource,
        epochs_per_order: int,
    ) -> None:
        self.n_rows, self._epochs_per_order = data.n_rows, epochs_per_order
        self.batch_size = min(batch_size, self.n_rows)
        self._like, self._rng, self._n_inputs = like, rng, data.n_inputs
        self._table = data.table if callable(data.table) else self._tensor(data.table)
        self._upcoming = self._shuffled()
        self._buffer = self._gather(torch.arange(self.batch_size, device=rng.device)).contiguous()
        self.n_columns, self.current = len(self._buffer), self._as_batch(self._buffer)

    def advance(self) -> None:
        """Load the next minibatch into `current`."""
        if self.batch_size < self.n_rows:
            self._buffer.copy_(next(self._upcoming))

    def sample(self, size: int) -> Batch:
        """Return `size` rows drawn with replacement, or every row if there are no more."""
        if size >= self.n_rows:
            return self._whole
        rng = self._rng
        rows = torch.randint(self.n_rows, (size,), generator=rng.generator, device=rng.device)
        return self._as_batch(self._gather(rows).contiguous())

    @cached_property
    def _whole(self) -> Batch:
        rows = torch.arange(self.n_rows, device=self._rng.device)
        return self._as_batch(self._gather(rows).contiguous())

    def _tensor(self, array: np.ndarray) -> Tensor:
        # joblib hands large arrays to workers read-only, which torch warns about.
        writable = np.require(array, requirements="W")
        return torch.from_numpy(writable).to(self._like)

    def _epochs(self) -> Iterator[Tensor]:
        """Yield each epoch's rows. An order that leaves out many of them serves only once."""
        n_left = self.n_rows % self.batch_size
        count = self._epochs_per_order if n_left <= _FEW_LEFT_OUT * self.n_rows else 1
        while True:
            yield from [self._rng.permutation(self.n_rows)[: self.n_rows - n_left]] * count

    def _shuffled(self) -> Iterator[Tensor]:
        size = self.batch_size
        rows_at_once = size * max(1, _GATHERED_CELLS // self._buffer.numel())
        for epoch in self._epochs():
            for rows in epoch.split(rows_at_once):
                columns = self._gather(rows)
                columns[-1].mul_(self.n_rows / size)
                yield from columns.split(size, dim=1)

    def _gather(self, rows: Tensor) -> Tensor:
        """Return a fresh (column, row) copy of some rows."""
        if callable(self._table):
            return self._tensor(self._table(rows.cpu().numpy())).T
        return self._table.index_select(0, rows).T

    def _as_batch(self, columns: Tensor) -> Batch:
        size, first = columns.shape[1], self._n_inputs
        weights = columns[-1].mul_(self.n_rows / size)
        return Batch(columns[:first], columns[first:-1], weights, size / self.n_rows)
