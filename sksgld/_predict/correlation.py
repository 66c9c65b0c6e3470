"""How the noises of several targets go together: a Gaussian copula over their own distributions."""

import numpy as np
from scipy.special import ndtr, ndtri

from sksgld._model.likelihoods.base import NumericLikelihood
from sksgld._predict.ensemble import Ensemble
from sksgld._table.training_rows import TrainingRows
from sksgld._utils.arrays import fill_by_chunks

_MAX_ROWS, _DRAWS_A_CHAIN = 4000, 8
_SWEEPS = 100  # The first half is burn-in.
_EDGE = 1e-6


def _score_ranges(training: TrainingRows, ensemble: Ensemble, numbers: np.ndarray) -> np.ndarray:
    """Return (end, target, row) normal scores of y. The ends differ where y has a probability."""

    def piece(some: slice) -> list[np.ndarray]:
        mixtures = ensemble.training_mixtures(training, numbers[some])
        values, found = training.observed.values[numbers[some]].T[..., None], []
        for mixture, y in zip(mixtures, values, strict=True):
            level = mixture.cdf(y)
            found.append(np.hstack([level - mixture.mass(y), level]))
        return found

    levels = np.array(fill_by_chunks(len(numbers), ensemble.chunk_rows, piece))
    return ndtri(levels.transpose(2, 0, 1).clip(_EDGE, 1 - _EDGE))


def _correlation(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Count one imagined row for each target alone, so that few rows claim no perfect link."""
    products = (scores * weights) @ scores.T + np.eye(len(scores))
    scales = np.sqrt(products.diagonal())
    return products / np.outer(scales, scales)


def learn_correlation(training: TrainingRows, ensemble: Ensemble) -> np.ndarray | None:
    """Return the correlation of the normal scores of the training rows, if y has several columns.

    A count or a pile gives only a range for its score, and any fixed point in that range would
    weaken the correlation. So such scores are redrawn, each given the other targets' (Hoff 2007).
    """
    likelihood = ensemble.model.likelihood
    if not isinstance(likelihood, NumericLikelihood) or likelihood.n_targets == 1:
        return None
    numbers, shares = training.sample(_MAX_ROWS)
    weights, rng = shares / (shares @ shares), np.random.default_rng(0)
    low, high = _score_ranges(training, ensemble.few(_DRAWS_A_CHAIN), numbers)
    scores, ranged = (low + high) / 2, np.flatnonzero((low < high).any(1))
    found = [_correlation(scores, weights)]
    for _ in range(_SWEEPS if len(ranged) else 0):
        precision = np.linalg.inv(found[-1])
        for j in ranged:
            mean, std = scores[j] - precision[j] @ scores / precision[j, j], precision[j, j] ** -0.5
            first, last = (ndtr((end[j] - mean) / std) for end in (low, high))
            levels = first + (last - first) * rng.random(len(mean))
            scores[j] = np.clip(mean + std * ndtri(levels), low[j], high[j])
        found.append(_correlation(scores, weights))
    return np.mean(found[len(found) // 2 :], axis=0)
