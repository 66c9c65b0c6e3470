"""The training rows' blank cells, sampled with the weights.

A row with blanks has several versions, drawn given its other cells. Each chain holds one of them,
and moves between them by how well they explain y. So the weights are fitted to complete rows, and
their posterior holds the doubt about which those are.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from sksgld._model.batches import Batches
from sksgld._model.likelihoods.base import Batch
from sksgld._utils.random import RandomSource

#: The name of the chains' choices, in their state.
COMPLETION = "completion"
_BATCHES = 2  # A move is offered to the rows of at most so many, in turn.


class Completions:
    """Tells the `batches` which version each chain has of each row."""

    def __init__(
        self, versions: np.ndarray, batches: Batches, like: Tensor, rng: RandomSource
    ) -> None:
        self._versions = torch.tensor(versions, device=like.device)
        self._batches, self._rng, self._like, self._next = batches, rng, like, 0
        self._chosen = rng.integers(versions.shape[1], (len(like), len(versions))).to(torch.uint8)
        self._numbers = torch.arange(len(versions), device=like.device)
        self.hyper = {COMPLETION: self._chosen}
        #: How many rows `move` evaluates at once.
        self.size = min(len(versions), _BATCHES * batches.batch_size)

    def reload(self) -> None:
        """Take account of new values in `hyper`."""
        own = self._versions[self._numbers, self._chosen.long()]
        self._batches.complete(self._versions[:, 0], own)

    def move(self, log_densities: Callable[[Batch], Tensor], power: Tensor) -> None:
        """Take a Metropolis step. A row's weight stands for several rows, and has no say in it."""
        some = (self._numbers[: self.size] + self._next) % len(self._numbers)
        self._next += self.size
        count, now = self._versions.shape[1], self._chosen[:, some].long()
        offered = (now + 1 + self._rng.integers(count - 1, now.shape)) % count
        before, after = (
            log_densities(self._batches.at(self._versions[some, 0], self._versions[some, own]))
            for own in (now, offered)
        )
        chance = self._rng.uniform_(self._like.new_empty(now.shape))
        taken = chance.log_() < (after - before) * power
        self._chosen[:, some] = offered.where(taken, now).to(torch.uint8)
