"""How far a row that has the X of a training row can be trusted to have its y too."""

import numpy as np
from scipy.special import softmax

from sksgld._model.likelihoods.base import NumericLikelihood
from sksgld._predict.ensemble import Ensemble
from sksgld._predict.recall import Recall
from sksgld._table.rows import row_hashes
from sksgld._table.training_rows import TrainingRows
from sksgld._utils.arrays import fill_by_chunks

_CONCENTRATIONS = np.logspace(-4, 3, 71)
_MAX_ROWS, _DRAWS_A_CHAIN = 2000, 4

NOTHING_RECALLED = (
    "weighting='copies' recalls only classes, or one exact target on a lattice such as whole "
    "numbers, so nothing is recalled here. Use weighting='relative', which gives the same fit."
)


def _probabilities(training: TrainingRows, ensemble: Ensemble, numbers: np.ndarray) -> np.ndarray:
    """Return the network's probability of some rows' own y, or NaN unless y is discrete."""

    def piece(some: slice) -> list[np.ndarray]:
        values = training.observed.values[numbers[some]]
        if not isinstance(ensemble.model.likelihood, NumericLikelihood):
            probs = softmax(ensemble.outputs(training.inputs(numbers[some])), 1).mean(0).T
            return [np.take_along_axis(probs, values.astype(np.intp), 1)]
        (mixture,) = ensemble.training_mixtures(training, numbers[some])
        return [mixture.mass(values) if mixture.on_lattice else np.full(values.shape, np.nan)]

    return fill_by_chunks(len(numbers), ensemble.chunk_rows, piece)[0]


def learn_recall(training: TrainingRows, ensemble: Ensemble) -> Recall | None:
    """Choose the concentration that best predicts each row from the others that have its X.

    The network has seen the rows, which flatters it, so this errs towards recalling too little.
    Return None for a y that cannot be recalled.
    """
    values, counts = training.observed.values, training.evidence.listings.astype(np.float64)
    ensemble = ensemble.few(_DRAWS_A_CHAIN)
    plain = values.shape[1] == 1 and training.observed.exact.all()
    if not plain or np.isnan(_probabilities(training, ensemble, np.arange(1))).any():
        return None
    keys, alphas = row_hashes(training.cells, training.evidence.rows), _CONCENTRATIONS
    groups = np.unique(keys, return_inverse=True)[1]
    totals = np.bincount(groups, counts)[groups]
    # One imagined copy that agrees and one that does not: few copies then claim no certainty.
    scores = np.log(alphas / (1 + alphas) ** 2)
    if len(shared := np.flatnonzero(totals > 1)):
        shared = shared[:: -(-len(shared) // _MAX_ROWS)]
        own = _probabilities(training, ensemble, shared).clip(1e-12)
        alike, others = counts[shared, None] - 1, totals[shared, None] - 1
        scores += counts[shared] @ np.log((alike / own + alphas) / (others + alphas))
    order = np.argsort(keys, kind="stable")
    return Recall(keys[order], values[order, 0], counts[order], float(alphas[scores.argmax()]))
