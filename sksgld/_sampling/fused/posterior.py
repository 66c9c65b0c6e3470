"""The posterior, with its passes over the data in kernels."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from sksgld._kernels.friction import Friction
from sksgld._kernels.level import Refresh, refresh_flexible
from sksgld._kernels.metric import Rotations
from sksgld._kernels.network import BLOCK_ROWS
from sksgld._kernels.noise import HYPER, INVERSE_NOISE
from sksgld._kernels.posterior import Energy, probe
from sksgld._kernels.steps import Chains, Stretch, advance
from sksgld._model.batches import TrainingData
from sksgld._model.fused import (
    NOTHING,
    density_of,
    floats,
    layers_of,
    padded,
    whole_vectors,
    write_hyper,
)
from sksgld._model.likelihoods.base import Batch
from sksgld._model.likelihoods.flexible.likelihood import Flexible
from sksgld._model.likelihoods.metropolis import MAX_SQUARED_SCORE
from sksgld._model.model import Model
from sksgld._model.posterior import Posterior
from sksgld._model.terms.levels import Embeddings
from sksgld._sampling.fused.arguments import AT_REST, ONE_STEP, UNROTATED, curves_of, gains_of
from sksgld._sampling.fused.batches import NumberedBatches
from sksgld._utils.blocks import total_size
from sksgld._utils.threads import Team

# A call's limit, in weights times rows, so that Ctrl-C and `max_time` take effect soon. A weight's
# own update costs about as much as so many rows.
_MAX_WORK, _UPDATE_ROWS = 2**30, 32
_LEAST_WORK = 2**21  # For less, waking a thread is not worth it.
_MAX_PARTS = 8
_LINE = 16  # Counters that fill two cache lines, so that threads on different chains share none.


def count_parts(model: Model, batch_size: int) -> int:
    """Return how many threads can work on one chain's batch.

    Each part has a gradient of its own, which many levels can make dearer than its rows.
    """
    affordable = batch_size * total_size(model.layers) // (2 * _UPDATE_ROWS * model.size)
    return max(1, min(-(-batch_size // BLOCK_ROWS), affordable, _MAX_PARTS))


class FusedPosterior(Posterior):
    """The work is cut up in the same way for any `team`, so its size does not affect a result."""

    _batches: NumberedBatches
    _batches_type = NumberedBatches

    def __init__(self, model: Model, data: TrainingData, *args: Any, team: Team) -> None:
        super().__init__(model, data, *args)
        self.batch_size = self._batches.batch_size
        self.team, work = team, self._gradient.numel() * (self.batch_size + _UPDATE_ROWS)
        self.longest_stretch = min(self.longest_stretch, max(1, _MAX_WORK // work))
        n_chains, size = self._gradient.shape
        self._hyper = floats(n_chains, model.likelihood.n_targets, len(HYPER))
        self._n_outputs, n_parts = model.likelihood.n_outputs, count_parts(model, self.batch_size)
        table = model, self._batches.n_columns
        n_fed = len(levels[0].n_places) if (levels := model.find(Embeddings)) else 0
        self._input_squares = np.zeros((n_chains, n_fed), dtype=np.float32)
        shared = (
            gains_of(model, n_chains),
            curves_of(model, n_chains),
            self.prior_precision.numpy(),
            floats(n_chains, 2, size),
            floats(n_chains, n_parts, size),
            floats(n_chains, n_parts, n_fed),
            self._gradient.numpy(),
            self._input_squares,
        )
        self._energies = [
            Energy(
                layers_of(*table, BLOCK_ROWS),
                Friction(
                    np.float32(self.tuning.friction_share),
                    layers_of(*table, BLOCK_ROWS),
                    floats(self._n_outputs + 2, BLOCK_ROWS),
                    np.empty((2, BLOCK_ROWS), dtype=np.int64),
                ),
                density_of(model.likelihood, self._hyper),
                *shared,
            )
            for _ in range(team.size)
        ]

    def _useful_members(self, n_rows: int) -> int:
        """Return how many threads it is worth waking, for all chains to pass over so many rows."""
        return max(1, self._gradient.numel() * n_rows // _LEAST_WORK)

    def advance(self, chains: Chains, own: list[tuple[Rotations, Stretch]]) -> None:
        """Take a stretch of steps, from the current batch on. Each member has its `own` memory."""
        write_hyper(self._all_hyper, self._hyper)
        count = len(own[0][1].controls)
        batches = self._batches.take(count)
        progress = np.zeros((len(self._hyper) + 1, _LINE), dtype=np.int64)

        def work(member: int, _: int) -> None:
            rotations, stretch = own[member]
            stretch = stretch._replace(progress=progress)
            advance(self._energies[member], batches, chains, rotations, stretch)

        most = min(self._useful_members(count * self.batch_size), self.team.size)
        self.team.each(work, range(most), most)

    def gradient(self, position: Tensor, move: Tensor | None = None) -> Tensor:
        moves = NOTHING if move is None else move.numpy()
        chains = AT_REST._replace(position=position.numpy(), move=moves)
        self.advance(chains, [(UNROTATED, ONE_STEP)] * self.team.size)
        return self._gradient

    def _probe(
        self,
        position: Tensor,
        inputs: Tensor,
        then: Callable[[Energy, np.ndarray, int], None] = lambda *_: None,
    ) -> Tensor:
        """The same thread `then` goes on with a chain's outputs."""
        positions, rows = position.numpy().copy(), inputs.expand(len(position), -1).numpy()
        out = floats(len(positions), self._n_outputs, whole_vectors(n_rows := rows.shape[1]))

        def work(member: int, chain: int) -> None:
            energy, table = self._energies[member], self._batches.sampled_table
            probe(
                energy.layers,
                energy.gains,
                energy.curves,
                table,
                rows[chain],
                chain,
                positions[chain],
                out[chain],
            )
            then(energy, out[chain], chain)

        most = min(self._useful_members(n_rows), len(positions))
        self.team.each(work, range(len(positions)), most)
        return torch.from_numpy(out[..., :n_rows])

    def _refresh_likelihood(self, position: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        if not isinstance(likelihood := self._likelihood, Flexible):
            return super()._refresh_likelihood(position, batch)
        hyper = write_hyper(self._all_hyper, self._hyper)
        degrees, rates = cast(tuple, likelihood.prior)
        fixed = [support.is_binary for support in likelihood.supports]
        own = Refresh(
            targets=padded(batch.targets.numpy()),
            weights=batch.weights.numpy(),
            share=float(batch.share),
            degrees=float(degrees),
            rates=np.where(fixed, -1, rates).astype(np.float32),
            max_squared_score=float(MAX_SQUARED_SCORE),
            uniforms=self._rng.uniform_(position.new_empty(2, *hyper.shape[:2])).numpy(),
            misfits=floats(2, len(hyper)),
        )
        self._probe(
            position,
            batch.inputs,
            lambda energy, outputs, chain: refresh_flexible(energy.likelihood, own, outputs, chain),
        )
        self.hyper["inverse_noise"].numpy()[..., 0] = hyper[..., INVERSE_NOISE]
        return torch.from_numpy(own.misfits[0]), torch.from_numpy(own.misfits[1])

    def _squared_input_gradients(self, term: int) -> Tensor:
        return torch.from_numpy(self._input_squares)
