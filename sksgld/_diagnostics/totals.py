"""Whether the predictions of the training rows add up to their y.

Nothing in a likelihood makes them do so. Under a long tail a few rows rule the total, and a model
that suits all the others can miss it by far.
"""

from functools import partial
from typing import cast

import numpy as np

from sksgld._model.likelihoods.base import NumericLikelihood
from sksgld._predict.ensemble import Ensemble
from sksgld._table.targets.labels import name_target
from sksgld._table.training_rows import TrainingRows
from sksgld._utils.arrays import fill_by_chunks, midpoints

_MAX_ERROR = 0.045  # So that one of 5% is not missed in a sample of the rows.
_TOP_SHARE = 0.01


def is_centred(total: float, size: float) -> bool:
    """Tell whether y's `total` is too small, beside that of its sizes, to take a share of."""
    return abs(total) <= size / 2


def _sample(y: np.ndarray, weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return rows and their weights in a total. Those of a large y are taken oftener."""
    if len(y) <= count:
        return np.arange(len(y)), weights
    order, sizes = np.argsort(y), np.abs(y) + np.average(np.abs(y), weights=weights)
    ends = (weights * sizes)[order].cumsum()
    places = np.searchsorted(ends, midpoints(count) * ends[-1])
    numbers, repeats = np.unique(order[places], return_counts=True)
    return numbers, repeats * ends[-1] / count / sizes[numbers]


def _means(
    ensemble: Ensemble, training: TrainingRows, numbers: np.ndarray, target: int, some: slice
) -> list[np.ndarray]:
    return [ensemble.training_mixtures(training, numbers[some])[target].moments()[0]]


def _problem(name: str, ratio: float, y: np.ndarray, weights: np.ndarray, cause: str) -> str:
    sizes = np.sort(np.abs(y) * weights)
    top = sizes[-(count := int(np.ceil(_TOP_SHARE * len(y)))) :].sum() / sizes.sum()
    cause = cause or (
        f"Its {count} largest value(s) hold {top:.0%} of that, and few rows say little about a "
        "tail. Trust the quantiles more than means and totals."
    )
    return (
        f"The predicted total of {name} over the training rows is {abs(ratio - 1):.0%} "
        f"{'above' if ratio > 1 else 'below'} the observed one. {cause}"
    )


def check_totals(
    ensemble: Ensemble, training: TrainingRows, n_rows: int
) -> tuple[dict[str, float], list[str]]:
    """Return the worst ratio of the totals, and any problems. A y centred on 0 has no ratio."""
    ratios, problems, likelihood = [], [], cast(NumericLikelihood, ensemble.model.likelihood)
    values, weights = training.observed.values, training.observed.weights
    for j, y in enumerate(values.T):
        if is_centred(total := weights @ y, weights @ np.abs(y)):
            continue
        numbers, factors = _sample(y, weights, n_rows)
        piece = partial(_means, ensemble, training, numbers, j)
        (means,) = fill_by_chunks(
            len(numbers), ensemble.chunk_rows, piece, threaded=ensemble.threaded
        )
        tails = [far for far in training.evidence.far if far.real and far.target == j]
        whole = total + sum(far.observed.weights @ far.values for far in tails)
        ratios.append(ratio := float(1 + factors @ (means - y[numbers]) / whole))
        if abs(ratio - 1) > _MAX_ERROR:
            name = name_target(j, len(values.T))
            problems.append(_problem(name, ratio, y, weights, likelihood.misses_totals))
    worst = {"total_ratio": max(ratios, key=lambda ratio: abs(ratio - 1))} if ratios else {}
    return worst, problems
