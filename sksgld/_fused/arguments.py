"""Networks and responses in the form that the kernels take."""

import numpy as np
import torch

from sksgld._blocks import Shapes
from sksgld._fused.coverage import RESPONSE_CODES
from sksgld._fused.kernels import flexible, network, noise
from sksgld._fused.kernels.gains import ChainGains
from sksgld._fused.kernels.metric import Rotations
from sksgld._fused.kernels.steps import N_CONTROLS, Chains, Stretch
from sksgld._fused.kernels.vectors import LANES
from sksgld._model.embeddings import Embeddings
from sksgld._model.posterior import Model
from sksgld._responses.base import Hyper, Response


def floats(*shape: int) -> np.ndarray:
    """Return an empty float32 array. Unlike NumPy's, torch's start on a cache line."""
    return torch.empty(shape, dtype=torch.float32, device="cpu").numpy()


NOTHING = floats(0, 0)
_NO_WORDS, _NO_COUNTS = np.empty(0, np.uint64), np.empty((0, 0), np.int64)
#: The arguments of `advance` for a gradient alone. A sampler fills in what it has.
AT_REST = Chains(
    position=NOTHING,
    move=NOTHING,
    step_size=floats(0),
    mean_square=NOTHING,
    scale=NOTHING,
    floor=NOTHING,
    rotated_floor=NOTHING,
    momentum=NOTHING,
    search_rate=floats(0),
    friction=np.float32(0),
)
UNROTATED = Rotations(_NO_COUNTS, floats(0), floats(0), np.float32(0), floats(0, 0, 0), NOTHING)
ONE_STEP = Stretch(
    first_step=0,
    controls=np.zeros((1, N_CONTROLS), np.float32),
    noise=floats(0, 0, 0),
    keys=_NO_WORDS,
    progress=_NO_COUNTS,
    words=_NO_WORDS,
    spare=NOTHING,
)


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


def layers_of(
    shapes: Shapes, activation: str, embeddings: Embeddings | None, n_columns: int, n_rows: int
) -> network.Layers:
    """Lay out an MLP for a table of `n_columns`, and for up to `n_rows` rows at once."""
    places, start, inputs, free = [], 0, 0, n_columns
    for rows, columns in shapes:
        places.append((start, rows, columns, inputs, free))
        start, inputs, free = start + rows * columns, free + rows, free + 2 * rows + 1
    n_sums = shapes[0][0]  # Any that the next layer does not take are a linear term.
    n_units = shapes[1][1] - 1 if len(shapes) > 1 else n_sums
    embedded = start + embeddings.starts if embeddings else np.arange(0)
    width = LANES if n_rows <= LANES else network.BLOCK_ROWS
    values = floats(inputs, width)
    values.fill(1)
    return network.Layers(
        np.array(places, dtype=np.int64),
        n_columns + np.array([n_units, n_sums], dtype=np.int64),
        network.ACTIVATIONS.index(activation),
        embedded.astype(np.int64),
        values,
        np.empty((len(embedded), width), dtype=np.int64),
    )


def gains_of(model: Model, n_chains: int) -> ChainGains:
    """Describe the gains on a model's weights."""
    if not (gains := model.prior.weight_gains()):
        empty = floats(n_chains, 0)
        unused = _NO_COUNTS, NOTHING, floats(0), NOTHING, _NO_COUNTS, np.empty(0, np.int64)
        return ChainGains(*unused, empty, empty, empty)
    return ChainGains(
        np.array(gains.terms, dtype=np.int64),
        gains.sizes.astype(np.float32),
        gains.spreading.astype(np.float32),
        padded(np.stack([gains.ceilings, np.log(gains.ceilings)])),
        gains.places(model.layout),
        np.array(gains.ones, dtype=np.int64),
        floats(n_chains, len(gains.spreading)),
        *np.zeros((2, n_chains, whole_vectors(len(gains.terms))), dtype=np.float32),
    )


def write_hyper(hyper: Hyper, out: np.ndarray) -> np.ndarray:
    """Fill `Likelihood.hyper`."""
    for place, name in enumerate(noise.HYPER):
        out[..., place] = hyper[name].numpy()[..., 0] if name in hyper else 0
    return out


def likelihood_of(response: Response, hyper: np.ndarray) -> noise.Likelihood:
    """Describe a response. The fields that its kind lacks go unread."""
    origin = np.array(getattr(response, "origin", [[]]), dtype=np.float32)
    return noise.Likelihood(
        RESPONSE_CODES[type(response)],
        hyper,
        np.float32(getattr(response, "damping", 0)),
        origin,
        np.array(getattr(response, "shape_damping", []), dtype=np.float32),
        np.float32(getattr(response, "scale_bound", 0)),
        floats(origin.shape[1], flexible.NORMAL_SIZE),
    )
