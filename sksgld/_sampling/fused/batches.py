"""Minibatches as row numbers, since kernels fetch the rows themselves."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from sksgld._kernels.posterior import Minibatches
from sksgld._kernels.random import draw_rows, merge_repeats
from sksgld._model.batches import Batches
from sksgld._model.likelihoods.base import Batch
from sksgld._utils.forks import cached_property
from sksgld._utils.random import RandomSource

# In a table of up to so many batches, enough rows are drawn twice to be worth finding.
_MAX_TALLIED_BATCHES = 16


def draw_keys(rng: RandomSource, n_chains: int) -> np.ndarray:
    """Return a key to a stream of the kernels' random numbers, for each chain."""
    keys = torch.empty(n_chains, dtype=torch.int64, device="cpu")
    return rng.bits_(keys).numpy().view(np.uint64)


class NumberedBatches(Batches):
    """The `inputs` of a `sample` are numbers of the rows of `sampled_table`."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._numbers = np.arange(self.batch_size)[None, None].repeat(len(self._like), axis=1)
        self._keys, self._n_drawn = draw_keys(self._row_rng, len(self._like)), 0

    def advance(self) -> None:
        if not self.whole:
            self._numbers = self._draw_rows(1).numpy()

    def take(self, count: int) -> Minibatches:
        """Return `count` batches from the current one on, and move to the last of them."""
        if self.whole:
            return self._whole_batch._replace(rows=self._in_versions(self._whole_batch.rows))
        numbers = np.concatenate([self._numbers, self._draw_rows(count - 1).numpy()])
        self._numbers = numbers[-1:].copy()
        found = self._minibatches(numbers)
        return found._replace(rows=self._in_versions(found.rows))

    def _in_versions(self, numbers: np.ndarray) -> np.ndarray:
        return self._completed(torch.from_numpy(numbers)).numpy()

    def _inputs(self, versions: Tensor) -> Tensor:
        return versions.contiguous()

    def _minibatches(self, numbers: np.ndarray) -> Minibatches:
        size = self.batch_size
        copies, lengths = np.ones(numbers.shape, np.float32), np.full(numbers.shape[:2], size)
        if self.n_rows <= _MAX_TALLIED_BATCHES * size:
            tally = np.zeros(self.n_rows, dtype=np.int64)
            merge_repeats(
                numbers.reshape(-1, size), tally, copies.reshape(-1, size), lengths.ravel()
            )
        return Minibatches(*self._located(numbers), copies, lengths, np.float32(self.n_rows / size))

    def _draw_rows(self, n_batches: int) -> Tensor:
        rows = np.empty((n_batches, len(self._keys), self.batch_size), dtype=np.int64)
        draw_rows(self._keys, self._n_drawn, self.n_rows, rows)
        self._n_drawn += n_batches
        return torch.from_numpy(rows)

    def _located(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a table that holds these rows, and their places in it."""
        if callable(self._table):
            return self._table(numbers.ravel()), np.arange(numbers.size).reshape(numbers.shape)
        return self._table.numpy(), numbers

    def _listed(self, rows: Tensor) -> Batch:
        self.sampled_table, places = self._located(rows.numpy())
        rest = torch.from_numpy(self.sampled_table[places, self._n_inputs :].T.copy())
        weights = rest[-1].mul_(self.n_rows / len(rows))
        return Batch(torch.from_numpy(places), rest[:-1], weights, len(rows) / self.n_rows)

    @cached_property
    def _whole_batch(self) -> Minibatches:
        one = self._minibatches(self._numbers[:, :1].copy())
        rows, copies, lengths = (a.repeat(len(self._like), axis=1) for a in one[1:4])
        return one._replace(rows=rows, copies=copies, lengths=lengths)
