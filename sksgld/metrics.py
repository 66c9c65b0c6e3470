"""Scores for probabilistic predictions, and scorers for `scoring=`.

A `prediction` is the result of `predict_dist`, or the `(mean, std)` tuple of
`predict(X, return_std=True)`, which is read as normal. The three `interval_` metrics refuse a
tuple, which could as well be (lower, upper). Several targets are averaged equally, and rows
that `cross_val_predict_uq` did not test are left out. For log loss and the Brier score, see
`sklearn.metrics`.

The scorers accept whatever `sksgld.predict_dist` does, so one study can compare this package's
models with a Gaussian process or `BayesianRidge`. For all of them, greater is better. They take
`sample_weight` as scikit-learn's do: under metadata routing, after `set_score_request`.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics import log_loss
from sklearn.utils import check_array

from sksgld._predict.distribution import PredictiveDistribution
from sksgld._questions.calibration import as_distribution, reliability_bins, row_mean, row_means
from sksgld._questions.wrappers import predict_dist
from sksgld._scorer import Scorer
from sksgld._table.targets.censoring import refuse_censored
from sksgld._utils.arrays import numpy_readable
from sksgld._utils.checks import check_fraction

__all__ = [
    "crps",
    "expected_calibration_error",
    "interval_coverage",
    "interval_score",
    "interval_width",
    "neg_crps_scorer",
    "neg_ece_scorer",
    "neg_interval_score_scorer",
    "neg_nll_scorer",
    "negative_log_likelihood",
    "pit_values",
    "regression_calibration_error",
]


def negative_log_likelihood(
    y_true: ArrayLike, prediction: Any, *, sample_weight: ArrayLike | None = None
) -> float:
    """Return the mean of `-logpdf`, in nats; lower is better. y may be censored."""
    return -row_mean(as_distribution(prediction).logpdf(y_true), prediction, sample_weight)


def crps(y_true: ArrayLike, prediction: Any, *, sample_weight: ArrayLike | None = None) -> float:
    """Return the mean continuous ranked probability score, in y's units; lower is better."""
    return row_mean(as_distribution(prediction).crps(y_true), prediction, sample_weight)


def pit_values(y_true: ArrayLike, prediction: Any, *, random_state: Any = 0) -> np.ndarray:
    """Return each row's predictive distribution function at its y: uniform, if calibrated.

    Where y has a probability of its own, as a count has, the value is drawn uniformly between
    P(Y < y) and P(Y ≤ y), with the seed `random_state`. For a censored row it is drawn over its
    range likewise, which cannot show whether the model is right within that range.
    """
    return as_distribution(prediction)._pit(y_true, random_state)


def regression_calibration_error(
    y_true: ArrayLike,
    prediction: Any,
    *,
    sample_weight: ArrayLike | None = None,
    random_state: Any = 0,
) -> float:
    """Return the mean gap between q and the share of y under its q-quantile.

    The levels q are 0.01, 0.02, ..., 0.99 (after Kuleshov et al. 2018). 0 is perfect, 0.5 worst.
    `random_state` is the seed of `pit_values`.
    """
    pit = pit_values(y_true, prediction, random_state=random_state)
    gaps = [row_means(pit <= q, prediction, sample_weight) - q for q in np.arange(1, 100) / 100]
    return float(np.abs(gaps).mean())


def _bounds(prediction: Any, coverage: float) -> tuple[np.ndarray, np.ndarray]:
    check_fraction("coverage", coverage)
    if isinstance(prediction, tuple):
        raise TypeError(
            "A tuple could be (lower, upper) or (mean, std). Pass numpy.column_stack([lower, "
            "upper]), or the result of sksgld.predict_dist(model, X)."
        )
    if isinstance(prediction, PredictiveDistribution):
        ends = prediction.interval(coverage)
    else:
        ends = check_array(prediction, allow_nd=True, dtype=np.float64, input_name="prediction")
    if ends.shape[1] != 2 or (ends[:, 0] > ends[:, 1]).any():
        raise ValueError(f"Intervals must be rows of (lower, upper); got the shape {ends.shape}.")
    return ends[:, 0], ends[:, 1]


def _miss(y_true: ArrayLike, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Return how far each y lies outside its interval."""
    refuse_censored(y_true, "Whether an interval holds y")
    y = check_array(numpy_readable(y_true), ensure_2d=False, dtype=np.float64, input_name="y_true")
    if y.shape not in (lower.shape, (*lower.shape, 1)):
        raise ValueError(f"y_true must have the shape {lower.shape}; got {y.shape}.")
    y = y.reshape(lower.shape)
    return np.maximum(lower - y, 0) + np.maximum(y - upper, 0)


def interval_coverage(
    y_true: ArrayLike,
    prediction: Any,
    *,
    coverage: float = 0.9,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the share of y inside the central intervals of nominal `coverage`.

    The ends count as inside. So for counts, or with a pile of zeros, a calibrated model covers more
    than `coverage`; judge it by `pit_values`.

    Here and in the next two functions, `prediction` is a distribution or an (n_samples, 2) array
    of ends. A tuple is refused, since it could mean either.
    """
    return row_mean(_miss(y_true, *_bounds(prediction, coverage)) == 0, prediction, sample_weight)


def interval_width(
    prediction: Any, *, coverage: float = 0.9, sample_weight: ArrayLike | None = None
) -> float:
    """Return the mean width of the central intervals of nominal `coverage`."""
    lower, upper = _bounds(prediction, coverage)
    return row_mean(upper - lower, prediction, sample_weight)


def interval_score(
    y_true: ArrayLike,
    prediction: Any,
    *,
    coverage: float = 0.9,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the mean Winkler score: the width plus 2 / (1 - coverage) times any miss."""
    lower, upper = _bounds(prediction, coverage)
    scores = upper - lower + 2 / (1 - coverage) * _miss(y_true, lower, upper)
    return row_mean(scores, prediction, sample_weight)


def expected_calibration_error(
    y_true: ArrayLike,
    y_proba: Any,
    *,
    labels: ArrayLike | None = None,
    n_bins: int = 10,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the mean gap between stated probability and observed frequency, over bins.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The true labels.
    y_proba : array-like of shape (n_samples, n_classes) or (n_samples,), or UQResult
        Probabilities. With two classes the second one's is binned, and may be given alone; with
        more, the top class's.
    labels : array-like of shape (n_classes,), default=None
        The labels of the columns; by default, those of `y_true`, sorted.
    n_bins : int, default=10
        Bins of equal width.
    sample_weight : array-like of shape (n_samples,), default=None
        Weights of the rows.
    """
    stated, observed, weights = reliability_bins(y_true, y_proba, labels, n_bins, sample_weight)
    return float(np.average(np.abs(stated - observed), weights=weights))


@Scorer
def neg_nll_scorer(
    estimator: BaseEstimator, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
) -> float:
    """Score by minus `negative_log_likelihood`; for a classifier, by minus the log loss."""
    if is_classifier(estimator):
        proba = estimator.predict_proba(X)
        return -log_loss(
            numpy_readable(y), proba, labels=estimator.classes_, sample_weight=sample_weight
        )
    return -negative_log_likelihood(y, predict_dist(estimator, X), sample_weight=sample_weight)


@Scorer
def neg_crps_scorer(
    estimator: BaseEstimator, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
) -> float:
    """Score a regressor by minus `crps`."""
    return -crps(y, predict_dist(estimator, X), sample_weight=sample_weight)


@Scorer
def neg_interval_score_scorer(
    estimator: BaseEstimator, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
) -> float:
    """Score a regressor by minus the `interval_score` of its 90% intervals."""
    return -interval_score(y, predict_dist(estimator, X), sample_weight=sample_weight)


@Scorer
def neg_ece_scorer(
    estimator: BaseEstimator, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
) -> float:
    """Score a classifier by minus `expected_calibration_error`.

    A regressor is scored by minus `regression_calibration_error`.
    """
    if not is_classifier(estimator):
        dist = predict_dist(estimator, X)
        return -regression_calibration_error(y, dist, sample_weight=sample_weight)
    proba, labels = estimator.predict_proba(X), estimator.classes_
    return -expected_calibration_error(y, proba, labels=labels, sample_weight=sample_weight)
