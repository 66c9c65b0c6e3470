"""Whether the copies among the training rows say that later rows will be copies too."""

import numpy as np

from sksgld._arrays import fill_by_chunks
from sksgld._input.rows import row_hashes
from sksgld._input.training_rows import TrainingRows
from sksgld._prediction.ensemble import Ensemble
from sksgld._prediction.recall import Recall
from sksgld._responses.base import NumericResponse

_CONCENTRATIONS = np.logspace(-4, 3, 71)
_MIN_GAIN = 10  # In nats, over the network alone.
_MIN_SINGLE_SHARE = 0.4
_MAX_ROWS, _DRAWS_A_CHAIN = 2000, 4


def _look_like_copies(counts: np.ndarray, values: np.ndarray) -> bool:
    """Copies are whole multiples of a row that is mostly single, and are not set by y alone."""
    single = counts < 1.5
    whole = np.allclose(counts, counts.round(), rtol=1e-6)
    both = np.intersect1d(values[single], values[~single])
    return whole and single.mean() >= _MIN_SINGLE_SHARE and len(both) > 1


def _probabilities(training: TrainingRows, ensemble: Ensemble, numbers: np.ndarray) -> np.ndarray:
    """Return the network's probability of some rows' own y, or NaN unless y is discrete."""

    def piece(some: slice) -> list[np.ndarray]:
        inputs, values = training.inputs(numbers[some]), training.observed.values[numbers[some]]
        if not isinstance(ensemble.model.response, NumericResponse):
            probs = ensemble.outputs(inputs).softmax(1).mean(0).T.numpy()
            return [np.take_along_axis(probs, values.astype(np.intp), 1)]
        (mixture,) = ensemble.mixtures(inputs, None)
        return [mixture.mass(values) if mixture.on_lattice else np.full(values.shape, np.nan)]

    return fill_by_chunks(len(numbers), ensemble.chunk_rows, piece)[0]


def learn_recall(training: TrainingRows, ensemble: Ensemble) -> Recall | None:
    """Choose the concentration that best predicts each row from the others that have its X.

    The network has seen the rows, which flatters it, so this errs towards recalling too little.
    """
    evidence, values = training.evidence, training.observed.values[:, 0]
    counts = training.observed.weights / training.observed.weights.min()
    if training.observed.values.shape[1] > 1 or not _look_like_copies(counts, values):
        return None
    keys, counts = row_hashes(training.cells, evidence.rows), counts.round()
    groups = np.unique(keys, return_inverse=True)[1]
    totals = np.bincount(groups, counts)[groups]
    shared = np.flatnonzero(totals > 1)
    shared = shared[:: -(-len(shared) // _MAX_ROWS)]
    own = _probabilities(training, ensemble.few(_DRAWS_A_CHAIN), shared).clip(1e-12)
    alike, others, alphas = counts[shared, None] - 1, totals[shared, None] - 1, _CONCENTRATIONS
    gains = counts[shared] @ np.log((alike / own + alphas) / (others + alphas))
    gains += np.log(alphas / (1 + alphas))  # One imagined exception, so that no y is ruled out.
    if not gains.max() > _MIN_GAIN:
        return None
    order = np.argsort(keys, kind="stable")
    return Recall(keys[order], values[order], counts[order], float(alphas[gains.argmax()]))
