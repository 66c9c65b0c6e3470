"""Prediction bands along one feature."""

from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing, check_consistent_length

from sksgld._checks import check_fraction
from sksgld._input.rows import dense
from sksgld._prediction.result import UQResult
from sksgld._wrappers import predict_uq
from sksgld.plots._axes import Display


class PredictionBandDisplay(Display):
    """The mean, a band for the function (epistemic), and a wider one that adds the noise.

    The bands are the normal ones for those variances. Vary one feature and hold the rest fixed.

    Parameters
    ----------
    x : array-like of shape (n_samples,)
        The horizontal position of each row.
    uq : UQResult
        Single-output regression results for those rows.
    y : array-like of shape (n_samples,), default=None
        Observations to show.
    coverage : float, default=0.9
        The probability of each band.
    """

    def __init__(
        self, x: ArrayLike, uq: UQResult, y: ArrayLike | None = None, *, coverage: float = 0.9
    ) -> None:
        check_fraction("coverage", coverage)
        if uq.probs is not None or np.ndim(uq.mean) != 1:
            raise ValueError("Prediction bands need regression results for a single target.")
        check_consistent_length(np.ravel(x), uq.mean, y)
        self.x, self.uq, self.y, self.coverage = np.ravel(x), uq, y, coverage

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Any,
        y: ArrayLike | None = None,
        *,
        feature: int | str = 0,
        coverage: float = 0.9,
        ax: Any = None,
    ) -> Self:
        """Plot a fitted regressor's predictions for X against its column `feature`."""
        x = dense(_safe_indexing(X if hasattr(X, "shape") else np.asarray(X), [feature], axis=1))
        display = cls.from_predictions(x, predict_uq(estimator, X), y, coverage=coverage, ax=ax)
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            display.ax_.set_xlabel(feature if isinstance(feature, str) else frame.columns[feature])
        return display

    @classmethod
    def from_predictions(
        cls,
        x: ArrayLike,
        uq: UQResult,
        y: ArrayLike | None = None,
        *,
        coverage: float = 0.9,
        ax: Any = None,
    ) -> Self:
        """Plot the result of `predict_uq` against `x`."""
        return cls(x, uq, y, coverage=coverage).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw on one axes."""
        ax, order, uq = self._axes(ax), np.argsort(self.x), self.uq
        x, mean = self.x[order], uq.mean[order]
        (line,) = ax.plot(x, mean, label="mean")
        bands = [("epistemic", uq.epistemic_var, 0.35)]
        if uq.aleatoric_var is not None:
            bands.append(("with noise", uq.total_var, 0.15))
        for label, variance, alpha in bands:
            half = ndtri((1 + self.coverage) / 2) * np.sqrt(variance[order])
            style = {"color": line.get_color(), "alpha": alpha, "linewidth": 0}
            ax.fill_between(
                x, mean - half, mean + half, label=f"{self.coverage:.0%} {label}", **style
            )
        if self.y is not None:
            ax.scatter(self.x, self.y, 6, "black", label="observed")
        ax.set(xlabel="x", ylabel="y")
        ax.legend()
        return self
