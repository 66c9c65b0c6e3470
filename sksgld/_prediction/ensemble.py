"""The network evaluated at every stored draw."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from sksgld._model.posterior import Model

_CACHE_SIZE = 2**19  # Numbers alive in one forward pass.
_CHUNK_SIZE = 2**19  # Numbers in one chunk of inputs, or of outputs over all draws.
_MAX_CHUNK_ROWS = 512


@contextmanager
def plain_torch(*, inference: bool = False) -> Iterator[None]:
    """Compute the same whatever gradient mode or autocast the caller is in.

    `inference` makes every operation a little cheaper, and rules out autograd.
    """
    with torch.inference_mode(inference), torch.no_grad(), torch.autocast("cpu", enabled=False):
        yield


def as_double(array: np.ndarray) -> Tensor:
    """Copy an array, which may be read-only, into a float64 tensor on the CPU."""
    return torch.from_numpy(np.array(array, dtype=np.float64, order="C"))


def row_chunks(n_rows: int, size: int) -> Iterator[slice]:
    """Cut `n_rows` rows into slices of at most `size`."""
    return (slice(start, start + size) for start in range(0, n_rows, size))


def fill_by_chunks(
    n_rows: int, size: int, compute: Callable[[slice], tuple[np.ndarray, ...]]
) -> list[np.ndarray]:
    """Assemble arrays with the row first, holding only one chunk's work at a time."""
    results: list[np.ndarray] = []
    for rows in row_chunks(n_rows, size):
        parts = compute(rows)
        results = results or [np.empty((n_rows, *part.shape[1:])) for part in parts]
        for result, part in zip(results, parts, strict=True):
            result[rows] = part
    return results


class Ensemble:
    """A model with its (chain, draw, ...) draws. Results put all draws along their first axis."""

    def __init__(self, model: Model, draws: dict[str, np.ndarray]) -> None:
        self.model = model
        self.shape = draws["position"].shape[:2]
        flat = {name: array.reshape(-1, *array.shape[2:]) for name, array in draws.items()}
        self._positions = flat.pop("position")
        self.hyper = {name: as_double(array) for name, array in flat.items()}
        self.n_draws = len(self._positions)
        row_size = max(self.n_draws * model.likelihood.n_outputs, model.network.shapes[0][1])
        self.chunk_rows = int(np.clip(_CHUNK_SIZE // row_size, 16, _MAX_CHUNK_ROWS))

    def outputs(self, inputs: np.ndarray) -> Tensor:
        """Map (row, feature) inputs to (draw, output, row) outputs."""
        network, columns = self.model.network, as_double(inputs.T)
        size = max(1, _CACHE_SIZE // max(network.width * len(inputs), self._positions.shape[1]))
        with plain_torch():
            parts = [
                network.outputs(as_double(self._positions[draws]), columns)
                for draws in row_chunks(self.n_draws, size)
            ]
        outputs = torch.cat(parts)
        if not outputs.abs().amax() < 1e150:
            raise ValueError(
                "The network overflows on these rows of X: they are too far from the scale of the "
                "training data. Check their units."
            )
        return outputs
