"""The posterior, with its passes over the data in kernels."""

from collections.abc import Callable
from itertools import pairwise, starmap
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from sksgld._forks import cached_property
from sksgld._fused.arguments import (
    NOTHING,
    floats,
    gains_of,
    layers_of,
    likelihood_of,
    padded,
    write_hyper,
)
from sksgld._fused.kernels.flexible import noise_terms
from sksgld._fused.kernels.network import BLOCK_ROWS, evaluate
from sksgld._fused.kernels.noise import HYPER, INVERSE_NOISE
from sksgld._fused.kernels.posterior import Before, Energy, Minibatches, gradients
from sksgld._model.batches import Batches, TrainingData
from sksgld._model.network import MLP
from sksgld._model.posterior import Model, Posterior
from sksgld._responses.base import Batch
from sksgld._responses.flexible import Flexible
from sksgld._threads import Team

# A call's limit, in weights times rows, so that Ctrl-C and `max_time` are soon heeded. A weight's
# own update costs about as much as so many rows.
_MAX_WORK, _UPDATE_ROWS = 2**30, 32
_LEAST_WORK = 2**21  # For less, waking a thread is not worth it.


class _NumberedBatches(Batches):
    """Kernels fetch their own rows, so only the rows' numbers are loaded."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._numbers = np.arange(self.batch_size)[None, None].repeat(len(self._like), axis=1)

    def advance(self) -> None:
        if not self.whole:
            self._numbers = self._draw_rows(1).numpy()

    def take(self, count: int) -> Minibatches:
        """Return `count` batches from the current one on, and move to the last of them."""
        if self.whole:
            return Minibatches(self._every_row, self._numbers, np.float32(1))
        numbers = np.concatenate([self._numbers, self._draw_rows(count - 1).numpy()])
        self._numbers, factor = numbers[-1:], np.float32(self.n_rows / self.batch_size)
        if not callable(self._table):
            return Minibatches(self._table.numpy(), numbers, factor)
        places = np.arange(numbers.size).reshape(numbers.shape)
        return Minibatches(self._table(numbers.ravel()), places, factor)

    @cached_property
    def _every_row(self) -> np.ndarray:
        return self._table(self._numbers[0, 0]) if callable(self._table) else self._table.numpy()


class FusedPosterior(Posterior):
    """Each member of the `team` takes whole chains, so its size does not affect a result."""

    _batches: _NumberedBatches
    _batches_type = _NumberedBatches

    def __init__(self, model: Model, data: TrainingData, *args: Any, team: Team) -> None:
        super().__init__(model, data, *args)
        self.batch_size = self._batches.batch_size
        self.team, work = team, self._gradient.numel() * (self.batch_size + _UPDATE_ROWS)
        #: The most steps to take in a call. Rows that are made on demand may be very wide.
        self.longest_stretch = 1 if callable(data.table) else max(1, _MAX_WORK // work)
        mlp, n_chains = cast(MLP, model.network), len(self._weights)
        self._hyper = floats(n_chains, model.response.n_targets, len(HYPER))
        self._n_outputs = mlp.n_outputs
        table = mlp.layout.shapes, mlp.activation, model.embeddings, self._batches.n_columns
        layers = [layers_of(*table, BLOCK_ROWS) for _ in range(team.size)]
        self._input_squares = np.zeros((n_chains, len(layers[0].embedded)), dtype=np.float32)
        shared = self.prior_precision.numpy(), self._gradient.numpy(), self._input_squares
        self._energies = [
            Energy(
                own,
                gains_of(model),
                likelihood_of(model.response, self._hyper),
                *shared,
                Before(
                    floats(model.sampled.size), gains_of(model), floats(mlp.n_outputs, BLOCK_ROWS)
                ),
            )
            for own in layers
        ]

    @property
    def last_gradient(self) -> Tensor:
        """The buffer that every step writes its gradient to."""
        return self._gradient

    def with_batches(self, count: int) -> tuple[list[Energy], Minibatches]:
        """Return each member's `Energy`, and `count` batches from the current one on."""
        write_hyper(self._all_hyper, self._hyper)
        return self._energies, self._batches.take(count)

    def share_out(self, task: Callable[[int, slice], object], n_rows: int) -> None:
        """Call `task` on members' numbers and runs of chains, which each pass over `n_rows`."""
        (n_chains, size), team = self._gradient.shape, self.team
        least = -(-_LEAST_WORK // (size * n_rows))
        if least < n_chains and team.size > 1:
            ends = [*range(0, n_chains, least), n_chains]
            team.each(task, starmap(slice, pairwise(ends)))
        else:
            task(0, slice(0, n_chains))

    def gradient(self, position: Tensor, move: Tensor | None = None) -> Tensor:
        (energies, batches), positions = self.with_batches(1), position.numpy()
        moves = NOTHING if move is None else move.numpy()
        self.share_out(
            lambda member, part: gradients(
                energies[member], batches, positions, moves, part.start, part.stop
            ),
            self.batch_size,
        )
        return self._gradient

    def _probe(self, position: Tensor, inputs: Tensor) -> Tensor:
        positions, columns = self.draw(position)["position"].numpy(), padded(inputs.numpy())
        out = floats(len(positions), self._n_outputs, columns.shape[1])
        self.share_out(
            lambda member, part: evaluate(
                self._energies[member].layers, positions[part], columns, NOTHING, NOTHING, out[part]
            ),
            columns.shape[1],
        )
        self._outputs = out
        return torch.from_numpy(out[..., : inputs.shape[1]])

    def _resample_response(self, outputs: Tensor, batch: Batch) -> None:
        if not isinstance(response := self._response, Flexible):
            return super()._resample_response(outputs, batch)
        targets, hyper = padded(batch.targets.numpy()), write_hyper(self._all_hyper, self._hyper)

        def rows(log_noise: Tensor) -> tuple[Tensor, Tensor]:
            hyper[..., INVERSE_NOISE] = log_noise.neg().exp().numpy()[..., 0]
            out = floats(len(hyper), 2 * response.n_targets, targets.shape[1])
            noise_terms(self._energies[0].likelihood, self._outputs, targets, out)
            densities, slopes = torch.from_numpy(out[..., : outputs.shape[2]]).chunk(2, dim=1)
            return densities, slopes

        return response.move_level(rows, batch, self._all_hyper, self.power, self._rng)

    def _squared_input_gradients(self) -> Tensor:
        return torch.from_numpy(self._input_squares).nan_to_num(0, 0)
