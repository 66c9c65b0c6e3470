"""Error against the share of rows rejected."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_consistent_length

from sksgld._predict.distribution import PredictiveDistribution
from sksgld._predict.result import UQResult
from sksgld._questions.calibration import as_moments, predicted_rows, read_probabilities
from sksgld._questions.wrappers import predict_uq
from sksgld._table.targets.censoring import refuse_censored
from sksgld._utils.checks import check_option
from sksgld.plots._axes import Display, as_text, name_of, show_legend

_MOST_REJECTED = 0.95  # Beyond this, too few rows are left to average.
_FAR_ABOVE = 3  # A baseline that would flatten the curves on a linear axis.
_SCORES = {"brier": "Brier score", "log_loss": "Log loss", "error_rate": "Error rate"}
_AT_RANDOM, _CONSTANT = "rejecting at random", "predicting a constant"
_LEAST_PROBABILITY = np.finfo(float).eps  # As in sklearn.metrics.log_loss.


def _class_losses(truth: np.ndarray, stated: np.ndarray, score: str) -> np.ndarray:
    if score == "error_rate":
        return ~(truth & (stated.argmax(-1, keepdims=True) == np.arange(truth.shape[1]))).any(1)
    if score == "log_loss":
        return -np.log((stated * truth).sum(1).clip(_LEAST_PROBABILITY))
    return ((stated - truth) ** 2).sum(1) / (2 if truth.shape[1] == 2 else 1)


def _curves(uncertainty: np.ndarray, *losses: np.ndarray) -> list[np.ndarray]:
    """Return the shares of rows rejected, and the mean of each loss on the others."""
    kept = np.arange(len(uncertainty), int(len(uncertainty) * (1 - _MOST_REJECTED)), -1)
    # Rows that are equally uncertain share their losses, or their order would shape the curve.
    _, ties, counts = np.unique(uncertainty, return_inverse=True, return_counts=True)
    sums = [np.repeat(np.bincount(ties, loss) / counts, counts).cumsum() for loss in losses]
    return [1 - kept / len(uncertainty), *(total[kept - 1] / kept for total in sums)]


def _regression_curves(y_true: ArrayLike, uq: UQResult) -> list[np.ndarray]:
    refuse_censored(y_true, "The RMSE")
    check_consistent_length(y_true, uq.mean)
    y = check_array(y_true, ensure_2d=False, input_name="y_true").reshape(uq.mean.shape)
    rows = predicted_rows(uq)
    y, mean, variance = (np.reshape(a, (len(y), -1))[rows] for a in (y, uq.mean, uq.total_var))
    squares = [((y - stated) ** 2).mean(1) for stated in (mean, y.mean(0))]
    rejected, *errors = _curves(variance.sum(1), *squares)
    return [rejected, *np.sqrt(errors)]


class RejectionDisplay(Display):
    """The error on the rows that remain as the most uncertain ones are rejected.

    Classifications are ranked by entropy, and regressions by total variance. A curve that falls
    means that the uncertainty knows where the errors are. The baseline predicts the mean of y, or
    the shares of its classes, for the same rows: a model that does not beat it has learned nothing.

    Parameters
    ----------
    rejected, score : array-like of shape (n_points,)
        The share of rows rejected, and a loss such as the RMSE or the Brier score on the others.
    error_name : str, default="Error"
        The label of the vertical axis.
    name : str, default=None
        The label in the legend.
    baseline : array-like of shape (n_points,), default=None
        That loss for a constant prediction.
    """

    def __init__(
        self,
        rejected: ArrayLike,
        score: ArrayLike,
        *,
        error_name: str = "Error",
        name: str | None = None,
        baseline: ArrayLike | None = None,
    ) -> None:
        self.rejected, self.score = np.asarray(rejected), np.asarray(score)
        self.error_name, self.name = error_name, name
        self.baseline = None if baseline is None else np.asarray(baseline)

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Any,
        y: ArrayLike,
        *,
        score: str = "brier",
        name: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot for a fitted estimator on held-out rows."""
        return cls.from_predictions(
            y, predict_uq(estimator, X), score=score, name=name_of(estimator, name), ax=ax
        )

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        uq: Any,
        *,
        labels: ArrayLike | None = None,
        score: str = "brier",
        name: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot for a `UQResult`, a distribution, or probabilities whose columns are the `labels`.

        Regressions are scored by the RMSE, and classes by `score`: `"brier"`, `"log_loss"` or
        `"error_rate"`. The last flatters a model that never predicts a rare class.
        """
        check_option("score", score, _SCORES)
        uq = as_moments(uq) if isinstance(uq, PredictiveDistribution) else uq
        if isinstance(uq, UQResult) and uq.probs is None:
            rejected, error, baseline = _regression_curves(y_true, uq)
            return cls(rejected, error, error_name="RMSE", name=name, baseline=baseline).plot(ax)
        proba, columns = read_probabilities(y_true, uq, labels)
        truth = columns[:, None] == np.arange(proba.shape[1])
        rejected, own, baseline = _curves(
            entr(proba).sum(1),
            _class_losses(truth, proba, score),
            _class_losses(truth, truth.mean(0), score),
        )
        return cls(rejected, own, error_name=_SCORES[score], name=name, baseline=baseline).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on one axes."""
        ax = self._axes(ax)
        others = set(ax.get_legend_handles_labels()[1]) - {_AT_RANDOM, _CONSTANT}
        label = as_text(self.name or (f"model {len(others) + 1}" if others else "model"))
        (line,) = ax.plot(self.rejected, self.score, label=label)
        style, keys = {"color": line.get_color(), "linewidth": 1}, {_AT_RANDOM: ":"}
        ax.axhline(self.score[0], linestyle=":", **style)
        if self.baseline is not None:
            keys[_CONSTANT] = "--"
            ax.plot(self.rejected, self.baseline, "--", **style)
            if self.score.min() > 0 and self.baseline.max() > _FAR_ABOVE * self.score.max():
                ax.set_yscale("log")
        for key in set(keys).difference(ax.get_legend_handles_labels()[1]):
            ax.plot([], [], keys[key], color="grey", linewidth=1, label=key)  # For all colours.
        ax.set(xlabel="Share of rows rejected", ylabel=f"{as_text(self.error_name)} on the rest")
        show_legend(ax, last=[_AT_RANDOM, _CONSTANT])
        return self
