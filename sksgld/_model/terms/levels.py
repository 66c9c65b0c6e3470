"""Inputs that are sampled: for each level of a category, a few standard normal numbers.

The first layer's weights on them carry the column's scale. So the levels shrink together, and a
level with few rows moves freely, as it would not under a scale that is drawn given the levels.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.linalg import block_diag
from torch import Tensor

from sksgld._model.batches import TrainingData
from sksgld._model.priors import OwnPrecisions, Precisions
from sksgld._model.sums import GroupSums
from sksgld._model.terms.network import Network
from sksgld._utils.blocks import Block, Role
from sksgld._utils.forks import cached_property
from sksgld._utils.saved import Saved

INTERCEPT_PRECISION = "intercept_precision"


@dataclass(frozen=True)
class Embeddings(Saved):
    """The last inputs before the constant hold places, at which each looks up its own numbers.

    Those numbers come last among the weights. An input has one for each level, and a spare one.

    Normal numbers shrink all levels alike, so one level that lies far from the rest, such as a
    holiday, would be taken for wide noise. Its intercept lets it stand out.
    """

    #: Of each column: its inputs, and its levels.
    shapes: tuple[tuple[int, int], ...]
    #: The last so many `shapes` hold intercepts, whose prior is Cauchy's of this scale.
    n_heavy_tailed: int = 0
    intercept_scale: float = 1.0

    @cached_property
    def n_places(self) -> np.ndarray:
        """The numbers of each input."""
        widths, n_levels = np.array(self.shapes).T
        return (n_levels + 1).repeat(widths)

    @property
    def starts(self) -> np.ndarray:
        """Where each input's numbers begin."""
        return self.n_places.cumsum() - self.n_places

    @property
    def size(self) -> int:
        """How many numbers there are."""
        return int(self.n_places.sum())

    @property
    def block(self) -> Block:
        """All in one row, so that many columns cost a step no more operations than one."""
        return Block("embeddings", Role.EMBEDDING, 1, self.size)

    @property
    def intercepts(self) -> slice:
        """Which numbers are intercepts."""
        own = self.shapes[len(self.shapes) - self.n_heavy_tailed :]
        return slice(self.size - sum(width * (count + 1) for width, count in own), self.size)

    def precisions(self) -> list[Precisions]:
        """Return those that give the intercepts their heavy tails."""
        own = self.block, self.intercepts, (1,), 0.5, self.intercept_scale**2
        return [OwnPrecisions(INTERCEPT_PRECISION, *own)] if self.n_heavy_tailed else []

    @property
    def inputs(self) -> slice:
        """Which inputs they are."""
        return slice(-1 - len(self.n_places), -1)

    def look_up(self, positions: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """Map (input, row) inputs to the (draw, input, row) values of the embedded ones."""
        index = inputs[self.inputs].astype(np.intp) + self.starts[:, None]
        return positions[:, -self.size :][:, index]

    def population(self, position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a and B, where a + B @ (unit noise) added to the spare numbers is a new level.

        It gets the mean and covariance that the known levels have, with the prior as one more.
        Where the data pin the levels down, those stay away from the prior's own for a long time:
        to get there, the levels and the weights on them would have to move as one.
        """
        numbers, offsets, roots = position[-self.size :], [], []
        for left, (width, count) in zip(range(len(self.shapes), 0, -1), self.shapes, strict=True):
            prior = np.eye(width) * (self.intercept_scale**2 if left <= self.n_heavy_tailed else 1)
            table, numbers = np.split(numbers, [width * (count + 1)])
            known, spare = np.hsplit(table.reshape(width, -1).astype(np.float64), [count])
            offsets.append(known.mean(1) - spare[:, 0])
            roots.append(np.linalg.cholesky(np.cov(known, bias=True) + prior / count))
        return np.concatenate(offsets), block_diag(*roots)

    def shares(self, inputs: np.ndarray) -> np.ndarray:
        """Return, for each number, the share of the (row, input) training rows that use it."""
        columns = zip(inputs[:, self.inputs].T, self.n_places, strict=True)
        counts = [np.bincount(places.astype(np.intp), minlength=n) for places, n in columns]
        return np.concatenate(counts) / len(inputs)


class EmbeddedPass:
    """A network's pass, with each chain's own numbers looked up before it."""

    def __init__(
        self, embeddings: Embeddings, network: Network, position: Tensor, n_rows: int
    ) -> None:
        self._sizes = [network.layout.size, embeddings.size]
        weights, self._numbers = position.split(self._sizes, dim=1)
        self._inner = network.bind(weights, n_rows, to_inputs=True)
        self._embedded = embeddings.inputs
        self._chain_starts = torch.arange(len(position), device=position.device)[:, None]
        self._chain_starts *= embeddings.size
        self._starts = torch.as_tensor(embeddings.starts[:, None], device=position.device)
        self._inputs = position.new_empty(len(position), network.n_inputs + 1, n_rows)
        self._values = self._inputs[:, self._embedded].flatten(1)
        self._input_gradient = torch.zeros_like(self._inputs[:, self._embedded])

    def forward(self, inputs: Tensor) -> Tensor:
        places = self._inputs.copy_(inputs)[:, self._embedded]
        self._index = (places.long() + self._starts).flatten(1)
        torch.gather(self._numbers, 1, self._index, out=self._values)
        return self._inner.forward(self._inputs)

    def backward(self, output_gradient: Tensor, out: Tensor) -> Tensor:
        weights, numbers = out.split(self._sizes, dim=1)
        self._inner.backward(output_gradient, weights)
        self._input_gradient = self.input_gradient(self._embedded)
        by_number = GroupSums((self._index + self._chain_starts).flatten(), numbers.numel())
        numbers.copy_(by_number(self._input_gradient.reshape(1, -1)).view(numbers.shape))
        return out

    def input_gradient(self, inputs: slice) -> Tensor:
        return self._inner.input_gradient(inputs)

    def squared_input_gradients(self) -> Tensor:
        """Return the (chain, input) sums of the rows' squared gradients in the last `backward`."""
        squares = self._input_gradient.square().sum(2)
        return squares.nan_to_num_(0, 0)  # A rejected proposal may overflow.


class LevelFloor:
    """A floor under the preconditioner's mean squared gradients, which shortens embeddings' steps.

    A rare level is in few batches. In all the others only the prior acts on it, so at a full step
    it would drift back to the prior before its next row came. Two terms are added to its floor:

    - the squared gradient to expect of its rows, averaged over all levels, because a running mean
      of its own would be near zero most of the time;
    - the mean number of steps from one batch that holds it to the next, less one.
    """

    def __init__(
        self, embeddings: Embeddings, data: TrainingData, batch_size: int, like: Tensor
    ) -> None:
        shares = embeddings.shares(np.asarray(data.table)[:, : data.n_inputs])
        visits = np.where(shares > 0, batch_size * shares, 1).clip(max=1)
        self._shares, self._waits = like.new_tensor(shares), like.new_tensor(1 / visits - 1)
        self._n_places = torch.as_tensor(embeddings.n_places, device=like.device)
        #: For each chain and input, what `EmbeddedPass.squared_input_gradients` last gave.
        self.pooled = like.new_zeros(len(like), len(self._n_places))

    def add_to(self, floor: Tensor) -> None:
        """Add it to a (chain, parameter) tensor."""
        size = len(self._shares)
        pooled = self.pooled.repeat_interleave(self._n_places, 1, output_size=size)
        floor[:, -size:].addcmul_(pooled, self._shares).add_(self._waits)
