"""Prediction bands along one feature."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import ndtri
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing, check_consistent_length

from sksgld._estimators.base import BaseSGLD
from sksgld._predict.distribution import PredictiveDistribution
from sksgld._predict.result import UQResult
from sksgld._questions.calibration import as_moments
from sksgld._questions.columns import as_dates, as_series, column_of, find_column
from sksgld._questions.groups import Groups
from sksgld._questions.wrappers import predict_dist, predict_uq, unwrap
from sksgld._table.frames import read_table
from sksgld._table.targets.censoring import read_ranges
from sksgld._table.targets.labels import is_censored
from sksgld._utils.checks import check_fraction
from sksgld.plots._axes import Display, as_text, label_dates, show_legend

_MAX_GROUPS = 8


def _forecast(estimator: BaseEstimator, X: Any, feature: Any) -> tuple[np.ndarray, Any] | None:
    """If the feature is the model's time, return which rows are past, and any series' labels."""
    inner, inner_X, _ = unwrap(estimator, X)
    if not (isinstance(inner, BaseSGLD) and (drift := inner._fitted.drift)):
        return None
    if feature != inner.time_ or not (isinstance(feature, str) or inner_X is X):
        return None
    times, table = inner._fitted.encoder.times(inner._cells(inner_X)), read_table(inner_X, "a plot")
    return times <= drift.span.last, [column_of(table, c) for c in drift.anchors.columns] or None


class PredictionBandDisplay(Display):
    """The mean, a band for the function (epistemic), and a wider one that adds the noise.

    Vary one feature and hold the rest fixed, or follow a series in time. Where rows at the same x
    differ, each gets a bar. The bands are quantiles: of the draws' means, and of the predictive
    distribution. A `UQResult` alone has only variances, so its bands are normal ones, which suit no
    skewed or bounded target.

    For a forecast, give the past rows with the later ones, and the time as the feature. A dotted
    line then marks the last training time, and each series of a panel is drawn in its own colour.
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
    by : array-like of shape (n_samples,), default=None
        Each row's group. Each gets a line, and the wider band. Of more than 8, so many are drawn,
        evenly spread from the lowest to the highest.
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
        by: ArrayLike | None = None,
    ) -> None:
        check_fraction("coverage", coverage)
        if uq.probs is not None or np.ndim(uq.mean) != 1:
            raise ValueError("Prediction bands need regression results for a single target.")
        if by is not None and len(getattr(by, "shape", [0])) != 1:
            raise ValueError(f"by must hold one label for each row; got the shape {np.shape(by)}.")
        check_consistent_length(np.ravel(x), uq.mean, y, dist, by)
        self.x, self.uq, self.y, self.coverage, self.dist = np.ravel(x), uq, y, coverage, dist
        self.name, self._labels = name, (getattr(x, "name", None), getattr(y, "name", None))
        self.by, self._last = by, None

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Any,
        y: ArrayLike | None = None,
        *,
        feature: int | str = 0,
        by: Any = None,
        coverage: float = 0.9,
        name: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot a fitted regressor's predictions for X against its column `feature`.

        `by` is as for `predict_total`. Along the model's time, it is by default a panel's series.
        """
        x = _safe_indexing(X if hasattr(X, "shape") else np.asarray(X), [feature], axis=1)
        x, uq = x.toarray() if sparse.issparse(x) else np.asarray(x), predict_uq(estimator, X)
        inner, _, transformers = unwrap(estimator)
        dist = (
            predict_dist(estimator, X) if transformers or hasattr(inner, "predict_dist") else None
        )
        table = read_table(X, cls.__name__)
        number = feature if isinstance(feature, str) else feature % table.shape[1]
        column, past, series = column_of(table, find_column("feature", number, table)), None, None
        if (forecast := _forecast(estimator, X, column.name or number)) is not None:
            past, series = forecast
            x = x if (dates := as_dates(column)) is None else dates.dt.tz_localize(None).to_numpy()
        groups = Groups.of(series if by is None else by, table)
        labels = None if groups.labels is None else groups.labels.to_flat_index()[groups.codes]
        display = cls(x, uq, y, coverage=coverage, dist=dist, name=name, by=labels)
        if past is not None and past.any() and not past.all():
            display._last = pd.Series(display.x[past]).max()
        display._labels = column.name, display._labels[1]
        return display.plot(ax)

    @classmethod
    def from_predictions(
        cls,
        x: ArrayLike,
        uq: PredictiveDistribution,
        y: ArrayLike | None = None,
        *,
        by: ArrayLike | None = None,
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
        return cls(x, as_moments(uq), y, coverage=coverage, dist=uq, name=name, by=by).plot(ax)

    def _band(self, *, noise: bool) -> np.ndarray:
        if (dist := self.dist) is not None:
            return (dist.interval if noise else dist._interval_of_means)(self.coverage).T
        variance = self.uq.total_var if noise else self.uq.epistemic_var
        half = ndtri((1 + self.coverage) / 2) * np.sqrt(variance)
        return np.stack([self.uq.mean - half, self.uq.mean + half])

    def _groups(self, rows: np.ndarray) -> tuple[dict[str, np.ndarray], str | None]:
        """Return the rows of each line by its label, and the title of the legend."""
        if self.by is None:
            return {self.name or "mean": rows}, None
        codes, labels = pd.factorize(as_series(self.by).iloc[rows], use_na_sentinel=False)
        order = (
            pd.Series(self.uq.mean[rows]).groupby(codes).mean().sort_values(ascending=False).index
        )
        shown = order[
            np.linspace(0, len(order) - 1, min(len(order), _MAX_GROUPS)).round().astype(int)
        ]
        names = [", ".join(map(str, n)) if isinstance(n, tuple) else str(n) for n in labels[shown]]
        title = f"{len(shown)} of {len(order):,} groups" if len(shown) < len(order) else None
        return {name: rows[codes == code] for name, code in zip(names, shown, strict=True)}, title

    def _observed(self, ax: Any, rows: np.ndarray, color: Any) -> None:
        legend = None if "observed" in ax.get_legend_handles_labels()[1] else "observed"
        x, y = self.x[rows], np.ravel(np.asarray(self.y))[rows]
        if is_censored(y):
            lower, upper = read_ranges(y).T
            for end, marker in ((lower, "^"), (upper, "v")):
                own = (lower < upper) & np.isfinite(end)
                ax.scatter(x[own], end[own], 10, "grey", marker=marker, zorder=3)
            x, y = x[lower == upper], lower[lower == upper]
        ax.scatter(x, y, 6, color=color, label=legend, zorder=3)

    def plot(self, ax: Any = None) -> Self:
        """Draw on one axes."""
        ax, uq, bands = self._axes(ax), self.uq, []
        if uq.epistemic_var is not None and np.any(uq.epistemic_var > 0):
            bands.append(("epistemic", self._band(noise=False), 0.35))
        if uq.aleatoric_var is not None or uq.epistemic_var is None:
            bands.append(("with noise", self._band(noise=True), 0.15))
        rows = np.flatnonzero(pd.notna(self.x) & pd.notna(uq.mean))
        groups, title = self._groups(rows[np.argsort(self.x[rows], kind="stable")])
        for group, rows in groups.items():
            x, mean = self.x[rows], uq.mean[rows]
            tied = x[1:] == x[:-1]
            joined = np.allclose(mean[1:][tied], mean[:-1][tied], atol=0)
            (line,) = ax.plot(x, mean, "-" if joined else "_", label=as_text(group))
            shown = ax.get_legend_handles_labels()[1]
            for kind, ends, alpha in bands if self.by is None else bands[-1:]:
                label = f"{self.coverage:.0%} {kind}"
                style = {"color": line.get_color(), "alpha": alpha, "linewidth": 0 if joined else 3}
                draw = ax.fill_between if joined else ax.vlines
                draw(x, *ends[:, rows], label=None if label in shown else label, **style)
            if self.y is not None:
                self._observed(ax, rows, "black" if self.by is None else line.get_color())
        if self._last is not None:
            ax.axvline(self._last, color="grey", linestyle=":", label="end of training")
        label_dates(ax, self.x)
        ax.set(xlabel=as_text(self._labels[0] or "x"), ylabel=as_text(self._labels[1] or "y"))
        keys = [f"{self.coverage:.0%} {kind}" for kind, *_ in bands]
        show_legend(ax, last=[*keys, "observed", "end of training"], title=title)
        return self
