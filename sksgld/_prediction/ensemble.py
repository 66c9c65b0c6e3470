"""The network evaluated at every stored draw."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

import numpy as np
import torch
from torch import Tensor

from sksgld._arrays import Arrays, as_double, chunk_size, chunks
from sksgld._model.posterior import Model

_MAX_CHUNK_ROWS = 512

#: Among the draws: what each takes unknown inputs to be. Models of format 1 have none.
STAND_IN = "stand_in"


@contextmanager
def plain_torch(*, inference: bool = False) -> Iterator[None]:
    """Compute the same whatever gradient mode or autocast the caller is in.

    `inference` makes every operation a little cheaper, and rules out autograd.
    """
    with torch.inference_mode(inference), torch.no_grad(), torch.autocast("cpu", enabled=False):
        yield


class Ensemble:
    """A model with its (chain, draw, ...) draws. Results put all draws along their first axis."""

    def __init__(self, model: Model, draws: Arrays) -> None:
        self.model = model
        self.shape, self.dtype = draws["position"].shape[:2], draws["position"].dtype
        flat = {name: array.reshape(-1, *array.shape[2:]) for name, array in draws.items()}
        self._positions = flat.pop("position")
        self._stand_ins = flat.pop(STAND_IN, None)
        self.hyper = {name: as_double(array) for name, array in flat.items()}
        self.n_draws = len(self._positions)
        row_size = max(self.n_draws * model.response.n_outputs, model.network.n_inputs + 1)
        self.chunk_rows = int(np.clip(chunk_size(row_size), 16, _MAX_CHUNK_ROWS))

    @classmethod
    def of_few(cls, model: Model, draws: Arrays, count: int) -> Self:
        """Take up to `count` evenly spaced draws of each chain, ending with its last."""
        every = -(-draws["position"].shape[1] // count)
        return cls(model, {name: array[:, ::-every] for name, array in draws.items()})

    def weights(self, draws: slice) -> Tensor:
        """Return the network's weights at some draws."""
        return as_double(self._positions[draws, : self.model.network.layout.size])

    def own_inputs(self, inputs: np.ndarray, draws: slice) -> Tensor:
        """Map (row, input) inputs to (draw, input, row) ones, with the levels looked up."""
        positions = self._positions[draws]
        own = np.repeat(inputs.T[None], len(positions), axis=0)
        if embeddings := self.model.embeddings:
            own[:, embeddings.inputs] = embeddings.look_up(positions, inputs.T)
        return torch.from_numpy(own)

    def outputs(self, inputs: np.ndarray, doubt: np.ndarray | None = None) -> Tensor:
        """Map (row, input) inputs, and any `doubt` about them, to (draw, output, row) outputs."""
        network, stand_ins = self.model.network, self._stand_ins
        unsure = stand_ins is not None and doubt is not None and doubt.any()
        shared = None if unsure or self.model.embeddings else as_double(inputs.T)
        width = network.width + (shared is None) * inputs.shape[1]

        def at(draws: slice) -> Tensor:
            columns = self.own_inputs(inputs, draws) if shared is None else shared
            if shared is None and stand_ins is not None and doubt is not None:
                columns.addcmul_(as_double(stand_ins[draws])[:, :, None], as_double(doubt.T))
            return network.outputs(self.weights(draws), columns)

        size = chunk_size(max(width * len(inputs), network.layout.size))
        with plain_torch():
            parts = [at(draws) for draws in chunks(self.n_draws, size)]
        outputs = torch.cat(parts)
        if not outputs.abs().amax() < 1e150:
            raise ValueError(
                "The network overflows on these rows of X: they are too far from the scale of the "
                "training data. Check their units."
            )
        return outputs
