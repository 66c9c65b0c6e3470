"""Error against the share of rows rejected."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_consistent_length

from sksgld._calibration import label_columns
from sksgld._prediction.result import UQResult
from sksgld._wrappers import predict_uq
from sksgld.plots._axes import Display, name_of

_MOST_REJECTED = 0.95  # Beyond this, too few rows are left to average.


class RejectionDisplay(Display):
    """The error on the rows that remain as the most uncertain ones are rejected.

    Classifications are ranked by entropy, and regressions by total variance. A curve that falls
    means that the uncertainty knows where the errors are.

    Parameters
    ----------
    rejected, error : array-like of shape (n_points,)
        The share of rows rejected, and the error on the others.
    error_name : str, default="Error"
        The label of the vertical axis.
    name : str, default=None
        The label in the legend.
    """

    def __init__(
        self,
        rejected: ArrayLike,
        error: ArrayLike,
        *,
        error_name: str = "Error",
        name: str | None = None,
    ) -> None:
        self.rejected, self.error = np.asarray(rejected), np.asarray(error)
        self.error_name, self.name = error_name, name

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Any,
        y: ArrayLike,
        *,
        name: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot for a fitted estimator on held-out rows."""
        return cls.from_predictions(
            y, predict_uq(estimator, X), name=name_of(estimator, name), ax=ax
        )

    @classmethod
    def from_predictions(
        cls, y_true: ArrayLike, uq: UQResult, *, name: str | None = None, ax: Any = None
    ) -> Self:
        """Plot for the result of `predict_uq` or `cross_val_predict_uq`."""
        check_consistent_length(y_true, uq.mean)
        n_rows = len(uq.mean)
        if uq.probs is None:
            y = check_array(y_true, ensure_2d=False, input_name="y_true").reshape(uq.mean.shape)
            losses = ((y - uq.mean) ** 2).reshape(n_rows, -1).mean(1)
            doubt, power, error_name = uq.total_var.reshape(n_rows, -1).sum(1), 0.5, "RMSE"
        else:
            columns = label_columns(y_true, uq.probs.shape[1], uq.metadata.get("classes"))
            losses = columns != uq.probs.argmax(1)
            doubt, power, error_name = uq.entropy, 1, "Error rate"
        kept = np.arange(n_rows, int(n_rows * (1 - _MOST_REJECTED)), -1)
        error = (np.cumsum(losses[np.argsort(doubt, kind="stable")])[kept - 1] / kept) ** power
        return cls(1 - kept / n_rows, error, error_name=error_name, name=name).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on one axes."""
        ax = self._axes(ax)
        (line,) = ax.plot(self.rejected, self.error, label=self.name or "by uncertainty")
        ax.axhline(self.error[0], color=line.get_color(), linestyle=":", label="at random")
        ax.set(xlabel="Share of rows rejected", ylabel=f"{self.error_name} on the rest")
        ax.legend()
        return self
