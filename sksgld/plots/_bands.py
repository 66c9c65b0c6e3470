"""Prediction bands along one feature."""

from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import ndtri
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing, check_consistent_length

from sksgld._predict.distribution import PredictiveDistribution
from sksgld._predict.result import UQResult
from sksgld._questions.calibration import as_moments
from sksgld._questions.wrappers import predict_dist, predict_uq, unwrap
from sksgld._table.targets.censoring import read_ranges
from sksgld._table.targets.labels import is_censored
from sksgld._utils.checks import check_fraction
from sksgld.plots._axes import Display, label_dates


class PredictionBandDisplay(Display):
    """The mean, a band for the function (epistemic), and a wider one that adds the noise.

    Vary one feature and hold the rest fixed, or follow a series in time. Where rows at the same x
    differ, each gets a bar. The bands are quantiles: of the draws' means, and of the predictive
    distribution. A `UQResult` alone has only variances, so its bands are normal ones, which suit no
    skewed or bounded target.

    Parameters
    ----------
    x : array-like of shape (n_samples,)
        The horizontal position of each row.
    uq : UQResult
        Single-output regression results for those rows.
    y : array-like of shape (n_samples,), default=None
        Observations to show. The ends of a censored one are triangles that point into its range.
    coverage : float, default=0.9
        The probability of each band.
    dist : PredictiveDistribution, default=None
        The distribution of those rows.
    name : str, default=None
        The label of the mean in the legend.
    """

    def __init__(
        self,
        x: ArrayLike,
        uq: UQResult,
        y: ArrayLike | None = None,
        *,
        coverage: float = 0.9,
        dist: PredictiveDistribution | None = None,
        name: str | None = None,
    ) -> None:
        check_fraction("coverage", coverage)
        if uq.probs is not None or np.ndim(uq.mean) != 1:
            raise ValueError("Prediction bands need regression results for a single target.")
        check_consistent_length(np.ravel(x), uq.mean, y, dist)
        self.x, self.uq, self.y, self.coverage, self.dist = np.ravel(x), uq, y, coverage, dist
        self.name, self._labels = name, (getattr(x, "name", None), getattr(y, "name", None))

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Any,
        y: ArrayLike | None = None,
        *,
        feature: int | str = 0,
        coverage: float = 0.9,
        name: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot a fitted regressor's predictions for X against its column `feature`."""
        x = _safe_indexing(X if hasattr(X, "shape") else np.asarray(X), [feature], axis=1)
        x, uq = x.toarray() if sparse.issparse(x) else np.asarray(x), predict_uq(estimator, X)
        inner, _, transformers = unwrap(estimator)
        dist = (
            predict_dist(estimator, X) if transformers or hasattr(inner, "predict_dist") else None
        )
        display = cls(x, uq, y, coverage=coverage, dist=dist, name=name).plot(ax)
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            display.ax_.set_xlabel(feature if isinstance(feature, str) else frame.columns[feature])
        return display

    @classmethod
    def from_predictions(
        cls,
        x: ArrayLike,
        uq: PredictiveDistribution,
        y: ArrayLike | None = None,
        *,
        coverage: float = 0.9,
        name: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot the result of `predict_dist` against `x`."""
        if not isinstance(uq, PredictiveDistribution):
            raise TypeError(
                f"uq must be the result of predict_dist; got {type(uq).__name__}. Out of fold, "
                "pass method='predict_dist'."
            )
        return cls(x, as_moments(uq), y, coverage=coverage, dist=uq, name=name).plot(ax)

    def _band(self, *, noise: bool) -> np.ndarray:
        if (dist := self.dist) is not None:
            return (dist.interval if noise else dist._interval_of_means)(self.coverage).T
        variance = self.uq.total_var if noise else self.uq.epistemic_var
        half = ndtri((1 + self.coverage) / 2) * np.sqrt(variance)
        return np.stack([self.uq.mean - half, self.uq.mean + half])

    def plot(self, ax: Any = None) -> Self:
        """Draw on one axes."""
        ax, uq = self._axes(ax), self.uq
        rows = np.flatnonzero(pd.notna(self.x) & pd.notna(uq.mean))
        rows = rows[np.argsort(self.x[rows], kind="stable")]
        x, mean, bands = self.x[rows], uq.mean[rows], []
        tied = x[1:] == x[:-1]
        joined = np.allclose(mean[1:][tied], mean[:-1][tied], atol=0)
        (line,) = ax.plot(x, mean, "-" if joined else "_", label=self.name or "mean")
        if uq.epistemic_var is not None and np.any(uq.epistemic_var > 0):
            bands.append(("epistemic", self._band(noise=False), 0.35))
        if uq.aleatoric_var is not None or uq.epistemic_var is None:
            bands.append(("with noise", self._band(noise=True), 0.15))
        shown = ax.get_legend_handles_labels()[1]
        for kind, ends, alpha in bands:
            label = f"{self.coverage:.0%} {kind}"
            style = {"color": line.get_color(), "alpha": alpha, "linewidth": 0 if joined else 3}
            draw = ax.fill_between if joined else ax.vlines
            draw(x, *ends[:, rows], label=None if label in shown else label, **style)
        if self.y is not None:
            legend = None if "observed" in shown else "observed"
            y = np.ravel(self.y)[rows]
            if is_censored(y):
                lower, upper = read_ranges(y).T
                for end, marker in ((lower, "^"), (upper, "v")):
                    own = (lower < upper) & np.isfinite(end)
                    ax.scatter(x[own], end[own], 10, "grey", marker=marker, zorder=3)
                x, y = x[lower == upper], lower[lower == upper]
            ax.scatter(x, y, 6, "black", label=legend, zorder=3)
        label_dates(ax, x)
        ax.set(xlabel=self._labels[0] or "x", ylabel=self._labels[1] or "y")
        ax.legend()
        return self
