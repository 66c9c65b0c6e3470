"""The network evaluated at every stored draw."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from sksgld._arrays import Arrays, as_double, chunk_size, chunks
from sksgld._model.posterior import Model

_MAX_CHUNK_ROWS = 512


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
        self.shape = draws["position"].shape[:2]
        flat = {name: array.reshape(-1, *array.shape[2:]) for name, array in draws.items()}
        self._positions = flat.pop("position")
        self.hyper = {name: as_double(array) for name, array in flat.items()}
        self.n_draws = len(self._positions)
        row_size = max(self.n_draws * model.response.n_outputs, model.network.n_inputs + 1)
        self.chunk_rows = int(np.clip(chunk_size(row_size), 16, _MAX_CHUNK_ROWS))

    def outputs(self, inputs: np.ndarray) -> Tensor:
        """Map (row, feature) inputs to (draw, output, row) outputs."""
        network, columns = self.model.network, as_double(inputs.T)
        size = chunk_size(max(network.width * len(inputs), self._positions.shape[1]))
        with plain_torch():
            parts = [
                network.outputs(as_double(self._positions[draws]), columns)
                for draws in chunks(self.n_draws, size)
            ]
        outputs = torch.cat(parts)
        if not outputs.abs().amax() < 1e150:
            raise ValueError(
                "The network overflows on these rows of X: they are too far from the scale of the "
                "training data. Check their units."
            )
        return outputs
