"""Terms and likelihoods in the form that the kernels take."""

import math
from collections.abc import Mapping

import numpy as np

from sksgld._kernels import flexible, network, noise
from sksgld._kernels.constants import CODES
from sksgld._kernels.curves import N_BANKS, SIZE
from sksgld._kernels.vectors import LANES
from sksgld._model.likelihoods.base import Likelihood
from sksgld._model.model import Model
from sksgld._model.terms.curves import Curves
from sksgld._model.terms.levels import Embeddings
from sksgld._utils.late import Array

_LINE = 64


def floats(*shape: int) -> np.ndarray:
    """Return an empty float32 array that starts on a cache line."""
    memory = np.empty(4 * math.prod(shape) + _LINE, np.uint8)
    return np.ndarray(shape, np.float32, memory, -memory.__array_interface__["data"][0] % _LINE)


NOTHING = floats(0, 0)


def whole_vectors(count: int) -> int:
    """Round a number of rows up to whole vectors."""
    return -(-count // LANES) * LANES


def padded(values: np.ndarray) -> np.ndarray:
    """Copy a matrix into float32, with its last column repeated up to a whole vector."""
    n_rows, n_columns = values.shape
    result = floats(n_rows, whole_vectors(n_columns))
    with np.errstate(over="ignore"):
        result[:, :n_columns], result[:, n_columns:] = values, values[:, -1:]
    return result


def by_lanes(values: np.ndarray) -> np.ndarray:
    """Copy (draw, number) values into (group of draws, number, lane) ones."""
    result = floats(whole_vectors(len(values)) // LANES, values.shape[1], LANES)
    for group, first in zip(result, range(0, len(values), LANES), strict=True):
        group[:] = padded(values[first : first + LANES].T)
    return result


def layers_of(model: Model, n_columns: int, n_rows: int) -> network.Layers:
    """Lay out the terms for a table of `n_columns`, and for up to `n_rows` rows at once."""
    shapes = model.layers
    activation = getattr(model.terms[0], "activation", network.ACTIVATIONS[0])
    levels, curves = model.find(Embeddings), model.find(Curves)
    places, start, inputs, free = [], 0, 0, n_columns
    for rows, columns in shapes:
        places.append((start, rows, columns, inputs, free))
        start, inputs, free = start + rows * columns, free + rows, free + 2 * rows + 1
    n_sums = shapes[0][0]  # Any that the next layer does not take are a linear term.
    n_units = shapes[1][1] - 1 if len(shapes) > 1 else n_sums
    embedded = levels[1] + levels[0].starts if levels else np.arange(0)
    factors = (levels and levels[0].factors) or [-1] * len(embedded)
    n_curved, tables = (curves[0].n_columns, curves[1]) if curves else (0, 0)
    width = LANES if n_rows <= LANES else network.BLOCK_ROWS
    values, banks = floats(inputs, width), floats(N_BANKS * SIZE)
    values.fill(1)
    banks.fill(0)
    return network.Layers(
        np.array(places, dtype=np.int64),
        n_columns + np.array([n_units, n_sums], dtype=np.int64),
        network.ACTIVATIONS.index(activation),
        embedded.astype(np.int64),
        shapes[0][1] + np.array(factors, dtype=np.int64),
        values,
        np.empty((len(embedded), width), dtype=np.int64),
        shapes[0][1] - 1 - len(embedded) - 2 * n_curved,
        tables,
        floats(n_curved, width),
        banks,
        np.ones((1, width), np.float32),
    )


def write_hyper(hyper: Mapping[str, Array], out: np.ndarray) -> np.ndarray:
    """Fill `Density.hyper`."""
    for place, name in enumerate(noise.HYPER):
        out[..., place] = np.asarray(hyper[name])[..., 0] if name in hyper else 0
    return out


def density_of(likelihood: Likelihood, hyper: np.ndarray) -> noise.Density:
    """Describe a likelihood. The fields that its kind lacks go unread."""
    if likelihood.kernel not in CODES:
        raise ValueError(f"The kernels know no likelihood of the number {likelihood.kernel}.")
    origin = np.array(getattr(likelihood, "origin", [[]]), dtype=np.float32)
    return noise.Density(
        likelihood.kernel,
        hyper,
        np.float32(getattr(likelihood, "damping", 0)),
        origin,
        np.array(getattr(likelihood, "shape_damping", []), dtype=np.float32),
        np.float32(getattr(likelihood, "scale_bound", 0)),
        floats(origin.shape[1], flexible.NORMAL_SIZE),
    )


def input_layer_of(layers: network.Layers) -> network.Layers:
    """Return the layout whose outputs are the sums of the first layer."""
    return layers._replace(places=layers.places[:1], linear=np.zeros(2, dtype=np.int64))
