"""The arguments of the kernel that steps the chains."""

import numpy as np

from sksgld._kernels.curves import SIZE, ChainCurves
from sksgld._kernels.gains import ChainGains
from sksgld._kernels.metric import Rotations
from sksgld._kernels.steps import N_CONTROLS, Chains, Stretch
from sksgld._kernels.vectors import LANES
from sksgld._model.fused import NOTHING, floats, padded, whole_vectors
from sksgld._model.model import Model
from sksgld._model.signs import Signs
from sksgld._model.terms.curves import Curves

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


def gains_of(model: Model, n_chains: int) -> ChainGains:
    """Describe the signs and the gains on a model's weights."""
    own = model.signs or Signs(np.empty(0), np.empty(0))
    signs = own.places.astype(np.int64), own.factors.astype(np.float32)
    if not (gains := model.gains):
        empty = floats(n_chains, 0)
        unused = _NO_COUNTS, NOTHING, floats(0), NOTHING, _NO_COUNTS, np.empty(0, np.int64)
        return ChainGains(*unused, *signs, empty, empty, empty)
    return ChainGains(
        np.array(gains.terms, dtype=np.int64),
        gains.sizes.astype(np.float32),
        gains.spreading.astype(np.float32),
        padded(np.stack([gains.ceilings, np.log(gains.ceilings)])),
        np.array(gains.spans, dtype=np.int64),
        np.array(gains.ones, dtype=np.int64),
        *signs,
        floats(n_chains, len(gains.spreading)),
        *np.zeros((2, n_chains, whole_vectors(len(gains.terms))), dtype=np.float32),
    )


def curves_of(model: Model, n_chains: int) -> ChainCurves:
    """Describe a model's curves."""
    if not (found := model.find(Curves)):
        return ChainCurves(
            0, np.zeros(5, np.float32), floats(2 * SIZE + 1, SIZE), floats(n_chains, 0, 2 * SIZE)
        )
    term, start = found
    constants = padded(np.vstack([term.constants, term.constants[:-1].T]))
    memory = floats(n_chains, term.n_columns, 2 * SIZE + LANES)
    return ChainCurves(start, np.array(term.powers, np.float32), constants, memory)
